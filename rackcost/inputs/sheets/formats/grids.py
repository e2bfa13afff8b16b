"""Finding the table in a grid of cells: under its titles, and above its totals and notes."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from rackcost.errors import InputError, listing, quote
from rackcost.inputs.sheets.formats import totals
from rackcost.inputs.sheets.header_names import Vocabulary

MOST_ROWS = 1_048_576  # a full worksheet
MOST_COLUMNS = 16_384
MOST_CELLS = 25_000_000
HEADER_WITHIN_ROWS = 100
SHARED_CELLS = 2**16  # a text that recurs within this many is held in memory once

Row: TypeAlias = list[Any]  # a blank cell is ""

_FOOTNOTE = re.compile(r"(?i)\*|(?:notes?|sources?)\s*:|\(\d+ rows?\)")
_RULE = re.compile(r"|```\w*|:?[-=]{2,}:?")
_UNIT = re.compile(
    r"(?i)%|(?:\$|usd)(?:/.*)?|[mu]?s|sec(?:ond)?s?|min(?:ute)?s?|h|hrs?|hours?|d|days?|weeks?"
    r"|years?|[kmgt]i?b(?:ps|/s)?|bytes|tokens|count|k?w|tflops"
)
_LONGEST_FOOTER_ROWS = 5
_MOST_ROWS_NAMED = 5


class Header(NamedTuple):
    """Where the header is, and how many known names it has."""

    at: int
    names: int


def check_size(name: str, rows: int, columns: int = 0, cells: int = 0) -> None:
    for count, most, noun in (
        (rows, MOST_ROWS, "rows"),
        (columns, MOST_COLUMNS, "columns"),
        (cells or rows * columns, MOST_CELLS, "cells"),
    ):
        if count > most:
            raise InputError(f"{name} is over the limit of {most:,} {noun}: split it")


def find_header(rows: Sequence[Row], known: Vocabulary) -> Header:
    """The row with the most known names; without any, the first that is about as wide as the rest.

    >>> find_header([["Q3 plan"], [], ["team", "GPUs"], ["a", "64"]], Vocabulary(["gpus"]))
    Header(at=2, names=1)
    """
    top = list(islice(rows, HEADER_WITHIN_ROWS))
    words = [[c for c in row if isinstance(c, str) and c and not c[0].isdigit()] for row in top]
    names = [len({known.find(cell)[0] for cell in row} - {""}) if known else 0 for row in words]
    if any(names):
        at = max(range(len(top)), key=lambda at: (names[at], len(words[at])))
        return Header(at, names[at])
    widths = [_filled(row) for row in top]
    return Header(next((at for at, width in enumerate(widths) if 2 * width > max(widths)), 0), 0)


def find_body(rows: Sequence[Row], header_at: int) -> tuple[list[int], list[int]]:
    """The indices of the table's rows; and of titles, comments, repeated headers and footers."""
    header = rows[header_at]
    kept: list[int] = []
    skipped = [at for at in range(header_at) if _filled(rows[at])]
    for at in range(header_at + 1, len(rows)):
        if _filled(row := rows[at]):
            (skipped if row == header or _is_comment(row, header) else kept).append(at)
    while len(kept) > 1 and _is_footer(rows, header, kept):
        skipped.append(kept.pop())
    return kept, sorted(skipped)


def skipped_note(name: str, rows: Sequence[Row], skipped: Sequence[int]) -> str:
    named = [f"{at + 1} ({quote(_first(rows[at]))})" for at in skipped[:_MOST_ROWS_NAMED]]
    more = [f"{len(skipped) - len(named):,} more"] if len(skipped) > len(named) else []
    noun = "rows" if len(skipped) > 1 else "row"
    return f"{name}: skipped {noun} {listing(named + more)} as not part of the table."


def headers_with_units(header: Row, row: Row, known: Vocabulary) -> Row | None:
    """The header with the units that ``row`` gives, if that is all it holds.

    >>> headers_with_units(["gpus", "repair_days"], ["-", "[h]"], Vocabulary(["repair_days"]))
    ['gpus', 'repair_days (h)']
    """
    merged = list(header)
    for at, (title, cell) in enumerate(zip(header, row, strict=False)):
        if re.search(r"^\W*\d", str(cell)):
            return None
        if known.find(title)[0] and cell not in ("", "-"):
            if not _UNIT.fullmatch(unit := str(cell).strip("[]()")):
                return None
            merged[at] = f"{title} ({unit})"
    return merged if merged != header or "-" in row else None


def _is_comment(row: Row, header: Row) -> bool:
    """A rule, a code fence or a remark. Not "#1" or "#N/A", nor a full row with such a label."""
    first = _first(row)
    if not isinstance(first, str) or first[0] not in "#`-=:":
        return False
    if all(_RULE.fullmatch(str(cell)) for cell in row):
        return True
    return first[:2] in ("# ", "##", "#") and (len(row) != len(header) or _filled(row) == 1)


def _is_footer(rows: Sequence[Row], header: Row, kept: Sequence[int]) -> bool:
    """Whether the last of the kept rows is one."""
    row = rows[kept[-1]]
    first = str(_first(row))
    if totals.LABEL.fullmatch(first):
        above = [rows[at] for at in kept if not totals.LABEL.fullmatch(str(_first(rows[at])))]
        return totals.sums_up(first, row, above)
    if _FOOTNOTE.match(first):
        return _filled(row) == 1 or len(row) != len(header)
    # A sentence that stands apart. A lone word may be a scenario that takes the defaults.
    is_sentence = " " in first and not first[0].isdigit()
    last = kept[-_LONGEST_FOOTER_ROWS - 1 :]
    after_gap = last[-1] - last[0] >= len(last)
    return _filled(row) == 1 < _filled(header) and is_sentence and (after_gap or len(row) == 1)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _first(row: Row) -> Any:
    return row[0] if row[0] != "" else next(cell for cell in row if cell != "")
