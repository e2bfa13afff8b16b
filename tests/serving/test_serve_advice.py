"""``recommended`` and the second tables of ``serve``, against brute force over pinned replicas."""

import re

import openpyxl
import pandas as pd
import pytest
from pytest import approx

import rackcost

R1 = {"model": "deepseek-r1", "precision": "fp4", "mtp": 3, "placement": "packed"}
SYSTEMS = ["gb300-nvl72", "gb200-nvl72", "dgx-b200"]
LINE = "serve --model deepseek-r1 --precision fp4 --mtp 3"
SMALL = {"model": "llama3-8b", "tp": 1, "placement": "packed"}
TARGET, SPEED = "min_tokens_per_s_per_user", "tokens_per_s_per_user"
RATE, ALL_IN = "output_tokens_per_s_per_gpu", "all_in_usd_per_million_output_tokens"


def cheapest_pinned(speed, systems=SYSTEMS):
    widths = [1, 2, 4, 8, 16, 32, 48, 64, 72]
    every = rackcost.serve(**R1, system=systems, attention_dp=widths, **{TARGET: speed})
    return every.loc[every[ALL_IN].idxmin()]


@pytest.mark.parametrize("speed", [25, 60, 100, 200])
@pytest.mark.parametrize("systems", [SYSTEMS, SYSTEMS[::-1]])
def test_the_cheapest_of_three_systems_is_recommended_and_named(cli, systems, speed):
    winner = cheapest_pinned(speed)["system"]
    rows = rackcost.serve(**R1, system=systems, **{TARGET: speed})
    assert rows[rows["recommended"]]["system"].tolist() == [winner]
    page = cli(f"{LINE} --system {','.join(systems)} --min-tokens-per-s-per-user {speed}")
    assert f"The cheapest system is {winner}." in page.words


@pytest.mark.parametrize("speed", [60, 92, 100, 150])
@pytest.mark.parametrize("table", [None, "comparison"])
def test_the_recommended_row_is_the_cheapest_replica_of_any_system(table, speed):
    best = cheapest_pinned(speed)
    rows = rackcost.serve(**R1, system=SYSTEMS, table=table, **{TARGET: speed})
    assert rows.index[rows["recommended"]].tolist() == [rows[ALL_IN].idxmin()]
    assert rows[ALL_IN].min() == approx(best[ALL_IN], rel=0.005)


def test_a_winner_is_its_better_buy_under_every_placement(cli):
    alone = rackcost.serve(**R1, system=SYSTEMS[1], table="better-buy", **{TARGET: 100}).iloc[0]
    line = f"{LINE} --system {','.join(SYSTEMS[1:])} --min-tokens-per-s-per-user 100"
    rows = cli(f"{line} --csv --columns system,attention_dp,batch").rows
    chosen = {(int(r["attention_dp"]), int(r["batch"])) for r in rows if r["system"] == SYSTEMS[1]}
    assert chosen == {(alone["attention_dp"], alone["batch"])}
    assert "fewer GPUs idle" not in cli(line).words


def test_systems_are_compared_across_the_blocks_of_a_long_sweep(cli):
    line = "serve --model llama3-8b --system h200,h100,b200 --tp 1 --batch 8 --placement packed"
    rows = pd.DataFrame(cli(f"{line} --input-len 1..2000 --csv").rows)
    cheapest = rows[ALL_IN].astype(float).groupby(rows["input_len"]).idxmin()
    assert sorted(cheapest) == rows.index[rows["recommended"] == "true"].tolist()


def test_a_row_that_misses_or_has_no_price_is_not_recommended():
    systems = ["dgx-h100", "dgx-h200", "gb200-nvl36"]
    rows = rackcost.serve(**SMALL | {"system": systems, "batch": 400})
    assert rows[ALL_IN][0] < rows[ALL_IN][1]
    assert rows["fits"].tolist() == [False, True, True]
    assert rows["recommended"].tolist() == [False, True, pd.NA]
    scattered = R1 | {"placement": "scattered", "system": SYSTEMS[1:], TARGET: 150}
    rows = rackcost.serve(**scattered)
    assert rows[ALL_IN][0] < rows[ALL_IN][1]
    assert rows["recommended"].tolist() == rows["meets_targets"].tolist() == [False, True]


def test_in_a_sheet_each_system_brings_its_own_price_but_not_its_own_work():
    sheet = pd.DataFrame(
        {
            "system": ["dgx-h100", "dgx-h200", "dgx-h200"],
            "price": [0.5, 9.0, 9.5],
            "input_len": [1000, 1000, 2000],
        }
    )
    rows = rackcost.serve(sheet, **SMALL, **{TARGET: 30})
    assert rows["recommended"].tolist() == [True, False, True]


def test_a_point_of_a_frontier_is_beaten_only_by_a_faster_and_cheaper_one():
    points = rackcost.serve(**R1, system=SYSTEMS)
    assert 0 < points["recommended"].sum() < len(points)
    for _, point in points.iterrows():
        rivals = points[(points["system"] != point["system"]) & (points[SPEED] >= point[SPEED])]
        assert point["recommended"] == (not (rivals[ALL_IN] < point[ALL_IN]).any())


def test_the_peak_table_has_each_systems_largest_ratio():
    peaks = rackcost.serve(**R1, system=SYSTEMS, table="peak", **{TARGET: 60})
    assert peaks["system"].tolist() == SYSTEMS[:2]
    assert set(peaks["against"]) == {SYSTEMS[2]}
    speeds = [*peaks[TARGET], *range(5, 300, 5)]
    rates = rackcost.serve(**R1, system=SYSTEMS, **{TARGET: speeds})[RATE].to_numpy().reshape(3, -1)
    for row, ratios in enumerate(rates[:2] / rates[2]):
        assert peaks["throughput_ratio"][row] == approx(ratios[row]) == approx(ratios.max())


def test_a_table_names_the_inputs_that_differ_and_says_why_it_is_empty():
    pair = SMALL | {"system": ["dgx-h200", "dgx-h100"], "table": "peak"}
    peaks = rackcost.serve(**pair, input_len=[100, 4000])
    assert peaks["scenario"].tolist() == ["input_len=100", "input_len=4000"]
    nothing = rackcost.serve(**pair, batch=8)
    assert nothing.empty
    assert "no --batch" in nothing.attrs["notes"][0]


def test_the_frontier_table_is_the_answer_without_a_batch():
    behind = rackcost.serve(**SMALL, batch=[4, 8], table="frontier")
    assert behind[RATE].tolist() == rackcost.serve(**SMALL)[RATE].tolist()


@pytest.mark.parametrize(
    ("more", "tables"), [("--system h200,h100", ["Comparison", "Peak"]), ("--batch 1..9", [])]
)
def test_a_workbook_has_the_tables_that_the_page_shows(cli, tmp_path, more, tables):
    assert cli(f"serve --model llama3-8b --tp 1 {more} -o {tmp_path}/out.xlsx").code == 0
    names = openpyxl.load_workbook(tmp_path / "out.xlsx").sheetnames
    assert names == ["Answers", "Assumptions", *tables]


def test_the_replica_that_would_fit_does():
    asked = {"model": "llama3-70b", "system": "dgx-h100", "batch": 1, "input_len": 20_000}
    row = rackcost.serve(**asked, tp=1).iloc[0]
    layout = {name: row[f"{name}_to_fit"] for name in ("tp", "attention_dp", "ep")}
    assert layout == {"tp": 2, "attention_dp": 1, "ep": 1}
    assert rackcost.serve(**asked, **layout)["fits"].all()
    assert row["unmeasured"] == "contexts this long"


def test_the_terms_of_an_explanation_are_those_of_its_first_row(cli):
    line = "serve --model llama3-8b --system h100 --tp 1 --batch 1,40 --mode disaggregated"
    words = cli(f"{line} --sort -batch --explain").words
    assert "15.0 GiB + 7.56 GiB for 40" in words  # 8.03e9 x 2 bytes; 2048 + 39 x 1536 tokens
    parts, total = re.search(r"one more layer = ([\d. +]+) = ([\d.]+) ms", words).groups()
    tpot_s = float(cli(f"{line} --csv").rows[-1]["tpot_s"])
    assert sum(map(float, parts.split("+"))) == approx(tpot_s * 1000, rel=0.005)
    assert float(total) == approx(tpot_s * 1000, rel=0.005)
