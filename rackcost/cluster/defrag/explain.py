"""``defrag --explain``: the arithmetic of the first plan."""

from rackcost.cluster.columns import SLICE, Free
from rackcost.cluster.defrag.columns import Compared, Planned, Policy, Scattered, Terms, Wanted
from rackcost.cluster.defrag.plan import plan_of
from rackcost.cluster.defrag.report import hours
from rackcost.cluster.report import short
from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware, Priced
from rackcost.inputs.quantities import plain
from rackcost.output.pages import working
from rackcost.output.terminal import Block, count, number, percent, usd

_MOST_JOBS = 5


def explain(result: Result[None]) -> list[Block]:
    row, plan = result.rows.row(), plan_of(result.rows)
    if not plan.preemptions:
        return ["The wanted slices are free already, so nothing was searched for."]
    node_hour_usd, cost = row[Terms.usd_per_node_hour], usd(row[Planned.plan_cost_usd])
    rate, size, regained = usd(node_hour_usd), count(row[SLICE]), count(row[Planned.regained_nodes])
    steps = [
        (
            "a node-hour = GPUs a node x price",
            f"{count(row[Hardware.gpus_per_node])} x {usd(row[Priced.usd_per_gpu_hour])} = {rate}",
        ),
        *(
            (
                f"job {short(each.job.id)} = nodes x (work lost + restart) x node-hour",
                f"{len(each.job.nodes)} x ({count(each.lost_work_s)} s + {count(each.restart_s)} "
                f"s) / 3,600 x {rate} = {usd(each.cost_usd(node_hour_usd))}",
            )
            for each in plan.preemptions[:_MOST_JOBS]
        ),
        (
            "regained nodes = slices gained x slice - nodes of jobs left waiting, from 0 to the "
            "stranded nodes",
            f"{count(plan.gained_slices)} x {size} - {plan.waiting_nodes}, from 0 to "
            f"{count(row[Free.stranded_nodes])} = {regained}",
        ),
        (
            "payback = cost of all its jobs / (regained nodes x node-hour)",
            f"{cost} / ({regained} x {rate}) = {hours(row[Planned.payback_hours])}",
        ),
    ]
    if row.has(Scattered.scattered_payback_hours):
        formula = "payback against scattered = cost / (want x slice x loss x node-hour)"
        loss = f"{count(row[Wanted.want])} x {size} x {percent(row[Compared.throughput_loss])}"
        payback = hours(row[Scattered.scattered_payback_hours])
        steps.append((formula, f"{cost} / ({loss} x {rate}) = {payback}"))
    if row.has(Policy.net_usd_per_day):
        formula = "net a day = regained nodes x node-hour x min(wait x events / 7, 24 h)"
        saved = f"{regained} x {rate} x {number(row[Terms.regained_hours_per_day])} h"
        spent = f"{cost} x {plain(row[Compared.events_per_week])} / 7"
        net = usd(row[Policy.net_usd_per_day])
        steps.append((f"{formula} - cost x events / 7", f"{saved} - {spent} = {net}"))
    return working("The plan:", steps)
