"""Predicted against measured, with constants that never saw the point's family."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rackcost.calibration.validate.columns import Measurement, Validation
from rackcost.engine.calculator import Result

_PANELS_ACROSS = 4
_GUIDE = 0.2


def draw(result: Result[Validation], figure: Any) -> None:
    summary, panels = result.details
    across = min(_PANELS_ACROSS, len(panels))
    down = math.ceil(len(panels) / across)
    figure.set_size_inches(max(3.5 * across + 0.6, 6), 3.3 * down + 0.4)
    for place, rows in enumerate(panels):
        measured, predicted = rows[Measurement.measured], rows[Measurement.held_out]
        unit = rows[Measurement.unit].at(0)
        ends = np.array([measured[measured > 0].min() / 1.5, measured.max() * 1.5])
        axes = figure.add_subplot(down, across, place + 1)
        axes.fill_between(ends, ends * (1 - _GUIDE), ends * (1 + _GUIDE), color="#E3E3E3", lw=0)
        axes.loglog(ends, ends, color="#777777", lw=0.8)
        axes.scatter(measured, predicted, s=10, alpha=0.7, lw=0)
        axes.set(xlabel=f"measured, {unit}", ylabel="predicted", xlim=ends, ylim=ends)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
        title = summary.row(place).format("{class}\n{table}: median error {held_out_median:.1%}")
        axes.set_title(title, fontsize=9)
    figure.suptitle(f"Held-out predictions; the grey band is within {_GUIDE:.0%}")
