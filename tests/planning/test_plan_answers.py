"""Every answer of ``plan`` against arithmetic that is written out here, given the row's step."""

from math import comb, exp, expm1
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx
from scipy.special import lambertw

import rackcost
from rackcost.shipped import DATA_DIR

DATA = Path(DATA_DIR)
JOB = {
    "model": "llama3-70b",
    "gpus": 144,
    "seq_len": 4096,
    "global_batch": 288,
    "price": 5,
    "node_mtbf_days": 990,
    "repair_days": 10,
    "backfill": 0.25,
}
DOWN = 0.01
JOB_MTBF_S = 990 * 86400 / 36
INTERVAL_S = JOB_MTBF_S * (1 + lambertw(-exp(-1 - 60 / JOB_MTBF_S)).real)
GOODPUT = INTERVAL_S / (JOB_MTBF_S * exp(600 / JOB_MTBF_S) * expm1((INTERVAL_S + 60) / JOB_MTBF_S))


def usable_fraction(slice_nodes):
    chances = (comb(18, up) * (1 - DOWN) ** up * DOWN ** (18 - up) for up in range(19))
    return sum(chance * (up - up % slice_nodes) for up, chance in enumerate(chances)) / 18


def gpu_hours_per_billion(slice_nodes, step_s):
    paid = 144 / usable_fraction(slice_nodes)
    net = paid - (paid * (1 - DOWN) - 144) / 4
    return net * 1e9 / (288 * 4096 / step_s * GOODPUT * 3600)


@pytest.fixture(scope="module")
def plans():
    return rackcost.plan(**JOB, tokens="2T")


def test_each_plan_follows_from_its_step(plans):
    assert sorted(plans.slice) == [1, 2, 3, 4, 6, 9, 12, 18]
    for _, row in plans.iterrows():
        hours = gpu_hours_per_billion(row.slice, row.step_time_s)
        tokens_per_day = 288 * 4096 / row.step_time_s * GOODPUT * 86400
        expected = {
            "gpu_hours_per_billion_tokens": hours,
            "usd_per_billion_tokens": hours * 5,
            "useful_tokens_per_day": tokens_per_day,
            "days": 2e12 / tokens_per_day,
            "total_usd": 2000 * hours * 5,
            "nodes": 36,
            "tokens_per_s_per_gpu": 288 * 4096 / row.step_time_s / 144,
            "usable_fraction": usable_fraction(row.slice),
            "best_interval_s": INTERVAL_S,
            "goodput": GOODPUT,
            "running_share": 1,
            "total_usd_per_day": 144 / usable_fraction(row.slice) * 5 * 24,
            "mtbf_days": 990,
            "used_interval_s": INTERVAL_S,
            "spares": 18 % row.slice,
            "dp": 144 / (row.tp * row.cp * row.pp),
            "paid_gpus": 144 / usable_fraction(row.slice),
        }
        for end in ("low", "high"):
            step_s = row[f"step_time_{end}_s"]
            expected[f"days_{end}"] = 2e12 * step_s / (288 * 4096 * GOODPUT * 86400)
            expected[f"total_{end}_usd"] = 2000 * gpu_hours_per_billion(row.slice, step_s) * 5
        assert row[list(expected)].to_dict() == approx(expected, rel=1e-9)
        assert row.placement == str(row.slice)


def test_savings_are_against_each_baseline_with_its_own_layout(plans):
    hours = plans.set_index("slice").gpu_hours_per_billion_tokens
    for name, slice_nodes in {"no_topology": 1, "full_racks": 18}.items():
        saving = 1 - hours / hours[slice_nodes]
        assert plans[f"saving_vs_{name}"].tolist() == approx(saving.tolist(), abs=1e-9)
        dollars = 2000 * 5 * hours[slice_nodes] - plans.total_usd
        assert plans[f"saving_vs_{name}_usd"].tolist() == approx(dollars.tolist(), abs=0.01)


def test_the_saving_against_in_order_has_both_sides_in_an_idle_cluster(plans):
    unasked = rackcost.plan(**JOB, slice=1, cluster="idle").gpu_hours_per_billion_tokens[0]
    steps = rackcost.cost(plans, cluster="idle").step_time_s
    hours = [gpu_hours_per_billion(*each) for each in zip(plans.slice, steps, strict=True)]
    assert plans.saving_vs_in_order.tolist() == approx([1 - own / unasked for own in hours])


def test_a_job_in_one_rack_has_the_band_of_the_held_out_runs():
    band = pd.read_csv(DATA / "constants" / "training_bands.csv", index_col=0).loc["dense step"]
    row = rackcost.plan(model="llama3-8b", gpus=16, slice=4).iloc[0]
    layout = {name: row[name] for name in ("tp", "cp", "pp", "vpp", "micro_batch", "recompute")}
    overhead = rackcost.step_time(model="llama3-8b", gpus=16, placement=4, **layout).overhead_share[
        0
    ]
    assert row.step_time_low_s == approx(row.step_time_s * band.low ** (1 + overhead / 0.4))
    assert row.step_time_high_s == approx(row.step_time_s * band.high ** (1 + overhead / 0.08))
    assert (row.off_nvlink, row.extrapolated) == ("none", False)


def test_groups_wider_than_the_slice_leave_nvlink():
    frame = rackcost.plan(model="llama3-8b", gpus=16, tp=8, cp=1, pp=1, micro_batch=1)
    rows = frame.set_index("slice").loc[[1, 2, 4]]
    assert rows.off_nvlink.tolist() == ["tp dp", "dp", "none"]
    assert rows.extrapolated.tolist() == [True, False, False]
    assert set(rows.searched) == {"recompute"}


def test_a_budget_admits_the_plans_that_cost_no_more(plans):
    budget = plans.total_usd[2:4].mean()
    frame = rackcost.plan(**JOB, tokens="2T", budget_usd=budget)
    assert frame.meets_limits.tolist() == [True] * 3 + [False] * 5
