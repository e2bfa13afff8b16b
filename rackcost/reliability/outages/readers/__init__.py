"""Outage logs."""
