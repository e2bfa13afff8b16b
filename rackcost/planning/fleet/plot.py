"""Cumulative cost, owned against rented: a panel for each scenario."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.formulas.ownership import MONTHS_PER_YEAR
from rackcost.output.figure import COLOURS
from rackcost.planning.fleet.columns import CashFlow, Rented, Terms, Verdict
from rackcost.planning.fleet.sentences import money

_MOST_PANELS, _ACROSS = 9, 3
_TITLE_WIDTH = 34
_LINES = (
    (CashFlow.cumulative_owned_usd, "owned", COLOURS[0], "-"),
    (CashFlow.cumulative_rented_usd, "rented", COLOURS[1], "-"),
    (CashFlow.discounted_owned_usd, "owned, discounted", COLOURS[0], ":"),
    (CashFlow.discounted_rented_usd, "rented, discounted", COLOURS[1], ":"),
)


def draw(result: Result[None], figure: Figure) -> None:
    rows, flows = result.rows, result.table(CashFlow)
    if rows.size > _MOST_PANELS:
        rows.note(f"The picture shows {_MOST_PANELS} of the {rows.size:,} cases, evenly spread.")
        rows = rows.take(np.linspace(0, rows.size - 1, _MOST_PANELS).round().astype(np.intp))
    down = -(-rows.size // _ACROSS)
    across = -(-rows.size // down)
    figure.set_size_inches(9, 1.8 + 2.6 * down)
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for at, axes in enumerate(panels[: rows.size]):
        row, years = rows.row(at), flows.take(flows.origin == rows.origin[at])
        for column, label, colour, style in _LINES:
            if not years.blank(column).all():
                axes.plot(years[CashFlow.year], years[column], style, color=colour, label=label)
        payback = row[Rented.payback_months] / MONTHS_PER_YEAR
        if payback <= years[CashFlow.year][-1]:
            spent = np.interp(payback, years[CashFlow.year], years[CashFlow.cumulative_rented_usd])
            axes.plot(payback, spent, "o", color="black", label="payback before interest")
        name = textwrap.fill(row[Terms.case] or row[Hardware.system], _TITLE_WIDTH)
        axes.set_title(f"{name}\nBuy or rent: {row[Verdict.verdict]}", fontsize=9)
        axes.set(xlabel="years", xlim=(0, flows[CashFlow.year].max()))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda usd, _: money(usd)))
        axes.grid(axis="y")
    for axes in panels[rows.size :]:
        axes.remove()
    panels[0].set_ylim(bottom=0)
    lines = {line.get_label(): line for axes in panels[: rows.size] for line in axes.lines}
    figure.legend(lines.values(), map(str, lines), loc="outside lower center", ncols=len(lines))
    figure.suptitle("Cumulative cost, owned against rented", x=0.01, ha="left", weight="bold")
