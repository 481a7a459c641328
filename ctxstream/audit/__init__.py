"""Reads the record back: past contexts, verification, replay and what-if."""
