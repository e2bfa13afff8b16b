"""Every answer of `calibrate outages`, from a log that is small enough to count day by day."""

import math

import numpy as np
import pytest
from scipy import stats

import rackcost

NODES, DAYS = 40, 100
# In each period of ten days, three nodes fail at once; their repairs are longer in the second half.
SPELLS = [
    (f"n{node}", start, start + (2 if start < 50 else 3))
    for start in range(1, DAYS, 10)
    for node in range(3)
]
DOWN = np.array([sum(start <= day < end for _, start, end in SPELLS) for day in range(DAYS)])


@pytest.fixture
def log(tmp_path):
    lines = ["node,start_days,end_days", *(",".join(map(str, spell)) for spell in SPELLS)]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    return str(tmp_path / "log.csv")


@pytest.fixture
def row(log):
    return rackcost.calibrate_outages(log, fleet_nodes=NODES, until=str(DAYS)).iloc[0]


def correlation(down):
    one, both = down.mean() / NODES, (down * (down - 1)).mean() / (NODES * (NODES - 1))
    return (both - one**2) / (one * (1 - one))


def measured(down):
    return np.mean([math.comb(NODES - broken, 18) / math.comb(NODES, 18) for broken in down])


def modelled(down):
    share, size = down.mean() / NODES, 1 / correlation(down) - 1
    return stats.betabinom.pmf(0, 18, share * size, (1 - share) * size)


def test_the_estimates(row):
    assert row["node_mtbf_days"] == pytest.approx((4000 - 75) / 30)
    assert row["repair_days"] == pytest.approx(75 / 30)
    assert row["unavailability"] == pytest.approx(75 / 4000)
    assert row["correlation"] == pytest.approx(correlation(DOWN))
    counts = ("window_days", "outages", "open_outages", "planned_outages")
    assert [row[name] for name in counts] == [100, 30, 0, 0]


def test_a_steady_log_gets_the_exact_intervals(row):
    odds = 75 / 3925 * stats.f.ppf([0.025, 0.975], 60, 60)
    expected = {
        "node_mtbf_{}_days": 2 * 3925 / stats.chi2.ppf([0.975, 0.025], [62, 60]),
        "repair_{}_days": 2 * 75 / stats.chi2.ppf([0.975, 0.025], 60),
        "unavailability_{}": odds / (1 + odds),
    }
    for name, ends in expected.items():
        assert [row[name.format(end)] for end in ("low", "high")] == pytest.approx(ends)


def test_the_correlations_interval_is_a_jackknife_over_the_periods(row):
    def log_variance_ratio(halved):
        days = np.concatenate([DOWN, DOWN[np.arange(DAYS) // 10 != halved]])
        return math.log(1 + (NODES - 1) * correlation(days))

    error = 2 * math.sqrt(10) * np.std([log_variance_ratio(at) for at in range(10)], ddof=1)
    ratios = np.exp(log_variance_ratio(None) + error * stats.t.ppf([0.025, 0.975], 9))
    low, high = (ratios - 1) / (NODES - 1)
    share, most = 75 / 4000, row["unavailability_high"]
    slow_swings = (most - share) ** 2 / (most * (1 - share))
    assert row["correlation_low"] == pytest.approx(low)
    assert row["correlation_high"] == pytest.approx(high + slow_swings)


def test_the_errors(row):
    first, second = DOWN[:50], DOWN[50:]
    misses = modelled(first) / measured(second) - 1, modelled(second) / measured(first) - 1
    assert row["measured_usable_fraction"] == pytest.approx(measured(DOWN))
    assert row["error_before"] == pytest.approx(0.98**18 / measured(DOWN) - 1)
    assert row["error_after"] == pytest.approx(modelled(DOWN) / measured(DOWN) - 1)
    assert row["error_held_out"] == pytest.approx(np.abs(misses).mean())


def test_what_was_read_and_what_was_assumed_before(row):
    assert (row.window_start, row.window_end, row.records, row.nodes_in_log) == ("0", "100", 30, 3)
    assert (row.node_mtbf_before_days, row.repair_before_days) == (490, 10)
    assert (row.unavailability_before, row.correlation_before) == (0.02, 0)
    assert (row.nodes_down, row.days_between_failures) == pytest.approx((75 / 100, 100 / 30))
    assert row.correlated


def test_the_replay_of_slices_with_spares(log):
    table = rackcost.calibrate_outages(log, fleet_nodes=NODES, until=str(DAYS), table="replay")
    sizes, size = np.array([18, 17, 16]), 1 / correlation(DOWN) - 1
    in_log = stats.hypergeom.cdf(18 - sizes, NODES, DOWN[:, None], 18).mean(axis=0) * sizes / 18
    before = stats.binom.cdf(18 - sizes, 18, 0.02) * sizes / 18
    after = stats.betabinom.cdf(18 - sizes, 18, size * 75 / 4000, size * 3925 / 4000) * sizes / 18
    expected = [sizes, in_log, before, before / in_log - 1, after, after / in_log - 1]
    assert pytest.approx(np.array(expected)) == table.loc[:, "slice":].to_numpy(float).T
