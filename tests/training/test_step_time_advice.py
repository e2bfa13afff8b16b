"""What step-time concludes reaches CSV and Python, and --explain adds up."""

import re

import pandas as pd
import pytest
from pytest import approx

import rackcost

DEEPSEEK = {"model": "deepseek-v3", "gpus": 256}
PARTS = ["compute_s", "tp_s", "cp_s", "ep_s", "pp_s", "dp_s", "other_s"]
WORKLOAD = {"gpus": 240, "packed_step_s": 1, "all_to_all_bytes": "8GB", "all_to_all_gpus": 40}


@pytest.mark.parametrize(
    "job",
    [
        DEEPSEEK,
        DEEPSEEK | {"retune": True},
        DEEPSEEK | {"packed_step_s": 30},
        {"model": "llama3-70b", "gpus": 240, "tp": 8, "pp": 1, "cp": 1},
        {"model": "llama3-70b", "gpus": 152, "tp": 8, "pp": 1, "cp": 1},  # 38 nodes: only 2 divides
        WORKLOAD,
    ],
)
def test_the_advised_slice_is_the_best_of_all_that_divide_the_job(job):
    sizes = [size for size in range(18, 0, -1) if job["gpus"] // 4 % size == 0]
    each = rackcost.cost(**job, placement=["scattered", *sizes])
    useful = each.useful_fraction
    row = rackcost.step_time(**job, placement="scattered").iloc[0]
    if "retune" in job:
        best = rackcost.plan(**DEEPSEEK).iloc[0]
        assert row.advised_slice == (best.slice if row.advice_saves_usd_per_day else 1)
        return
    assert row.advised_slice == each.slice[useful.idxmax()]
    assert row.advised_slice_loss == approx(each.throughput_loss[useful.idxmax()])
    saves = each.total_usd_per_day[0] * (1 - useful[0] / useful.max())
    assert row.advice_saves_usd_per_day == approx(saves, abs=1e-6)


def test_a_row_with_nothing_to_win_keeps_its_own_request(cli):
    frame = rackcost.step_time(model="llama3-8b", gpus=32, placement="packed,in-order")
    assert frame[["advised_slice", "advice_saves_usd_per_day"]].iloc[0].isna().all()
    assert (frame.advised_slice[1], frame.advice_saves_usd_per_day[1]) == (1, 0)
    page = cli("step-time --model llama3-8b --gpus 32 --placement in-order").words
    assert page.startswith("Change nothing")


def test_advice_in_a_mixed_sheet_is_that_of_each_row_alone():
    jobs = [DEEPSEEK, WORKLOAD, DEEPSEEK | {"gpus": 240, "retune": True}, DEEPSEEK | {"tp": 3}]
    frame = rackcost.step_time(pd.DataFrame(jobs), placement="scattered")
    for at, job in enumerate(jobs[:3]):
        alone = rackcost.step_time(**job, placement="scattered")
        assert frame.advised_slice[at] == alone.advised_slice[0]
        assert frame.advised_slice_loss[at] == approx(alone.advised_slice_loss[0])
    assert pd.isna(frame.advised_slice[3])


def test_where_the_nodes_are():
    frame = rackcost.step_time(**DEEPSEEK, ep=64, placement="packed,in-order,scattered,16+16+18+14")
    assert frame.nodes_in_racks.tolist() == ["4 x 16", "3 x 18, 10", "64 x 1", "2 x 16, 18, 14"]
    assert set(frame.job_nodes) == {64}
    assert set(frame.usable_gib) == {184}
    assert frame.extrapolated_links.tolist() == [False, True, True, True]


@pytest.mark.parametrize(
    ("job", "part"),
    [
        (DEEPSEEK | {"ep": 64}, "ep_s"),
        ({"model": "llama3-70b", "gpus": 64, "tp": 8}, "tp_s"),
        (WORKLOAD, "ep_s"),
        ({"gpus": 64, "packed_step_s": 1, "all_reduce_bytes": "8GB"}, "dp_s"),
    ],
)
def test_the_slowed_part_is_the_one_that_grew_most(job, part):
    frame = rackcost.step_time(**job, placement="packed,scattered")
    assert frame.slowed_part[1] == part == frame[PARTS].diff().iloc[1].idxmax()
    assert frame.slowed_part.fillna("")[0] == ""


def test_the_conditions_are_the_figures_of_running_them(cli):
    job = {"model": "llama3-70b", "gpus": 256}
    table = rackcost.step_time(**job, placement="scattered", table="conditions")
    tuned, batch = (row for _, row in table.iterrows())
    assert tuned.advised_slice == rackcost.plan(**job).slice[0]
    larger = rackcost.step_time(**job, placement="scattered", global_batch=2048).iloc[0]
    assert (batch.global_batch, batch.throughput_loss) == approx((2048, larger.throughput_loss))
    page = cli("step-time --model llama3-70b --gpus 256").words
    assert f"At --global-batch 2048 it loses {larger.throughput_loss:.1%}" in page
    assert (
        "default batch"
        not in cli("step-time --model llama3-70b --gpus 256 --global-batch 256").words
    )


def test_a_packed_job_has_no_conditions(cli):
    line = "step-time --model llama3-8b --gpus 8 --placement packed --table conditions --csv"
    assert (cli(line).code, cli(line).rows) == (0, [])


@pytest.mark.parametrize(
    "flags",
    [
        "--model deepseek-v3 --gpus 256 --recompute selective --pp 4 --packed-step-s 30",
        "--model llama3-70b --gpus 128 --pp 1 --dp-mode fsdp --recompute full --micro-batch 1",
        "--gpus 64 --packed-step-s 1 --all-reduce-bytes 80GB --overlap 0.5",
    ],
)
def test_each_sum_that_explain_prints_comes_out(cli, flags):
    working = cli(f"step-time {flags} --explain").out.partition("Working for")[2]
    lines = re.findall(r"^    = (.+) = (.+)$", re.sub(r"\n {6}", " ", working), re.MULTILINE)
    factors = {" ms": "e-3", " us": "e-6", " s": "", " TFLOPS": "e12", " GiB": "", "%": "e-2"}
    factors |= {" KiB": " / 2**20", " MiB": " / 2**10"}

    def value(text):
        text = re.sub(r"\) at overlap (\S+)", r", \1)", text).replace(" x ", " * ")
        text = re.sub(r"(?<=\d),(?=\d)|\$| a day", "", text)
        text = re.sub("|".join(factors), lambda unit: factors[unit[0]], text)
        return eval(text, {"exposed": lambda t, cover, overlap: t - overlap * min(t, cover)})

    assert len(lines) >= 4
    for terms, total in lines:
        assert value(terms) == approx(value(total), rel=0.03), terms


@pytest.mark.parametrize("command", ["step-time", "cost"])
def test_a_csv_notes_the_segment_that_its_page_leads_with(cli, command):
    line = f"{command} --model deepseek-v3 --gpus 2176 --placement in-order"
    leads = re.match(r"Ask for --segment (\d+), with a layout", cli(line).words)[1]
    csv = cli(f"{line} --csv")
    assert csv.rows[0]["advised_slice"] != leads
    assert f"With --retune it is {leads} " in csv.err


def test_a_page_names_a_segment_once_for_each_placement(cli):
    advice = cli("step-time --model llama3-70b --gpus 256 --placement scattered,2").out
    advice = " ".join(advice.partition("\n\n")[0].split())
    assert (advice.count("--segment"), advice.count("--retune")) == (2, 2)
    assert "keep asking for --segment 2" in advice
