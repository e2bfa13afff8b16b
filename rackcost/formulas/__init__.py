"""The arithmetic, on numpy arrays. It reads no files and knows no chip or model by name."""
