"""Free nodes that form no whole slice: counted in known racks, or expected from a job mix.

A rack of n nodes holds floor(n / s) slices of s nodes, and n mod s spares.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import HOURS_PER_DAY, Bools, Floats, Ints, or_else

DAYS_PER_WEEK = 7.0


class Split(NamedTuple):
    """Free nodes = slice x ``slices`` + ``spare_nodes`` + ``stranded_nodes``."""

    slices: Floats
    spare_nodes: Floats
    stranded_nodes: Floats


class Footprint(NamedTuple):
    """What a job mix takes when it is packed, for each node's worth of work."""

    segment_racks: Floats  # racks of slices, for jobs of a slice or more
    shared_racks: Floats  # further racks, for the smaller jobs
    filler_nodes: Floats  # nodes of jobs that fit on a rack's spares
    variance: Floats  # of the nodes held by jobs that can share a rack


class Packed(NamedTuple):
    """A packed cluster's split, and the terms that led to it."""

    split: Split
    slices_per_rack: Floats
    segment_racks: Floats
    shared_racks: Floats
    taken_racks: Floats
    spares_beside_free: Floats
    spares_beside_jobs: Floats
    leftover_nodes: Floats  # free, but in no slice


def split_free_nodes(free: Ints, spares: Ints, runs_slice: Bools, slice_nodes: int) -> Split:
    """Each rack's free nodes as slices, spares and stranded nodes. A definition.

    ``spares`` are those that failures have left the rack. They stand by only where there is a
    slice to stand by for: a free one, or one that a job runs on.

    >>> split = split_free_nodes(np.array([18, 11, 2]), 2, np.array([False, False, True]), 16)
    >>> [part.tolist() for part in split]
    [[1.0, 0.0, 0.0], [2.0, 0.0, 2.0], [0.0, 11.0, 0.0]]
    """
    slices, left_over = np.divmod(free, slice_nodes)
    spare_nodes = np.where((slices > 0) | runs_slice, np.minimum(left_over, spares), 0)
    return Split(slices * 1.0, spare_nodes * 1.0, (left_over - spare_nodes) * 1.0)


def blind_split(rack_nodes: int, slice_nodes: int, occupancy: Floats) -> Split:
    """The expected split of one rack whose nodes are busy independently.

    E[split(free)], where free ~ Binomial(n, 1 - occupancy). It is the limit of a scheduler that
    ignores racks, once jobs have come and gone for long enough to mix the nodes.

    >>> blind_split(2, 2, np.array([0.5])).slices.round(6).tolist()
    [0.25]
    """
    free = np.arange(rack_nodes + 1)
    log_factorial = np.cumsum(np.log(np.maximum(free, 1)))
    log_ways = log_factorial[-1] - log_factorial - log_factorial[::-1]
    busy = occupancy[:, None]
    chance = np.exp(log_ways + _log_power(1 - busy, free) + _log_power(busy, rack_nodes - free))
    each = split_free_nodes(free, np.array(rack_nodes % slice_nodes), np.array(False), slice_nodes)
    return Split(*((chance * part).sum(axis=1) for part in each))


def _log_power(base: Floats, exponent: Ints) -> Floats:
    """log(base ^ exponent), where 0 ^ 0 is 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(exponent == 0, 0.0, exponent * np.log(base))


def footprint(job_nodes: Ints, work_share: Floats, rack_nodes: int, slice_nodes: int) -> Footprint:
    """The racks that a mix of jobs needs, for each node's worth of work.

    A job of k >= s nodes takes ceil(k / s) slices, as Slurm's --segment requires. A smaller one
    stays in one rack, on the spares where it fits. Cut every rack into cells of t nodes: such a
    job covers at least floor(k / t) of them, so the small jobs need at least
    (sum of floor(k / t) - segment racks x floor(spares / t)) / floor(n / t) racks, for every t.
    The highest of these bounds is used: a dual feasible function, in the terms of bin packing.

    Jobs of 12 nodes take a rack each; jobs of 32 take two:

    >>> taken = footprint(np.array([12, 32]), np.array([0.5, 0.5]), 18, 16)
    >>> round(1 / float(taken.shared_racks), 6), round(1 / float(taken.segment_racks), 6)
    (24.0, 32.0)
    """
    slices_a_rack, spares = divmod(rack_nodes, slice_nodes)
    jobs = work_share / job_nodes
    small_jobs = np.where(job_nodes < slice_nodes, jobs, 0.0)
    segment_racks = (jobs - small_jobs) @ np.ceil(job_nodes / slice_nodes) / slices_a_rack
    cell = np.arange(1, slice_nodes + 1)
    cells_needed = (job_nodes // cell[:, None]) @ small_jobs - segment_racks * (spares // cell)
    return Footprint(
        segment_racks,
        np.maximum(cells_needed / (rack_nodes // cell), 0).max(),
        small_jobs @ np.where(job_nodes <= spares, job_nodes, 0),
        small_jobs @ np.where(2 * job_nodes <= rack_nodes, job_nodes**2, 0),
    )


def churn_slices(variance: Floats, rack_nodes: Floats) -> Floats:
    """Slices lost to the holes that small jobs leave when they end: sigma / n.

    With Poisson arrivals, the nodes that small jobs hold swing by sigma = sqrt(sum of jobs x k^2),
    the root of ``variance``, and the racks opened at a peak empty only slowly. The factor of 1
    comes from simulation.

    >>> float(churn_slices(1296.0, 18.0))
    2.0
    """
    return np.sqrt(variance) / rack_nodes


def packed_split(
    racks: Floats,
    rack_nodes: Floats,
    slice_nodes: Floats,
    occupancy: Floats,
    taken: Footprint,
    holes: Floats | float,
) -> Packed:
    """The expected split of a cluster whose scheduler puts each job in the fullest rack that fits.

    slices = floor(n / s) x (racks - work x racks for each node of work) - ``holes``, the slices
    lost to churn. It treats jobs as a fluid, so it needs many more racks than a job takes.

    >>> taken = footprint(np.array([16]), np.array([1.0]), 18, 16)
    >>> [float(part) for part in packed_split(9.0, 18.0, 16.0, 32 / 162, taken, 0.0).split]
    [7.0, 18.0, 0.0]
    """
    slices_a_rack, spares = np.divmod(rack_nodes, slice_nodes)
    work = racks * rack_nodes * occupancy
    taken_racks = work * (taken.segment_racks + taken.shared_racks)
    slices = np.maximum(slices_a_rack * (racks - taken_racks) - holes, 0)
    left_over = np.maximum(racks * rack_nodes - work - slices * slice_nodes, 0)
    beside_free = slices / slices_a_rack * spares
    beside_jobs = work * np.maximum(taken.segment_racks * spares - taken.filler_nodes, 0)
    spare_nodes = np.minimum(beside_jobs + beside_free, left_over)
    split = Split(slices, spare_nodes, left_over - spare_nodes)
    racks_of_jobs = (work * taken.segment_racks, work * taken.shared_racks, taken_racks)
    return Packed(split, slices_a_rack, *racks_of_jobs, beside_free, beside_jobs, left_over)


def slices_for(job_nodes: Ints, slice_nodes: Floats | int) -> Floats:
    """The slices that a job of k nodes wants: ceil(k / s), and none if it is smaller than one.

    >>> slices_for(np.array([15, 16, 20]), 16).tolist()
    [0.0, 1.0, 2.0]
    """
    return np.where(job_nodes < slice_nodes, 0.0, np.ceil(job_nodes / slice_nodes))


def wanted_nodes(
    stranded_nodes: Floats, wanted_slices: Floats, free_slices: Floats, slice_nodes: Floats
) -> Floats:
    """Stranded nodes that waiting jobs would use: min(stranded, s x (wanted - free slices)).

    The others would be idle however they lay. With a mean for the free slices, it is a little low
    where that mean is near the wanted slices.

    >>> wanted_nodes(40.0, np.array([1, 3, 9]), 2.0, 16.0).tolist()
    [0.0, 16.0, 40.0]
    """
    return np.minimum(stranded_nodes, slice_nodes * np.maximum(wanted_slices - free_slices, 0))


def lost_work_s(elapsed_s: Floats, checkpoint_age_s: Floats, interval_s: Floats) -> Floats:
    """Work that a preempted job must do again. Unknown inputs are NaN.

    The checkpoint's age if it is known. Else half the interval, which is the mean age, once the
    job has run for a whole one. Else all that it has done: an interval of 0 never saves.

    >>> lost_work_s(np.array([9000, 90, 9000]), np.nan, np.array([3600, 3600, 0])).tolist()
    [1800.0, 90.0, 9000.0]
    """
    has_saved = (interval_s > 0) & ~(elapsed_s < interval_s)
    expected = np.where(has_saved, interval_s / 2, elapsed_s)
    return or_else(checkpoint_age_s, expected)


def regained_hours_per_day(wait_hours: Floats, events_per_week: Floats) -> Floats:
    """Hours a day of waiting that a policy of preemption saves: events x wait, and at most 24.

    An unknown wait (NaN) is taken to last until the next event.

    >>> regained_hours_per_day(np.array([3.0, 100.0]), np.array([14.0, 14.0])).tolist()
    [6.0, 24.0]
    """
    saved = np.fmin(wait_hours * events_per_week / DAYS_PER_WEEK, HOURS_PER_DAY)
    return np.where(events_per_week == 0, 0.0, saved)
