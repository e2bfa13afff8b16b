"""Failure rates that were measured on real clusters, by name."""

import unicodedata
from collections.abc import Callable
from math import isnan, nan
from typing import Any, NamedTuple

from rackcost.catalog.files import builtin_rows
from rackcost.engine.context import Context
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote, suggest
from rackcost.inputs.options import Option
from rackcost.inputs.sheets.cells import parse_column
from rackcost.inputs.sheets.headers import option_positions
from rackcost.inputs.sheets.sheet import read_sheet

_TABLE = "field_rates"
_USER_COLUMNS = (
    Option("text", "", name="id", required=True, aliases=("name",)),
    Option("days", "", name="node_mtbf_days", low=0.001, high=1e9, required=True),
    Option("count", "", name="gpus_per_node", low=1, high=1024),
)


class FieldRate(NamedTuple):
    """One cluster. A source that does not give its node's size leaves ``gpus_per_node`` NaN."""

    node_mtbf_days: float = nan
    gpus_per_node: float = nan


def field_rate(rows: Rows, name: str) -> FieldRate:
    """The rate of the cluster with this id; a blank one for no name."""
    if not name:
        return FieldRate()
    rates = rows.context.once(_read_rates)
    if _key(name) not in rates:
        fix = suggest(name, rates)
        raise InputError(f"--node-mtbf-days {quote(name)} is not a number or a cluster: {fix}")
    rate = rates[_key(name)]
    if isnan(rate.node_mtbf_days):
        raise InputError(f"{quote(name)} has no node_mtbf_days in your {_TABLE} table: fill it in")
    rows.note(
        f"{_key(name)} does not give the size of its nodes, so its MTBF is used unscaled.",
        isnan(rate.gpus_per_node),
    )
    return rate


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower().replace("-", "_")


def _read_rates(context: Context) -> dict[str, FieldRate]:
    builtin = {
        row["id"]: FieldRate(float(row["node_mtbf_days"]), float(row["gpus_per_node"] or nan))
        for row in builtin_rows(_TABLE)
        if row["node_mtbf_days"]
    }
    path = context.catalog.user_table(_TABLE)
    own = _user_rates(path, context.note) if path else {}
    return own | builtin | {key: rate for key, rate in own.items() if rate.node_mtbf_days > 0}


def _user_rates(path: str, note: Callable[[str], None]) -> dict[str, FieldRate]:
    sheet = read_sheet(path, frozenset(column.name for column in _USER_COLUMNS))
    for text in sheet.notes:
        note(text)
    positions = option_positions(sheet, _USER_COLUMNS)
    columns: list[list[Any]] = []
    for column in _USER_COLUMNS:
        if column.name in positions:
            values, problems = parse_column(column, sheet, positions[column.name][0])
            if problems:
                raise InputError(problems[min(problems)])
            columns.append(values.tolist())
        elif column.required:
            raise InputError(f"{sheet.name} has no column {column.name}: add it")
        else:
            columns.append([nan] * len(sheet.row_numbers))
    rates: dict[str, FieldRate] = {}
    for number, name, days, node_gpus in zip(sheet.row_numbers, *columns, strict=True):
        if rates.get(_key(name), FieldRate()).node_mtbf_days > 0:
            raise InputError(f"{sheet.name}, row {number}: {quote(name)} stands twice: keep one")
        if name:
            rates[_key(name)] = FieldRate(days, node_gpus)
    return rates
