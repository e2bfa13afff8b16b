"""Every answer of `validate`, worked from the measurements and from `collective` itself."""

import csv
from pathlib import Path
from statistics import median, quantiles

import pytest

import rackcost

DATA = Path(__file__).parents[2] / "data"


def table(name):
    return list(csv.DictReader((DATA / name).read_text(encoding="utf-8").splitlines()))


def p90(values):
    return quantiles(values, n=10, method="inclusive")[-1]


@pytest.fixture
def timings(cli):
    return cli("validate collectives --rows --csv").rows[
        : len(table("measurements/collectives.csv"))
    ]


def test_each_measurement(timings):
    published = table("measurements/collectives.csv")
    predicted = rackcost.collective("builtin:measurements/collectives.csv").time_s
    for row, run, time_s in zip(timings, published, predicted, strict=True):
        measured = float(run["measured_time_s"])
        assert (row["table"], row["family"], row["unit"]) == ("collectives", run["family"], "s")
        assert row["class"] == ("256 MiB and up" if int(run["size"]) >= 2**28 else "all sizes")
        assert row["description"].startswith(f"{run['system']} {run['op']}, {run['gpus']} GPUs")
        names = ("measured", "fitted", "fitted_error", "held_out_error")
        assert [float(row[name]) for name in names] == pytest.approx(
            [measured, time_s, time_s / measured - 1, float(row["held_out"]) / measured - 1]
        )


def test_a_held_out_prediction_uses_the_constants_fitted_without_its_publisher(timings):
    runs = table("measurements/collectives.csv")
    at, run = next(
        (at, run)
        for at, run in enumerate(runs)
        if (run["system"], run["op"]) == ("gb200-nvl72", "all-gather")
        and run["gpus"] == run["gpus_per_domain"]
    )
    fold = run["family"].partition("-")[0]
    value = {
        (row["name"], row["owner"]): float(row[fold])
        for row in table("constants/collectives_held_out.csv")
    }
    gpus = int(run["gpus"])
    wire_s = int(run["size"]) * (1 - 1 / gpus) / (900e9 * value["scale_up_efficiency", "blackwell"])
    latency_us = value["launch_us", "blackwell"] + (gpus - 1) * value["hop_us", "blackwell"]
    time_s = latency_us * 1e-6 + wire_s + (value["ramp_us", "all"] * 1e-6 * wire_s) ** 0.5
    assert float(timings[at]["held_out"]) == pytest.approx(time_s)


def test_the_summary_is_that_of_the_measurements(cli, timings):
    summary = {row["class"]: row for row in cli("validate collectives --csv").rows}
    large = [row for row in timings if row["class"] == "256 MiB and up"]
    expected = {"measurements": len(large), "target_median": 0.07, "target_p90": 0.20}
    for kind in ("fitted", "held_out"):
        errors = [abs(float(row[kind]) / float(row["measured"]) - 1) for row in large]
        expected |= {f"{kind}_median": median(errors), f"{kind}_p90": p90(errors)}
    ratios = [
        (row["family"].partition("-")[0], float(row["measured"]) / float(row["held_out"]))
        for row in large
    ]
    inside = 0
    for publisher, ratio in ratios:
        low, *_, high = quantiles([r for other, r in ratios if other != publisher], n=10)
        inside += min(low, 1) <= ratio <= max(high, 1)
    expected["band_coverage"] = inside / len(large)
    found = {name: float(summary["256 MiB and up"][name]) for name in expected}
    assert found == pytest.approx(expected)

    for row in summary.values():
        met = row["target_median"] and all(
            float(row[f"held_out_{end}"]) <= float(row[f"target_{end}"])
            for end in ("median", "p90")
        )
        assert row["meets_target"] == str(met).lower()
