"""CSV, TSV, JSON and Markdown, written a block at a time.

Formatting a float costs more than computing it, so each distinct value of a block is formatted
once, and a row is one ``str.join``.
"""

from __future__ import annotations

import datetime
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, repeat
from typing import Any, NamedTuple, TextIO

import numpy as np

from rackcost.formulas.arrays import Floats
from rackcost.inputs.files.formula_guard import guard
from rackcost.inputs.files.typed_cells import Formatted
from rackcost.inputs.labels import Labels
from rackcost.output.answers import Output
from rackcost.output.terminal import printable

_ROWS_AT_ONCE = 16_384  # bounds the text in memory, when a sort makes one block of all rows
_EXACT_INTEGERS = 2**53
_PLAIN_NUMBER = r"|-?\d+(?:\.\d+)?(?:e[+-]\d+)?"
_QUANTITY_NAME = r"^measured_|_per_|_(?:s|us|hours|days|gib|gbps|usd|share|fraction|loss)$"


class _Style(NamedTuple):
    """How a format spells each kind of cell."""

    text: Callable[[str], str]
    blank: str = ""
    decimal: str = "."
    pads: bool = True  # whether a number may keep leading zeros


def write_text(
    blocks: Iterable[Sequence[Output]], file: TextIO, form: str, decimal_comma: bool
) -> None:
    """Write "csv", "tsv", "json" or "markdown". Every block has the same columns."""
    parts: Iterator[Sequence[Output]] = (part for block in blocks for part in _parts(block))
    first = next(parts, [])
    parts = chain([first], parts)
    decimal = "," if decimal_comma else "."
    if form == "json":
        _write_json(first, parts, file)
    elif form == "markdown":
        _write_markdown(first, parts, file, decimal)
    else:
        delimiter = "\t" if form == "tsv" else ";" if decimal_comma else ","
        _write_delimited(first, parts, file, delimiter, decimal)


def _write_delimited(
    columns: Sequence[Output],
    parts: Iterable[Sequence[Output]],
    file: TextIO,
    delimiter: str,
    decimal: str,
) -> None:
    # A spreadsheet may split at any of these, whichever one the file uses.
    needs_quotes = re.compile(r'[,;\t"\r\n]' if delimiter != "\t" else r'[\t"\r\n]').search

    def text(cell: str) -> str:
        cell = guard(cell)
        return '"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell

    style = _Style(text, '""' if len(columns) == 1 else "", decimal)
    header = delimiter.join(text(column.name) for column in columns) + "\n"
    before = ["", *[delimiter] * (len(columns) - 1)]
    for number, part in enumerate(parts):
        lines = "".join(_lines(part, style, before, "\n"))
        if number == 0:
            # Without a byte-order mark, Excel opens UTF-8 as Windows-1252.
            marked = file is not sys.stdout and not (header.isascii() and lines.isascii())
            file.write("\ufeff" * marked + header)
        file.write(lines)


def _write_json(columns: Sequence[Output], parts: Iterable[Sequence[Output]], file: TextIO) -> None:
    import json

    style = _Style(json.JSONEncoder(ensure_ascii=False).encode, "null", pads=False)
    keys = [style.text(name) for name in _unique_names(columns)]
    before = [f"{', ' if at else '  {'}{key}: " for at, key in enumerate(keys)]
    opening = "[\n"
    for part in parts:
        if lines := ",\n".join(_lines(part, style, before, "}")):
            file.write(opening + lines)
            opening = ",\n"
    file.write("[]\n" if opening == "[\n" else "\n]\n")


def _write_markdown(
    columns: Sequence[Output], parts: Iterable[Sequence[Output]], file: TextIO, decimal: str
) -> None:
    def text(cell: str) -> str:
        return "<br>".join(map(printable, re.sub(r"[\\|<*`[]", r"\\\g<0>", cell).splitlines()))

    rules = ["---" if column.kind in ("text", None) else "---:" for column in columns]
    for cells in ([text(column.name) for column in columns], rules):
        file.write(f"| {' | '.join(cells)} |\n")
    before = ["| ", *[" | "] * (len(columns) - 1)]
    for part in parts:
        file.write("".join(_lines(part, _Style(text, "", decimal), before, " |\n")))


def _unique_names(columns: Sequence[Output]) -> list[str]:
    """An object cannot hold a key twice, so a repeated header of the user's gets a number."""
    taken = {column.name for column in columns if column.kind}
    names = []
    for column in columns:
        name, count = column.name, 1
        while not column.kind and name in taken:
            count += 1
            name = f"{column.name}_{count}"
        taken.add(name)
        names.append(name)
    return names


def _parts(block: Sequence[Output]) -> Iterable[Sequence[Output]]:
    size = len(block[0].values)
    if size <= _ROWS_AT_ONCE:
        yield block
        return
    for start in range(0, size, _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, size))
        yield [column._replace(values=column.values[rows]) for column in block]


def _lines(
    columns: Sequence[Output], style: _Style, before: Sequence[str], end: str
) -> Iterable[str]:
    """Each row as text: what goes ``before`` a cell, the cell, and after the last the ``end``."""
    size = len(columns[0].values) if columns else 0
    if not size:
        return []
    pieces: list[Any] = []
    for prefix, column in zip(before, columns, strict=True):
        pieces += [prefix, _cells(column, style)]
    merged: list[Iterable[str]] = []
    for is_constant, run in groupby([*pieces, end], lambda piece: isinstance(piece, str)):
        alike = list(run)
        merged += [repeat("".join(alike), size)] if is_constant else alike
    return map("".join, zip(*merged, strict=True))


def _cells(column: Output, style: _Style) -> str | list[str]:
    """A column's cells; or just one, if they are all the same."""
    values = column.values
    if column.kind is None:
        cells = values.tolist()
        if style.decimal != "." and _is_quantity(column.name, cells):
            return [cell.replace(".", style.decimal) for cell in cells]
        return [_cell(cell, style) for cell in cells]
    if isinstance(values, Labels):
        used = values.compact()
        codes, texts = used.codes, [_cell(label, style) for label in used.values]
    elif (values == values[0]).all() or np.isnan(values).all():
        return _numbers(values[:1], column.kind, style)[0]
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        texts = _numbers(distinct, column.kind, style)
    return texts[0] if len(texts) == 1 else np.array(texts, object)[codes].tolist()


def _is_quantity(name: str, cells: list[Any]) -> bool:
    """Whether text that passes through is surely numbers with decimal points, as measurements and
    another command's answers are. A version such as 25.10 is not, and 1.024 may be a thousand."""
    if not all(isinstance(cell, str) and re.fullmatch(_PLAIN_NUMBER, cell) for cell in cells):
        return False
    decimals = {len(cell.partition(".")[2]) for cell in cells} - {0, 3}
    return bool(decimals and (re.search(_QUANTITY_NAME, name) or max(decimals) > 3))


def _numbers(values: Floats, kind: str, style: _Style) -> list[str]:
    numbers = (values + 0.0).tolist()  # the sum turns -0.0 into 0.0
    if kind == "switch":
        texts = ["true" if number else "false" for number in numbers]
    elif kind == "count":
        texts = [f"{number:.0f}" if number.is_integer() else repr(number) for number in numbers]
    else:
        texts = list(map(repr, numbers))
    if style.decimal != ".":
        texts = "\n".join(texts).replace(".", style.decimal).split("\n")
    for at in np.flatnonzero(~np.isfinite(values)).tolist():
        texts[at] = style.blank
    return texts


def _cell(cell: object, style: _Style) -> str:
    """A label, or a cell that passes through as whatever type its file gave it."""
    if isinstance(cell, str):
        return style.text(cell) if cell else style.blank
    if cell is None or (isinstance(cell, float) and not math.isfinite(cell)):
        return style.blank
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, Formatted) and style.pads and cell.padded():
        return cell.padded().replace(".", style.decimal)
    if isinstance(cell, int | float):
        whole = abs(cell) < _EXACT_INTEGERS and cell == int(cell)
        return str(int(cell) if whole else cell).replace(".", style.decimal)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    return style.text(str(cell))
