"""``spares``: which slice to use. Its capacity and racks are in ``reliability.spares``."""
