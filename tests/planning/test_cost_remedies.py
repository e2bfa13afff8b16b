"""``cost --table remedies`` against running the changed scenario itself."""

import pandas as pd
import pytest
from pytest import approx

import rackcost

CASES = [
    ({"throughput_loss": 0.3, "slice": 1}, "change_slice", None),
    ({"throughput_loss": 0.3, "placement": "16"}, "profile", None),
    ({"throughput_loss": 0.05, "slice": 1}, "accept", None),
    ({"gpus": 576, "slice": 18}, "change_slice", None),
    ({"backfill": 1}, "faster_repairs", {"repair_days": 5}),
    ({"gpus": 8192, "interval_s": 21600}, "best_interval", {"interval_s": None}),
    ({"gpus": 8192, "checkpoint_s": 1800}, "faster_saves", {"checkpoint_s": 900}),
    ({"gpus": 8192, "wait_s": 10800}, "hot_spare", {"wait_s": 0}),
    ({"gpus": 8192, "restart_s": 7200}, "faster_restarts", {"restart_s": 3600}),
    ({"gpus": 2048, "racks": 32, "slice": 16}, "resize_job", None),
    ({}, "backfill", None),
]


@pytest.fixture(scope="module")
def remedies():
    sheet = pd.DataFrame([{"gpus": 512} | job for job, _, _ in CASES])
    return rackcost.cost(sheet, table="remedies").set_index("scenario")


@pytest.mark.parametrize("at", range(len(CASES)))
def test_a_remedy_is_priced_as_the_changed_scenario_is(remedies, at):
    (job, name, change), row = CASES[at], remedies.loc[at + 1]
    assert row.remedy == name
    if change is None:
        assert pd.isna(row.after_usd_per_day)
        return
    before, after = (rackcost.cost(**{"gpus": 512} | job | c).iloc[0] for c in ({}, change))
    for when, ledger in (("before", before), ("after", after)):
        dollars = sum(ledger[f"{part}_usd_per_day"] for part in row.affects.split())
        assert row[f"{when}_usd_per_day"] == approx(dollars)
        assert row[f"{when}_fraction_paid"] == approx(dollars / ledger.total_usd_per_day)
    assert row.new_value == approx(
        after.used_interval_s if name == "best_interval" else next(iter(change.values()))
    )


def test_packing_pays_only_when_the_loss_exceeds_the_capacity_that_it_strands():
    """Slices of 16 use 88.43% of the nodes and single nodes 98%: even at a loss of 9.77%."""
    frame = rackcost.cost(gpus=512, slice=1, throughput_loss=[0.097, 0.099], table="remedies")
    assert frame.remedy.tolist() == ["accept", "change_slice"]
    assert frame.case.tolist() == ["throughput loss 9.7%", "throughput loss 9.9%"]


def test_a_refused_scenario_has_no_remedy_and_the_others_keep_their_numbers(cli):
    rows = cli("cost --gpus 512,64,1024 --racks 4,20 --table remedies --csv").rows
    assert [row["scenario"] for row in rows] == ["2", "3", "4", "6"]


def test_a_sorted_page_gives_the_remedy_of_the_row_that_it_names(cli):
    words = cli("cost --gpus 8192 --wait-s 0,3h --sort -wait_s").words
    assert "(wait s 10,800). Largest avoidable part there: restarts" in words
    assert "A hot spare" in words
