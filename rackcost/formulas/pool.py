"""A cluster in which any node can stand in for any other, so that one pool of spares serves all.

The nodes that are down follow ``spares.down_distribution`` over the whole cluster.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats
from rackcost.formulas.batches import in_batches, power_of_two
from rackcost.formulas.fleet import MOST_RACKS, TIE, Rack
from rackcost.formulas.spares import (
    down_distribution,
    failures_per_mtbf,
    p_more_down,
    per_state,
    total,
    usable_fraction,
)

_TAIL_DEVIATIONS, _TAIL_NODES = 12, 50  # a binomial has under 1e-30 left beyond both together
_WAVE_NODES = 4095  # enough that the share down is the wave's, not chance


class Pool(NamedTuple):
    """How a cluster fares when ``working`` of its nodes are wanted."""

    p_short: Floats
    usable_nodes: Floats
    shortfalls_per_mtbf: Floats


def pool_outcome(
    nodes: Floats, working: Floats, unavailability: Floats, correlation: Floats
) -> Pool:
    """P(up < working); E[min(up, working)]; and P(up = working) x the failure rate there.

    >>> [round(float(x[0]), 4) for x in pool_outcome(*np.array([[3], [2], [0.1], [0]]))]
    [0.028, 1.971, 0.486]
    """
    width = _states(nodes, nodes - working, unavailability, correlation)
    return Pool(*in_batches(_outcome, width, nodes, working, unavailability, correlation))


def nodes_needed(
    working: Floats, unavailability: Floats, correlation: Floats, availability: Floats
) -> Floats:
    """The fewest nodes for which P(up >= working) >= availability; NaN if too many.

    Taking nodes one by one, the count j that are down before the k-th that is up is beta negative
    binomial: P(j + 1) / P(j) = (k + j)(u + j t) / ((j + 1)(1 + (k + j) t)), t = rho / (1 - rho).

    >>> nodes_needed(*np.array([[128], [0.02], [0], [0.99]])).tolist()
    [135.0]
    """
    spread = correlation / (1 - correlation)
    terms = power_of_two(np.where(spread > 0, working, 1))
    (log_none,) = in_batches(_log_p_none_down, terms, working, unavailability, spread)
    columns = (working, unavailability, spread, availability, log_none)
    spares, width = np.full(len(working), np.nan), power_of_two(working * unavailability + 32)
    while (rows := np.flatnonzero(np.isnan(spares) & (width < 2 * MOST_RACKS))).size:
        (spares[rows],) = in_batches(_down_on_the_way, width[rows], *(c[rows] for c in columns))
        width = 2 * width
    return np.where(working + spares <= MOST_RACKS, working + spares, np.nan)


def spares_needed(
    nodes: Floats, unavailability: Floats, correlation: Floats, availability: Floats
) -> Floats:
    """The fewest of these nodes to hold back: the least k with P(down <= k) >= availability.

    >>> spares_needed(*np.array([[135], [0.02], [0], [0.99]])).tolist()
    [7.0]
    """
    width = _states(nodes, np.zeros_like(nodes), unavailability, correlation)
    return in_batches(_quantile, width, nodes, unavailability, correlation, availability)[0]


def racks_through_waves(rack: Rack, slices: Floats, availability: Floats) -> Floats:
    """Racks to buy if the correlation spans the fleet, so that all racks have a bad week together.

    slices / E[slices a rack], at the share of nodes down that is passed only 1 - availability of
    the time. An estimate for fleets of some tens of racks and more, at a high availability.

    >>> rack = Rack(*np.array([[18], [16], [0.02], [0.0124], [1]]))
    >>> racks_through_waves(rack, np.array([128]), np.array([0.99])).tolist()
    [149.0]
    """
    nodes = np.full_like(slices, _WAVE_NODES, dtype=float)
    wave = spares_needed(nodes, rack.unavailability, rack.correlation, availability) / (nodes + 1)
    usable = rack.up_share * usable_fraction(rack.nodes, rack.slice_nodes, wave)
    with np.errstate(divide="ignore"):
        return np.ceil(slices * rack.slice_nodes / (usable * rack.nodes))


def _states(nodes: Floats, spares: Floats, unavailability: Floats, correlation: Floats) -> Floats:
    """Counts of nodes down that matter. Correlation has a long tail, so then all do."""
    mean = nodes * unavailability
    reach = np.maximum(mean + _TAIL_DEVIATIONS * np.sqrt(mean), spares) + _TAIL_NODES
    return power_of_two(np.where(correlation > 0, nodes, np.minimum(nodes, reach)) + 1)


def _log_p_none_down(
    terms: int, working: Floats, unavailability: Floats, spread: Floats
) -> tuple[Floats]:
    """After i nodes that are up, the next is down with chance u / (1 + i t)."""
    before = np.arange(terms)
    logs = np.log1p(-per_state(unavailability) / (1 + before * per_state(spread)))
    return (total(logs * (before < per_state(working))) * np.where(spread > 0, 1, working),)


def _down_on_the_way(states: int, *columns: Floats) -> tuple[Floats]:
    """The quantile of the count of nodes down; NaN if it lies beyond ``states``."""
    working, unavailability, spread, availability, log_none = map(per_state, columns)
    down = np.arange(states - 1)
    taken = working + down
    ratio = taken * (unavailability + down * spread) / ((down + 1) * (1 + taken * spread))
    with np.errstate(divide="ignore"):
        logs = log_none + np.cumsum(np.log(np.insert(ratio, 0, 1.0, axis=-1)), axis=-1)
    too_few = np.cumsum(np.exp(logs), axis=-1) < availability - TIE
    return (np.where(too_few[:, -1], np.nan, too_few.sum(axis=-1)),)


def _quantile(
    states: int, nodes: Floats, unavailability: Floats, correlation: Floats, availability: Floats
) -> tuple[Floats]:
    covered = np.cumsum(down_distribution(nodes, unavailability, correlation, states), axis=-1)
    return (np.sum(covered < per_state(availability) - TIE, axis=-1, dtype=float),)


def _outcome(
    states: int, nodes: Floats, working: Floats, unavailability: Floats, correlation: Floats
) -> Pool:
    chances = down_distribution(nodes, unavailability, correlation, states)
    up = per_state(nodes) - np.arange(states)
    failures = failures_per_mtbf(nodes, unavailability, correlation, states)
    return Pool(
        p_more_down(chances, nodes - working),
        total(chances * np.clip(up, 0, per_state(working))),
        total(chances * failures * (up == per_state(working))),
    )
