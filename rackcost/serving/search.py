"""Choosing what a row leaves out: mode, layout and batch, for a target or along the frontier."""

from __future__ import annotations

import numpy as np

from rackcost.engine.distinct import map_distinct_rows
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, Ints, lowest_in_group, ragged_range, take
from rackcost.formulas.serving_fleet import whole_replicas
from rackcost.formulas.serving_memory import memory_bytes
from rackcost.formulas.serving_pass import Replica
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.serving.columns import (
    AGGREGATED,
    MIN_SPEED,
    MODE_AND_CHOSEN,
    MODES,
    RATE,
    SPEED,
    Cheapest,
    Choice,
    Demand,
    Internal,
    Target,
)
from rackcost.serving.first_token import floor_lateness, has_load_target
from rackcost.serving.fleet import prefill_queue, purchase
from rackcost.serving.layouts import LARGEST_RANK_BATCH, candidates, most_requests
from rackcost.serving.operating_point import Point, operating_point, prompt_s, too_slow
from rackcost.serving.replica import replica_of, usable_bytes

_FRONTIER_BATCHES = np.unique(np.round(2 ** np.arange(0, np.log2(LARGEST_RANK_BATCH) + 0.1, 0.25)))
_LADDER = Column("count", "Which layout and mode a batch belongs to.", name="ladder")


def wants_frontier(rows: Rows) -> Bools:
    return rows.blank(Choice.batch) & rows.blank(MIN_SPEED)


def search(rows: Rows) -> Rows:
    """The cheapest point of each row, or its frontier. Origins are row numbers of ``rows``.

    A row that nothing satisfies gets its nearest miss, for the refusal to quote, and a row whose
    pins admit no layout gets no answer. Beside the choices, the answers have their speed, what
    ``Internal`` says of a candidate, and ``Cheapest``.
    """
    return map_distinct_rows(rows, _search)


def _search(rows: Rows) -> Rows:
    each = _in_each_mode(candidates(rows))
    if not each.size:
        return each
    each, replica = _with_batches(each.set({Internal.on_frontier: wants_frontier(each)}))
    on_frontier = each[Internal.on_frontier] == 1
    point, misses = _tried(each, replica)
    speed, throughput = point.tokens_per_s_per_user, point.output_tokens_per_s_per_gpu
    racks = np.zeros(each.size)
    if not on_frontier.all():
        racks = np.where(on_frontier, 0, purchase(each, replica, point).racks)
    cheapest = lowest_in_group(each.origin, *misses, racks, -throughput)
    most_tokens = lowest_in_group(each.origin, *misses, -throughput)
    best = np.where(each.blank(Demand.requests_per_s)[cheapest], most_tokens, cheapest)
    on_offer = np.flatnonzero(on_frontier & (sum(misses) == 0))
    frontier = on_offer[pareto(each.origin[on_offer], speed[on_offer], throughput[on_offer])]
    chosen = np.concatenate([best[~np.isin(each.origin[best], each.origin[frontier])], frontier])
    answers = each.take(chosen[np.lexsort((speed[chosen], each.origin[chosen]))])
    buy = cheapest[np.searchsorted(each.origin[cheapest], answers.origin)]
    return answers.set({to: each[c][buy] for to, c in zip(Cheapest, MODE_AND_CHOSEN, strict=True)})


def whole_frontier(rows: Rows) -> Rows:
    """The frontier at every batch, slowest first, where ``search`` climbs a ladder of batches.

    A batch between two rungs is no faster than the lower and gives no more than the upper, so
    only the gaps whose corner no rung beats are filled in.
    """
    layouts = _in_each_mode(candidates(rows))
    rungs, replica = _with_batches(layouts.set({_LADDER: np.arange(layouts.size)}))
    point, misses = _tried(rungs, replica)
    is_top = np.diff(rungs[_LADDER], append=-1) != 0
    lower = np.flatnonzero(sum(misses) == 0)
    upper = np.where(is_top[lower], lower, lower + 1)
    speed, throughput = point.tokens_per_s_per_user, point.output_tokens_per_s_per_gpu
    twice, corners = np.r_[lower, lower], np.arange(len(lower))
    unbeaten = pareto(rungs.origin[twice], speed[twice], throughput[np.r_[upper, lower]], corners)
    gaps = unbeaten[unbeaten < len(lower)]
    requests = rungs[Choice.batch] / rungs[Choice.attention_dp]
    gap, step = ragged_range(np.maximum(requests[upper] - requests[lower], 1)[gaps].astype(np.intp))
    start = lower[gaps][gap]
    each = rungs.take(start)
    each[Choice.batch] = each[Choice.batch] + step * each[Choice.attention_dp]
    point = operating_point(each, take(replica, start), each[Choice.batch])
    speed, throughput = point.tokens_per_s_per_user, point.output_tokens_per_s_per_gpu
    each[SPEED] = speed
    each[RATE] = throughput
    return each.take(pareto(each.origin, speed, throughput)[::-1])


def pareto(group: Ints, speed: Floats, throughput: Floats, harmless: Ints | None = None) -> Ints:
    """The rows that no other of their group beats in both speed and throughput, fastest first.

    The rows at ``harmless`` may be beaten, but beat none.

    >>> points = np.zeros(3, int), np.array([9.0, 5.0, 2.0]), np.array([4.0, 3.0, 8.0])
    >>> pareto(*points).tolist(), pareto(*points, np.array([0])).tolist()
    ([0, 2], [0, 1, 2])
    """
    order = np.lexsort((-throughput, -speed, group))
    score = group * len(group) + np.unique(throughput, return_inverse=True)[1]
    to_beat = score.copy()
    if harmless is not None:
        to_beat[harmless] = -1
    return order[score[order] > np.maximum.accumulate(np.r_[-1, to_beat[order]])[:-1]]


def _tried(rows: Rows, replica: Replica) -> tuple[Point, tuple[Floats, ...]]:
    """Each candidate's point, and its misses in memory, first token and speed: 0 for none."""
    point = operating_point(rows, replica, rows[Choice.batch])
    requests = np.ceil(rows[Choice.batch] / rows[Choice.attention_dp])
    needed = memory_bytes(replica.work, replica.layout, requests)
    rows[Internal.shortfall_bytes] = shortfall = np.maximum(needed - usable_bytes(rows), 0)
    rows[SPEED] = speed = point.tokens_per_s_per_user
    late, mean_s, p99_s = floor_lateness(rows, point.ttft_s), point.ttft_s, point.ttft_s
    if (targeted := has_load_target(rows)).any():
        queue = prefill_queue(rows, point.ttft_s)
        mean_s, p99_s = np.where(targeted, queue.quickest(), point.ttft_s)
        late = np.where(targeted, queue.lateness(queue.quickest()), late)
    rows[Internal.lateness] = late
    rows[Internal.quickest_mean_s], rows[Internal.quickest_p99_s] = mean_s, p99_s
    return point, (shortfall, late, np.where(too_slow(rows, speed), 1 / speed, 0))


def _in_each_mode(rows: Rows) -> Rows:
    free = rows.blank(Choice.mode)
    row, position = ragged_range(np.where(free, len(MODES), 1))
    each = rows.take(row)
    return each.set({Choice.mode: each[Choice.mode].where(free[row], Labels(position, MODES))})


def _with_batches(rows: Rows) -> tuple[Rows, Replica]:
    """The batches to try: the given one, the largest that meets the targets, or a ladder.

    Under load, one more request a rank may be cheaper even with the idle replicas that it takes.
    """
    room, replica, free = most_requests(rows), replica_of(rows), rows.blank(Choice.batch)
    most, targeted = room.copy(), has_load_target(rows)
    if targeted.any():
        rows[Internal.prompt_s] = prompt_s(rows, replica)
        rows[Internal.places] = np.fmax(room * rows[Choice.attention_dp], rows[Choice.batch])
    limited = free & ~np.all([rows.blank(target) for target in Target], axis=0)
    if limited.any():
        most[limited] = _bisect(rows.take(limited), take(replica, limited), most[limited])
    ladder = wants_frontier(rows)
    one_more = targeted & free & ~ladder & (most < room) & rows[Choice.mode].isin(AGGREGATED)
    rungs = np.where(ladder, np.searchsorted(_FRONTIER_BATCHES, most) + 1, 1 + one_more)
    row, position = ragged_range(rungs)
    on_ladder = ladder[row] & (position < rungs[row] - 1)
    requests = np.where(
        on_ladder, _FRONTIER_BATCHES[position], most[row] + position * one_more[row]
    )
    each = rows.take(row)
    batch = np.where(free[row], requests * each[Choice.attention_dp], each[Choice.batch])
    return each.set({Choice.batch: batch}), take(replica, row)


def _bisect(rows: Rows, replica: Replica, most: Floats) -> Floats:
    """The most requests a rank, up to ``most``, that meet the targets; 1 if none do."""
    low, high = np.ones(rows.size), most
    while (low < high).any():
        middle = np.ceil((low + high) / 2)
        point = operating_point(rows, replica, middle * replica.layout.attention_dp)
        misses = too_slow(rows, point.tokens_per_s_per_user) | _is_late(rows, point)
        high = np.where(misses, np.maximum(middle - 1, low), high)
        low = np.where(misses, low, middle)
    return low


def _is_late(rows: Rows, point: Point) -> Bools:
    """A smaller batch takes more replicas, which shortens the queue where they read the prompts."""
    late = floor_lateness(rows, point.ttft_s) > 0
    if (queued := has_load_target(rows) & rows[Choice.mode].isin(AGGREGATED)).any():
        replicas = whole_replicas(rows[Demand.requests_per_s] / point.decoding.requests_per_s)
        late[queued] = take(prefill_queue(rows, point.ttft_s), queued).is_late(replicas[queued])
    return late
