import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import rackcost

PARTS = [
    f"{part}_usd_per_day"
    for part in ("useful", "placement_tax", "checkpoint", "rework", "restart", "idle", "down")
]
MEASURED = (
    "cost --system gb300-nvl72 --gpus 512 --fleet-gpus 10000 --price 11.12 "
    "--packed-step-s 1.39 --placed-step-s 1.59"
)


def test_two_measured_steps_give_the_tax_and_the_catch_up(cli):
    (row,) = cli(f"{MEASURED} --csv").rows
    assert round(float(row["placement_tax_usd_per_day"])) == 335_698
    assert round(float(row["catch_up_usd_per_day"])) == 384_000
    words = cli(MEASURED).words
    assert "Largest avoidable part: placement tax, $335,698" in words
    assert "$384,000 a day, because the added GPUs are slowed too" in words


@given(
    st.sampled_from(["gb200", "h100"]),
    st.integers(1, 200_000),
    st.floats(0, 0.9),
    st.floats(0, 0.2),
    st.floats(0, 1),
)
def test_seven_parts_add_up_and_backfill_stays_outside(system, gpus, loss, u, backfill):
    row = rackcost.cost(
        system=system, gpus=gpus, throughput_loss=loss, unavailability=u, backfill=backfill, price=3
    ).iloc[0]
    assert row[PARTS].min() >= 0
    assert row[PARTS].sum() == pytest.approx(row.total_usd_per_day, rel=1e-12)
    assert row[PARTS[:5]].sum() == pytest.approx(gpus * 72, rel=1e-12)
    assert row.backfill_usd_per_day == pytest.approx(backfill * row.idle_usd_per_day)


def test_the_parts_follow_from_the_reference_values():
    (row,) = rackcost.cost(gpus=10_000, throughput_loss=0.25, slice=16).itertuples()
    paid_nodes = 157 * 16 / 0.884256
    assert row.useful_usd_per_day == pytest.approx(960_000 * 0.75 * 0.88620, rel=1e-5)
    assert row.down_usd_per_day == pytest.approx(paid_nodes * 0.02 * 384, rel=1e-5)
    assert row.idle_usd_per_day == pytest.approx((paid_nodes * 0.98 - 2500) * 384, rel=1e-5)


def test_every_system_pays_its_mean_share_of_broken_nodes():
    frame = rackcost.cost(system="h100,gb200", gpus=1024, slice=1, unavailability=0.04, price=1)
    assert frame.total_usd_per_day.tolist() == pytest.approx([1024 * 24 / 0.96] * 2)


def test_a_fleet_scales_every_part():
    frame = rackcost.cost(gpus=512, throughput_loss=0.1, fleet_gpus=[512, 5120])
    assert frame.loc[1, PARTS].tolist() == pytest.approx(list(frame.loc[0, PARTS] * 10))


@pytest.mark.parametrize(
    "workload",
    [
        {"model": "llama3-70b", "gpus": 64, "tp": 8},
        {"gpus": 64, "packed_step_s": 1, "all_reduce_bytes": "20GB"},
    ],
)
def test_a_predicted_tax_is_that_of_step_time(workload):
    placements = {"placement": ["packed", "4", "scattered"]}
    steps = rackcost.step_time(**workload, **placements)
    taxes = ["placement_tax_usd_per_day", "placement_tax_high_usd_per_day"]
    assert steps.placement_tax_usd_per_day[2] > 0
    for ledger in (rackcost.cost(**workload, **placements), rackcost.cost(steps)):
        assert ledger[taxes].to_numpy() == pytest.approx(steps[taxes].to_numpy(), rel=1e-12)
        assert ledger.slice.tolist() == [16, 4, 1]


def test_a_slice_alone_sets_the_placement():
    job = {"model": "llama3-70b", "gpus": 64, "tp": 8}
    sliced, placed = rackcost.cost(**job, slice=1), rackcost.cost(**job, placement="scattered")
    assert sliced.throughput_loss[0] == placed.throughput_loss[0] > 0


def test_a_small_job_takes_no_more_than_its_own_nodes():
    assert rackcost.cost(gpus=8).slice[0] == 2


@pytest.mark.parametrize(
    ("flags", "part", "remedy"),
    [
        ("--gpus 512 --throughput-loss 30% --slice 1", "placement tax", "--segment 16"),
        ("--gpus 512", "idle spares", "--backfill"),
        ("--gpus 576 --slice 18", "idle spares", "--segment 16"),
        ("--gpus 512 --backfill 100%", "broken nodes", "5 days for a node"),
        ("--gpus 8192 --interval-s 6h", "rework", "the best interval"),
        ("--gpus 8192 --checkpoint-s 30min", "rework", "twice as fast"),
        ("--gpus 8192 --wait-s 3h", "restarts", "A hot spare"),
        ("--gpus 8192 --restart-s 2h --system nvl36", "restarts", "Restarts of 60.0 min"),
    ],
)
def test_the_page_names_the_largest_part_and_its_remedy(cli, flags, part, remedy):
    advice = cli(f"cost {flags}").words.partition("Largest avoidable part: ")[2]
    assert advice.startswith(part)
    assert remedy in advice


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--packed-step-s 1.59 --placed-step-s 1.39", "1.39 is faster than --packed-step-s 1.59"),
        ("--packed-step-s 1", "give both"),
        ("--placed-step-s 1 --model llama3-8b", "give both"),
        ("--packed-step-s 1 --placed-step-s 2 --throughput-loss 10%", "give 0.5"),
        ("--model llama3-8b --throughput-loss 10%", "predicted steps"),
        ("--throughput-loss 1", "out of range"),
        ("--placement scattered", "without a workload"),
        ("--fleet-gpus 8", "fewer than one job"),
        ("--slice 18 --unavailability 90%", "hardly ever whole"),
    ],
)
def test_contradictions_are_refused_by_name(refused, flags, words):
    assert words in refused(f"cost --gpus 64 {flags}")


@pytest.mark.parametrize("availability", [0.9, 0.999])
def test_a_given_availability_buys_a_job_on_single_nodes_its_own_pool(cli, tmp_path, availability):
    nodes = next(n for n in range(128, 200) if binom.cdf(n - 128, n, 0.02) >= availability)
    job = "cost --system dgx-h100 --gpus 1024 --unavailability 2% --price 1 --csv"
    (row,) = cli(f"{job} --availability {availability}").rows
    assert float(row["total_usd_per_day"]) == pytest.approx(nodes * 8 * 24)
    shared = cli(job)
    (tmp_path / "a.csv").write_text(shared.out)
    for (row,) in (shared.rows, cli(f"cost --from {tmp_path}/a.csv --csv").rows):
        assert float(row["total_usd_per_day"]) == pytest.approx(1024 * 24 / 0.98)


@pytest.mark.parametrize(("split", "packed"), [("16+16", True), ("18+14", False), ("8+8+16", True)])
def test_a_split_that_keeps_groups_whole_is_not_blamed_for_a_slow_step(split, packed):
    (row,) = rackcost.cost(gpus=128, placement=split, packed_step_s=4, placed_step_s=5).itertuples()
    assert (row.already_packed, row.advice_saves_usd_per_day == 0) == (packed, packed)


def test_a_layout_that_was_not_given_is_shown(cli):
    job = "cost --model llama3-70b --gpus 64 --placement scattered"
    assert "Assumed layout" in cli(job).words
    assert "Assumed layout" not in cli(f"{job} --tp 4 --cp 1 --pp 4 --vpp 5 --micro-batch 1").words
