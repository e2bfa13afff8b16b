"""Inputs that follow from other inputs, and how they stay fresh when a sheet is fed back.

The output repeats such an input under its own name, and lists it in ``filled_in``. A cell that
still holds the listed value counts as left out, so it follows whichever cell was edited.
"""

import re
from collections.abc import Mapping

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import Floats, Numbers, distinct_rows
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option

_ENTRY = re.compile(r"[a-z_]+=[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?")
_SAME = 1e-7  # the list holds eight digits, fewer than a spreadsheet keeps


def _parse_entries(text: str) -> str:
    if not all(map(_ENTRY.fullmatch, text.split())):
        raise InputError(f"{quote(text)} is not as rackcost wrote it: leave it empty")
    return text


FILLED_IN = Option(
    "name",
    "Written by rackcost, for sheets that are fed back: the inputs that it worked out. A cell "
    "that still holds the value listed here is worked out again. Empty it to pin them all.",
    name="filled_in",
    parser=_parse_entries,
    echo="last",
    panel="Sheets that are fed back",
)


def numbers_in(rows: Rows, column: Column) -> Floats:
    """The numbers of a column that may also hold names, which read as NaN."""
    values = rows.get(column)
    if isinstance(values, Labels):
        return values.numbers(lambda value: None if isinstance(value, str) else value)
    return np.asarray(values)


def forget_filled(rows: Rows, *options: Column) -> Rows:
    """Blank, in place, the cells of these inputs that an earlier run filled in."""
    listed = rows[FILLED_IN].compact()
    if listed.values == ("",):
        return rows
    entries = [dict(entry.split("=") for entry in str(text).split()) for text in listed.values]
    for option in options:
        name = option.name
        earlier = np.array([entry.pop(name, "nan") for entry in entries], float)[listed.codes]
        stale = np.isclose(numbers_in(rows, option), earlier, rtol=_SAME, atol=0)
        if stale.any() and name not in rows.context.typed:
            old = rows[option]
            rows[option] = (
                old.where(stale, "") if isinstance(old, Labels) else np.where(stale, np.nan, old)
            )
    rest = [" ".join(map("=".join, entry.items())) for entry in entries]
    return rows.set({FILLED_IN: Labels(listed.codes, rest)})


def fill_and_list(rows: Rows, values: Mapping[Column, Numbers]) -> Rows:
    """``rows.fill``, with each value that it puts in listed in ``filled_in``."""
    new = {option: np.where(rows.blank(option), value, np.nan) for option, value in values.items()}
    listed = rows[FILLED_IN]
    first, place = distinct_rows(listed.codes, *new.values())
    entries = [
        [f"{option.name}={value:.8g}" if value == value else "" for value in column[first].tolist()]
        for option, column in new.items()
    ]
    earlier = map(str, listed[first].tolist())
    texts = [" ".join(filter(None, parts)) for parts in zip(earlier, *entries, strict=True)]
    rows.fill(new)
    return rows.set({FILLED_IN: ""}).fill({FILLED_IN: Labels(place, texts)})
