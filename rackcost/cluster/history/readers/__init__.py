"""The forms of sacct's output, and the node lists in it."""
