"""``spares``: the capacity of every slice, and the one with the fewest dollars a useful token."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.distinct import distinct_values
from rackcost.engine.filled import forget_filled, numbers_in
from rackcost.engine.hardware import with_price, with_system
from rackcost.engine.models import MODEL, with_model
from rackcost.engine.rows import STATUS, Rows
from rackcost.formulas import fleet
from rackcost.formulas.arrays import Floats, or_else
from rackcost.inputs.labels import Labels
from rackcost.planning.columns import Assumed, Job
from rackcost.planning.objective import winners_without_a_model
from rackcost.planning.plan.columns import PlanTerms
from rackcost.planning.racks import slice_gpus
from rackcost.planning.requests import (
    assumed_group_gpus,
    slice_without_a_model,
    slices_that_hold_groups,
    with_cluster,
)
from rackcost.planning.spares.columns import ANSWERS, OPTIONS, TOKEN_PRICES
from rackcost.reliability.spares.capacity import with_capacity, with_spare_inputs
from rackcost.reliability.spares.columns import Fleet, Sizing, Spares, has_pool
from rackcost.reliability.spares.racks import rack_of
from rackcost.training.columns import GPUS

MANY_GROUPS = 10  # from which rounding up to whole groups adds under a tenth
_SLICES = 1_000  # more than any rack has, to number a job's slices apart from the next job's


def _compute(rows: Rows) -> Rows:
    rows = forget_filled(with_spare_inputs(with_price(with_system(rows))), Fleet.racks)
    rows = rows.refuse(
        (GPUS.name in rows.context.typed) & ~(numbers_in(rows, GPUS) > 0),
        "--gpus {gpus} is not a size of job: give a whole number from 1, such as 256",
    )
    jobs = _jobs(rows)
    rows[Sizing.recommended_slice] = _without_a_model(jobs)
    rows[Assumed.assumed_group_gpus] = np.where(has_pool(rows), np.nan, assumed_group_gpus(jobs))
    if jobs.blank(MODEL).all():
        return with_capacity(rows)
    rows, plans = _with_plans(rows, jobs)
    rows = with_capacity(rows)
    if plans.size:
        known = plans[PlanTerms.question] * _SLICES + plans[Job.slice]
        wanted, order = rows[PlanTerms.question] * _SLICES + rows[Job.slice], np.argsort(known)
        place = order[np.searchsorted(known[order][:-1], wanted)]
        for price in TOKEN_PRICES:
            rows[price] = np.where(known[place] == wanted, plans[price][place], np.nan)
    return rows


def job_gpus(rows: Rows) -> Floats:
    """--need-gpus is one job, unless it is no multiple of the groups and either those were given
    or it is large: a round figure such as 5,000 is the size of a fleet."""
    need, group = rows[Fleet.need_gpus], rows[Spares.group_gpus]
    several = (rows.given(Spares.group_gpus) | (need >= MANY_GROUPS * group)) & (need % group > 0)
    gpus = numbers_in(rows, GPUS)
    return or_else(
        np.where(gpus > 0, gpus, np.nan), np.where(several & rows.blank(MODEL), np.nan, need)
    )


def _jobs(rows: Rows) -> Rows:
    racks = np.where(rows.blank(Fleet.need_gpus), rows[Fleet.racks], np.nan)
    return rows.trial().set({GPUS: job_gpus(rows), Job.racks: racks})


def _without_a_model(jobs: Rows) -> Floats:
    """The price is the racks to buy, if that is the question."""
    best = slice_without_a_model(jobs)
    buys = np.flatnonzero(~jobs.blank(Fleet.need_gpus) & ~has_pool(jobs))
    if len(buys):
        row, size = slices_that_hold_groups(jobs.take(buys))
        each = jobs.take(buys[row]).set({Job.slice: size})
        slices = np.ceil(each[Fleet.need_gpus] / slice_gpus(each))
        racks = fleet.racks_needed(rack_of(each), slices, each[Spares.availability])
        best[buys] = size[winners_without_a_model(row, racks, size)]
    return best


def _with_plans(rows: Rows, jobs: Rows) -> tuple[Rows, Rows]:
    """Recommend the first plan of each job. A stored sheet may have a model column of its own, so
    there a row that cannot be planned is answered without it."""
    from rackcost.planning.plan.ranking import best_of_each_slice, first_plans

    asked = jobs.only(option for option in OPTIONS if option != Fleet.slice)
    first, job = distinct_values(asked.columns.values())
    distinct = jobs.take(first).without([Fleet.slice]).trial()
    distinct[PlanTerms.question] = distinct.origin
    plans = distinct.take(~distinct.blank(MODEL)).attempt(_planned)
    best, causes = np.full(len(first), np.nan), np.full(len(first), "", object)
    for refused in distinct.context.refused:
        causes[refused.origin] = refused[STATUS].tolist()
    if plans.size:
        plans = best_of_each_slice(plans.take(plans.blank(PlanTerms.baseline)))
        winners = plans.take(first_plans(plans))
        best[winners.origin] = winners[Job.slice]
    unplanned = np.isnan(best[job])
    rows.set({PlanTerms.question: job})
    rows[Sizing.recommended_slice] = or_else(best[job], rows[Sizing.recommended_slice])
    rows[Assumed.assumed_group_gpus] = np.where(unplanned, rows[Assumed.assumed_group_gpus], np.nan)
    failed, cause = unplanned & ~rows.blank(MODEL), Labels(job, causes.tolist())
    if MODEL.name in rows.context.typed:
        return rows.refuse(failed, "{cause}", cause=cause), plans
    if failed.any():
        why = cause.at(int(failed.argmax()))
        rows.note(f"Rows whose model cannot be planned are answered without it. First: {why}")
    return rows, plans


def _planned(jobs: Rows) -> Rows:
    from rackcost.planning.plan.candidates import finalists

    jobs = with_model(jobs)
    jobs = jobs.refuse(
        jobs.blank(GPUS) & jobs.blank(Job.racks),
        "--model needs the size of the job: give --gpus, --need-gpus or --racks",
    )
    return finalists(with_cluster(jobs))


CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute, block_rows=2048)  # each gives a row a slice
