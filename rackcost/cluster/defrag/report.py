"""The page of ``defrag``: the jobs to preempt, the other choices, and the lines to review."""

import math

import numpy as np

from rackcost.cluster.columns import SLICE
from rackcost.cluster.defrag.columns import (
    OPTIONS,
    Compared,
    Planned,
    Policy,
    Scattered,
    Summary,
    Terms,
    Wanted,
)
from rackcost.cluster.defrag.commands import preemption_lines
from rackcost.cluster.defrag.plan import Plan, plan_of
from rackcost.cluster.report import LETTERS, MOST_RACKS, any_of, rack_map, short
from rackcost.cluster.snapshot import Cluster, cluster_of, without_repeats
from rackcost.engine.calculator import Result
from rackcost.engine.rows import STATUS, Row, Rows
from rackcost.formulas.arrays import SECONDS_PER_HOUR
from rackcost.inputs.quantities import plain
from rackcost.output.pages import SHEET_LABEL, Field, price_line, table
from rackcost.output.terminal import Block, Grid, Lines, count, duration, number, percent, usd

_MOST_JOBS = 40
_NAME_WIDTH = 18


def hours(time_hours: float) -> str:
    return "never" if time_hours == math.inf else duration(time_hours * SECONDS_PER_HOUR)


def report(result: Result[None]) -> list[Block]:
    scenarios = without_repeats(result.rows, (*OPTIONS, SHEET_LABEL, STATUS))
    if scenarios.size > 1:
        return _comparison(scenarios, scenarios.ok())
    row, plan = scenarios.row(), plan_of(scenarios)
    if not plan.preemptions:
        return [
            f"Nothing needs to be preempted: {any_of(row[Planned.free_slices], 'slice')} of "
            f"{any_of(row[SLICE], 'node')} free, and {count(row[Wanted.want])} wanted."
        ]
    return [
        _conclusion(plan, row),
        *_jobs(plan, row),
        *_racks(cluster_of(scenarios), plan, int(row[SLICE])),
        f"The other choices:\n- Wait: {_waiting(row)}\n- Run scattered: {_scattered(row)}",
        _policy(row) if row.has(Policy.net_usd_per_day) else "",
        f"{_assumptions(plan, row)} {price_line(scenarios)}",
        Lines(["# For your review: rackcost runs nothing.", *preemption_lines(plan.jobs)]),
    ]


def _comparison(rows: Rows, ran: Rows) -> list[Block]:
    fields = [
        Field(Summary.plan_jobs, "jobs to\npreempt", count),
        Field(Planned.plan_cost_usd, "cost", usd),
    ]
    if not ran.blank(Compared.events_per_week).all():
        fields += [
            Field(Policy.net_usd_per_day, "net\n$/day", usd),
            Field(Policy.regained_usd_per_day, "regained\n$/day", usd),
            Field(Policy.preemption_usd_per_day, "spent\n$/day", usd),
        ]
    if not ran.blank(Compared.throughput_loss).all():
        fields.append(Field(Scattered.scattered_payback_hours, "beats\nscattered\nafter", hours))
    fields.append(Field(Planned.payback_hours, "pays back\nafter", hours))
    gap = float(ran[Planned.optimality_gap].max())
    return [
        *table(rows, OPTIONS, [*fields, Field(Planned.wait_hours, "or wait", hours)]),
        f"Each line is the cheapest plan{f', to within {percent(gap, 2)}' if gap else ''}. It pays "
        "back once the stranded nodes that it puts to work have earned its cost; the wait is until "
        "time limits free the slices. Run one alone for its commands; --csv lists every job.",
        price_line(ran),
    ]


def _racks(cluster: Cluster, plan: Plan, size: int) -> list[Block]:
    racks, gains = len(cluster.names), plan.free_after // size > cluster.free // size
    shown = np.flatnonzero(gains | (racks <= MOST_RACKS // 4)).tolist()
    counts = {"free\nnow": cluster.free, "free\nafter": plan.free_after}
    grid, key = rack_map(cluster, plan.jobs, shown, counts, others="*")
    if len(plan.jobs) > len(LETTERS):
        key += " '*' marks the other jobs to preempt."
    if len(shown) < racks or len(shown) > MOST_RACKS:
        key += f" Shown: {min(len(shown), MOST_RACKS)} of the {len(shown):,} racks that gain."
    return [grid, key]


def _jobs(plan: Plan, row: Row) -> list[Block]:
    lines = [
        [
            short(each.job.id),
            short("" if each.job.objects else each.job.name, _NAME_WIDTH),
            count(len(each.job.nodes)),
            duration(each.lost_work_s),
            usd(each.cost_usd(row[Terms.usd_per_node_hour])),
            each.action,
        ]
        for each in plan.preemptions[:_MOST_JOBS]
    ]
    cut = f"These are the {_MOST_JOBS} dearest of {len(plan.jobs):,}; --csv lists them all."
    return [
        Grid(["preempt", "name", "nodes", "work lost", "cost", "then"], lines, (0, 1, 5)),
        cut if len(plan.jobs) > _MOST_JOBS else "",
    ]


def _conclusion(plan: Plan, row: Row) -> str:
    jobs = any_of(len(plan.jobs), "job") if plan.jobs[1:] else f"job {short(plan.jobs[0].id)}"
    cost, free = row[Planned.plan_cost_usd], row[Planned.free_slices]
    price = usd(cost) if cost == cost else f"{number(row[Summary.plan_node_hours])} node-hours"
    doubt = f"Time ran out: a plan up to {percent(max(plan.gap, 1e-4), 2)} cheaper may exist."
    room = "The preempted work can move to other free nodes."
    if waiting := row[Summary.waiting_jobs]:
        room = f"{any_of(waiting, 'job')} must then wait for room; that delay is not priced."
    return (
        f"{any_of(free, 'slice').capitalize()} of {count(row[SLICE])} nodes "
        f"{'are' if free > 1 else 'is'} free. To have {count(row[Wanted.want])}, preempt {jobs}, "
        f"for {price}. {doubt if plan.gap else 'No cheaper set of jobs does it.'} {room}"
    )


def _waiting(row: Row) -> str:
    when = "no known time limits free the slices (squeue's TimeLimit gives them)."
    if row.has(Planned.wait_hours):
        wait = hours(row[Planned.wait_hours])
        when = f"time limits free the slices within {wait}, if no other job takes the nodes."
    if not row[Planned.regained_nodes]:
        return f"{when} Preempting puts no stranded node to work: it only swaps jobs."
    idle = f" ({usd(row[Planned.wait_usd])} over that wait)" if row[Planned.wait_usd] > 0 else ""
    verdict = ", so waiting is cheaper" if row[Summary.waiting_is_cheaper] == 1 else ""
    return (
        f"{when} Preempting puts {any_of(row[Planned.regained_nodes], 'stranded node')} to "
        f"work{idle} and pays back after {hours(row[Planned.payback_hours])}{verdict}."
    )


def _scattered(row: Row) -> str:
    need, loss = count(row[Wanted.want] * row[SLICE]), row[Compared.throughput_loss]
    if not row[Summary.can_run_scattered]:
        return f"not possible, with {count(row[Summary.free_nodes])} of the {need} nodes free."
    if not row.has(Compared.throughput_loss):
        return (
            "enough nodes are free. To price it, give --throughput-loss, which "
            "`rackcost step-time` estimates for your model."
        )
    if not loss:
        return "with no loss of throughput, that is free."
    hourly = row[Scattered.scattered_usd_per_hour]
    return (
        f"loses {percent(loss)} of {need} nodes"
        f"{f', {usd(hourly)} an hour' if hourly == hourly else ''}. Preempting is cheaper for a "
        f"job that runs longer than {hours(row[Scattered.scattered_payback_hours])}."
    )


def _policy(row: Row) -> str:
    regained, spent, net = (usd(row[column]) for column in Policy)
    wait = "its whole wait" if row.has(Planned.wait_hours) else "a wait until the next"
    return (
        f"As a policy, {plain(row[Compared.events_per_week])} such plans a week regain {regained} "
        f"a day and spend {spent} on preemption: net {net} a day. That is an upper bound, in "
        f"which each plan saves {wait}. Spares count as idle, so not as regained."
    )


def _assumptions(plan: Plan, row: Row) -> str:
    if all(job.interval_s >= 0 or job.checkpoint_age_s >= 0 for job in plan.jobs):
        saves = "Checkpoints are as the sheet says."
    elif row[Wanted.interval_s]:
        saves = f"Jobs save every {duration(row[Wanted.interval_s])} (--interval-s)."
    else:
        saves = "Without --interval-s, all of a job's elapsed work counts as lost."
    if all(job.restart_s >= 0 for job in plan.jobs):
        return saves
    return f"{saves} A restart takes {duration(row[Wanted.restart_s])} (--restart-s)."
