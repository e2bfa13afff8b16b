"""Reading the tables of a --data folder."""
