"""Every answer of `failures`, worked out from its equation."""

import math

import pytest

import rackcost


def test_every_answer_for_nodes_of_eight_gpus():
    (row,) = rackcost.failures(system="h100", gpus=100, window_days=30).itertuples()
    nodes, mtbf = 13, 490 * 4 / 8
    assert (row.nodes, row.mtbf_days) == (nodes, mtbf)
    assert row.days_between_failures == pytest.approx(mtbf / nodes)
    assert row.days_between_failures_low == pytest.approx(50 / nodes)
    assert row.days_between_failures_high == pytest.approx(500 / nodes)
    assert (row.mtbf_low_days, row.mtbf_high_days) == (50, 500)
    assert row.expected_failures == pytest.approx(nodes * 30 / mtbf)
    assert row.p_failure == pytest.approx(1 - math.exp(-nodes * 30 / mtbf))
