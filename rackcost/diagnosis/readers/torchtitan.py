"""torchtitan's config and start-up lines, as inputs. What the log says wins over the config.

Release 0.4 counts its batch in tokens, and logs neither its model nor its recompute.
"""

from __future__ import annotations

import math
import re
from typing import Any

from rackcost.diagnosis.readers.settings import Reading, Settings, first
from rackcost.inputs.labels import Value

_Inputs = dict[str, Value | None]
_DEGREES = {
    "tp": "tensor_parallel_degree",
    "pp": "pipeline_parallel_degree",
    "cp": "context_parallel_degree",
    "ep": "expert_parallel_degree",
    "etp": "expert_tensor_parallel_degree",
    "dp_replicate": "data_parallel_replicate_degree",
    "dp_shard": "data_parallel_shard_degree",
}
# Names and flavors whose name in the catalog is not just the two joined.
_MODELS = {
    "llama3-1b": "llama3.2-1b",
    "llama3-405b": "llama3.1-405b",
    "llama4-17bx128e": "llama4-maverick",
    "deepseek-v3-671b": "deepseek-v3",
    "deepseek-v3-16b": "deepseek-v2-lite",
}
_ARGUMENTS = {
    "layers": "n_layers",
    "hidden": "dim",
    "heads": "n_heads",
    "kv_heads": "n_kv_heads",
    "head_dim": "head_dim|qk_nope_head_dim",
    "vocab": "vocab_size",
    "ffn": "hidden_dim|inter_dim",
}
_MOE_ARGUMENTS = {
    "experts": "num_experts|n_routed_experts",
    "top_k": "top_k|n_activated_experts",
    "expert_ffn": "moe_inter_dim",
    "shared_experts": "num_shared_experts|n_shared_experts",
    "dense_layers": "n_dense_layers",
    "q_lora_rank": "q_lora_rank",
    "kv_lora_rank": "kv_lora_rank",
    "rope_head_dim": "qk_rope_head_dim",
}
_ONE_STAGE_A_RANK = ("", "1f1b", "gpipe")


def describes(values: dict[str, Any]) -> bool:
    keys = ("log.mesh", "log.model", "log.local_batch", "model.flavor", "training.seq_len")
    return any(key in values for key in keys) or any(k.startswith("parallelism.") for k in values)


def read(settings: Settings, typed: dict[str, float]) -> Reading:
    is_config = settings.has("training", "parallelism")  # so what it lacks has its default
    inputs = _model(settings) | _job(settings, typed, is_config)
    assumed: _Inputs = {"stack": "pytorch", "dp_mode": "fsdp"}
    mode = settings.text("log.recompute", "activation_checkpoint.mode")
    if mode or is_config:
        is_full = "full" in mode or (
            mode != "" and settings.text("activation_checkpoint.selective_ac_option") == "1"
        )
        is_none = not mode and settings.has("activation_checkpoint.mode")
        inputs["recompute"] = "full" if is_full else "none" if is_none else "selective"
    elif settings.has("log.sharding"):  # it would have been applied, and logged, just before
        assumed["recompute"] = "none"
    formats = settings.text("log.quantized") or settings.text("model.converters")
    if settings.switch("float8.enable_float8_linear"):
        formats += "float8"
    if is_config or settings.has("log.mesh") or formats:
        names = {"nvfp4": "nvfp4", "mx": "mxfp8", "float8": "fp8", "": "bf16"}
        inputs["precision"] = next(name for word, name in names.items() if word in formats)
    if "bfloat16" in settings.text("training.dtype") + settings.text(
        "training.mixed_precision_reduce"
    ):
        inputs["grad_precision"] = "bf16"
    inputs["flash_attention"] = True
    inputs["sequence_parallel"] = settings.switch("log.sequence_parallel")
    backend = settings.text("parallelism.expert_parallel_comm_backend")
    if backend or is_config:
        inputs["dispatcher"] = backend if backend in ("deepep", "hybridep") else "alltoall"
    return Reading(inputs, assumed | {"dispatcher": "alltoall"})


def _model(settings: Settings) -> _Inputs:
    """The name is as the catalog would have it, if it has that model."""
    parts = [settings.text(f"model.{key}", f"model_spec.{key}") for key in ("name", "flavor")]
    named = settings.text("log.model") or " ".join(parts).strip() or settings.text("config")
    name = re.sub(r"-(flex|varlen).*", "", re.sub(r"[ _]", "-", named))  # kinds of attention kernel
    arguments = settings.text("log.model_args")

    def stated(keys: str) -> float | None:
        found = re.search(rf"\b(?:{keys})=(\d{{1,9}}(?:\.\d+)?)", arguments)
        return float(found[1]) or None if found else None

    shape: _Inputs = {size: stated(keys) for size, keys in _ARGUMENTS.items()}
    if stated("moe_inter_dim") and "moe_enabled=false" not in arguments:
        shape |= {size: stated(keys) for size, keys in _MOE_ARGUMENTS.items()}
    elif name.startswith("llama4"):
        shape = {"layers": shape["layers"]}  # its widths are scaled in the model's own code
    elif (multiple := stated("multiple_of")) and (hidden := stated("dim")):
        width = int((stated("ffn_dim_multiplier") or 1) * int(8 * hidden / 3))
        shape["ffn"] = multiple * math.ceil(width / multiple)
    if shape.get("hidden") and "experts" not in shape:
        shape["experts"] = 0.0
    return shape | {"model": _MODELS.get(name, name) or None}


def _mesh(text: str) -> dict[str, float]:
    """
    >>> _mesh("['dp_shard', 'tp'], [16, 8]"), _mesh("parallelism: pp=2, dp_shard=4")
    ({'dp_shard': 16.0, 'tp': 8.0}, {'pp': 2.0, 'dp_shard': 4.0})
    """
    pairs = re.findall(r"(\w+)=(\d{1,9})", text) or zip(
        re.findall(r"'(\w+)'", text), re.findall(r"\b\d{1,9}\b", text), strict=False
    )
    return {name: float(size) for name, size in pairs}


def _degrees(settings: Settings, is_config: bool) -> dict[str, float]:
    """Empty if nothing is said of the layout. dp_shard is -1 for all the GPUs that are left."""
    sections = ("parallelism.", "training.", "experimental.")
    stated = {n: settings.number(*(s + key for s in sections)) for n, key in _DEGREES.items()}
    found = {name: size for name, size in stated.items() if size}
    if "log.mesh" not in settings.values:
        return dict.fromkeys(_DEGREES, 1.0) | {"dp_shard": -1.0} | found if is_config else {}
    mesh = _mesh(settings.text("log.mesh"))
    degrees = dict.fromkeys(_DEGREES, 1.0) | {n: found[n] for n in ("ep", "etp") if n in found}
    degrees |= mesh
    shards = ("dp", "dp_shard", "dp_shard_mod_ep", "dp_shard_in_ep")
    degrees["dp_shard"] = math.prod(mesh.get(name, 1.0) for name in shards)
    if "dp_shard_in_ep" in mesh and "ep" not in found:
        degrees["ep"] = mesh["dp_shard_in_ep"] * degrees["cp"] * degrees["tp"] / degrees["etp"]
    return degrees


def _job(settings: Settings, typed: dict[str, float], is_config: bool) -> _Inputs:
    number, degrees = settings.number, _degrees(settings, is_config)
    local = number("log.local_batch", "training.local_batch_size", "training.batch_size")
    batch = number("log.global_batch", "training.global_batch_size")
    found: _Inputs = {"seq_len": number("log.seq_len", "training.seq_len")}
    if length := typed.get("seq_len", number("log.seq_len")):  # from 0.4 it counts tokens
        local, batch = (
            tokens / length if (tokens := number(key)) and not tokens % length else sequences
            for key, sequences in (("log.local_tokens", local), ("log.step_tokens", batch))
        )
    found["global_batch"] = None if batch == -1 else batch
    if not degrees:
        return found
    tp, pp, cp, copies = (degrees[name] for name in ("tp", "pp", "cp", "dp_replicate"))
    gpus = None if degrees["dp_shard"] < 0 else tp * pp * cp * copies * degrees["dp_shard"]
    tp, pp, cp = (typed.get(name, degrees[name]) for name in ("tp", "pp", "cp"))
    dp = typed.get("gpus", gpus or 0) / (tp * pp * cp)
    if found["global_batch"] is None and local and dp >= 1:
        found["global_batch"] = local * dp
    micro_batch = local
    chunks: float | None = 1.0
    if pp > 1:
        rounds, stages = number("log.micro_batches"), number("log.stages")
        stated = first(number("parallelism.pipeline_parallel_microbatch_size"), 1.0)
        micro_batch = local / rounds if local and rounds else stated if is_config else None
        schedule = settings.text("parallelism.pipeline_parallel_schedule")
        by_schedule = 1.0 if schedule in _ONE_STAGE_A_RANK else 2.0
        chunks = stages / pp if stages else by_schedule if is_config else None
    is_replicated = copies > 1 and copies == dp * cp
    return found | {
        **{name: degrees[name] for name in ("tp", "pp", "cp", "ep", "etp")},
        "gpus": gpus,
        "micro_batch": micro_batch,
        "vpp": chunks,
        "dp_mode": "ddp" if is_replicated else "fsdp",
        "shard_gpus": dp * cp / copies if copies > 1 and dp >= 1 and not is_replicated else None,
    }
