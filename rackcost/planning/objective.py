"""The one objective: what is paid for a useful token. All advice on segments comes from here.

    (paid GPUs - backfill) / (speed x goodput x running share)

Paid GPUs include the idle, rounded-up and broken ones. Asking for no segment is slice 1.
"""

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, Ints, lowest_in_group, or_else
from rackcost.planning.columns import PREDICTED, Cost, Job, LedgerTerms
from rackcost.reliability.checkpoint.columns import Goodput
from rackcost.reliability.spares.columns import Spares, SpareTerms
from rackcost.training.columns import GPUS, StepFacts, StepTime

LEAST_EXTRAPOLATION_ERROR = 1.25  # a judgement, for a band that is narrower
NEAR_BEST = 0.01  # without a model, the price that a larger slice is worth for its speed
TIE = 0.001  # prices that are nearer than this print alike
_DECIMALS = 10  # so that equal prices tie exactly, and the smaller slice wins
_NO_SAVING = 1e-9  # rounding


def net_paid_gpus(rows: Rows) -> Floats:
    """The job with the idle and broken GPUs beside it, less what backfill wins back."""
    gpus, held = rows[GPUS], rows[LedgerTerms.held_gpus]
    idle = held * (1 + rows[LedgerTerms.idle_per_held]) - gpus
    net = gpus + idle * (1 - rows[Spares.backfill]) + held * rows[LedgerTerms.down_per_held]
    return np.round(net, _DECIMALS)


def kept_share(rows: Rows) -> Floats:
    """Of the work that the job would do if it never stopped."""
    return rows[Goodput.goodput] * np.round(rows[Cost.running_share], _DECIMALS)


def paid_per_usable_gpu(rows: Rows) -> Floats:
    """In a large fleet, where speed and goodput are the same in every slice."""
    return (1 - rows[SpareTerms.idle_fraction] * rows[Spares.backfill]) / rows[Cost.usable_fraction]


def paid_per_step(rows: Rows) -> Floats:
    """Net GPU-seconds for a step that is kept. Without a step time, the packed one counts as 1."""
    predicted = rows[Cost.loss_source].isin(PREDICTED)
    seconds = np.where(predicted, rows[Cost.step_time_s], 1 / (1 - rows[Job.throughput_loss]))
    return net_paid_gpus(rows) * seconds / kept_share(rows)


def saving(now: Floats, then: Floats) -> Floats:
    """The share of the bill that is saved on the same useful work; never negative.

    >>> saving(np.array([4.0, 4.0]), np.array([3.0, 5.0])).tolist()
    [0.25, 0.0]
    """
    share = 1 - then / now
    return np.where(share > _NO_SAVING, share, 0.0)


def extrapolation_error(rows: Rows) -> Floats:
    """The factor by which a layout must win if no run has measured its links; else 1."""
    band = rows[StepTime.step_time_high_s] / rows[StepTime.step_time_s]
    error = np.fmax(band, LEAST_EXTRAPOLATION_ERROR)
    return np.where(rows[StepFacts.extrapolated_links] == 1, error, 1.0)


def winners(group: Ints, price: Floats, error: Floats, *first: Bools) -> Ints:
    """For each group, the cheapest row. One that rests on extrapolation must beat the others by
    its ``error``, or the cheapest of those wins. Rows flagged in ``first`` lose to all the rest.

    >>> price, error = np.array([9.0, 10, 5, 10]), np.array([1.2, 1, 1.2, 1])
    >>> winners(np.array([0, 0, 1, 1]), price, error).tolist()
    [1, 2]
    """
    cheapest = lowest_in_group(group, *first, price)
    measured = lowest_in_group(group, *first, error > 1, price)
    is_clear = (error[measured] > 1) | (price[cheapest] * error[cheapest] < price[measured])
    return np.where(is_clear, cheapest, measured)


def winners_without_a_model(group: Ints, price: Floats, slice_nodes: Floats) -> Ints:
    """Every slice that holds the job's groups is taken to be as fast as the others. A smaller one
    can only be slower, so it must be more than ``NEAR_BEST`` cheaper to win.

    >>> racks, sizes = np.array([[130, 131, 5, 6.0], [8, 16, 8, 16]])
    >>> winners_without_a_model(np.array([0, 0, 1, 1]), racks, sizes).tolist()
    [1, 2]
    """
    price = or_else(price, np.inf)
    least = price[lowest_in_group(group, price)][np.unique(group, return_inverse=True)[1]]
    return lowest_in_group(group, price * (1 - NEAR_BEST) > least, -slice_nodes)
