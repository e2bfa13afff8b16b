"""Goodput against the checkpoint interval, a line for each case."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.formulas.arrays import SECONDS_PER_MINUTE
from rackcost.output.cases import distinct_cases
from rackcost.output.figure import COLOURS
from rackcost.output.terminal import counted, duration, figure
from rackcost.reliability.checkpoint.columns import (
    GPUS,
    OPTIONS,
    Goodput,
    GoodputTerms,
    Losses,
    Saves,
)
from rackcost.reliability.checkpoint.goodput import shares_at
from rackcost.reliability.columns import Rates
from rackcost.reliability.report import chance

_REACH = 20  # the curve runs this many times either way from the best interval


def draw(result: Result[None], canvas: Figure) -> None:
    rows = result.rows
    axes = canvas.subplots()
    best = rows[Goodput.best_interval_s]
    ends = np.concatenate([best / _REACH, best * _REACH, rows[GoodputTerms.used_interval_s]])
    grid = np.geomspace(ends.min(), ends.max(), 400)
    ignored = (Saves.interval_s, Hardware.price, Rates.repair_days)
    for name, case in distinct_cases(rows, OPTIONS, len(COLOURS), ignored):
        row = case.row()
        intervals = grid[grid >= row[GoodputTerms.lag_s]]
        label = (
            f"{name or counted(row[GPUS], 'GPU')}: {chance(row[Losses.best_goodput])} "
            f"at {duration(row[Goodput.best_interval_s])}"
        )
        goodput = shares_at(
            case.take(np.zeros(1, np.intp)), intervals, case[Saves.wait_s][:1]
        ).useful
        colour = axes.plot(intervals / SECONDS_PER_MINUTE, goodput, label=label)[0].get_color()
        axes.plot(
            row[Goodput.best_interval_s] / SECONDS_PER_MINUTE,
            row[Losses.best_goodput],
            "o",
            color=colour,
        )
        axes.plot(
            case[Saves.interval_s] / SECONDS_PER_MINUTE, case[Goodput.goodput], "x", color=colour
        )
    given = "; a cross, a given one" if not rows.blank(Saves.interval_s).all() else ""
    axes.set_title(f"Goodput: a dot marks the best interval{given}")
    axes.set(xscale="log", xlabel="minutes of training between checkpoints")
    axes.set(ylabel="share of the time that is kept work", ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(lambda value, _: figure(value))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(True)
    canvas.legend(loc="outside lower center")
