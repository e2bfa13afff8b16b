"""``plan --table sensitivity`` against planning again at the values that it names."""

import pandas as pd
import pytest
from pytest import approx

import rackcost

# With the layout given, planning again changes only what the table changes.
JOB = {"model": "llama3-70b", "gpus": 64, "tp": 2, "cp": 1, "pp": 2, "vpp": 10, "micro_batch": 1}
INPUTS = ("node_mtbf_days", "repair_days", "nic_gbps")


@pytest.fixture(scope="module")
def plans():
    return rackcost.plan(**JOB)


@pytest.fixture(scope="module")
def table():
    return rackcost.plan(**JOB, table="sensitivity").set_index("input")


@pytest.mark.parametrize("name", [*INPUTS, "price"])
def test_the_ends_give_the_price_of_planning_there(plans, table, name):
    row = table.loc[name]
    ends = rackcost.plan(**JOB, slice=plans.slice[0], **{name: [row.low, row.high]})
    changes = ends.usd_per_billion_tokens / plans.usd_per_billion_tokens[0] - 1
    assert [row.change_at_low, row.change_at_high] == approx(changes.tolist())


@pytest.mark.parametrize("name", INPUTS)
def test_the_winner_changes_at_each_break_even(plans, table, name):
    row = table.loc[name]
    sides = {"below": [1.01, 0.99], "above": [0.99, 1.01]}
    found = [side for side in sides if row[f"break_even_{side}"] > 0]
    assert found
    for side in found:
        values = [row[f"break_even_{side}"] * factor for factor in sides[side]]
        inside, outside = rackcost.plan(**JOB, **{name: values}).query("rank == 1").slice
        assert inside == plans.slice[0]
        assert f"slice {outside}" == row[f"winner_{side}"]


def test_model_error_breaks_even_at_the_runner_ups_premium(plans, table):
    ratio = plans.usd_per_billion_tokens / plans.usd_per_billion_tokens[0]
    assert plans.premium_vs_best.tolist() == approx((ratio - 1).tolist())
    assert table.break_even_above["model_error"] == approx(ratio[1], rel=1e-3)
    assert pd.isna(table.break_even_below["model_error"])


def test_the_largest_effect_comes_first(table):
    assert (table.change_at_low - table.change_at_high).abs().is_monotonic_decreasing


def test_each_case_of_a_sweep_has_the_table_that_it_has_alone():
    job = {"model": "llama3-8b", "system": ["gb200", "dgx-b200"], "table": "sensitivity"}
    both = rackcost.plan(**job, gpus=[64, 24])
    assert both.case.tolist() == ["gpus 64"] * 5 + ["gpus 24"] * 5
    alone = pd.concat([rackcost.plan(**job, gpus=gpus) for gpus in (64, 24)], ignore_index=True)
    numbers = ["value", "change_at_low", "change_at_high", "break_even_below", "break_even_above"]
    pd.testing.assert_frame_equal(both[["input", *numbers]], alone[["input", *numbers]])


def test_an_input_that_is_zero_or_unknown_has_no_row():
    table = rackcost.plan(model="gpt2", gpus=8, system="nvl36", repair_days=0, table="sensitivity")
    assert set(table.input) == {"node_mtbf_days", "nic_gbps", "model_error"}


def test_a_runner_up_without_a_price_is_not_called_a_tie(cli):
    words = cli("plan --model gpt2 --gpus 4 --system gb200,nvl36").words
    assert "The runner-up, gb200-nvl36, has no price." in words
