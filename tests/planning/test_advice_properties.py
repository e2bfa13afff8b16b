"""What must hold of the advice on any job, whatever the fitted constants are.

Each seed is a random job. ADVICE_SEEDS=300 tries many more.
"""

import os
import random

import pandas as pd
import pytest
from pytest import approx

import rackcost

SEEDS = range(int(os.environ.get("ADVICE_SEEDS", "2")))
LAYOUT = ["tp", "cp", "pp", "ep", "etp", "vpp", "micro_batch"]
MODELS = {"llama3-8b": 4, "qwen3-30b": 8, "llama3-70b": 16, "qwen3-235b-a22b": 32}  # least nodes


def random_job(seed):
    draw = random.Random(seed)
    model = draw.choice(list(MODELS))
    job = {"model": model, "system": draw.choice(["gb200", "gb200", "gb300", "nvl36"]), "price": 4}
    job["gpus"] = 4 * MODELS[model] * draw.choice([1, 2, 3, 4, 6, 9])
    if draw.random() < 0.5:
        job["global_batch"] = draw.choice([1, 2, 5]) * job["gpus"]
    return draw, job


def random_failures(draw):
    return {
        "node_mtbf_days": draw.choice([150, 490, 1000]),
        "repair_days": draw.choice([1, 10]),
        "soft_mtbf_days": draw.choice([None, 185]),
    }


def racks_for(job, draw):
    return job["gpus"] // (36 if job["system"] == "nvl36" else 72) * 5 // 4 + draw.choice([2, 3])


def first(frame):
    return frame[frame["rank"] == 1].iloc[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_commands_agree(seed):
    _, job = random_job(seed)
    best = first(rackcost.plan(**job))
    asked = job | {"placement": "scattered"}
    for retune in (False, True):
        step, cost = (
            each(**asked, retune=retune).iloc[0] for each in (rackcost.step_time, rackcost.cost)
        )
        assert step.advised_slice == cost.advised_slice
        assert step.advice_saves_usd_per_day == approx(cost.advice_saves_usd_per_day)
    # A scattered job's own fastest layout may be an extrapolated one that plan passes over.
    assert step.advised_slice == best.slice or (
        step.extrapolated and not step.advice_saves_fraction
    )
    if "global_batch" not in job:
        assert rackcost.spares(**job).query("recommended").slice.tolist() == [best.slice]


@pytest.mark.parametrize("seed", SEEDS)
def test_following_the_advice_saves_what_it_says_and_leaves_nothing_to_change(seed):
    draw, job = random_job(seed)
    job |= random_failures(draw) | {"retune": draw.random() < 0.3}
    job |= draw.choice([{}, {"cluster": "idle"}, {"racks": racks_for(job, draw)}])
    before = rackcost.cost(**job, placement=["scattered", "in-order", "packed", "2", "8"])
    for row in before.query("status == 'ok'").itertuples():
        assert row.advice_saves_usd_per_day >= 0
        if not row.advice_saves_usd_per_day:
            assert row.advised_slice == row.slice
            continue
        assert job["gpus"] // 4 % row.advised_slice == 0
        after = rackcost.cost(**job, segment=row.advised_slice).iloc[0]
        saved = row.total_usd_per_day * (1 - row.useful_fraction / after.useful_fraction)
        assert after.advice_saves_usd_per_day == 0
        # With --retune the job may find a faster layout than the advice dared to count on.
        assert saved == approx(row.advice_saves_usd_per_day, rel=1e-6, abs=1e-4) or (
            job["retune"] and saved > row.advice_saves_usd_per_day
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_plan_on_its_own_racks(seed):
    draw, job = random_job(seed)
    racks = racks_for(job, draw)
    job |= random_failures(draw) | {"gpus": None, "elastic": draw.random() < 0.3}
    job |= {"cluster": draw.choice([None, None, "busy"])}
    plans = rackcost.plan(**job, racks=racks)
    best = first(plans)

    ledgers = rackcost.cost(plans)
    same = ["step_time_s", "goodput", "running_share", "total_usd_per_day"]
    pd.testing.assert_frame_equal(ledgers[same], plans[same], rtol=1e-9)
    assert (ledgers.advised_slice[0], ledgers.advice_saves_usd_per_day[0]) == (best.slice, 0)
    if "global_batch" not in job:
        assert (plans.global_batch % plans.dp == 0).all()

    more = first(rackcost.plan(**job, racks=racks + 1))
    assert best.extrapolated or more.useful_tokens_per_day >= best.useful_tokens_per_day * (
        1 - 1e-3
    )

    pins = [{"gpus": best.gpus + 4 * draw.randint(-8, 2)}, {"slice": draw.choice([1, 2, 4, 8])}]
    pins += [{name: best[name] * draw.choice([1, 2])} for name in draw.sample(LAYOUT, 2)]
    pinned = rackcost.plan(pd.DataFrame([*pins, {}]).assign(racks=racks), **job)
    measured = pinned.query("status == 'ok' and extrapolated == False and memory_is_tight == False")
    assert measured.usd_per_billion_tokens.min() >= best.usd_per_billion_tokens * (
        1 - 1e-9
    ) or not len(measured)


def test_an_extrapolated_layout_must_win_by_more_than_its_error():
    job = {"model": "deepseek-v3", "gpus": 2048, "slice": 2}
    free, wide = (rackcost.plan(**job, ep=ep).iloc[0] for ep in (None, 16))
    assert wide.extrapolated
    high = wide.usd_per_billion_tokens * wide.step_time_high_s / wide.step_time_s
    assert free.extrapolated == (high < free.usd_per_billion_tokens)


def test_a_layout_that_fits_best_when_finely_interleaved_is_found():
    job = {"model": "deepseek-v3", "racks": 35, "gpus": 2112, "slice": 16, "global_batch": 15360}
    pinned = rackcost.plan(**job, tp=2, cp=1, pp=3, ep=64, micro_batch=2, vpp=11)
    assert rackcost.plan(**job).usd_per_billion_tokens[0] <= pinned.usd_per_billion_tokens[0]


def test_a_plan_that_is_too_large_is_refused(refused):
    assert "too large to plan" in refused("plan --model llama3-70b --racks 2500000")


def test_a_page_leads_with_the_decision_and_has_few_rows(cli):
    page = cli("plan --model llama3-8b --gpus 144 --system gb200,gb300,dgx-b200").out
    assert page.startswith("Ask for ")
    assert (
        len([line for line in page.splitlines() if line.startswith(("gb", "dgx")) and "%" in line])
        == 8
    )


def test_a_slowdown_in_whole_slices_is_not_blamed_on_placement(cli):
    words = cli("cost --gpus 512 --segment 16 --packed-step-s 1.39 --placed-step-s 1.59").words
    assert words.startswith("Change nothing")
    assert "placement is not the cause" in words
    assert "placement tax" not in words


@pytest.mark.parametrize("gpus", [8, 72, 76, 200, 288, 1000, 10_000])
def test_a_slice_without_a_model_divides_the_job(gpus):
    row = rackcost.cost(gpus=gpus).iloc[0]
    assert (gpus // 4 % row.slice, row.advised_slice) == (0, row.slice)
    assert rackcost.spares(gpus=gpus).recommended_slice[0] == row.slice
    if gpus < 320:  # a larger need that is no multiple of 32 is a fleet of many jobs
        assert gpus // 4 % rackcost.spares(need_gpus=gpus).recommended_slice[0] == 0


def test_a_stored_spares_sheet_with_its_own_model_and_gpus_still_answers():
    sheet = pd.DataFrame({"racks": [4, 8, 2], "model": ["SuperServer X", "llama3-8b", None]})
    frame = rackcost.spares(sheet.assign(gpus=["n/a", 64, 0]), slice=16)
    assert set(frame.status) == {"ok"}
    assert frame.model[:2].tolist() == ["SuperServer X", "llama3-8b"]
    assert frame.usable_fraction.tolist() == approx([0.884256] * 3, abs=1e-6)


def test_caution_does_not_inflate_the_saving_against_no_segment():
    job = {"model": "deepseek-v3", "racks": 32, "gpus": 2016}
    no_segment = {"slice": 1, "ep": 8}
    plan, rival = (rackcost.plan(**job, **pin).iloc[0] for pin in ({"slice": 8}, no_segment))
    assert rival.extrapolated
    most = 1 - plan.usd_per_billion_tokens / rival.usd_per_billion_tokens
    assert 0 < plan.saving_vs_no_topology <= most + 1e-9


def test_a_job_that_waits_for_its_racks_is_told_so_first(cli):
    assert cli("cost --racks 32 --gpus 2048 --slice 16").words.startswith("Make the job smaller")


@pytest.mark.parametrize("micro_batch", [2, 3])
def test_a_pinned_micro_batch_that_the_search_would_leave_out_is_noted(micro_batch):
    job = {"model": "llama3-8b", "gpus": 16, "slice": 4, "global_batch": 64, "tp": 1, "pp": 1}
    notes = rackcost.plan(**job, cp=1, micro_batch=micro_batch).attrs["notes"]
    assert any("does not divide a replica's" in note for note in notes) == (micro_batch == 3)
