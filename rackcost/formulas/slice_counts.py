"""The law of S, the count of whole slices in a fleet of R racks, to about 1e-10 (1e-8 in waves).

Given the fleet's unavailability (see ``waves``), racks are independent, and S has the
characteristic function phi^R. For any W beyond the reach of S from k, and w = pi (2 j + 1) / W,

    P(S < k) = 1/2 - sum over j < W / 2 of Im(phi(w)^R exp(-i w (k - 1/2))) / (W sin(w / 2))

(Davies, Biometrika 60, 1973). Only the first few terms count, however large the fleet is.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rackcost.formulas import waves
from rackcost.formulas.arrays import Floats, Ints, distinct_rows, take
from rackcost.formulas.batches import batches_of, in_batches, rounded_up
from rackcost.formulas.spares import down_distribution, per_state, total, whole_slices

_TAIL = 25.0  # sums are followed until less than exp(-25) is left out
_POINTS_AT_ONCE = 2**20  # rows x points; large, since the rows of a batch share their work


class Rack(NamedTuple):
    """One kind of rack a row. A pool of spares is a fleet of racks of one node."""

    nodes: Floats
    slice_nodes: Floats
    unavailability: Floats
    correlation: Floats  # between any two nodes of the fleet
    up_share: Floats  # share of the time in which no whole-rack fault holds it down


class Moments(NamedTuple):
    """Of the slices in one rack of independent nodes."""

    mean: Floats
    variance: Floats
    overlap: Floats  # sum of P(j) P(j + 1); |phi(w)| <= exp(-overlap (1 - cos w))


# An event in one more rack: the rate at which it changes the chance of each count of slices there.
Event: TypeAlias = Callable[[Rack], Floats]


def example_rack(correlation: float = 0) -> Rack:
    """16 of 18 nodes at 2% unavailability, for the worked examples."""
    return Rack(*np.array([[18], [16], [0.02], [correlation], [1]]))


def p_fewer(rack: Rack, racks: Floats, slices: Floats, event: Event | None = None) -> Floats:
    """P(S < slices); or the rate at which an ``event`` in one more rack raises that chance.

    >>> p_fewer(example_rack(0.0124), np.array([131.0]), np.array([128.0])).round(3).tolist()
    [0.141]
    """
    first, place = distinct_rows(*rack, racks, slices)
    rack, racks, slices = take(rack, first), racks[first], slices[first]
    chances, calm = np.zeros(len(first)), rack.correlation * rack.unavailability == 0
    for _, batch in batches_of(rack.nodes[calm] + 1):
        at = np.flatnonzero(calm)[batch]
        part = take(rack, at)
        chances[at] = _independent(
            part, rack_law(part), np.arange(len(at)), racks[at], slices[at], event, _TAIL
        )
    wavy = np.flatnonzero(~calm)
    needed = waves.points_for((racks[wavy] + 1) * rack.nodes[wavy])
    for points, batch in batches_of(needed, _POINTS_AT_ONCE):
        at = wavy[batch]
        chances[at] = _in_waves(points, take(rack, at), racks[at], slices[at], event)
    return np.clip(chances, 0, np.inf if event else 1)[place]


def count_slices(rack: Rack, by_nodes_down: Floats, lost_nodes: int = 0) -> Floats:
    """Chances or rates for each count of nodes down, summed for each count of whole slices.

    >>> count_slices(example_rack(), np.ones((1, 19))).tolist()
    [[16.0, 3.0]]
    """
    held = whole_slices(rack.nodes - lost_nodes, rack.slice_nodes, by_nodes_down.shape[-1])
    rows, width = len(held), int(np.max(rack.nodes // rack.slice_nodes)) + 1
    cells = (np.arange(rows)[:, np.newaxis] * width + held).astype(np.intp)
    sums = np.bincount(cells.ravel(), by_nodes_down.ravel(), rows * width)
    return np.asarray(sums, float).reshape(rows, width)


def rack_law(rack: Rack, lost_nodes: int = 0) -> Floats:
    """The chance of each count of slices in one rack of independent nodes, some known to be down.

    >>> rack_law(example_rack()).round(4).tolist()
    [[0.0052, 0.9948]]
    """
    chances = down_distribution(rack.nodes - lost_nodes, rack.unavailability)
    law = count_slices(rack, chances, lost_nodes) * per_state(rack.up_share)
    law[:, 0] += 1 - rack.up_share
    return law


def moments_of(rack: Rack) -> Moments:
    """The moments of ``rack_law``.

    >>> [round(float(moment[0]), 4) for moment in moments_of(example_rack())]
    [0.9948, 0.0052, 0.0052]
    """

    return Moments(*in_batches(lambda _, *at: _moments(rack_law(Rack(*at))), rack.nodes + 1, *rack))


def reach(rack: Rack, sum_variance: Floats, tail: float = _TAIL) -> Floats:
    """How far S strays from its mean at one unavailability, by Bernstein's inequality.

    >>> reach(example_rack(), np.array([100.0])).round().tolist()
    [80.0]
    """
    jump = np.where(rack.up_share < 1, rack.nodes // rack.slice_nodes, 1) * tail / 3
    return np.asarray(jump + np.sqrt(jump**2 + 2 * tail * sum_variance))


def _moments(laws: Floats) -> Moments:
    counts = np.arange(laws.shape[-1])
    mean = total(laws * counts)
    variance = total(laws * (counts - per_state(mean)) ** 2)
    return Moments(mean, variance, total(laws[:, 1:] * laws[:, :-1]))


def _in_waves(
    points: int, rack: Rack, racks: Floats, slices: Floats, event: Event | None
) -> Floats:
    """The chance at each point, once for all the rows that differ only in their waves."""
    first, case = distinct_rows(rack.nodes, rack.slice_nodes, rack.up_share, racks, slices)
    cases, racks, slices = take(rack, first), racks[first], slices[first]
    one_each, kind = distinct_rows(cases.nodes, cases.slice_nodes, cases.up_share)
    kinds = take(cases, one_each)
    if_up = np.stack([_sums_at(points, *key) for key in zip(*kinds[:2], strict=True)], axis=1)
    mean, square = if_up * per_state(kinds.up_share)

    # At most points the fleet is surely short, or surely not.
    gap = per_state(slices - 0.5) - per_state(racks) * mean[kind]
    sum_variance = per_state(racks) * np.maximum(square - mean**2, 0)[kind]
    span = reach(Rack(*map(per_state, cases)), sum_variance, waves.TAIL)
    given = np.zeros(gap.shape) if event else (gap > 0) * 1.0
    row, point = np.nonzero(np.abs(gap) < (span + per_state(cases.nodes) if event else span))
    for _, at in batches_of(cases.nodes[row] + 1, _POINTS_AT_ONCE * 4):
        rows, places = row[at], point[at]
        cells, law = distinct_rows(kind[rows] * points + places)
        shares = waves.unavailabilities(points)[places[cells]]
        each = take(kinds, kind[rows[cells]])._replace(unavailability=shares)
        given[rows, places] = _independent(
            each, rack_law(each), law, racks[rows], slices[rows], event, waves.TAIL
        )
    first, wave = distinct_rows(rack.unavailability, rack.correlation)
    weights = waves.weights(points, rack.unavailability[first], rack.correlation[first])
    return np.asarray(np.sum(given[case] * weights[wave], axis=-1))


@lru_cache(maxsize=512)
def _sums_at(points: int, nodes: float, slice_nodes: float) -> Floats:
    """The mean count of slices in a rack at each point, and its mean square."""
    held = whole_slices(nodes, slice_nodes, int(nodes) + 1)
    return np.array([held, held**2]) @ _nodes_down_at(points, nodes).T


@lru_cache(maxsize=2)
def _nodes_down_at(points: int, nodes: float) -> Floats:
    return down_distribution(nodes, waves.unavailabilities(points))


def _independent(
    rack: Rack,
    laws: Floats,
    law: Ints,
    racks: Floats,
    slices: Floats,
    event: Event | None,
    tail: float,
) -> Floats:
    """The sum at the top of this file. Row i has the rack and its law at ``law[i]``."""
    mean, variance, overlap = take(_moments(laws), law)
    most, changes = rack.nodes // rack.slice_nodes, event(rack) if event else None
    gap, highest = slices - 0.5 - racks * mean, (racks + bool(event)) * most[law]
    span = reach(take(rack, law), racks * variance, tail) + (most[law] if event else 0)
    chances = np.where(gap > 0, 0.0 if event else 1.0, 0)
    unsure = np.flatnonzero((np.abs(gap) < span) & (slices > 0) & (slices <= highest))
    half = rounded_up(np.minimum(np.abs(gap) + span, highest + 1)[unsure] / 2)
    fading = tail / np.maximum((racks * overlap)[unsure], tail / 2)
    counted = np.minimum(half, rounded_up(half * np.arccos(1 - fading) / np.pi + 0.5))
    for terms, batch in batches_of(counted):
        at = unsure[batch]
        first, shared = distinct_rows(law[at] + len(laws) * half[batch])
        used, width = law[at[first]], 2 * per_state(half[batch[first]])
        angle = np.pi * (2 * np.arange(terms) + 1) / width
        phi = _transform(laws[used, : int(most[used].max()) + 1], angle)
        lead = np.ones(1) if changes is None else _transform(changes[used], angle)
        count, wanted = per_state(racks[at]), per_state(slices[at] - 0.5)
        size = np.exp(count * np.log(np.abs(phi) + np.finfo(float).tiny)[shared])
        size *= (np.abs(lead) / (width * np.sin(angle / 2)))[shared]
        phase = count * np.angle(phi)[shared] - wanted * angle[shared]
        if event:
            phase += np.angle(lead)[shared]
        chances[at] = (0 if event else 0.5) - np.sum(size * np.sin(phase), axis=-1)
    return chances


def _transform(laws: Floats, angle: Floats) -> Any:
    """The sum of P(j) exp(i w j), by Horner's rule."""
    values, turn = np.zeros(angle.shape, complex), np.exp(1j * angle)
    for chance in laws.T[::-1]:
        values *= turn
        values += chance[:, np.newaxis]
    return values
