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
    losses = rackcost.step_time(**job, placement=sizes).throughput_loss
    best = losses.clip(lower=0.0005).idxmin()
    row = rackcost.step_time(**job, placement="scattered").iloc[0]
    assert (row.advised_slice, row.advised_slice_loss) == approx((sizes[best], losses[best]))


def test_a_row_with_nothing_to_win_keeps_its_own_request():
    frame = rackcost.step_time(model="llama3-8b", gpus=32, placement="packed,in-order,8")
    assert pd.isna(frame.advised_slice[0])
    assert frame.advised_slice[1:].tolist() == [1, 8]
    assert frame.advised_slice_loss[1:].tolist() == [0, 0]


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


def test_the_retune_table_has_what_the_page_says(cli):
    (row,) = cli("step-time --model deepseek-v3 --gpus 256 --table retune --csv").rows
    retuned = rackcost.step_time(**DEEPSEEK, placement="scattered", retune=True).throughput_loss[0]
    assert (row["placement"], row["worth_retuning"]) == ("scattered", "true")
    assert float(row["retuned_loss"]) == approx(retuned)
    page = cli("step-time --model deepseek-v3 --gpus 256").words
    assert f"(--retune), it would lose {retuned:.1%}" in page
    assert "ask the scheduler for --segment 16" in page


def test_a_packed_job_has_nothing_to_retune(cli):
    outcome = cli("step-time --model llama3-8b --gpus 8 --placement packed --table retune --csv")
    assert (outcome.code, outcome.rows) == (0, [])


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
