"""A fleet's MTBF, repair time and correlation, estimated from its outages.

Times are in days. An end of +inf is an outage that is still open, and a start of -inf one whose
start the log does not hold. The estimates assume that the fleet's size and rates stay the same
throughout the window.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows

CONFIDENCE = 0.95
PERIODS = 10  # few enough that each outlasts most repairs, so that they are nearly independent

_TAILS = np.array([(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
_LEAST_VARIANCE_RATIO = 1e-6  # keeps its logarithm finite


class Outages(NamedTuple):
    """Spells out of service: planned from ``start`` to ``fault``, and broken until ``end``."""

    start: Floats
    fault: Floats  # +inf where the whole spell was planned
    end: Floats

    @property
    def is_fault(self) -> Bools:
        return self.fault < np.inf


class Timeline(NamedTuple):
    """The window, cut wherever a count changes. Nodes in a planned drain are not in service."""

    edges: Floats
    down: Floats
    in_service: Floats

    @property
    def days(self) -> Floats:
        return np.diff(self.edges)


class Totals(NamedTuple):
    """All that the estimates need, summed over each period of the window."""

    failures: Floats
    repairs: Floats
    outage_days: Floats  # like repairs, booked to the period in which the outage began
    down_days: Floats
    service_days: Floats
    down_pair_days: Floats
    service_pair_days: Floats

    @property
    def down_share(self) -> Floats:
        return self.down_days / self.service_days

    @property
    def pair_down_share(self) -> Floats:
        return self.down_pair_days / self.service_pair_days


class Fit(NamedTuple):
    """The estimates, or one end of their intervals."""

    node_mtbf_days: Floats
    repair_days: Floats
    unavailability: Floats
    correlation: Floats


def merge(node: Ints, start: Floats, end: Floats, planned: Bools, gap: float = 0.0) -> Outages:
    """One outage for each run of a node's records that overlap, or lie within ``gap``.

    It is a fault from its first unplanned record on: work that follows a fault is its repair.

    >>> start, end = np.array([0.0, 2, 3, 9]), np.array([2.0, 5, 4, 10])
    >>> [a.tolist() for a in merge(np.zeros(4, int), start, end, start == 0)]
    [[0.0, 9.0], [2.0, 9.0], [5.0, 10.0]]
    """
    order = np.lexsort((start, node))
    node, start, end, planned = node[order], start[order], end[order], planned[order]
    # As ranks, lifted by node, one running maximum serves all nodes.
    times, rank = np.unique([start, end + gap], return_inverse=True)
    opens, closes = rank.reshape(2, -1) + node * len(times)
    first = np.flatnonzero(np.append(True, opens[1:] > np.maximum.accumulate(closes)[:-1]))
    fault = np.minimum.reduceat(np.where(planned, np.inf, start), first)
    return Outages(start[first], fault, np.maximum.reduceat(end, first))


def timeline(outages: Outages, fleet_nodes: float, since: float, until: float) -> Timeline:
    """Nodes down and in service, with an edge also between the periods.

    >>> line = timeline(Outages(*np.array([[1.0], [2.0], [4.0]])), 8, 0, 10)
    >>> line.down[:5].tolist(), line.in_service[:5].tolist()
    ([0.0, 0.0, 1.0, 1.0, 0.0], [8.0, 7.0, 8.0, 8.0, 8.0])
    """
    periods = np.linspace(since, until, PERIODS + 1)
    edges = np.unique(np.clip(np.concatenate([*outages, periods]), since, until))
    started, broken, ended = (
        np.searchsorted(np.sort(times), edges[:-1], "right").astype(float)
        for times in (outages.start, np.minimum(outages.fault, outages.end), outages.end)
    )
    return Timeline(edges, broken - ended, fleet_nodes - (started - broken))


def totals(outages: Outages, line: Timeline) -> Totals:
    """An outage that began before the window is no failure in it, and an open one no repair.

    >>> outages = Outages(*np.array([[-1.0, 8], [-1, 8], [3, np.inf]]))
    >>> [float(part.sum()) for part in totals(outages, timeline(outages, 2, 0, 10))][:5]
    [1.0, 1.0, 5.0, 5.0, 20.0]
    """
    since, until = line.edges[[0, -1]]
    bounds = np.linspace(since, until, PERIODS + 1)[1:-1]

    def by_period(times: Floats, amounts: "Floats | Bools") -> Floats:
        return np.bincount(np.searchsorted(bounds, times, "right"), amounts, PERIODS).astype(float)

    fault, end = outages.fault[outages.is_fault], outages.end[outages.is_fault]
    down, in_service = line.down, line.in_service
    return Totals(
        by_period(fault, (fault >= since) & (fault <= until)),
        by_period(fault, (end >= since) & (end <= until)),
        by_period(fault, np.clip(end, since, until) - np.clip(fault, since, until)),
        *(
            by_period(line.edges[:-1], count * line.days)
            for count in (down, in_service, down * (down - 1), in_service * (in_service - 1))
        ),
    )


def estimate(sums: Totals) -> Fit:
    """MTBF = up time / failures, and repair = down time / finished repairs.

    Both are maximum-likelihood estimates for censored exponential times (Lawless, Statistical
    Models and Methods for Lifetime Data). With d the share of node time spent down and p that of
    pairs of nodes, the correlation is (p - d^2) / (d (1 - d)), which may come out below 0.

    >>> [round(float(v), 4) for v in estimate(Totals(*np.array([4, 4, 2, 2, 100, 0.5, 900])))]
    [24.5, 0.5, 0.02, 0.0079]
    """
    mtbf = (sums.service_days - sums.down_days) / sums.failures
    repair = sums.outage_days / sums.repairs
    down, both_down = sums.down_share, sums.pair_down_share
    return Fit(mtbf, repair, repair / (mtbf + repair), (both_down - down**2) / (down * (1 - down)))


def summed(periods: Totals) -> Totals:
    return Totals(*(np.asarray(part.sum()) for part in periods))


def intervals(periods: Totals, fleet_nodes: float) -> Fit:
    """Each estimate's [low, high]: the wider of an exact interval and one from its scatter.

    The exact ones hold for independent failures and exponential repairs, and guard a short log.
    The scatter is a jackknife over the periods (Kunsch, Annals of Statistics 17, 1989), which
    sees bursts of failures and long-tailed repairs. It halves each period's weight instead of
    dropping it, so that it stays finite when one period holds all the failures.

    >>> steady = Totals(*np.outer([10, 10, 20, 20, 1020, 38, 100980], np.ones(PERIODS)))
    >>> intervals(steady, 100).node_mtbf_days.round(1).tolist()  # 100 failures in 10,000 days
    [82.2, 122.9]
    """
    from scipy.special import fdtri, gammaincinv, stdtrit

    whole = summed(periods)
    failures, repairs = whole.failures, whole.repairs
    halved = Totals(*(total - part / 2 for total, part in zip(whole, periods, strict=True)))
    fit = estimate(whole)
    centre = _logs(fit, fleet_nodes)[:, np.newaxis]
    influence = 2 * _logs(estimate(halved), fleet_nodes)
    error = np.sqrt(PERIODS) * influence.std(axis=1, ddof=1, keepdims=True)
    scatter = error * stdtrit(PERIODS - 1, _TAILS)
    exact = np.log(
        [
            mtbf_interval(float(failures), float(failures)),
            repairs / gammaincinv(repairs, _TAILS[::-1]),
            fdtri(2 * failures, 2 * repairs, _TAILS),
            np.ones(2),
        ]
    )
    widest = np.where(np.abs(scatter) > np.abs(exact), scatter, exact)
    mtbf, repair, odds, variance_ratio = np.exp(centre + widest)
    shares, share = odds / (1 + odds), fit.unavailability
    # Swings slower than the window look like its mean, and may add this much to the correlation.
    unseen = np.array([0, (shares[1] - share) ** 2 / (shares[1] * (1 - share))])
    return Fit(mtbf, repair, shares, (variance_ratio - 1) / (fleet_nodes - 1) + unseen)


def _logs(fit: Fit, fleet_nodes: float) -> Floats:
    """The estimates on scales where their errors are about normal. 1 + (N - 1) rho is the
    variance of the count of nodes down, over what independent nodes would give."""
    variance_ratio = np.maximum(1 + (fleet_nodes - 1) * fit.correlation, _LEAST_VARIANCE_RATIO)
    odds = fit.repair_days / fit.node_mtbf_days
    return np.asarray(np.log([fit.node_mtbf_days, fit.repair_days, odds, variance_ratio]))


def replayed_usable_fraction(line: Timeline, rack_nodes: int, slice_nodes: int) -> float:
    """Share of node time in whole slices, had the fleet's nodes been dealt into racks at random.

    With K of N nodes down, the number down in a rack is hypergeometric. Only the log enters this,
    and no fitted model. NaN if the nodes in service never fill a rack.

    >>> half_the_time = Timeline(np.arange(3.0), np.array([0.0, 1]), np.array([4.0, 4]))
    >>> round(replayed_usable_fraction(half_the_time, 2, 2), 6)
    0.75
    """
    from scipy.special import gammaln

    def log_choose(n: Floats, k: "Floats | Ints | int") -> Floats:
        return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))

    fills = line.in_service >= rack_nodes
    if not fills.any():
        return np.nan
    first, state = distinct_rows(line.down[fills], line.in_service[fills])
    node_days = np.bincount(state, (line.days * line.in_service)[fills])
    down, nodes = line.down[fills][first, np.newaxis], line.in_service[fills][first, np.newaxis]
    lost = np.arange(rack_nodes + 1)
    ways = log_choose(down, lost) + log_choose(nodes - down, rack_nodes - lost)
    chances = np.exp(ways - log_choose(nodes, rack_nodes))
    usable = chances @ ((rack_nodes - lost) // slice_nodes) * slice_nodes / rack_nodes
    return float(np.average(usable, weights=node_days))


def mtbf_interval(up_days: float, failures: float) -> Floats:
    """The exact [low, high] of up time / failures, for a Poisson count (Garwood, 1936).

    >>> mtbf_interval(10_000, 100).round(1).tolist()
    [82.2, 122.9]
    """
    from scipy.special import gammaincinv

    return np.asarray(up_days / gammaincinv(failures + np.array([1, 0]), _TAILS[::-1]))


def chance_of_repeats(node_failures: Ints, all_failures: float, nodes: float) -> Floats:
    """The chance that some node fails this often if all are alike: at most N x P(X >= k), with
    X ~ Binomial(all failures, 1 / N).

    >>> chance_of_repeats(np.array([1, 2]), 2, 100).round(6).tolist()
    [1.0, 0.01]
    """
    from scipy.special import bdtrc

    at_least = bdtrc(node_failures - 1, int(all_failures), 1 / nodes)
    return np.asarray(np.minimum(nodes * at_least, 1))
