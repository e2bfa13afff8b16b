"""The rack, fleet and pool formulas against exact fractions, scipy and simulations."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rackcost.formulas import fleet, pool, spares


def columns(*values):
    return [np.array([float(value)]) for value in values]


def exact_down(nodes, u, rho=Fraction(0)):
    """Polya's urn, drawn node by node."""
    step = rho / (1 - rho)
    chances = [Fraction(1)]
    for drawn in range(nodes):
        broken = [(u + down * step) / (1 + drawn * step) for down in range(drawn + 1)]
        stays = [p * (1 - b) for p, b in zip(chances, broken, strict=True)]
        rises = [p * b for p, b in zip(chances, broken, strict=True)]
        chances = [a + b for a, b in zip([*stays, 0], [0, *rises], strict=True)]
    return chances


@pytest.mark.parametrize("rho", [Fraction(0), Fraction(1, 80), Fraction(9, 10)])
@pytest.mark.parametrize(
    "u", [Fraction(0), Fraction(1, 10**12), Fraction(1, 50), Fraction(99, 100)]
)
def test_a_rack_equals_exact_fractions(u, rho):
    exact = exact_down(18, u, rho)
    chances = spares.down_distribution(18, float(u), float(rho))
    for size in range(1, 19):
        usable = sum(p * size * ((18 - down) // size) for down, p in enumerate(exact)) / 18
        assert spares.usable_fraction(18, size, float(u), float(rho)) == pytest.approx(
            float(usable), rel=1e-11, abs=0
        )
        assert spares.p_more_down(chances, 18 - size) == pytest.approx(
            float(sum(exact[19 - size :])), rel=1e-11, abs=0
        )


def test_the_distribution_is_scipys_beta_binomial():
    u, rho = 0.0231, 0.0124
    law = stats.betabinom(400, u * (1 / rho - 1), (1 - u) * (1 / rho - 1))
    assert spares.down_distribution(400, u, rho) == pytest.approx(law.pmf(range(401)), rel=1e-9)


def test_usable_fraction_matches_sampled_racks():
    rng = np.random.default_rng(1)
    u, rho = 0.05, 0.03
    risk = rng.beta(u * (1 / rho - 1), (1 - u) * (1 / rho - 1), (200_000, 1))
    up = (rng.random((200_000, 18)) > risk).sum(axis=1)
    for size in (18, 16, 9, 5):
        sampled = (up // size * size).mean() / 18
        assert spares.usable_fraction(18, size, u, rho) == pytest.approx(sampled, abs=0.004)


@given(st.integers(1, 72), st.integers(1, 72), st.floats(0, 0.9999), st.floats(0, 0.99))
def test_no_slice_uses_more_than_the_nodes_that_are_up(nodes, size, u, rho):
    assert 0 <= spares.usable_fraction(nodes, min(size, nodes), u, rho) <= 1 - u + 1e-12


@pytest.mark.parametrize(("size", "rho"), [(16, 0), (17, 0), (10, 0), (16, 0.0124), (8, 0.2)])
def test_at_the_break_even_both_give_the_same(size, rho):
    u = Fraction(float(spares.break_even_unavailability(18, size, rho)))
    exact = exact_down(18, u, Fraction(rho))
    sliced = sum(p * size * ((18 - down) // size) for down, p in enumerate(exact))
    assert float(sliced / (18 * exact[0])) == pytest.approx(1, abs=1e-8)


def test_a_slice_that_divides_the_rack_has_no_break_even():
    assert np.isnan(spares.break_even_unavailability(18, np.array([1, 6, 9, 18]))).all()


@pytest.mark.parametrize("rho", [0, 0.05])
@pytest.mark.parametrize("faults", [0, 0.004])
def test_days_to_run_out_solve_the_chains_linear_system(rho, faults):
    """The failure rates here come from detailed balance with the exact distribution."""
    chances = [float(p) for p in exact_down(18, Fraction(1, 50), Fraction(rho))]
    up = [(down + 1) / 10 * chances[down + 1] / chances[down] for down in range(4)]
    generator = np.diag(up[:3], 1) + np.diag(np.arange(1, 4) / 10, -1)
    generator -= np.diag(np.array(up) + np.arange(4) / 10 + faults)
    rates = spares.failures_per_mtbf(18, 0.02, rho, 19) / 490
    assert spares.days_to_more_down(3, rates, 10, faults) == pytest.approx(
        np.linalg.solve(-generator, np.ones(4))[0], rel=1e-9
    )


def test_days_to_run_out_match_simulated_nodes():
    rng = random.Random(2)

    def one_rack():
        rack_fault = rng.expovariate(1 / 150)
        changes, down = [rng.expovariate(1 / 100) for _ in range(18)], set()
        while len(down) <= 2:
            now = min(changes)
            node = changes.index(now)
            down ^= {node}
            changes[node] += rng.expovariate(1 / (10 if node in down else 100))
        return min(now, rack_fault)

    rates = spares.failures_per_mtbf(18, 10 / 110, 0, 19) / 100
    simulated = np.mean([one_rack() for _ in range(8000)])
    assert spares.days_to_more_down(2, rates, 10, 1 / 150) == pytest.approx(simulated, rel=0.03)


@pytest.mark.parametrize(
    ("size", "u", "rho", "up_share", "slices", "availability"),
    [
        (16, 0.02, 0, 1, 128, 0.99),
        (8, 0.09, 0, 1, 256, 0.999999),
        (1, 0.02, 0, 0.98, 2000, 0.999),
        (5, 0.3, 0, 0.9, 41, 0.5),
        (18, 0.1, 0, 1, 3, 0.9),
        (4, 0, 0, 1, 9, 0.99),
    ],
)
def test_racks_needed_match_adding_one_rack_at_a_time(size, u, rho, up_share, slices, availability):
    one = np.zeros(18 // size + 1)
    one[0] = 1 - up_share
    for down, p in enumerate(exact_down(18, Fraction(u), Fraction(rho))):
        one[(18 - down) // size] += up_share * float(p)
    laws = itertools.accumulate(itertools.repeat(one), np.convolve)
    expected = next(n for n, law in enumerate(laws, 1) if law[slices:].sum() >= availability)
    rack = fleet.Rack(*columns(18, size, u, rho, up_share))
    assert fleet.racks_needed(rack, *columns(slices, availability)) == expected


def test_racks_needed_for_a_million_nodes_match_the_binomial():
    rack = fleet.Rack(*columns(18, 16, 0.02, 0, 1))
    (racks,) = fleet.racks_needed(rack, *columns(62_500, 0.99999))
    whole = stats.binom.cdf(2, 18, 0.02)
    assert (
        stats.binom.sf(62_499, racks - 1, whole) < 0.99999 <= stats.binom.sf(62_499, racks, whole)
    )


def outages(rng, mtbf, repair, horizon):
    """The times at which one part goes down, up, down... Its repairs are not exponential."""
    cycles = int(1.3 * horizon / (mtbf + repair))
    spans = [rng.exponential(mtbf, cycles), rng.uniform(0, 2 * repair, cycles)]
    return np.cumsum(np.column_stack(spans))


def is_up(changes, times):
    return np.searchsorted(changes, times, side="right") % 2 == 0


def test_shortfalls_match_a_simulated_fleet():
    rng, horizon = np.random.default_rng(3), 150_000
    nodes = [[outages(rng, 100, 10, horizon) for _ in range(6)] for _ in range(5)]
    faults = [outages(rng, 200, 5, horizon) for _ in range(5)]
    times = np.sort(np.concatenate([*itertools.chain(*nodes), *faults]))
    times = times[times < horizon]
    slices = sum(
        sum(is_up(node, times).astype(int) for node in rack) // 2 * is_up(fault, times)
        for rack, fault in zip(nodes, faults, strict=True)
    )
    drops = np.sum((slices[:-1] >= 11) & (slices[1:] < 11))
    rack = fleet.Rack(*columns(6, 2, 10 / 110, 0, 200 / 205))
    predicted = fleet.shortfalls_per_day(rack, *columns(5, 11, 100, 1 / 200))
    assert predicted * horizon == pytest.approx(drops, rel=0.05)


def test_a_pool_matches_a_simulated_cluster():
    rng, horizon = np.random.default_rng(4), 150_000
    nodes = [outages(rng, 100, 10, horizon) for _ in range(20)]
    times = np.sort(np.concatenate(nodes))
    times = times[times < horizon]
    up = sum(is_up(node, times).astype(int) for node in nodes)
    weights = np.diff(times) / horizon
    outcome = pool.pool_outcome(*columns(20, 17, 10 / 110, 0))
    assert outcome.p_short == pytest.approx(weights @ (up[:-1] < 17), rel=0.06)
    assert outcome.usable_nodes == pytest.approx(weights @ np.minimum(up[:-1], 17), rel=0.002)
    drops = np.sum((up[:-1] == 17) & (up[1:] == 16))
    assert outcome.shortfalls_per_mtbf / 100 * horizon == pytest.approx(drops, rel=0.06)


@pytest.mark.parametrize(("nodes", "u"), [(128, 0.04), (10**6, 0.02), (10**6, 1e-12), (50, 0)])
def test_a_pools_size_is_the_binomial_quantile(nodes, u):
    (held,) = pool.spares_needed(*columns(nodes, u, 0, 0.999))
    assert held == (stats.binom.ppf(0.999, nodes, u) if u else 0)
    outcome = pool.pool_outcome(*columns(nodes, nodes - held, u, 0))
    assert outcome.p_short == pytest.approx(stats.binom.sf(held, nodes, u), rel=1e-7, abs=0)


def test_a_correlated_pool_is_the_least_that_is_enough():
    (nodes,) = pool.nodes_needed(*columns(400, 0.0231, 0.0124, 0.99))
    shape = np.array([0.0231, 1 - 0.0231]) * (1 / 0.0124 - 1)
    fewer, enough = (stats.betabinom.cdf(n - 400, n, *shape) for n in (nodes - 1, nodes))
    assert fewer < 0.99 <= enough
    assert math.isnan(pool.nodes_needed(*columns(10**6, 0.9, 0, 0.99))[0])
