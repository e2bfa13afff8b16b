"""The speed at which one system's lead over another is largest."""

from __future__ import annotations

from math import floor, log10
from typing import NamedTuple

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats, Ints
from rackcost.serving.advice import whole_curves

_MOST_DIGITS = 8
_CLEAR = 1e-8  # a target this far above a point's speed no longer admits it

Curve = tuple[Floats, Floats]  # speeds, ascending, and the tokens a GPU at each


class Peak(NamedTuple):
    ratio: float
    speed: float
    system: str


def peak_of(frontiers: Rows, scenario: Ints, against: str) -> Peak | None:
    """The largest ratio of tokens a GPU, over all speeds. ``frontiers`` has a row for each."""
    peaks = []
    for number in np.unique(scenario).tolist():  # one at a time: a curve has thousands of points
        own = frontiers.take(scenario == number)
        systems = list(map(str, own.labels("system").tolist()))
        if against not in systems or len(set(systems)) < 2:
            continue
        points = whole_curves(own)
        speed, rate = points["tokens_per_s_per_user"], points["output_tokens_per_s_per_gpu"]
        curves = {
            name: (speed[points.origin == row], rate[points.origin == row])
            for row, name in enumerate(systems)
        }
        base = curves.pop(against)
        peaks += [Peak(*largest_ratio(curve, base), name) for name, curve in curves.items()]
    return max(peaks, default=None)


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
