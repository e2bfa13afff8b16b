"""`diagnose`: a run's own logs beside the prediction, and what to change."""
