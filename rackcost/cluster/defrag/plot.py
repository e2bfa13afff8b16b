"""The picture of ``defrag``: the racks, with the jobs to preempt."""

from typing import Any

from rackcost.cluster.columns import SLICE
from rackcost.cluster.defrag.columns import OPTIONS, Planned, Wanted
from rackcost.cluster.defrag.plan import plan_of
from rackcost.cluster.plot import draw_racks
from rackcost.cluster.report import any_of
from rackcost.cluster.snapshot import without_repeats
from rackcost.engine.calculator import Result
from rackcost.output.terminal import usd


def draw(result: Result[None], figure: Any) -> None:
    scenarios = without_repeats(result.rows, OPTIONS)
    scenarios.note("The picture shows the first plan only.", scenarios.size > 1)
    row, jobs = scenarios.row(), plan_of(scenarios).jobs
    cost = row[Planned.plan_cost_usd]
    title = (
        f"To have {any_of(row[Wanted.want], 'free slice')} of {any_of(row[SLICE], 'node')}, "
        f"preempt {any_of(len(jobs), 'job')}{f', for {usd(cost)}' if cost > 0 else ''}"
    )
    draw_racks(scenarios, title, figure, preempted=jobs)
