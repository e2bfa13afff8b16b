"""The picture of `collective`: bus bandwidth against size."""

from __future__ import annotations

from typing import Any

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.formulas.arrays import GIGA, Floats
from rackcost.network.collective.columns import Collective, Terms, Timing
from rackcost.network.collective.report import TOKEN_OPTIONS, describe, key_options
from rackcost.network.collective.routes import fastest_route
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import spine_slowdown
from rackcost.output import terminal
from rackcost.output.figure import COLOURS

_SMALLEST_BYTES, _LARGEST_BYTES = 2.0**16, 2.0**34
_POINTS = 120
_SIZE_OPTIONS = (Collective.size, *TOKEN_OPTIONS)
_TITLED = (Hardware.system, Collective.op, Collective.gpus)
_DASHES = ("-", "--", ":")  # for a curve that lies on none, one or more of the earlier ones


def draw(result: Result[None], figure: Any) -> None:
    """A curve over all sizes for each scenario, with a dot at each size that was asked for."""
    rows = result.rows
    axes, asked = figure.subplots(), rows[Timing.buffer_bytes]
    sizes = np.geomspace(
        min(asked.min(), _SMALLEST_BYTES), max(asked.max(), _LARGEST_BYTES), _POINTS
    )
    keys = [option for option in key_options(rows) if option not in _SIZE_OPTIONS]
    curves: dict[str, list[int]] = {}
    for at in range(rows.size):
        curves.setdefault(describe(rows.row(at), keys), []).append(at)
    drawn: list[Floats] = []
    for colour, (label, members) in zip(COLOURS, curves.items(), strict=False):
        curve = rows.take(np.full(_POINTS, members[0])).set({Timing.buffer_bytes: sizes})
        time_s = fastest_route(curve, fabric_of(curve, spine_slowdown(curve))).time_s
        busbw = sizes / time_s / GIGA * curve[Terms.bus_factor]
        beneath = sum(np.allclose(busbw, earlier, rtol=0.01) for earlier in drawn)
        axes.plot(sizes, busbw, _DASHES[min(beneath, 2)], color=colour, label=label)
        drawn.append(busbw)
        axes.plot(asked[members], rows[Timing.busbw_gb_s][members], "o", color=colour, markersize=4)
    shared = [option for option in _TITLED if option not in keys]
    bandwidth_axes(axes, describe(rows.row(), shared) or "Collectives")
    if keys:
        legend_of_first(figure, len(curves))


def bandwidth_axes(axes: Any, title: str) -> None:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda value, _: terminal.size(value))
    axes.set(xlabel="size", ylabel="bus bandwidth, GB/s", title=title)
    axes.set_ylim(bottom=0)
    axes.grid()


def legend_of_first(figure: Any, curves: int) -> None:
    """There is one colour for each curve, so the title says when some were left out."""
    title = f"the first {len(COLOURS)} of {curves:,}" if curves > len(COLOURS) else None
    figure.legend(loc="outside lower center", ncols=2, title=title)
