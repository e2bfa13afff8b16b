"""The lines that time a step, and which of them show the run at its steady pace.

Warm-up is 2 lines after each start, 4 with CUDA graphs, and 5 for NeMo 1's moving mean.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Bools, Floats

MOST_LINES = 500_000  # the latest are kept, so that memory is flat however long the log
_LAGGING_LINES = 2  # a rank's line may arrive this late without it being a restart
_NUMBER = r"\d{1,12}(?:\.\d+)?(?:e[+-]\d\d?)?"


class StepLine(NamedTuple):
    """One way to print a step. The pattern's groups are its number, its figure, and two more."""

    trigger: str  # text that every such line has, and that is quick to look for
    pattern: re.Pattern[str]
    warm_up_lines: int = 2


MEGATRON_LINE = StepLine(
    "elapsed time per iteration (",
    re.compile(
        r"iteration +(\d{1,12})/ *\d+ *\|(?:[^|\n]*+\|){0,6}? *elapsed time per iteration "
        r"\((m?)s\): *(\d{1,12}\.\d+(?:[eE][+-]\d\d?)?|\d{1,12}(?=[ /|]))"
        r"(?:(?:[^|\n]*+\|){1,12}? *global batch size: *(\d{1,12})\s)?"
    ),
)
TORCHTITAN_LINE = StepLine(
    "GiB(",
    re.compile(
        r"step:(?<!validate step:) *(\d{1,12}) +loss: *+\S++ ++(?:\S++ ++){0,8}?memory: *"
        r"(\d{1,6}\.\d+)GiB\S* +[tw]ps: *(\d{1,3}(?:,\d{3}){1,3}|\d{1,12}(?:\.\d+)?)\s"
    ),
)
NEMO_2_LINE = StepLine(
    "| train_step_timing in s: ",
    re.compile(rf"global_step: (\d{{1,12}}) [^\n]{{0,400}}?train_step_timing in s: ({_NUMBER})\s"),
)
# NeMo 1 prints the mean of its last five steps, so the first stays in five lines.
NEMO_1_LINE = StepLine(
    "train_step_timing in s",
    re.compile(
        rf"global_step ?[=:] ?({_NUMBER})[^\n\]]{{0,400}}train_step_timing in s ?[=:] ?"
        rf"({_NUMBER})[\s,\]]"
    ),
    warm_up_lines=5,
)
PROGRESS_BAR = StepLine(
    "train_step_timing in s=",
    re.compile(rf"\| (\d{{1,12}})/\d+ \[[^\n\]]{{0,400}}train_step_timing in s=({_NUMBER})[,\]]"),
    warm_up_lines=5,
)
BRIDGE_LINE = StepLine("Step Time : ", re.compile(r"Step Time : (\d{1,12}\.\d+)s"))
# Where a log has several, the earlier one here is read.
STEP_LINES = (MEGATRON_LINE, TORCHTITAN_LINE, NEMO_2_LINE, NEMO_1_LINE, PROGRESS_BAR, BRIDGE_LINE)


class Steps(NamedTuple):
    """A value for each line. torchtitan prints a rate, so its ``time_s`` is a GPU's for a token."""

    number: Floats
    time_s: Floats
    batch: Floats  # NaN where the line does not say
    starts: Bools  # the first line after the job started

    def where(self, index: Bools | slice | np.ndarray) -> Steps:
        return Steps._make(values[index] for values in self)


NO_STEPS = Steps(np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0, bool))


def parse_steps(kind: StepLine, text: str, before: Steps) -> tuple[Steps, float]:
    """These lines, and the most GiB that they show reserved, or 0.

    >>> line = "step: 10  loss: 9.0  memory: 68.50GiB(86%)  tps: 8,000  mfu: 40%"
    >>> steps, memory_gib = parse_steps(TORCHTITAN_LINE, line, NO_STEPS)
    >>> float(steps.time_s[0]), memory_gib
    (0.000125, 68.5)
    """
    if not (found := kind.pattern.findall(text)):
        return NO_STEPS, 0.0
    cells, batch, memory_gib = list(zip(*found, strict=False)), np.full(len(found), np.nan), 0.0
    if kind is BRIDGE_LINE:
        number, time_s = before.number.max(initial=0) + 1 + np.arange(len(found)), _floats(found)
    elif kind is MEGATRON_LINE:
        number, time_s = _floats(cells[0]), _floats(cells[2])
        time_s /= np.where(list(map(bool, cells[1])), 1000, 1)
        batch = _floats([cell or "nan" for cell in cells[3]])
    elif kind is TORCHTITAN_LINE:
        number, memory_gib = _floats(cells[0]), max(map(float, set(cells[1])))
        rate = _floats(" ".join(cells[2]).replace(",", "").split())
        time_s = np.divide(1, rate, out=np.zeros(len(rate)), where=rate > 0)
    else:
        number, time_s = _floats(cells[0]), _floats(cells[1])
    is_new = np.diff(number, prepend=-1) != 0
    steps = Steps(number, time_s, batch, np.zeros(len(found), bool))
    return steps.where(is_new & (time_s > 0)), memory_gib


def _floats(cells: Sequence[str]) -> Floats:
    return np.fromiter(map(float, cells), float, len(cells))


def joined(parts: Sequence[Steps]) -> Steps:
    return Steps._make(np.concatenate(values)[-MOST_LINES:] for values in zip(*parts, strict=True))


def in_order(steps: Steps, warm_up_lines: int) -> tuple[Steps, Bools]:
    """Each step once, by number, and whether it is warm-up: early in the run or after a restart.

    >>> number = np.array([1.0, 2, 3, 4, 5, 6, 7, 8, 4, 5, 6])  # restarted from step 3
    >>> in_order(Steps(number, number, number, number < 0), 2)[1].astype(int).tolist()
    [1, 1, 0, 1, 1, 0, 0, 0]
    """
    number = steps.number
    if not len(number):
        return steps, steps.starts
    gaps = np.diff(np.unique(number))
    interval = float(np.median(gaps)) if len(gaps) else 1.0
    starts = steps.starts | (np.diff(number, prepend=number[0]) < -_LAGGING_LINES * interval)
    starts[0] |= number[0] <= interval
    started_at = np.concatenate([[-np.inf], number[starts]])[np.cumsum(starts)]
    warming = number <= started_at + (warm_up_lines - 1) * interval
    last = len(number) - 1 - np.unique(number[::-1], return_index=True)[1]
    return steps.where(last), warming[last]
