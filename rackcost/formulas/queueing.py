"""Waiting in a queue: Poisson arrivals, several servers, first come first served.

Service times are lognormal, and their ``variation`` is the standard deviation over the mean.
Against simulation, the waits are within 20% up to a variation of 1, and about 40% at 2.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Bools, Floats, Numbers

_TAIL = 0.01  # the share of requests beyond the 99th percentile
_NORMAL_P99 = 2.3263478740408408
_MOST_UTILIZATION = 0.999  # a full queue never settles; this keeps its wait a number
_NODES = np.arange(-12, 5.1, 0.5)  # of Erlang's integral, in widths of its peak
_MOST_DOUBLINGS = 24


class Wait(NamedTuple):
    mean_s: Floats
    p99_s: Floats


def wait_chance(servers: Floats, load: Floats) -> Floats:
    """Erlang's C: the chance that all servers are busy, when ``load`` of them are on average.

    1 / C = load x the integral of t (1 + t)^(servers - 1) exp(-load t) over t > 0 (Jagers and van
    Doorn, 1991). It is summed over log t, so a million servers cost no more than one.

    >>> wait_chance(np.array([1.0, 2.0]), np.array([0.7, 1.0])).round(4).tolist()
    [0.7, 0.3333]
    """
    spare = servers + 1 - load
    peak = (spare + np.sqrt(spare * spare + 8 * load)) / (2 * load)
    width = (load * peak - (servers - 1) * peak / (1 + peak) ** 2) ** -0.5

    def log_term(t: Floats) -> Floats:
        return np.asarray(2 * np.log(t) + (servers - 1) * np.log1p(t) - load * t)

    highest = log_term(peak)
    area = np.exp(log_term(peak * np.exp(np.multiply.outer(_NODES, width))) - highest).sum(axis=0)
    return np.asarray(np.exp(-highest) / (load * area * width * (_NODES[1] - _NODES[0])))


def wait(servers: Floats, utilization: Floats, service_s: Numbers, variation: Numbers) -> Wait:
    """Allen and Cunneen: those who wait do so for D = S (1 + v^2) / (2 c (1 - u)) on average.

    The mean is C D, and with an exponential tail the 99th percentile is D ln(100 C).

    >>> np.round(wait(np.array(1.0), np.array(0.7), 1, 1), 2).tolist()  # exact for M/M/1
    [2.33, 14.16]
    """
    utilization = np.minimum(utilization, _MOST_UTILIZATION)
    chance = wait_chance(servers, servers * utilization)
    delay_s = service_s * (1 + np.square(variation)) / (2 * servers * (1 - utilization))
    return Wait(chance * delay_s, delay_s * np.log(np.maximum(chance / _TAIL, 1)))


def service_p99(variation: Numbers) -> Floats:
    """The 99th percentile of a lognormal over its mean: exp(2.33 s - s^2 / 2), s^2 = ln(1 + v^2).

    >>> round(float(service_p99(1.0)), 2)
    4.9
    """
    spread = np.sqrt(np.log1p(np.square(variation)))
    return np.asarray(np.exp(_NORMAL_P99 * spread - spread * spread / 2))


def with_service(waiting: Wait, service_s: Floats, variation: Numbers) -> Wait:
    """What the wait and a longer prompt than the mean add to the mean service time.

    The two are seldom at their worst together: p99 = W + hypot(W99 - W, S99 - S).

    >>> float(with_service(Wait(1.0, 4.0), 1.0, 1.0).p99_s.round(2))  # 1 + hypot(3, 3.9)
    5.92
    """
    longer_s = service_s * (service_p99(variation) - 1)
    tail_s = np.hypot(np.maximum(waiting.p99_s - waiting.mean_s, 0), longer_s)
    return Wait(waiting.mean_s, waiting.mean_s + tail_s)


def fewest(least: Floats, suffices: Callable[[Floats], Bools]) -> Floats:
    """The lowest whole number from ``least`` up that suffices, by doubling and then bisection.

    >>> fewest(np.array([3.0, 50.0]), lambda count: count >= 41).tolist()
    [41.0, 50.0]
    """
    low, high = least, least
    for doubling in range(_MOST_DOUBLINGS):
        if (enough := suffices(high)).all():
            break
        low, high = np.where(enough, low, high + 1), np.where(enough, high, high + 2**doubling)
    while (low < high).any():
        middle = np.floor((low + high) / 2)
        enough = suffices(middle) | (low >= high)
        low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
    return high
