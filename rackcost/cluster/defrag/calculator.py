"""``defrag``: the cheapest jobs to preempt so that whole slices come free, and whether it pays."""

import re

import numpy as np

from rackcost.cluster.columns import SLICE
from rackcost.cluster.defrag import columns
from rackcost.cluster.defrag.columns import (
    Compared,
    Planned,
    Policy,
    Scattered,
    Summary,
    Terms,
    Wanted,
)
from rackcost.cluster.defrag.job_rows import row_for_each_job
from rackcost.cluster.defrag.plan import plan_of
from rackcost.cluster.snapshot import Cells, distinct, has_files, set_by_case, with_snapshot
from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import Hardware, Priced, with_price, with_system
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.arrays import SECONDS_PER_HOUR
from rackcost.formulas.fragmentation import DAYS_PER_WEEK, regained_hours_per_day

_MOST_PLANS = 1000  # in a block of scenarios: each is a search of its own


def _compute(rows: Rows) -> Rows:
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
    return _against_other_choices(set_by_case(rows, columns.SEARCH_OPTIONS, _figures))


def _with_commas(protect: str) -> str:
    return ",".join(filter(None, (word.strip() for word in re.split(r"[,;\n]", protect))))


def _figures(case: Rows) -> Cells:
    plan = plan_of(case)
    return {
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


CALCULATOR = Calculator(columns.OPTIONS, columns.ANSWERS, _compute, itemize=row_for_each_job)
