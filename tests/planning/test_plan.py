"""``plan`` against the commands that it joins, and against exhaustive search."""

from fractions import Fraction
from math import comb

import pandas as pd
import pytest
from pytest import approx

import rackcost

SMALL = {"model": "qwen3-30b", "racks": 2, "global_batch": 256}


@pytest.fixture(scope="module")
def plans():
    return rackcost.plan(**SMALL, tokens="1T", cluster="busy")


def test_every_slice_has_a_row_in_order_of_price(plans):
    assert sorted(plans.slice) == list(range(1, 19))
    assert plans["rank"].tolist() == list(range(1, 19))
    assert plans.usd_per_billion_tokens[1:].is_monotonic_increasing
    assert (plans.nodes % plans.slice == 0).all()


def test_each_figure_is_that_of_the_other_commands(plans):
    plans = plans[:4]
    for command, columns in (
        (rackcost.step_time, ["step_time_s", "memory_gib"]),
        (rackcost.spares, ["usable_fraction"]),
        (rackcost.checkpoint, ["best_interval_s", "goodput"]),
        (rackcost.cost, ["total_usd_per_day", "running_share"]),
        (rackcost.plan, ["usd_per_billion_tokens", "rank", "saving_vs_full_racks"]),
    ):
        pd.testing.assert_frame_equal(command(plans)[columns], plans[columns], rtol=1e-9)


def test_everything_that_is_paid_for_is_counted(plans):
    assert plans.total_usd.tolist() == approx((2 * 72 * 4.0 * 24 * plans.days).tolist())
    assert plans.total_usd.tolist() == approx((1000 * plans.usd_per_billion_tokens).tolist())


def test_the_winner_is_that_of_exhaustive_search(plans):
    """Every slice and every job size, with the chance of enough slices in exact fractions."""
    up = Fraction(490, 500)
    one_rack = [comb(18, n) * up**n * (1 - up) ** (18 - n) for n in range(19)]
    cases = pd.DataFrame(
        {"placement": size, "gpus": 4 * size * slices}
        | {
            "run_share": float(
                sum(
                    one_rack[a] * one_rack[b]
                    for a in range(19)
                    for b in range(19)
                    if a // size + b // size >= slices
                )
            )
        }
        for size in range(1, 19)
        for slices in range(1, 2 * (18 // size) + 1)
    )
    steps = rackcost.step_time(cases, model="qwen3-30b", global_batch=256, retune=True)
    goodput = rackcost.checkpoint(cases[["gpus"]]).goodput
    tokens_per_s = (256 * 4096 / steps.step_time_s * goodput * cases.run_share)[steps.fits]
    assert plans.useful_tokens_per_day[0] == approx(tokens_per_s.max() * 86400)
    assert plans.gpus[0] == cases.gpus[tokens_per_s.idxmax()]


def test_savings_are_against_scattered_and_whole_rack_rows(plans):
    price = plans.set_index("slice").usd_per_billion_tokens
    assert plans.saving_vs_no_topology[0] == approx(1 - price.min() / price[1])
    assert plans.saving_vs_full_racks[0] == approx(1 - price.min() / price[18])


def test_systems_are_ranked_together_and_slices_divide_the_job():
    frame = rackcost.plan(model="llama3-8b", gpus=48, system=["gb200", "dgx-b200"])
    assert sorted(frame.slice[frame.system == "gb200-nvl72"]) == [1, 2, 3, 4, 6, 12]
    assert frame["rank"].tolist() == list(range(1, 8))


def test_a_deadline_passes_over_a_cheaper_but_slower_plan():
    job = {"model": "llama3-8b", "gpus": 64, "system": ["dgx-h100", "gb200"], "tokens": "1T"}
    free = rackcost.plan(**job, price="owned", slice=1)
    cheap_slow = rackcost.plan(
        pd.DataFrame({"system": job["system"]}),
        **job | {"system": None},
        price=1,
        deadline_days=free.days.min() * 1.01,
        slice=1,
    )
    assert cheap_slow.meets_limits.tolist() == [False, True]
    assert cheap_slow["rank"].tolist() == [2, 1]


def test_the_size_that_a_missed_deadline_names_does_meet_it(refused):
    line = "plan --model llama3-8b --tokens 1T --deadline-days 2 --slice 16 --racks 2"
    racks = int(refused(line).split("--racks ")[1].split()[0])
    assert rackcost.plan(model="llama3-8b", tokens="1T", slice=16, racks=racks).days[0] <= 2


def test_a_list_of_systems_gets_clusters_of_one_size():
    frame = rackcost.plan(model="llama3-8b", racks=2, system="dgx-b200,gb200", slice=1)
    assert dict(zip(frame.system, frame.racks, strict=True)) == {"dgx-b200": 18, "gb200-nvl72": 2}
    assert rackcost.plan(frame)["rank"].tolist() == [1, 2]


def test_every_row_of_a_sheet_keeps_its_place_when_none_is_in_time():
    sheet = pd.DataFrame({"slice": [1, 2, 2], "deadline_days": [0.001, 0.001, 900]})
    frame = rackcost.plan(sheet, model="gpt2", gpus=8, tokens="1T")
    assert (frame.status == "ok").tolist() == [False, False, True]


def test_the_winner_changes_where_the_page_says(cli):
    line = "plan --model deepseek-v3 --gpus 256 --system gb200,gb300"
    frame = rackcost.plan(model="deepseek-v3", gpus=256, system="gb200,gb300")
    rival = frame[frame.system != frame.system[0]].iloc[0]
    even = (
        frame.usd_per_gpu_hour[0] * rival.usd_per_billion_tokens / frame.usd_per_billion_tokens[0]
    )
    stated = cli(line).words.split("above $")[1].split(":")[0]
    assert float(stated) == approx(even, abs=0.011)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--model llama3-8b", "give --racks"),
        ("--model llama3-8b --gpus 64 --deadline-days 3", "give --tokens"),
        ("--model llama3-8b --gpus 64 --tokens 15T --deadline-days 0.1", "the fastest"),
        ("--model llama3-8b --racks 4 --restart-s 1e9", "almost none of its work"),
        ("--model llama3-8b --gpus 64 --tokens 15T --budget-usd 1000", "B tokens"),
        ("--model gpt2 --gpus 8 --tokens 1T --budget-usd 9 --system nvl36", "needs a price"),
        ("--model llama3-8b --gpus 64 --slice 6", "does not divide"),
        ("--model deepseek-v3 --gpus 8", "GPUs would do"),
        ("--model llama3-8b --gpus 512 --racks 2", "use more racks"),
    ],
)
def test_an_impossible_request_names_the_constraint(refused, flags, words):
    assert words in refused(f"plan {flags}")


def test_a_micro_batch_that_no_trainer_could_run_is_searched_instead():
    job = {"model": "llama3-70b", "gpus": 256, "global_batch": 512}
    plans = rackcost.plan(**job, micro_batch=3)
    assert (512 / plans.dp % plans.micro_batch == 0).all()
    assert any("searched instead" in note for note in plans.attrs["notes"])


def test_a_save_that_is_quicker_than_the_least_allowed_is_still_planned():
    plans = rackcost.plan(model="llama3-8b", gpus=64, storage_gb_s=1e6)
    assert set(plans.checkpoint_s) == {0.001}
