"""What the retriever keeps in memory, and how it gets there."""
