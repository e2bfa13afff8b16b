"""``serve``: tokens a GPU and their price, at a batch, at a speed, or along the frontier."""

from __future__ import annotations

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import Hardware, of_chip, with_price, with_system
from rackcost.engine.models import Stored, shape_of, with_model
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import or_else
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import with_fabric
from rackcost.network.placements import Placement, check_placement, split_nodes
from rackcost.reliability.rates import with_repairs
from rackcost.serving.answers import with_answers
from rackcost.serving.choice import with_choices
from rackcost.serving.columns import (
    AGGREGATED,
    ANSWERS,
    CHOSEN,
    OPTIONS,
    Choice,
    Demand,
    Internal,
    Serving,
    Target,
    Traffic,
)
from rackcost.serving.prefill import with_prefill

_MEMORY_FRACTION = 0.9  # vLLM's gpu_memory_utilization, and TensorRT-LLM's free_gpu_memory_fraction
_SGLANG_MEMORY_FRACTION = 0.88  # it works its mem_fraction_static out, to about this


def _compute(rows: Rows) -> Rows:
    rows = with_model(
        with_fabric(with_system(forget_filled(rows, *CHOSEN, Serving.memory_fraction)))
    )
    rows = _check_pins(_with_software(with_repairs(with_price(rows))))
    return with_answers(with_choices(with_prefill(_check_traffic(rows))))


def _with_software(rows: Rows) -> Rows:
    """The defaults that depend on the row."""
    is_amd = of_chip(rows, lambda chip: chip.family.startswith("cdna")) > 0
    stored = rows[Stored.precision]
    rows.fill({Serving.precision: stored.where(stored.isin(""), "bf16")})
    precision = rows[Serving.precision]
    rows.fill(
        {
            Serving.engine: Labels(is_amd, ("trtllm", "sglang")),
            Serving.kv_precision: Labels(precision.isin("fp8", "fp4"), ("bf16", "fp8")),
            Choice.mode: Labels(rows.blank(Choice.batch), (AGGREGATED, "")),
        }
    )
    fraction = np.where(
        rows[Serving.engine].isin("sglang"), _SGLANG_MEMORY_FRACTION, _MEMORY_FRACTION
    )
    fill_and_list(rows, {Serving.memory_fraction: fraction})
    rows.note(
        "trtllm does not run on AMD chips, so those rows are a what-if: use vllm or sglang.",
        is_amd & rows[Serving.engine].isin("trtllm"),
    )
    # 4-bit MoE checkpoints leave attention in 16 bits, unless this one says otherwise.
    kept_wide = precision.isin("fp4", "int4") & (shape_of(rows).experts > 0)
    attention, own = precision.where(kept_wide, "bf16"), rows[Stored.attention_precision]
    as_stored = np.any([precision.isin(name) & stored.isin(name) for name in stored.values], axis=0)
    return rows.set({Internal.attention_precision: attention.where(as_stored & ~own.isin(""), own)})


def _check_traffic(rows: Rows) -> Rows:
    rows = rows.refuse(
        ~rows.blank(Target.max_ttft_p99_s) & rows.blank(Demand.requests_per_s),
        "--max-ttft-p99-s needs --requests-per-s, since the queue depends on the demand: give "
        "that, or use --max-ttft-s to limit the time with no queue",
    )
    rows = rows.refuse(
        ~rows.blank(Traffic.concurrency) & ~rows.blank(Demand.requests_per_s),
        "--concurrency is for a closed loop and --requests-per-s for an open one: give only one",
    )
    return rows.refuse(
        ~rows.blank(Traffic.concurrency) & ~(rows[Traffic.concurrency] >= rows[Choice.batch]),
        "--concurrency {concurrency} counts the requests that decode and those that wait, in one "
        "replica: give a --batch of at most that, or size a whole service with --requests-per-s",
    )


def _check_pins(rows: Rows) -> Rows:
    heads = shape_of(rows).heads
    rows = rows.refuse(
        heads % rows[Choice.tp] > 0,
        "--tp {tp} does not divide the model's {heads} attention heads: give one that does",
        heads=heads,
    )
    rows = rows.refuse(
        (shape_of(rows).experts == 0) & (rows[Choice.ep] > 1),
        "--ep {ep} needs experts, and this model is dense: give 1, or leave it out",
    )
    experts = shape_of(rows).experts
    rows = rows.refuse(
        rows[Choice.ep] > np.maximum(experts, 1),
        "--ep {ep} is more than the model's {experts} experts: give at most that",
        experts=experts,
    )
    gpus = rows[Choice.tp] * rows[Choice.attention_dp]
    rows = rows.refuse(
        gpus % rows[Choice.ep] > 0,
        "--ep {ep} does not divide the replica's {gpus} GPUs (--tp {tp} x --attention-dp "
        "{attention_dp}): make the three agree",
        gpus=gpus,
    )
    gpus = rows[Choice.tp] * rows[Choice.attention_dp]  # again, without the refused rows
    rows[Internal.split_nodes] = nodes = rows[Placement.placement].numbers(split_nodes)
    rows[Internal.pinned_gpus] = or_else(gpus, nodes * rows[Hardware.gpus_per_node])
    return check_placement(rows, Internal.pinned_gpus)


CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute, block_rows=4096)
