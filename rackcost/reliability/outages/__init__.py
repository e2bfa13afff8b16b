"""``calibrate outages``."""
