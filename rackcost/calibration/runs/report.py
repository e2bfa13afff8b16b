"""The page of `calibrate runs`: each run's error, what was fitted, and what it rests on."""

from __future__ import annotations

import os
import shlex
from functools import partial

import numpy as np

from rackcost.calibration.runs.columns import (
    FEWEST_TO_LEAVE_OUT,
    HELPS,
    NO_GAIN,
    NOT_NEEDED,
    UNTESTED,
    Actions,
    Calibration,
    Each,
    Fit,
    Measured,
)
from rackcost.engine.calculator import Result
from rackcost.engine.rows import Row, Rows
from rackcost.output.pages import Field, table
from rackcost.output.terminal import Block, Grid, Lines, count, counted, duration, percent
from rackcost.training.columns import GPUS

_MOST_LISTED, _LONGEST_NAME = 20, 28
_signed = partial(percent, signed=True)
_FIELDS = (
    Field(Each.run, "run", lambda name: name[-_LONGEST_NAME:]),
    Field(GPUS, "GPUs", count),
    Field(Measured.measured_step_time_s, "measured", duration),
    Field(Each.before_error, "error\nbefore", _signed),
    Field(Each.after_error, "error\nafter", _signed),
    Field(Each.left_out_error, "error if\nleft out", _signed),
)
_MEANINGS = {
    Fit.compute_scale: "kernels, pipeline waits, NVLink traffic",
    Fit.overhead_scale: "launches, optimizer, stragglers",
    Fit.network_scale: "traffic that leaves NVLink",
    Fit.dispatch_scale: "a further factor for DeepEP and HybridEP",
    Fit.step_floor_s: "seconds added to every step",
    Fit.memory_scale: "peak memory",
}


def report(result: Result[Calibration]) -> list[Block]:
    row, runs = result.details
    values = [[column.name, f"{row[column]:.2f}", words] for column, words in _MEANINGS.items()]
    return [
        f"{counted(row[Fit.runs], 'run')}, fitted from {row[Fit.base_stack]}.",
        *_runs(runs),
        Grid(["value", "fitted", ""], values, left=(0, 2)),
        "\n".join(filter(None, (_errors(row), _memory(row), _network(row)))),
        *_saved(row),
    ]


def _runs(runs: Rows) -> list[Block]:
    if runs.size <= _MOST_LISTED:
        return table(runs, (), _FIELDS)
    worst = runs.take(np.argsort(-np.abs(runs[Each.after_error]))[: _MOST_LISTED // 2])
    return [*table(worst, (), _FIELDS), "These fit worst; --table runs lists all."]


def _errors(row: Row) -> str:
    before, after, left_out = (
        percent(row[error]) for error in (Fit.error_before, Fit.error_after, Fit.error_left_out)
    )
    change = f"The median error goes from {before} to {after}"
    if row[Fit.verdict] == UNTESTED:
        return (
            f"{change}, but only on the runs that were fitted. It takes {FEWEST_TO_LEAVE_OUT} runs "
            "to leave one out and show a gain, so later bands keep the built-in width."
        )
    words = {
        HELPS: f"{change}. With each run left out of its own fit it is {left_out}, which is the "
        "error to expect.",
        NOT_NEEDED: f"{row[Fit.base_stack]} has a median error of {after} on these runs. With each "
        f"run left out of its own fit, a fit has {left_out}, so the step's scales stay at 1.",
        NO_GAIN: f"These runs show no gain: the median error was {before}, and with each run left "
        f"out of its own fit it is {left_out}. Before you rely on the fit, add runs, or calibrate "
        "different kinds of run separately.",
    }[row[Fit.verdict]]
    low, high = (_signed(row[end] - 1, 0) for end in (Fit.band_low, Fit.band_high))
    return f"{words} Bands for such models on these chips will be {low} to {high}."


def _memory(row: Row) -> str:
    if not row.has(Fit.memory_error_before):
        return ""
    before, after = (percent(row[c]) for c in (Fit.memory_error_before, Fit.memory_error_after))
    change = f"is {after}" if before == after else f"goes from {before} to {after}"
    return f"The error of peak memory {change}, on the runs that were fitted."


def _network(row: Row) -> str:
    return (
        "These runs barely wait for the network, so they cannot show that it is faster than "
        "predicted. The fit therefore never lowers the placement tax."
    ) * (not row[Fit.network_runs] and row[Fit.verdict] != NOT_NEEDED)


def _saved(row: Row) -> list[Block]:
    if not row.has(Fit.saved_to):
        return ["To use this in every command, add --save DIR --name NAME."]
    flags = ["--data", os.path.dirname(row[Fit.saved_to]), "--stack", row[Actions.name]]
    return [
        f"Saved to {row[Fit.saved_to]}. In any command, add:",
        Lines([f"  {shlex.join(flags)}"]),
    ]
