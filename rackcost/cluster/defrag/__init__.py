"""``defrag``."""
