"""``fleet``: what to buy, and whether to rent."""
