"""Failure rates that were measured on real clusters, by name."""

from math import nan
from typing import NamedTuple

from rackcost.catalog.files import builtin_rows
from rackcost.errors import InputError, quote, suggest
from rackcost.estimates.rows import Rows


class FieldRate(NamedTuple):
    """One cluster. A source that does not give its node's size leaves ``gpus_per_node`` NaN."""

    cluster: str = ""
    node_mtbf_days: float = nan
    gpus_per_node: float = nan


def field_rate(rows: Rows, name: str) -> FieldRate:
    """The rate of the cluster with this id; a blank one for no name."""
    if not name:
        return FieldRate()
    rates = {
        row["id"]: FieldRate(
            row["cluster"], float(row["node_mtbf_days"]), float(row["gpus_per_node"] or nan)
        )
        for row in builtin_rows("field_rates")
        if row["node_mtbf_days"]
    }
    rate = rates.get(name.lower().replace("-", "_"))
    if rate is None:
        fix = suggest(name, rates)
        raise InputError(f"--node-mtbf-days {quote(name)} is not a number or a cluster: {fix}")
    return rate
