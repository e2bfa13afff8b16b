"""What the terminal shows: a module a command, each with report(rows) and explain(rows)."""
