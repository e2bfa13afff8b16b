"""Jobs that drop data-parallel replicas rather than wait for a repair.

A job of K slices in replicas of r runs on j = min(K, r floor(S / r)) of the fleet's S whole
slices; r = K is a rigid job. Its speed is taken to follow its size. The restarts that it needs to
grow back are left out: they cost under 0.1 point at the default rates.
"""

import numpy as np

from rackcost.formulas import checkpoints
from rackcost.formulas.arrays import Floats, take
from rackcost.formulas.checkpoints import TimeShares
from rackcost.formulas.fleet import Rack, fewest_slices, p_enough_slices
from rackcost.formulas.spares import per_state, total

_MOST_SIZES = 96  # more are taken in even steps, which moves kept work by under 1e-4


def running_sizes(
    rack: Rack, racks: Floats, slices: Floats, replica_slices: Floats
) -> tuple[Floats, Floats]:
    """For each row, the sizes j / K that the job runs at, and the share of the time at each.

    >>> from rackcost.formulas.fleet import example_rack
    >>> two = np.array([2.0])
    >>> [part.round(4).tolist() for part in running_sizes(example_rack(), two, two, two / 2)]
    [[[1.0, 0.5]], [[0.9896, 0.0104]]]
    """
    replicas = np.ceil(slices / replica_slices)
    lowest = np.clip(fewest_slices(rack, racks) // replica_slices, 1, replicas)
    stride = 2 * np.ceil(((replicas - lowest) / _MOST_SIZES - 1) / 2) + 1  # odd: it has a middle
    counts = np.ceil((replicas - lowest) / stride) + 1
    place = np.arange(counts.max())
    levels = per_state(replicas) - per_state(stride) * place
    row, column = np.nonzero((place < per_state(counts)) & (levels > 0))
    # A level stands for the counts of replicas that are nearest to it.
    least = np.maximum(levels[row, column] - (stride[row] - 1) / 2, 1) * replica_slices[row]
    at_least = np.zeros(levels.shape)
    at_least[row, column] = p_enough_slices(
        take(rack, row), racks[row], np.minimum(least, slices[row])
    )
    chances = np.diff(np.maximum.accumulate(at_least, axis=-1), prepend=0)
    return np.minimum(np.maximum(levels, 1) * per_state(replica_slices / slices), 1), chances


def kept_shares(
    sizes: Floats,
    chances: Floats,
    job_mtbf_s: Floats,
    interval_s: Floats,
    stall_s: Floats,
    lag_s: Floats,
    restart_s: Floats,
    wait_s: Floats,
) -> tuple[TimeShares, Floats]:
    """Where the whole job's time goes, and its mean size. Kept work is E[(j / K) G(M K / j)].

    A smaller job fails less often. The part of the job that is missing counts as restart.

    >>> shares, size = kept_shares(np.array([1, 0.5]), np.array([0.5, 0.5]), 1e12, 90, 10, 0, 0, 0)
    >>> round(float(shares.useful), 4), float(size)
    (0.675, 0.75)
    """
    interval, stall, lag, restart, wait = map(
        per_state, (interval_s, stall_s, lag_s, restart_s, wait_s)
    )
    mtbf = per_state(job_mtbf_s) / sizes
    shares = checkpoints.time_shares(interval, stall, lag, restart, wait, mtbf)
    kept = TimeShares(*(total(chances * sizes * share) for share in shares))
    size = np.minimum(total(chances * sizes), 1)
    return kept._replace(restart=kept.restart + (1 - size)), size
