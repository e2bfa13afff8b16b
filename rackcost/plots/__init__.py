"""Each command's picture: a module a command, each with draw(rows, figure)."""
