"""A day's dollars, split into seven parts that add up to what is paid. These are definitions."""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats
from rackcost.formulas.checkpoints import TimeShares


class Ledger(NamedTuple):
    """In GPUs, which a price turns into dollars. The first five are the job's own."""

    useful: Floats
    placement_tax: Floats
    checkpoint: Floats
    rework: Floats
    restart: Floats
    idle: Floats
    down: Floats


def held_gpus(gpus: Floats, slice_gpus: Floats) -> Floats:
    """A job's GPUs, rounded up to whole slices.

    >>> float(held_gpus(200, 64))
    256.0
    """
    return np.ceil(gpus / slice_gpus) * slice_gpus


def split_gpus(
    gpus: Floats,
    loss: Floats,
    shares: TimeShares,
    held: Floats,
    idle_per_usable: Floats,
    down_per_usable: Floats,
) -> Ledger:
    """The tax is job x loss; the rest of the job divides as its time does. Each GPU that the job
    holds brings its share of the fleet's idle and broken ones, and the rounding is idle too.

    >>> split_gpus(100, 0.5, TimeShares(0.5, 0.25, 0.125, 0.125), 128, 0.25, 0.125)[:]
    (25.0, 50.0, 12.5, 6.25, 6.25, 60.0, 16.0)
    """
    placed = gpus * (1 - loss)
    return Ledger(
        useful=placed * shares.useful,
        placement_tax=gpus * loss,
        checkpoint=placed * shares.checkpoint,
        rework=placed * shares.rework,
        restart=placed * shares.restart,
        idle=held * idle_per_usable + (held - gpus),
        down=held * down_per_usable,
    )


def with_waits(shares: TimeShares, running_share: Floats) -> TimeShares:
    """The job's time when it has enough slices for only part of it. The wait counts as restart.

    >>> with_waits(TimeShares(0.5, 0.25, 0.125, 0.125), 0.5)[:]
    (0.25, 0.125, 0.0625, 0.5625)
    """
    running = TimeShares(*(share * running_share for share in shares))
    return running._replace(restart=running.restart + (1 - running_share))
