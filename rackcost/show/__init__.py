"""``show``: the catalog's tables."""
