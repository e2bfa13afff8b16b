"""Choosing what a row leaves out: mode, layout and batch, for a target or along the frontier."""

from __future__ import annotations

import numpy as np

from rackcost.estimates.rows import Rows
from rackcost.estimates.serve_layouts import (
    LARGEST_RANK_BATCH,
    candidates,
    most_requests,
    once_each,
)
from rackcost.estimates.serve_point import operate, pools, too_late, too_slow
from rackcost.estimates.serve_replica import MODES, replica_of, usable_bytes
from rackcost.formulas import serving_fleet
from rackcost.formulas.arrays import Bools, Floats, Ints, lowest_in_group, ragged_range, take
from rackcost.formulas.serving_memory import memory_bytes
from rackcost.formulas.serving_pass import Replica
from rackcost.scenarios.labels import Labels

_FRONTIER_BATCHES = np.unique(np.round(2 ** np.arange(0, np.log2(LARGEST_RANK_BATCH) + 0.1, 0.25)))


def wants_frontier(rows: Rows) -> Bools:
    return rows.blank("batch") & rows.blank("min_tokens_per_s_per_user")


def search(rows: Rows) -> Rows:
    """The cheapest point of each row, or its frontier. Origins are row numbers of ``rows``.

    A row that nothing satisfies gets its nearest miss, for the refusal to quote, and a row whose
    pins admit no layout gets no answer. Beside the choices, the answers have memory_bytes,
    tokens_per_s_per_user and ttft_s.
    """
    return once_each(rows, _search)


def _search(rows: Rows) -> Rows:
    each = _in_each_mode(candidates(rows))
    if not each.size:
        return each
    each, replica = _with_batches(each.set(frontier=wants_frontier(each)))
    on_frontier = each["frontier"] == 1
    batch = each["batch"]
    point = operate(each, replica, batch)
    needed = memory_bytes(replica.work, replica.layout, np.ceil(batch / each["attention_dp"]))
    speed, throughput = point.tokens_per_s_per_user, point.output_tokens_per_s_per_gpu
    each.set(memory_bytes=needed, tokens_per_s_per_user=speed, ttft_s=point.ttft_s)
    misses = (
        np.where(needed > usable_bytes(each), needed, 0),
        np.where(too_late(each, point.ttft_s), point.ttft_s, 0),
        np.where(too_slow(each, speed), 1 / speed, 0),
    )
    racks = np.zeros(each.size)
    if (buys := ~each.blank("requests_per_s") & ~on_frontier).any():
        needs = serving_fleet.racks_needed(*pools(each, replica, point, each["requests_per_s"]))
        racks[buys] = needs[buys]
    best = lowest_in_group(each.origin, *misses, racks, -throughput)
    on_offer = np.flatnonzero(on_frontier & (sum(misses) == 0))
    frontier = on_offer[pareto(each.origin[on_offer], speed[on_offer], throughput[on_offer])]
    chosen = np.concatenate([best[~np.isin(each.origin[best], each.origin[frontier])], frontier])
    return each.take(chosen[np.lexsort((speed[chosen], each.origin[chosen]))])


def pareto(group: Ints, speed: Floats, throughput: Floats) -> Ints:
    """The rows that no other of their group beats in both speed and throughput.

    >>> pareto(np.zeros(3, int), np.array([9.0, 5.0, 2.0]), np.array([4.0, 3.0, 8.0])).tolist()
    [0, 2]
    """
    order = np.lexsort((-throughput, -speed, group))
    rank = np.unique(throughput, return_inverse=True)[1]
    record = np.maximum.accumulate((group * len(group) + rank)[order])
    return order[np.diff(record, prepend=-1) > 0]


def _in_each_mode(rows: Rows) -> Rows:
    free = rows.blank("mode")
    row, position = ragged_range(np.where(free, len(MODES), 1))
    each = rows.take(row)
    return each.set(mode=each.labels("mode").where(free[row], Labels(position, MODES)))


def _with_batches(rows: Rows) -> tuple[Rows, Replica]:
    """The batches to try: the given one, the largest that meets the targets, or a ladder."""
    most, replica = most_requests(rows), replica_of(rows)
    limited = rows.blank("batch") & ~(
        rows.blank("min_tokens_per_s_per_user") & rows.blank("max_ttft_s")
    )
    if limited.any():
        most[limited] = _bisect(rows.take(limited), take(replica, limited), most[limited])
    rungs = np.where(wants_frontier(rows), np.searchsorted(_FRONTIER_BATCHES, most) + 1, 1)
    row, position = ragged_range(rungs)
    requests = np.where(position == rungs[row] - 1, most[row], _FRONTIER_BATCHES[position])
    each = rows.take(row)
    batch = np.where(each.blank("batch"), requests * each["attention_dp"], each["batch"])
    return each.set(batch=batch), take(replica, row)


def _bisect(rows: Rows, replica: Replica, most: Floats) -> Floats:
    """The most requests a rank, up to ``most``, that meet the targets; 1 if none do."""
    low, high = np.ones(rows.size), most
    while (low < high).any():
        middle = np.ceil((low + high) / 2)
        point = operate(rows, replica, middle * replica.layout.attention_dp)
        misses = too_slow(rows, point.tokens_per_s_per_user) | too_late(rows, point.ttft_s)
        low, high = (
            np.where(misses, low, middle),
            np.where(misses, np.maximum(middle - 1, low), high),
        )
    return low
