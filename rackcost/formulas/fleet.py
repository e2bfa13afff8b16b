"""Many racks together: how many it takes to keep a number of slices whole.

Racks fail independently of each other. The fleet's count of slices is then a sum of equal laws,
found exactly, to about 1e-13, as a power of their Fourier transform.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Bools, Floats, Ints, take
from rackcost.formulas.batches import in_batches, least_count, power_of_two
from rackcost.formulas.spares import (
    down_distribution,
    failures_per_mtbf,
    per_state,
    total,
    whole_slices,
)

MOST_RACKS = 2_500_000  # ten million GPUs, even at one small node a rack
TIE = 1e-12  # a chance that misses its target by rounding alone meets it

_TAIL = 32.0  # sums are followed until less than exp(-32) is left outside
_NOISE = 1e-14  # what the transform's rounding leaves where there is no chance


class Rack(NamedTuple):
    """One kind of rack a row."""

    nodes: Floats
    slice_nodes: Floats
    unavailability: Floats
    correlation: Floats
    up_share: Floats  # share of the time in which no whole-rack fault holds it down


def example_rack() -> Rack:
    """16 of 18 nodes at 2% unavailability, for the worked examples."""
    return Rack(*np.array([[18], [16], [0.02], [0], [1]]))


def racks_needed(rack: Rack, slices: Floats, availability: Floats) -> Floats:
    """The fewest racks for which P(whole slices >= wanted) >= availability; NaN if too many.

    >>> racks_needed(example_rack(), np.array([128]), np.array([0.99])).tolist()
    [131.0]
    """
    mean, variance = in_batches(_moments, rack.nodes + 1, *rack)

    def is_enough(rows: Ints, racks: Floats) -> Bools:
        chosen = take(rack, rows)
        width = _window(chosen, racks, variance[rows])
        (short,) = in_batches(_p_short, width, racks, slices[rows], mean[rows], *chosen)
        return short <= 1 - availability[rows] + TIE

    if_healthy = np.ceil(slices / (rack.nodes // rack.slice_nodes))
    low = np.maximum(if_healthy, _markov_bound(slices, mean, availability))
    with np.errstate(divide="ignore", invalid="ignore"):
        margin = _normal_quantile(availability) * np.sqrt(slices / mean * variance)
        guess = np.ceil((slices - 0.5 + margin) / mean)
    return least_count(is_enough, low, guess, MOST_RACKS)


def p_enough_slices(rack: Rack, racks: Floats, slices: Floats) -> Floats:
    """P(whole slices >= wanted), in a fleet of this many racks.

    >>> round(float(p_enough_slices(example_rack(), np.array([2.0]), np.array([2.0]))[0]), 4)
    0.9896
    """
    mean, variance = in_batches(_moments, rack.nodes + 1, *rack)
    (short,) = in_batches(_p_short, _window(rack, racks, variance), racks, slices, mean, *rack)
    return np.clip(1 - short, 0, 1)


def most_productive_slices(rack: Rack, racks: Floats) -> Floats:
    """The job size k, in slices, with the most k P(whole slices >= k): a larger job does more
    while it runs, and waits for repairs more often.

    >>> most_productive_slices(example_rack(), np.array([32.0])).tolist()
    [31.0]
    """
    mean, variance = in_batches(_moments, rack.nodes + 1, *rack)
    (best,) = in_batches(_most_productive, _window(rack, racks, variance), racks, mean, *rack)
    return np.maximum(best, 1)


def _markov_bound(wanted: Floats, mean_each: Floats, availability: Floats) -> Floats:
    """Fewer racks than this cannot do, since P(sum >= wanted) <= N mean / wanted.

    >>> float(_markov_bound(np.array(100.0), np.array(0.25), np.array(0.5)))
    200.0
    """
    with np.errstate(divide="ignore"):
        return np.minimum(np.floor(availability * wanted / mean_each), MOST_RACKS + 1)


def shortfalls_per_day(
    rack: Rack, racks: Floats, slices: Floats, mtbf_days: Floats, rack_faults_per_day: Floats
) -> Floats:
    """How often the fleet drops from enough slices to too few, in the long run.

    For one of N racks, in each of its states: the rate of a node failure that breaks a slice,
    times the chance that the fleet has none over; and the rate of a rack fault, times the chance
    that it has fewer over than this rack holds.

    >>> one = np.ones(1)
    >>> round(float(shortfalls_per_day(example_rack(), 131 * one, 128 * one, 490, 0)[0]) * 365, 1)
    1.8
    """
    mean, variance = in_batches(_moments, rack.nodes + 1, *rack)
    width = _window(rack, racks, variance)
    by_node, by_rack = in_batches(_exposure, width, racks, slices, mean, *rack)
    return racks * rack.up_share * (by_node / mtbf_days + by_rack * rack_faults_per_day)


def _normal_quantile(chance: Floats) -> Floats:
    """Tukey's lambda approximation, which is close enough to start a search."""
    return np.asarray(4.91 * (chance**0.14 - (1 - chance) ** 0.14))


def _states(rack: Rack) -> tuple[Floats, Floats]:
    """For each count of nodes down: its chance, and the slices that are left."""
    chances = down_distribution(rack.nodes, rack.unavailability, rack.correlation)
    return chances, whole_slices(rack.nodes, rack.slice_nodes, chances.shape[-1])


def _moments(_: int, *columns: Floats) -> tuple[Floats, Floats]:
    rack = Rack(*columns)
    chances, held = _states(rack)
    mean = rack.up_share * total(chances * held)
    return mean, np.maximum(rack.up_share * total(chances * held**2) - mean**2, 0)


def _window(rack: Rack, racks: Floats, variance: Floats) -> Floats:
    """A span of counts that holds the whole sum, by Bernstein's inequality."""
    most = rack.nodes // rack.slice_nodes
    reach = np.sqrt(2 * racks * variance * _TAIL) + 2 * most * _TAIL / 3
    return power_of_two(np.minimum(2 * reach, racks * most) + 1)


def _fleet_law(width: int, rack: Rack, racks: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """The lowest count in the window, and the chance of each count of slices from there."""
    chances, held = _states(rack)
    cells = (np.arange(len(racks))[:, np.newaxis] * width + held).astype(np.intp)
    weights = chances * per_state(rack.up_share)
    one = np.bincount(cells.ravel(), weights.ravel(), len(racks) * width).reshape(-1, width)
    one = one + per_state(1 - rack.up_share) * (np.arange(width) == 0)
    wrapped = np.fft.irfft(np.fft.rfft(one) ** per_state(racks), width)
    highest = racks * (rack.nodes // rack.slice_nodes)
    lowest = np.maximum(np.minimum(np.floor(racks * mean - width / 2), highest - width + 1), 0)
    places = (per_state(lowest) + np.arange(width)).astype(np.intp) % width
    law = np.take_along_axis(wrapped, places, axis=-1)
    return lowest, np.where(law > _NOISE, law, 0)


def _p_short(
    width: int, racks: Floats, slices: Floats, mean: Floats, *columns: Floats
) -> tuple[Floats]:
    lowest, law = _fleet_law(width, Rack(*columns), racks, mean)
    return (total(law * (np.arange(width) < per_state(slices - lowest))),)


def _most_productive(width: int, racks: Floats, mean: Floats, *columns: Floats) -> tuple[Floats]:
    lowest, law = _fleet_law(width, Rack(*columns), racks, mean)
    at_least = np.cumsum(law[:, ::-1], axis=-1)[:, ::-1]
    return (lowest + np.argmax((per_state(lowest) + np.arange(width)) * at_least, axis=-1),)


def _exposure(
    width: int, racks: Floats, slices: Floats, mean: Floats, *columns: Floats
) -> tuple[Floats, Floats]:
    """One rack's node failures an MTBF that cause a shortfall, and its share of faults that do."""
    rack = Rack(*columns)
    lowest, others = _fleet_law(width, rack, racks - 1, mean)
    below = np.cumsum(np.insert(others, 0, 0.0, axis=-1), axis=-1)

    def p_others_below(counts: Floats) -> Floats:
        places = np.clip(counts - per_state(lowest), 0, width).astype(np.intp)
        return np.take_along_axis(below, places, axis=-1)

    chances, held = _states(rack)
    wanted, states = per_state(slices), chances.shape[-1]
    short_now = p_others_below(wanted - held)
    after_failure = whole_slices(rack.nodes - 1, rack.slice_nodes, states)
    failures = failures_per_mtbf(rack.nodes, rack.unavailability, rack.correlation, states)
    return (
        total(chances * failures * (p_others_below(wanted - after_failure) - short_now)),
        total(chances * (p_others_below(wanted) - short_now)),
    )
