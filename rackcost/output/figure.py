"""The frame around every picture: loading matplotlib, one style, and saving."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from rackcost.errors import InputError, quote
from rackcost.inputs.files.replacing import replacing

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#999999", "#000000")

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "axes.axisbelow": True,
    "font.size": 10,
    "grid.color": "#E3E3E3",
    "legend.frameon": False,
    "svg.hashsalt": "rackcost",  # the same input gives the same file
    "text.parse_math": False,  # a dollar sign is a dollar sign
}


def check_picture_path(path: str) -> None:
    """Refuse before the work is done, not after."""
    if os.path.splitext(path)[1].lower() not in (".png", ".svg"):
        raise InputError(f"--plot {quote(path)} has no known picture type: end it in .png or .svg")
    if find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib: run `pip install matplotlib`")


def save_picture(draw: Callable[[Any], None], path: str) -> None:
    """Have ``draw`` fill a figure, and save it."""
    import matplotlib
    from cycler import cycler
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE | {"axes.prop_cycle": cycler(color=COLOURS)}):
        figure = Figure(figsize=(8, 4.5), dpi=130, layout="constrained")
        draw(figure)
        with replacing(path) as partial:
            figure.savefig(partial, metadata={"Date": None})
