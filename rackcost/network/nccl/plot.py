"""The picture of `calibrate nccl`: measured bus bandwidth, and the curves before and after."""

from __future__ import annotations

from typing import Any

from rackcost.engine.calculator import Result
from rackcost.network.collective.plot import bandwidth_axes, legend_of_first
from rackcost.network.nccl.columns import Calibration, Logs, Timed
from rackcost.network.nccl.runs import each_run
from rackcost.output.figure import COLOURS


def draw(result: Result[Calibration], figure: Any) -> None:
    fit, timings = result.details
    axes, runs = figure.subplots(), each_run(timings)
    for run, colour in zip(map(timings.take, runs), COLOURS, strict=False):
        row, size, busbw = run.row(), run[Timed.size], run[Timed.measured_busbw_gb_s]
        label = row.format("{op}, {gpus:,.0f} GPUs") + ("" if row[Timed.used] else " (slow)")
        axes.plot(size, busbw, "o", color=colour, markersize=4, label=label)
        curves = (Timed.before_time_s, ":"), (Timed.after_time_s, "-")
        for time, style in curves if row[Timed.used] else curves[:1]:
            predicted = busbw * run[Timed.measured_time_s] / run[time]
            axes.plot(size, predicted, style, color=colour, linewidth=1.4)
    bandwidth_axes(axes, f"{fit[Logs.system]}: measured (dots), before (dotted) and fitted (solid)")
    legend_of_first(figure, len(runs))
