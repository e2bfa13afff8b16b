"""``defrag``: the cheapest jobs to preempt so that whole slices come free, and whether it pays."""

import re

import numpy as np

from rackcost.cluster.columns import SLICE, Running
from rackcost.cluster.defrag import columns
from rackcost.cluster.defrag.columns import (
    Compared,
    Planned,
    Policy,
    Preempted,
    Scattered,
    Summary,
    Terms,
    Wanted,
)
from rackcost.cluster.defrag.plan import Plan, Plans, Request, make_plan
from rackcost.cluster.snapshot import (
    Cells,
    cluster_of,
    distinct,
    has_files,
    job_cells,
    set_by_case,
    with_snapshot,
)
from rackcost.engine.calculator import Calculator, Result
from rackcost.engine.hardware import Hardware, Priced, with_price, with_system
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.arrays import SECONDS_PER_HOUR, Ints, ragged_range
from rackcost.formulas.fragmentation import DAYS_PER_WEEK, regained_hours_per_day
from rackcost.inputs.labels import Labels
from rackcost.inputs.scenarios import MOST_ROWS

_MOST_PLANS = 1000  # each is a search of its own


def _compute(rows: Rows) -> Result[Plans]:
    rows = rows.refuse(
        ~has_files(rows),
        "defrag needs a snapshot: give --topology, --node-states and --jobs, or try "
        "`rackcost fragmentation` for a what-if",
    )
    rows = with_snapshot(with_price(with_system(rows)))
    rows.fill({Wanted.want: rows[Planned.free_slices] + 1})
    rows[Wanted.protect] = rows[Wanted.protect].map(_with_commas)
    if len(distinct(rows, columns.SEARCH_OPTIONS)[0]) > _MOST_PLANS:
        raise InputError(f"the lists ask for over {_MOST_PLANS:,} searches: shorten them")
    plans: list[Plan] = []
    rows = set_by_case(rows, columns.SEARCH_OPTIONS, lambda case: _search(case, plans))
    rows = _against_other_choices(rows)
    first, alike = distinct(rows, columns.OPTIONS)
    return Result(_row_for_each_job(rows, alike, plans), Plans(rows.take(np.sort(first)), plans))


def _with_commas(protect: str) -> str:
    return ",".join(filter(None, (word.strip() for word in re.split(r"[,;\n]", protect))))


def _search(case: Rows, plans: list[Plan]) -> Cells:
    """Add the case's plan to ``plans``, and give its figures."""
    cluster, row = cluster_of(case), case.row()
    want, free = int(row[Wanted.want]), int(row[Planned.free_slices])
    if not cluster.snapshot.knows_jobs and want > free:
        raise InputError(
            f"--want {want} is more than the {free} free, and no file lists jobs that could go: "
            "add --jobs, with squeue's output or kubectl's pods"
        )
    times = row[Wanted.interval_s], row[Wanted.restart_s]
    request = Request(int(row[SLICE]), want, *times, row[Wanted.protect])
    plans.append(plan := make_plan(cluster, request, case.note))
    return {
        Terms.plan: len(plans) - 1,
        Summary.plan_jobs: len(plan.preemptions),
        Summary.waiting_jobs: sum(each.action == columns.WAIT for each in plan.preemptions),
        Summary.plan_node_hours: sum(each.node_hours for each in plan.preemptions),
        Planned.optimality_gap: plan.gap,
        Planned.regained_nodes: plan.regained_nodes,
        Planned.wait_hours: plan.wait_s / SECONDS_PER_HOUR,
    }


def _against_other_choices(rows: Rows) -> Rows:
    """Paybacks are in node-hours, so they need no price."""
    rate = rows[Priced.usd_per_gpu_hour] * rows[Hardware.gpus_per_node]
    node_hours, wait_hours = rows[Summary.plan_node_hours], rows[Planned.wait_hours]
    events, job_nodes = rows[Compared.events_per_week], rows[Wanted.want] * rows[SLICE]
    regained_usd_per_hour = rows[Planned.regained_nodes] * rate
    payback_hours = node_hours / rows[Planned.regained_nodes]
    unknown = np.isnan(wait_hours + payback_hours)
    can_scatter = rows[Summary.free_nodes] >= job_nodes
    slowed_nodes = np.where(can_scatter, job_nodes * rows[Compared.throughput_loss], np.nan)
    hours_per_day = regained_hours_per_day(wait_hours, events)
    regained = np.where(np.isnan(events), np.nan, regained_usd_per_hour * hours_per_day)
    spent = node_hours * rate * events / DAYS_PER_WEEK
    return rows.set(
        {
            Terms.usd_per_node_hour: rate,
            Planned.plan_cost_usd: node_hours * rate,
            Planned.wait_usd: regained_usd_per_hour * wait_hours,
            Planned.payback_hours: payback_hours,
            Summary.waiting_is_cheaper: np.where(unknown, np.nan, wait_hours < payback_hours),
            Summary.can_run_scattered: can_scatter,
            Scattered.scattered_usd_per_hour: slowed_nodes * rate,
            Scattered.scattered_payback_hours: node_hours / slowed_nodes,
            Terms.regained_hours_per_day: hours_per_day,
            Policy.regained_usd_per_day: regained,
            Policy.preemption_usd_per_day: spent,
            Policy.net_usd_per_day: regained - spent,
        }
    )


def _row_for_each_job(rows: Rows, alike: Ints, plans: list[Plan]) -> Rows:
    scenario, position = _job_places(rows, alike)
    rows = rows.take(scenario)
    every = [each for plan in plans for each in plan.preemptions]
    starts = np.cumsum([0, *(len(plan.preemptions) for plan in plans)])
    index = starts[rows[Terms.plan].astype(np.intp)] + position
    cells: list[Cells] = [
        job_cells(each.job, each.racks)
        | {Preempted.action: each.action, Preempted.lost_work_s: each.lost_work_s}
        for each in every
    ]
    for column in (*Running, Preempted.action, Preempted.lost_work_s):
        values = [job[column] for job in cells]
        rows[column] = (np.array(values) if column.is_numeric else Labels.of(values))[index]
    node_hours = np.array([each.node_hours for each in every])[index]
    return rows.set({Preempted.cost_usd: node_hours * rows[Terms.usd_per_node_hour]})


def _job_places(rows: Rows, alike: Ints) -> tuple[Ints, Ints]:
    """For each answer, its scenario and its job's place in the plan.

    A sheet that repeats a scenario once for each of its jobs is this command's own output, so
    there each row stays one job.
    """
    jobs, repeats = rows[Summary.plan_jobs].astype(np.intp), np.bincount(alike)
    fed_back = rows.context.from_sheet & (repeats[alike] == jobs)
    rank = np.empty(rows.size, np.intp)
    rank[np.argsort(alike, kind="stable")] = ragged_range(repeats)[1]
    scenario, position = ragged_range(np.where(fed_back, 1, jobs))
    return scenario, np.where(fed_back[scenario], rank[scenario], position)


CALCULATOR = Calculator(columns.OPTIONS, columns.ANSWERS, _compute, block_rows=MOST_ROWS)
