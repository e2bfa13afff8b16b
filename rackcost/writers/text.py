"""CSV, TSV, JSON and Markdown, written a block at a time."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rackcost.writers.answers import Output


def cells(column: Output) -> list[Any]:
    """Plain Python values; None is blank."""
    values = [None if cell != cell or cell == "" else cell for cell in column.values.tolist()]
    convert = {"count": int, "switch": bool}.get(column.kind or "")
    return [cell if cell is None else convert(cell) for cell in values] if convert else values


def write_text(
    blocks: Iterable[Sequence[Output]], file: TextIO, form: str, decimal_comma: bool
) -> None:
    writer = csv.writer(file, lineterminator="\n")
    for number, block in enumerate(blocks):
        if number == 0:
            writer.writerow(column.name for column in block)
        writer.writerows(zip(*map(cells, block), strict=True))
