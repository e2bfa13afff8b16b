"""Answered rows, asked again: at other speeds, with another layout, or for their whole curve."""

from __future__ import annotations

from typing import Any

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.inputs.columns import Values
from rackcost.inputs.labels import Labels
from rackcost.network.placements import PACKED
from rackcost.serving.calculator import CALCULATOR
from rackcost.serving.operating_point import operate
from rackcost.serving.replica import replica_of
from rackcost.serving.search import CHOSEN, whole_frontier


def ask_again(rows: Rows, **changes: Any) -> Rows:
    """The answers to what the user gave, with ``changes``. Origins are row numbers of ``rows``,
    and a row that is refused has no answer."""
    names = [option.name for option in CALCULATOR.options if rows.given(option.name).any()]
    asked = Rows(rows.context, rows.origin, {name: _as_given(rows, name) for name in names})
    return asked.set(**changes).trial().attempt(CALCULATOR.evaluate)


def whole_curves(rows: Rows) -> Rows:
    """For a point of each frontier: every choice that some target speed leads to, slowest first.

    tokens_per_s_per_user is the highest such target, and output_tokens_per_s_per_gpu is that of
    the choice under the row's own placement. Origins are row numbers of ``rows``.
    """
    chosen = (*CHOSEN, "mode", "min_tokens_per_s_per_user")
    asked = rows.trial().set(**{name: _as_given(rows, name) for name in chosen})
    placement = rows.labels("placement")
    searched_under = placement.where(rows["retune"] == 0, PACKED)
    points = whole_frontier(asked.set(placement=searched_under))
    if placement.isin(PACKED).all():
        return points
    points.set(placement=placement[points.origin])
    placed = operate(points, replica_of(points), points["batch"])
    return points.set(output_tokens_per_s_per_gpu=placed.output_tokens_per_s_per_gpu)


def _as_given(rows: Rows, name: str) -> Values:
    values, given = rows.columns[name] if name in rows.columns else rows[name], rows.given(name)
    if given.all():
        return values
    return (
        values.where(~given, "") if isinstance(values, Labels) else np.where(given, values, np.nan)
    )
