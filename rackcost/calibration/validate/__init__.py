"""``validate``."""
