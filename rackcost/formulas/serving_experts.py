"""How many experts a pass reads, and how many tokens they get, on the busiest GPU.

Every GPU waits for that one. Routing is taken as random, with experts that differ in popularity;
the tests check these approximations against a simulation. They hold from one token up.
"""

import numpy as np

from rackcost.formulas.arrays import Floats


def expected_maximum(count: Floats) -> Floats:
    """The mean of the largest of ``count`` standard normal values.

    Blom's position (n - 3/8) / (n + 1/4), through Tukey's lambda form of the normal quantile.

    >>> [round(float(expected_maximum(n)), 1) for n in (1, 8, 64)]
    [0.0, 1.4, 2.3]
    """
    position = (count - 0.375) / (count + 0.25)
    return 4.91 * (position**0.14 - (1 - position) ** 0.14)


def hit_share(tokens: Floats, chance: Floats, skew: Floats) -> Floats:
    """Share of the experts that get a token, when a token picks ``chance`` = top_k / experts.

    1 - (1 - c) (1 + s c (tokens - 1))^(-1/s): popularity is gamma distributed with variance s.
    As s falls to 0 this is uniform routing.

    >>> [round(float(hit_share(tokens, 8 / 256, 1e-6)), 2) for tokens in (1, 32, 1000)]
    [0.03, 0.63, 1.0]
    """
    return np.asarray(1 - (1 - chance) * (1 + skew * chance * (tokens - 1)) ** (-1 / skew))


def busiest_hits(local_experts: Floats, share: Floats, ep: Floats) -> Floats:
    """Experts read by the busiest of ``ep`` groups: n p + z(ep) sqrt(n p (1 - p)), at most n.

    >>> round(float(busiest_hits(32, 0.5, 8)))
    20
    """
    mean = local_experts * share
    return np.minimum(mean + expected_maximum(ep) * np.sqrt(mean * (1 - share)), local_experts)


def busiest_copies(copies: Floats, local_experts: Floats, ep: Floats, spread: Floats) -> Floats:
    """Token copies at the busiest group, of ``copies`` in all: m + z(ep) sqrt(m + (v m)^2 / n).

    m is the mean, and v the spread of the experts' loads that the engine's balancing leaves.

    >>> round(float(busiest_copies(800, 32, 8, 0.0)))
    114
    """
    mean = copies / ep
    variance = mean + (spread * mean) ** 2 / np.maximum(local_experts, 1)
    return np.asarray(mean + expected_maximum(ep) * np.sqrt(variance))
