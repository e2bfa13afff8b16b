"""The table of rows, and the path by which flags, sheets and DataFrames reach a calculator."""
