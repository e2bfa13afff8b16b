"""For ``plan``: the slices and job sizes to try, each priced by ``cost`` with its best layout."""

from __future__ import annotations

import numpy as np

from rackcost.engine.filled import fill_and_list
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import (
    GIGA,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    Floats,
    lowest_in_group,
    ragged_range,
)
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import with_fabric
from rackcost.network.placements import IN_ORDER, OVERSUBSCRIPTION, PACKED, whole
from rackcost.planning.cost import calculator as cost
from rackcost.planning.cost.racks import productive_slices, running_share
from rackcost.reliability.spares.columns import has_pool
from rackcost.training.model_step import with_layout, without_searched
from rackcost.training.setup import default_batch

CHOICE = 0.0  # in the hidden column "habit", whose other values are these:
HABITS = {"no_topology": 1.0, "in_order": 2.0, "full_racks": 3.0}

# A layout needs a GPU count with divisors, so rounder job sizes are tried beside the best one.
_ROUNDINGS = 2.0 ** np.arange(7, -1, -1)
_WORTH_A_SEARCH = 0.01  # a less round size must promise this much more capacity
_LEAST_CAPACITY = 0.85  # of the best size's; a better layout seldom makes up for more
_LEAST_GOODPUT = 0.001
_FEW_SLICES = 16  # up to here, every size is tried


def best_plans(rows: Rows) -> Rows:
    """For each scenario, the best row of each slice and of each habit."""
    tried = _with_job_sizes(_with_slices(rows))
    done, reasons = _priced(tried)
    late, dear = done["days"] > done["deadline_days"], done["total_usd"] > done["budget_usd"]
    done.set(nodes=np.ceil(done["gpus"] / done["gpus_per_node"]), meets_limits=~late & ~dear)
    usable = done.take(done["fits"] == 1)
    planless = ~np.isin(rows.origin, usable.origin[usable["habit"] == CHOICE])
    causes = [""] * rows.size
    for at in np.flatnonzero(planless).tolist():
        unfit = done.take((done.origin == rows.origin[at]) & (done["habit"] == CHOICE))
        first = int(np.argmax(tried.origin == rows.origin[at]))
        causes[at] = _shortfall(unfit) if unfit.size else str(reasons.at(first))
    rows.refuse(planless, "{cause}", cause=Labels.of(causes))
    keys = (usable["meets_limits"] == 0, usable["gpu_hours_per_billion_tokens"])
    return usable.take(lowest_in_group(whole(usable["option"]), *keys))


def _shortfall(unfit: Rows) -> str:
    nearest = unfit.take(np.argmin(unfit["memory_shortfall_gib"], keepdims=True))
    enough = np.fmin.reduce(unfit["gpus_to_fit"])
    fix = (
        "leave more of the layout to the search"
        if np.isnan(enough)
        else f"{enough:.0f} GPUs would do"
    )
    cause = nearest.sentences("{gpus} GPUs of {system} lack {memory_shortfall_gib:.1f} GiB each")
    return f"no plan fits in memory: {cause.at(0)}; {fix}"


def _with_slices(rows: Rows) -> Rows:
    """A row for each legal slice size, and one for each habit."""
    per_rack = rows["nodes_per_domain"]
    scenario, place = ragged_range(np.where(rows.blank("slice"), per_rack, 1).astype(np.intp))
    choices = rows.take(scenario).set(habit=CHOICE)
    choices.fill(slice=per_rack[scenario] - place)
    nodes = np.ceil(choices["gpus"] / choices["gpus_per_node"])
    choices = choices.take(np.isnan(nodes) | (nodes % choices["slice"] == 0))  # as Slurm demands
    choices.set(placement=choices.sentences("{slice}").where(has_pool(choices), PACKED))
    racked = without_searched(rows.take(~has_pool(rows)))  # a habit gets its own layout
    if not racked.size:
        return choices
    habits = {
        "no_topology": (1.0, "1"),
        "in_order": (1.0, _in_order(racked)),
        "full_racks": (racked["nodes_per_domain"], racked.sentences("{nodes_per_domain}")),
    }
    copies = [
        racked.copy().set(habit=HABITS[name], slice=size, placement=placement)
        for name, (size, placement) in habits.items()
    ]
    every = join([choices, *copies])
    return every.set(placement=every.labels("placement").where(every["racks"] == 1, PACKED))


def _in_order(rows: Rows) -> Labels:
    """Racks filled in order. Once a node is missing, the racks end at odd places, which an odd
    number of nodes a rack stands for."""
    per_rack = rows["nodes_per_domain"]
    nodes = np.where(
        rows.blank("gpus"), rows["racks"] * per_rack, rows["gpus"] / rows["gpus_per_node"]
    )
    is_ragged = (nodes > per_rack) & ((1 - rows["unavailability"]) ** nodes < 0.5)
    odd = rows.set(odd_nodes=np.maximum(per_rack // 2 * 2 - 1, 1)).sentences("{odd_nodes}")
    return odd.where(~is_ragged, IN_ORDER)


def _with_job_sizes(rows: Rows) -> Rows:
    """Where only racks are given, a row for each promising job size. ``option`` numbers the rows
    that these are alternatives for."""
    rows.set(option=np.arange(rows.size))
    return rows.branch(rows.blank("gpus"), _sized, lambda given: given)


def _sized(rows: Rows) -> Rows:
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
    gpus = sizes[row, column] * sized["slice"] * sized["gpus_per_node"]
    # Every size gets the same whole sequences a GPU, so that none wins by how its batch divides.
    paid = sized["racks"] * sized["nodes_per_domain"] * sized["gpus_per_node"]
    batch = gpus * np.round(default_batch(sized, paid) / paid)
    return fill_and_list(sized, gpus=gpus, global_batch=batch)


def _priced(rows: Rows) -> tuple[Rows, Labels]:
    """The rows that can run, with ``cost``'s answers; and for each of ``rows``, why it cannot."""
    trial = rows.trial()
    done = trial.attempt(_with_best_layout_and_cost)
    reasons = [""] * rows.size
    for part in trial.context.refused:
        for at, reason in zip(part.origin.tolist(), part.labels("status").tolist(), strict=True):
            reasons[at] = str(reason)
    return Rows(rows.context, rows.origin[done.origin], done.columns), Labels.of(reasons)


def _with_best_layout_and_cost(rows: Rows) -> Rows:
    """The layout is tuned to the row's own placement, and then priced as if it had been given."""
    tuned = with_layout(with_fabric(rows.with_defaults([OVERSUBSCRIPTION]).set(retune=1.0)))
    return _with_token_price(cost.CALCULATOR.evaluate(tuned.set(retune=0.0)))


def _with_token_price(rows: Rows) -> Rows:
    """From the step and the ledger: useful tokens, and what is paid for them less backfill."""
    rows = rows.refuse(
        ~(rows["goodput"] >= _LEAST_GOODPUT),
        "a job of {gpus} GPUs fails every {job_mtbf_s:.0f} s and keeps almost none of its work: "
        "shorten --interval-s, --checkpoint-s or --restart-s, or use fewer GPUs",
    )
    tokens_per_s = rows["seq_len"] * rows["global_batch"] / rows["step_time_s"]
    tokens_per_s = tokens_per_s * rows["goodput"] * rows["running_share"]
    gpu_hours = net_paid_gpus(rows) * GIGA / (tokens_per_s * SECONDS_PER_HOUR)
    days = rows["tokens"] / (tokens_per_s * SECONDS_PER_DAY)
    total_usd = days * (rows["total_usd_per_day"] - rows["backfill_usd_per_day"])
    low, high = (rows[f"step_time_{end}_s"] / rows["step_time_s"] for end in ("low", "high"))
    return rows.set(
        useful_tokens_per_day=tokens_per_s * SECONDS_PER_DAY,
        gpu_hours_per_billion_tokens=gpu_hours,
        usd_per_billion_tokens=gpu_hours * rows["usd_per_gpu_hour"],
        days=days,
        days_low=days * low,
        days_high=days * high,
        total_usd=total_usd,
        total_low_usd=total_usd * low,
        total_high_usd=total_usd * high,
    )


def net_paid_gpus(rows: Rows) -> Floats:
    """The job with the idle and broken GPUs beside it, less what backfill wins back."""
    idle = rows["held_gpus"] * (1 + rows["idle_per_held"]) - rows["gpus"]
    return rows["gpus"] + idle * (1 - rows["backfill"]) + rows["held_gpus"] * rows["down_per_held"]
