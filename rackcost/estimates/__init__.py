"""One module a question: its inputs, its checks and its answer columns."""
