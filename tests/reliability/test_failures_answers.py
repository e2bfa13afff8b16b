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


def test_soft_failures_stop_a_job_but_take_no_node_out(cli):
    (row,) = rackcost.failures(nodes=256, soft_mtbf_days=185).itertuples()
    assert row.days_between_failures == pytest.approx(1 / (256 / 490 + 256 / 185))
    assert row.days_between_repairs == pytest.approx(490 / 256)
    assert "every 185 days, with no repair" in cli("failures --soft-mtbf-days 185").words


@pytest.mark.parametrize("command", [rackcost.checkpoint, rackcost.cost])
def test_soft_failures_lower_goodput_and_leave_the_unavailability(command):
    (row,) = command(gpus=1920, soft_mtbf_days=185, interval_s=1700).itertuples()
    assert (row.goodput, row.unavailability) == (pytest.approx(0.9083, abs=1e-4), 0.02)
