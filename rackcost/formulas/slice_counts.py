"""The law of S, the count of whole slices in a fleet of R racks, to about 1e-10.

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
from rackcost.formulas.waves import TAIL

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
    if (at := np.flatnonzero(calm)).size:
        part = take(rack, at)
        moments = moments_of(part)
        chances[at] = _independent(part, np.arange(len(at)), moments, racks[at], slices[at], event)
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

    def moments(_: int, *columns: Floats) -> Moments:
        law = rack_law(Rack(*columns))
        counts = np.arange(law.shape[-1])
        mean = total(law * counts)
        variance = total(law * (counts - per_state(mean)) ** 2)
        return Moments(mean, variance, total(law[:, 1:] * law[:, :-1]))

    return Moments(*in_batches(moments, rack.nodes + 1, *rack))


def reach(rack: Rack, sum_variance: Floats) -> Floats:
    """How far S strays from its mean at one unavailability, by Bernstein's inequality.

    >>> reach(example_rack(), np.array([100.0])).round().tolist()
    [80.0]
    """
    jump = np.where(rack.up_share < 1, rack.nodes // rack.slice_nodes, 1) * TAIL / 3
    return np.asarray(jump + np.sqrt(jump**2 + 2 * TAIL * sum_variance))


def _in_waves(
    points: int, rack: Rack, racks: Floats, slices: Floats, event: Event | None
) -> Floats:
    """The chance at each point, once for all the rows that differ only in their waves."""
    first, case = distinct_rows(rack.nodes, rack.slice_nodes, rack.up_share, racks, slices)
    cases, racks, slices = take(rack, first), racks[first], slices[first]
    one_each, kind = distinct_rows(cases.nodes, cases.slice_nodes, cases.up_share)
    kinds = take(cases, one_each)
    table = np.stack([_moments_at(points, *key) for key in zip(*kinds[:2], strict=True)], axis=1)
    mean, variance, overlap = table * per_state(kinds.up_share)
    moments = Moments(
        mean, variance + mean * (table[0] - mean), overlap * per_state(kinds.up_share)
    )

    # At most points the fleet is surely short, or surely not.
    gap = per_state(slices) - per_state(racks) * moments.mean[kind]
    margin = per_state(cases.nodes) if event else 1
    span = reach(Rack(*map(per_state, cases)), per_state(racks) * moments.variance[kind]) + margin
    given = (gap > 0) * (0.0 if event else 1.0)
    row, point = np.nonzero(np.abs(gap) < span)
    if row.size:
        cells, law = np.unique(kind[row] * points + point, return_inverse=True)
        at = waves.unavailabilities(points)[cells % points]
        laws = take(kinds, cells // points)._replace(unavailability=at)
        moments = Moments(*(moment.ravel()[cells] for moment in moments))
        given[row, point] = _independent(laws, law, moments, racks[row], slices[row], event)
    first, wave = distinct_rows(rack.unavailability, rack.correlation)
    weights = waves.weights(points, rack.unavailability[first], rack.correlation[first])
    return np.asarray(np.sum(given[case] * weights[wave], axis=-1))


@lru_cache(maxsize=128)
def _moments_at(points: int, nodes: float, slice_nodes: float) -> Floats:
    fields = np.broadcast_arrays(nodes, slice_nodes, waves.unavailabilities(points), 0.0, 1.0)
    return np.array(moments_of(Rack(*fields)))


def _independent(
    laws: Rack, law: Ints, moments: Moments, racks: Floats, slices: Floats, event: Event | None
) -> Floats:
    """The sum at the top of this file. Row i has the rack and the moments at ``law[i]``."""
    rack, (mean, variance, overlap) = take(laws, law), take(moments, law)
    most = rack.nodes // rack.slice_nodes
    gap, span = slices - racks * mean, reach(rack, racks * variance) + (most if event else 1)
    highest = (racks + bool(event)) * most
    chances = np.where(gap > 0, 0.0 if event else 1.0, 0)
    unsure = np.flatnonzero((np.abs(gap) < span) & (slices > 0) & (slices <= highest))
    half = rounded_up(np.minimum(np.abs(gap) + span, highest + 1)[unsure] / 2)
    fading = TAIL / np.maximum((racks * overlap)[unsure], TAIL / 2)
    counted = np.minimum(half, rounded_up(half * np.arccos(1 - fading) / np.pi + 0.5))
    for terms, batch in batches_of(counted):
        at = unsure[batch]
        first, shared = distinct_rows(law[at], half[batch])
        part, width = take(rack, at[first]), 2 * per_state(half[batch][first])
        angle = np.pi * (2 * np.arange(terms) + 1) / width
        phi = _transform(rack_law, part, angle)
        lead = _transform(event, part, angle) if event else np.ones(1)
        count, wanted = per_state(racks[at]), per_state(slices[at] - 0.5)
        size = np.exp(count * np.log(np.abs(phi) + np.finfo(float).tiny)[shared])
        size *= (np.abs(lead) / (width * np.sin(angle / 2)))[shared]
        phase = count * np.angle(phi)[shared] - wanted * angle[shared]
        if event:
            phase += np.angle(lead)[shared]
        chances[at] = (0 if event else 0.5) - np.sum(size * np.sin(phase), axis=-1)
    return chances


def _transform(law_of: Event, rack: Rack, angle: Floats) -> Any:
    """The sum of P(j) exp(i w j), by Horner's rule."""
    values, turn = np.zeros(angle.shape, complex), np.exp(1j * angle)
    for _, rows in batches_of(rack.nodes + 1):
        value, step = values[rows], turn[rows]
        for chance in law_of(take(rack, rows)).T[::-1]:
            value *= step
            value += chance[:, np.newaxis]
        values[rows] = value
    return values
