"""Fits the constants, and measures the error that remains."""
