"""Counting over spells of time, as a history of jobs needs. All of it is exact.

A spell lasts from its start up to its end, in whole seconds from the window's start.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats, Ints, ragged_range, take

_AT_ONCE = 500_000  # spells of single nodes in memory together


class Spells(NamedTuple):
    """In each, ``nodes`` nodes from number ``first`` on are taken."""

    first: Ints
    nodes: Ints
    start: Ints
    end: Ints


class Steps(NamedTuple):
    """Changes in the number of nodes that are taken, by rack and then by time."""

    rack: Ints
    time: Ints
    change: Ints


def union(key: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints, Ints]:
    """For each key, the spells in which any of its own lasts.

    >>> [a.tolist() for a in union(np.array([0, 0, 1]), np.array([0, 3, 4]), np.array([5, 9, 6]))]
    [[0, 1], [0, 4], [9, 6]]
    """
    if not len(key):
        return key, start, end
    span = int(end.max()) + 1
    lift = key.astype(np.int64) * span  # so that one sort serves all keys
    opens, closes = np.sort(start + lift), np.sort(end + lift)
    is_first = np.append(True, opens[1:] > closes[:-1])
    key, start = np.divmod(opens[is_first], span)
    return key, start, closes[np.roll(is_first, -1)] % span


def batches(sizes: Ints) -> Iterator[tuple[int, int]]:
    """Runs of neighbouring items, each with few enough in all to be held at once."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _AT_ONCE)) + 1
    bounds = [0, *cuts.tolist(), len(sizes)]
    return pairwise(bounds)


def taken(runs: Spells, outages: Spells, rack_of: Ints) -> tuple[float, Spells, Steps]:
    """Node-seconds with a job, the parts of outages in which one ran, and when nodes were taken.

    A node that jobs share counts once. ``outages`` are of one node each, and do not overlap.

    >>> runs, outages = Spells(*np.array([[0, 0], [2, 1], [0, 2], [4, 6]])), [[1], [1], [3], [9]]
    >>> busy_s, both, _ = taken(runs, Spells(*np.array(outages)), np.zeros(2, int))
    >>> busy_s, np.ravel(both).tolist()
    (10.0, [1, 1, 3, 4])
    """
    nodes, stop = len(rack_of), runs.first + runs.nodes
    on_node = np.bincount(runs.first, minlength=nodes + 1) - np.bincount(stop, minlength=nodes + 1)
    busy_s, overlaps, steps = 0.0, [], []
    for low, high in batches(np.cumsum(on_node)[:-1]):
        near = np.flatnonzero((runs.first < high) & (stop > low))
        first = np.maximum(runs.first[near], low)
        run, place = ragged_range(np.minimum(stop[near], high) - first)
        busy = union(first[run] + place, runs.start[near][run], runs.end[near][run])
        busy_s += float((busy[2] - busy[1]).sum())
        down = take(outages, (outages.first >= low) & (outages.first < high))
        overlaps.append(_overlaps(*busy, down))
        node, start, end = union(*map(np.append, busy, (down.first, down.start, down.end)))
        change = np.repeat([1, -1], len(node))
        steps.append(_summed(Steps(np.tile(rack_of[node], 2), np.append(start, end), change)))
    both = Spells(*map(np.concatenate, zip(*overlaps, strict=True)))
    return busy_s, both, Steps(*map(np.concatenate, zip(*steps, strict=True)))


def _overlaps(node: Ints, start: Ints, end: Ints, down: Spells) -> Spells:
    """The first three are a ``union``, and so in order."""
    span = max(int(end.max(initial=0)), int(down.end.max(initial=0))) + 1
    low = np.searchsorted(node * span + end, down.first * span + down.start, "right")
    high = np.searchsorted(node * span + start, down.first * span + down.end)
    outage, place = ragged_range(np.maximum(high - low, 0))
    busy, down = low[outage] + place, take(down, outage)
    return down._replace(
        start=np.maximum(down.start, start[busy]), end=np.minimum(down.end, end[busy])
    )


def _summed(steps: Steps) -> Steps:
    """One step for each rack and time. They are many, so they are kept in 32 bits."""
    span = int(steps.time.max(initial=0)) + 1
    keys, place = np.unique(steps.rack.astype(np.int64) * span + steps.time, return_inverse=True)
    change = np.bincount(place, steps.change)
    parts = (*np.divmod(keys[change != 0], span), change[change != 0])
    return Steps(*(part.astype(np.int32) for part in parts))


class FreeSlices:
    """Whole slices of idle nodes, between each two of ``edges``, which hold the steps' times."""

    def __init__(self, steps: Steps, rack_nodes: Ints, edges: Ints) -> None:
        place = np.searchsorted(edges, steps.time)
        order = np.argsort(steps.rack.astype(np.int64) * len(edges) + place, kind="stable")
        change = steps.change[order]
        # Every spell ends, so the running sum is back at 0 where the next rack begins.
        self._after = (rack_nodes[steps.rack[order]] - np.cumsum(change)).astype(np.int32)
        self._before = self._after + change
        self._place = place[order]
        self._rack_nodes, self._edges = rack_nodes, len(edges)

    def of(self, slice_nodes: int) -> Ints:
        """The sum over racks of floor(idle nodes / slice).

        >>> steps = Steps(*np.array([[0, 0], [2, 5], [3, -3]]))
        >>> FreeSlices(steps, np.array([18, 18]), np.array([0, 2, 5, 9])).of(16).tolist()
        [2, 1, 2]
        """
        gained = self._after // slice_nodes - self._before // slice_nodes
        since_start = np.cumsum(np.bincount(self._place, gained, self._edges))[:-1]
        return np.asarray(since_start + (self._rack_nodes // slice_nodes).sum(), np.int32)


def by_period(start: Floats, end: Floats, rate: Floats, edges: Floats) -> Floats:
    """The sum of rate x seconds in each period, for spells that lie within the edges.

    >>> by_period(np.array([1.0]), np.array([25.0]), np.array([2.0]), np.arange(0, 31.0, 10))
    array([18., 20., 10.])
    """
    periods = len(edges) - 1
    time, change = np.append(start, end), np.append(rate, -rate)
    period = np.minimum(np.searchsorted(edges, time, "right") - 1, periods - 1)
    carried = np.append(0, np.cumsum(np.bincount(period, change, periods))[:-1])
    within = np.bincount(period, change * (edges[period + 1] - time), periods)
    total: Floats = np.round(carried * np.diff(edges) + within, 4)  # the rates cancel
    return np.maximum(total, 0)


def racks_needed(job_nodes: Floats, rack_nodes: Ints) -> Ints:
    """The fewest racks that hold a job: the largest ones, with every node up.

    >>> racks_needed(np.array([18, 19, 35]), np.array([16, 18, 16])).tolist()
    [1, 2, 3]
    """
    return np.searchsorted(np.cumsum(np.sort(rack_nodes)[::-1]), job_nodes) + 1
