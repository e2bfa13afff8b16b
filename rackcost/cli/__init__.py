"""The command line: flags in, answers out, no arithmetic."""
