"""Where the built-in tables are, and their rows as text and as records."""

import csv
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from rackcost.catalog.records import RECORDS, Price
from rackcost.shipped import DATA_DIR

TABLE_EXTENSIONS = (".csv", ".tsv", ".xlsx", ".json")  # that a user's own table may have
OWNERSHIP = "ownership"  # a table that only `fleet` reads


def data_path(table: str) -> str:
    """The file of a built-in table, such as "systems" or "measurements/training"."""
    return os.path.join(DATA_DIR, f"{table}.csv")


@cache
def builtin_rows(table: str) -> list[dict[str, str]]:
    with open(data_path(table), encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@cache
def builtin_records(table: str) -> Mapping[Any, Any]:
    """By name; prices by system and name."""
    record, empty = RECORDS[table], RECORDS[table]()
    kinds = {name: type(value) for name, value in empty._asdict().items()}
    records = (
        record(**{name: kind(row[name]) for name, kind in kinds.items() if row.get(name)})
        for row in builtin_rows(table)
    )
    return {(each.system, each.name) if record is Price else each.name: each for each in records}
