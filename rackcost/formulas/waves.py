"""Failures that come in waves: the whole fleet shares one unavailability x, which varies.

x follows Beta(u / t, (1 - u) / t), t = rho / (1 - rho), so its mean is u and any two nodes have
the correlation rho. Given x, nodes are independent, and any chance about N of them is a polynomial
in x. Its mean is then a weighted sum of its values at Chebyshev points (Fejer's rule with modified
moments: Piessens and Branders, BIT 13, 1973). The points depend on neither u nor rho, so a sweep
shares them. Valid for u and rho in [0, 1).
"""

import numpy as np

from rackcost.formulas.arrays import Floats
from rackcost.formulas.batches import in_batches, rounded_up

TAIL = 25.0  # sums are followed until less than exp(-25), or 1e-11, is left out

_QUANTILE_POINTS = 512


def points_for(nodes: Floats) -> Floats:
    """Enough points for N nodes, whose j-th Chebyshev coefficient is under about exp(-j^2 / N).

    >>> points_for(np.array([18, 2304])).tolist()
    [24.0, 256.0]
    """
    return rounded_up(np.sqrt(TAIL * nodes) + 1)


def unavailabilities(points: int) -> Floats:
    """The values of x to sum over: sin^2(pi (i + 1/2) / (2 points)).

    >>> unavailabilities(3).round(3).tolist()
    [0.067, 0.5, 0.933]
    """
    return np.sin((np.arange(points) + 0.5) * np.pi / (2 * points)) ** 2


def weights(points: int, unavailability: Floats, correlation: Floats) -> Floats:
    """For each row, the weight of each point: the cosine transform of M_j = E[T_j(1 - 2 x)].

    (1 + j t) M_(j+1) = 2 (1 - 2 u) M_j - (1 - j t) M_(j-1). Two nodes are both down with chance
    u^2 + rho u (1 - u):

    >>> (weights(3, np.array([0.1]), np.array([0.5])) @ unavailabilities(3) ** 2).round(6).tolist()
    [0.055]
    """
    terms = np.array([1 - 2 * unavailability, correlation / (1 - correlation)])
    # For one row, plain numbers go through the loop thirty times as fast.
    first, spread = terms[:, 0].tolist() if len(correlation) == 1 else terms
    moments, twice = [first**0, first], 2 * first
    for j in range(1, points - 1):
        moments.append((twice * moments[-1] - (1 - j * spread) * moments[-2]) / (1 + j * spread))
    turn = np.exp(0.5j * np.pi * np.arange(points) / points)
    return 2 * np.fft.irfft(np.reshape(moments, (points, -1)).T * turn, 2 * points)[:, :points]


def rough_quantile(unavailability: Floats, correlation: Floats, chance: Floats) -> Floats:
    """The x that is not passed for this share of the time, closely enough to start a search.

    >>> rough_quantile(*np.array([[0.02], [0.0124], [0.99]])).round(3).tolist()
    [0.072]
    """

    def quantile(points: int, unavailability: Floats, rho: Floats, chance: Floats) -> list[Floats]:
        below = np.cumsum(weights(points, unavailability, rho), axis=-1)
        rows, cell = np.arange(len(rho)), np.argmax(below >= chance[:, np.newaxis], axis=-1)
        before = np.where(cell > 0, below[rows, cell - 1], 0)
        place = cell + (chance - before) / (below[rows, cell] - before)
        return [np.sin(place * np.pi / (2 * points)) ** 2]

    points = np.full(len(chance), _QUANTILE_POINTS)
    (found,) = in_batches(quantile, points, unavailability, correlation, chance)
    return np.where(correlation * _QUANTILE_POINTS**2 > TAIL, found, unavailability)


def worst_unavailability(unavailability: Floats, correlation: Floats) -> Floats:
    """An x that is passed less than about 1e-7 of the time: asin(sqrt(x)) has a normal tail.

    >>> round(float(worst_unavailability(0.02, 0.0124)), 2)
    0.31
    """
    angle = np.arcsin(np.sqrt(unavailability)) + 4 * np.sqrt(correlation / (1 - correlation))
    return np.asarray(np.sin(np.minimum(angle, np.pi / 2 - 1e-7)) ** 2)
