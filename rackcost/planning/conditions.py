"""What an answer hangs on: the same job again, with one assumption changed."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rackcost.engine.calculator import FEW_SCENARIOS, SecondTable
from rackcost.engine.distinct import distinct_values
from rackcost.engine.models import Recipe
from rackcost.engine.rows import Row, Rows, join
from rackcost.inputs.labels import Labels
from rackcost.network.placements import Placement
from rackcost.planning import objective
from rackcost.planning.columns import BUSY, IDLE, OPTIONS, Cost, Job, Scheduling
from rackcost.planning.pricing import inputs_of, with_cost
from rackcost.planning.segments import best_with_any_layout, with_advice
from rackcost.reliability.spares.columns import has_pool
from rackcost.training.columns import (
    BATCH,
    CLUSTER,
    RETUNE,
    Advised,
    Condition,
    Search,
    StepFacts,
    StepTime,
    Training,
)
from rackcost.training.model_step import without_searched
from rackcost.training.report import layout_words

_FAR_ABOVE_RECIPE = 4  # times
_LARGER_BATCH = 8  # times: frontier runs take 16M tokens a step, and benchmark recipes about 2M
_WORTH_SAYING = 0.02  # of the throughput
_MOVES_THE_PRICE = {CLUSTER: 0.02, BATCH: 0.1}  # a larger batch always gains a little
_PER_STEP_PARTS = ("dp_s", "pp_s")  # what a larger batch spreads over more work
_ONE = np.zeros(1, np.intp)


def conditions_table(with_ledgers: Callable[[Rows], Rows] = Rows.copy) -> SecondTable:
    """Of ``step-time`` and ``cost``. ``with_ledgers`` gives the advised rows, priced."""
    return SecondTable(
        "conditions",
        "For the row that loses most: the advice with any layout, and at another batch.",
        Condition,
        lambda rows: _conditions(with_ledgers(rows), with_batch=True),
    )


def note_a_better_layout(rows: Rows) -> None:
    """For the columns of one job, which lack what its page leads with."""
    found = _conditions(rows, with_batch=False)
    for row in map(found.row, range(found.size)):
        job = rows.take(rows.origin == row[Condition.scenario] - 1).row()
        if row[Condition.matters] and row[Condition.advised_slice] != job[Advised.advised_slice]:
            rows.note(
                "advised_slice holds the layout as it is. With --retune it is "
                f"{row[Condition.advised_slice]:.0f} ({row[Condition.layout]}), which saves more: "
                "--table conditions has the figures."
            )


def _conditions(rows: Rows, with_batch: bool) -> Rows:
    modelled = rows.take(~rows.blank(StepTime.dp))
    if not modelled.size:
        return _listed(rows, [])
    job = modelled.take(np.argmax(modelled[Job.throughput_loss], keepdims=True))
    row, found = job.row(), []
    is_open = row.has(Search.searched) and row[Search.searched] != "recompute"
    if is_open and not row[Search.retune] and row[Cost.fits] and not has_pool(job)[0]:
        found += _with_any_layout(job, _placements_of(job, modelled))
    spreads = row[StepFacts.slowed_part] in _PER_STEP_PARTS
    hangs = _is_far_above_recipe(job) or (spreads and row[Job.throughput_loss] >= _WORTH_SAYING)
    if with_batch and hangs:
        found += _at_another_batch(job)
    return _listed(job, found)


def conditions_of_a_plan(plan: Rows) -> Rows:
    """For one plan: the best of its size in the other kind of cluster, and at another batch."""
    row, changes = plan.row(), dict[str, dict[Any, Any]]()
    if not has_pool(plan)[0] and row[Job.racks] != 1:
        changes[CLUSTER] = {Scheduling.cluster: IDLE if row[Scheduling.cluster] == BUSY else BUSY}
    if not plan.given(Training.global_batch)[0]:
        changes[BATCH] = {Training.global_batch: _other_batch(plan)}
    jobs = (
        without_searched(inputs_of(plan.take(np.zeros(len(changes), np.intp)))) if changes else None
    )
    if jobs is None:
        return _listed(plan, [])
    each = [jobs.take(_ONE + at).set(change) for at, change in enumerate(changes.values())]
    best, found = best_with_any_layout(join(each)), []
    for at, origin in enumerate(best.origin.tolist()):
        name, other = list(changes)[origin], best.take(_ONE + at)
        change = (_per_sequence(other) / _per_sequence(plan))[0] - 1
        moves = abs(change) >= _MOVES_THE_PRICE[name] or other[Job.slice][0] != row[Job.slice]
        matters = moves or (name == BATCH and _is_far_above_recipe(plan))
        more = {Condition.price_change: change, Condition.matters: matters}
        found.append(_record(name, other.row(), other[Job.slice][0]) | more)
    return _listed(plan, found)


def _placements_of(job: Rows, rows: Rows) -> list[Rows]:
    """The job, and then its other placements if ``rows`` are no more than those."""
    if rows.size > FEW_SCENARIOS:
        return [job]
    inputs = inputs_of(rows).without([Job.slice, Placement.placement])
    if len(distinct_values(inputs[option] for option in OPTIONS if option in inputs)[0]) > 1:
        return [job]
    return [job, *(rows.take(_ONE + at) for at in np.flatnonzero(rows.origin != job.origin[0]))]


def _with_any_layout(job: Rows, placements: list[Rows]) -> list[dict[Any, Any]]:
    best = best_with_any_layout(without_searched(inputs_of(job)))
    return [_moved_to(best, placed) for placed in placements] if best.size else []


def _moved_to(best: Rows, job: Rows) -> dict[Any, Any]:
    row, share = job.row(), objective.saving(_per_sequence(job), _per_sequence(best))[0]
    loss = max(1 - row[StepTime.packed_step_time_s] / best[Cost.step_time_s][0], 0)
    return _record(RETUNE, best.row(), best[Job.slice][0]) | {
        Condition.scenario: job.origin[0] + 1,
        Condition.throughput_loss: loss,
        Condition.placement_tax_usd_per_day: loss * row[Cost.job_usd_per_day],
        Condition.price_change: -share,
        Condition.advice_saves_usd_per_day: share
        * (row[Cost.total_usd_per_day] - row[Cost.backfill_usd_per_day]),
        Condition.matters: share > row[Advised.advice_saves_fraction] + objective.TIE,
    }


def _at_another_batch(job: Rows) -> list[dict[Any, Any]]:
    if job.given(Training.global_batch)[0]:
        return []
    again = without_searched(inputs_of(job)).set({Training.global_batch: _other_batch(job)})
    again = again.without([Job.slice] * (not job.given(Job.slice)[0]))
    again = again.without([Placement.placement]).set(
        {Placement.placement: job[Placement.placement]}
    )
    other = again.attempt(with_cost)
    if not other.size or not other[Cost.fits][0]:
        return []
    row = with_advice(other).row()
    moves = abs(row[Job.throughput_loss] - job[Job.throughput_loss][0]) >= _WORTH_SAYING
    return [
        _record(BATCH, row, row[Advised.advised_slice])
        | {
            Condition.price_change: (_per_sequence(other) / _per_sequence(job))[0] - 1,
            Condition.advice_saves_usd_per_day: row[Advised.advice_saves_usd_per_day],
            Condition.matters: moves or _is_far_above_recipe(job),
        }
    ]


def _is_far_above_recipe(job: Rows) -> bool:
    ratio = job[Training.global_batch] / job[Recipe.global_batch]
    return bool(ratio[0] >= _FAR_ABOVE_RECIPE and not job.given(Training.global_batch)[0])


def _other_batch(job: Rows) -> float:
    if _is_far_above_recipe(job):
        return float(job[Recipe.global_batch][0])
    return min(float(job[Training.global_batch][0]) * _LARGER_BATCH, Training.global_batch.high)


def _per_sequence(rows: Rows) -> Any:
    return objective.paid_per_step(rows) / rows[Training.global_batch]


def _record(name: str, row: Row, advised: float) -> dict[Any, Any]:
    return {
        Condition.condition: name,
        Condition.cluster: row[Scheduling.cluster],
        Condition.global_batch: row[Training.global_batch],
        Condition.layout: layout_words(row),
        Condition.advised_slice: advised,
        Condition.throughput_loss: row[Job.throughput_loss],
        Condition.placement_tax_usd_per_day: row[Cost.placement_tax_usd_per_day],
        Condition.advice_saves_usd_per_day: np.nan,
    }


def _listed(job: Rows, records: list[Mapping[Any, Any]] | list[dict[Any, Any]]) -> Rows:
    records = [{Condition.scenario: job.origin[0] + 1, **record} for record in records]
    found = job.only([]).listing(records)
    found[Condition.condition] = Labels.of(record[Condition.condition] for record in records)
    return found.with_blanks(Condition)
