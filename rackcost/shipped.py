"""What ships with the package: its version and its data folder."""

import os

VERSION = "0.2.0"
BUILTIN = "builtin:"  # starts the path of a shipped file, such as builtin:examples/cluster.csv

_PACKAGE = os.path.dirname(__file__)
_IN_WHEEL = os.path.join(_PACKAGE, "data")
DATA_DIR = (
    _IN_WHEEL if os.path.isdir(_IN_WHEEL) else os.path.join(os.path.dirname(_PACKAGE), "data")
)


def real_path(path: str) -> str:
    """Where a path that the user wrote points."""
    if path.startswith(BUILTIN):
        return os.path.join(DATA_DIR, path.removeprefix(BUILTIN))
    return os.path.expanduser(path)
