"""The arrangements that could beat the aligned one, so that packed can be the fastest of all.

A step never slows when a group gains local GPUs or loses a domain. So the aligned arrangement is
best wherever it gives each group the best span that the group could have alone. Elsewhere two
groups pull different ways, and the rivals found here have to be timed.
"""

from __future__ import annotations

import numpy as np

from rackcost.formulas.arrays import (
    Bools,
    Floats,
    Ints,
    columns_of,
    distinct_rows,
    lowest_in_group,
    ragged_range,
    take,
)
from rackcost.formulas.layout import ByGroup
from rackcost.formulas.placement import Arrangement, Group, Span, balanced, best_span, group_span

MOST_EVEN_FILLS = 72  # a vast domain would otherwise bring thousands of near-equal rivals


def fullest_nodes(gpus: Ints, node_gpus: Ints, arrangement: Arrangement) -> Floats:
    """Nodes in the fullest domain.

    >>> one = np.array([1])
    >>> fullest_nodes(160 * one, 4 * one, balanced(16 * one, 160 * one, 72 * one)).tolist()
    [16.0]
    """
    fullest_gpus = arrangement.unit_gpus * np.ceil(arrangement.units / arrangement.parts)
    return np.ceil(np.minimum(fullest_gpus, gpus) / node_gpus)


def rivals(
    gpus: Ints,
    node_gpus: Ints,
    nodes_per_domain: Ints,
    groups: ByGroup[Group],
    aligned: Arrangement,
    spans: ByGroup[Span],
) -> tuple[Ints, Arrangement, ByGroup[Span]]:
    """Arrangements that serve some group better than ``aligned``, with their rows, ascending."""
    capacity = node_gpus * nodes_per_domain
    bounds = ByGroup(*(best_span(group, node_gpus, capacity) for group in groups))
    doubtful = np.flatnonzero(_serves_some_group_better(bounds, spans) & (nodes_per_domain > 1))
    if not len(doubtful):
        return doubtful, take(aligned, doubtful), take(spans, doubtful)
    least_nodes = -(-_least_domain_to_gain(groups, bounds, spans) // node_gpus)
    sizes = take((gpus, node_gpus, nodes_per_domain, least_nodes), doubtful)
    which, candidates = _candidates(*sizes, take(groups, doubtful))
    owner = doubtful[which]
    gains = np.zeros(len(owner), bool)
    for name, group, bound, span in zip(ByGroup._fields, groups, bounds, spans, strict=True):
        at = np.flatnonzero(_is_better(name, bound, span)[owner] & ~gains)
        # The worst group is no better off than the first, which is far quicker to look at.
        for ranks in (group.block, gpus) if len(at) else ():
            new = group_span(ranks[owner[at]], take(group, owner[at]), take(candidates, at))
            at = at[_is_better(name, new, take(span, owner[at]))]
        gains[at] = True
    owner, candidates = owner[gains], take(candidates, gains)
    theirs = ByGroup(*(group_span(gpus[owner], take(g, owner), candidates) for g in groups))
    kept = _undominated(owner, theirs)
    return owner[kept], take(candidates, kept), take(theirs, kept)


def _least_domain_to_gain(
    groups: ByGroup[Group], bounds: ByGroup[Span], spans: ByGroup[Span]
) -> Ints:
    """The GPUs that a domain needs to hold one more member of some group, or to save it one."""
    least = np.full(len(spans.dp.gpus), np.inf)
    for name, group, bound, span in zip(ByGroup._fields, groups, bounds, spans, strict=True):
        fewer = np.maximum(span.domains - 1, 1)
        needed = np.minimum((span.local_gpus + 1) * group.stride, group.block / fewer)
        least = np.where(_is_better(name, bound, span), np.minimum(least, needed), least)
    return np.where(np.isfinite(least), least, 0).astype(np.intp)


def _undominated(owner: Ints, spans: ByGroup[Span]) -> Ints:
    """Drops repeats, and the rivals that their row's most promising one matches in every group."""
    promise = sum(span.domains - span.local_gpus for span in spans[:-1])
    leaders = lowest_in_group(owner, np.asarray(promise))
    leader = leaders[np.searchsorted(owner[leaders], owner)]
    is_leader = leader == np.arange(len(owner))
    kept = np.flatnonzero(is_leader | _serves_some_group_better(spans, take(spans, leader)))
    return kept[np.sort(distinct_rows(owner[kept], *columns_of(take(spans, kept)))[0])]


def pair_up(place: Ints, owner: Ints) -> tuple[Ints, Ints]:
    """Every pair of a row and a rival for which place[row] = owner[rival].

    >>> [part.tolist() for part in pair_up(np.array([1, 0, 1]), np.array([1, 1]))]
    [[0, 0, 2, 2], [0, 1, 0, 1]]
    """
    counts = np.bincount(owner, minlength=place.max() + 1)
    start = (np.cumsum(counts) - counts)[place]
    row, position = ragged_range(counts[place])
    return row, start[row] + position


def helps_layers(one: ByGroup[Span], other: ByGroup[Span]) -> Bools:
    """Whether ``one`` is better for a group that sends in every layer.

    >>> whole, cut = (ByGroup(*[Span(*np.array([8.0, local, 8 / local]))] * 8) for local in (8, 4))
    >>> bool(helps_layers(whole, cut)), bool(helps_layers(cut._replace(dp=whole.dp), cut))
    (True, False)
    """
    names = ("tp", "etp", "cp", "ep")
    better = [_is_better(name, getattr(one, name), getattr(other, name)) for name in names]
    return np.asarray(np.any(better, axis=0))


def _serves_some_group_better(one: ByGroup[Span], other: ByGroup[Span]) -> Bools:
    return np.asarray(np.any(list(map(_is_better, ByGroup._fields, one, other)), axis=0))


def _is_better(group: str, one: Span, other: Span) -> Bools:
    if group == "pp":  # one slow hop sets the pace
        return np.asarray((one.domains == 1) & (other.domains > 1))
    return (one.local_gpus > other.local_gpus) | (one.domains < other.domains)


def _candidates(
    gpus: Ints, node_gpus: Ints, nodes_per_domain: Ints, least_nodes: Ints, groups: ByGroup[Group]
) -> tuple[Ints, Arrangement]:
    """Every even fill from ``least_nodes``, and every block balanced in units of every other."""
    capacity = (node_gpus * nodes_per_domain)[:, None]
    blocks = np.lcm(
        np.stack([np.ones_like(gpus), *(g.block for g in groups)], 1), node_gpus[:, None]
    )
    blocks.sort(axis=1)
    is_new = np.diff(blocks, axis=1, prepend=0) > 0
    pairs = (is_new & (blocks <= capacity))[:, :, None] & (is_new & (blocks > capacity))[:, None, :]
    row, inner, outer = np.nonzero(pairs)
    unit = blocks[row, inner]
    spread = balanced(unit, np.lcm(unit, blocks[row, outer]), capacity[row, 0])
    fills = nodes_per_domain - np.maximum(least_nodes, 1) + 1
    even_row, fewer = ragged_range(np.clip(fills, 0, MOST_EVEN_FILLS))
    ones = np.ones_like(fewer)
    even = (node_gpus[even_row] * (nodes_per_domain[even_row] - fewer), ones, ones)
    which = np.concatenate([row, even_row])
    order = np.argsort(which, kind="stable")
    both = Arrangement(*(np.concatenate(pair) for pair in zip(spread, even, strict=True)))
    return which[order], take(both, order)
