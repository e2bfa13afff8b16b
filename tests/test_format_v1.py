"""Files in version 1 of the formats must open in every later release."""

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
