"""For ``plan``: which plan wins, and what it saves against the baselines."""

from __future__ import annotations

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows
from rackcost.network.placements import whole
from rackcost.planning.columns import BUSY, IDLE, Cost, Job, Request, Scheduling
from rackcost.planning.objective import extrapolation_error, winners
from rackcost.planning.plan.columns import (
    BASELINES,
    Comparison,
    Plan,
    PlanTerms,
)
from rackcost.planning.pricing import inputs_of, with_cost
from rackcost.reliability.spares.columns import has_pool
from rackcost.training.columns import Memory

_HOURS = Plan.gpu_hours_per_billion_tokens


def _winners(rows: Rows, group: Ints, trusted: Bools | bool = False) -> Ints:
    """By dollars; by GPU-hours among systems that have no price, which come after the others.
    ``trusted`` rows need not win by their error."""
    usd, hours = rows[Plan.usd_per_billion_tokens], rows[_HOURS]
    priced = np.isin(group, group[usd > 0])
    price = np.where(priced & ~np.isnan(usd), usd, hours)
    worse = (rows[Plan.meets_limits] == 0, np.isnan(usd), rows[Memory.memory_is_tight] == 1)
    return winners(group, price, np.where(trusted, 1, extrapolation_error(rows)), *worse)


def _is_fair_baseline(rows: Rows, plans: Rows, plan_hours: Floats) -> Bools:
    """To hold a baseline to measured layouts would inflate the saving. So any layout may stand
    for it, unless that would undercut the best plan of its scenario, which was held to them."""
    best = _winners(plans, plans.origin)
    least = plan_hours[best][np.searchsorted(plans.origin[best], rows.origin)]
    return np.asarray((rows[Request.is_baseline] == 1) & (rows[_HOURS] > least))


def first_plans(plans: Rows) -> Ints:
    return _winners(plans, whole(plans[PlanTerms.question]))


def best_of_each_slice(plans: Rows) -> Rows:
    """The winner of a whole question stands for its slice, whatever else that slice has."""
    request = distinct_rows(plans.origin, plans[Job.slice])[1]
    best = _winners(plans, request, _is_fair_baseline(plans, plans, plans[_HOURS]))
    first = first_plans(plans)
    best[request[first]] = first
    return plans.take(best)


def with_savings(plans: Rows, found: Rows) -> Rows:
    """Each plan against the baselines on its own system, in one kind of cluster on both sides."""
    is_idle = found[Scheduling.cluster].isin(IDLE)
    no_request = found[Job.slice] == 1
    theirs = {
        "full_racks": found[Job.slice] == found[Hardware.nodes_per_domain],
        "no_topology": no_request & ~found[PlanTerms.baseline].isin("in_order"),
        "in_order": no_request & is_idle,
    }
    for name, saving in BASELINES.items():
        rivals = found.take(theirs[name] & ~has_pool(found))
        rivals[Plan.meets_limits] = 1
        own = _hours_when_idle(plans) if name == "in_order" else plans[_HOURS]
        best = rivals.take(_winners(rivals, rivals.origin, _is_fair_baseline(rivals, plans, own)))
        by_scenario = np.full(found.origin.max() + 1, np.nan)
        by_scenario[best.origin] = best[_HOURS]
        plans[saving.share] = 1 - own / by_scenario[plans.origin]
        plans[saving.usd] = (
            plans[Plan.total_usd] * (by_scenario[plans.origin] - own) / plans[_HOURS]
        )
    return plans


def _hours_when_idle(plans: Rows) -> Floats:
    hours = np.array(plans[_HOURS])
    if len(busy := np.flatnonzero(plans[Scheduling.cluster].isin(BUSY) & ~has_pool(plans))):
        idle = with_cost(inputs_of(plans.take(busy)).set({Scheduling.cluster: IDLE}))
        hours[busy] *= idle[Cost.step_time_s] / plans[Cost.step_time_s][busy]
    return hours


def ranked(rows: Rows) -> Rows:
    """The winner of each question first, then the others by price. A sheet keeps its order."""
    usd, hours = rows[Plan.usd_per_billion_tokens], rows[_HOURS]
    question = rows[PlanTerms.question]
    loses = ~np.isin(np.arange(rows.size), first_plans(rows))
    order = np.lexsort((hours, usd, rows[Plan.meets_limits] == 0, loses, question))
    start = np.searchsorted(question[order], question)
    rows[Plan.rank] = rank = np.argsort(order) - start + 1
    best = order[start]
    rows[Comparison.premium_vs_best] = (
        np.where(usd[best] > 0, usd / usd[best], hours / hours[best]) - 1
    )
    if not rows.context.from_sheet:
        _, first, place = np.unique(question, return_index=True, return_inverse=True)
        rows = rows.with_origin(rows.origin[first][place])
    return rows.take(np.lexsort((rank, rows.origin)))
