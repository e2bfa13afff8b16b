"""The step of a layout under a placement."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.formulas import compute
from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import (
    Floats,
    Ints,
    squeeze,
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
    gpus: Ints
    node_gpus: Ints
    nodes_per_domain: Ints

    @property
    def groups(self) -> ByGroup[Group]:
        pairs = grid.strides_and_sizes(self.setup.job, squeeze(self.layout))
        return ByGroup(*(unsqueeze(Group(*map(whole, pair)), len(self.gpus)) for pair in pairs))

    def grid_keys(self) -> list[Floats]:
        """Rows that agree in these have the same groups, in the same domains."""
        setup, job, layout = self.setup, self.setup.job, self.layout
        degrees = layout.tp, layout.cp, layout.pp, layout.ep, layout.etp
        sharding = job.dp_mode, job.shard_gpus, job.shape.experts
        keys = job.gpus, setup.node_gpus, setup.nodes_per_domain, *degrees, *job.order, *sharding
        return [np.broadcast_to(key, len(self.gpus)) for key in keys]

    def is_scaled(self) -> bool:
        """Whether some row has a stack that the user calibrated."""
        pairs = zip(self.setup.scales, SiteScales(), strict=True)
        return any(np.any(own != usual) for own, usual in pairs)

    def on(self, spans: ByGroup[Span], fabric: Fabric | None = None) -> PlacedStep:
        job, stack, fabric = self.setup.job, self.setup.stack, fabric or self.setup.fabric
        parts = step(job, squeeze(self.layout), self.work, spans, fabric, stack)
        parts = unsqueeze(parts, len(self.gpus))
        if self.is_scaled():
            parts = scaled(parts, spans, job.dispatcher, self.setup.scales)
        return PlacedStep(parts, spans)

    def under(self, labels: Labels, fabric: Fabric | None = None) -> PlacedStep:
        """Under each row's placement. For packed this is the aligned arrangement alone."""
        spans = spans_under(labels, self.gpus, self.node_gpus, self.nodes_per_domain, self.groups)
        return self.on(ByGroup(*spans), fabric)


def resolve(setup: Setup, layout: Layout) -> ResolvedLayout:
    size, job = len(layout.tp), setup.job
    work = unsqueeze(compute.work(job, squeeze(layout), setup.rates), size)
    sizes = (job.gpus, setup.node_gpus, setup.nodes_per_domain)
    columns = (np.broadcast_to(whole(values), size) for values in sizes)
    return ResolvedLayout(setup, layout, work, *columns)
