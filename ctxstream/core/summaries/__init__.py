"""What a summary holds and how it is checked. The calls to a model are in `ctxstream.llm`."""
