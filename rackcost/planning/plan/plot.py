"""The price of a billion tokens for each plan, best first."""

import numpy as np
from matplotlib.figure import Figure

from rackcost.engine.calculator import Result
from rackcost.output.figure import COLOURS
from rackcost.output.pages import varying
from rackcost.planning.columns import Job
from rackcost.planning.plan.columns import OPTIONS, Plan, PlanTerms
from rackcost.planning.plan.report import price_field
from rackcost.training.columns import GPUS
from rackcost.training.report import layout_words

_MOST_BARS = 40


def draw(result: Result[None], figure: Figure) -> None:
    price = price_field(result.rows).column
    rows = result.rows.take(~result.rows.blank(price))  # a system without a price has no bar
    questions = len(set(rows[PlanTerms.question]))
    rows = rows.take(rows[Plan.rank] <= max(_MOST_BARS // questions, 1))
    swept = [f"{{{option.name}}}" for option in varying(rows, OPTIONS) if option != Job.slice]
    names = rows.sentences(", ".join([*swept[:2], "slice {slice}"]))
    places, colours = range(rows.size), np.where(rows[Plan.rank] == 1, COLOURS[0], "#BBBBBB")
    figure.set_size_inches(8, 1.4 + 0.28 * rows.size)
    axes = figure.subplots()
    bars = axes.barh(places, rows[price], 0.7, color=colours)
    captions = [f"{row[GPUS]:,.0f} GPUs, {layout_words(row)}" for row in map(rows.row, places)]
    axes.bar_label(bars, captions, padding=4, fontsize=8)
    unit = "dollars" if price == Plan.usd_per_billion_tokens else "GPU-hours"
    axes.set(xlim=(0, rows[price].max() * 1.5), ylim=(rows.size - 0.4, -0.6))
    axes.set_xlabel(f"{unit} for a billion useful tokens, on everything that is paid for")
    axes.set_title("The price of a token, for each slice with its best layout")
    axes.set_yticks(places, list(map(str, names.tolist())))
    axes.grid(axis="x")
