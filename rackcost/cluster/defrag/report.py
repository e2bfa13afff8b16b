"""The page of ``defrag``: the jobs to preempt, the other choices, and the lines to review."""

import math
from typing import Any

import numpy as np

from rackcost.cluster.defrag.calculator import CALCULATOR, MOVE, WAIT, plan_of, planned
from rackcost.cluster.defrag.plan import Plan
from rackcost.cluster.defrag.scontrol import preemption_lines
from rackcost.cluster.report import MOST_RACKS, any_of, letters, rack_map, short
from rackcost.cluster.snapshot import cluster_of
from rackcost.engine.rows import OK, Rows, join
from rackcost.formulas.arrays import SECONDS_PER_HOUR
from rackcost.inputs.quantities import plain
from rackcost.output.pages import Field, price_line, table, working
from rackcost.output.terminal import Block, Grid, Lines, count, duration, number, percent, usd

_MOST_JOBS = 40
_NAME_WIDTH = 18
_MOST_EXPLAINED = 5


def _hours(hours: float) -> str:
    return "never" if hours == math.inf else duration(hours * SECONDS_PER_HOUR)


def report(rows: Rows) -> list[Block]:
    scenarios = planned(rows)
    refused = rows.take(~rows.labels("status").isin(OK))
    if scenarios.size > 1 or refused.size:
        return _comparison(join([scenarios, refused]), scenarios)
    row, plan = scenarios.row(), plan_of(scenarios)
    if not plan.preemptions:
        return [
            f"Nothing needs to be preempted: {any_of(row['free_slices'], 'slice')} of "
            f"{any_of(row['slice'], 'node')} free, and {count(row['want'])} wanted."
        ]
    jobs = [each.job for each in plan.preemptions]
    return [
        *_racks(scenarios, plan),
        *_jobs(plan, row),
        _conclusion(plan, row),
        "\n".join(["The other choices:", _waiting(row), _scattered(row)]),
        _policy(row),
        f"{_assumptions(plan, row)} {price_line(scenarios)}",
        Lines(["# For your review: rackcost runs nothing.", *preemption_lines(jobs)]),
    ]


def _comparison(rows: Rows, ran: Rows) -> list[Block]:
    fields = [Field("plan_jobs", "jobs to\npreempt", count), Field("plan_cost_usd", "cost", usd)]
    if not ran.blank("events_per_week").all():
        fields += [
            Field("net_usd_per_day", "net\n$/day", usd),
            Field("regained_usd_per_day", "regained\n$/day", usd),
            Field("preemption_usd_per_day", "spent\n$/day", usd),
        ]
    if not ran.blank("throughput_loss").all():
        fields.append(Field("scattered_payback_hours", "beats\nscattered\nafter", _hours))
    fields += [
        Field("payback_hours", "pays back\nafter", _hours),
        Field("wait_hours", "or wait", _hours),
    ]
    gap = float(ran["optimality_gap"].max())
    return [
        *table(rows, CALCULATOR.options, fields),
        f"Each line is the cheapest plan{f', to within {percent(gap, 2)}' if gap else ''}. It pays "
        "back once the stranded nodes that it puts to work have earned its cost; the wait is until "
        "time limits free the slices. Run one alone for its commands; --csv lists every job.",
        price_line(ran),
    ]


def _racks(rows: Rows, plan: Plan) -> list[Block]:
    cluster, size = cluster_of(rows), int(rows["slice"][0])
    after = plan.free_after // size
    shown = np.flatnonzero(after > cluster.free // size).tolist()
    if len(after) <= MOST_RACKS // 4:
        shown = list(range(len(after)))
    counts: dict[str, Any] = {"free\nnow": cluster.free, "free\nafter": plan.free_after}
    marks = letters([each.job for each in plan.preemptions], others="*")
    grid, key = rack_map(cluster, marks, shown, counts)
    more = " '*' marks the other jobs to preempt." if "*" in marks.of_job.values() else ""
    if len(shown) < len(after) or len(shown) > MOST_RACKS:
        more += f" Shown: {min(len(shown), MOST_RACKS)} of the {len(shown):,} racks that gain."
    return [grid, f"{key}{more}"]


def _jobs(plan: Plan, row: dict[str, Any]) -> list[Block]:
    lines = [
        [
            short(each.job.id),
            short("" if each.job.pods else each.job.name, _NAME_WIDTH),
            count(len(each.job.nodes)),
            duration(each.lost_work_s),
            usd(each.node_hours * row["usd_per_node_hour"]),
            MOVE if each.moves else WAIT,
        ]
        for each in plan.preemptions[:_MOST_JOBS]
    ]
    cut = f"These are the {_MOST_JOBS} dearest of {count(row['plan_jobs'])}; --csv lists them all."
    return [
        Grid(["preempt", "name", "nodes", "work lost", "cost", "then"], lines, (0, 1, 5)),
        cut if row["plan_jobs"] > _MOST_JOBS else "",
    ]


def _conclusion(plan: Plan, row: dict[str, Any]) -> str:
    first, *others = plan.preemptions
    jobs = any_of(len(plan.preemptions), "job") if others else f"job {short(first.job.id)}"
    cost = row["plan_cost_usd"]
    price = usd(cost) if cost == cost else f"{number(row['plan_node_hours'])} node-hours"
    proof = (
        f"Time ran out: a plan up to {percent(max(plan.gap, 1e-4), 2)} cheaper may exist."
        if plan.gap
        else "No cheaper set of jobs does it."
    )
    waiting = sum(not each.moves for each in plan.preemptions)
    room = f"{any_of(waiting, 'job')} must then wait for room; that delay is not priced."
    room = room if waiting else "What is preempted can move to other free nodes."
    return (
        f"{any_of(row['free_slices'], 'slice').capitalize()} of {count(row['slice'])} nodes "
        f"{'are' if row['free_slices'] > 1 else 'is'} free. To have {count(row['want'])}, preempt "
        f"{jobs}, for {price}. {proof} {room}"
    )


def _waiting(row: dict[str, Any]) -> str:
    wait, payback = row["wait_hours"], row["payback_hours"]
    when = (
        f"time limits free the slices within {_hours(wait)}, if no other job takes the nodes."
        if wait == wait
        else "no known time limits free the slices (squeue's %l gives them)."
    )
    if not row["regained_nodes"]:
        return f"- Wait: {when} Preempting puts no stranded node to work: it only swaps jobs."
    idle = f" ({usd(row['wait_usd'])} over that wait)" if row["wait_usd"] > 0 else ""
    verdict = "" if wait != wait else ", so waiting is cheaper" if wait < payback else ""
    return (
        f"- Wait: {when} Preempting puts {any_of(row['regained_nodes'], 'stranded node')} to "
        f"work{idle} and pays back after {_hours(payback)}{verdict}."
    )


def _scattered(row: dict[str, Any]) -> str:
    need, loss = row["want"] * row["slice"], row.get("throughput_loss", math.nan)
    if row["free_nodes"] < need:
        free = count(row["free_nodes"])
        return f"- Run scattered: not possible, with {free} of the {count(need)} nodes free."
    if loss != loss:
        return (
            "- Run scattered: enough nodes are free. To price it, give --throughput-loss, which "
            "`rackcost step-time` estimates for your model."
        )
    if not loss:
        return "- Run scattered: with no loss of throughput, that is free."
    hourly = row["scattered_usd_per_hour"]
    return (
        f"- Run scattered: loses {percent(loss)} of {count(need)} nodes"
        f"{f', {usd(hourly)} an hour' if hourly == hourly else ''}. Preempting is cheaper for a "
        f"job that runs longer than {_hours(row['scattered_payback_hours'])}."
    )


def _policy(row: dict[str, Any]) -> str:
    if math.isnan(row["net_usd_per_day"]):
        return ""
    wait = "its whole wait" if row["wait_hours"] == row["wait_hours"] else "a wait until the next"
    return (
        f"As a policy, {plain(row['events_per_week'])} such plans a week regain "
        f"{usd(row['regained_usd_per_day'])} a day and spend {usd(row['preemption_usd_per_day'])}"
        f" on preemption: net {usd(row['net_usd_per_day'])} a day. That is an upper bound, in "
        f"which each plan saves {wait}. Spares count as idle, so not as regained."
    )


def _assumptions(plan: Plan, row: dict[str, Any]) -> str:
    jobs = [each.job for each in plan.preemptions]
    saves = (
        f"Jobs save every {duration(row['interval_s'])} (--interval-s)."
        if row["interval_s"]
        else "Without --interval-s, all of a job's elapsed work counts as lost."
    )
    restart = f"A restart takes {duration(row['restart_s'])} (--restart-s)."
    by_sheet = all(job.interval_s >= 0 or job.checkpoint_age_s >= 0 for job in jobs)
    return " ".join(
        [
            "Checkpoints are as the sheet says." if by_sheet else saves,
            *([] if all(job.restart_s >= 0 for job in jobs) else [restart]),
        ]
    )


def explain(rows: Rows) -> list[Block]:
    scenarios = planned(rows)
    row, plan = scenarios.row(), plan_of(scenarios)
    if not plan.preemptions:
        return ["The wanted slices are free already, so nothing was searched for."]
    rate, cost = usd(row["usd_per_node_hour"]), usd(row["plan_cost_usd"])
    steps = [
        (
            "a node-hour = GPUs a node x price",
            f"{count(row['gpus_per_node'])} x {usd(row['usd_per_gpu_hour'])} = {rate}",
        ),
        *(
            (
                f"job {short(each.job.id)} = nodes x (work lost + restart) x node-hour",
                f"{len(each.job.nodes)} x ({count(each.lost_work_s)} s + {count(each.restart_s)} "
                f"s) / 3,600 x {rate} = {usd(each.node_hours * row['usd_per_node_hour'])}",
            )
            for each in plan.preemptions[:_MOST_EXPLAINED]
        ),
        (
            "regained nodes = slices gained x slice - nodes of jobs left waiting, from 0 to the "
            "stranded nodes",
            f"{count(row['want'] - row['free_slices'])} x {count(row['slice'])} - "
            f"{sum(len(each.job.nodes) for each in plan.preemptions if not each.moves)}, from 0 "
            f"to {count(row['stranded_nodes'])} = {count(row['regained_nodes'])}",
        ),
        (
            "payback = cost of all its jobs / (regained nodes x node-hour)",
            f"{cost} / ({count(row['regained_nodes'])} x {rate}) = {_hours(row['payback_hours'])}",
        ),
    ]
    return working("The plan:", [*steps, *_optional_steps(row, rate, cost)])


def _optional_steps(row: dict[str, Any], rate: str, cost: str) -> list[tuple[str, str]]:
    steps = []
    if not math.isnan(row["scattered_payback_hours"]):
        steps.append(
            (
                "payback against scattered = cost / (want x slice x loss x node-hour)",
                f"{cost} / ({count(row['want'])} x {count(row['slice'])} x "
                f"{percent(row['throughput_loss'])} x {rate}) = "
                + _hours(row["scattered_payback_hours"]),
            )
        )
    if not math.isnan(row["net_usd_per_day"]):
        steps.append(
            (
                "net a day = regained nodes x node-hour x min(wait x events / 7, 24 h) "
                "- cost x events / 7",
                f"{count(row['regained_nodes'])} x {rate} x {number(row['regained_hours_per_day'])}"
                f" h - {cost} x {plain(row['events_per_week'])} / 7 = "
                + usd(row["net_usd_per_day"]),
            )
        )
    return steps
