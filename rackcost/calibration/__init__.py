"""Fitting constants to measurements, and scoring them."""
