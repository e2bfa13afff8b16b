"""The picture of ``defrag``: the racks, with the jobs to preempt."""

from typing import Any

from rackcost.cluster.defrag.calculator import plan_of, planned
from rackcost.cluster.plot import BUSY, PREEMPT, draw_racks, node_kinds
from rackcost.cluster.report import any_of
from rackcost.cluster.snapshot import cluster_of
from rackcost.engine.rows import Rows
from rackcost.output.terminal import usd


def draw(rows: Rows, figure: Any) -> None:
    scenarios = planned(rows)
    rows.note("The picture shows the first plan only.", scenarios.size > 1)
    row, cluster, plan = scenarios.row(), cluster_of(scenarios), plan_of(scenarios)
    kinds = node_kinds(cluster, int(row["slice"]))
    for each in plan.preemptions:
        kinds.update({node: PREEMPT for node in each.job.nodes if kinds[node] == BUSY})
    cost = f", for {usd(row['plan_cost_usd'])}" if row["plan_cost_usd"] > 0 else ""
    title = (
        f"To have {any_of(row['want'], 'free slice')} of {any_of(row['slice'], 'node')}, "
        f"preempt {any_of(len(plan.preemptions), 'job')}{cost}"
    )
    draw_racks(cluster, kinds, title, figure)
