"""The outage estimates, against brute force and against simulated fleets with known rates."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rackcost.formulas import outages

NODES, DAYS, REPAIR_DAYS = 400, 365.0, 3.0
LONE_RATE = 1 / 250  # failures of one node a day, apart from shocks
SHOCK_RATE, SHOCK_REACH = 1 / 10, 0.03  # shocks a day, and the chance that one hits a node


def simulate(rng, shocks=False, spread=0.0, days=DAYS):
    """Node, start and end. Repairs are exponential, or lognormal with this sigma."""
    warm_up = 200.0
    span = days + warm_up
    start = rng.uniform(0, span, rng.poisson(NODES * LONE_RATE * span))
    node = rng.integers(NODES, size=len(start))
    times = rng.uniform(0, span, rng.poisson(SHOCK_RATE * span) * shocks)
    shock, hit = np.nonzero(rng.random((len(times), NODES)) < SHOCK_REACH)
    start, node = np.append(start, times[shock]) - warm_up, np.append(node, hit)
    lognormal = rng.lognormal(-(spread**2) / 2, spread, len(start))
    end = start + REPAIR_DAYS * (lognormal if spread else rng.exponential(size=len(start)))
    back, kept = [-np.inf] * NODES, []
    for at in np.argsort(start).tolist():
        if start[at] > back[node[at]]:  # a node that is down cannot fail
            back[node[at]] = end[at]
            kept.append(at)
    return node[kept], start[kept], end[kept]


def truth(shocks):
    """From the Markov chain of two nodes, whose states are 0, 1 and 2 down."""
    hits, mend = shocks * SHOCK_RATE * SHOCK_REACH, 1 / REPAIR_DAYS
    fail, both = LONE_RATE + hits, hits * SHOCK_REACH
    rates = np.array([[0, 2 * (fail - both), both], [mend, 0, fail], [0, 2 * mend, 0]])
    balance = (rates - np.diag(rates.sum(axis=1))).T
    chances = np.linalg.solve([*balance[:2], np.ones(3)], [0, 0, 1])
    down = chances[1] / 2 + chances[2]
    return np.array([1 / fail, REPAIR_DAYS, down, (chances[2] - down**2) / (down * (1 - down))])


def periods(node, start, end, days=DAYS):
    merged = outages.merge(node, start, end, np.zeros(len(node), bool))
    return outages.totals(merged, outages.timeline(merged, NODES, 0, days))


def coverage(fleets, shocks, spread):
    rng, true = np.random.default_rng(7), truth(shocks)
    limits = np.array(
        [outages.intervals(periods(*simulate(rng, shocks, spread)), NODES) for _ in range(fleets)]
    )
    return ((limits[..., 0] <= true) & (true <= limits[..., 1])).mean(axis=0)


def test_a_long_log_gives_the_true_values():
    log = simulate(np.random.default_rng(1), shocks=True, days=20_000)
    fit = outages.estimate(outages.summed(periods(*log, days=20_000)))
    assert fit[:3] == pytest.approx(truth(True)[:3], rel=0.03)
    assert fit.correlation == pytest.approx(truth(True)[3], rel=0.1)


@pytest.mark.parametrize(("shocks", "spread"), [(False, 0), (True, 0), (False, 1.9)])
def test_intervals_cover_the_true_values(shocks, spread):
    covered = coverage(150, shocks, spread)
    assert (covered >= 0.9).all()
    assert covered[:3].mean() < 0.99  # nor are they needlessly wide


def test_open_outages_do_not_shorten_the_repair_time():
    rng, days = np.random.default_rng(2), 2 * REPAIR_DAYS
    sums = [outages.summed(periods(*simulate(rng, days=days), days=days)) for _ in range(200)]
    fit = outages.estimate(outages.Totals(*np.sum(sums, axis=0)))
    assert fit.repair_days == pytest.approx(REPAIR_DAYS, rel=0.07)


RECORD = st.tuples(st.integers(0, 2), st.integers(0, 20), st.integers(1, 6))


@given(st.lists(RECORD, min_size=1, max_size=12))
def test_merging_matches_a_calendar(records):
    calendar = np.zeros((3, 30), int)
    for node, start, days in records:
        calendar[node, start : start + days] = 1
    node, start, days = np.array(records).T
    merged = outages.merge(node, start * 1.0, start + days * 1.0, np.zeros(len(node), bool))
    assert len(merged.start) == (np.diff(calendar, prepend=0) == 1).sum()
    line = outages.timeline(merged, 3, 0, 30)
    assert np.repeat(line.down, np.round(line.days).astype(int)).tolist() == list(calendar.sum(0))


@pytest.mark.parametrize("slice_nodes", [1, 2, 3, 4])
def test_the_replay_matches_every_possible_rack(slice_nodes):
    line = outages.Timeline(np.array([0.0, 1, 4]), np.array([6.0, 2]), np.full(2, 8.0))

    def usable(down):
        racks = itertools.combinations(range(8), 4)
        return np.mean([sum(n >= down for n in r) // slice_nodes * slice_nodes / 4 for r in racks])

    replayed = outages.replayed_usable_fraction(line, 4, slice_nodes)
    assert replayed == pytest.approx((usable(6) + 3 * usable(2)) / 4)
