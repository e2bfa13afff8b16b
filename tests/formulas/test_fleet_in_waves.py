"""Waves, elastic jobs and cuts against reference values, quadrature and enumeration."""

import itertools

import numpy as np
import pytest
from scipy import stats

from rackcost.formulas import checkpoints, cuts, elastic, failures, fleet, pool, spares

TRACE = {"u": 0.0231, "rho": 0.0124}


def mean_speed(chances, speeds):
    return np.where(chances > 0, chances * speeds, 0).sum(axis=-1)


def columns(*values):
    return [np.array([float(value)]) for value in values]


def rack(size, u=0.02, rho=0, up_share=1, nodes=18):
    return fleet.Rack(*columns(nodes, size, u, rho, up_share))


def kept(rack, racks, slices, interval_s, replica=None, mtbf_days=490):
    sizes = elastic.running_sizes(rack, *columns(racks, slices, replica or slices))
    mtbf_s = mtbf_days * 86400 / (slices * rack.slice_nodes)
    shares, _ = elastic.kept_shares(*sizes, mtbf_s, interval_s, 60, 0, 600, 0)
    assert sum(shares) == pytest.approx(1)
    return shares.useful[0]


def speed(rack, racks, slices, group):
    chances = cuts.smallest_piece_law(rack, *columns(racks, slices, group))
    return mean_speed(chances, np.array([1] + [0.7] * 18))[0]


def running(rack, racks, slices):
    return fleet.p_enough_slices(rack, *columns(racks, slices))[0]


@pytest.mark.parametrize(
    ("value", "reference"),
    [
        (lambda: spares.usable_fraction(18, 16, 0.02), 0.8843),
        (lambda: running(rack(16), 32, 31), 0.9879),
        (lambda: kept(rack(16), 32, 30, 3200), 0.9564),
        (lambda: kept(rack(16), 32, 30, 1700, None, failures.interruption_mtbf(490, 185)), 0.9078),
        (lambda: kept(rack(16), 32, 32, 3200), 0.8083),
        (lambda: kept(rack(16), 32, 32, 3200, 1), 0.9506),
        (lambda: kept(rack(16), 32, 32, 3200, 4), 0.9375),
        (lambda: kept(rack(1), 4, 64, 3600) * speed(rack(1), 4, 64, 2), 0.7399),
        (lambda: kept(rack(8), 32, 60, 3600) * speed(rack(8), 32, 60, 16), 0.9055),
        (lambda: running(rack(16, rho=0.01225), 131, 128), 0.8594),
        (lambda: running(rack(16, **TRACE), 21, 19), 0.9661),
        (lambda: running(rack(3, **TRACE), 22, 120), 0.8702),
        (lambda: kept(rack(16, **TRACE), 22, 20, 2700, None, 234), 0.9135),
        (lambda: kept(rack(16, **TRACE), 22, 22, 2700, 1, 234), 0.9297),
    ],
)
def test_reference_values(value, reference):
    assert value() == pytest.approx(reference, abs=0.0005)


@pytest.mark.parametrize(
    ("wavy", "slices", "racks"), [(rack(16, rho=0.0124), 128, 149), (rack(16, **TRACE), 19, 24)]
)
def test_racks_needed_in_waves(wavy, slices, racks):
    assert fleet.racks_needed(wavy, *columns(slices, 0.99)) == racks


def fleet_law(size, u, rho, up_share, racks, nodes=18):
    """Polya's urn gives the count of nodes down, and every set of that many is as likely."""
    most, everyone = nodes // size, nodes * racks
    ways = np.zeros((everyone + 1, racks * most + 1))  # by nodes down and slices left
    ways[0, 0] = 1
    for _ in range(racks):
        grown = np.zeros_like(ways)
        for down in range(nodes + 1):
            moved = np.roll(ways, down, axis=0) * stats.binom.pmf(down, nodes, 0.5)
            grown += (1 - up_share) * moved + up_share * np.roll(moved, (nodes - down) // size, 1)
        ways = grown
    down = stats.betabinom.pmf(range(everyone + 1), everyone, *np.array([u, 1 - u]) * (1 / rho - 1))
    return down @ (ways / ways.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("size", "u", "rho", "up_share", "racks"),
    [
        (16, 0.02, 0.0124, 1, 40),
        (1, 0.02, 0.0124, 0.98, 20),
        (3, 0.001, 0.99, 1, 12),
        (5, 0.3, 0.4, 0.9, 9),
        (2, 0.9, 0.5, 1, 10),
        (8, 0.05, 1e-5, 1, 30),
        (9, 0.1, 0.05, 1, 1),
    ],
)
def test_the_law_of_whole_slices_equals_an_urn(size, u, rho, up_share, racks):
    at_least = np.cumsum(fleet_law(size, u, rho, up_share, racks)[::-1])[::-1]
    counts = np.arange(len(at_least), dtype=float)
    one = rack(size, u, rho, up_share)
    many = fleet.Rack(*(np.repeat(field, len(counts)) for field in one))
    assert fleet.p_enough_slices(many, racks + 0 * counts, counts) == pytest.approx(
        at_least, abs=1e-7
    )
    assert fleet.most_productive_slices(one, *columns(racks)) == np.argmax(counts * at_least)
    sizes, chances = elastic.running_sizes(one, *columns(racks, counts[-1], 1))
    assert np.sum(sizes * chances) == pytest.approx(at_least[1:].mean(), abs=1e-4)


@pytest.mark.parametrize("rho", [0, 0.0124, 0.5])
@pytest.mark.parametrize(("nodes", "working"), [(3, 3), (140, 128), (300_000, 290_000)])
def test_a_pool_is_a_fleet_of_racks_of_one_node(nodes, working, rho):
    one = rack(1, rho=rho, nodes=1)
    outcome = pool.pool_outcome(*columns(nodes, working, 0.02, rho))
    assert running(one, nodes, working) == pytest.approx(1 - outcome.p_short[0], abs=1e-8)
    assert fleet.shortfalls_per_day(one, *columns(nodes, working, 1, 0)) == pytest.approx(
        outcome.shortfalls_per_mtbf, rel=1e-5, abs=1e-4
    )


def test_an_elastic_job_on_a_huge_fleet_keeps_its_mean_share():
    mtbf_days = 1e12  # so that only the job's size counts
    goodput = checkpoints.time_shares(3600, 60, 0, 600, 0, 1e12).useful
    share = kept(rack(1, rho=0.0124), 20_000, 360_000, 3600, 2, mtbf_days) / goodput
    assert share == pytest.approx(0.98, abs=2e-4)


@pytest.mark.parametrize(
    ("size", "slices", "group"), [(1, 16, 4), (1, 17, 8), (2, 8, 8), (3, 5, 2)]
)
def test_smallest_pieces_equal_an_enumeration(size, slices, group):
    """Four racks of six nodes, with no node known to be down."""
    expected, chance = np.zeros(7), stats.binom.pmf(range(7), 6, 0.8)
    for healthy in itertools.product(range(7), repeat=4):
        totals = np.cumsum([h // size * size for h in healthy])
        if totals[-1] >= slices * size:
            rests = [t % group for t in totals if t < slices * size and t % group]
            piece = min((min(rest, group - rest) for rest in rests), default=0)
            expected[piece] += np.prod(chance[list(healthy)])
    chances = cuts.smallest_piece_law(rack(size, 0.2, nodes=6), *columns(4, slices, group), 0)
    assert chances[0] == pytest.approx(expected / expected.sum(), abs=1e-7)


@pytest.mark.parametrize(
    ("size", "slices", "group", "piece"),
    [(16, 9, 8, 0), (16, 4, 32, 16), (12, 3, 8, 4), (5, 1, 4, 0)],
)
def test_slices_that_fill_a_rack_cut_at_known_places(size, slices, group, piece):
    assert cuts.smallest_piece_law(rack(size), *columns(np.inf, slices, group))[0, piece] == 1


def test_a_very_long_job_is_cut_as_often_as_its_racks_lose_a_slice():
    whole = stats.binom.cdf(2, 18, 0.002)
    chances = cuts.smallest_piece_law(rack(8, 0.002), *columns(np.inf, 200_000, 16), 0)
    assert chances[0, 0] == pytest.approx(whole**100_000, abs=1e-3)


@pytest.mark.parametrize("u", [0, 1e-12])
def test_with_instant_repairs_a_lone_node_falls_short_at_every_failure(u):
    lone = rack(1, u, rho=0.3, nodes=1)
    assert fleet.shortfalls_per_day(lone, *columns(1, 1, 490, 0)) == pytest.approx(1 / 490, 1e-4)


@pytest.mark.parametrize(("size", "group"), [(1, 16), (1, 128), (2, 16), (2, 64), (3, 8)])
def test_the_closed_form_is_near_the_law_of_cuts_from_where_it_takes_over(size, group):
    sizes = np.arange(1.0, 200) * np.lcm(size, group) / size
    job = rack(size), sizes[cuts.ends_anywhere(rack(size), sizes)][:1], *columns(group)
    exact = cuts.smallest_piece_law(job[0], *columns(np.inf), *job[1:])
    speeds = np.append(1, 1 - 0.1 / np.arange(1, 19))  # gradients leave through the smallest piece
    quick = mean_speed(cuts.law_if_ends_anywhere(*job), speeds)
    assert quick == pytest.approx(mean_speed(exact, speeds), abs=0.01)
