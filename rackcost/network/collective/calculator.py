"""`collective`: the time and bandwidth of one collective, inside and across NVLink domains."""

from __future__ import annotations

from operator import attrgetter

import numpy as np

from rackcost.catalog.constants import error_band
from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import Hardware, with_system
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import GIB, GIGA
from rackcost.formulas.collectives import Load, Route
from rackcost.formulas.placement import Span, filled_span
from rackcost.inputs.labels import Labels
from rackcost.network.collective.columns import (
    ANSWERS,
    ERROR_CLASSES,
    LARGE_BYTES,
    LIMITS,
    MOE_OPS,
    OPTIONS,
    VALUE_BYTES,
    Accuracy,
    Collective,
    OnNic,
    OnScaleUp,
    Routing,
    Terms,
    Timing,
    Where,
)
from rackcost.network.collective.routes import Fastest, as_timed, bus_factor, fastest_route
from rackcost.network.fabric import fabric_of, with_fabric
from rackcost.network.placements import (
    PACKED,
    Placement,
    as_group,
    check_placement,
    placed_spans,
    spine_slowdown,
)

_DEFAULT_BYTES = GIB
_DEEPSEEK_V3_TOKENS, _DEEPSEEK_V3_HIDDEN, _DEEPSEEK_V3_TOP_K = 4096, 7168, 8
_MOST_MEASURED_GPUS = 1440
_UNMEASURED_FAMILIES = {"rubin": "Rubin", "cdna3": "AMD", "cdna4": "AMD"}


def compute(rows: Rows) -> Rows:
    rows = _with_span(_with_buffer(with_fabric(with_system(_with_placements(rows)))))
    packed = Labels.repeat(PACKED, rows.size)
    packed_fabric = fabric_of(rows, spine_slowdown(rows, packed))
    packed_s = fastest_route(rows, packed_fabric, _placed_span(rows, packed)).time_s
    best = fastest_route(rows, fabric_of(rows, spine_slowdown(rows)))
    time_s = as_timed(rows, best.time_s, packed_fabric)
    link = best.term(lambda route: np.where(route.scale_up.time_s >= route.nic.time_s, 1, 2))
    rows[Terms.wire_s], rows[Terms.bus_factor] = best.term(Route.wire_s), bus_factor(rows)
    limit = np.where(best.time_s > 2 * rows[Terms.wire_s], 0, link)
    rows[Timing.time_s] = time_s
    rows[Timing.algbw_gb_s] = rows[Timing.buffer_bytes] / time_s / GIGA
    rows[Timing.busbw_gb_s] = rows[Timing.algbw_gb_s] * rows[Terms.bus_factor]
    rows[Timing.algorithm] = best.algorithm()
    rows[Timing.limited_by] = Labels(np.where(time_s > best.time_s, 3, limit), LIMITS)
    rows[Timing.slowdown] = time_s / as_timed(rows, packed_s, packed_fabric)
    if rows.context.explaining:
        _keep_terms(rows, best)
    return _with_accuracy(rows)


def _keep_terms(rows: Rows, best: Fastest) -> None:
    rows[Terms.gpu_time_s] = best.time_s
    rows[Terms.latency_s] = best.term(lambda route: route.latency_s)
    rows[Terms.ramp_s] = best.term(lambda route: route.ramp_s)
    for link, group in (("scale_up", OnScaleUp), ("nic", OnNic)):
        rows.store(group, Load(*(best.term(attrgetter(f"{link}.{f}")) for f in Load._fields)))


def _with_accuracy(rows: Rows) -> Rows:
    moe, large = rows[Collective.op].isin(*MOE_OPS), rows[Timing.buffer_bytes] >= LARGE_BYTES
    classes = rows[Terms.error_class] = Labels(np.where(moe, 0, 1 + large), ERROR_CLASSES)
    bands = np.array([error_band("collectives", name) for name in ERROR_CLASSES])
    rows[Accuracy.band_low], rows[Accuracy.band_high] = bands.T[:, classes.codes] - 1
    chips = rows[Hardware.system].map(
        lambda name: _UNMEASURED_FAMILIES.get(
            rows.catalog.chip(rows.catalog.system(name)).family, ""
        )
    )
    and_size = chips.map(lambda chip: f"{chip}; over {_MOST_MEASURED_GPUS:,} GPUs".lstrip("; "))
    rows[Accuracy.unmeasured] = chips.where(rows[Collective.gpus] > _MOST_MEASURED_GPUS, and_size)
    return rows


def _with_placements(rows: Rows) -> Rows:
    """Rows that say nothing of where they lie: packed in a sheet, else the three placements."""
    if not rows.context.from_sheet and not rows.supplied(*Where):
        named = Placement.placement.flag_default
        row, which = np.divmod(np.arange(rows.size * len(named)), len(named))
        return rows.take(row).set({Where.placement: Labels(which, named)})
    return rows.fill({Where.placement: Labels(rows.blank(Where.gpus_per_domain), ("", PACKED))})


def _with_buffer(rows: Rows) -> Rows:
    op = rows[Collective.op]
    moe = op.isin(*MOE_OPS)
    for option in Routing:
        unused = f"{option.flag} applies only to dispatch and combine; the other rows ignore it."
        rows.note(unused, ~moe & rows.given(option))
    by_tokens = moe & (rows.blank(Collective.size) | rows.given(Routing.tokens_per_gpu))
    dtype = op.map(lambda name: "fp8" if name == "dispatch" else "bf16").where(~by_tokens, "")
    rows.fill(
        {
            Collective.size: np.where(moe, np.nan, _DEFAULT_BYTES),
            Routing.tokens_per_gpu: np.where(by_tokens, _DEEPSEEK_V3_TOKENS, np.nan),
            Routing.hidden: np.where(by_tokens, _DEEPSEEK_V3_HIDDEN, np.nan),
            Routing.dtype: dtype,
            Routing.top_k: np.where(moe, _DEEPSEEK_V3_TOP_K, np.nan),
            Routing.reach: np.where(moe, 1.0, np.nan),
            Routing.low_latency: np.where(moe, 0.0, np.nan),
        }
    )
    rows.note(
        "--size sets the bytes of dispatch and combine, so --hidden and --dtype are not used.",
        moe & ~by_tokens & (rows.given(Routing.hidden) | rows.given(Routing.dtype)),
    )
    token_bytes = np.ceil(rows[Routing.hidden] * rows[Routing.dtype].numbers(VALUE_BYTES.get))
    routed = rows[Routing.tokens_per_gpu] * token_bytes
    rows[Timing.buffer_bytes] = np.where(by_tokens, routed, rows[Collective.size])
    return rows.refuse(
        ~rows.blank(Collective.size) & (rows[Collective.size] != rows[Timing.buffer_bytes]),
        "--size {size} disagrees with {tokens_per_gpu} tokens of {hidden} {dtype} values, which "
        "are {buffer_bytes} bytes: give --size or --tokens-per-gpu",
    )


def _with_span(rows: Rows) -> Rows:
    rows = check_placement(check_gpus_per_domain(rows))
    placed = _placed_span(rows, rows[Where.placement])
    filled = filled_span(rows[Collective.gpus], rows[Where.gpus_per_domain])
    stated = ~rows.blank(Where.gpus_per_domain)
    rows[Timing.local_gpus] = np.where(stated, filled.local_gpus, placed.local_gpus)
    rows[Timing.domains] = np.where(stated, filled.domains, placed.domains)
    differ = (placed.local_gpus != rows[Timing.local_gpus]) | (
        placed.domains != rows[Timing.domains]
    )
    return rows.refuse(
        differ & ~rows.blank(Where.placement),
        "--gpus-per-domain {gpus_per_domain} disagrees with --placement {placement}, which leaves "
        "{fewest} of the {gpus} GPUs in its emptiest domain: give one of the two",
        fewest=placed.local_gpus,
    )


def check_gpus_per_domain(rows: Rows) -> Rows:
    capacity = rows[Hardware.gpus_per_node] * rows[Hardware.nodes_per_domain]
    return rows.refuse(
        rows[Where.gpus_per_domain] > capacity,
        "--gpus-per-domain {gpus_per_domain} is more than the {capacity} GPUs in an NVLink domain "
        "of {system}: give at most that, or another --system",
        capacity=capacity,
    )


def _placed_span(rows: Rows, labels: Labels) -> Span:
    gpus = rows[Collective.gpus]
    return placed_spans(rows, gpus, [as_group(np.ones(rows.size), gpus)], labels)[0]


CALCULATOR = Calculator(OPTIONS, ANSWERS, compute)
