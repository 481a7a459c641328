"""Search over messages, facts and documents: one index and ranking, and the rules for when to use them."""
