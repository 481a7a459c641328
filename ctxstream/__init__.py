"""The context layer for high-throughput, multi-tenant chat platforms."""
