"""The fleet's hours by outcome, over time."""

from typing import Any

import numpy as np

from rackcost.cluster.history.columns import BY_OUTCOME, TIMELINE, Period, Summary
from rackcost.engine.calculator import Result
from rackcost.output.figure import COLOURS

_COLOURS = {  # from the bottom up
    "completed": COLOURS[0],
    "running": COLOURS[5],
    "timeout": COLOURS[2],
    "cancelled": "#F0E442",
    "other": COLOURS[6],
    "preempted": COLOURS[4],
    "failed": COLOURS[3],
    "node_fail": COLOURS[1],
    "idle": "#E8E8E8",
    "down": "#333333",
}


def draw(result: Result[Any], figure: Any) -> None:
    """Heights are GPUs, so that an area is GPU-hours."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    rows, totals = result.table(TIMELINE), result.table(Summary).row()
    edges = np.array([*rows[Period.period_start].tolist(), totals[Summary.window_end]], "M8[s]")
    axes, below = figure.add_subplot(), np.zeros(rows.size)
    for outcome, colour in _COLOURS.items():
        gpus = rows[BY_OUTCOME[outcome]] / rows[Period.period_hours]
        if gpus.sum() > 0:
            axes.stairs(below + gpus, edges, baseline=below, fill=True, color=colour, label=outcome)
            below = below + gpus
    locator = AutoDateLocator()  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.set(
        title="Where the GPU-hours went",
        ylabel="GPUs (GPU-hours an hour)",
        xlim=(edges[0], edges[-1]),
        ylim=(0, below.max() or 1),
    )
    if below.any():
        figure.legend(loc="outside right upper", reverse=True)
