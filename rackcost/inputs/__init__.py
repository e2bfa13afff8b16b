"""Options and columns, units, sweeps, and the reading of users' files."""
