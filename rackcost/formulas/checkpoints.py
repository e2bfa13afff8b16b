"""Checkpoints under exponential failures, exact however short the MTBF.

A job works for T, stops for S to save, and repeats. The save counts L later, once a background
write has finished; L is 0 for a synchronous save. A failure, which may strike at any of these
times, costs a wait W and a restart R, and the job goes on from its last whole save. M is the
job's MTBF. Sources: Daly, Future Generation Computer Systems 22 (2006); for L, Vaidya, IEEE
Transactions on Computers 46 (1997).
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import GIGA, Floats

STATE_BYTES_PER_PARAM = 14  # bf16 weights, an fp32 master copy, and Adam's two fp32 moments

_SERIES_BELOW = 1e-7  # of S / M; there Newton's steps lose digits, and the series is exact
_NEWTON_STEPS = 6


class TimeShares(NamedTuple):
    """Where a job's time goes. The four add up to 1."""

    useful: Floats
    checkpoint: Floats  # stops for the saves that were kept
    rework: Floats  # everything since the last whole save
    restart: Floats  # waiting and restarting


def write_s(params: Floats, storage_gb_s: Floats) -> Floats:
    """Time to write the training state: 14 bytes a parameter over the storage's rate.

    >>> write_s(70e9, 49)
    20.0
    """
    return params * STATE_BYTES_PER_PARAM / (storage_gb_s * GIGA)


def young_interval_s(stall_s: Floats, mtbf_s: Floats) -> Floats:
    """Young's first-order interval, sqrt(2 S M). Valid only while S is far below M.

    >>> float(young_interval_s(50, 10_000))
    1000.0
    """
    return np.sqrt(2 * stall_s * mtbf_s)


def best_interval_s(stall_s: Floats, mtbf_s: Floats) -> Floats:
    """The T with the highest goodput: M (1 + W0(-exp(-1 - S / M))), W0 being Lambert's function.

    y = (T + S) / M solves y + exp(-y) - 1 = S / M, and T = M (1 - exp(-y)). Neither R, W nor L
    moves it.

    >>> round(float(best_interval_s(60, 490 * 86400 / 2500)), 1)
    1385.8
    """
    cost = np.maximum(stall_s / mtbf_s, _SERIES_BELOW)
    cycle = np.sqrt(2 * cost) + cost
    for _ in range(_NEWTON_STEPS):
        cycle = cycle + (cycle + np.expm1(-cycle) - cost) / np.expm1(-cycle)
    young = young_interval_s(stall_s, mtbf_s) / mtbf_s
    series = young - young**2 / 3 + young**3 / 36
    return np.asarray(mtbf_s * np.where(cost > _SERIES_BELOW, -np.expm1(-cycle), series))


def time_shares(
    interval_s: Floats,
    stall_s: Floats,
    lag_s: Floats,
    restart_s: Floats,
    wait_s: Floats,
    mtbf_s: Floats,
) -> TimeShares:
    """Goodput = T / ((M + W) exp((R + L) / M) (exp((T + S) / M) - 1)), and the three losses.

    The k-th save after a failure counts if the next failure comes later than R + k (T + S) + L;
    the sum of those chances is geometric. Valid for T >= L, with no failures during the wait.

    >>> round(float(time_shares(1385.8, 60, 0, 600, 0, 490 * 86400 / 2500).useful), 5)
    0.8862
    """
    cycle = (interval_s + stall_s) / mtbf_s
    saves_per_failure = np.exp(-(restart_s + lag_s) / mtbf_s - cycle) / -np.expm1(-cycle)
    period_s = mtbf_s + wait_s
    useful = np.minimum(saves_per_failure * interval_s / period_s, 1)
    checkpoint = saves_per_failure * stall_s / period_s
    running = mtbf_s * np.exp(-restart_s / mtbf_s) / period_s
    restart = (wait_s - mtbf_s * np.expm1(-restart_s / mtbf_s)) / period_s
    return TimeShares(useful, checkpoint, np.maximum(running - useful - checkpoint, 0), restart)


def p_all_up(nodes: Floats, unavailability: Floats) -> Floats:
    """Share of the time in which a job with no spares can run at all: (1 - u)^n.

    >>> round(float(p_all_up(18, 0.02)), 6)
    0.695135
    """
    return np.exp(nodes * np.log1p(-unavailability))
