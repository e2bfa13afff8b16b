"""``collective``."""
