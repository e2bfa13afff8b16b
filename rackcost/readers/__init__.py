"""Parsers for model configs, benchmark and outage logs, and scheduler output."""
