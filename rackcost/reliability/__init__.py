"""Failures, spares and checkpoints."""
