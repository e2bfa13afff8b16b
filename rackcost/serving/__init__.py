"""``serve``: inference speed and price."""
