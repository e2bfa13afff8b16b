"""Logs and configs, written here as each framework prints them, and their right readings."""

import numpy as np
import pytest

from rackcost.diagnosis.readers import log
from rackcost.diagnosis.readers.run import combine
from rackcost.errors import InputError

ARGUMENTS = {
    "world_size": 16,
    "num_layers": 24,
    "encoder_num_layers": 99,
    "hidden_size": 2048,
    "num_attention_heads": 16,
    "num_query_groups": 4,
    "group_query_attention": False,
    "seq_length": 4096,
    "global_batch_size": 64,
    "micro_batch_size": 2,
    "tensor_model_parallel_size": 2,
    "rl_inference_tensor_model_parallel_size": 8,
    "pipeline_model_parallel_size": 2,
    "num_layers_per_virtual_pipeline_stage": 4,
    "bf16": True,
    "fp16": False,
    "fp8": None,
    "fp8_recipe": "mxfp8",
}
BRIDGE = """\
dataset:
  seq_length: 17
mixed_precision:
  bf16: true
  fp8: hybrid
  fp8_recipe: mxfp8
model:
  _target_: !!python/object/apply:os.getcwd []
  num_layers: 12
  hidden_size: 1024
  num_attention_heads: 8
  num_moe_experts: 16
  moe_router_topk: 4
  moe_ffn_hidden_size: 512
  moe_layer_freq:
  - 0
  - 1
  - 1
  - 1
  moe_token_dispatcher_type: flex
  moe_flex_dispatcher_backend: hybridep
  expert_model_parallel_size: 8
  tensor_model_parallel_size: 2
  seq_length: 2048
  fp8: null
train:
  global_batch_size: 32
  micro_batch_size: 1
"""
TITAN_TOML = """\
[model]
name = "llama3"
flavor = "8B"
# converters = ["float8"]
[training]
local_batch_size = 2
seq_len = 8_192
[parallelism]
data_parallel_replicate_degree = 2
data_parallel_shard_degree = -1
tensor_parallel_degree = 2
[quantize.linear.float8]
filter_fqns = ["output"]
"""


def dump(**changes):
    lines = [f"  {key} {'.' * (48 - len(key))} {v}" for key, v in (ARGUMENTS | changes).items()]
    return "\n".join(["------ arguments ------", *lines, "--- end of arguments ---", ""])


def steps(*times_ms, start=1, every=1, batch=64):
    return "".join(
        f" iteration {start + every * at:8d}/  900 | consumed samples: 1 | elapsed time per "
        f"iteration (ms): {time:.1f} | learning rate: 1.0E-04 | global batch size: {batch:5d} |\n"
        for at, time in enumerate(times_ms)
    )


def titan(*messages):
    return "".join(
        f"[rank0]:[titan] 2026-01-05 10:00:00,123 - root - INFO - {m}\n" for m in messages
    )


@pytest.fixture
def read(tmp_path):
    def of(*texts, name="train.log", **typed):
        paths = [tmp_path / f"{at}{name}" for at in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return combine([log.read_file(str(path)) for path in paths], typed)

    return of


def stated(run, names):
    return [run.reading.stated.get(name) for name in names.split()]


def steady(run):
    return run.steps.time_s[run.steady].tolist()


def labelled(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


@pytest.mark.parametrize(
    "saved",
    [
        str,
        labelled("12: [default3]:"),
        labelled("2026-01-05T10:00:00.1Z [rank0]: "),
        lambda text: labelled("\x1b[32m[DEBUG] : ")(text.replace("\n", "\x1b[0m\n")),
        lambda text: labelled("[32m")(text.replace("\n", "[0m\n")),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text + "\0" * 9000 + "\xff",
    ],
)
def test_megatrons_arguments_and_steps_however_the_log_was_kept(read, saved):
    run = read(saved("x\n" * 5000 + dump() + steps(9000, 5000, 1000, 1010, 1020)))
    assert stated(run, "gpus layers kv_heads tp pp vpp experts") == [16, 24, 16, 2, 2, 3, 0]
    assert stated(run, "precision recompute dp_mode gated tied") == ["bf16", "none", "ddp", 0, 1]
    assert steady(run) == [1.0, 1.01, 1.02]


@pytest.mark.parametrize(
    ("changes", "name", "value"),
    [
        ({"group_query_attention": True}, "kv_heads", 4),
        ({"fp8": "e4m3"}, "precision", "mxfp8"),
        ({"fp8": "hybrid", "fp8_recipe": "blockwise"}, "precision", "fp8"),
        ({"fp4": "e2m1"}, "precision", "nvfp4"),
        ({"checkpoint_activations": True}, "recompute", "full"),
        (
            {
                "recompute_granularity": "full",
                "recompute_method": "block",
                "recompute_num_layers": 2,
            },
            "recompute_layers",
            6,
        ),
        ({"num_experts": 8}, "etp", 2),
        ({"num_experts": 8}, "top_k", 2),
        ({"num_experts": 8, "moe_layer_freq": "([0]*3+[1]*21)"}, "dense_layers", 3),
        (
            {"use_distributed_optimizer": True, "num_distributed_optimizer_instances": 2},
            "shard_gpus",
            2,
        ),
        ({"use_tp_pp_dp_mapping": True}, "rank_order", "tp-cp-ep-pp-dp"),
        (
            {
                "num_layers_per_virtual_pipeline_stage": None,
                "pipeline_model_parallel_layout": "Et|(tt|)*6L",
            },
            "vpp",
            4,
        ),
    ],
)
def test_megatrons_settings(read, changes, name, value):
    assert read(dump(**changes)).reading.stated[name] == value


def test_deepspeeds_own_world_size_is_not_the_jobs(read):
    own = "[INFO] [config.py:964:print]   {} ........ {}\n".format
    run = read(dump() + own("world_size", 4) + own("zero_optimization_stage", 1))
    assert stated(run, "gpus dp_mode") == [16, "zero1"]


def test_warm_up_recurs_after_a_restart_and_repeats_count_once(read):
    start = "[before the start of training step] datetime: x\n"
    twice = "".join(line * 2 for line in steps(9e3, 5e3, 1e3, 1e3).splitlines(keepends=True))
    run = read(dump() + twice + dump() + start + steps(8e3, 4e3, 2e3, start=5))
    assert steady(run) == [1, 1, 2]


def test_a_tail_has_no_warm_up_and_graphs_have_four_lines(read):
    assert steady(read(steps(1e3, 2e3, 3e3, start=500, every=10))) == [1, 2, 3]
    graphs = dump(cuda_graph_impl="transformer_engine")
    assert steady(read(graphs + steps(9e3, 2e3, 2e3, 9e3, 1e3))) == [1]


def test_only_the_last_job_of_a_log_counts(read):
    later = dump(tensor_model_parallel_size=4) + steps(9e3, 5e3, 2e3, start=50)
    later = later.replace(" iteration", "[before the start of training step] \n iteration", 1)
    run = read(dump() + steps(9e3, 5e3, *[1e3] * 9) + later)
    assert (stated(run, "tp"), steady(run)) == ([4], [2])
    assert steady(read(dump() + steps(9e3, 5e3, 1e3) + dump(world_size=32))) == []


def test_a_ramp_up_uses_the_latest_batch(read):
    run = read(dump() + steps(900, 500, 500, 500, batch=16) + steps(1e3, 1e3, start=5, batch=32))
    assert (stated(run, "global_batch"), steady(run)) == ([32], [1, 1])


def test_a_cut_line_is_not_a_fast_step(read):
    cut = steps(1234.5, start=502).partition("34.5")[0]
    assert steady(read(steps(1e3, 1e3, start=500) + cut)) == [1, 1]


def test_memory_is_the_highest_in_each_unit(read):
    mib = "[Rank {}] (after 2 iterations) memory (MB) | allocated: 1.0 | max allocated: {} | r"
    assert read(dump() + mib.format(0, 1024.0) + mib.format(8, 3072.0)).memory_gib == 3
    gb = "memory (GB) | mem-allocated-gigabytes: 1 | mem-max-allocated-gigabytes: 53.687 | x\n"
    assert read(dump() + gb).memory_gib == pytest.approx(50, abs=0.001)


@pytest.mark.parametrize("form", ["file", "printed", "two ranks"])
def test_bridges_config(read, form):
    text = (
        BRIDGE if form == "file" else BRIDGE.replace("2048", "99") + BRIDGE + steps(1e3, batch=32)
    )
    if form == "two ranks":
        lines = text.splitlines(keepends=True)
        text = "".join(
            f"0: {a}1: {b}" for a, b in zip(lines + ["\n"] * 3, ["\n"] * 3 + lines, strict=True)
        )
    run = read(text)
    assert run.framework == "megatron-bridge"
    assert stated(run, "gpus seq_len global_batch ep dense_layers") == [None, 2048, 32, 8, 3]
    assert stated(run, "precision dispatcher") == ["mxfp8", "hybridep"]


def test_bridges_gpus_follow_from_its_micro_batches(read):
    run = read(BRIDGE + "setting number of microbatches to constant 4\n" + steps(1e3, batch=32))
    assert stated(run, "gpus") == [32 / 4 * 2]


def test_nemos_config_with_its_moving_mean(read):
    config = (
        "trainer:\n  devices: 8\n  num_nodes: 4\n  precision: bf16\nmodel:\n  num_layers: 8\n"
        "  encoder_seq_length: ${.max_position_embeddings}\n  max_position_embeddings: 512\n"
        "  fp8: false\n  fp8_hybrid: true\n  activations_checkpoint_granularity: selective\n"
    )
    bar = "\rEpoch 0: 5%| | {0}/9 [00:34<10:59, global_step={0}.000, train_step_timing in s={1}]"
    run = read(config, "".join(map(bar.format, range(7), [30, 20, 15, 12, 11, 6.7, 6.8])))
    assert run.framework == "nemo"
    assert stated(run, "gpus seq_len precision recompute") == [32, 512, "bf16", "selective"]
    assert steady(run) == [6.7, 6.8]


def test_nemo_2_counts_by_global_step(read):
    line = "Training epoch {}, iteration 0/9 | global_batch_size: 512 | global_step: {} | "
    run = read(
        "".join(f"{line.format(n, 40 + n)}train_step_timing in s: 4.{n} | x\n" for n in (1, 2))
    )
    assert (stated(run, "global_batch"), steady(run)) == ([512], [4.1, 4.2])


def test_nemos_layout_from_its_groups_of_ranks(read):
    line = (
        "[NeMo I 2025-05-22 20:31:49 megatron_init:332] Rank 0 has {} parallel group: {}\n".format
    )
    groups = (
        line("tensor model", [0, 1, 2, 3]) + line("context", [0]) + line("pipeline model", [0, 8])
    )
    run = read(groups + "| global_step: 9 | train_step_timing in s: 4.1 | x\n")
    assert stated(run, "tp cp pp ep") == [4, 1, 2, None]


def test_what_is_printed_later_overrules_what_was_asked_for(read):
    asked = "python x.py --tensor-model-parallel-size 8 --fp8-format hybrid\nloading the model:\n"
    assert stated(read(asked + dump()), "tp precision kv_heads") == [2, "bf16", 16]
    run = read("mixed_precision: bf16_mixed\nfrom here\n" + BRIDGE + "WARNING: x: y\n")
    assert stated(run, "precision") == ["mxfp8"]


def test_torchtitans_toml_and_its_defaults(read):
    run = read(TITAN_TOML, name=".toml", gpus=64)
    assert stated(run, "model seq_len global_batch shard_gpus") == ["llama3-8b", 8192, 64, 16]
    assert stated(run, "precision recompute dp_mode") == ["bf16", "selective", "fsdp"]


def test_an_older_torchtitan_log_with_a_pipeline(read):
    step = "{}step: {}  loss:  7.1  memory: {}GiB(50.00%)  wps: {}  mfu: 30.00%".format
    text = titan(
        "Building 3-D device mesh with ['pp', 'dp_shard', 'tp'], [2, 4, 8]",
        "Building llama3 9B with ModelArgs(dim=4096, n_layers=32, n_heads=32, n_kv_heads=8, "
        "vocab_size=128256, multiple_of=1024, ffn_dim_multiplier=1.3)",
        "Applied full activation checkpointing to the model",
        "Using pipeline schedule Interleaved1F1B with 8 microbatches and 4 stages.",
        "Training starts at step 1, with local batch size 16, global batch size 64, "
        "sequence length 2048, total steps 9",
        *(step("", n, "40.00", "100") for n in (1, 10)),
        step("", 20, "41.50", "2,000"),
        step("validate ", 25, "70.00", "9,000"),
    )
    run = read(text)
    assert stated(run, "gpus tp pp vpp micro_batch ffn recompute") == [
        64,
        8,
        2,
        2,
        2,
        14336,
        "full",
    ]
    assert (steady(run), run.memory_gib, run.memory_kind) == ([1 / 2000], 41.5, "reserved")


def test_a_torchtitan_that_counts_its_batch_in_tokens(read):
    text = titan(
        "Building device mesh with parallelism: pp=1, dp_replicate=1, dp_shard=8, cp=1, tp=1, ep=1",
        "Trainer is initialized with 16384 tokens per DP rank, 262144 tokens per train step, "
        "gradient accumulation steps 2, maximum context length 8192, total steps 9 (warmup 2)",
        "Converted Linear layers to NVFP4Linear",
    )
    assert stated(read(text), "seq_len global_batch micro_batch") == [8192, 32, 2]
    assert stated(read(text), "precision") == ["nvfp4"]


def test_torchtitans_experts_are_no_further_gpus(read):
    mesh = (
        "Building device mesh with parallelism: pp=1, dp_replicate=1, dp_shard=8, cp=2, tp=1, ep=4"
    )
    assert stated(read(titan(mesh)), "gpus ep cp") == [16, 4, 2]


def test_a_log_wins_over_its_config_in_either_order(read):
    printed = titan("Building 2-D device mesh with ['dp_shard', 'tp'], [4, 4]")
    for files in ((TITAN_TOML, printed), (printed, TITAN_TOML)):
        assert stated(read(*files), "gpus tp global_batch") == [16, 4, 8]


def test_a_command_line_in_a_trace_and_its_last_flag(read):
    line = (
        "+ torchrun --nnodes 2 --nproc_per_node 8 pretrain_gpt.py --num-layers 8 --bf16 --swiglu "
        "--micro-batch-size 2 --tensor-model-parallel-size 2 --tensor-model-parallel-size 4\n"
    )
    assert stated(read(line), "gpus tp global_batch gated") == [16, 4, 8, True]


@pytest.mark.parametrize(
    ("texts", "name", "cause"),
    [
        (["#!/bin/bash\nTP=$((2*2))\npython x.py --tensor-model-parallel-size $TP\n"], "", "log"),
        (["python x.py --num-layers 2 --tensor-model-parallel-size 2\n"], ".sh", "a script"),
        (["hello\n"], ".log", "no settings or steps"),
        ([""], ".log", "no settings or steps"),
        ([b"\x1f\x8b\x08\0\0\0"], ".gz", "unpack it"),
        (["model: [\n"], ".yaml", "valid config"),
        ([dump(), dump(num_layers=48)], ".log", "not of one run, as num_layers"),
        ([dump(), TITAN_TOML], ".log", "not of one run"),
    ],
)
def test_what_is_refused(read, texts, name, cause):
    with pytest.raises(InputError, match=cause):
        read(*texts, name=name)


def test_the_size_of_a_block_changes_nothing(read, monkeypatch):
    text = BRIDGE + steps(9e3, 5e3, *np.linspace(1e3, 2e3, 30), batch=32)
    whole = read(text)
    monkeypatch.setattr(log, "_BLOCK_CHARACTERS", 100)
    assert read(text).reading == whole.reading
    assert steady(read(text)) == steady(whole)
