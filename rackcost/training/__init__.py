"""``step-time``: a training step, its memory and what its placement costs."""
