"""Failures that come in waves: the whole fleet shares one unavailability x, which varies.

x follows Beta(u / t, (1 - u) / t), t = rho / (1 - rho), so its mean is u and any two nodes have
the correlation rho. Given x, nodes are independent, and any chance about N of them is a polynomial
in x. Its mean is then a weighted sum of its values at Chebyshev points (Fejer's rule with modified
moments: Piessens and Branders, BIT 13, 1973). The points depend on neither u nor rho, so a sweep
shares them. Valid for u and rho in [0, 1).
"""

import numpy as np

from rackcost.formulas.arrays import Floats
from rackcost.formulas.batches import rounded_up

TAIL = 18.0  # terms under exp(-18), or 2e-8, are left out
_MOST_POINTS = 12_288  # enough for 8 million nodes; more are placed to about 0.1%


def points_for(nodes: Floats) -> Floats:
    """Enough points for N nodes, whose j-th Chebyshev coefficient is under about exp(-j^2 / N).

    >>> points_for(np.array([18, 2304])).tolist()
    [24.0, 256.0]
    """
    return np.minimum(rounded_up(np.sqrt(TAIL * nodes) + 1), _MOST_POINTS)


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
    moments, stride = [first**0, first], spread * 0
    for _ in range(points - 2):  # the same equation, in fewer steps
        stride = stride + spread
        moments.append(moments[-2] + 2 * (first * moments[-1] - moments[-2]) / (1 + stride))
    turn = np.exp(0.5j * np.pi * np.arange(points) / points)
    return 2 * np.fft.irfft(np.reshape(moments, (points, -1)).T * turn, 2 * points)[:, :points]


def rough_quantile(unavailability: Floats, correlation: Floats, deviations: Floats) -> Floats:
    """The x at a normal score, to start a search: Wilson and Hilferty's cube, for -log(1 - x).

    >>> round(float(rough_quantile(0.02, 0.0124, 2.326)), 2)
    0.07
    """
    spread = np.sqrt(correlation / (1 - correlation) / np.maximum(unavailability, 1e-12)) / 3
    cube = np.maximum(1 - spread**2 + deviations * spread, 0) ** 3
    return np.asarray(-np.expm1(np.maximum(np.log1p(-unavailability) * cube, -TAIL)))


def worst_unavailability(unavailability: Floats, correlation: Floats) -> Floats:
    """An x that is passed less than about 1e-7 of the time: asin(sqrt(x)) has a normal tail.

    >>> round(float(worst_unavailability(0.02, 0.0124)), 2)
    0.31
    """
    angle = np.arcsin(np.sqrt(unavailability)) + 4 * np.sqrt(correlation / (1 - correlation))
    return np.asarray(np.sin(np.minimum(angle, np.pi / 2 - 1e-7)) ** 2)
