"""Decisions that weigh speed against failures: ``cost`` and ``plan``."""
