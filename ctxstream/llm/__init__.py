"""Summarizers, embedders and rerankers."""
