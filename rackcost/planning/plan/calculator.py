"""``plan``: layout, slice, spares and checkpoints chosen together, for the cheapest token."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import forget_filled
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.models import with_model
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.arrays import Ints, distinct_rows, lowest_in_group
from rackcost.inputs.labels import Labels
from rackcost.network.placements import whole
from rackcost.planning.columns import Job
from rackcost.planning.plan.candidates import finalists
from rackcost.planning.plan.columns import (
    ANSWERS,
    OPTIONS,
    QUESTION_OPTIONS,
    Goal,
    PlanTerms,
)
from rackcost.planning.plan.limits import within_limits
from rackcost.planning.plan.ranking import best_of_each_slice, ranked, with_savings
from rackcost.planning.pricing import with_inputs, with_own_pool
from rackcost.planning.racks import job_nodes, rack_gpus
from rackcost.planning.requests import legal_slices
from rackcost.training.columns import GPUS, Training
from rackcost.training.setup import with_priced_precision

_MOST_SCENARIOS = 2_000
_LARGE_SLICE, _LARGE_JOB_NODES = 8, 80  # rounding such a job to such slices adds under a tenth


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
    rows = with_model(with_own_pool(with_inputs(rows)))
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
    _note_odd_sizes(rows)
    found = finalists(rows)
    plans = best_of_each_slice(found.take(found.blank(PlanTerms.baseline)))
    return ranked(within_limits(with_savings(plans, found), rows))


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


def _note_odd_sizes(rows: Rows) -> None:
    row, size = legal_slices(rows)
    has_large_slice = np.bincount(row, size >= _LARGE_SLICE, rows.size) > 0
    rows.note(
        f"No segment of {_LARGE_SLICE} nodes or more divides --gpus, so the fastest layouts are "
        "ruled out. A size close to it may be much cheaper: try a multiple of 64 GPUs.",
        ~has_large_slice
        & (rows[Hardware.nodes_per_domain] >= _LARGE_SLICE)
        & (job_nodes(rows) >= _LARGE_JOB_NODES),
    )


# Plans are ranked together, so they must all be in the first block.
CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute, block_rows=_MOST_SCENARIOS + 1)
