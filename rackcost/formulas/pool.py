"""A cluster in which any node can stand in for any other, so that one pool of spares serves all.

The nodes that are down follow ``spares.down_distribution`` over the whole cluster.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats
from rackcost.formulas.batches import in_batches, rounded_up
from rackcost.formulas.fleet import TIE, Rack, racks_needed
from rackcost.formulas.spares import (
    down_distribution,
    failures_per_mtbf,
    p_more_down,
    per_state,
    total,
)

_TAIL_DEVIATIONS, _TAIL_NODES = 12, 50  # a binomial has under 1e-30 left beyond both together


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

    >>> nodes_needed(*np.array([[128], [0.02], [0], [0.99]])).tolist()
    [135.0]
    """
    one = np.ones_like(working, dtype=float)
    return racks_needed(Rack(one, one, unavailability, correlation, one), working, availability)


def spares_needed(
    nodes: Floats, unavailability: Floats, correlation: Floats, availability: Floats
) -> Floats:
    """The fewest of these nodes to hold back: the least k with P(down <= k) >= availability.

    >>> spares_needed(*np.array([[135], [0.02], [0], [0.99]])).tolist()
    [7.0]
    """
    width = _states(nodes, np.zeros_like(nodes), unavailability, correlation)
    return in_batches(_quantile, width, nodes, unavailability, correlation, availability)[0]


def _states(nodes: Floats, spares: Floats, unavailability: Floats, correlation: Floats) -> Floats:
    """Counts of nodes down that matter. Correlation has a long tail, so then all do."""
    mean = nodes * unavailability
    reach = np.maximum(mean + _TAIL_DEVIATIONS * np.sqrt(mean), spares) + _TAIL_NODES
    return rounded_up(np.where(correlation > 0, nodes, np.minimum(nodes, reach)) + 1)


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
