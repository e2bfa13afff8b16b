"""Each row's replica: its precisions, its engine's constants on its chip, and its placement."""

from __future__ import annotations

from functools import cache
from math import isnan
from typing import NamedTuple

import numpy as np

from rackcost.catalog.constants import EVERYONE
from rackcost.catalog.records import Accelerator
from rackcost.engine.hardware import Hardware, of_chip
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows
from rackcost.formulas import serving_memory
from rackcost.formulas.arrays import (
    BF16_BYTES,
    GIB,
    GIGA,
    MICRO,
    TERA,
    Floats,
    distinct_rows,
    or_else,
)
from rackcost.formulas.serving_memory import Budget, Layout, Workload
from rackcost.formulas.serving_pass import Kernels, Replica
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import as_group, placed_spans, spine_slowdown
from rackcost.serving.columns import LAYOUT, Internal, Serving, Traffic

STUDY = "serving"


class Format(NamedTuple):
    """How weights or the KV cache are stored."""

    weight_bytes: float
    peak: str  # the chip's rate in this format; without one, arithmetic is in 16 bits


FORMATS = {
    "bf16": Format(BF16_BYTES, "bf16_tflops"),
    "fp8": Format(1.0, "fp8_tflops"),
    "fp4": Format(0.5 + 1 / 16, "fp4_tflops"),  # an 8-bit scale for 16 weights
    "int4": Format(0.5 + 2 / 32, ""),  # a 16-bit scale for 32 weights
}
_PRECISIONS = (Serving.precision, Internal.attention_precision, Serving.kv_precision)
_FLOORS = (
    "layer",
    "moe_layer",
    "mla_layer",
    "indexer_layer",
    "compressed_layer",
    "recurrent_layer",
    "draft",
)
# A family that was never measured runs the same kernels as its nearest relative.
_RELATIVES = {"ampere": "hopper", "rubin": "blackwell", "cdna4": "cdna3"}


def workload_of(rows: Rows) -> Workload:
    mlp, attention, kv = (rows[c].numbers(lambda n: FORMATS[n].weight_bytes) for c in _PRECISIONS)
    lengths = rows[Serving.input_len], rows[Serving.output_len]
    return Workload(
        shape_of(rows), mlp, attention, kv, *lengths, rows[Serving.mtp], rows[Traffic.prefix_hit]
    )


def layout_of(rows: Rows) -> Layout:
    return Layout(*(rows[degree] for degree in LAYOUT))


def of_engine(rows: Rows, name: str) -> Floats:
    """A fitted constant of each row's engine."""
    constants = rows.catalog.constants(STUDY)
    return rows[Serving.engine].numbers(lambda engine: constants.in_si(name, str(engine)))


def budget_of(rows: Rows) -> Budget:
    return Budget(
        of_chip(rows, lambda chip: chip.usable_gib) * GIB,
        rows[Serving.memory_fraction],
        of_engine(rows, "activations_gib") * GIB,
        of_engine(rows, "communicator_gib") * GIB * (layout_of(rows).gpus > 1),
    )


def usable_bytes(rows: Rows) -> Floats:
    """What a GPU has for weights and cache. Each engine means its own thing by the fraction."""
    budget, engine = budget_of(rows), rows[Serving.engine]
    usable = np.where(
        engine.isin("sglang"),
        serving_memory.static_fraction_bytes(budget),
        serving_memory.within_fraction_bytes(budget),
    )
    if not (of_free := engine.isin("trtllm")).any():
        return usable
    weights = serving_memory.weights_bytes(workload_of(rows), layout_of(rows))
    return np.where(of_free, serving_memory.free_fraction_bytes(budget, weights), usable)


def replica_of(rows: Rows) -> Replica:
    """The rows' replicas, in their layouts and placements."""
    layout, one = layout_of(rows), np.ones(rows.size)
    groups = [as_group(one, layout.tp), as_group(one, layout.gpus)]
    return Replica(
        workload_of(rows),
        kernels_of(rows),
        fabric_of(rows, spine_slowdown(rows)),
        layout,
        *placed_spans(rows, layout.gpus, groups),
    )


def kernels_of(rows: Rows) -> Kernels:
    """Worked out once for each distinct system, engine and precision."""
    keys = [rows[column] for column in (Hardware.system, Serving.engine, *_PRECISIONS)]
    first, place = distinct_rows(*(key.codes for key in keys))
    catalog = rows.catalog
    values, each = catalog.constants(STUDY).values, []

    @cache
    def owned(*owners: str) -> dict[str, float]:
        """An owner's values replace those of the owners before it."""
        return {name: v for owner in owners for (name, of), v in values.items() if of == owner}

    for row in first.tolist():
        system, engine, *precisions = (str(key.at(row)) for key in keys)
        chip = catalog.chip(catalog.system(system))
        fitted = owned(EVERYONE, _RELATIVES.get(chip.family, ""), chip.family, engine)
        each.append(_kernels(fitted, chip, *precisions))
    kernels = Kernels(*(np.array([one[name] for one in each])[place] for name in Kernels._fields))
    given = rows[Serving.draft_acceptance]
    return kernels._replace(draft_acceptance=or_else(given, kernels.draft_acceptance))


def _native_tflops(chip: Accelerator, precision: str) -> float:
    """The chip's peak in a format, or NaN if it has to widen the weights first."""
    return getattr(chip, FORMATS[precision].peak, float("nan"))


def _kernels(
    fitted: dict[str, float],
    chip: Accelerator,
    precision: str,
    attention_precision: str,
    kv_precision: str,
) -> dict[str, float]:
    def flops_s(stored: str) -> float:
        peak = _native_tflops(chip, stored)
        widened = chip.bf16_tflops * fitted["dequantise_efficiency"]
        return (widened if isnan(peak) else peak) * TERA * fitted["matmul_efficiency"]

    is_native = not isnan(_native_tflops(chip, precision))
    quantises = attention_precision != "bf16" and not isnan(
        _native_tflops(chip, attention_precision)
    )
    floors_us = {name: fitted[f"{name}_us"] for name in _FLOORS}
    floors_us["layer"] += quantises * fitted["quantise_us"]
    narrow_kv = kv_precision != "bf16" and not isnan(chip.fp8_tflops)
    attention_share = fitted["attention_efficiency"] * fitted["fp8_attention_speedup"] ** narrow_kv
    as_fitted = Kernels._fields[Kernels._fields.index("all_reduce_latency") :]
    return {
        "hbm_bytes_s": chip.hbm_gb_s * GIGA * fitted["hbm_efficiency"],
        "kv_bytes_s": chip.hbm_gb_s * GIGA * fitted["kv_efficiency"],
        "bf16_flops_s": flops_s("bf16"),
        "projection_flops_s": flops_s(attention_precision),
        "mlp_flops_s": flops_s(precision),
        "expert_flops_s": flops_s(precision) * fitted["expert_efficiency"],
        "attention_flops_s": chip.bf16_tflops * TERA * attention_share,
        "dispatch_bytes": FORMATS[precision].weight_bytes if is_native else BF16_BYTES,
        "activation_passes": fitted["activation_passes"],
        **{f"{n}_s": us * MICRO * fitted["latency_factor"] for n, us in floors_us.items()},
        **{f"{n}_s": fitted[f"{n}_us"] * MICRO for n in ("request", "launch")},
        **{name: fitted[name] for name in as_fitted},
    }
