"""Where the built-in tables are, and their rows as text."""

import csv
import os
from functools import cache

from rackcost.shipped import DATA_DIR


def data_path(table: str) -> str:
    """The file of a built-in table, such as "systems" or "measurements/training"."""
    return os.path.join(DATA_DIR, f"{table}.csv")


@cache
def builtin_rows(table: str) -> list[dict[str, str]]:
    with open(data_path(table), encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
