"""A user's table, read into columns of cells."""

import csv
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from rackcost.errors import InputError
from rackcost.formulas.arrays import Ints


class Sheet(NamedTuple):
    """Cells as the file or DataFrame held them. Blank is None, NaN or ""."""

    name: str
    headers: list[str]
    columns: list[Any]  # numpy or pandas arrays, one for each header
    row_numbers: Ints  # as the user's editor shows them


def column_name(header: str) -> str:
    """The option that a header would name.

    >>> column_name(" Seq Len"), column_name("--seq-len")
    ('seq_len', 'seq_len')
    """
    return re.sub(r"[\s_-]+", "_", header.strip().lower()).strip("_")


def read_sheet(path: str, known: frozenset[str] = frozenset()) -> Sheet:
    """The table in a file, or on standard input for "-". ``known`` names help find the header."""
    try:
        with sys.stdin if path == "-" else open(path, encoding="utf-8-sig", newline="") as file:
            headers, *rows = csv.reader(file)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    columns = [np.array(cells, object) for cells in zip(*rows, strict=True)]
    return Sheet(path, headers, columns, np.arange(len(rows)) + 2)
