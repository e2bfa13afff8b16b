"""Memory against papers, exact arithmetic, logged runs and enumeration."""

import io

import pandas as pd
import pytest
from pytest import approx

import rackcost
from rackcost.catalog.constants import fitted_constants
from rackcost.formulas import layout as grid
from rackcost.formulas import peak_memory
from rackcost.formulas.peak_memory import MemoryConstants, footprint
from rackcost.formulas.transformer import example_shape

GIB = 2**30
PARTS = [
    f"{p}_gib" for p in ["weights", "gradients", "optimizer", "activations", "logits", "overhead"]
]
GPT3 = example_shape(
    layers=96, dense_layers=96, hidden=12288, heads=96, kv_heads=96, ffn=4 * 12288, gated=0
)
H100 = {"system": "dgx-h100", "placement": "packed"}
PINNED = {"tp": 1, "cp": 1, "pp": 1, "vpp": 1, "micro_batch": 1}
LLAMA = {"model": "llama3-8b", "gpus": 64, "seq_len": 4096, "recompute": "none"} | H100 | PINNED
LLAMA_WEIGHTS = 8_030_261_248 - 65 * 4096  # without the norms
MOE = {"model": "qwen3-30b-a3b", "system": "gb300", "gpus": 32, "placement": "packed", "ep": 8}
MOE |= PINNED | {"etp": 1, "recompute": "none", "seq_len": 4096}


def peak(job, layout):
    return peak_memory.peak(job, layout, footprint(job, layout, MemoryConstants()))


@pytest.mark.parametrize(
    ("recompute", "sequence_parallel", "factor"),
    [
        (grid.NO_RECOMPUTE, 0, 10 + 24 / 8 + 5 * 96 * 2048 / (12288 * 8)),
        (grid.NO_RECOMPUTE, 1, 34 / 8 + 5 * 96 * 2048 / (12288 * 8)),
        (grid.SELECTIVE, 0, 10 + 24 / 8),
        (grid.SELECTIVE, 1, 34 / 8),
        (grid.FULL, 0, 2),
    ],
)
def test_activations_match_korthikanti_table_2(recompute, sequence_parallel, factor):
    """GPT-3 at tp 8, pp 8, 3 chunks: sbh x factor x L x (1 + (p - 1) / (p m))."""
    switches = {"flash_attention": 0, "sequence_parallel": sequence_parallel}
    job = grid.example_job(GPT3, 64, seq_len=2048, global_batch=64, **switches)
    layout = grid.example_layout(tp=8, pp=8, vpp=3, recompute=recompute)
    assert peak(job, layout).saved_bytes == approx(2048 * 12288 * factor * 96 * (1 + 7 / 24))


@pytest.mark.parametrize(("mode", "gigabytes"), [("ddp", 120), ("zero1", 31.4)])
def test_states_match_the_zero_paper(mode, gigabytes):
    """Its figure 1: 7.5 billion weights on 64 GPUs, with 16-bit gradients."""
    states = rackcost.step_time(**LLAMA, dp_mode=mode, grad_precision="bf16")[PARTS[:3]]
    assert states.values.sum() * GIB / LLAMA_WEIGHTS * 7.5 == approx(gigabytes, rel=0.002)


def test_each_part_of_a_dense_job():
    def constant(name):
        return fitted_constants("memory").get(name)

    layer = 4096 * 2 * (4 * 4096 + (32 + 8 + 8 + 32) * 128 + 3 * 14336)
    logits = 4096 * 128256 * constant("logit_bytes")
    activations = 32 * layer + max(constant("working_layers") * layer - logits, 0)
    tensors = [2 * LLAMA_WEIGHTS, 4 * LLAMA_WEIGHTS, 12 * LLAMA_WEIGHTS / 64, activations, logits]
    runtime = GIB * (constant("context_gib") + constant("communicator_gib"))
    expected = [*tensors, runtime + constant("slack_share") * sum(tensors)]
    row = rackcost.step_time(**LLAMA, cuda_graphs=False).iloc[0]
    assert row[PARTS].tolist() == approx([part / GIB for part in expected])
    assert row.headroom_gib == approx(79.19 - sum(expected) / GIB)


def test_the_parts_add_up_in_every_published_run():
    runs = rackcost.step_time("builtin:measurements/training_sweeps.csv")
    assert (runs[PARTS] >= 0).all().all()
    assert runs[PARTS].sum(axis=1).tolist() == approx(runs.memory_gib.tolist())
    assert (runs.memory_gib + runs.headroom_gib).tolist() == approx(runs.usable_gib.tolist())
    assert (runs.fits == (runs.headroom_gib >= 0)).all()


def test_scores_take_five_bytes_without_flash_attention():
    job = LLAMA | {"recompute": "none", "flash_attention": [True, False]}
    layers = 32 + fitted_constants("memory").get("working_layers")
    passing = rackcost.step_time(**job)[["activations_gib", "logits_gib"]].sum(axis=1)
    assert passing.diff()[1] == approx(layers * 5 * 32 * 4096**2 / GIB, rel=0.01)


def test_hybrid_sharding_holds_what_a_job_of_that_size_does():
    hybrid = rackcost.step_time(**LLAMA, dp_mode="fsdp", shard_gpus=8)
    small = rackcost.step_time(**LLAMA | {"gpus": 8}, dp_mode="fsdp")
    assert hybrid.optimizer_gib[0] == approx(8 * LLAMA_WEIGHTS / 8 / GIB)
    assert hybrid.memory_gib[0] == approx(small.memory_gib[0])


def test_hybridep_has_room_for_every_token_of_the_group():
    both = rackcost.step_time(**MOE, dispatcher=["deepep", "hybridep"], cuda_graphs=False)
    assert both.overhead_gib.diff()[1] == approx(8 * 4096 * 2048 * 2 / GIB)


def test_graphs_size_experts_for_their_capacity_whatever_the_routing():
    found = rackcost.step_time(**MOE, cuda_graphs=[False, True], imbalance=[1, 1.2])
    eager, graphed = (found.memory_gib[found.cuda_graphs == on].tolist() for on in (False, True))
    assert eager[0] < eager[1] < graphed[0] == graphed[1]


@pytest.mark.parametrize(
    ("flags", "logged_gib"),
    [
        (
            "--model llama3-8b --gpus 4 --stack pytorch --dp-mode fsdp --tp 1 --pp 1 --cp 2 "
            "--seq-len 8192 --micro-batch 1 --global-batch 2 --recompute full",
            44.84,
        ),
        (
            "--model deepseek-v2-lite --gpus 8 --stack pytorch --dp-mode fsdp --tp 1 --pp 1 --cp 1 "
            "--ep 8 --etp 1 --seq-len 4096 --micro-batch 4 --global-batch 32 --recompute selective",
            73.32,
        ),
        (  # it ran out of memory in some tries only
            "--model llama3-70b --gpus 32 --precision fp8 --tp 4 --pp 4 --vpp 5 --cp 1 "
            "--seq-len 4096 --micro-batch 1 --global-batch 32 --recompute selective",
            79.19,
        ),
    ],
)
def test_runs_that_users_reported(cli, flags, logged_gib):
    (row,) = cli(f"step-time {flags} --system dgx-h100 --placement packed --csv").rows
    assert float(row["memory_gib"]) == approx(logged_gib, rel=0.1)


def test_an_h100_offers_less_than_80_gib():
    lengths = {"seq_len": "5000..7500+50"}
    found = rackcost.step_time(**LLAMA | lengths)
    assert found.memory_gib.between(79.19, 80).any()
    assert (found.fits == (found.memory_gib <= 79.19)).all()


@pytest.mark.parametrize(
    "line",
    [
        "step-time --model deepseek-v3 --gpus 256 --placement packed",
        "step-time --model llama3-70b --gpus 64 --system dgx-h100 --retune",
        "cost --model deepseek-v3 --gpus 256",
        "plan --model qwen3-235b-a22b --racks 8",
    ],
)
@pytest.mark.parametrize(("flag", "margin"), [("", 0.05), ("--memory-margin 20%", 0.2)])
def test_every_search_leaves_the_margin(cli, line, flag, margin):
    found = pd.read_csv(io.StringIO(cli(f"{line} {flag} --csv").out))
    assert (found.headroom_gib >= margin * (79.19 if "h100" in line else 184)).all()
    assert not found.memory_is_tight.any()


@pytest.mark.parametrize("command", ["step-time", "cost", "plan"])
def test_the_page_states_the_margin(cli, command):
    assert "keeps at least 5% free" in cli(f"{command} --model llama3-8b --gpus 16").words


@pytest.mark.parametrize("command", ["step-time", "cost", "plan"])
def test_a_pinned_layout_inside_the_margin_gets_a_warning(cli, command):
    job = LLAMA | {"memory_margin": 0.3, "recompute": "", "placement": ""}
    flags = " ".join(f"--{name} {value}" for name, value in job.items() if value)
    row = cli(f"{command} {flags} --csv").rows[0]
    assert (row["memory_is_tight"], row["recompute"]) == ("true", "none")
    assert "MAY RUN OUT OF MEMORY" in cli(f"{command} {flags}").words
    assert "MAY RUN OUT" not in cli(f"{command} {flags.replace('0.3', '0.01')}").words


@pytest.mark.parametrize(
    ("job", "counts"),
    [
        ({"model": "deepseek-v3", "gpus": 136}, range(144, 257, 8)),
        ({"model": "llama3-8b", "gpus": 1}, [*range(2, 9), 16]),
        ({"model": "llama3-70b", "gpus": 6, "pp": 3}, range(24, 97, 24)),
        ({"model": "llama3.1-405b", "gpus": 8, "global_batch": 16}, range(16, 257, 8)),
    ],
)
def test_gpus_to_fit_is_the_smallest_count_that_works(job, counts):
    short = rackcost.step_time(**job, **H100).iloc[0]
    each = rackcost.step_time(**job | {"gpus": list(counts)}, **H100).dropna(subset="memory_gib")
    assert not short.fits
    assert short.gpus_to_fit == each.gpus[each.fits].min()
    assert short.gpus_to_leave_margin == each.gpus[each.headroom_gib >= 0.05 * 79.19].min()


def test_validate_counts_the_wrong_verdicts(cli):
    lines = {row["class"]: row for row in cli("validate memory --csv").rows}
    swept = rackcost.step_time("builtin:measurements/training_sweeps.csv")
    ran_out = swept.measured_oom.astype(str).str.lower() == "true"
    completed = pd.concat(
        [swept[~ran_out], rackcost.step_time("builtin:measurements/training.csv")]
    )
    ranked = swept.assign(short=(0.05 * swept.usable_gib - swept.headroom_gib).clip(lower=0))
    ranked = ranked[ranked.sweep.fillna("") != ""].sort_values(["short", "step_time_s"])
    picks = ran_out[ranked.groupby("sweep").head(1).index]
    expected = {
        "ran out, said to fit": (swept.fits[ran_out], 0.15),
        "ran, said not to fit": (~completed.fits.astype(bool), 0.10),
        "chosen layout ran out": (picks, 0.10),
    }
    for name, (wrong, target) in expected.items():
        assert int(lines[name]["measurements"]) == len(wrong)
        assert float(lines[name]["fitted_wrong"]) == approx(wrong.mean())
        assert float(lines[name]["held_out_wrong"]) <= target


def test_the_warning_names_the_fewest_layers_that_leave_the_margin(cli):
    job = LLAMA | {"seq_len": 16384}
    layers = int(rackcost.step_time(**job).recompute_layers_to_leave_margin[0])
    tried = rackcost.step_time(**job | {"recompute": "full"}, recompute_layers=[layers - 1, layers])
    assert (tried.headroom_gib >= 0.05 * 79.19).tolist() == [False, True]
    page = cli("step-time " + " ".join(f"--{name} {value}" for name, value in job.items())).words
    assert f"--recompute full --recompute-layers {layers} would leave 5% free" in page
