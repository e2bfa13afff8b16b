"""For ``plan``: the slices and job sizes to try, each priced by ``cost`` with its best layout."""

import numpy as np

from rackcost.engine.filled import fill_and_list
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import STATUS, Rows, join
from rackcost.formulas.arrays import (
    GIGA,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    lowest_in_group,
    or_else,
    ragged_range,
)
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import with_fabric
from rackcost.network.placements import IN_ORDER, PACKED, Placement, whole
from rackcost.planning.columns import Cost, Job
from rackcost.planning.cost.calculator import CALCULATOR as COST
from rackcost.planning.objective import net_paid_gpus
from rackcost.planning.plan.columns import Goal, Plan, PlanTerms
from rackcost.planning.racks import (
    job_nodes,
    productive_slices,
    rack_gpus,
    running_share,
    slice_gpus,
)
from rackcost.reliability.checkpoint.columns import Goodput
from rackcost.reliability.columns import Rates
from rackcost.reliability.spares.columns import has_pool
from rackcost.training.columns import GPUS, Memory, Search, StepTime, Training
from rackcost.training.model_step import with_layout, without_searched
from rackcost.training.setup import default_batch

# A layout needs a GPU count with divisors, so rounder job sizes are tried beside the best one.
_ROUNDINGS = 2.0 ** np.arange(7, -1, -1)
_WORTH_A_SEARCH = 0.01  # a less round size must promise this much more capacity
_LEAST_CAPACITY = 0.85  # of the best size's; a better layout seldom makes up for more
_LEAST_GOODPUT = 0.001
_FEW_SLICES = 16  # up to here, every size is tried


def best_plans(rows: Rows) -> Rows:
    """For each scenario, the best row of each slice and of each baseline."""
    tried = _with_slices(rows)
    tried[PlanTerms.candidate] = np.arange(tried.size)
    tried = tried.branch(tried.blank(GPUS), _with_job_sizes, lambda given: given)
    trial = tried.trial()
    done = trial.attempt(_priced).with_blanks([*Plan, *StepTime, *Memory])
    done = done.with_origin(tried.origin[done.origin])
    done.context = rows.context  # the trial is over: later notes and refusals count
    fits, is_plan = done[Cost.fits] == 1, done.blank(PlanTerms.baseline)
    planless = ~np.isin(rows.origin, done.origin[fits & is_plan])

    def cause(origin: int) -> str:
        """Memory, if any plan got that far; else whatever stopped the first."""
        if (unfit := done.take((done.origin == origin) & is_plan)).size:
            return _shortfall(unfit)
        first = np.argmax(tried.origin == origin)
        part = next(part for part in trial.context.refused if first in part.origin)
        return str(part[STATUS][part.origin == first].at(0))

    causes = Labels.of(
        cause(at) if no else "" for at, no in zip(rows.origin, planless, strict=True)
    )
    rows.refuse(planless, "{cause}", cause=causes)
    # A plan that may run out of memory stands only where no other leaves the margin.
    is_tight = is_plan & (done[Memory.memory_is_tight] == 1)
    has_room = np.isin(done.origin, done.origin[fits & is_plan & ~is_tight])
    done = done.take(fits & ~(is_tight & has_room))
    keys = (done[Plan.meets_limits] == 0, done[Plan.gpu_hours_per_billion_tokens])
    return done.take(lowest_in_group(whole(done[PlanTerms.candidate]), *keys))


def _shortfall(unfit: Rows) -> str:
    nearest = unfit.take(np.argmin(unfit[StepTime.memory_shortfall_gib], keepdims=True))
    cause = nearest.sentences("{gpus} GPUs of {system} lack {memory_shortfall_gib:.1f} GiB each")
    enough = np.fmin.reduce(unfit[StepTime.gpus_to_fit])
    fix = f"{enough:.0f} GPUs would do" if enough > 0 else "leave more of the layout to the search"
    return f"no plan fits in memory: {cause.at(0)}; {fix}"


def _with_slices(rows: Rows) -> Rows:
    """A row for each legal slice size, and one for each baseline."""
    per_rack = rows[Hardware.nodes_per_domain]
    scenario, place = ragged_range(whole(np.where(rows.blank(Job.slice), per_rack, 1)))
    plans = rows.take(scenario).set({PlanTerms.baseline: ""})
    plans.fill({Job.slice: per_rack[scenario] - place})
    plans = plans.take(~(job_nodes(plans) % plans[Job.slice] > 0))  # as Slurm demands
    plans[Plan.placement] = plans.sentences("{slice}").where(has_pool(plans), PACKED)
    racked = without_searched(rows.take(~has_pool(rows)))  # a baseline gets its own layout
    if not racked.size:
        return plans
    requests = {
        "no_topology": (1.0, "1"),
        "in_order": (1.0, _in_order(racked)),
        "full_racks": (racked[Hardware.nodes_per_domain], racked.sentences("{nodes_per_domain}")),
    }
    baselines = [
        racked.copy().set({PlanTerms.baseline: name, Job.slice: size, Plan.placement: placement})
        for name, (size, placement) in requests.items()
    ]
    every = join([plans, *baselines])
    return every.set({Plan.placement: every[Plan.placement].where(every[Job.racks] == 1, PACKED)})


def _in_order(rows: Rows) -> Labels:
    """Racks filled in order. Once a node is missing, the racks end at odd places, which an odd
    number of nodes a rack stands for."""
    per_rack = rows[Hardware.nodes_per_domain]
    nodes = or_else(rows[GPUS] / rows[Hardware.gpus_per_node], rows[Job.racks] * per_rack)
    is_ragged = (nodes > per_rack) & ((1 - rows[Rates.unavailability]) ** nodes < 0.5)
    odd = rows.sentences("{odd}", odd=np.maximum(per_rack // 2 * 2 - 1, 1))
    return odd.where(~is_ragged, IN_ORDER)


def _with_job_sizes(rows: Rows) -> Rows:
    """Where only racks are given, a row for each promising job size."""
    best = productive_slices(rows)[:, None]
    rounded = np.floor(best / _ROUNDINGS) * _ROUNDINGS
    every = np.where(best < _FEW_SLICES, np.arange(_FEW_SLICES, 0.0, -1), 0)
    sizes = np.concatenate([rounded, every], axis=1)
    row, column = np.nonzero(sizes)
    capacity = np.zeros(sizes.shape)
    capacity[row, column] = sizes[row, column] * running_share(rows.take(row), sizes[row, column])
    rounder = np.maximum.accumulate(np.insert(capacity, 0, 0, axis=1), axis=1)[:, :-1]
    is_rounding = np.arange(sizes.shape[1]) < len(_ROUNDINGS)
    worthwhile = capacity >= _LEAST_CAPACITY * capacity.max(axis=1, keepdims=True)
    worthwhile &= capacity > rounder * (1 + _WORTH_A_SEARCH)
    promising = (sizes > 0) & np.where(
        best < _FEW_SLICES, ~is_rounding & (sizes <= best + 1), worthwhile
    )
    row, column = np.nonzero(promising)
    sized = rows.take(row)
    gpus = sizes[row, column] * slice_gpus(sized)
    # Every size gets the same whole sequences a GPU, so that none wins by how its batch divides.
    paid = sized[Job.racks] * rack_gpus(sized)
    batch = gpus * np.round(default_batch(sized, paid) / paid)
    return fill_and_list(sized, {GPUS: gpus, Training.global_batch: batch})


def _priced(rows: Rows) -> Rows:
    """The layout is tuned to the row's own placement, and then priced as if it had been given."""
    rows = rows.with_defaults([Placement.oversubscription]).set({Search.retune: 1.0})
    rows = COST.evaluate(with_layout(with_fabric(rows)).set({Search.retune: 0.0}))
    rows = rows.refuse(
        ~(rows[Goodput.goodput] >= _LEAST_GOODPUT),
        "a job of {gpus} GPUs fails every {job_mtbf_s:.0f} s and keeps almost none of its work: "
        "shorten --interval-s, --checkpoint-s or --restart-s, or use fewer GPUs",
    )
    step_s, net_gpus = rows[Cost.step_time_s], net_paid_gpus(rows)
    tokens_per_s = rows[Training.seq_len] * rows[Training.global_batch] / step_s
    tokens_per_s = tokens_per_s * rows[Goodput.goodput] * rows[Cost.running_share]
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
