"""The training step: published formulas, properties that must always hold, and bad input."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import rackcost
from rackcost.formulas import compute, step
from rackcost.formulas import layout as grid
from rackcost.formulas.transformer import example_shape

PARTS = ["compute_s", "tp_s", "cp_s", "ep_s", "pp_s", "dp_s", "other_s"]
GPT3 = example_shape(
    layers=96, dense_layers=96, hidden=12288, heads=96, kv_heads=96, ffn=49152, gated=0, vocab=51200
)


@st.composite
def jobs(draw):
    model = draw(st.sampled_from(["llama3-70b", "gpt3-175b", "deepseek-v3", "gpt-oss-120b"]))
    tp, cp, pp = (draw(st.sampled_from(c)) for c in ([1, 2, 8, 16], [1, 2], [1, 3, 4]))
    replicas = draw(st.sampled_from([1, 3, 8, 20]))
    stage_gpus = tp * cp * replicas
    eps = [ep for ep in (1, 2, 8, 24, 32, 64) if stage_gpus % ep == 0]
    return {
        "model": model,
        "system": draw(st.sampled_from(["gb200-nvl72", "gb200-nvl36", "dgx-h100", "mi300x"])),
        "stack": draw(st.sampled_from(["megatron-22", "megatron-25", "megatron-26.06"])),
        "gpus": stage_gpus * pp,
        "tp": tp,
        "cp": cp,
        "pp": pp,
        "etp": 1,
        "micro_batch": 1,
        "ep": 1 if model in ("llama3-70b", "gpt3-175b") else draw(st.sampled_from(eps)),
        "vpp": draw(st.sampled_from([1, 4])),
        "global_batch": replicas * draw(st.integers(1, 40)),
        "dp_mode": draw(st.sampled_from(["ddp", "zero1", "fsdp"])),
        "precision": draw(st.sampled_from(["bf16", "fp8"])),
        "rank_order": draw(st.sampled_from(["tp-cp-ep-dp-pp", "tp-cp-ep-pp-dp"])),
    }


@given(jobs())
def test_nothing_beats_packed_and_the_parts_add_up(job):
    most = {"gb200-nvl72": 18, "gb200-nvl36": 9}.get(job["system"], 1)
    frame = rackcost.step_time(**job, placement=["packed", "in-order", "scattered", f"1..{most}"])
    assert (frame.step_time_s >= frame.step_time_s[0] * (1 - 1e-12)).all()
    assert frame[PARTS].sum(axis=1).tolist() == approx(frame.step_time_s.tolist())
    assert (frame[PARTS] >= 0).all(axis=None)
    assert (frame.step_time_low_s <= frame.step_time_s).all()
    assert (frame.step_time_s <= frame.step_time_high_s).all()
    loss = 1 - frame.step_time_s[0] / frame.step_time_s
    assert frame.throughput_loss.tolist() == approx(loss.tolist(), abs=1e-9)


@given(jobs(), st.sampled_from(["packed", "in-order", "scattered"]))
def test_a_faster_link_never_slows_a_step(job, placement):
    steps = rackcost.step_time(
        **job, placement=placement, nic_gbps=[50, 200, 800, 6400]
    ).step_time_s
    assert (np.diff(steps) <= 1e-12).all()


@given(st.lists(jobs(), min_size=2, max_size=4))
def test_a_row_among_others_equals_the_row_alone(many):
    together = rackcost.step_time(pd.DataFrame(many), placement="scattered")
    for index, job in enumerate(many):
        alone = rackcost.step_time(**job, placement="scattered")
        for column in (*PARTS, "memory_gib", "throughput_loss", "step_time_high_s"):
            assert together[column][index] == approx(alone[column][0], rel=1e-9, abs=1e-12)


def test_flops_match_narayanan_equation_3():
    """96 B s l h^2 (1 + s / 6h + V / 16 l h), with recompute and without a causal saving."""
    job = grid.example_job(GPT3, 1, seq_len=2048, flash_attention=0)
    work = compute.work(job, grid.example_layout(recompute=grid.FULL), compute.Rates(1, 1, 1, 1))
    published = 96 * 2048 * 96 * 12288**2 * (1 + 2048 / (6 * 12288) + 51200 / (16 * 96 * 12288))
    assert 96 * work.layer_s + work.head_s == approx(published)


@pytest.mark.parametrize(("pp", "vpp"), [(4, 1), (8, 1), (8, 3), (16, 6)])
def test_the_bubble_matches_narayanan(pp, vpp):
    job = grid.example_job(GPT3, pp, global_batch=64)
    idle_s = step.pipeline_idle_s(job, grid.example_layout(pp=pp, vpp=vpp), 1.0, 0.0)
    assert idle_s / (64 * 96 / pp) == approx((pp - 1) / (vpp * 64))


def test_a_layout_that_does_not_fit_keeps_its_time_and_names_the_shortfall(cli):
    line = "step-time --model llama3-70b --system dgx-h100 --gpus 8 --tp 1 --pp 1 --cp 1"
    row = cli(line + " --csv").rows[0]
    assert (row["fits"], float(row["step_time_s"]) > 0) == ("false", True)
    assert float(row["memory_shortfall_gib"]) == approx(float(row["memory_gib"]) - 79.19)
    assert "DOES NOT FIT" in cli(line).out


def test_an_anchor_sets_the_packed_step_and_keeps_the_predicted_delay():
    job = {"model": "deepseek-v3", "gpus": 256, "placement": ["packed", "scattered"]}
    free, anchored = rackcost.step_time(**job), rackcost.step_time(**job, packed_step_s=25)
    assert anchored.step_time_s[0] == anchored.step_time_high_s[0] == 25
    assert np.diff(anchored.step_time_s) == approx(np.diff(free.step_time_s))
    assert anchored[PARTS].sum(axis=1).tolist() == approx(anchored.step_time_s.tolist())


def test_imbalance_slows_experts_but_not_a_dense_model():
    def steps(model, **layout):
        job = {"model": model, "gpus": 256, "placement": "packed", **layout}
        return rackcost.step_time(**job, imbalance=[1, 1.3]).step_time_s

    moe, dense = steps("deepseek-v3", ep=64), steps("llama3-70b")
    assert 1.08 < moe[1] / moe[0] < 1.3
    assert dense[1] == dense[0]


def test_expert_tp_on_a_dense_model_is_noted_and_changes_nothing():
    plain, noted = (rackcost.step_time(model="gpt2", gpus=3, etp=etp) for etp in (1, 16))
    assert noted.step_time_s.tolist() == plain.step_time_s.tolist()
    assert "no --etp" in noted.attrs["notes"][0]


def test_bands_widen_outside_the_measured_range():
    job = {"model": "llama3-70b", "gpus": 64, "tp": 8, "placement": "packed"}
    frame = rackcost.step_time(**job, system=["dgx-h100", "mi300x", "vr-nvl72"])
    width = frame.step_time_high_s / frame.step_time_low_s
    assert frame.extrapolated.tolist() == [False, True, True]
    assert width[0] < min(width[1], width[2])
    cut = rackcost.step_time(**job | {"placement": [2, 1]})
    assert cut.extrapolated.tolist() == [False, True]


def test_traffic_is_priced_by_the_collective_command():
    packed_s, scattered_s = rackcost.collective(
        op="all-reduce", gpus=64, size="8GB", placement=["packed", "scattered"]
    ).time_s
    frame = rackcost.step_time(
        gpus=64, packed_step_s=1, all_reduce_bytes="8GB", overlap=0.25, placement="packed,scattered"
    )
    assert frame.step_time_s.tolist() == approx([1, 1 + 0.75 * (scattered_s - packed_s)])


def test_a_tiny_transfer_does_not_make_packed_cut_a_large_one():
    job = {"gpus": 160, "packed_step_s": 2, "all_gather_bytes": "40GB", "all_gather_gpus": 40}
    plain = rackcost.step_time(**job).throughput_loss
    mixed = rackcost.step_time(**job, all_to_all_bytes="1MB", all_to_all_gpus=32).throughput_loss
    assert mixed.tolist() == approx(plain.tolist(), abs=0.001)


def test_the_first_page_tells_the_whole_story(cli):
    code, out, _ = outcome = cli("step-time --model deepseek-v3 --gpus 256 --explain")
    assert code == 0
    assert max(map(len, out.splitlines())) <= 80
    for words in ("Layout", "in-order", "off NVLink", "throughput lost", "$24,576 a day"):
        assert words in outcome.words
    assert "placement tax = gpus x price x 24 x loss = 256 x $4.00 x 24" in outcome.words


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--gpus 64", "--model is missing"),
        ("--model llama3-70b", "--gpus is missing"),
        ("--model lama3-70b --gpus 64", "did you mean llama3-70b"),
        ("--model llama3-70b --gpus 64 --tp 3", "does not divide the model's 64 heads"),
        ("--model llama3-70b --gpus 60 --tp 8", "does not divide 60 GPUs"),
        ("--model llama3-70b --gpus 64 --ep 8", "the model is dense"),
        ("--model deepseek-v3 --gpus 96 --ep 64", "does not divide 96 GPUs"),
        ("--model llama3-70b --gpus 64 --system dgx-a100 --precision fp8", "has no fp8 units"),
        ("--model llama3-70b --gpus 64 --placement 19", "holds 18"),
        ("--model llama3-70b --gpus 64 --placement 18+14", "adds up to 32 nodes"),
        ("--model llama3-70b --gpus 64 --tp 1 --cp 1 --pp 1 --global-batch 8", "64 replicas"),
        ("--model llama3-70b --gpus 1009 --global-batch 8", "no layout of 1009 GPUs"),
        ("--gpus 64 --all-reduce-bytes 1GB", "give --packed-step-s"),
        ("--gpus 64 --all-reduce-bytes 1TB --packed-step-s 0.1", "even when packed"),
    ],
)
def test_bad_jobs_are_refused_with_cause_and_fix(refused, flags, words):
    assert words in refused(f"step-time {flags}")
