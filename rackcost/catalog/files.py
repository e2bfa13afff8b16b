"""Where the built-in tables are, and their rows as text."""

import csv
import os
from functools import cache

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_IN_WHEEL = os.path.join(_PACKAGE, "data")
DATA_DIR = _IN_WHEEL if os.path.isdir(_IN_WHEEL) else os.path.join(_PACKAGE, os.pardir, "data")


def data_path(table: str) -> str:
    """The file of a built-in table, such as "systems" or "measurements/training"."""
    return os.path.normpath(os.path.join(DATA_DIR, f"{table}.csv"))


@cache
def builtin_rows(table: str) -> list[dict[str, str]]:
    with open(data_path(table), encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
