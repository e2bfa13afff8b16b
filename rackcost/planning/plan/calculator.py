"""``plan``: layout, slice, spares and checkpoints chosen together, for the cheapest token."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import forget_filled
from rackcost.engine.hardware import Priced, with_price, with_system
from rackcost.engine.models import with_model
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.arrays import Ints, distinct_rows, lowest_in_group
from rackcost.inputs.labels import Labels
from rackcost.network.placements import whole
from rackcost.planning.columns import Job
from rackcost.planning.plan.candidates import best_plans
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
from rackcost.planning.plan.limits import within_limits
from rackcost.planning.racks import job_nodes, rack_gpus
from rackcost.reliability.spares.calculator import with_spare_inputs
from rackcost.training.columns import GPUS, Training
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
    rows = with_spare_inputs(with_model(with_price(with_system(rows))))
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
    return _ranked(within_limits(_with_savings(best_plans(rows)), rows))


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


def _with_savings(best: Rows) -> Rows:
    """The plans, each against the baselines on its own system."""
    plans, hours = best.take(best.blank(PlanTerms.baseline)), Plan.gpu_hours_per_billion_tokens
    for name, saving in BASELINES.items():
        theirs = best[PlanTerms.baseline].isin(name)
        by_scenario = np.full(best.origin.max() + 1, np.nan)
        by_scenario[best.origin[theirs]] = best[hours][theirs]
        plans[saving.share] = share = 1 - plans[hours] / by_scenario[plans.origin]
        plans[saving.usd] = plans[Plan.total_usd] * share / (1 - share)
    return plans


def _ranked(rows: Rows) -> Rows:
    """Best first within each question, by dollars or else GPU-hours. A sheet keeps its order."""
    usd, hours = rows[Plan.usd_per_billion_tokens], rows[Plan.gpu_hours_per_billion_tokens]
    question = rows[PlanTerms.question]
    order = np.lexsort((hours, usd, rows[Plan.meets_limits] == 0, question))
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
