"""Where a parallel group's members sit, given where the NVLink domains end.

Ranks fill the domains in order. A group is ``size`` ranks, ``stride`` apart, and the groups of one
kind tile the job in blocks of stride x size ranks. The slowest group sets the pace, so a span
describes the worst of them. All of this is exact counting; the tests enumerate ranks to check it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats, Ints, distinct_rows, divides, ragged_range, take

_FIRST_BLOCKS = 12


class Group(NamedTuple):
    stride: Ints
    size: Ints

    @property
    def block(self) -> Ints:
        return self.stride * self.size


class Span(NamedTuple):
    """How a group lies across NVLink domains."""

    gpus: Floats
    local_gpus: Floats  # the fewest members that share a domain
    domains: Floats


class Arrangement(NamedTuple):
    """Every ``units`` runs of ``unit_gpus`` ranks are dealt as evenly as can be to ``parts``
    domains. With units = parts = 1, each domain holds ``unit_gpus``, and the last what is left."""

    unit_gpus: Ints
    units: Ints
    parts: Ints

    def first_rank(self, domain: Ints) -> Ints:
        return self.unit_gpus * (domain * self.units // self.parts)

    def domain_of(self, rank: Ints) -> Ints:
        return ((rank // self.unit_gpus + 1) * self.parts - 1) // self.units


def uniform(domain_gpus: Ints) -> Arrangement:
    ones = np.ones_like(domain_gpus)
    return Arrangement(domain_gpus, ones, ones)


def balanced(unit_gpus: Ints, block_gpus: Ints, capacity_gpus: Ints) -> Arrangement:
    """Each block spread evenly, in whole units, over the fewest domains that hold it.

    >>> spread = balanced(np.array([16]), np.array([160]), np.array([72]))
    >>> [int(spread.first_rank(domain)[0]) for domain in range(4)]
    [0, 48, 96, 160]
    """
    units = -(-block_gpus // unit_gpus)
    return Arrangement(unit_gpus, units, -(-units // (capacity_gpus // unit_gpus)))


def group_span(gpus: Ints, group: Group, arrangement: Arrangement) -> Span:
    """The worst span among the groups of one kind.

    A piece of a block, L ranks long, holds at least floor(L / stride) members of each group.

    >>> one = np.array([1])
    >>> span = group_span(128 * one, Group(one, 32 * one), uniform(72 * one))  # 18+14 nodes
    >>> float(span.local_gpus[0]), float(span.domains[0])
    (8.0, 2.0)
    """
    local, domains = group.size.astype(float), np.ones(len(gpus))
    at_risk = np.flatnonzero((group.size > 1) & ~divides(group.block, arrangement.unit_gpus))
    if len(at_risk):
        cut = _cut_span(gpus[at_risk], take(group, at_risk), take(arrangement, at_risk))
        local[at_risk], domains[at_risk] = cut
    return Span(group.size.astype(float), local, domains)


def _cut_span(gpus: Ints, group: Group, arrangement: Arrangement) -> tuple[Ints, Ints]:
    # Blocks meet the domains' ends in the same way again after one common period.
    repeat_units = arrangement.units // np.gcd(arrangement.units, arrangement.parts)
    period = np.lcm(group.block, arrangement.unit_gpus * repeat_units)
    blocks = np.minimum(gpus, period) // group.block
    first, place = distinct_rows(blocks, *group, *arrangement)
    blocks, group, arrangement = blocks[first], take(group, first), take(arrangement, first)
    # A period may have thousands of blocks, but one of the first is usually as bad as any can be.
    looked_at = _FIRST_BLOCKS
    local, domains = _worst_of_blocks(np.minimum(blocks, looked_at), group, arrangement)
    least_local, most_domains = _worst_possible(group, arrangement)
    while (left := (blocks > looked_at) & ((local > least_local) | (domains < most_domains))).any():
        looked_at *= 4
        local[left], domains[left] = _worst_of_blocks(
            np.minimum(blocks[left], looked_at), take(group, left), take(arrangement, left)
        )
    return local[place], domains[place]


def _worst_possible(group: Group, arrangement: Arrangement) -> tuple[Ints, Ints]:
    """Every piece is a multiple of gcd(unit, block), and a block that goes on for k more units
    enters at most ceil(k x parts / units) more domains."""
    unit, units, parts = arrangement
    piece = np.gcd(unit, group.block)
    more_units = (unit - piece + group.block - 1) // unit
    domains = 1 - (-more_units * parts // units)
    return np.maximum(piece // group.stride, 1), np.minimum(domains, group.size)


def _worst_of_blocks(blocks: Ints, group: Group, arrangement: Arrangement) -> tuple[Ints, Ints]:
    row, position = ragged_range(blocks)
    each, racks = take(group, row), take(arrangement, row)
    block = each.block
    start, end = position * block, (position + 1) * block
    first, last = racks.domain_of(start), racks.domain_of(end - 1)
    head, tail = racks.first_rank(first + 1) - start, end - racks.first_rank(last)
    inner = last - first - 1
    inner_gpus = (block - head - tail) // np.maximum(inner, 1) // racks.unit_gpus * racks.unit_gpus
    piece = np.minimum(np.minimum(head, tail), np.where(inner > 0, inner_gpus, head))
    whole = first == last
    local = np.where(whole, each.size, np.maximum(piece // each.stride, 1))
    domains = np.where(whole, 1, np.minimum(inner + 1 + (head + tail > each.stride), each.size))
    starts = np.cumsum(blocks) - blocks
    return np.minimum.reduceat(local, starts), np.maximum.reduceat(domains, starts)


def split_span(gpus: int, stride: int, size: int, domain_gpus: Sequence[int]) -> tuple[int, int]:
    """Local GPUs and domains of the worst group, in domains of any listed sizes.

    >>> split_span(128, 1, 32, [72, 56])
    (8, 2)
    """
    domain = np.repeat(np.arange(len(domain_gpus)), domain_gpus)[:gpus]
    members = domain.reshape(-1, size, stride).transpose(0, 2, 1).reshape(-1, size)
    enters = np.diff(members, axis=1, prepend=-1) != 0
    runs = np.diff(np.flatnonzero(enters), append=gpus)
    return int(runs.min()), int(enters.sum(axis=1).max())


def filled_span(gpus: Floats, gpus_per_domain: Floats) -> Span:
    """Domains filled one after another with ``gpus_per_domain`` each.

    >>> [float(x[0]) for x in filled_span(np.array([100.0]), np.array([72.0]))]
    [100.0, 28.0, 2.0]
    """
    domains = np.ceil(gpus / gpus_per_domain)
    return Span(gpus, gpus - (domains - 1) * gpus_per_domain, domains)


def aligned(
    gpus: Ints, node_gpus: Ints, capacity_gpus: Ints, groups: Sequence[Group]
) -> Arrangement:
    """Keep whole every group that a domain can hold, earlier groups first, and spread the
    smallest group that it cannot hold as evenly as that allows.

    >>> one = np.array([1])
    >>> best = aligned(128 * one, 4 * one, 72 * one, [Group(one, 32 * one)])
    >>> int(best.first_rank(1)[0])
    64
    """
    unit = node_gpus
    for group in groups:
        wider = np.lcm(unit, np.where(group.size > 1, group.block, 1))
        unit = np.where(wider <= capacity_gpus, wider, unit)
    block = gpus
    for group in groups:
        too_large = (group.size > 1) & (group.block > capacity_gpus)
        block = np.where(too_large, np.minimum(block, np.lcm(unit, group.block)), block)
    one_domain = gpus <= capacity_gpus
    unit = np.where(one_domain, capacity_gpus, unit)
    return balanced(unit, block, capacity_gpus)


def best_span(group: Group, node_gpus: Ints, capacity_gpus: Ints) -> Span:
    """A bound: no arrangement gives this group more local GPUs or fewer domains.

    >>> one = np.array([1])
    >>> [float(x[0]) for x in best_span(Group(8 * one, 20 * one), 4 * one, 72 * one)]
    [20.0, 6.0, 3.0]
    """
    parts = -(-group.block // capacity_gpus)
    piece = group.block // parts
    piece = np.where(group.block % node_gpus == 0, piece // node_gpus * node_gpus, piece)
    local = np.where(parts == 1, group.size, np.maximum(piece // group.stride, 1))
    return Span(group.size.astype(float), local.astype(float), np.minimum(parts, group.size) + 0.0)
