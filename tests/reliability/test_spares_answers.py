"""Every answer of `spares`, from binomial laws and Markov chains written out in full."""

import bisect

import numpy as np
import pytest
from scipy import optimize, stats

import rackcost

MTBF_DAYS, REPAIR_DAYS = 190, 10
DOWN = 0.05
UP_NODES = np.arange(19)
RACK_USD = 72 * 3 * 24
SLICES = 10  # 300 GPUs in slices of 8 nodes, rounded up


def p_up(down=DOWN):
    return stats.binom.pmf(UP_NODES, 18, 1 - down)


def usable(size, down=DOWN):
    return p_up(down) @ (UP_NODES // size * size) / 18


def fleet_law(racks, down=DOWN):
    law = np.ones(1)
    for _ in range(racks):
        law = np.convolve(law, np.bincount(UP_NODES // 8, p_up(down)))
    return law


def racks_for(down):
    return next(racks for racks in range(99) if fleet_law(racks, down)[SLICES:].sum() >= 0.99)


def days_until_more_down(most):
    """From a healthy rack, by solving the chain's linear equations."""
    down = np.arange(most + 1)
    failing, mending = (18 - down) / MTBF_DAYS, down / REPAIR_DAYS
    rates = np.diag(failing + mending) - np.diag(failing[:-1], 1) - np.diag(mending[1:], -1)
    return np.linalg.solve(rates, np.ones(most + 1))[0]


@pytest.fixture(scope="module")
def slices():
    rates = {"node_mtbf_days": MTBF_DAYS, "repair_days": REPAIR_DAYS}
    return rackcost.spares(
        racks=7, need_gpus=300, group_gpus=32, backfill=0.25, price=3, **rates
    ).set_index("slice")


def test_the_capacity_of_every_slice(slices):
    for size, row in slices.iterrows():
        assert row.spares == 18 % size
        assert row.holds_groups == (size in (8, 16))
        assert row.usable_fraction == pytest.approx(usable(size))
        assert row.usable_nodes == pytest.approx(7 * 18 * usable(size))
        assert row.gain_vs_full_rack == pytest.approx(usable(size) / usable(18) - 1)
    assert usable(16) < 0.99 * usable(8)
    assert slices.index[slices.recommended].tolist() == [8]


def test_the_comparison_with_whole_racks(slices):
    def with_backfill(size):
        return usable(size) + 0.25 * (1 - DOWN - usable(size))

    even = optimize.brentq(lambda down: usable(8, down) - usable(18, down), 1e-4, 0.5)
    assert slices.gain_with_backfill[8] == pytest.approx(with_backfill(8) / with_backfill(18) - 1)
    assert slices.break_even_repair_days[8] == pytest.approx(MTBF_DAYS * even / (1 - even))


def test_running_out(slices):
    row = slices.loc[8]
    assert row.p_out_of_spares == pytest.approx(p_up()[:16].sum())
    assert row.p_no_slice == pytest.approx(p_up()[:8].sum(), rel=1e-6, abs=0)
    assert row.days_to_out_of_spares == pytest.approx(days_until_more_down(2))
    assert row.days_to_no_slice == pytest.approx(days_until_more_down(10), rel=1e-4)


def test_the_dollars(slices):
    row, idle_usd = slices.loc[8], 7 * RACK_USD * (1 - DOWN - usable(8))
    assert row.idle_usd_per_day == pytest.approx(idle_usd)
    assert row.backfill_usd_per_day == pytest.approx(idle_usd / 4)
    assert row.down_usd_per_day == pytest.approx(7 * RACK_USD * DOWN)


def test_the_racks_to_buy(slices):
    row, racks = slices.loc[8], racks_for(DOWN)
    assert (row.racks_needed, row.needed_usd_per_day) == (racks, racks * RACK_USD)
    assert (row.racks_needed_low, row.racks_needed_high) == (
        racks_for(10 / 1010),
        racks_for(10 / 110),
    )
    assert (row.slices_needed, row.surplus_racks, row.recommended_slice) == (SLICES, 7 - racks, 8)
    assert (row.mtbf_low_days, row.mtbf_high_days) == (100, 1000)
    # A rack with 8 or 16 nodes up loses one, while the fleet has no slice over.
    others = fleet_law(racks - 1)
    exposed_nodes = sum(p_up()[up] * up * others[SLICES - up // 8] for up in (8, 16))
    per_year = racks * exposed_nodes / MTBF_DAYS * 365
    assert row.shortfalls_per_year == pytest.approx(per_year, rel=1e-3)


def test_a_pool_held_back_from_the_nodes_that_are_owned():
    (row,) = rackcost.spares(
        system="h100", racks=200, node_mtbf_days=MTBF_DAYS, price=3
    ).itertuples()
    down = stats.binom(200, DOWN)
    spares = down.ppf(0.99)
    working = down.expect(lambda broken: 200 - np.maximum(broken, spares))
    assert (row.spares, row.recommended) == (spares, True)
    assert (row.usable_nodes, row.usable_fraction) == pytest.approx((working, working / 200))
    assert (row.p_out_of_spares, row.p_no_slice) == pytest.approx((down.sf(spares),) * 2)
    assert row.idle_usd_per_day == pytest.approx((200 * (1 - DOWN) - working) * 8 * 3 * 24)
    assert row.down_usd_per_day == pytest.approx(200 * DOWN * 8 * 3 * 24)
    per_year = down.pmf(spares) * (200 - spares) / MTBF_DAYS * 365
    assert row.shortfalls_per_year == pytest.approx(per_year, rel=1e-3)


def test_a_pool_on_top_of_a_job():
    (row,) = rackcost.spares(
        system="h100", need_gpus=1001, node_mtbf_days=MTBF_DAYS, price=3
    ).itertuples()
    nodes = [126 + stats.nbinom.ppf(0.99, 126, 1 - down) for down in (DOWN, 10 / 510, 10 / 60)]
    assert [row.racks_needed, row.racks_needed_low, row.racks_needed_high] == nodes
    assert row.needed_usd_per_day == nodes[0] * 8 * 3 * 24
    shape = np.array([DOWN, 1 - DOWN]) * (1 / 0.0124 - 1)
    in_waves = next(n for n in range(126, 999) if stats.betabinom.cdf(n - 126, n, *shape) >= 0.99)
    assert (row.working_nodes, row.racks_needed_in_waves) == (126, in_waves)


def exact_racks_in_waves(slices, correlation):
    """Slices of 16 at 2% down: the binomial tail, averaged over the fleet's share of nodes down."""
    shape = np.array([0.02, 0.98]) * (1 / correlation - 1)
    whole = stats.binom.cdf(2, 18, stats.beta.ppf((np.arange(4000) + 0.5) / 4000, *shape))
    counts = range(2 * slices + 9)
    return bisect.bisect(counts, 0.99, key=lambda n: stats.binom.sf(slices - 1, n, whole).mean())


@pytest.mark.parametrize("slices", [4, 19, 128, 1024])
@pytest.mark.parametrize(("given", "used"), [(0, 0.0124), (0.02, 0.02)])
def test_the_racks_in_waves_are_the_exact_count(slices, given, used):
    (row,) = rackcost.spares(need_gpus=64 * slices, slice=16, correlation=given).itertuples()
    assert row.wave_correlation == used
    exact = exact_racks_in_waves(slices, used)
    assert row.racks_needed_in_waves == pytest.approx(exact, rel=0.001)


def test_the_count_in_waves_is_that_at_the_traces_correlation_and_needs_a_need():
    frame, wavy = (
        rackcost.spares(
            need_gpus=[64, 640], availability=[0.5, 0.99], rack_mtbf_days=20, correlation=rho
        )
        for rho in (0, 0.0124)
    )
    assert frame.racks_needed_in_waves.tolist() == wavy.racks_needed.tolist()
    assert wavy.racks_needed_in_waves.tolist() == wavy.racks_needed.tolist()
    assert rackcost.spares(racks=4).racks_needed_in_waves.isna().all()


def test_the_alternatives_weigh_slices_that_were_not_asked_for():
    table = rackcost.spares(need_gpus=288, slice=[3, 5], repair_days=[10, 9], table="alternatives")
    assert table.case.tolist() == ["repair days 10"] * 4 + ["repair days 9"] * 4
    first = table[:3].set_index("alternative")
    assert first.slice.to_dict() == {"recommended": 8, "fewest racks": 8, "whole racks": 18}
    assert first.usable_fraction.tolist() == pytest.approx([usable(s, 0.02) for s in first.slice])
    assert first.racks_needed["recommended"] == 5


def test_the_alternatives_of_a_pool_beside_racks():
    table = rackcost.spares(
        system=["h100", "gb200"], racks=200, node_mtbf_days=MTBF_DAYS, table="alternatives"
    )
    waves = stats.betabinom(200, *np.array([DOWN, 1 - DOWN]) * (1 / 0.0124 - 1))
    assert table.alternative[:3].tolist() == ["recommended", "failures in waves", "recommended"]
    assert table.spares[:3].tolist() == [stats.binom.ppf(0.99, 200, DOWN), waves.ppf(0.99), 2]
