"""A typed record for each table's rows. A number's default is what an empty cell means."""

from collections.abc import Mapping
from math import nan
from typing import Any, NamedTuple, TypeVar

from rackcost.errors import InputError, quote, suggest


class Accelerator(NamedTuple):
    """One GPU. FLOPS are dense; NaN marks an unsupported format."""

    name: str = ""
    family: str = ""  # the architecture, which fitted constants belong to
    bf16_tflops: float = nan
    fp8_tflops: float = nan
    fp4_tflops: float = nan
    hbm_gib: float = nan
    usable_gib: float = nan  # what is left of it for software, after the driver
    hbm_gb_s: float = nan
    tdp_w: float = nan
    achievable_bf16_tflops: float = nan
    status: str = ""
    source: str = ""
    note: str = ""


class System(NamedTuple):
    """Nodes in an NVLink domain. Link rates are for one GPU, in one direction."""

    name: str = ""
    accelerator: str = ""
    gpus_per_node: float = nan
    nodes_per_domain: float = nan
    scale_up_gb_s: float = nan
    scale_up_topology: str = "switch"
    switch_chips: float = nan
    nic_gbps: float = nan
    power_kw_per_domain: float = nan
    # What `calibrate` measures on one cluster. NaN leaves the built-in value in force.
    scale_up_efficiency: float = nan
    scale_up_latency_us: float = nan
    nic_efficiency: float = nan
    nic_latency_us: float = nan
    nic_step_us: float = nan
    node_mtbf_days: float = nan
    repair_days: float = nan
    correlation: float = nan
    base: str = ""  # the system that a user's row inherits from, prices included
    aliases: str = ""
    status: str = ""
    source: str = ""
    note: str = ""


class Price(NamedTuple):
    """What one GPU of a system costs for an hour."""

    system: str = ""
    name: str = ""
    usd_per_gpu_hour: float = nan
    provider: str = ""
    kind: str = ""
    as_of: str = ""
    source: str = ""
    note: str = ""


class Model(NamedTuple):
    """A decoder-only model. ``shape_options`` says what each of its sizes means."""

    name: str = ""
    layers: float = nan
    hidden: float = nan
    heads: float = nan
    kv_heads: float = nan
    head_dim: float = nan
    ffn: float = nan
    gated: float = 1.0
    vocab: float = nan
    tied: float = 0.0
    experts: float = 0.0
    top_k: float = 0.0
    expert_ffn: float = 0.0
    shared_experts: float = 0.0  # in widths of one routed expert
    dense_layers: float = 0.0
    q_lora_rank: float = 0.0
    kv_lora_rank: float = 0.0
    rope_head_dim: float = 0.0
    sliding_window: float = 0.0
    sliding_layers: float = 0.0
    expert_groups: float = 0.0  # a token may use only top_groups of them; 0 is no limit
    top_groups: float = 0.0
    extra_params: float = 0.0  # biases and learned positions: counted, but no matrix multiply
    value_dim: float = 0.0
    gate_dim: float = 0.0
    keys_are_values: float = 0.0
    sliding_heads: float = 0.0
    sliding_kv_heads: float = 0.0
    sliding_head_dim: float = 0.0
    shared_kv_layers: float = 0.0
    shared_kv_sliding_layers: float = 0.0
    sparse_layers: float = 0.0
    sparse_top_k: float = 0.0
    index_layers: float = 0.0
    index_heads: float = 0.0
    index_head_dim: float = 0.0
    o_lora_rank: float = 0.0
    o_groups: float = 0.0
    sparse_compression: float = 0.0
    compressed_layers: float = 0.0
    compression: float = 0.0
    delta_layers: float = 0.0
    kda_layers: float = 0.0
    lightning_layers: float = 0.0
    mamba_layers: float = 0.0
    state_heads: float = 0.0
    state_head_dim: float = 0.0
    state_key_heads: float = 0.0
    state_key_dim: float = 0.0
    conv_kernel: float = 0.0
    kda_full_gates: float = 0.0
    no_attention_layers: float = 0.0
    no_mlp_layers: float = 0.0
    expert_hidden: float = 0.0
    zero_experts: float = 0.0
    residual_streams: float = 0.0
    table_params: float = 0.0
    stored_precision: str = ""  # of the published weights, if they are quantised
    stored_attention_precision: str = ""
    seq_len: float = nan  # of the published recipe
    global_batch: float = nan
    listed: float = 1.0  # 0 hides a benchmark-only shape from `show models`
    aliases: str = ""
    source: str = ""
    note: str = ""


class Stack(NamedTuple):
    """Training software that has its own fitted constants."""

    name: str = ""
    flash_attention: float = 1.0
    sequence_parallel: float = 1.0
    grad_precision: str = "fp32"
    dispatcher: str = "alltoall"
    ep_overlap: float = 0.0
    cuda_graphs: float = 0.0
    selective_share: float = 0.0  # of a layer's forward pass, that selective recompute repeats
    before_blackwell: str = ""  # the stack that it acts as on older chips, if any
    falls_back_on: str = ""  # its nearest stack, for the constants that its own runs cannot show
    # The fit's timed runs, and the chip families that they ran on. Bands widen where few are.
    dense_runs: float = 0.0
    moe_runs: float = 0.0
    chips: str = ""
    # What `calibrate runs` fits for a stack of the user's own; docs/diagnose.md explains each.
    base: str = ""  # the built-in stack whose constants it scales
    compute_scale: float = 1.0
    overhead_scale: float = 1.0
    network_scale: float = 1.0
    dispatch_scale: float = 1.0
    step_floor_s: float = 0.0
    memory_scale: float = 1.0
    band_low: float = nan
    band_high: float = nan
    calibrated_on: str = ""  # the kinds of run that the band holds for, such as dense:h100
    source: str = ""
    note: str = ""


RECORDS: dict[str, type[Any]] = {
    "accelerators": Accelerator,
    "systems": System,
    "prices": Price,
    "models": Model,
    "stacks": Stack,
}
_Named = TypeVar("_Named", System, Model, Stack)


def alias_owners(records: Mapping[Any, Any]) -> dict[str, Any]:
    """The key of the record that each alias stands for."""
    return {
        alias: key
        for key, record in records.items()
        for alias in getattr(record, "aliases", "").lower().split()
    }


def find(records: Mapping[str, _Named], typed: str, noun: str) -> _Named:
    """The record of a name or an alias, however it is typed."""
    name = typed.strip().lower()
    aliases: dict[str, str] = alias_owners(records)
    for spelling in (name, name.replace("_", "-").replace(" ", "-")):
        if found := records.get(spelling) or records.get(aliases.get(spelling, "")):
            return found
    listed: list[str] = [key for key, record in records.items() if getattr(record, "listed", 1)]
    fix = suggest(name, [*listed, *aliases], f"`rackcost show {noun}s` lists them")
    raise InputError(f"{quote(typed)} is not a known {noun}: {fix}")
