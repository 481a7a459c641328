"""The proxy's decisions: what is new in a resent history, and what a model's reply amounts to."""
