"""The output table: the columns that the user gets, in order, ready for any format."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rackcost.engine.call import Call
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote, suggest
from rackcost.formulas.arrays import Ints, unrepeated
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.sheets.sheet import column_name


class Output(NamedTuple):
    """One column: floats (NaN is blank), Labels for "text", or a sheet's own cells."""

    name: str
    kind: str | None  # None for a column that passes through
    values: Any


def outputs(call: Call, rows: Rows, wanted: Sequence[str] = ()) -> list[Output]:
    """The sheet's other columns, the inputs and the answers; or only those ``wanted``."""
    first, last = (
        [Output(name, None, cells) for name, cells in part] for part in call.passed_through(rows)
    )
    return chosen([*first, *own_outputs(call, rows), *last], wanted)


def own_outputs(call: Call, rows: Rows) -> list[Output]:
    ours = declared_outputs(rows, call.columns)
    return [column._replace(name=call.renamed.get(column.name, column.name)) for column in ours]


def declared_outputs(rows: Rows, columns: Iterable[Column]) -> list[Output]:
    found = []
    for column in columns:
        values = rows.get(column)
        if not isinstance(values, Labels) and np.isinf(unrepeated(values)).any():
            # "never" has no number
            values = np.where(np.isinf(values), np.nan, values)
        found.append(Output(column.name, column.output_kind, values))
    return found


def chosen(columns: list[Output], wanted: Sequence[str]) -> list[Output]:
    return [_find(columns, name, "--columns") for name in wanted] if wanted else columns


def sort_order(columns: Sequence[Output], keys: Sequence[str]) -> Ints:
    """Row order for ``--sort``. A leading minus sorts downwards; blanks go last either way."""
    ranks = []
    for key in keys:
        rank = _rank(_find(columns, key.removeprefix("-"), "--sort").values)
        ranks.append(-rank if key.startswith("-") else rank)
    return np.lexsort(ranks[::-1])


def _rank(values: Any) -> Any:
    if not isinstance(values, Labels):
        if values.dtype.kind == "f":
            return values
        values = Labels.of("" if cell is None else cell for cell in values.tolist())
    order = sorted(set(values.values) - {""}, key=_numbers_first)
    places = {value: float(place) for place, value in enumerate(order)}
    return values.numbers(places.get)


def _numbers_first(value: Any) -> tuple[int, float, str]:
    try:
        return 0, float(value), ""
    except (TypeError, ValueError):
        return 1, 0.0, str(value).lower()


def _find(columns: Sequence[Output], name: str, flag: str) -> Output:
    by_name = {column_name(column.name): column for column in columns}
    if column_name(name) not in by_name:
        fix = suggest(name, by_name, "--csv shows them all")
        raise InputError(f"{flag} {quote(name)} is not a column: {fix}")
    return by_name[column_name(name)]
