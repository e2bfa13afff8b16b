"""The picture of ``serve``: throughput against interactivity, a curve for each system."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.network.placements import PACKED, Placement
from rackcost.output.figure import COLOURS
from rackcost.output.pages import varying
from rackcost.serving.columns import OPTIONS, RATE, SPEED, Choice, Internal, Memory, Tax
from rackcost.serving.groups import ALONG_A_CURVE, CURVE, group_numbers, shown_placements
from rackcost.serving.tables import Frontier

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DASHES = ("--", ":", "-.")
_MARKERS = "ox+1"
_MOST_CURVES = len(COLOURS)
_MOST_LABELS_INSIDE = 5
_FAINT = 0.35


def draw(result: Result[None], figure: Figure) -> None:
    from matplotlib.ticker import FuncFormatter

    axes = figure.subplots()
    rows = shown_placements(
        result.rows.copy().set({CURVE: group_numbers(result.rows, *ALONG_A_CURVE)})
    )
    if (rows[Memory.fits] == 1).any():
        rows = rows.take(rows[Memory.fits] == 1)
    apart_from = (*ALONG_A_CURVE, Placement.placement)
    keys = [option for option in varying(rows, OPTIONS) if option not in apart_from]
    setup = group_numbers(rows, *apart_from)
    if crowded := setup.max() >= _MOST_CURVES:  # too many to tell apart: marks, coloured by system
        keys, setup = [], rows[Hardware.system].compact().codes
    for number in np.unique(setup).tolist():
        own, colour = rows.take(setup == number), COLOURS[number % len(COLOURS)]
        _draw_setup(axes, result, own, _label(own, keys), colour, joined=not crowded)
    models = rows[MODEL].compact().values
    served = f"Serving {models[0]}" if len(models) == 1 and models[0] else "Serving"
    axes.set(
        title=f"{served}: throughput against interactivity",
        xlabel="tokens/s for each user",
        ylabel="output tokens/s a GPU, prefill GPUs counted",
        yscale="log",
        xlim=(0, None),
    )
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.grid(True)
    if len(axes.get_legend_handles_labels()[1]) > _MOST_LABELS_INSIDE:
        figure.legend(loc="outside right upper", fontsize="small")
    else:
        axes.legend()


def _label(rows: Rows, keys: list[Option]) -> str:
    values = {key.name: rows.row()[key] for key in keys or [Hardware.system]}
    return ", ".join(
        v if isinstance(v, str) else f"{name} {plain(v)}" for name, v in values.items()
    )


def _draw_setup(
    axes: Axes, result: Result[None], rows: Rows, label: str, colour: str, *, joined: bool
) -> None:
    """A placement after the first is drawn only where it loses something. The packed choices,
    held under another placement, form no frontier, so they are marks and not a line."""
    for place, name in enumerate(rows[Placement.placement].compact().values):
        points = rows.take(rows[Placement.placement].isin(name))
        is_curve = (points[Internal.on_frontier] == 1).all()
        is_own = (
            name == PACKED or (points[Choice.retune] == 1).all() or points.given(Choice.batch).all()
        )
        style: dict[str, Any] = {"color": colour, "label": label + f", {name}" * (name != PACKED)}
        if place and not is_own:
            points = points.take(points[Tax.throughput_loss] > 0)
        if place and not points[Tax.throughput_loss].any():
            continue
        at_batches = points.given(Choice.batch).any()
        if joined and at_batches and not place and (behind := _frontier(result, points)).size:
            named = f"{style['label']}, frontier"
            axes.plot(behind[SPEED], behind[RATE], color=colour, alpha=_FAINT, label=named)
        line = (
            points
            if is_curve or at_batches or not (joined and is_own)
            else _frontier(result, points)
        )
        if joined and is_own and line.size > 1:
            line = line.take(np.argsort(line[SPEED]))
            dashes = _DASHES[(place - 1) % len(_DASHES)] if place else "-"
            axes.plot(line[SPEED], line[RATE], linestyle=dashes, **style)
            if is_curve:
                continue
            del style["label"]
        marker = _MARKERS[min(place, len(_MARKERS) - 1)]
        axes.plot(points[SPEED], points[RATE], marker, ms=4 if is_curve else 6, **style)


def _frontier(result: Result[None], points: Rows) -> Rows:
    curves = result.table(Frontier)
    return curves.take(curves[CURVE] == points[CURVE][0])
