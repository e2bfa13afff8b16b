"""The mean step of a job that takes healthy nodes in order, over where the racks cut it.

Each group's smallest piece has the law of ``formulas.cuts``. Groups nest, so they are taken to
have their bad luck together: at each quantile, every group has its own piece of that quantile.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rackcost.engine.context import Context
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows, put, ragged_range, take
from rackcost.formulas.collectives import Fabric
from rackcost.formulas.cuts import ends_anywhere, law_if_ends_anywhere, smallest_piece_law
from rackcost.formulas.layout import ByGroup
from rackcost.formulas.placement import Group, Span, best_span
from rackcost.formulas.slice_counts import Rack
from rackcost.formulas.step import Step
from rackcost.inputs.columns import Column, Columns
from rackcost.network.placements import whole
from rackcost.training.placed import PlacedStep, ResolvedLayout

_CHANCE_DECIMALS = 3  # rarer outcomes move the mean speed by under 0.05 point
_USUAL_SPARES = 2  # a rack has more nodes down than this 0.5% of the time, at the default rates


class IdleRacks(NamedTuple):
    """The racks that a job has to itself: a ``Rack``, and two more fields."""

    nodes: Floats
    slice_nodes: Floats  # blank for a job that is placed in any other way
    unavailability: Floats
    correlation: Floats
    up_share: Floats
    racks: Floats
    hard_share: Floats


class Idle(Columns, prefix="idle:"):
    """Set by the commands that know the failure rates."""

    nodes = Column("count")
    slice_nodes = Column("count")
    unavailability = Column("share")
    correlation = Column("share")
    up_share = Column("share")
    racks = Column("number")
    hard_share = Column("share")


class Outcomes(NamedTuple):
    """The ways in which each row may be cut, in order of row."""

    row: Ints
    chance: Floats
    spans: list[Span]

    def mean(self, step: Step) -> Step:
        """Speeds are averaged, so each outcome counts by the steps that are done in it."""
        steps = self.chance / step.total_s
        every = np.bincount(self.row, steps)
        return Step(*(np.bincount(self.row, steps * part) / every for part in step))


def fits_one_rack(job_nodes: Floats | Ints, rack_nodes: Floats | Ints) -> Bools:
    """Whether the first rack nearly always holds the whole job."""
    return np.asarray(job_nodes <= rack_nodes - _USUAL_SPARES)


def with_cuts(
    rows: Rows, resolved: ResolvedLayout, placed: PlacedStep, fabric: Fabric
) -> PlacedStep:
    """``placed``, with the mean step in the rows that have idle racks. Its spans stay those of the
    guarantee, and so name the groups that may be cut, unless one rack holds the job."""
    at = np.flatnonzero(~rows.blank(Idle.slice_nodes))
    if not len(at):
        return placed
    idle, some = take(rows.load(Idle, IdleRacks), at), take(resolved, at)
    step = mean_step(rows.context, idle, some, take(fabric, at))
    small = np.flatnonzero(fits_one_rack(some.gpus / some.node_gpus, idle.nodes))
    uncut = take(ByGroup(*best_spans(idle, some.node_gpus, some.groups)), small)
    return PlacedStep(put(placed.step, at, step), put(placed.spans, at[small], uncut))


def mean_step(context: Context, idle: IdleRacks, resolved: ResolvedLayout, fabric: Fabric) -> Step:
    cut = outcomes(context, idle, resolved.gpus, resolved.node_gpus, resolved.groups)
    return cut.mean(take(resolved, cut.row).on(ByGroup(*cut.spans), take(fabric, cut.row)).step)


def best_spans(idle: IdleRacks, node_gpus: Ints, groups: Sequence[Group]) -> list[Span]:
    """No cut leaves a group better off than this."""
    return [best_span(group, node_gpus, _rack_gpus(idle, node_gpus)) for group in groups]


def hopeful_spans(
    idle: IdleRacks, gpus: Ints, node_gpus: Ints, groups: Sequence[Group]
) -> list[Span]:
    """For a bound on the mean speed, which grows ever more slowly with a piece: each group at its
    mean piece where that is quickly known, and else at its best."""
    slices, spans = (
        np.ceil(gpus / (idle.slice_nodes * node_gpus)),
        best_spans(idle, node_gpus, groups),
    )
    rack = Rack(*idle[:5])
    anywhere = ends_anywhere(rack, slices)
    for at, (group, nodes) in enumerate(
        zip(groups, _group_nodes(idle, node_gpus, groups), strict=True)
    ):
        if len(cut := np.flatnonzero(anywhere & (idle.slice_nodes % nodes > 0))):
            first, place = distinct_rows(*take(rack, cut), slices[cut], nodes[cut])
            law = law_if_ends_anywhere(
                take(rack, cut[first]), slices[cut[first]], nodes[cut[first]]
            )
            mean = law @ np.append(law.shape[1] - 1, np.arange(1, law.shape[1]))
            piece = np.ceil(mean[place] * node_gpus[cut] / group.stride[cut] - 0.01)
            local = np.clip(piece, 1, spans[at].local_gpus[cut])
            domains = np.maximum(spans[at].domains[cut], 1 + (local < group.size[cut]))
            spans[at] = put(spans[at], cut, Span(spans[at].gpus[cut], local, domains))
    return spans


def _group_nodes(idle: IdleRacks, node_gpus: Ints, groups: Sequence[Group]) -> Ints:
    """By group and row, the neighbouring nodes that it spans; 1 where no cut matters. A group with
    under two members a rack has one in its smallest piece, wherever it is cut."""
    rack_gpus = _rack_gpus(idle, node_gpus)
    stride, size = (np.array(values) for values in zip(*groups, strict=True))
    varies = (size > 1) & ((2 * stride <= rack_gpus) | (stride * size <= rack_gpus))
    return np.where(varies, np.lcm(stride * size, node_gpus) // node_gpus, 1)


def outcomes(
    context: Context, idle: IdleRacks, gpus: Ints, node_gpus: Ints, groups: Sequence[Group]
) -> Outcomes:
    rack_gpus, group_nodes = _rack_gpus(idle, node_gpus), _group_nodes(idle, node_gpus, groups)
    slices = np.ceil(gpus / (idle.slice_nodes * node_gpus))
    first, place = distinct_rows(slices, *idle, *group_nodes)
    below = _p_piece_at_most(context, take(idle, first), slices[first], group_nodes[:, first])
    ends = np.sort(np.concatenate([*below, np.ones((len(first), 1))], axis=1), axis=1)
    widths = np.diff(ends, axis=1, prepend=0)
    case, level = np.nonzero(widths > 0)
    pieces = 1 + (below[:, case] < ends[case, level, np.newaxis]).sum(axis=-1)
    counts = np.bincount(case)
    row, position = ragged_range(counts[place])
    outcome = (np.cumsum(counts) - counts)[place][row] + position
    spans = []
    for group, best, nodes in zip(groups, best_spans(idle, node_gpus, groups), pieces, strict=True):
        span = take(best, row)
        if (is_cut := nodes[outcome] <= below.shape[-1]).any():
            group, piece = take(group, row), nodes[outcome] * node_gpus[row]
            local = np.clip(piece // group.stride, 1, span.local_gpus)
            domains = np.clip(1 - (piece - group.block) // rack_gpus[row], 2, group.size)
            span = Span(
                span.gpus,
                np.where(is_cut, local, span.local_gpus),
                np.where(is_cut, np.maximum(domains, span.domains), span.domains),
            )
        spans.append(span)
    return Outcomes(row, widths[case, level][outcome], spans)


def _rack_gpus(idle: IdleRacks, node_gpus: Ints) -> Ints:
    return whole(idle.nodes - idle.nodes % idle.slice_nodes) * node_gpus


def _known_laws(_: Context) -> dict[tuple[float, ...], Floats]:
    return {}


def _p_piece_at_most(
    context: Context, idle: IdleRacks, slices: Floats, group_nodes: Ints
) -> Floats:
    """By group, row and nodes from 1. A pass over the racks is slow, so each law is kept."""
    below = np.zeros((*group_nodes.shape, int(idle.nodes.max())))
    group, row = np.nonzero(idle.slice_nodes % group_nodes > 0)
    rack = Rack(*take(idle, row)[:5])
    if len(row) and (quick := ends_anywhere(rack, slices[row])).any():
        at = group[quick], row[quick]
        law = law_if_ends_anywhere(take(rack, quick), slices[at[1]], group_nodes[at].astype(float))
        law = np.pad(law, ((0, 0), (0, below.shape[-1] + 1 - law.shape[1])))
        below[at] = np.cumsum(law[:, 1:], axis=1).round(_CHANCE_DECIMALS)
        group, row = group[~quick], row[~quick]
    if not len(row):
        return below
    cases = np.array([*take(idle, row), slices[row], group_nodes[group, row]])
    first, place = distinct_rows(*cases)
    keys, known = list(map(tuple, cases[:, first].T.tolist())), context.once(_known_laws)
    if new := [key for key in keys if key not in known]:
        *fields, racks, hard, job, nodes = np.array(new).T
        law = smallest_piece_law(Rack(*fields), racks, job, nodes, hard)
        known.update(zip(new, np.cumsum(law[:, 1:], axis=1).round(_CHANCE_DECIMALS), strict=True))
    laws = np.empty((len(keys), below.shape[-1]))
    for law, key in zip(laws, keys, strict=True):
        width = int(key[0])
        law[:width], law[width:] = known[key][:width], known[key][width - 1]
    below[group, row] = laws[place]
    return below
