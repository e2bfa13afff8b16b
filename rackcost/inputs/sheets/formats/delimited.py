"""CSV and its relatives, split into rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise

from rackcost.errors import InputError
from rackcost.inputs.files.formula_guard import unguard
from rackcost.inputs.sheets.formats.grids import (
    HEADER_WITHIN_ROWS,
    SHARED_CELLS,
    Row,
    check_size,
    find_header,
)
from rackcost.inputs.sheets.header_names import Vocabulary

# A file of one column is read as if it had the first, so that 1,5 stays one cell.
_DELIMITERS = (";", ",", "\t", "|")
_DECLARATION = re.compile(r'(?i)"?sep=([^\w"\n])"?[,;\t]*\n')
_SAMPLE_CHARACTERS = 100_000


def find_delimiter(text: str, known: Vocabulary) -> str:
    """The one that Excel's ``sep=`` line declares, or else the one that makes the best header.

    >>> find_delimiter("Plan, v2\\nprice;gpus\\n4,5;64\\n", Vocabulary(["gpus"]))
    ';'
    """
    if declared := _DECLARATION.match(text):
        return declared[1]

    def score(delimiter: str) -> tuple[int, bool, int]:
        lines = text[:_SAMPLE_CHARACTERS].split("\n")
        rows = list(islice(csv.reader(lines, delimiter=delimiter), HEADER_WITHIN_ROWS))
        header = find_header(rows, known)
        width = len(rows[header.at])
        return header.names, width > 1, sum(len(row) == width for row in rows) * (width > 1)

    return max(_DELIMITERS, key=score)


def split_rows(text: str, name: str, delimiter: str) -> list[Row]:
    """Every row, without stray spaces. A ``sep=`` line is an empty row."""
    lines = text.count("\n")
    check_size(name, lines, cells=text.count(delimiter) + lines)
    cleaned = lru_cache(SHARED_CELLS)(lambda cell: unguard(cell.strip()))
    rows = [list(map(cleaned, row)) for row, _ in records(text, name, delimiter)]
    if _DECLARATION.match(text):
        rows[0] = []
    return rows


def records(text: str, name: str, delimiter: str) -> Iterator[tuple[Row, str]]:
    """Each row's cells, with the text that they came from."""
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in re.finditer(r".*\n|.+|\A", text):  # one at a time: a file may be large
            taken.append(line[0].removesuffix("\n") + "\n")
            yield taken[-1]

    number = 1
    try:
        for row in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
            # Only a quoted cell runs over lines. Read strictly, it shows whether the quote closes.
            if len(taken) > 1 or (row and row[-1].endswith("\n")):
                next(csv.reader(taken, delimiter=delimiter, skipinitialspace=True, strict=True))
            yield row, "".join(taken)
            taken.clear()
            number += 1
    except csv.Error:
        raise InputError(
            f"{name}, row {number}: a quote is never closed, or a cell is over the limit of "
            f"{csv.field_size_limit():,} characters: close the quote, or shorten the cell"
        ) from None


def check_widths(
    name: str, rows: Sequence[Row], header_at: int, kept: Sequence[int], delimiter: str
) -> list[str]:
    """Refuse a row that is longer than the header. Returns a note if some are shorter."""
    width = len(rows[header_at])
    odd = [at for at in kept if len(rows[at]) != width]
    all_alike = len({len(rows[at]) for at in kept}) == 1
    for at in odd:
        row = rows[at]
        may_be_split = delimiter == "," and len(row) > width and _splits_number(row, all_alike)
        if any(row[width:]) or may_be_split:
            raise InputError(
                f"{name}, row {at + 1}: {len(row)} cells under {width} headers: put quotes around "
                f"any cell that holds {delimiter!r}, or add the missing header"
            )
    named = max((at + 1 for at, cell in enumerate(rows[header_at]) if cell), default=0)
    short = [at + 1 for at in odd if len(rows[at]) < named]
    more = f" (and {len(short) - 1:,} more)" if len(short) > 1 else ""
    return [f"{name}: row {row}{more} ends early; the rest is taken as empty." for row in short[:1]]


def _splits_number(row: Row, all_alike: bool) -> bool:
    """Whether an unquoted 1,024 may be why the row has a spare, empty cell at its end."""
    thousands = r"0\d\d" if all_alike else r"\d{3}"
    return any(re.fullmatch(rf"\$?\d{{1,3}},{thousands}", f"{a},{b}") for a, b in pairwise(row))
