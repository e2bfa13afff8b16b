"""The arrangement that packed stands for: the aligned one, or a rival that is faster.

An irregular split can still win by a hair, as when a pipeline stage ends inside a node. Its loss
is then 0.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.context import Context
from rackcost.formulas import packing, placement
from rackcost.formulas.arrays import (
    Bools,
    Floats,
    Ints,
    concatenate,
    distinct_rows,
    joined,
    lowest_in_group,
    put,
    squeeze,
    take,
    unsqueeze,
)
from rackcost.formulas.layout import ByGroup
from rackcost.formulas.placement import Span
from rackcost.formulas.step import Step, expert_exchange, layer_passes
from rackcost.training.placed import PlacedStep, ResolvedLayout

_MOST_KEPT_GRIDS = 30_000  # about 20 MB


class _Aligned(NamedTuple):
    """A row for each grid of ranks."""

    spans: ByGroup[Span]
    fullest_nodes: Floats


class _Rivals(NamedTuple):
    """A row for each arrangement that might beat the aligned one, in order of grid."""

    grid: Ints
    spans: ByGroup[Span]
    fullest_nodes: Floats
    helps_layers: Bools


class _Known:
    """The arrangements of a call's grids, which the blocks of a sweep mostly share."""

    keys: list[Floats]
    aligned: _Aligned
    rivals: _Rivals

    def __init__(self, _: Context) -> None:
        self.size = 0

    def place_of(self, resolved: ResolvedLayout) -> Ints:
        """Each row's grid, among the known ones, to which new ones are added."""
        keys, kept = resolved.grid_keys(), self.size * (self.size <= _MOST_KEPT_GRIDS)
        if kept:
            keys = [concatenate([old, new]) for old, new in zip(self.keys, keys, strict=True)]
        first, place = distinct_rows(*keys)
        is_new = first >= kept
        if is_new.any():
            aligned, rivals = _arrangements(take(resolved, first[is_new] - kept))
            if kept:
                aligned = joined([self.aligned, aligned])
                rivals = joined([self.rivals, rivals._replace(grid=rivals.grid + kept)])
            self.keys = list(take(tuple(keys), np.append(np.arange(kept), first[is_new])))
            self.size = len(aligned.fullest_nodes)
            self.aligned = unsqueeze(squeeze(aligned), self.size)
            self.rivals = unsqueeze(squeeze(rivals), len(rivals.grid))
        return np.where(is_new, kept + np.cumsum(is_new) - 1, first)[place[kept:]]


def packed(context: Context, resolved: ResolvedLayout) -> tuple[PlacedStep, Floats]:
    """The fastest arrangement, and the nodes in its fullest domain."""
    known = context.once(_Known)
    place = known.place_of(resolved)
    spans, fullest = take(known.aligned, place)
    best, rivals = resolved.on(spans), known.rivals
    row, rival = packing.pair_up(place, rivals.grid)
    if len(row) and np.any(resolved.layout.ep > 1) and not resolved.is_scaled():
        hopeless = _experts_lose_more(resolved, best.step, row, take(rivals.spans.ep, rival))
        hopeful = ~hopeless | rivals.helps_layers[rival]
        row, rival = row[hopeful], rival[hopeful]
    if not len(row):
        return best, fullest
    tried = take(resolved, row).on(take(rivals.spans, rival))
    tried_s = tried.step.total_s
    winner = lowest_in_group(row, tried_s)
    winner = winner[tried_s[winner] < best.step.total_s[row[winner]]]
    fullest = np.array(fullest)
    fullest[row[winner]] = rivals.fullest_nodes[rival[winner]]
    return put(best, row[winner], take(tried, winner)), fullest


def _arrangements(grids: ResolvedLayout) -> tuple[_Aligned, _Rivals]:
    gpus, node, nodes, groups = grids.gpus, grids.node_gpus, grids.nodes_per_domain, grids.groups
    aligned = placement.aligned(gpus, node, node * nodes, groups)
    spans = ByGroup(*(placement.group_span(gpus, group, aligned) for group in groups))
    grid, rivals, theirs = packing.rivals(gpus, node, nodes, groups, aligned, spans)
    return (
        _Aligned(spans, packing.fullest_nodes(gpus, node, aligned)),
        _Rivals(
            grid,
            theirs,
            packing.fullest_nodes(gpus[grid], node[grid], rivals),
            packing.helps_layers(theirs, take(spans, grid)),
        ),
    )


def _experts_lose_more(resolved: ResolvedLayout, aligned: Step, row: Ints, span: Span) -> Bools:
    """Than the rival could gain with free gradients and hops. That rules out most rivals, at a
    fraction of the cost of timing them."""
    job, stack, fabric = take(
        (resolved.setup.job, resolved.setup.stack, resolved.setup.fabric), row
    )
    layout, work = take((squeeze(resolved.layout), resolved.work), row)
    waiting_s = expert_exchange(job, layout, work, span, fabric, stack).waiting_s
    allowed_s = aligned.ep_s + aligned.dp_s + aligned.pp_s - aligned.bubble_s
    return layer_passes(job, layout) * waiting_s > allowed_s[row]
