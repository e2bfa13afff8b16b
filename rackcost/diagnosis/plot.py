"""The picture of `diagnose`: the logged steps against the predicted band, and the findings."""

from __future__ import annotations

from typing import Any

import numpy as np

from rackcost.diagnosis.columns import MEASURED_STEP_S, Diagnosis, Findings, Logged, Verdict
from rackcost.engine.calculator import Result
from rackcost.engine.rows import Row, Rows
from rackcost.output.figure import COLOURS
from rackcost.output.terminal import duration, percent, usd
from rackcost.training.columns import StepTime
from rackcost.training.report import job_title

_MOST_DOTS = 5000
_HEADROOM = 2.0  # over the median: a first step may take a hundred times as long


def draw(result: Result[Diagnosis], figure: Any) -> None:
    row, findings = result.rows.row(), result.table(Findings)
    heights = [3.6, 0.6 + 0.3 * findings.size][: 1 + bool(findings.size)]
    figure.set_size_inches(8, 0.6 + sum(heights))
    axes = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    _steps(axes[0], row, result.details.steps)
    if findings.size:
        _findings(axes[1], findings)


def _steps(axes: Any, row: Row, steps: Rows) -> None:
    low, high, step_s = (
        row[c] for c in (StepTime.step_time_low_s, StepTime.step_time_high_s, StepTime.step_time_s)
    )
    axes.axhspan(low, high, color=COLOURS[2], alpha=0.15, linewidth=0, label="80% band")
    axes.axhline(step_s, color=COLOURS[2], label=f"predicted, {duration(step_s)}")
    if row[StepTime.throughput_loss] > 0:
        packed_s = row[StepTime.packed_step_time_s]
        axes.axhline(
            packed_s, color=COLOURS[2], linestyle=":", label=f"packed, {duration(packed_s)}"
        )
    if row.has(MEASURED_STEP_S):
        median = row[MEASURED_STEP_S]
        axes.axhline(
            median, color=COLOURS[0], linestyle="--", label=f"measured, {duration(median)}"
        )
    top = np.fmax(1.2 * high, _HEADROOM * row[MEASURED_STEP_S])
    used, slow = steps[Logged.used] == 1, steps[Logged.slow] == 1
    kinds = (("step", used & ~slow, 0), ("slow step", slow, 1), ("left out", ~used, 6))
    for label, members, colour in kinds:
        if len(index := np.flatnonzero(members)):
            some = steps.take(index[:: 1 + len(index) // _MOST_DOTS])
            time_s = np.minimum(some[Logged.measured_step_time_s], top)
            style = {"color": COLOURS[colour], "clip_on": False, "zorder": 3}
            axes.scatter(
                some[Logged.step], np.where(time_s < top, time_s, np.nan), 12, label=label, **style
            )
            axes.scatter(
                some[Logged.step][time_s == top], time_s[time_s == top], 24, marker="^", **style
            )
    axes.set(ylim=(0, top), xlabel="step", ylabel="step time, s")
    axes.locator_params(axis="x", integer=True)
    if not steps.size:
        axes.set(xticks=[], xlabel="")
    axes.set_title(f"{job_title(row)}: {row[Verdict.verdict]}")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)


def _findings(axes: Any, findings: Rows) -> None:
    shares, dollars = findings[Findings.saves_share], findings[Findings.saves_usd_per_day]
    bars = axes.barh(np.arange(findings.size), 100 * shares, 0.6, color=COLOURS[0])
    labels = [
        f"{usd(d)} a day" if d == d else percent(s) for s, d in zip(shares, dollars, strict=True)
    ]
    axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.set_yticks(np.arange(findings.size), findings[Findings.finding].tolist())
    axes.set(xlim=(0, 130 * shares.max()), xlabel="% of the bill, each on its own")
    axes.invert_yaxis()
