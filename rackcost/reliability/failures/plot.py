"""The chance of a failure against time, a line for each case."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rackcost.engine.calculator import Result
from rackcost.formulas.failures import failure_probability
from rackcost.output.cases import distinct_cases
from rackcost.output.figure import COLOURS
from rackcost.output.terminal import counted, figure
from rackcost.reliability.failures.columns import OPTIONS, WINDOW_DAYS, Failures, Size
from rackcost.reliability.report import days


def draw(result: Result[None], canvas: Figure) -> None:
    rows = result.rows
    axes = canvas.subplots()
    between, windows = rows[Failures.days_between_failures], rows[WINDOW_DAYS]
    ends = np.concatenate([between / 100, between * 10, windows / 2, windows * 2])
    grid = np.geomspace(ends.min(), ends.max(), 400)
    for name, case in distinct_cases(rows, OPTIONS, len(COLOURS), (WINDOW_DAYS,)):
        every = case[Failures.days_between_failures][0]
        label = f"{name or counted(case[Size.nodes][0], 'node')}: every {days(every)}"
        (line,) = axes.plot(grid, failure_probability(grid / every), label=label)
        axes.plot(case[WINDOW_DAYS], case[Failures.p_failure], "o", color=line.get_color())
    axes.set_title("The chance that at least one node fails")
    axes.set(xscale="log", xlabel="within this many days", ylim=(0, 1.03))
    axes.xaxis.set_major_formatter(lambda value, _: figure(value))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(True)
    canvas.legend(loc="outside lower center", ncols=2)
