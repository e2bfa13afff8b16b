"""Every answer of `calibrate nccl`, on logs of a made-up H100 fabric whose values are known."""

import csv
from math import sqrt
from pathlib import Path
from statistics import mean, median

import pytest

import rackcost

CONSTANTS = Path(__file__).parents[2] / "data" / "constants" / "collectives.csv"
SIZES = [2**power for power in range(10, 35, 2)]


def fitted(name):
    rows = csv.DictReader(CONSTANTS.read_text(encoding="utf-8").splitlines())
    values = {row["owner"]: float(row["value"]) for row in rows if row["name"] == name}
    return values.get("hopper", values["all"])


def all_gather_s(size, gpus, scale_up=1.0, inside=1.0, nic=1.0, across=1.0):
    """A ring on one or two nodes. The keywords multiply the built-in efficiencies and latencies."""
    sent, crosses = size * (gpus - 1) / gpus, gpus > 8
    scale_up_s = sent / (450e9 * fitted("scale_up_efficiency") * scale_up)
    nic_s = crosses * sent / (8 * 50e9 * fitted("nic_efficiency") * nic)
    wire_s = (scale_up_s**8 + nic_s**8) ** (1 / 8)
    latency_us = inside * (fitted("launch_us") + (gpus - 1) * fitted("hop_us"))
    steps_us = (gpus - 1) * fitted("nic_step_us") * min(size / gpus / 65536, 1)
    latency_us += across * crosses * (fitted("nic_hop_us") + steps_us)
    return latency_us * 1e-6 + wire_s + sqrt(fitted("ramp_us") * 1e-6 * wire_s)


def own_s(size, gpus):
    return all_gather_s(size, gpus, scale_up=0.9, inside=2, nic=0.6, across=1.5)


def run(gpus, slowdown=1):
    lines = ["# Collective test starting: all_gather_perf"]
    lines += [
        f"# Rank {rank} Group 0 Pid 7 on n{rank // 8} device {rank % 8} [0x1b] NVIDIA H100"
        for rank in range(gpus)
    ]
    for size in SIZES:
        time_s = slowdown * own_s(size, gpus)
        algbw = size / time_s / 1e9
        half = f"{time_s * 1e6:.4f} {algbw:.2f} {algbw * (gpus - 1) / gpus:.2f} 0"
        lines.append(f"{size} {size // 4 // gpus} float none -1 {half} {half}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK\n"])


@pytest.fixture
def log(tmp_path):
    (tmp_path / "x.log").write_text(run(8) + run(16) + run(8, slowdown=5))
    return tmp_path / "x.log"


def test_the_fit(cli, log, tmp_path):
    (fit,) = cli(f"calibrate nccl {log} --save {tmp_path}/data --name mine --csv").rows
    assert [int(fit[name]) for name in ("runs", "slow_runs", "timings")] == [3, 1, 2 * len(SIZES)]
    expected = {
        "scale_up_efficiency": 0.9 * fitted("scale_up_efficiency"),
        "scale_up_latency_us": 2 * (fitted("launch_us") + 7 * fitted("hop_us")),
        "nic_efficiency": 0.6 * fitted("nic_efficiency"),
        "nic_latency_us": 1.5 * fitted("nic_hop_us"),
        "nic_step_us": 1.5 * fitted("nic_step_us"),
        "before_nic_step_us": fitted("nic_step_us"),
        "before_scale_up_efficiency": fitted("scale_up_efficiency"),
        "before_scale_up_latency_us": fitted("launch_us") + 7 * fitted("hop_us"),
        "before_nic_efficiency": fitted("nic_efficiency"),
        "before_nic_latency_us": fitted("nic_hop_us"),
        "error_before": mean(
            abs(all_gather_s(size, gpus) / own_s(size, gpus) - 1)
            for size in SIZES
            for gpus in (8, 16)
        ),
    }
    assert {name: float(fit[name]) for name in expected} == pytest.approx(expected, rel=2e-3)
    assert float(fit["error_after"]) < 1e-3
    assert Path(fit["saved_to"]) == tmp_path / "data" / "systems.csv"


def test_each_timing(cli, log):
    rows = iter(cli(f"calibrate nccl {log} --rows --csv").rows)
    for number, (gpus, slowdown) in enumerate(((8, 1), (16, 1), (8, 5)), 1):
        healthy = median(all_gather_s(size, gpus) / own_s(size, gpus) for size in SIZES[-3:])
        for size in SIZES:
            row, time_s = next(rows), slowdown * own_s(size, gpus)
            expected = {
                "run": number,
                "gpus": gpus,
                "nodes": gpus / 8,
                "size": size,
                "measured_time_s": time_s,
                "measured_busbw_gb_s": size * (gpus - 1) / gpus / time_s / 1e9,
                "before_time_s": all_gather_s(size, gpus),
                "after_time_s": own_s(size, gpus),
                "share_of_healthy": healthy / slowdown,
            }
            assert {name: float(row[name]) for name in expected} == pytest.approx(expected, 2e-3)
            assert (Path(row["log"]).name, row["used"]) == ("x.log", str(slowdown == 1).lower())


def test_the_table_of_runs(log):
    runs = rackcost.calibrate_nccl(log, table="runs")
    shown = runs[["run", "op", "gpus", "gpus_per_domain", "size", "slow"]].to_numpy().tolist()
    assert shown == [
        [1, "all-gather", 8, 8, 2**34, False],
        [2, "all-gather", 16, 8, 2**34, False],
        [3, "all-gather", 8, 8, 2**34, True],
    ]
    before = [mean(abs(all_gather_s(s, n) / own_s(s, n) - 1) for s in SIZES) for n in (8, 16)]
    assert list(runs.error_before[:2]) == pytest.approx(before, rel=1e-3)
    assert (runs.error_after[:2] < 1e-3).all()
    assert list(runs.error_after.isna()) == [False, False, True]
    assert runs.share_of_healthy[2] == pytest.approx(runs.share_of_healthy[0] / 5)
