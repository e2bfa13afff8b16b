"""Goodput against the checkpoint interval, a line for each case."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import SECONDS_PER_MINUTE
from rackcost.output.cases import distinct_cases
from rackcost.output.figure import COLOURS
from rackcost.output.terminal import counted, duration, figure
from rackcost.reliability.checkpoint.calculator import CALCULATOR, shares_at
from rackcost.reliability.report import chance

_REACH = 20  # the curve runs this many times either way from the best interval


def draw(rows: Rows, canvas: Figure) -> None:
    axes = canvas.subplots()
    best = rows["best_interval_s"]
    ends = np.concatenate([best / _REACH, best * _REACH, rows["used_interval_s"]])
    grid = np.geomspace(ends.min(), ends.max(), 400)
    ignored = ("interval_s", "price", "repair_days")
    for name, case in distinct_cases(rows, CALCULATOR.options, len(COLOURS), ignored):
        row = case.row()
        first = case.take(np.zeros(1, np.intp))
        intervals = grid[grid >= row["lag_s"]]
        label = (
            f"{name or counted(row['gpus'], 'GPU')}: {chance(row['best_goodput'])} "
            f"at {duration(row['best_interval_s'])}"
        )
        goodput = shares_at(first, intervals, first["wait_s"]).useful
        colour = axes.plot(intervals / SECONDS_PER_MINUTE, goodput, label=label)[0].get_color()
        axes.plot(
            row["best_interval_s"] / SECONDS_PER_MINUTE, row["best_goodput"], "o", color=colour
        )
        axes.plot(case["interval_s"] / SECONDS_PER_MINUTE, case["goodput"], "x", color=colour)
    given = "; a cross, a given one" if not rows.blank("interval_s").all() else ""
    axes.set_title(f"Goodput: a dot marks the best interval{given}")
    axes.set(xscale="log", xlabel="minutes of training between checkpoints")
    axes.set(ylabel="share of the time that is kept work", ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(lambda value, _: figure(value))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(True)
    canvas.legend(loc="outside lower center")
