"""The 80% bands of a step and its tax, and what counts as outside the measured range."""

import numpy as np

from rackcost.catalog.constants import Band, error_band
from rackcost.engine.hardware import Hardware, of_chip
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools
from rackcost.formulas.attention import layers_of
from rackcost.formulas.layout import ByGroup
from rackcost.formulas.placement import Span
from rackcost.formulas.transformer import Shape
from rackcost.network.placements import spine_slowdown
from rackcost.training.columns import GPUS, PACKED_STEP_S, StepFacts, StepTime
from rackcost.training.setup import STUDY

DENSE, MOE = "dense step", "MoE step"
MEASURED_FAMILIES = ("ampere", "hopper", "blackwell")
MOST_MEASURED_GPUS = 16_384  # one doubling past the largest run in the fit


def with_model_bands(rows: Rows, spans: ByGroup[Span]) -> Rows:
    """TP or EP outside NVLink has been measured only for EP between 8-GPU nodes."""
    hardware = of_chip(rows, lambda chip: chip.family not in MEASURED_FAMILIES) > 0
    hardware |= rows[GPUS] > MOST_MEASURED_GPUS
    rows.note(
        "Extrapolated, so the band is wider: no published training run in the fit has this chip "
        f"or over {MOST_MEASURED_GPUS:,} GPUs.",
        hardware,
    )
    layers = _has_unmeasured_layers(shape_of(rows))
    rows.note(
        "Extrapolated, so the band is wider: training is not measured for models with linear, "
        "Mamba, sparse or compressed attention, shared KV, or latent or zero-compute experts.",
        layers,
    )
    unmeasured = hardware | layers
    cut = (spans.tp.domains > 1) | (spans.etp.domains > 1)
    cut |= (spans.ep.domains > 1) & (rows[Hardware.nodes_per_domain] > 1)
    cut |= (spine_slowdown(rows) > 1) & ~rows[StepTime.off_nvlink].isin("none")
    rows.set({StepTime.extrapolated: unmeasured | cut, StepFacts.extrapolated_links: cut})
    usual = _step_band(shape_of(rows).experts > 0)
    packed = usual.widened(unmeasured | cut & (rows[StepTime.throughput_loss] == 0))
    return _with_bands(rows, packed, _delay_band(usual).widened(unmeasured | cut))


def with_workload_bands(rows: Rows) -> Rows:
    """The packed step was measured, but no run shows how such a workload bears a slower link."""
    loses, exact = rows[StepTime.throughput_loss] > 0, Band(np.ones(rows.size), np.ones(rows.size))
    rows.set({StepTime.extrapolated: loses, StepFacts.extrapolated_links: loses})
    return _with_bands(rows, exact, _delay_band(exact).widened(loses))


def _has_unmeasured_layers(shape: Shape) -> Bools:
    mixing = layers_of(shape.attention, "indexer", "compressed", "recurrent") + shape.o_lora_rank
    shared_kv = shape.shared_kv_layers + shape.shared_kv_sliding_layers
    return mixing + shared_kv + shape.expert_hidden + shape.zero_experts > 0


def _step_band(is_moe: Bools) -> Band:
    """From the held-out errors of dense or of MoE runs."""
    dense, moe = error_band(STUDY, DENSE), error_band(STUDY, MOE)
    return Band(*(np.where(is_moe, m, d) for d, m in zip(dense, moe, strict=True)))


def _delay_band(step: Band) -> Band:
    """For the seconds that a placement adds. They rest on the collectives' slowdown and on how
    much of it the step hides, so the two held-out errors add, in quadrature."""
    low, high = np.log(error_band("collectives", "placement pairs, 256 MiB and up"))
    return Band(np.exp(-np.hypot(np.log(step.low), low)), np.exp(np.hypot(np.log(step.high), high)))


def _with_bands(rows: Rows, packed: Band, delay: Band) -> Rows:
    """Set the bands of the step and of the tax. A measured packed step has no error of its own."""
    packed_s, measured = rows[StepTime.packed_step_time_s], rows.given(PACKED_STEP_S)
    low_s, high_s = (packed_s * np.where(measured, 1.0, factor) for factor in packed)
    less_s, more_s = ((rows[StepTime.step_time_s] - packed_s) * factor for factor in delay)
    job_usd = rows[StepTime.job_usd_per_day]
    rows[StepTime.step_time_low_s] = low_s + less_s
    rows[StepTime.step_time_high_s] = high_s + more_s
    rows[StepTime.placement_tax_low_usd_per_day] = job_usd * less_s / (packed_s + less_s)
    rows[StepTime.placement_tax_high_usd_per_day] = job_usd * more_s / (packed_s + more_s)
    return rows
