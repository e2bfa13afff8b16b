"""The settings of Megatron-LM, Megatron-Bridge and NeMo, which share most names, as inputs."""

from __future__ import annotations

import math
import re
from typing import Any

from rackcost.diagnosis.readers.settings import BRIDGE, MEGATRON, NEMO, Reading, Settings, first
from rackcost.inputs.labels import Value

# Megatron-LM's keys are bare. The others' are in these sections, of which an earlier one wins.
SECTIONS = (
    *("", "trainer.strategy.", "model.", "model.config.", "train.", "data.", "model.data."),
    *("ddp.", "trainer.strategy.ddp.", "dist.", "optimizer.", "optim.config.", "profiling."),
)
_Inputs = dict[str, Value | None]
_DEGREES = {
    "tp": ("tensor_model_parallel_size", "log.tp"),
    "pp": ("pipeline_model_parallel_size", "log.pp"),
    "cp": ("context_parallel_size", "log.cp"),
    "ep": ("moe_expert_parallel_size", "expert_model_parallel_size"),
}


def framework(values: dict[str, Any]) -> str:
    """Or "" if the files hold none of their settings."""
    if any(key.startswith("trainer.") for key in values) or "model.encoder_seq_length" in values:
        return NEMO
    if {"model.num_layers", "model.tensor_model_parallel_size"} & values.keys():
        return BRIDGE
    return MEGATRON if {"num_layers", "tensor_model_parallel_size"} & values.keys() else ""


def read(settings: Settings, typed: dict[str, float]) -> Reading:
    is_whole = bool(framework(settings.values))  # so a setting that it lacks has its default
    shape = _shape(settings) if is_whole else {}
    inputs = shape | _job(settings, typed, is_whole, bool(shape.get("experts")))
    if not is_whole:
        return Reading(inputs, {})
    inputs |= _recompute(settings, float(inputs["vpp"] or 1)) | _switches(settings)
    if inputs.get("experts"):
        inputs["dispatcher"] = _dispatcher(settings)
        inputs["imbalance"] = 1.0 if settings.switch("moe_router_force_load_balancing") else None
    inputs["precision"] = _precision(settings)
    notes = []
    if settings.switch("cpu_offloading") or settings.switch("optimizer_cpu_offload"):
        notes.append("The run offloads to the host, which is not priced: expect a slower step.")
    return Reading(inputs, {"stack": _stack(settings)}, tuple(notes))


def is_hybrid(settings: Settings) -> bool:
    """Whether some layers are Mamba, linear or sparse attention, which no flag describes."""
    keys = ("hybrid_override_pattern", "hybrid_layer_pattern", "experimental_attention_variant")
    return bool(settings.text(*keys, "linear_attention_type"))


def _shape(settings: Settings) -> _Inputs:
    number = settings.number
    layers, heads = number("num_layers", "encoder_num_layers"), number("num_attention_heads")
    is_flags = framework(settings.values) == MEGATRON  # where a switch left out is off
    is_grouped = settings.switch("group_query_attention") or not is_flags
    gated = settings.any_on("swiglu", "gated_linear_unit", "quick_geglu")
    if gated is None and settings.has("activation"):
        gated = settings.text("activation").endswith("glu")
    tied = settings.switch("share_embeddings_and_output_weights")
    if tied is None and is_flags:
        tied = not settings.switch("untie_embeddings_and_output_weights")
    shape: _Inputs = {
        "layers": layers,
        "hidden": number("hidden_size"),
        "heads": heads,
        "kv_heads": first(
            number("num_key_value_heads"), number("num_query_groups") if is_grouped else None, heads
        ),
        "head_dim": number("kv_channels"),
        "ffn": number("ffn_hidden_size"),
        "gated": bool(gated) if is_flags else gated,
        "vocab": number(
            *("padded_vocab_size", "log.vocab", "override_vocab_size", "vocab_size"),
            "tokenizer.vocab_size",
        ),
        "tied": tied,
        "mtp_layers": first(number("mtp_num_layers"), 0.0),
    }
    if settings.switch("multi_latent_attention"):
        shape |= {
            "kv_heads": heads,
            "head_dim": number("qk_head_dim"),
            "q_lora_rank": first(number("q_lora_rank"), 0.0),
            "kv_lora_rank": number("kv_lora_rank"),
            "rope_head_dim": number("qk_pos_emb_head_dim"),
        }
    if layers and (window := re.match(r"[\[(]?(\d{1,9})", settings.text("window_size"))):
        full = _marked(settings.text("window_attn_skip_freq"), layers, "0")
        shape |= {"sliding_window": float(window[1]), "sliding_layers": layers - full}
    return shape | _experts(settings, layers)


def _experts(settings: Settings, layers: float | None) -> _Inputs:
    experts = settings.number("num_experts", "num_moe_experts")
    if experts is None or experts <= 1:
        return {"experts": 0.0}
    width = settings.number("moe_ffn_hidden_size", "ffn_hidden_size")
    shared = first(settings.number("moe_shared_expert_intermediate_size"), 0.0)
    found: _Inputs = {
        "experts": experts,
        "top_k": first(settings.number("moe_router_topk", "topk"), 2.0),
        "expert_ffn": width,
        "shared_experts": shared / width if shared and width else 0.0,
    }
    if layers and not is_hybrid(settings):
        pattern = settings.text("moe_layer_freq", "expert_interval") or "1"
        found["dense_layers"] = layers - _marked(pattern, layers, "1")
    return found


def _marked(pattern: str, layers: float, mark: str) -> float:
    """The layers that a pattern marks: one in N, or those of a list, which may be a sum.

    >>> _marked("2", 8, "1"), _marked("[0, 1, 1]", 3, "1"), _marked("([0]*3+[1]*58)", 61, "1")
    (4.0, 2.0, 58.0)
    """
    if re.fullmatch(r"[1-9]\d{0,5}", pattern):
        return layers // int(pattern) + float(mark == "1" and layers % int(pattern) > 0)
    lists = re.findall(r"\[([01, ]+)\](?: *\* *(\d{1,5}))?", pattern)
    counts = {d: sum(items.count(d) * int(times or 1) for items, times in lists) for d in "01"}
    return round(layers * counts[mark] / max(sum(counts.values()), 1), 0)


def _job(settings: Settings, typed: dict[str, float], is_whole: bool, is_moe: bool) -> _Inputs:
    number, unset = settings.number, 1.0 if is_whole else None
    degrees = {
        name: first(number(*keys), _group_size(settings, name), unset)
        for name, keys in _DEGREES.items()
    }
    tp, pp, cp, _ = (typed.get(name, degree or 1.0) for name, degree in degrees.items())
    micro_batch, batch = number("micro_batch_size"), number("log.global_batch", "global_batch_size")
    gpus = first(number("world_size", "log.gpus"), _launched_gpus(settings))
    rounds, samples = number("log.micro_batches"), number("log.samples")
    if gpus is None and batch and micro_batch and rounds:
        gpus = batch / micro_batch / rounds * tp * pp * cp
    copies = typed.get("gpus", gpus or math.nan) / (tp * pp)
    if batch is None and micro_batch and copies >= 1:
        batch = typed.get("micro_batch", micro_batch) * copies / cp
    seq_len = number("seq_length", "encoder_seq_length")
    if seq_len is None and samples:
        seq_len = round((number("log.tokens") or 0) / samples, 0)
    found: _Inputs = {"gpus": gpus, "seq_len": seq_len, "global_batch": batch}
    found |= {"micro_batch": micro_batch, **degrees}
    if not is_whole:
        return found
    instances = number("num_distributed_optimizer_instances") or 1
    return found | {
        "etp": first(number("expert_tensor_parallel_size"), tp) if is_moe else 1.0,
        "vpp": _chunks(settings, pp),
        "dp_mode": _sharding(settings),
        "shard_gpus": copies / instances if instances > 1 and copies >= 1 else None,
        "rank_order": "tp-cp-ep-pp-dp" if settings.switch("use_tp_pp_dp_mapping") else None,
    }


def _group_size(settings: Settings, name: str) -> float | None:
    """NeMo lists the ranks of each group, even where it prints no config."""
    ranks = re.match(r"\[[\d, ]+\]", settings.text(f"log.{name}_group"))
    return ranks[0].count(",") + 1.0 if ranks else None


def _launched_gpus(settings: Settings) -> float | None:
    for keys in (("trainer.num_nodes", "trainer.devices"), ("nnodes", "nproc_per_node")):
        if all(settings.text(key).isdecimal() for key in keys):
            return math.prod(settings.number(key) or 0.0 for key in keys)
    return None


def _chunks(settings: Settings, pp: float) -> float:
    number = settings.number
    stated = number("virtual_pipeline_model_parallel_size", "num_virtual_stages_per_pipeline_rank")
    if stated:
        return stated
    if (each := number("num_layers_per_virtual_pipeline_stage")) and (all_ := number("num_layers")):
        ends = ("account_for_embedding_in_pipeline_split", "account_for_loss_in_pipeline_split")
        return (all_ + sum(bool(settings.switch(key)) for key in ends)) / pp / each
    layout = settings.find("pipeline_model_parallel_layout")[1]
    if isinstance(layout, list):
        return max(len(layout) / pp, 1.0)
    repeats = re.findall(r"\(([^()]*)\)\*(\d{1,5})", layout)
    stages = 1 + layout.count("|") + sum(part.count("|") * (int(n) - 1) for part, n in repeats)
    return float(max(stages / pp, 1.0))


def _sharding(settings: Settings) -> str | None:
    zero = settings.text("zero_optimization_stage")
    zero = zero or settings.text("zero_stage") * bool(settings.switch("deepspeed"))
    strategy = settings.text("data_parallel_sharding_strategy")
    if settings.any_on("use_megatron_fsdp", "use_custom_fsdp"):
        return "zero1" if strategy in ("optim", "optim_grads") else "fsdp"
    if zero.startswith("3") or settings.any_on("use_torch_fsdp2", "fsdp"):
        return "fsdp"
    optimizer, shards = settings.text("optim.name"), settings.switch("use_distributed_optimizer")
    if shards or "distributed" in optimizer or zero.startswith(("1", "2")):
        return "zero1"
    return "ddp" if optimizer or shards is False or framework(settings.values) == MEGATRON else None


def _recompute(settings: Settings, vpp: float) -> _Inputs:
    level = settings.text("recompute_granularity", "activations_checkpoint_granularity")
    method = settings.text("recompute_method", "activations_checkpoint_method")
    if not level and (settings.switch("checkpoint_activations") or method == "uniform"):
        level = "full"  # before there were granularities
    if not level and settings.any_on("recompute_activations", "moe_layer_recompute"):
        level = "selective"
    layers = settings.number("recompute_num_layers", "activations_checkpoint_num_layers")
    is_partial = level == "full" and method == "block" and layers
    return {
        "recompute": level or "none",
        "recompute_layers": layers * vpp if layers and is_partial else None,  # it counts by chunk
    }


def _precision(settings: Settings) -> Value | None:
    """Recipes and fp8_* keys are there even when it is off. Bridge's mixed_precision wins."""
    if named := settings.text("mixed_precision"):
        return next((name for name in ("nvfp4", "mxfp8", "fp8") if name in named), "bf16")
    for section in ("mixed_precision.", "trainer.plugins.", ""):
        if not section or settings.has(f"{section}fp8", f"{section}bf16"):
            if _is_set(settings, f"{section}fp4"):
                return "nvfp4"
            if _is_set(settings, f"{section}fp8"):
                return "mxfp8" if settings.text(f"{section}fp8_recipe") == "mxfp8" else "fp8"
            if section:
                return "bf16"
    if settings.any_on("bf16", "fp16") or "16" in settings.text("trainer.precision"):
        return "bf16"
    if settings.has("bf16") and settings.has("fp16") and framework(settings.values) == MEGATRON:
        settings.unreadable["the precision"] = "fp32"
        return math.nan
    return None


def _is_set(settings: Settings, key: str) -> bool:
    """On a command line, which the printed arguments overrule, it is --fp8-format."""
    return settings.text(key if settings.has(key) else f"{key}_format") not in ("", "false")


def _switches(settings: Settings) -> _Inputs:
    flash = settings.any_on("use_flash_attn", "use_flash_attention", "transformer_engine")
    if settings.text("transformer_impl") == "transformer_engine":
        flash = not settings.text("attention_backend").endswith(("unfused", "local"))
    in_fp32 = settings.switch(
        *("mixed_precision.grad_reduce_in_fp32", "grad_reduce_in_fp32"),
        "accumulate_allreduce_grads_in_fp32",
    )
    if dtype := settings.text("optim.grad_sync_dtype"):
        in_fp32 = "32" in dtype
    graphs = settings.text("cuda_graph_impl") or settings.any_on(
        "enable_cuda_graph", "external_cuda_graph"
    )
    overlap = ("comm_overlap.overlap_moe_expert_parallel_comm", "overlap_moe_expert_parallel_comm")
    return {
        "sequence_parallel": bool(settings.switch("sequence_parallel")),
        "flash_attention": flash,
        "grad_precision": None if in_fp32 is None else "fp32" if in_fp32 else "bf16",
        "ep_overlap": bool(settings.switch(*overlap)),
        "cuda_graphs": bool(graphs),
    }


def _dispatcher(settings: Settings) -> str:
    """Megatron's allgather dispatcher is priced as its all-to-all."""
    if settings.text("moe_token_dispatcher_type") == "flex":
        return settings.text("moe_flex_dispatcher_backend") or "deepep"
    return "alltoall"


def _stack(settings: Settings) -> str:
    """No log names its release, but each release brought keys of its own."""
    if "full_iteration" in settings.text("cuda_graph_impl") + settings.text("cuda_graph_scope"):
        return "megatron-26.06"
    if settings.has("cuda_graph_impl"):
        return "megatron-26.04"
    is_old = settings.has("DDP_impl", "checkpoint_activations", "deepspeed")
    has_flash = settings.switch("use_flash_attn")
    return "megatron-22" if is_old and not has_flash else "megatron-25"


def overlaps_off(settings: Settings) -> tuple[str, ...]:
    """The groups whose traffic the run says that it does not hide."""
    keys = {
        "tp": ("comm_overlap.tp_comm_overlap", "tp_comm_overlap", "ub_tp_comm_overlap"),
        "dp": (
            "comm_overlap.overlap_grad_reduce",
            "overlap_grad_reduce",
            "optim.overlap_grad_sync",
        ),
    }
    return tuple(group for group, names in keys.items() if settings.switch(*names) is False)


def stage_settings(settings: Settings) -> tuple[str, ...]:
    """Those that the run uses to deal its layers to pipeline stages."""
    keys = (
        *("num_layers_per_virtual_pipeline_stage", "num_virtual_stages_per_pipeline_rank"),
        *("decoder_first_pipeline_num_layers", "decoder_last_pipeline_num_layers"),
        *("num_layers_in_first_pipeline_stage", "num_layers_in_last_pipeline_stage"),
        *("account_for_embedding_in_pipeline_split", "account_for_loss_in_pipeline_split"),
        "pipeline_model_parallel_layout",
    )
    return tuple(key for key in keys if settings.text(key) not in ("", "false"))


def profiled_steps(settings: Settings) -> tuple[float, float]:
    """The first and last step that a profiler slowed; it starts a step before it records."""
    span = settings.number("profile_step_start"), settings.number("profile_step_end")
    if settings.switch("nsys_profile.enabled"):
        span = settings.number("nsys_profile.start_step"), settings.number("nsys_profile.end_step")
    elif not settings.any_on("profile", "profiling.use_pytorch_profiler", "use_nsys_profiler"):
        return 0, -1
    return (span[0] or 0) - 1, span[1] or -1
