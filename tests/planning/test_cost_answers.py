"""Every answer of ``cost`` against arithmetic that is written out here."""

from math import comb, exp, hypot, log
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx
from scipy.special import lambertw

import rackcost
from rackcost.shipped import DATA_DIR

DATA = Path(DATA_DIR)
GPU_DAY_USD = 5 * 24
JOB = {
    "gpus": 128,
    "price": 5,
    "slice": 16,
    "packed_step_s": 3,
    "placed_step_s": 4,
    "node_mtbf_days": 96,
    "repair_days": 4,
    "checkpoint_s": 100,
    "restart_s": 900,
    "interval_s": 5000,
    "backfill": 0.25,
}
DOWN = 4 / (96 + 4)
JOB_MTBF_S = 96 * 86400 / 32
P_WHOLE_SLICE = sum(comb(18, k) * DOWN**k * (1 - DOWN) ** (18 - k) for k in range(3))


def time_shares():
    """Between two failures, save k is kept if the failure comes after restart + k cycles."""
    saves = sum(exp(-(900 + k * 5100) / JOB_MTBF_S) for k in range(1, 3000))
    useful, checkpoint = saves * 5000 / JOB_MTBF_S, saves * 100 / JOB_MTBF_S
    restart = 1 - exp(-900 / JOB_MTBF_S)
    return useful, checkpoint, 1 - useful - checkpoint - restart, restart


def answer(**options):
    return rackcost.cost(**options).iloc[0]


def test_the_ledger_in_a_shared_fleet():
    useful, checkpoint, rework, restart = time_shares()
    usable = P_WHOLE_SLICE * 16 / 18
    paid = 128 / usable
    gpus = {
        "total": paid,
        "job": 128,
        "placement_tax": 32,
        "useful": 96 * useful,
        "checkpoint": 96 * checkpoint,
        "rework": 96 * rework,
        "restart": 96 * restart,
        "idle": paid * (1 - DOWN) - 128,
        "down": paid * DOWN,
        "backfill": (paid * (1 - DOWN) - 128) / 4,
        "catch_up": 128 / 3,
    }
    expected = {f"{part}_usd_per_day": count * GPU_DAY_USD for part, count in gpus.items()} | {
        "useful_fraction": 96 * useful / paid,
        "step_time_s": 4,
        "usable_fraction": usable,
        "running_share": 1,
        "job_mtbf_s": JOB_MTBF_S,
        "best_interval_s": JOB_MTBF_S * (1 + lambertw(-exp(-1 - 100 / JOB_MTBF_S)).real),
        "goodput": useful,
        "mtbf_days": 96,
        "usd_per_gpu_hour": 5,
        "failures_usd_per_day": 96 * (1 - useful) * GPU_DAY_USD,
        "used_interval_s": 5000,
    }
    for part in ("placement_tax", "checkpoint", "rework", "restart", "idle", "down", "backfill"):
        expected[f"{part}_fraction_paid"] = gpus[part] / paid
    row = answer(**JOB)
    assert row[list(expected)].to_dict() == approx(expected, rel=1e-9)
    assert row.largest_avoidable == "placement_tax"


def test_the_ledger_on_racks_of_its_own():
    useful, checkpoint, rework, restart = time_shares()
    running = 3 * P_WHOLE_SLICE**2 * (1 - P_WHOLE_SLICE) + P_WHOLE_SLICE**3
    gpus = {
        "total": 216,
        "useful": 96 * running * useful,
        "checkpoint": 96 * running * checkpoint,
        "rework": 96 * running * rework,
        "restart": 96 * (running * restart + 1 - running),
        "idle": 216 * (1 - DOWN) - 128,
        "down": 216 * DOWN,
    }
    expected = {f"{part}_usd_per_day": count * GPU_DAY_USD for part, count in gpus.items()}
    row = answer(**JOB, racks=3)
    assert row[list(expected)].to_dict() == approx(expected, rel=1e-9)
    assert row.running_share == approx(running, rel=1e-9)
    assert row.largest_avoidable == "idle"


def test_a_job_is_rounded_up_to_whole_slices():
    assert answer(gpus=200, slice=16).rounded_up_gpus == 4 * 64 - 200


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"gpus": 1920, "interval_s": 3200}, 0.9564),
        ({"gpus": 1920, "interval_s": 1700, "soft_mtbf_days": 185}, 0.9078),
        ({"gpus": 2048, "interval_s": 3200}, 0.8083),
        ({"gpus": 2048, "interval_s": 3200, "elastic": True}, 0.9506),
        ({"gpus": 2048, "interval_s": 3200, "elastic": True, "pp": 64}, 0.9375),
    ],
)
def test_kept_work_on_32_racks_is_that_of_an_event_simulation(options, kept):
    row = answer(racks=32, slice=16, **options | ({"tp": 4} if "pp" in options else {}))
    assert row.useful_usd_per_day / row.job_usd_per_day == approx(kept, abs=0.001)


def test_an_idle_cluster_averages_the_speed_over_where_racks_cut():
    """64 nodes in pairs on 4 racks escape a cut 18.3% of the time."""
    job = {"gpus": 256, "packed_step_s": 1, "all_to_all_bytes": "40GB", "all_to_all_gpus": 8}
    cut = answer(**job, placement="scattered").throughput_loss
    assert cut > 0.2
    for request in ({"slice": 1}, {"placement": "in-order"}, {"segment": 1}):
        assert answer(**job, racks=4, **request).throughput_loss == approx(0.817 * cut, abs=0.001)
    assert answer(**job, racks=4, slice=1, cluster="busy").throughput_loss == approx(cut)
    assert answer(**job, racks=4, slice=2).throughput_loss == 0


def test_a_fleet_scales_the_band_of_the_tax():
    frame = rackcost.cost(model="llama3-8b", gpus=64, placement=1, fleet_gpus=[64, 640])
    for end in (frame.placement_tax_low_usd_per_day, frame.placement_tax_high_usd_per_day):
        assert end[1] == approx(10 * end[0])
        assert end[0] > 0


def test_the_largest_avoidable_part_is_net_of_backfill():
    """Of 216 GPUs 79.4 are idle, and the tax is 32: they cross at a backfill of 59.7%."""
    frame = rackcost.cost(**JOB | {"backfill": [0.59, 0.61]}, racks=3)
    assert frame.largest_avoidable.tolist() == ["idle", "placement_tax"]


@pytest.mark.parametrize(
    ("options", "source", "loss"),
    [
        ({}, "none", 0),
        ({"throughput_loss": 0.2}, "stated", 0.2),
        ({"model": "llama3-8b", "packed_step_s": 1, "placed_step_s": 2}, "measured", 0.5),
        ({"model": "llama3-8b"}, "predicted", 0),
    ],
)
def test_the_source_of_the_loss(options, source, loss):
    row = answer(gpus=64, **options)
    assert (row.loss_source, row.throughput_loss) == (source, loss)


def test_the_band_of_a_predicted_tax_joins_two_errors_in_quadrature():
    def band(study, kind):
        return pd.read_csv(DATA / "constants" / f"{study}_bands.csv", index_col=0).loc[kind]

    step = band("training", "dense step")
    links = band("collectives", "placement pairs, 256 MiB and up")
    row = answer(model="llama3-70b", gpus=64, tp=2, pp=2, placement=2, price=5)
    delay = row.throughput_loss / (1 - row.throughput_loss)  # in packed steps
    assert delay > 0
    for end, sign in (("low", -1), ("high", 1)):
        scaled = delay * exp(sign * hypot(log(step[end]), log(links[end])))
        tax = 64 * GPU_DAY_USD * scaled / (1 + scaled)
        assert row[f"placement_tax_{end}_usd_per_day"] == approx(tax)


def test_a_model_whose_weights_exceed_the_memory_does_not_fit():
    """At 2 bytes a parameter, 405B parameters are 810 GB and 8B are 16; four GPUs hold 800."""
    assert rackcost.cost(model=["llama3.1-405b", "llama3-8b"], gpus=4).fits.tolist() == [0, 1]


def test_tensor_parallelism_between_racks_is_an_extrapolation():
    frame = rackcost.cost(model="llama3-70b", gpus=64, tp=8, placement=["packed", "scattered"])
    assert frame.extrapolated.tolist() == [False, True]


@pytest.mark.parametrize("command", [rackcost.cost, rackcost.plan])
def test_a_named_price_is_the_catalogs(command):
    prices = pd.read_csv(DATA / "prices.csv", index_col=["system", "name"])
    quote = prices.loc["gb200-nvl72", "oracle"]
    row = command(model="gpt2", gpus=4, price="oracle").iloc[0]
    assert row.usd_per_gpu_hour == quote.usd_per_gpu_hour
    assert (row.price_source, row.price_as_of) == (quote.provider, quote.as_of)
