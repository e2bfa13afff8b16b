"""``spares``."""
