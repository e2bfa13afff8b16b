"""For ``plan``: the requests to weigh, and the price of a token under each."""

import numpy as np

from rackcost.engine.hardware import MOST_GPUS, Hardware, Priced
from rackcost.engine.rows import STATUS, Rows, join
from rackcost.formulas.arrays import GIGA, SECONDS_PER_DAY, SECONDS_PER_HOUR, Bools
from rackcost.inputs.labels import Labels
from rackcost.planning.choices import as_near_as_can_be, cheapest
from rackcost.planning.columns import BUSY, IDLE, OPTIONS, Cost, Job, Request, Scheduling
from rackcost.planning.objective import kept_share, net_paid_gpus
from rackcost.planning.plan.columns import Goal, Plan, PlanTerms
from rackcost.planning.racks import job_nodes, rack_gpus
from rackcost.planning.requests import as_requested, legal_slices
from rackcost.reliability.spares.columns import Spares, has_pool
from rackcost.training.columns import GPUS, Parallel, Search, StepTime, Training
from rackcost.training.model_step import without_searched


def finalists(rows: Rows) -> Rows:
    """For each scenario and slice, and for each baseline that no plan stands for, the rows that
    may win. A scenario that has no plan is refused."""
    rows = rows.refuse(
        rows.blank(GPUS) & (rows[Job.racks] * rack_gpus(rows) > MOST_GPUS),
        "--racks {racks} is too large to plan: the limit is {most:,.0f} GPUs, which is {fit:,.0f} "
        "of {system}; plan one part of the fleet, or give --gpus",
        most=MOST_GPUS,
        fit=MOST_GPUS // rack_gpus(rows),
    )
    scenarios = rows.trial().with_defaults(o for o in OPTIONS if not o.required)
    requests = _requests(scenarios)
    done = requests.attempt(cheapest)
    planless = _planless(scenarios, done)
    for reopen, note in _SECOND_TRIES:
        if planless.any() and (opened := reopen(scenarios.take(planless))).size:
            found = _requests(opened).attempt(cheapest)
            if (solved := ~_planless(scenarios, found)).any():
                rows.note(note)
                parts = [done.take(~solved[done.origin]), found.take(solved[found.origin])]
                done, planless = join([part for part in parts if part.size]), planless & ~solved
    if planless.any():
        plans = requests.take(requests.blank(PlanTerms.baseline))
        causes = (
            _cause(plans.take(plans.origin == at)) if no else "" for at, no in enumerate(planless)
        )
        rows.refuse(planless, "{cause}", cause=Labels.of(causes))
        done = done.take(~planless[done.origin])
    done = done.with_origin(rows.origin[done.origin])
    done.context = rows.context  # the trial is over: later notes and refusals count
    return with_price_of_a_token(done)


def _planless(scenarios: Rows, found: Rows) -> Bools:
    return ~np.isin(scenarios.origin, found.origin[found.blank(PlanTerms.baseline)])


def _without_stored_layout(rows: Rows) -> Rows:
    return without_searched(rows.take(~rows.blank(Search.searched))).without([Search.searched])


def _without_uneven_micro_batch(rows: Rows) -> Rows:
    """The scenarios that only lack a layout whose micro-batches are all whole."""
    given = rows.take(~rows.blank(Parallel.micro_batch))
    if not given.size:
        return given
    uneven = _requests(given).set({Request.even_batch: 0.0}).attempt(cheapest)
    return given.take(~_planless(given, uneven)).without([Parallel.micro_batch])


_SECOND_TRIES = (
    (
        _without_stored_layout,
        "A layout that an earlier search chose no longer fits its job, so it was searched again.",
    ),
    (
        _without_uneven_micro_batch,
        "--micro-batch does not divide a replica's sequences in any layout that fits, as trainers "
        "require, so it was searched instead. Change --global-batch to keep it.",
    ),
)


def _cause(requests: Rows) -> str:
    """Memory, if any request got that far; else whatever stopped the largest slice."""
    trial = requests.take(np.arange(requests.size)[::-1]).trial()
    unfit = trial.attempt(as_near_as_can_be)
    if (unfit := unfit.take(unfit.get(Cost.fits) == 0)).size:
        return _shortfall(unfit)
    if not trial.context.refused:
        return "no layout suits any size of job: leave more of the layout to the search"
    first = min(trial.context.refused, key=lambda part: part.origin.min())
    return str(first[STATUS].at(int(first.origin.argmin())))


def _shortfall(unfit: Rows) -> str:
    nearest = unfit.take(np.argmin(unfit[StepTime.memory_shortfall_gib], keepdims=True))
    cause = nearest.sentences("{gpus} GPUs of {system} lack {memory_shortfall_gib:.1f} GiB each")
    enough = np.fmin.reduce(unfit[StepTime.gpus_to_fit])
    fix = f"{enough:.0f} GPUs would do" if enough > 0 else "leave more of the layout to the search"
    return f"no plan fits in memory: {cause.at(0)}; {fix}"


def _requests(rows: Rows) -> Rows:
    """A row for each legal slice; one for each baseline, which gets a layout of its own; and one
    for the fastest size, where backfill could make a slow one the cheapest."""
    rows[Request.rounds_batch] = rows.blank(Training.global_batch) & ~rows.blank(Job.racks)
    rows.set({PlanTerms.baseline: "", Request.for_speed: 0.0, Request.job: 2 * rows.origin})
    rows[Request.even_batch] = 1
    row, size = legal_slices(rows)
    wanted = rows.blank(Job.slice)[row] | (size == rows[Job.slice][row])
    plans = as_requested(rows.take(row[wanted]), size[wanted])
    hurried = ~plans.blank(Goal.deadline_days) & plans.blank(GPUS) & (plans[Spares.backfill] > 0)
    parts = [plans, plans.take(hurried).set({Request.for_speed: 1.0})]
    racked = rows.take(~has_pool(rows))
    if racked.size:
        parts += _baselines(racked)
    every = join([part for part in parts if part.size])
    is_plan = every.blank(PlanTerms.baseline) & (every[Request.for_speed] == 0)
    every[Request.ranking] = np.where(is_plan, every.origin, np.nan)
    size = every[Job.slice]
    every[Request.is_baseline] = (size == 1) | (size == every[Hardware.nodes_per_domain])
    return every.set({Request.rivals: np.arange(every.size)})


def _baselines(rows: Rows) -> list[Rows]:
    fed_back, per_rack = ~rows.blank(Search.searched), rows[Hardware.nodes_per_domain]
    apart = fed_back | ~rows.blank(Job.slice)
    rows = without_searched(rows).set({Request.job: 2 * rows.origin + fed_back})

    def baseline(name: str, size: float | np.ndarray, needed: Bools) -> Rows:
        return as_requested(rows, size).set({PlanTerms.baseline: name}).take(needed)

    in_order = baseline("in_order", 1.0, rows[Scheduling.cluster].isin(BUSY))
    return [
        baseline("no_topology", 1.0, apart),
        baseline("full_racks", per_rack, apart | (job_nodes(rows) % per_rack > 0)),
        in_order.set({Scheduling.cluster: IDLE}),
    ]


def with_price_of_a_token(rows: Rows) -> Rows:
    step_s, net_gpus = rows[Cost.step_time_s], net_paid_gpus(rows)
    step_tokens = rows[Training.seq_len] * rows[Training.global_batch]
    tokens_per_s = step_tokens / step_s * kept_share(rows)
    gpu_hours = net_gpus * GIGA / (tokens_per_s * SECONDS_PER_HOUR)
    days = rows[Goal.tokens] / (tokens_per_s * SECONDS_PER_DAY)
    usd = days * (rows[Cost.total_usd_per_day] - rows[Cost.backfill_usd_per_day])
    low, high = rows[StepTime.step_time_low_s] / step_s, rows[StepTime.step_time_high_s] / step_s
    rows[Plan.useful_tokens_per_day] = tokens_per_s * SECONDS_PER_DAY
    rows[Plan.gpu_hours_per_billion_tokens] = gpu_hours
    rows[Plan.usd_per_billion_tokens] = gpu_hours * rows[Priced.usd_per_gpu_hour]
    rows[Plan.meets_limits] = ~(days > rows[Goal.deadline_days]) & ~(usd > rows[Goal.budget_usd])
    rows.set({Plan.days: days, Plan.days_low: days * low, Plan.days_high: days * high})
    rows.set({Plan.total_usd: usd, Plan.total_low_usd: usd * low, Plan.total_high_usd: usd * high})
    return rows.set({Plan.nodes: job_nodes(rows), PlanTerms.net_paid_gpus: net_gpus})
