"""One rack, cut into slices: how many of its nodes work, and how long its spares last.

A slice is a set of nodes that a job needs in one rack. Arguments broadcast against each other;
a distribution has one more axis, which counts the nodes that are down from 0. The laws are the
binomial and beta-binomial, valid in the steady state for racks of identical nodes.
"""

from typing import Any

import numpy as np

from rackcost.formulas.arrays import Floats, Ints, Numbers

_LEAST_UNAVAILABILITY, _MOST_UNAVAILABILITY = 1e-9, 0.9  # where a break-even is looked for
_HALVINGS = 40  # narrows that range to eleven digits


def per_state(values: "Numbers | Ints") -> Floats:
    """One value a row, lined up against the last axis of a distribution."""
    return np.asarray(values, float)[..., np.newaxis]


def total(terms: Any) -> Floats:
    """The sum over the last axis, taken in order, so that padding cannot move its last digit."""
    return np.asarray(np.cumsum(terms, axis=-1)[..., -1])


def down_distribution(
    nodes: "Numbers | Ints", unavailability: Numbers, correlation: Numbers = 0.0, states: int = 0
) -> Floats:
    """P(k of n nodes are down): beta-binomial, which is binomial at a correlation rho of 0.

    P(k + 1) / P(k) = (n - k)(u + k t) / ((k + 1)(1 - u + (n - k - 1) t)), t = rho / (1 - rho)
    (Griffiths, Biometrics 29, 1973). Valid for u and rho in [0, 1). ``states`` cuts off a tail
    that is known to be empty. Working in logarithms keeps small chances accurate.

    >>> down_distribution(2, 0.1, np.array([0, 0.5])).round(3).tolist()
    [[0.81, 0.18, 0.01], [0.855, 0.09, 0.055]]
    """
    n, u, rho = per_state(nodes), per_state(unavailability), per_state(correlation)
    spread = rho / (1 - rho)
    down = np.arange((states or int(n.max(initial=1)) + 1) - 1)
    up = np.maximum(n - down, 0)
    ratio = up * (u + down * spread) / ((down + 1) * (1 - u + np.maximum(up - 1, 0) * spread))
    with np.errstate(divide="ignore"):
        logs = np.cumsum(np.log(np.insert(ratio, 0, 1.0, axis=-1)), axis=-1)
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / per_state(total(weights)))


def whole_slices(
    rack_nodes: "Numbers | Ints", slice_nodes: "Numbers | Ints", states: int
) -> Floats:
    """Slices that a rack holds with 0, 1, 2, ... nodes down: floor((n - k) / s).

    >>> whole_slices(18, 8, 5).tolist()
    [2.0, 2.0, 2.0, 1.0, 1.0]
    """
    up = np.maximum(per_state(rack_nodes) - np.arange(states), 0)
    return np.floor(up / per_state(slice_nodes))


def mean_slices(
    chances: Floats, rack_nodes: "Numbers | Ints", slice_nodes: "Numbers | Ints"
) -> Floats:
    """E[floor(up / s)], from the chance of each count of nodes down.

    >>> float(mean_slices(np.array([0.5, 0.25, 0.25]), 2, 1))
    1.25
    """
    return total(chances * whole_slices(rack_nodes, slice_nodes, chances.shape[-1]))


def usable_fraction(
    rack_nodes: "Numbers | Ints",
    slice_nodes: "Numbers | Ints",
    unavailability: Numbers,
    correlation: Numbers = 0.0,
) -> Floats:
    """How much of a rack complete slices can use, on average: E[s floor(up / s)] / n.

    >>> round(float(usable_fraction(18, 16, 0.02)), 6)
    0.884256
    """
    chances = down_distribution(rack_nodes, unavailability, correlation)
    slices = mean_slices(chances, rack_nodes, slice_nodes)
    return np.asarray(np.minimum(slices * slice_nodes / rack_nodes, 1))


def p_more_down(chances: Floats, most_down: Numbers) -> Floats:
    """P(down > k), summed over the tail itself, so that a tiny chance keeps its digits.

    >>> round(float(p_more_down(down_distribution(18, 0.02), 2)), 6)
    0.005212
    """
    beyond = np.arange(chances.shape[-1]) > per_state(most_down)
    return np.minimum(total(chances * beyond), 1)


def failures_per_mtbf(
    nodes: Numbers, unavailability: Numbers, correlation: Numbers, states: int
) -> Floats:
    """The rate at which one more node fails with k down, in failures an MTBF: n - k if independent.

    With correlation, (n - k)(1 + k t / u)(1 - u) / (1 - u + (n - k - 1) t). This is the one
    birth-death chain with independent repairs whose long-run law is ``down_distribution``, and
    it keeps the mean MTBF. With instant repairs no two nodes are down, so rho has no effect.

    >>> failures_per_mtbf(18, 0.02, 0.0, 3).tolist()
    [18.0, 17.0, 16.0]
    """
    u, rho = per_state(unavailability), per_state(correlation)
    spread = np.where(u > 0, rho / (1 - rho), 0)
    down = np.arange(states)
    up = np.maximum(per_state(nodes) - down, 0)
    contagion = 1 + down * spread / np.where(u > 0, u, 1)
    return np.asarray(up * contagion * ((1 - u) / (1 - u + np.maximum(up - 1, 0) * spread)))


def days_to_more_down(
    most_down: Floats, failures_per_day: Floats, repair_days: Floats, rack_faults_per_day: Floats
) -> Floats:
    """Mean days from a healthy rack until more than k nodes are down, or the whole rack is.

    First passage in a birth-death chain, with exponential repairs done in parallel. The mean
    time from j down to j + 1 or to a rack fault is d_j = 1 / (f_j / (1 + j d_(j-1) / repair) + g),
    and the climb goes on with chance 1 - g d_j.

    >>> round(float(days_to_more_down(2, np.array([18, 17, 16]) / 490, 10, 0)), 1)
    822.3
    """
    days = step_days = np.zeros(failures_per_day.shape[:-1])
    climbing = np.ones_like(days)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for down in range(int(np.max(most_down, initial=0)) + 1):
            setbacks = down * step_days / repair_days if down else 0
            step_days = 1 / (failures_per_day[..., down] / (1 + setbacks) + rack_faults_per_day)
            days = days + np.where(down <= most_down, climbing * step_days, 0)
            climbing = climbing * np.where(
                rack_faults_per_day > 0, 1 - rack_faults_per_day * step_days, 1
            )
    return days


def break_even_unavailability(
    rack_nodes: Floats, slice_nodes: Floats, correlation: Numbers = 0.0
) -> Floats:
    """The unavailability below which whole racks give more than this slice, by bisection.

    NaN for a slice that divides the rack, which never loses, and for one that never wins.

    >>> round(float(break_even_unavailability(18, 16)), 5)
    0.00653
    """

    def slice_wins(unavailability: Numbers) -> Any:
        chances = down_distribution(rack_nodes, unavailability, correlation)
        slices = mean_slices(chances, rack_nodes, slice_nodes)
        return slices * slice_nodes > chances[..., 0] * rack_nodes

    low, high = np.array(_LEAST_UNAVAILABILITY), np.array(_MOST_UNAVAILABILITY)
    crosses = (rack_nodes % slice_nodes > 0) & slice_wins(high)
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        wins = slice_wins(middle)
        low, high = np.where(wins, low, middle), np.where(wins, middle, high)
    return np.where(crosses, high, np.nan)
