"""The dollar waterfall: from what is paid down to useful work, a panel for each case."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rackcost.engine.calculator import Result
from rackcost.engine.rows import Row
from rackcost.output.cases import distinct_cases
from rackcost.output.figure import COLOURS
from rackcost.output.terminal import percent, usd
from rackcost.planning.columns import OPTIONS, PARTS, Cost
from rackcost.planning.cost.report import heading

_MOST_PANELS = 4
_PAID, _LARGEST, _USEFUL, _LOSS = COLOURS[0], COLOURS[1], COLOURS[2], COLOURS[6]
_STEPS = ("down", "idle", "placement_tax", "checkpoint", "rework", "restart")


def draw(result: Result[None], canvas: Figure) -> None:
    cases = distinct_cases(result.rows, OPTIONS, _MOST_PANELS)
    priced = bool((result.rows[Cost.total_usd_per_day] > 0).all())
    canvas.set_figheight(max(4.5, 2.8 * len(cases)))
    panels = canvas.subplots(len(cases), squeeze=False)[:, 0]
    for axes, (name, case) in zip(panels, cases, strict=True):
        row = case.row()
        total, show = (row[Cost.total_usd_per_day], usd) if priced else (1, percent)
        _waterfall(axes, row, total, show)
        axes.set_title(name or heading(row).removesuffix("."), wrap=True)
        axes.set_ylabel("dollars a day" if priced else "share of what is paid")


def _waterfall(axes: Axes, row: Row, total: float, show: Callable[[float], str]) -> None:
    losses = np.array([row[PARTS[part].fraction] for part in _STEPS]) * total
    left = total - np.cumsum(losses)
    heights, bottoms = [total, *losses, row[Cost.useful_fraction] * total], [0, *left, 0]
    colours = [_LARGEST if part == row[Cost.largest_avoidable] else _LOSS for part in _STEPS]
    names = ["paid", *(PARTS[part].label.replace(" ", "\n") for part in (*_STEPS, "useful"))]
    bars = axes.bar(names, heights, 0.7, bottoms, color=[_PAID, *colours, _USEFUL])
    axes.bar_label(bars, [show(height) for height in heights], padding=3, fontsize=9)
    edges = np.arange(len(left) + 1)
    axes.hlines([total, *left], edges + 0.35, edges + 0.65, color=_LOSS, linewidth=0.8)
    axes.set_ylim(0, 1.12 * total)
    axes.yaxis.set_major_formatter(lambda value, _: show(value))
    axes.tick_params(axis="x", labelsize=9, length=0)
    axes.grid(True, axis="y")
