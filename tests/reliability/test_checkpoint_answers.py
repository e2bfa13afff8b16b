"""Every answer of `checkpoint`, from a sum over the saves between two failures."""

import math

import numpy as np
import pytest

import rackcost

NODES, RACKS = 1025, 57  # 4,097 GPUs, rounded up
MTBF_S = 86_400 / (NODES / 200 + RACKS / 300)
STALL_S, LAG_S, RESTART_S, WAIT_S, INTERVAL_S = 20, 70, 400, 900, 3000


def kept_saves(interval_s):
    """The k-th save is kept if the job lives for R + k (T + S) + L."""
    lives_s = RESTART_S + np.arange(1, 2000) * (interval_s + STALL_S) + LAG_S
    return np.exp(-lives_s / MTBF_S).sum()


def goodput(interval_s, wait_s=WAIT_S):
    return kept_saves(interval_s) * interval_s / (MTBF_S + wait_s)


JOB = {
    "gpus": 4097,
    "node_mtbf_days": 200,
    "repair_days": 0.1,
    "rack_mtbf_days": 300,
    "checkpoint_s": STALL_S + LAG_S,
    "async_stall_s": STALL_S,
    "restart_s": RESTART_S,
    "interval_s": INTERVAL_S,
    "price": 3,
}
JOB_USD = 4097 * 3 * 24


@pytest.fixture(scope="module")
def row():
    return rackcost.checkpoint(**JOB, wait_s=WAIT_S).iloc[0]


def test_the_shares_of_the_time(row):
    saving = kept_saves(INTERVAL_S) * STALL_S / (MTBF_S + WAIT_S)
    restarting = (WAIT_S + MTBF_S * (1 - math.exp(-RESTART_S / MTBF_S))) / (MTBF_S + WAIT_S)
    assert (row.mtbf_days, row.job_mtbf_s) == pytest.approx((200, MTBF_S))
    assert row.goodput == pytest.approx(goodput(INTERVAL_S))
    assert row.checkpoint_share == pytest.approx(saving)
    assert row.restart_share == pytest.approx(restarting)
    assert row.rework_share == pytest.approx(1 - goodput(INTERVAL_S) - saving - restarting)


def test_the_best_interval_is_the_best_whole_second(row):
    best_s = max(range(600, 1000), key=goodput)
    assert row.best_interval_s == pytest.approx(best_s, abs=1)
    assert row.best_goodput == pytest.approx(goodput(best_s))


def test_a_job_without_spares_waits_for_repairs_and_not_for_a_slice(row):
    all_up = (200 / 200.1) ** NODES
    assert row.goodput_without_spares == pytest.approx(goodput(INTERVAL_S, 0) * all_up)


def test_the_dollars(row):
    assert (row.usd_per_gpu_hour, row.price_source) == (3, "given")
    assert row.lost_usd_per_day == pytest.approx(JOB_USD * (1 - goodput(INTERVAL_S)))
    gain = max(map(goodput, range(600, 1000))) - goodput(INTERVAL_S)
    assert row.best_interval_saves_usd_per_day == pytest.approx(JOB_USD * gain, rel=1e-5)


def test_the_ways_to_recover():
    table = rackcost.checkpoint(**JOB, wait_s=[0, WAIT_S], table="recovery")
    hot, no_spares = goodput(INTERVAL_S, 0), goodput(INTERVAL_S, 0) * (200 / 200.1) ** NODES
    expected = np.array([[hot, goodput(INTERVAL_S, s), no_spares] for s in (3600, WAIT_S)]).ravel()
    assert table.case.tolist() == ["wait s 0"] * 3 + ["wait s 900"] * 3
    assert table.waits_for.tolist() == ["nothing", "slice", "repair"] * 2
    assert table.wait_s.tolist() == [0, 3600, 8640, 0, WAIT_S, 8640]
    assert table.goodput.tolist() == pytest.approx(expected)
    assert table.lost_usd_per_day.tolist() == pytest.approx(JOB_USD * (1 - expected))


def test_a_table_of_too_many_scenarios_is_refused(refused):
    assert "at most 10,000" in refused("checkpoint --gpus 1..10001 --table recovery --csv")
