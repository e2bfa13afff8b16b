"""The step of a layout under a placement, and the arrangement that packed stands for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.formulas import compute, packing, placement
from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import (
    Floats,
    Ints,
    distinct_rows,
    lowest_in_group,
    put,
    squeeze,
    take,
    unsqueeze,
)
from rackcost.formulas.collectives import Fabric
from rackcost.formulas.compute import Work
from rackcost.formulas.layout import ByGroup, Layout
from rackcost.formulas.placement import Group, Span
from rackcost.formulas.site_scales import SiteScales, scaled
from rackcost.formulas.step import Step, step
from rackcost.inputs.labels import Labels
from rackcost.network.placements import spans_under, whole
from rackcost.training.setup import Setup


class PlacedStep(NamedTuple):
    step: Step
    spans: ByGroup[Span]


class ResolvedLayout(NamedTuple):
    """A setup with its layout, and what follows from them wherever the nodes land."""

    setup: Setup
    layout: Layout
    work: Work
    groups: ByGroup[Group]
    gpus: Ints
    node_gpus: Ints
    nodes_per_domain: Ints

    def on(self, spans: ByGroup[Span], fabric: Fabric | None = None) -> PlacedStep:
        job, stack, fabric = self.setup.job, self.setup.stack, fabric or self.setup.fabric
        parts = step(job, squeeze(self.layout), self.work, spans, fabric, stack)
        parts, scales = unsqueeze(parts, len(self.gpus)), self.setup.scales
        if any(np.any(own != usual) for own, usual in zip(scales, SiteScales(), strict=True)):
            parts = scaled(parts, spans, job.dispatcher, scales)
        return PlacedStep(parts, spans)

    def under(self, labels: Labels, fabric: Fabric | None = None) -> PlacedStep:
        """Under each row's placement. For packed this is the aligned arrangement alone."""
        spans = spans_under(labels, self.gpus, self.node_gpus, self.nodes_per_domain, self.groups)
        return self.on(ByGroup(*spans), fabric)


def resolve(setup: Setup, layout: Layout) -> ResolvedLayout:
    size, job, varying = len(layout.tp), setup.job, squeeze(layout)
    pairs = grid.strides_and_sizes(job, varying)
    groups = ByGroup(*(unsqueeze(Group(*map(whole, pair)), size) for pair in pairs))
    work = unsqueeze(compute.work(job, varying, setup.rates), size)
    sizes = (job.gpus, setup.node_gpus, setup.nodes_per_domain)
    columns = (np.broadcast_to(whole(values), size) for values in sizes)
    return ResolvedLayout(setup, layout, work, groups, *columns)


def packed(resolved: ResolvedLayout) -> tuple[PlacedStep, Floats]:
    """The fastest arrangement, and the nodes in its fullest domain."""
    sizes = (resolved.gpus, resolved.node_gpus, resolved.nodes_per_domain)
    first, place = distinct_rows(*sizes, *(column for group in resolved.groups for column in group))
    gpus, node, nodes = (values[first] for values in sizes)
    groups = take(resolved.groups, first)
    aligned = placement.aligned(gpus, node, node * nodes, groups)
    spans = ByGroup(*(placement.group_span(gpus, group, aligned) for group in groups))
    best = resolved.on(take(unsqueeze(squeeze(spans), len(first)), place))
    fullest = packing.fullest_nodes(gpus, node, aligned)[place]
    owner, rivals, rival_spans = packing.rivals(gpus, node, nodes, groups, aligned, spans)
    if not len(owner):
        return best, fullest
    row, rival = packing.pair_up(place, owner)
    tried = take(resolved, row).on(take(unsqueeze(squeeze(rival_spans), len(owner)), rival))
    tried_s = tried.step.total_s
    winner = lowest_in_group(row, tried_s)
    winner = winner[tried_s[winner] < best.step.total_s[row[winner]]]
    fullest[row[winner]] = packing.fullest_nodes(gpus[owner], node[owner], rivals)[rival[winner]]
    return put(best, row[winner], take(tried, winner)), fullest
