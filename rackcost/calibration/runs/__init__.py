"""`calibrate runs`: a training stack of the user's own, fitted to their runs."""
