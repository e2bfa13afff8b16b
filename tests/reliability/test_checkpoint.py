import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import lambertw

import rackcost
from rackcost.formulas import checkpoints


def test_ten_thousand_gpus_have_their_reference_values():
    (row,) = rackcost.checkpoint(gpus=10_000).itertuples()
    assert row.best_interval_s == pytest.approx(1385.8, abs=0.05)
    assert row.goodput == pytest.approx(0.88620, abs=1e-5)
    assert row.lost_usd_per_day == pytest.approx(960_000 * (1 - 0.88620), abs=10)


def test_the_best_interval_is_lamberts():
    stalls = np.geomspace(1e-6, 500, 200)
    expected = 1 + lambertw(-np.exp(-1 - stalls)).real
    assert checkpoints.best_interval_s(stalls, 1.0) == pytest.approx(expected, rel=1e-9)


def test_a_tiny_write_solves_the_same_equation():
    stalls = np.geomspace(1e-24, 1e-6, 50)
    interval = checkpoints.best_interval_s(stalls, 1.0)
    series_of_log = sum(interval**power / power for power in range(2, 9))
    assert series_of_log == pytest.approx(stalls, rel=1e-10, abs=0)


def simulate(interval, stall, lag, restart, wait, mtbf, failures=20_000):
    """Seconds of useful work, kept saves, rework and restarts, save by save."""
    rng, seconds = random.Random(6), np.zeros(4)
    for _ in range(failures):
        life, clock, saves = rng.expovariate(1 / mtbf), restart, 0
        while clock + interval + stall + lag < life:
            clock, saves = clock + interval + stall, saves + 1
        seconds += saves * interval, saves * stall, max(life - clock, 0), wait + min(life, restart)
    return seconds / seconds.sum()


@pytest.mark.parametrize(
    "case",
    [(1386, 60, 0, 600, 0, 16_934), (1000, 600, 0, 600, 0, 1693), (500, 10, 400, 300, 900, 4000)],
)
def test_the_shares_match_a_simulated_job(case):
    assert checkpoints.time_shares(*case) == pytest.approx(simulate(*case), rel=0.02)


times = st.floats(-3, 9).map(lambda power: 10.0**power)


@given(times, times, times, times)
def test_no_interval_beats_the_best_and_the_shares_add_up(interval, stall, restart, mtbf):
    shares = checkpoints.time_shares(interval, stall, 0, restart, 0, mtbf)
    best = checkpoints.best_interval_s(stall, mtbf)
    assert shares.useful <= checkpoints.time_shares(best, stall, 0, restart, 0, mtbf).useful + 1e-14
    assert min(shares) >= 0
    assert sum(shares) == pytest.approx(1, abs=1e-12)


def test_it_stays_right_where_the_first_order_formula_goes_negative():
    (row,) = rackcost.checkpoint(gpus=100_000, checkpoint_s="10min").itertuples()
    mtbf = 490 * 86_400 / 25_000
    assert 1 - math.sqrt(2 * 600 / mtbf) - 600 / mtbf < 0
    simulated = simulate(row.best_interval_s, 600, 0, 600, 0, mtbf)[0]
    assert row.goodput == pytest.approx(simulated, rel=0.03)


def test_the_write_time_follows_from_the_model():
    frame = rackcost.checkpoint(gpus=512, model="llama3-8b", storage_gb_s=2)
    assert frame.checkpoint_s[0] == pytest.approx(8_030_261_248 * 14 / 2e9)


def test_an_asynchronous_save_helps_but_cannot_overlap_the_next():
    plain = rackcost.checkpoint(gpus=10_000, checkpoint_s=600)
    frame = rackcost.checkpoint(gpus=10_000, checkpoint_s=600, async_stall_s=[600, 60, 1])
    assert frame.goodput[0] == plain.goodput[0] < frame.goodput[1] < frame.goodput[2]
    assert frame.best_interval_s[2] == 599


def test_without_spares_a_rack_runs_only_while_it_is_whole():
    (row,) = rackcost.checkpoint(gpus=72).itertuples()
    assert row.goodput_without_spares == pytest.approx(row.goodput * 0.98**18)


def test_rack_faults_shorten_the_jobs_mtbf():
    frame = rackcost.checkpoint(gpus=144, rack_mtbf_days=100)
    assert frame.job_mtbf_s[0] == pytest.approx(86_400 / (36 / 490 + 2 / 100))


def test_the_page_compares_a_given_interval_and_the_ways_to_recover(cli):
    words = cli("checkpoint --gpus 10000 --interval-s 4h").words
    assert "Saving every 23.1 min gives 88.6%" in words
    for way in ("hot spare", "for a free slice", "for each repair"):
        assert way in words


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--gpus is missing"),
        ("--gpus 8 --checkpoint-s 0", "out of range"),
        ("--gpus 8 --storage-gb-s 5", "--model is missing"),
        ("--gpus 8 --model nonesuch", "not a known model"),
        ("--gpus 8 --model llama3-8b --storage-gb-s 1 --checkpoint-s 5", "keep one"),
        ("--gpus 8 --async-stall-s 90", "longer than the whole write"),
        ("--gpus 8 --async-stall-s 10 --interval-s 20", "at least 50"),
    ],
)
def test_bad_input_is_refused(refused, flags, words):
    assert words in refused(f"checkpoint {flags}")
