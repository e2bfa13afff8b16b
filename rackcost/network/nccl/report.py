"""The page of `calibrate nccl`: the runs, what was fitted, and the error before and after."""

from __future__ import annotations

import os
import shlex
from math import isnan
from typing import Any

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.network.nccl.calculator import JUDGED_BYTES, SLOW_SHARE, calibration_of, mean_error
from rackcost.output.pages import Field, table, working, yes_no
from rackcost.output.terminal import (
    BLANK,
    Block,
    Grid,
    Lines,
    count,
    duration,
    number,
    percent,
    size,
)

_NEEDS = {
    "scale_up_efficiency": "large sizes in one domain",
    "scale_up_latency_us": "small sizes in one domain",
    "nic_efficiency": "large sizes that fill the NICs",
    "nic_latency_us": "small sizes across domains",
}
_LISTING = (
    Field("op", "op"),
    Field("gpus", "GPUs", count),
    Field("size", "size", size),
    Field("measured_time_s", "measured", duration),
    Field("measured_busbw_gb_s", "busbw\nGB/s", lambda value: f"{value:,.2f}"),
    Field("before_time_s", "predicted\nbefore", duration),
    Field("after_time_s", "predicted\nafter", duration),
    Field("used", "used", yes_no),
)


def report(rows: Rows) -> list[Block]:
    summary, timings, before = calibration_of(rows)
    row = summary.row()
    read = (
        table(rows, (), _LISTING)
        if "rows" in rows.context.supplied
        else [_runs(timings), _legend(row)]
    )
    return [f"nccl-tests on {row['system']}", *read, *_fit(row, before), *_saved(row)]


def explain(rows: Rows) -> list[Block]:
    summary, timings, _ = calibration_of(rows)
    row = summary.row()
    largest = timings.row(int(np.argmax(timings["size"])))
    steps = [
        (
            "share of healthy = built-in time / measured time, the median over a run's three "
            f"largest sizes from {size(JUDGED_BYTES)} up",
            f"{percent(largest['share_of_healthy'], 0)} for {largest['op']} on "
            f"{count(largest['gpus'])} GPUs; under {percent(SLOW_SHARE, 0)} is slow",
        ),
        (
            "error = mean of |predicted / measured - 1|",
            f"{percent(row['error_before'])} before and {percent(row['error_after'])} after, "
            f"over {count(row['timings'])} timings",
        ),
    ]
    return working("The fit moves the values until log(predicted / measured) is least.", steps)


def runs_of(timings: Rows) -> list[Rows]:
    """Each run's timings, without those of empty buffers."""
    timed = timings.take(timings["size"] > 0)
    ends = np.flatnonzero(np.diff(timed["run"])) + 1
    return [timed.take(index) for index in np.split(np.arange(timed.size), ends)]


def _runs(timings: Rows) -> Grid:
    lines = []
    for run in runs_of(timings):
        row = run.row(int(np.argmax(run["size"])))
        lines.append(
            [
                row["op"],
                count(row["gpus"]),
                count(row["gpus_per_domain"]),
                size(row["size"]),
                number(row["measured_busbw_gb_s"]),
                percent(row["share_of_healthy"], 0),
                *(
                    percent(mean_error(run, w)) if row["used"] else BLANK
                    for w in ("before", "after")
                ),
                "SLOW" if row["share_of_healthy"] < SLOW_SHARE else "",
            ]
        )
    headers = [
        "op",
        "GPUs",
        "in a\ndomain",
        "largest\nsize",
        "its busbw\nGB/s",
        "of\nhealthy",
    ]
    headers += ["error\nbefore", "error\nafter", ""]
    shown = len(headers) - (not any(line[-1] for line in lines))
    return Grid(headers[:shown], [line[:shown] for line in lines])


def _legend(row: dict[str, Any]) -> str:
    if not row["slow_runs"]:
        return ""
    treated = (
        "is fitted all the same, as --include-slow asks."
        if row.get("include_slow") == 1
        else "is not fitted. If the hardware is not at fault, correct --system, --nic-gbps or "
        "--gpus-per-domain, or give --include-slow."
    )
    return f"A SLOW run is far below what healthy hardware gives, and {treated}"


def _fit(row: dict[str, Any], before: dict[str, float]) -> list[Block]:
    if not row["timings"]:
        return ["Nothing was fitted: there is no healthy run."]
    lines = []
    for name, value in before.items():
        show = percent if name.endswith("efficiency") else number
        fitted = row.get(name, np.nan)
        why = f"needs {_NEEDS[name]}" if isnan(fitted) else ""
        lines.append([name, show(value), show(fitted), why])
    shown = 4 if any(line[-1] for line in lines) else 3
    return [
        Grid(["value", "before", "fitted", ""][:shown], [x[:shown] for x in lines], left=(0, 3)),
        f"Over the {count(row['timings'])} timings that were fitted, the mean error goes from "
        f"{percent(row['error_before'])} to {percent(row['error_after'])}.",
    ]


def _saved(row: dict[str, Any]) -> list[Block]:
    if not row["saved_to"]:
        hint = "To use this in every command, add --save DIR --name NAME."
        return [hint if row["timings"] else ""]
    flags = ["--data", os.path.dirname(row["saved_to"]), "--system", row["name"]]
    return [f"Saved to {row['saved_to']}. In any command, add:", Lines([f"  {shlex.join(flags)}"])]
