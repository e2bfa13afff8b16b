"""The speed at which one system's lead over another is largest."""

from __future__ import annotations

from math import floor, log10

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats
from rackcost.network.placements import PACKED, Placement
from rackcost.serving.columns import MIN_SPEED, MODE_AND_CHOSEN, RATE, SPEED, Choice
from rackcost.serving.groups import ALONG_A_CURVE, as_given, group_numbers
from rackcost.serving.operating_point import operating_point
from rackcost.serving.replica import replica_of
from rackcost.serving.search import whole_frontier
from rackcost.serving.tables import Verdict

_MOST_DIGITS = 8
_CLEAR = 1e-8  # a target this far above a point's speed no longer admits it

Curve = tuple[Floats, Floats]  # speeds, ascending, and the tokens a GPU at each


def peaks(rows: Rows, against: str) -> Rows:
    """Of ``rows``, one for each frontier: those that have a peak over the system ``against``."""
    group = group_numbers(rows, Hardware.system, *ALONG_A_CURVE)
    is_base, found = rows[Hardware.system].isin(against), np.full((rows.size, 2), np.nan)
    for base in np.flatnonzero(is_base):  # one at a time: a curve has thousands of points
        if (others := np.flatnonzero((group == group[base]) & ~is_base)).size:
            base_curve, *curves = _curves(rows.take(np.r_[base, others]))
            found[others] = [largest_ratio(curve, base_curve) for curve in curves]
    ratio, speed = found.T
    peak = rows.copy().set(
        {Verdict.against: against, Verdict.throughput_ratio: ratio, MIN_SPEED: speed}
    )
    return peak.take(~np.isnan(ratio))


def _curves(rows: Rows) -> list[Curve]:
    """Every choice that some target speed leads to: the highest such target, and the tokens a GPU
    of the choice under the row's own placement."""
    asked = rows.trial().set({option: as_given(rows, option) for option in MODE_AND_CHOSEN})
    placement = rows[Placement.placement]
    searched_under = placement.where(rows[Choice.retune] == 0, PACKED)
    points = whole_frontier(asked.set({MIN_SPEED: np.nan, Placement.placement: searched_under}))
    rate = points[RATE]
    if not placement.isin(PACKED).all():
        points[Placement.placement] = placement[points.origin]
        placed = operating_point(points, replica_of(points), points[Choice.batch])
        rate = placed.output_tokens_per_s_per_gpu
    own = (points.origin == row for row in range(rows.size))
    return [(points[SPEED][mask], rate[mask]) for mask in own]


def largest_ratio(curve: Curve, base: Curve) -> tuple[float, float]:
    """The ratio, and a round target speed that gives it. It changes only at the curves' points.

    >>> curve = np.array([20.0, 74.3, 90.0]), np.array([9.0, 8.0, 1.0])
    >>> largest_ratio(curve, (np.array([71.2, 80.0]), np.array([6.0, 2.0])))
    (4.0, 74.0)
    """
    speeds = np.union1d(curve[0], base[0])
    speeds = speeds[speeds <= min(curve[0][-1], base[0][-1])]
    ratio = np.divide(*(rate[np.searchsorted(speed, speeds)] for speed, rate in (curve, base)))
    best = int(ratio.argmax())
    above, upto = float(np.r_[0, speeds][best]) * (1 + _CLEAR), float(speeds[best])
    places = (digits - floor(log10(upto)) for digits in range(1, _MOST_DIGITS))
    rounded = (round(floor(upto * 10.0**place) / 10.0**place, place) for place in places)
    return float(ratio[best]), next((speed for speed in rounded if speed > above), upto)
