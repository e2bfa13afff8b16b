"""The segment that a job should ask for, and what that saves: the advice of every command."""

import math

import numpy as np

from rackcost.engine.distinct import distinct_values
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import Bools, Floats, Ints
from rackcost.network.placements import PACKED, Placement, domain_nodes
from rackcost.planning import objective
from rackcost.planning.columns import (
    NONE,
    OPTIONS,
    PREDICTED,
    Assumed,
    Cost,
    Job,
    Request,
)
from rackcost.planning.ledger import with_ledger
from rackcost.planning.pricing import inputs_of, with_cost
from rackcost.planning.requests import (
    as_requested,
    assumed_group_gpus,
    assumed_group_nodes,
    legal_slices,
    slices_that_hold_groups,
)
from rackcost.reliability.spares.columns import has_pool
from rackcost.training.columns import Advised, Memory, Search, StepFacts, StepTime, Training
from rackcost.training.model_step import without_searched
from rackcost.training.traffic import describes_traffic

_JOBS_AT_ONCE = 2_048  # each is priced again for every slice
_PRICE = Request.price
_KEPT = (Job.slice, Job.throughput_loss, Cost.step_time_s, Cost.idle_usd_per_day, _PRICE)


def with_advice(rows: Rows) -> Rows:
    """For rows with a ledger: set the columns of ``Advised`` on segments, and of ``Assumed``."""
    predicted, racked = rows[Cost.loss_source].isin(PREDICTED), ~has_pool(rows)
    rows[Assumed.assumed_group_gpus] = np.where(
        racked & ~predicted, assumed_group_gpus(rows), np.nan
    )
    rows[Assumed.already_packed] = racked & ~predicted & _holds_its_groups(rows)
    best = {column: np.full(rows.size, np.nan) for column in _KEPT}
    for find, where in ((_with_a_step, predicted), (_without_a_step, ~predicted)):
        index = np.flatnonzero(where & racked)
        for start in range(0, len(index), _JOBS_AT_ONCE):
            at = index[start : start + _JOBS_AT_ONCE]
            found = find(rows.take(at))
            for column in _KEPT if found.size else ():
                best[column][at[found.origin]] = found[column]
    share = objective.saving(objective.paid_per_step(rows), best[_PRICE])
    loss = 1 - rows[StepTime.packed_step_time_s] / best[Cost.step_time_s]
    loss = np.where(predicted, np.maximum(loss, 0), best[Job.throughput_loss])
    after = {
        Advised.advised_slice: (best[Job.slice], rows[Job.slice]),
        Advised.advised_slice_loss: (loss, rows[Job.throughput_loss]),
        Advised.advised_idle_usd_per_day: (
            best[Cost.idle_usd_per_day],
            rows[Cost.idle_usd_per_day],
        ),
    }
    rows.set({column: np.where(share > 0, *values) for column, values in after.items()})
    bill = rows[Cost.total_usd_per_day] - rows[Cost.backfill_usd_per_day]
    return rows.set(
        {Advised.advice_saves_fraction: share, Advised.advice_saves_usd_per_day: bill * share}
    )


def best_with_any_layout(jobs: Rows) -> Rows:
    """For inputs whose layout is open, the cheapest slice and layout: the first row of ``plan``."""
    from rackcost.planning.choices import cheapest

    row, size = legal_slices(jobs)
    requests = as_requested(jobs.take(row), size)
    requests.set({Request.job: row, Request.rivals: row, Request.for_speed: 0.0})
    found = requests.fill({Request.rounds_batch: 0.0}).attempt(cheapest)
    if not found.size:
        return found
    found[_PRICE] = objective.paid_per_step(found)
    price = found[_PRICE] / found[Training.global_batch]
    error, is_tight = objective.extrapolation_error(found), found[Memory.memory_is_tight] == 1
    return found.take(objective.winners(found.origin, price, error, is_tight))


def _with_a_step(rows: Rows) -> Rows:
    """Each job is weighed once, whatever placements its rows have."""
    jobs = inputs_of(rows).without([Job.slice, Placement.placement])
    retuned = (jobs[Search.retune] == 1) & ~describes_traffic(jobs)
    if retuned.any():
        jobs = jobs.branch(retuned, without_searched, Rows.copy)
    first, job = distinct_values(jobs[option] for option in OPTIONS if option in jobs)
    jobs, retuned = jobs.take(first).trial(), retuned[first]
    # A job is not moved from a measured layout to an extrapolated one for less than its error.
    careful = (rows[StepFacts.extrapolated_links] == 0) & ~describes_traffic(rows)
    found = []
    if retuned.any():
        found.append(_for_rows(best_with_any_layout(jobs.take(retuned)), job, retuned[job]))
    if not retuned.all() and (held := _at_every_slice(jobs.take(~retuned))).size:
        for error, where in ((objective.extrapolation_error(held), careful), (1.0, ~careful)):
            best = objective.winners(held.origin, held[_PRICE], error * np.ones(held.size))
            found.append(_for_rows(held.only(_KEPT).take(best), job, where & ~retuned[job]))
    return join([part for part in found if part.size] or [jobs.take(np.zeros(0, np.intp))])


def _at_every_slice(jobs: Rows) -> Rows:
    row, size = legal_slices(jobs)
    found = as_requested(jobs.take(row), size).attempt(with_cost)
    return found.set({_PRICE: objective.paid_per_step(found)}) if found.size else found


def _for_rows(best: Rows, job: Ints, wanted: Bools) -> Rows:
    """The best of each job, for every wanted row of that job."""
    row = np.flatnonzero(wanted & np.isin(job, best.origin))
    return best.only(_KEPT).take(np.searchsorted(best.origin, job[row])).with_origin(row)


def _without_a_step(rows: Rows) -> Rows:
    """A slice that holds the groups is taken to run at the packed speed. If the job has one
    already, its loss has another cause, and stays."""
    stays = rows[Assumed.already_packed] == 1
    jobs = inputs_of(rows).set({Cost.loss_source: NONE, Cost.step_time_s: np.nan})
    jobs[Job.throughput_loss] = np.where(stays, rows[Job.throughput_loss], 0)
    row, size = slices_that_hold_groups(jobs)
    found = as_requested(jobs.take(row), size).attempt(with_ledger)
    if not found.size:
        return found
    price: Floats = objective.paid_per_step(found)
    best = objective.winners_without_a_model(found.origin, price, found[Job.slice])
    return found.set({_PRICE: price}).take(best)


def _holds_its_groups(rows: Rows) -> Bools:
    """By the user's word: a segment, slice or split that holds them, or a placement of packed."""
    placement = rows[Placement.placement]
    is_segment = placement.numbers(str.isdigit) == 1
    asked = is_segment | (rows.given(Job.slice) & placement.isin("", PACKED))
    parts = placement.numbers(lambda text: math.gcd(*domain_nodes(text)) if "+" in text else None)
    holds = np.where(asked, rows[Job.slice], parts) % assumed_group_nodes(rows) == 0
    return np.asarray(holds | (placement.isin(PACKED) & ~rows.given(Job.slice)))
