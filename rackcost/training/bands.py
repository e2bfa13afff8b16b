"""The 80% bands of a step and its tax, and what counts as outside the measured range.

A band's two factors are those of the held-out errors, each raised to a power that grows with the
row's distance from what was measured.
"""

import numpy as np

from rackcost.catalog.constants import EXTRAPOLATION_WIDENING, Band, error_band
from rackcost.catalog.files import builtin_records
from rackcost.engine.hardware import Hardware, of_chip, of_system
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, put, take, unsqueeze, where
from rackcost.formulas.attention import layers_of
from rackcost.formulas.layout import ALLTOALL, DEEPEP
from rackcost.formulas.transformer import Shape
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import Nic, fabric_of
from rackcost.network.placements import spine_slowdown
from rackcost.training.columns import (
    FABRIC,
    GPUS,
    LAYOUT,
    PACKED_STEP_S,
    STACK,
    StepDetail,
    StepFacts,
    StepTime,
    Switches,
    Training,
)
from rackcost.training.placed import PlacedStep, ResolvedLayout
from rackcost.training.setup import STUDY

DENSE, MOE = "dense step", "MoE step"
MEASURED_FAMILIES = ("ampere", "hopper", "blackwell")
MOST_MEASURED_GPUS = 16_384  # the largest run in the fit
# Launches and exposed traffic vary from cluster to cluster far more than kernels do. Held out, the
# error's fast and slow sides double at these shares of the step, and grow no more past the last.
_FAST_SIDE_DOUBLES, _SLOW_SIDE_DOUBLES, _MOST_OVERHEAD = 0.4, 0.08, 0.5
_UNTUNED_OVERHEAD = 0.3  # nine in ten of the tuned runs have less
# Judgements, since too few publishers have such runs to fit them:
_UNFAMILIAR_WIDENING = 1.5
_FEWEST_RUNS_OF_A_KNOWN_STACK = 5
_EP_OVERLAP_RANGE = (0.3, 0.9)  # what it may hide on a link that it was not measured on


def with_model_bands(
    rows: Rows, resolved: ResolvedLayout, packed: PlacedStep, placed: PlacedStep
) -> Rows:
    """TP or EP outside NVLink has been measured only for EP between 8-GPU nodes."""
    hardware = of_chip(rows, lambda chip: chip.family not in MEASURED_FAMILIES) > 0
    hardware |= rows[GPUS] > MOST_MEASURED_GPUS
    rows.note(
        "Extrapolated, so the band is wider: no published training run in the fit has this chip "
        f"or over {MOST_MEASURED_GPUS:,} GPUs.",
        hardware,
    )
    layers = _has_unmeasured_layers(resolved.setup.job.shape)
    rows.note(
        "Extrapolated, so the band is wider: training is not measured for models with linear, "
        "Mamba, sparse or compressed attention, shared KV, or latent or zero-compute experts.",
        layers,
    )
    unmeasured, spans = hardware | layers, placed.spans
    cut = (spans.tp.domains > 1) | (spans.etp.domains > 1)
    cut |= (spans.ep.domains > 1) & (rows[Hardware.nodes_per_domain] > 1)
    cut |= (spine_slowdown(rows) > 1) & ~rows[StepTime.off_nvlink].isin("none")
    rows.set({StepTime.extrapolated: unmeasured | cut, StepFacts.extrapolated_links: cut})
    overhead = (packed.step.communication_s + packed.step.other_s) / packed.step.total_s
    fabric, stack = _has_another_fabric(rows), _is_little_known_stack(rows)
    rows[StepFacts.overhead_share] = overhead
    rows[StepFacts.band_widened_by] = Labels.of_flags(
        {LAYOUT: overhead > _UNTUNED_OVERHEAD, FABRIC: fabric, STACK: stack}
    )
    beyond = unmeasured | cut & (rows[StepTime.throughput_loss] == 0)
    power = where(beyond, EXTRAPOLATION_WIDENING, 1.0)
    for unfamiliar in (fabric, stack):
        power = power * where(unfamiliar, _UNFAMILIAR_WIDENING, 1.0)
    fast, slow = (
        power + np.minimum(overhead, _MOST_OVERHEAD) / doubles
        for doubles in (_FAST_SIDE_DOUBLES, _SLOW_SIDE_DOUBLES)
    )
    rows.set({StepDetail.band_low_power: fast, StepDetail.band_high_power: slow})
    usual = _step_band(resolved.setup.job.shape.experts > 0)
    own = Band(np.exp(np.log(usual.low) * fast), np.exp(np.log(usual.high) * slow))
    delay = None
    if np.any(rows[StepTime.throughput_loss]):
        # The seconds that a placement adds rest on the step's error and on that of the collectives.
        links = _in_quadrature(usual, _collectives_band()).widened(unmeasured | cut)
        delay = _in_quadrature(links, _dispatch_band(rows, resolved, packed, placed))
    return _with_bands(rows, _calibrated(rows, own), delay)


def kinds_of_run(rows: Rows) -> Labels:
    """What a calibration speaks for, such as dense:h100."""
    model = Labels(shape_of(rows).experts > 0, ["dense", "moe"])
    chip = rows[Hardware.system].map(lambda name: rows.catalog.system(name).accelerator)
    return rows.sentences("{kind}:{chip}", kind=model, chip=chip).map(
        lambda kind: "-".join(kind.lower().split())
    )


def _calibrated(rows: Rows, usual: Band) -> Band:
    """A stack of the user's own has its own band, for the kinds of run that it was fitted to."""
    stacks = rows[Training.stack]
    for name in stacks.compact().values:
        if not np.isnan((stack := rows.catalog.stack(str(name))).band_low):
            own = stacks.isin(name) & kinds_of_run(rows).isin(*stack.calibrated_on.lower().split())
            own &= rows[GPUS] <= MOST_MEASURED_GPUS
            rows[StepFacts.band_widened_by] = rows[StepFacts.band_widened_by].where(own, "")
            ends = zip((stack.band_low, stack.band_high), usual, strict=True)
            usual = Band(*(np.where(own, *pair) for pair in ends))
    return usual


def with_workload_bands(rows: Rows) -> Rows:
    """The packed step was measured, but no run shows how such a workload bears a slower link."""
    loses, exact = rows[StepTime.throughput_loss] > 0, Band(np.ones(rows.size), np.ones(rows.size))
    rows.set({StepTime.extrapolated: loses, StepFacts.extrapolated_links: loses})
    return _with_bands(rows, exact, _collectives_band().widened(loses))


def _has_unmeasured_layers(shape: Shape) -> Bools:
    mixing = layers_of(shape.attention, "indexer", "compressed", "recurrent") + shape.o_lora_rank
    shared_kv = shape.shared_kv_layers + shape.shared_kv_sliding_layers
    return mixing + shared_kv + shape.expert_hidden + shape.zero_experts > 0


def _has_another_fabric(rows: Rows) -> Bools:
    """The job uses a network, and it is not that of a built-in system with this chip."""
    usual = {(each.accelerator, each.nic_gbps) for each in builtin_records("systems").values()}
    is_own = of_system(rows, lambda system: (system.accelerator, system.nic_gbps) not in usual) > 0
    is_given = rows[Nic.effective_nic_gbps] != of_system(rows, lambda system: system.nic_gbps)
    another: Bools = (is_own | is_given) & ~rows[StepTime.off_nvlink].isin("none")
    return another


def _is_little_known_stack(rows: Rows) -> Bools:
    """The fit has few of the stack's runs with this kind of model, or none on these chips."""
    stacks, catalog = rows[Training.stack], rows.catalog
    dense = stacks.numbers(lambda name: catalog.stack(name).dense_runs)
    moe = stacks.numbers(lambda name: catalog.stack(name).moe_runs)
    little: Bools = where(shape_of(rows).experts > 0, moe, dense) < _FEWEST_RUNS_OF_A_KNOWN_STACK
    chips = rows[Hardware.system].map(lambda name: catalog.chip(catalog.system(name)).family)
    for name in stacks.compact().values:
        unseen = set(MEASURED_FAMILIES) - set(catalog.stack(str(name)).chips.split())
        little |= stacks.isin(name) & chips.isin(*unseen)
    return little


def _step_band(is_moe: Bools) -> Band:
    """From the held-out errors of dense or of MoE runs, before any widening."""
    dense, moe = error_band(STUDY, DENSE), error_band(STUDY, MOE)
    return Band(*(np.where(is_moe, m, d) for d, m in zip(dense, moe, strict=True)))


def _collectives_band() -> Band:
    """The held-out error of the slowdown that a placement brings to a large collective."""
    return Band(*np.array(error_band("collectives", "placement pairs, 256 MiB and up")))


def _dispatch_band(
    rows: Rows, resolved: ResolvedLayout, packed: PlacedStep, placed: PlacedStep
) -> Band:
    """Factors on the seconds that a placement adds, from the best and the worst that the expert
    traffic may do: over the range of the overlap, and over the switches that were not given."""
    band = Band(np.ones(()), np.ones(()))
    delay_s = rows[StepTime.step_time_s] - rows[StepTime.packed_step_time_s]
    moved = np.any(list(map(np.not_equal, placed.spans.ep, packed.spans.ep)), axis=0)
    index = np.flatnonzero(moved & (delay_s > 0))
    if not len(index):
        return band
    some, fabric = take(resolved, index), take(fabric_of(rows, spine_slowdown(rows)), index)
    packed, placed = take(packed, index), take(placed, index)
    has_dispatcher, has_overlap = (
        rows.given(o)[index] for o in (Switches.dispatcher, Switches.ep_overlap)
    )

    def factor(dispatcher: float, overlaps: bool, share: float) -> Floats:
        job = some.setup.job._replace(
            dispatcher=np.where(has_dispatcher, some.setup.job.dispatcher, dispatcher),
            ep_overlap=np.where(has_overlap, some.setup.job.ep_overlap, overlaps),
        )
        stack = some.setup.stack._replace(ep_overlap=np.array(share))
        other = some._replace(setup=some.setup._replace(job=job, stack=stack))
        other_s = other.on(placed.spans, fabric).step.total_s - other.on(packed.spans).step.total_s
        more_s = other_s - (placed.step.total_s - packed.step.total_s)
        return np.asarray(1 + more_s / delay_s[index])

    least, most = _EP_OVERLAP_RANGE
    low = np.clip(factor(DEEPEP, True, most), np.finfo(float).eps, 1)
    high = np.maximum(factor(ALLTOALL, False, least), 1)
    return put(unsqueeze(band, rows.size), index, Band(low, high))


def _in_quadrature(one: Band, other: Band) -> Band:
    """Two independent errors together."""
    low, high = (np.hypot(np.log(a), np.log(b)) for a, b in zip(one, other, strict=True))
    return Band(np.exp(-low), np.exp(high))


def _with_bands(rows: Rows, packed: Band, delay: Band | None) -> Rows:
    """Set the bands of the step and of the tax. A measured packed step has no error of its own."""
    packed_s, measured = rows[StepTime.packed_step_time_s], rows.given(PACKED_STEP_S)
    low_s, high_s = (packed_s * where(measured, 1.0, factor) for factor in packed)
    if delay is None:  # no row loses anything
        rows.set({StepTime.step_time_low_s: low_s, StepTime.step_time_high_s: high_s})
        ends = StepTime.placement_tax_low_usd_per_day, StepTime.placement_tax_high_usd_per_day
        return rows.set(dict.fromkeys(ends, rows[StepTime.placement_tax_usd_per_day]))
    less_s, more_s = ((rows[StepTime.step_time_s] - packed_s) * factor for factor in delay)
    job_usd = rows[StepTime.job_usd_per_day]
    rows[StepTime.step_time_low_s] = low_s + less_s
    rows[StepTime.step_time_high_s] = high_s + more_s
    rows[StepTime.placement_tax_low_usd_per_day] = job_usd * less_s / (packed_s + less_s)
    rows[StepTime.placement_tax_high_usd_per_day] = job_usd * more_s / (packed_s + more_s)
    return rows
