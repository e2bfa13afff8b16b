"""Declares options, parses units, and expands sweeps and sheets."""
