"""The picture of ``serve``: throughput against interactivity, a curve for each system."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.inputs.quantities import plain
from rackcost.network.placements import IN_ORDER, PACKED
from rackcost.output.figure import COLOURS
from rackcost.output.pages import varying
from rackcost.serving.advice import ask_again
from rackcost.serving.calculator import CALCULATOR
from rackcost.serving.lines import RATE, SPEED, folds_placements, scenario_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ALONG_A_CURVE = (SPEED, "batch", "requests_per_s")
_USER_SPEED = "tokens_per_s_per_user"
_DASHES = ("--", ":", "-.")
_MARKERS = "ox+1"
_MOST_CURVES = len(COLOURS)
_MOST_LABELS_INSIDE = 5
_FAINT = 0.35


def draw(rows: Rows, figure: Figure) -> None:
    from matplotlib.ticker import FuncFormatter

    axes = figure.subplots()
    if folds_placements(rows):
        rows = rows.take(~rows.labels("placement").isin(IN_ORDER))
    if (rows["fits"] == 1).any():
        rows = rows.take(rows["fits"] == 1)
    apart_from = (*_ALONG_A_CURVE, "placement")
    keys = [o.name for o in varying(rows, CALCULATOR.options) if o.name not in apart_from]
    curve = scenario_of(rows, *apart_from)
    if curve.max() >= _MOST_CURVES:  # too many to tell apart: only the systems get a colour
        keys, curve = ["system"], rows.labels("system").compact().codes
    for number in np.unique(curve).tolist():
        own = rows.take(curve == number)
        alone = len(np.unique(scenario_of(own, *apart_from))) == 1
        _draw_setup(axes, own, _label(own, keys), COLOURS[number % len(COLOURS)], joined=alone)
    models = rows.labels("model").compact().values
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


def _label(rows: Rows, keys: list[str]) -> str:
    row = rows.row()
    words = [
        row[key] if isinstance(row[key], str) else f"{key} {plain(row[key])}"
        for key in keys or ["system"]
    ]
    return ", ".join(words)


def _draw_setup(axes: Axes, rows: Rows, label: str, colour: str, *, joined: bool) -> None:
    """A placement after the first is drawn only where it loses something. The packed choices,
    held under another placement, form no frontier, so they are marks and not a line."""
    for place, name in enumerate(rows.labels("placement").compact().values):
        points = rows.take(rows.labels("placement").isin(name))
        is_curve = (points["frontier"] == 1).all()
        is_own = name == PACKED or (points["retune"] == 1).all() or points.given("batch").all()
        style: dict[str, Any] = {
            "color": colour,
            "label": label if name == PACKED else f"{label}, {name}",
        }
        if place and not is_own:
            points = points.take(points["throughput_loss"] > 0)
        if place and not points["throughput_loss"].any():
            continue
        at_batches = points.given("batch").any()
        if joined and at_batches and not place and (behind := _frontier(points)).size:
            faint: dict[str, Any] = style | {
                "alpha": _FAINT,
                "label": f"{style['label']}, frontier",
            }
            axes.plot(behind[_USER_SPEED], behind[RATE], **faint)
        line = points if is_curve or at_batches or not (joined and is_own) else _frontier(points)
        if joined and is_own and line.size > 1:
            line = line.take(np.argsort(line[_USER_SPEED]))
            dashes = _DASHES[(place - 1) % len(_DASHES)] if place else "-"
            axes.plot(line[_USER_SPEED], line[RATE], linestyle=dashes, **style)
            if is_curve:
                continue
            del style["label"]
        marker = _MARKERS[min(place, len(_MARKERS) - 1)]
        axes.plot(points[_USER_SPEED], points[RATE], marker, ms=4 if is_curve else 6, **style)


def _frontier(points: Rows) -> Rows:
    """The curve of the same question with no speed or batch, under the points' own placement."""
    first = points.take(np.arange(1))
    free = dict.fromkeys(_ALONG_A_CURVE, np.nan)
    curve = ask_again(first, **free, retune=~first.labels("placement").isin(PACKED))
    return curve.take(np.argsort(curve[_USER_SPEED]))
