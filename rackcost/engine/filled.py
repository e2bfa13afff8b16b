"""Inputs that follow from other inputs, and how they stay fresh when a sheet is fed back.

The output repeats such an input under its own name, and lists it in ``filled_in``. A cell that
still holds the listed value counts as left out, so it follows whichever cell was edited.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import Bools, Floats, Numbers, distinct_rows
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option

_ENTRY = re.compile(r"[a-z_]+=([0-9]+(\.[0-9]+)?(e[+-][0-9]+)?|[a-z][a-z0-9]*)")
_SAME = 1e-7  # the list holds eight digits, fewer than a spreadsheet keeps


def _parse_entries(text: str) -> str:
    if not all(map(_ENTRY.fullmatch, text.split())):
        raise InputError(f"{quote(text)} is not as rackcost wrote it: leave it empty")
    return text


FILLED_IN = Option(
    "name",
    "Written by rackcost: the inputs that it worked out. When the sheet is fed back, those are "
    "worked out again unless you edited them. Clear this cell to keep them all as they are.",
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
        earlier = Labels(listed.codes, [entry.pop(name, "") for entry in entries])
        stale = _still_holds(rows, option, earlier)
        if stale.any() and name not in rows.context.typed:
            old = rows[option]
            rows[option] = (
                old.where(stale, "") if isinstance(old, Labels) else np.where(stale, np.nan, old)
            )
    rest = [" ".join(map("=".join, entry.items())) for entry in entries]
    return rows.set({FILLED_IN: Labels(listed.codes, rest)})


def _still_holds(rows: Rows, option: Column, earlier: Labels) -> Bools:
    if choices := getattr(option, "choices", ()):
        same = [earlier.isin(choice) & rows[option].isin(choice) for choice in choices]
        return np.asarray(np.any(same, axis=0))
    numbers = earlier.numbers(lambda text: float(text) if text[:1].isdigit() else None)
    return np.isclose(numbers_in(rows, option), numbers, rtol=_SAME, atol=0)


def _entries(rows: Rows, option: Column, value: Numbers | Labels) -> Labels:
    """``name=value`` where the cell is blank."""
    if not isinstance(value, Labels):
        value = Labels.of_numbers(np.broadcast_to(np.asarray(value, float), rows.size))
        value = value.map(lambda number: number if number == "" else f"{number:.8g}")
    return value.map(lambda text: text and f"{option.name}={text}").where(~rows.blank(option), "")


def fill_and_list(rows: Rows, values: Mapping[Column, Numbers | Labels]) -> Rows:
    """``rows.fill``, with each value that it puts in listed in ``filled_in``."""
    lists = [rows[FILLED_IN], *(_entries(rows, *pair) for pair in values.items())]
    first, place = distinct_rows(*(entries.codes for entries in lists))
    parts = zip(*(entries[first].tolist() for entries in lists), strict=True)
    texts = [" ".join(str(part) for part in each if part) for each in parts]
    rows.fill(values)
    return rows.set({FILLED_IN: ""}).fill({FILLED_IN: Labels(place, texts)})
