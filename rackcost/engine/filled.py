"""Inputs that follow from other inputs, and how they stay fresh when a sheet is fed back.

The output repeats such an input under its own name, and lists it in ``filled_in``. A cell that
still holds the listed value counts as left out, so it follows whichever cell was edited.
"""

import re

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import Floats, Numbers, distinct_rows
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option

_ENTRY = re.compile(r"[a-z_]+=[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?")
_SAME = 1e-7  # the list holds eight digits, fewer than a spreadsheet keeps


def _parse_entries(text: str) -> str:
    if not all(map(_ENTRY.fullmatch, text.split())):
        raise InputError(f"{quote(text)} is not as rackcost wrote it: leave it empty")
    return text


FILLED_IN = Option(
    "filled_in",
    "name",
    "Written by rackcost, for sheets that are fed back: the inputs that it worked out. A cell "
    "that still holds the value listed here is worked out again. Empty it to pin them all.",
    parser=_parse_entries,
    echo="last",
    panel="Sheets that are fed back",
)


def numbers_in(rows: Rows, name: str) -> Floats:
    """The numbers of a column that may also hold names, which read as NaN."""
    values = rows.columns.get(name)
    if isinstance(values, Labels):
        return values.numbers(lambda value: None if isinstance(value, str) else value)
    return rows[name]


def forget_filled(rows: Rows, *names: str) -> Rows:
    """Blank, in place, the cells of these inputs that an earlier run filled in."""
    listed = rows.labels(FILLED_IN.name).compact()
    if listed.values == ("",):
        return rows
    entries = [dict(entry.split("=") for entry in str(text).split()) for text in listed.values]
    for name in names:
        earlier = np.array([entry.pop(name, "nan") for entry in entries], float)[listed.codes]
        stale = np.isclose(numbers_in(rows, name), earlier, rtol=_SAME, atol=0)
        if stale.any() and name not in rows.context.typed:
            old = rows.columns[name]
            blanked = (
                old.where(stale, "") if isinstance(old, Labels) else np.where(stale, np.nan, old)
            )
            rows.set(**{name: blanked})
    rest = [" ".join(map("=".join, entry.items())) for entry in entries]
    return rows.set(filled_in=Labels(listed.codes, rest))


def fill_and_list(rows: Rows, **values: Numbers) -> Rows:
    """``rows.fill``, with each value that it puts in listed in ``filled_in``."""
    new = {name: np.where(rows.blank(name), value, np.nan) for name, value in values.items()}
    listed = rows.labels(FILLED_IN.name)
    first, place = distinct_rows(listed.codes, *new.values())
    entries = [
        [f"{name}={value:.8g}" if value == value else "" for value in column[first].tolist()]
        for name, column in new.items()
    ]
    earlier = map(str, listed[first].tolist())
    texts = [" ".join(filter(None, parts)) for parts in zip(earlier, *entries, strict=True)]
    for name, column in new.items():
        holds_names = isinstance(rows.columns.get(name), Labels)
        rows.fill(**{name: as_labels(column) if holds_names else column})
    return rows.set(filled_in="").fill(filled_in=Labels(place, texts))


def as_labels(numbers: Floats) -> Labels:
    """Numbers, for a column that may also hold names."""
    first, place = distinct_rows(numbers)
    return Labels(place, [value if value == value else "" for value in numbers[first].tolist()])
