"""Which rows belong together: on one curve, or in one comparison."""

from __future__ import annotations

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL_OPTIONS
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Ints, distinct_rows
from rackcost.inputs.columns import Column, Values
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.network.placements import IN_ORDER, PACKED, Placement
from rackcost.serving.columns import (
    MIN_SPEED,
    OPTIONS,
    SPEED,
    Choice,
    Demand,
    Internal,
    Serving,
    Target,
    Traffic,
)

# What is to be served, as against the means. No default of these depends on the system.
WORK = {*MODEL_OPTIONS, *Serving, *Traffic, *Target, *Demand, Choice.retune, Placement.placement}
WORK -= {Serving.engine, Serving.memory_fraction}
ALONG_A_CURVE = (MIN_SPEED, Choice.batch, Demand.requests_per_s)
CURVE = Column("count", "A number for each set of rows that share a frontier.", name="curve")


def as_given(rows: Rows, option: Option) -> Values:
    """Blank where a default or a search filled it in."""
    values, given = rows[option], rows.given(option)
    if isinstance(values, Labels):
        return values.where(~given, "")
    return np.where(given, values, np.nan)


def group_numbers(rows: Rows, *apart_from: Option) -> Ints:
    """A number for each set of rows whose inputs differ only in ``apart_from``, in row order."""
    keys = [
        rows[option] if option in WORK and option != MIN_SPEED else as_given(rows, option)
        for option in OPTIONS
        if option not in apart_from
        and (rows.supplied(option) or option in (MIN_SPEED, Placement.placement))
    ]
    codes = (key.compact().codes if isinstance(key, Labels) else key for key in keys)
    first, place = distinct_rows(np.zeros(rows.size), *codes)
    return np.argsort(np.argsort(first))[place]


def has_several_systems(rows: Rows) -> bool:
    return len(rows[Hardware.system].compact().values) > 1


def is_frontier(rows: Rows) -> bool:
    return bool(rows[Internal.on_frontier][~rows.blank(SPEED)].all())


def folds_placements(rows: Rows) -> bool:
    """The default placements share a layout, so a line shows packed and what scattering loses."""
    asked = rows.supplied(Placement.placement) or rows.context.from_sheet
    packed_ran = rows[Placement.placement].isin(PACKED)[~rows.blank(SPEED)].any()
    return bool(not asked and not (rows[Choice.retune] == 1).any() and packed_ran)


def shown_placements(rows: Rows) -> Rows:
    return rows.take(~(rows[Placement.placement].isin(IN_ORDER) & folds_placements(rows)))


def leading_placements(rows: Rows) -> Rows:
    """The rows that get a line of their own."""
    return rows.take(rows[Placement.placement].isin(PACKED) | (not folds_placements(rows)))
