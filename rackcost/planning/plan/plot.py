"""The price of a billion tokens for each plan, best first."""

from __future__ import annotations

from typing import Any

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.output.figure import COLOURS
from rackcost.output.pages import varying
from rackcost.planning.plan.calculator import CALCULATOR, is_priced, price_of_token
from rackcost.training.report import layout_words

_MOST_BARS = 40


def draw(rows: Rows, figure: Any) -> None:
    rows = rows.take(np.isfinite(price_of_token(rows)))  # a system without a price has no bar
    rows = rows.take(rows["rank"] <= max(_MOST_BARS // len(set(rows["question"])), 1))
    swept = [option.name for option in varying(rows, CALCULATOR.options) if option.name != "slice"]
    names = rows.sentences(", ".join([*(f"{{{name}}}" for name in swept[:2]), "slice {slice}"]))
    places, prices = np.arange(rows.size), price_of_token(rows)
    figure.set_size_inches(8, 1.4 + 0.28 * rows.size)
    axes = figure.subplots()
    bars = axes.barh(places, prices, 0.7, color=np.where(rows["rank"] == 1, COLOURS[0], "#BBBBBB"))
    each = map(rows.row, range(rows.size))
    captions = [f"{row['gpus']:,.0f} GPUs, {layout_words(row)}" for row in each]
    axes.bar_label(bars, captions, padding=4, fontsize=8)
    unit = "dollars" if is_priced(rows) else "GPU-hours"
    axes.set(xlim=(0, np.nanmax(prices) * 1.5), ylim=(rows.size - 0.4, -0.6))
    axes.set_xlabel(f"{unit} for a billion useful tokens, on everything that is paid for")
    axes.set_title("The price of a token, for each slice with its best layout")
    axes.set_yticks(places, names.tolist())
    axes.grid(axis="x")
