"""The picture of `calibrate nccl`: measured bus bandwidth, and the curves before and after."""

from __future__ import annotations

from typing import Any

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.network.collective.plot import bandwidth_axes, legend_of_first
from rackcost.network.nccl.calculator import calibration_of
from rackcost.network.nccl.report import runs_of
from rackcost.output.figure import COLOURS


def draw(rows: Rows, figure: Any) -> None:
    summary, timings, _ = calibration_of(rows)
    axes, runs = figure.subplots(), runs_of(timings)
    for run, colour in zip(runs, COLOURS, strict=False):
        run = run.take(np.argsort(run["size"], kind="stable"))
        row, size, busbw = run.row(), run["size"], run["measured_busbw_gb_s"]
        label = f"{row['op']}, {row['gpus']:,.0f} GPUs" + ("" if row["used"] else " (slow)")
        axes.plot(size, busbw, "o", color=colour, markersize=4, label=label)
        for when, style in (("before", ":"), ("after", "-"))[: 2 if row["used"] else 1]:
            predicted = busbw * run["measured_time_s"] / run[f"{when}_time_s"]
            axes.plot(size, predicted, style, color=colour, linewidth=1.4)
    system = summary.labels("system").at(0)
    bandwidth_axes(axes, f"{system}: measured (dots), before (dotted) and fitted (solid)")
    legend_of_first(figure, len(runs))
