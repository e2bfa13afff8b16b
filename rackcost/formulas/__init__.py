"""Pure numpy functions, a module a topic: no I/O, no names of chips or models."""
