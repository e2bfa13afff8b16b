"""Sheets of scenarios: their headers and cells as options."""
