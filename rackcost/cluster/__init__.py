"""A real cluster's free nodes: ``fragmentation`` and ``defrag``."""
