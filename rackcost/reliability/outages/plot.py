"""Nodes down over time, against what the model expects before and after the fit."""

from typing import Any

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.formulas.outages import timeline
from rackcost.output.figure import COLOURS
from rackcost.output.terminal import count, number
from rackcost.reliability.outages.columns import Before, Fitted, Log
from rackcost.reliability.outages.window import Window

_MOST_STEPS = 4000  # several to a pixel; beyond it, each step shows the peak of those it covers


def draw(result: Result[Window], figure: Any) -> None:
    """The count of nodes down is the same in every row; the model's lines are the first row's."""
    row, window = result.rows.row(), result.details
    fleet_nodes = row[Log.fleet_nodes]
    line = timeline(window.outages, fleet_nodes, window.since, window.until)
    first = np.arange(0, len(line.down), -(-len(line.down) // _MOST_STEPS))
    edges = np.append(line.edges[first], window.until)
    axes = figure.add_subplot()
    peaks = np.maximum.reduceat(line.down, first)
    axes.stairs(peaks, edges, fill=True, color=COLOURS[5], label="in the log")
    for label, share, style in (
        ("fitted mean", row[Fitted.unavailability], {"color": COLOURS[1]}),
        (
            "mean before",
            row[Before.unavailability_before],
            {"color": COLOURS[7], "linestyle": "--"},
        ),
    ):
        mean = float(share * fleet_nodes)
        axes.axhline(mean, linewidth=1.4, label=f"{label}: {number(mean)}", **style)
    if window.is_dated:  # matplotlib also counts days from 1970
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.set(
        title=f"Nodes down, of {count(fleet_nodes)}",
        xlabel="" if window.is_dated else "day",
        ylabel="nodes",
        xlim=(window.since, window.until),
        ylim=(0, None),
    )
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=3)
