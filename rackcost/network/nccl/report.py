"""The page of `calibrate nccl`: the runs, what was fitted, and the error before and after."""

from __future__ import annotations

import os
import shlex

from rackcost.engine.calculator import Result
from rackcost.engine.rows import Row, Rows
from rackcost.network.nccl.columns import FITTED, Actions, Calibration, Fit, Logs, Runs, Step, Timed
from rackcost.output.pages import Field, table, yes_no
from rackcost.output.terminal import Block, Grid, Lines, count, duration, number, percent, size

_NEEDS = {
    Fit.scale_up_efficiency: "large sizes in one domain",
    Fit.scale_up_latency_us: "small sizes in one domain",
    Fit.nic_efficiency: "large sizes that fill the NICs",
    Fit.nic_latency_us: "small sizes across domains",
    Step.nic_step_us: "all-gather from 1 KiB across domains",
}
_RUNS = (
    Field(Runs.op, "op"),
    Field(Runs.gpus, "GPUs", count),
    Field(Runs.gpus_per_domain, "in a\ndomain", count),
    Field(Runs.size, "largest\nsize", size),
    Field(Runs.measured_busbw_gb_s, "its busbw\nGB/s", number),
    Field(Runs.share_of_healthy, "of\nhealthy", lambda share: percent(share, 0)),
    Field(Runs.error_before, "error\nbefore", percent),
    Field(Runs.error_after, "error\nafter", percent),
    Field(Runs.slow, "", lambda slow: "SLOW" if slow else ""),
)
_LISTING = (
    Field(Logs.op, "op"),
    Field(Timed.gpus, "GPUs", count),
    Field(Timed.size, "size", size),
    Field(Timed.measured_time_s, "measured", duration),
    Field(Timed.measured_busbw_gb_s, "busbw\nGB/s", lambda value: f"{value:,.2f}"),
    Field(Timed.before_time_s, "predicted\nbefore", duration),
    Field(Timed.after_time_s, "predicted\nafter", duration),
    Field(Timed.used, "used", yes_no),
)


def report(result: Result[Calibration]) -> list[Block]:
    row = result.details.fit
    if row.has(Actions.rows):
        read = table(result.rows, (), _LISTING)
    else:
        read = [_runs(result.table(Runs)), _legend(row)]
    return [f"nccl-tests on {row[Logs.system]}", *read, *_fit(row), *_saved(row)]


def _runs(runs: Rows) -> Grid:
    """Not a ``table``, which would drop the verdict to make a line fit."""
    fields = _RUNS if runs[Runs.slow].any() else _RUNS[:-1]
    cells = [map(field.show, runs[field.column].tolist()) for field in fields]
    return Grid([field.header for field in fields], list(zip(*cells, strict=True)))


def _legend(row: Row) -> str:
    if not row[Fit.slow_runs]:
        return ""
    treated = (
        "is fitted all the same, as --include-slow asks."
        if row[Actions.include_slow] == 1
        else "is not fitted. If the hardware is not at fault, correct --system, --nic-gbps or "
        "--gpus-per-domain, or give --include-slow."
    )
    return f"A SLOW run is far below what healthy hardware gives, and {treated}"


def _fit(row: Row) -> list[Block]:
    if not row[Fit.timings]:
        return ["Nothing was fitted: there is no healthy run."]
    lines = []
    for value, before in FITTED.items():
        show = percent if value.kind == "share" else number
        why = "" if row.has(value) else f"needs {_NEEDS[value]}"
        lines.append([value.name, show(row[before]), show(row[value]), why])
    shown = 4 if any(line[-1] for line in lines) else 3
    return [
        Grid(["value", "before", "fitted", ""][:shown], [x[:shown] for x in lines], left=(0, 3)),
        f"Over the {count(row[Fit.timings])} timings that were fitted, the mean error goes from "
        f"{percent(row[Fit.error_before])} to {percent(row[Fit.error_after])}.",
    ]


def _saved(row: Row) -> list[Block]:
    if not row.has(Fit.saved_to):
        hint = "To use this in every command, add --save DIR --name NAME."
        return [hint if row[Fit.timings] else ""]
    flags = ["--data", os.path.dirname(row[Fit.saved_to]), "--system", row[Actions.name]]
    return [
        f"Saved to {row[Fit.saved_to]}. In any command, add:",
        Lines([f"  {shlex.join(flags)}"]),
    ]
