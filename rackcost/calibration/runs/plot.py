"""The picture of `calibrate runs`: each run's error before, after and left out."""

from __future__ import annotations

from typing import Any

from rackcost.calibration.runs.columns import Calibration, Each, Fit, Measured
from rackcost.engine.calculator import Result
from rackcost.output.figure import COLOURS
from rackcost.output.terminal import counted, percent

_SERIES = (
    ("before", Each.before_error, Fit.error_before, {"color": COLOURS[6]}),
    ("fitted", Each.after_error, Fit.error_after, {"color": COLOURS[0]}),
    ("left out", Each.left_out_error, Fit.error_left_out, {"color": COLOURS[1], "marker": "x"}),
)


def draw(result: Result[Calibration], figure: Any) -> None:
    row, runs = result.details
    axes = figure.subplots()
    axes.axhline(0, color=COLOURS[7], linewidth=0.8)
    if row.has(Fit.band_low):
        ends = (100 * (1 / row[end] - 1) for end in (Fit.band_low, Fit.band_high))
        axes.axhspan(*ends, color=COLOURS[0], alpha=0.1, linewidth=0, label="80% band")
    for name, error, median, style in _SERIES:
        if row.has(median):
            label = f"{name}, {percent(row[median])}"
            axes.scatter(
                runs[Measured.measured_step_time_s], 100 * runs[error], 22, label=label, **style
            )
    axes.set(xlabel="measured step, s", ylabel="error of the prediction, %")
    axes.set_title(f"{counted(row[Fit.runs], 'run')}, fitted from {row[Fit.base_stack]}")
    figure.legend(loc="outside lower center", ncols=4, fontsize=9)
