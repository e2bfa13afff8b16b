"""``plan``: layout, slice, spares and checkpoints chosen together, for the cheapest token."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import forget_filled
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.models import with_model
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.arrays import Floats, Ints, distinct_rows, lowest_in_group
from rackcost.inputs.labels import Labels
from rackcost.network.placements import whole
from rackcost.planning.columns import BUSY, IDLE, Cost, Job, Scheduling
from rackcost.planning.objective import extrapolation_error, winners
from rackcost.planning.plan.candidates import finalists
from rackcost.planning.plan.columns import (
    ANSWERS,
    BASELINES,
    OPTIONS,
    QUESTION_OPTIONS,
    Comparison,
    Goal,
    Plan,
    PlanTerms,
)
from rackcost.planning.plan.limits import MOST_PLANNED_GPUS, within_limits
from rackcost.planning.pricing import inputs_of, with_cost, with_inputs
from rackcost.planning.racks import job_nodes, rack_gpus
from rackcost.reliability.spares.columns import has_pool
from rackcost.training.columns import GPUS, Memory, Training
from rackcost.training.setup import with_priced_precision

_MOST_SCENARIOS = 2_000


def _compute(rows: Rows) -> Rows:
    if rows.size > _MOST_SCENARIOS:
        raise InputError(f"plan takes at most {_MOST_SCENARIOS:,} scenarios: shorten the lists")
    rows = forget_filled(rows, GPUS, Training.global_batch)
    rows = rows.refuse(
        rows.blank(GPUS) & rows.blank(Job.racks),
        "the size is missing: give --racks for a cluster of the job's own, or --gpus for a job "
        "in a shared one",
    )
    rows = rows.refuse(
        rows.blank(Goal.tokens) & ~(rows.blank(Goal.deadline_days) & rows.blank(Goal.budget_usd)),
        "--deadline-days and --budget-usd need the length of the run: give --tokens, such as 15T",
    )
    rows = with_model(with_inputs(rows))
    rows = rows.refuse(
        ~rows.blank(Goal.budget_usd) & rows.blank(Priced.usd_per_gpu_hour),
        "--budget-usd needs a price, and {system} has none: give --price in USD for a GPU-hour",
    )
    rows = with_priced_precision(rows)  # for its notes, which the candidates' trials drop
    rows[PlanTerms.question] = _questions(rows)
    rows = _with_equal_clusters(rows).refuse(
        job_nodes(rows) % rows[Job.slice] > 0,
        "--slice {slice} does not divide the nodes of --gpus {gpus}, so the scheduler would "
        "reject the job: use a divisor, or leave it out",
    )
    rows = rows.refuse(
        np.fmax(rows[Job.racks] * rack_gpus(rows), rows[GPUS]) > MOST_PLANNED_GPUS,
        f"plan takes at most {MOST_PLANNED_GPUS:,} GPUs, and this is more: plan one part of the "
        "fleet, with fewer --racks or --gpus",
    )
    found = finalists(rows)
    plans = _best_of_each_slice(found.take(found.blank(PlanTerms.baseline)))
    return _ranked(within_limits(_with_savings(plans, found), rows))


def _questions(rows: Rows) -> Ints:
    keys = []
    for option in filter(rows.supplied, QUESTION_OPTIONS):
        values = rows[option]
        key = values.compact().codes if isinstance(values, Labels) else values
        if option == Job.racks and option.name not in rows.context.typed:
            key = key * rack_gpus(rows)
        keys.append(np.where(rows.given(option), key, -1.0))
    return distinct_rows(np.zeros(rows.size), *keys)[1]


def _with_equal_clusters(rows: Rows) -> Rows:
    """A rack is not the same size everywhere. In a list of systems, --racks counts the largest."""
    if Job.racks.name not in rows.context.typed:
        return rows
    gpus, question = rack_gpus(rows), whole(rows[PlanTerms.question])
    largest = gpus[lowest_in_group(question, -gpus)][question]
    rows.note(
        "--racks counts the largest racks in the list; the other systems get as many GPUs.",
        largest > gpus,
    )
    return rows.set({Job.racks: np.ceil(rows[Job.racks] * largest / gpus)})


def _winners(rows: Rows, group: Ints) -> Ints:
    """By dollars; by GPU-hours among systems that have no price, which come after the others."""
    usd, hours = rows[Plan.usd_per_billion_tokens], rows[Plan.gpu_hours_per_billion_tokens]
    priced = np.isin(group, group[usd > 0])
    price = np.where(priced & ~np.isnan(usd), usd, hours)
    worse = (rows[Plan.meets_limits] == 0, np.isnan(usd), rows[Memory.memory_is_tight] == 1)
    return winners(group, price, extrapolation_error(rows), *worse)


def _best_of_each_slice(plans: Rows) -> Rows:
    """The winner of a whole question stands for its slice, whatever else that slice has."""
    request = distinct_rows(plans.origin, plans[Job.slice])[1]
    best = _winners(plans, request)
    first = _winners(plans, whole(plans[PlanTerms.question]))
    best[request[first]] = first
    return plans.take(best)


def _with_savings(plans: Rows, found: Rows) -> Rows:
    """Each plan against the baselines on its own system, in one kind of cluster on both sides."""
    hours = Plan.gpu_hours_per_billion_tokens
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
        best = rivals.take(_winners(rivals, rivals.origin))
        by_scenario = np.full(found.origin.max() + 1, np.nan)
        by_scenario[best.origin] = best[hours]
        own = _hours_when_idle(plans) if name == "in_order" else plans[hours]
        plans[saving.share] = 1 - own / by_scenario[plans.origin]
        plans[saving.usd] = plans[Plan.total_usd] * (by_scenario[plans.origin] - own) / plans[hours]
    return plans


def _hours_when_idle(plans: Rows) -> Floats:
    hours = np.array(plans[Plan.gpu_hours_per_billion_tokens])
    if len(busy := np.flatnonzero(plans[Scheduling.cluster].isin(BUSY) & ~has_pool(plans))):
        idle = with_cost(inputs_of(plans.take(busy)).set({Scheduling.cluster: IDLE}))
        hours[busy] *= idle[Cost.step_time_s] / plans[Cost.step_time_s][busy]
    return hours


def _ranked(rows: Rows) -> Rows:
    """The winner of each question first, then the others by price. A sheet keeps its order."""
    usd, hours = rows[Plan.usd_per_billion_tokens], rows[Plan.gpu_hours_per_billion_tokens]
    question = rows[PlanTerms.question]
    loses = ~np.isin(np.arange(rows.size), _winners(rows, whole(question)))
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


# Plans are ranked together, so they must all be in the first block.
CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute, block_rows=_MOST_SCENARIOS + 1)
