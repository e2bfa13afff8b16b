"""Each column of `show`, against a table's own cells or exact arithmetic."""

import csv
from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "data"


def shipped(table):
    with open(DATA / f"{table}.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def value(cell):
    try:
        return float({"true": "1", "false": "0"}.get(cell, cell))
    except ValueError:
        return cell


def assert_repeats(shown, stored, worked_out=()):
    assert len(shown) == len(stored) > 0
    for row, cells in zip(shown, stored, strict=True):
        filled = [name for name in row if name not in (*worked_out, "status") and cells[name]]
        assert [value(row[name]) for name in filled] == [value(cells[name]) for name in filled]


def test_a_system_is_shown_with_the_figures_of_its_chip(cli):
    chips = {row["name"]: row for row in shipped("accelerators")}
    stored = [chips[row["accelerator"]] | row for row in shipped("systems")]
    assert_repeats(cli("show systems --csv").rows, stored)


def test_the_h100_has_its_datasheet_figures(cli):
    (row,) = cli("show systems h100 --csv").rows
    # The datasheet gives 1,979 and 3,958 TFLOPS with sparsity, and 900 GB/s in both directions.
    assert float(row["bf16_tflops"]) == pytest.approx(1979 / 2, abs=1)
    assert float(row["fp8_tflops"]) == 3958 / 2
    assert (float(row["scale_up_gb_s"]), float(row["hbm_gb_s"])) == (900 / 2, 3350)
    assert row["fp4_tflops"] == ""


@pytest.mark.parametrize("table", ["prices", "stacks"])
def test_prices_and_stacks_are_shown_as_stored(cli, table):
    assert_repeats(cli(f"show {table} --csv").rows, shipped(table))


def test_listed_models_are_shown_as_stored(cli):
    stored = [row for row in shipped("models") if row["listed"] == "1"]
    worked_out = ("params", "active_params", "kv_bytes_per_token", "layer_kinds")
    worked_out += ("growing_kv_bytes_per_token", "state_bytes_per_sequence")
    assert_repeats(cli("show models --csv").rows, stored, worked_out)


def test_weights_and_cache_of_a_small_mixture_of_experts(cli, tmp_path):
    (tmp_path / "models.csv").write_text(
        "name,layers,hidden,heads,kv_heads,head_dim,ffn,vocab,experts,top_k,expert_ffn,"
        "shared_experts,dense_layers,extra_params\n"
        "toy,5,64,8,2,16,200,1000,10,3,48,1,2,7\n"
    )
    (row,) = cli(f"show models toy --data {tmp_path} --csv").rows
    attention, norms = 5 * 2 * 64 * 16 * (8 + 2), 5 * 2 * 64 + 64
    dense_mlps, routers, embeddings = 2 * 3 * 64 * 200, 3 * 64 * 10, 2 * 1000 * 64
    always = attention + norms + dense_mlps + routers + embeddings + 7
    expert = 3 * 64 * 48
    assert int(row["params"]) == always + 3 * (10 + 1) * expert
    assert int(row["active_params"]) == always + 3 * (3 + 1) * expert
    assert int(row["kv_bytes_per_token"]) == 5 * (2 * 2 * 16) * 2
