"""Nodes down over time, against what the model expects before and after the fit."""

from typing import Any

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.output.figure import COLOURS
from rackcost.output.terminal import count, number
from rackcost.reliability.outages.calculator import details

_MOST_STEPS = 4000  # several to a pixel; beyond it, each step shows the peak of those it covers


def draw(rows: Rows, figure: Any) -> None:
    """The count of nodes down is the same in every row; the model's lines are the first row's."""
    row, found = rows.row(), details(rows)
    window, line, fleet_nodes = found.window, found.line, row["fleet_nodes"]
    first = np.arange(0, len(line.down), -(-len(line.down) // _MOST_STEPS))
    edges = np.append(line.edges[first], window.until)
    axes = figure.add_subplot()
    peaks = np.maximum.reduceat(line.down, first)
    axes.stairs(peaks, edges, fill=True, color=COLOURS[5], label="in the log")
    for label, share, style in (
        ("fitted mean", row["unavailability"], {"color": COLOURS[1]}),
        ("mean before", found.before.unavailability, {"color": COLOURS[7], "linestyle": "--"}),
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
