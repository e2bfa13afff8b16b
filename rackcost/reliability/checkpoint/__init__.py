"""``checkpoint``."""
