"""``failures``."""
