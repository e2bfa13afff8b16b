"""Each command's calculator: what it takes, refuses and returns."""
