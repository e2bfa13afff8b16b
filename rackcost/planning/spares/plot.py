"""Usable capacity against repair time, a line for each slice."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats
from rackcost.formulas.failures import unavailability_of
from rackcost.output.cases import distinct_cases
from rackcost.output.figure import COLOURS
from rackcost.output.terminal import counted, figure
from rackcost.planning.spares.columns import OPTIONS
from rackcost.reliability.columns import Rates
from rackcost.reliability.report import days
from rackcost.reliability.spares.columns import Capacity, Fleet, Sizing, Spares, has_pool
from rackcost.reliability.spares.pool import size_pool
from rackcost.reliability.spares.racks import compare_slices, with_rack_shares

_MOST_PANELS = 4
_POINTS = 60
_USUAL_REPAIR_DAYS = (0.25, 45.0)
_FAINT: Any = {"color": "#C4C4C4", "linewidth": 0.7, "linestyle": "--", "zorder": 1}
_ON_THE_AXES = (Fleet.slice, Rates.repair_days, Rates.unavailability)
_NOT_DRAWN = (Hardware.price, Spares.backfill)
_FOR_POOLS_ONLY = (Fleet.racks, Fleet.need_gpus, Spares.availability)


def draw(result: Result[None], canvas: Figure) -> None:
    rows = result.rows
    ignored = _ON_THE_AXES + _NOT_DRAWN + (() if has_pool(rows).any() else _FOR_POOLS_ONLY)
    cases = distinct_cases(rows, OPTIONS, _MOST_PANELS, ignored)
    canvas.set_figheight(max(4.5, 3.2 * len(cases)))
    panels = canvas.subplots(len(cases), squeeze=False)[:, 0]
    for axes, (name, case) in zip(panels, cases, strict=True):
        repairs = case[Rates.repair_days][case[Rates.repair_days] > 0]
        ends = np.concatenate([_USUAL_REPAIR_DAYS, repairs / 1.5, repairs * 1.5])
        grid = np.geomspace(ends.min(), ends.max(), _POINTS)
        (_draw_pool if has_pool(case)[0] else _draw_slices)(axes, case, grid)
        row = case.row()
        about = (
            f"{row[Hardware.system]}, a node failing every {counted(row[Rates.mtbf_days], 'day')}"
        )
        axes.set_title(f"Usable capacity: {name if len(cases) > 1 else about}")
        axes.set(xscale="log", xlim=(grid[0], grid[-1]), xlabel="mean repair time, days")
        axes.set_xticks([tick for tick in _ticks(grid) if grid[0] <= tick <= grid[-1]])
        axes.xaxis.set_major_formatter(lambda value, _: figure(value))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(True)


def _ticks(grid: Floats) -> list[float]:
    powers = range(int(np.floor(np.log10(grid[0]))), int(np.log10(grid[-1])) + 1)
    return [
        step * 10.0**power for power in powers for step in ((1, 3) if len(powers) < 7 else (1,))
    ]


def _along(case: Rows, grid: Floats) -> Rows:
    """The case's first row at each repair time."""
    curve = case.take(np.zeros(len(grid), np.intp))
    return curve.set(
        {
            Rates.repair_days: grid,
            Rates.unavailability: unavailability_of(curve[Rates.mtbf_days], grid),
        }
    )


def _draw_pool(axes: Axes, case: Rows, grid: Floats) -> None:
    curve = _along(case, grid).trial().attempt(size_pool)
    axes.plot(
        curve[Rates.repair_days],
        1 - curve[Rates.unavailability],
        color=COLOURS[6],
        label="nodes up",
    )
    axes.plot(
        curve[Rates.repair_days],
        curve.get(Capacity.usable_fraction),
        label="usable, beside the pool",
    )
    axes.plot(case[Rates.repair_days], case[Capacity.usable_fraction], "o", color=COLOURS[0])
    axes.set(ylabel="share of the nodes", ylim=(None, 1))
    axes.legend(loc="lower left")


def _draw_slices(axes: Axes, case: Rows, grid: Floats) -> None:
    """Slices that matter are coloured; the rest stand faintly behind them."""
    slices = compare_slices(
        case.take(np.zeros(1, np.intp)).set({Fleet.slice: np.nan, Fleet.need_gpus: np.nan})
    )
    whole, best = case[Hardware.nodes_per_domain][0], case[Sizing.recommended_slice][0]
    asked = set(case[Fleet.slice][case.given(Fleet.slice)].tolist())
    if not 0 < len(asked) < len(COLOURS):
        legal = sorted(slices[Fleet.slice][slices[Capacity.holds_groups] == 1].tolist())
        asked = {whole - 1, whole // 2, *legal[-2:]}
    named = list(dict.fromkeys([best, whole, *sorted(asked, reverse=True)]))
    colours = dict(zip(named, COLOURS, strict=False))
    for size in slices[Fleet.slice].tolist():
        line = (
            grid,
            with_rack_shares(_along(case, grid).set({Fleet.slice: size}))[Capacity.usable_fraction],
        )
        if size not in colours:
            axes.plot(*line, **_FAINT)
            continue
        role = {whole: ", the whole rack", best: ", recommended"}.get(size, "")
        width, layer = (2.8, 3) if size == best else (1.5, 2)
        label = counted(size, "node") + role
        axes.plot(*line, color=colours[size], label=label, linewidth=width, zorder=layer)
        here = case.take(case[Fleet.slice] == size)
        dots = (here[Rates.repair_days], here[Capacity.usable_fraction])
        axes.plot(*dots, "o", color=colours[size], zorder=layer + 2)
    axes.plot([], [], label="other slices", **_FAINT)
    lowest = np.min(
        0.9 * case[Capacity.usable_fraction][np.isin(case[Fleet.slice], named)], initial=0.5
    )
    axes.set(ylabel="share of nodes in whole slices", ylim=(lowest, 1.005))
    _mark_break_even(
        axes, slices[Capacity.break_even_repair_days][slices[Fleet.slice] == best][0], grid
    )
    axes.legend(title="slice", loc="center left", bbox_to_anchor=(1, 0.5), alignment="left")


def _mark_break_even(axes: Axes, limit: float, grid: Floats) -> None:
    if grid[0] < limit < grid[-1]:
        axes.axvline(limit, color=COLOURS[7], linewidth=0.8, linestyle=":")
        axes.annotate(
            f"whole racks win\nunder {days(limit)}",
            (limit, 0.03),
            xycoords=("data", "axes fraction"),
            xytext=(-5, 0),
            textcoords="offset points",
            ha="right",
            bbox={"color": "white", "pad": 1},
        )
