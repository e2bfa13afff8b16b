"""The built-in tables and the user's own, as typed records."""
