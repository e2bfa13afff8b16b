"""CSV, JSON and xlsx, each as rows of cells."""
