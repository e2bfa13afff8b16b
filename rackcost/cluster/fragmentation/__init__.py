"""``fragmentation``."""
