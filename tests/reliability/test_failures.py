import numpy as np
import pytest

import rackcost
from rackcost.catalog.files import builtin_rows
from rackcost.reliability.rates import FIELD_MTBF_DAYS


def test_one_rack_has_its_reference_values():
    (rack,) = rackcost.failures().itertuples()
    assert (rack.nodes, rack.gpus) == (18, 72)
    assert rack.days_between_failures == pytest.approx(27.222, abs=5e-4)
    assert rack.p_failure == pytest.approx(0.226742, abs=1e-6)


def test_it_matches_simulated_nodes():
    lives = np.random.default_rng(5).exponential(100, (100_000, 12))
    (row,) = rackcost.failures(nodes=12, node_mtbf_days=100, window_days=5).itertuples()
    assert row.days_between_failures == pytest.approx(lives.min(axis=1).mean(), rel=0.01)
    assert row.p_failure == pytest.approx((lives.min(axis=1) < 5).mean(), abs=0.005)


@pytest.mark.parametrize(("gpus", "hours"), [(16_384, 1.8), (131_072, 0.23)])
def test_it_gives_metas_published_projections(gpus, hours):
    frame = rackcost.failures(gpus=gpus, node_mtbf_days="rsc1")
    assert frame.days_between_failures[0] * 24 == pytest.approx(hours, abs=0.005)


def test_the_extremes_keep_their_digits():
    tiny = rackcost.failures(nodes=1, node_mtbf_days=1e15, window_days=1e-3).p_failure[0]
    assert tiny == pytest.approx(1e-18, rel=1e-12, abs=0)
    assert rackcost.failures(nodes=1e6, window_days=365).p_failure[0] == 1


def test_the_fields_range_is_that_of_the_table():
    mtbfs = [
        float(row["node_mtbf_days"]) * float(row["gpus_per_node"]) / 4
        for row in builtin_rows("field_rates")
        if row["node_mtbf_days"] and row["gpus_per_node"] and row["id"] != "nebius_peak"
    ]
    assert pytest.approx(FIELD_MTBF_DAYS, rel=0.05) == (min(mtbfs), max(mtbfs))


def test_a_size_may_be_given_in_three_ways_that_agree(refused):
    assert rackcost.failures(gpus=141, nodes=36, racks=2).nodes[0] == 36
    assert "--gpus 64 is 16 nodes, but --nodes is 18" in refused("failures --gpus 64 --nodes 18")
    assert "keep one" in refused("failures --gpus 64 --racks 1")


def test_the_page_says_how_often(cli):
    assert "stopped every 5.10 h" in cli("failures --nodes 1,18,2304").words
