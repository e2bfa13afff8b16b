"""Files in version 1 of the formats must open in every later release."""

import csv
import math
from pathlib import Path

import pytest

from rackcost.catalog.tables import open_catalog

V1 = Path(__file__).parent / "fixtures" / "format_v1"


def test_data_folder():
    catalog = open_catalog(V1 / "data")
    hall = catalog.system("acme-hall-2")
    assert (hall.gpus_per_node, hall.nodes_per_domain, hall.scale_up_gb_s) == (4, 16, 800)
    assert (hall.nic_gbps, hall.nic_efficiency, hall.nic_latency_us) == (800, 0.9, 25)
    assert (hall.scale_up_efficiency, hall.scale_up_latency_us) == (0.8, 12)
    assert (hall.node_mtbf_days, hall.repair_days, hall.correlation) == (300, 2.5, 0.01)
    assert catalog.system("acme").name == "acme-rack"
    big = catalog.accelerators["acme-1-big"]
    assert (big.bf16_tflops, big.fp8_tflops, big.hbm_gib, big.family) == (2000, 4000, 288, "hopper")
    assert math.isnan(big.fp4_tflops)
    assert catalog.prices_of(hall)["reserved"].usd_per_gpu_hour == 3.25
    assert catalog.prices["gb200-nvl72", "ours"].as_of == "2026-06-30"
    deep = catalog.model("acme-moe-deep")
    assert (deep.layers, deep.experts, deep.top_k, deep.dense_layers) == (48, 64, 6, 1)
    assert (deep.kv_lora_rank, deep.top_groups, deep.global_batch) == (256, 4, 1024)


def test_scenario_sheet(cli):
    rows = cli(f"failures --from '{V1}/scenarios.csv' --data '{V1}/data' --csv").rows
    assert [(row["Team"], row["system"], row["Note"]) for row in rows] == [
        ("research", "acme-rack", "first quarter"),
        ("serving", "dgx-h100", "'=unchanged"),
    ]
    expected = [256 * 7 / 400, 8 * 1.5 / 365.25]  # nodes x window / MTBF
    assert [float(row["expected_failures"]) for row in rows] == pytest.approx(expected)


def test_a_users_column_keeps_its_name_when_a_later_answer_takes_it(cli, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("model,batch,Recommended\nllama3-8b,8,by Finance\n")
    for _ in range(2):  # and again, when the output is fed back
        outcome = cli(f"serve --from {path} --csv")
        (row,) = outcome.rows
        assert (row["Recommended"], row["rackcost_recommended"]) == ("by Finance", "true")
        assert outcome.out.count("ecommended") == 2
        path.write_text(outcome.out)


def test_a_folder_that_calibrate_saved():
    catalog = open_catalog(V1 / "calibrated")
    fabric, outages = catalog.system("mine"), catalog.system("mine2")
    assert (fabric.nic_efficiency, fabric.nic_latency_us, fabric.gpus_per_node) == (
        0.9503,
        58.78,
        8,
    )
    assert (outages.node_mtbf_days, outages.repair_days, outages.correlation) == (723, 2, 0)


def stored_rows(command):
    with open(V1 / "output" / f"{command}.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("path", sorted((V1 / "output").iterdir()), ids=lambda path: path.name)
def test_stored_output_feeds_back_with_its_columns_in_place(cli, path):
    stored = stored_rows(path.stem)
    outcome = cli(f"{path.stem} --from '{path}' --csv")
    assert (outcome.code, "passed through" in outcome.err) == (0, False)
    assert list(outcome.rows[0])[: len(stored[0])] == list(stored[0])
    assert {row["status"] for row in outcome.rows} == {"ok"}
    inputs = [name for name in ("model", "system", "gpus", "racks") if stored[0].get(name)]
    assert {tuple(row[name] for name in inputs) for row in outcome.rows} == {
        tuple(row[name] for name in inputs) for row in stored
    }


@pytest.mark.parametrize("status", ["ok", "draft"])
def test_own_columns_beside_stored_output_are_not_taken_for_later_answers(cli, tmp_path, status):
    row = stored_rows("step-time")[0] | {"weights_gib": "1", "logits_gib": "2", "status": status}
    with open(tmp_path / "a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([row, row.values()])
    (answer,) = cli(f"step-time --from {tmp_path}/a.csv --csv").rows
    assert (answer["weights_gib"], answer["logits_gib"]) == ("1", "2")
    assert "rackcost_weights_gib" in answer


def test_a_users_text_is_not_taken_for_a_later_option_that_does_not_apply(cli, tmp_path):
    (tmp_path / "a.csv").write_text("racks,Rack label\n128,Hall A\n")
    rows = cli(f"fragmentation --from {tmp_path}/a.csv --csv").rows
    assert {(row["Rack label"], row["status"]) for row in rows} == {("Hall A", "ok")}


@pytest.mark.parametrize("cells", [["bursty"], ["side"], ["east", "west", "idle"]])
def test_a_users_names_near_a_later_options_values_stay_theirs(cli, tmp_path, cells):
    lines = "".join(f"2,3,64,{cell}\n" for cell in cells)
    (tmp_path / "a.csv").write_text(f"packed_step_s,placed_step_s,gpus,Cluster\n{lines}")
    rows = cli(f"cost --from {tmp_path}/a.csv --csv").rows
    assert [(row["Cluster"], row["status"]) for row in rows] == [(cell, "ok") for cell in cells]


def test_a_slip_for_a_later_options_value_is_refused(refused, tmp_path):
    (tmp_path / "a.csv").write_text("packed_step_s,placed_step_s,gpus,cluster\n2,3,64,idel\n")
    assert "did you mean idle" in refused(f"cost --from {tmp_path}/a.csv --csv")


@pytest.mark.parametrize("gpus", ["288", "72 per rack"])
def test_a_model_and_gpus_in_a_sheet_for_spares_keep_their_headers_and_places(cli, tmp_path, gpus):
    path = tmp_path / "a.csv"
    path.write_text(f"Model,GPUs,racks,slice\nGB200 rev B,{gpus},4,16\n")
    for _ in range(2):
        outcome = cli(f"spares --from {path} --csv")
        (row,) = outcome.rows
        assert list(row.items())[:2] == [("Model", "GB200 rev B"), ("GPUs", gpus)]
        assert not {"model", "gpus"} & set(row)
        path.write_text(outcome.out)


def test_stored_steps_feed_cost_although_the_model_was_fitted_again(cli, tmp_path):
    row = stored_rows("step-time")[-1] | {"throughput_loss": "0.9"}
    with open(tmp_path / "a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([row, row.values()])
    outcome = cli(f"cost --from {tmp_path}/a.csv --csv")
    (again,) = cli(f"step-time --from {tmp_path}/a.csv --csv").rows
    assert outcome.rows[0]["throughput_loss"] == again["throughput_loss"]
    assert "predicted again" in outcome.err


def test_the_columns_of_a_pipe_keep_their_places(cli, tmp_path):
    stored = list(cli(f"cost --from {V1}/output/step-time.csv --csv").rows[0])
    (tmp_path / "a.csv").write_text(cli(f"step-time --from {V1}/output/step-time.csv --csv").out)
    piped = list(cli(f"cost --from {tmp_path}/a.csv --csv").rows[0])
    for name in ("model", "total_usd_per_day", "status"):
        assert piped.index(name) == stored.index(name)


@pytest.mark.parametrize("line", ["show systems {} gb200-nvl72", "show models {} llama3-8b"])
def test_bare_words_may_still_follow_their_flag(cli, line):
    assert cli(line.format("--names")) == cli(line.format(""))
    assert len(cli(line.format("--csv --names")).rows) == 1


def test_own_columns_of_a_data_folder_may_resemble_later_ones(tmp_path):
    (tmp_path / "models.csv").write_text(
        "name,layers,hidden,heads,value_dim,mtp_layers\nmine,10,1024,8,64,1\n"
    )
    assert open_catalog(tmp_path).model("mine").layers == 10
