"""The step of any workload, from one measured packed step and the traffic in it."""

from __future__ import annotations

import numpy as np

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.formulas import collectives
from rackcost.formulas.arrays import Bools, Floats, put
from rackcost.formulas.packing import MOST_EVEN_FILLS, fullest_nodes
from rackcost.formulas.placement import Group, Span, aligned
from rackcost.formulas.step import Step, compute_behind_s, exposed_s
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import (
    PACKED,
    Placement,
    as_group,
    placed_spans,
    spine_slowdown,
    whole,
)
from rackcost.training.bands import with_workload_bands
from rackcost.training.columns import (
    DEGREE_OPTIONS,
    GPUS,
    PACKED_STEP_S,
    WORKLOAD_COLLECTIVES,
    Parallel,
    StepDetail,
    StepFacts,
    StepTime,
    Traffic,
)
from rackcost.training.cuts import Idle, IdleRacks, outcomes
from rackcost.training.tax import set_step, slowed_part
from rackcost.training.terms import COLLECTIVE_S, SPANS

_FORMULAS = {
    "all-to-all": collectives.all_to_all_s,
    "all-gather": collectives.all_gather_s,
    "all-reduce": collectives.all_reduce_s,
}


def describes_traffic(rows: Rows) -> Bools:
    return ~np.all([rows.blank(option) for option in Traffic], axis=0)  # type: ignore[no-any-return]


def traffic_step(rows: Rows) -> Rows:
    rows = _with_packed(_checked(rows))
    rows = rows.refuse(
        rows[StepDetail.packed_traffic_s] >= rows[PACKED_STEP_S],
        "this traffic takes {packed_traffic_s:.3g} s even when packed, more than --packed-step-s "
        "{packed_step_s}: check the bytes, which are for one step, and the group sizes",
    )
    placement, packed_as = rows[Placement.placement], rows[StepDetail.packed_as]
    seconds, spans = _transfers(rows, placement.where(placement.isin(PACKED), packed_as))
    step, rows[StepDetail.traffic_s] = _step(rows, seconds)
    if len(idle := np.flatnonzero(~rows.blank(Idle.slice_nodes))):
        step = put(step, idle, _mean_step(rows.take(idle)))
    set_step(rows, step, rows[PACKED_STEP_S], spans)
    packed = _step(rows, _transfers(rows, packed_as)[0])[0]
    rows[StepFacts.slowed_part] = slowed_part(rows, packed, step)
    for op in WORKLOAD_COLLECTIVES if rows.context.explaining else ():
        rows.store(SPANS[op], spans[op]).set({COLLECTIVE_S[op]: seconds[op]})
    return with_workload_bands(rows)


def _mean_step(rows: Rows) -> Step:
    """Over where idle racks cut the job."""
    sizes = whole(rows[GPUS]), whole(rows[Hardware.gpus_per_node])
    cut = outcomes(rows.context, rows.load(Idle, IdleRacks), *sizes, _groups(rows))
    each = rows.take(cut.row)
    spans = dict(zip(WORKLOAD_COLLECTIVES, cut.spans, strict=True))
    return cut.mean(_step(each, _seconds(each, spans, each[Placement.placement]))[0])


def _step(rows: Rows, seconds: dict[str, Floats]) -> tuple[Step, Floats]:
    """The step, with all-to-all as ep_s and the two ring collectives as dp_s; and its traffic."""
    packed_traffic_s, overlap = rows[StepDetail.packed_traffic_s], rows[Traffic.overlap]
    compute_s = compute_behind_s(rows[PACKED_STEP_S], packed_traffic_s, overlap)
    traffic_s = np.maximum(sum(seconds.values()), packed_traffic_s)
    waiting_s, zero = exposed_s(traffic_s, compute_s, overlap), np.zeros(rows.size)
    ep_s = np.where(traffic_s > 0, waiting_s * seconds["all-to-all"] / traffic_s, 0.0)
    return Step(compute_s, zero, zero, ep_s, zero, waiting_s - ep_s, zero, zero), traffic_s


def _transfers(rows: Rows, labels: Labels) -> tuple[dict[str, Floats], dict[str, Span]]:
    """Each collective's seconds and span under a placement."""
    placed = placed_spans(rows, rows[GPUS], _groups(rows), labels)
    spans = dict(zip(WORKLOAD_COLLECTIVES, placed, strict=True))
    return _seconds(rows, spans, labels), spans


def _seconds(rows: Rows, spans: dict[str, Span], labels: Labels) -> dict[str, Floats]:
    fabric = fabric_of(rows, spine_slowdown(rows, labels))
    sizes = {op: rows[size] for op, (size, _) in WORKLOAD_COLLECTIVES.items()}
    return {op: _FORMULAS[op](sizes[op], spans[op], fabric) for op in spans}


def _stride(rows: Rows, op: str) -> Floats:
    return rows[Traffic.all_reduce_stride] if op == "all-reduce" else np.ones(rows.size)


def _groups(rows: Rows) -> list[Group]:
    sizes = {
        op: np.where(rows[size] > 0, rows[gpus], 1.0)
        for op, (size, gpus) in WORKLOAD_COLLECTIVES.items()
    }
    return [as_group(np.where(n > 1, _stride(rows, op), 1.0), n) for op, n in sizes.items()]


def _with_packed(rows: Rows) -> Rows:
    """Packed is the aligned arrangement, or an even fill where one is faster."""
    gpus, node = whole(rows[GPUS]), whole(rows[Hardware.gpus_per_node])
    nodes, best = whole(rows[Hardware.nodes_per_domain]), Labels.repeat(PACKED, rows.size)
    best_s = sum(_transfers(rows, best)[0].values())
    first = aligned(gpus, node, node * nodes, _groups(rows))
    fullest = fullest_nodes(gpus, node, first)
    for fewer in range(min(int(nodes.max()), MOST_EVEN_FILLS)):
        fill = np.maximum(nodes - fewer, 1)
        labels = Labels(fill, [str(count) for count in range(int(fill.max()) + 1)]).compact()
        seconds = sum(_transfers(rows, labels)[0].values())
        wins = np.less(seconds, best_s)
        best, best_s = best.where(wins, labels), np.minimum(seconds, best_s)
        fullest = np.where(wins, fill, fullest)
    rows[StepTime.packed_nodes_per_domain] = fullest
    return rows.set({StepDetail.packed_traffic_s: best_s, StepDetail.packed_as: best})


def _checked(rows: Rows) -> Rows:
    recompute = (Parallel.recompute, Parallel.recompute_layers)
    of_a_model = (MODEL, ShapeFlags.layers, *DEGREE_OPTIONS, *recompute)
    rows = rows.refuse(
        np.any([rows.given(option) for option in of_a_model], axis=0),
        "traffic (--all-reduce-bytes and the like) stands in for a model and its layout: give "
        "one or the other",
    )
    rows = rows.refuse(
        rows.blank(PACKED_STEP_S),
        "traffic needs a step to start from: give --packed-step-s, measured when packed",
    )
    rows = rows.refuse(
        np.all([rows.blank(size) for size, _ in WORKLOAD_COLLECTIVES.values()], axis=0),
        "the traffic has no bytes: give --all-reduce-bytes, --all-gather-bytes or "
        "--all-to-all-bytes",
    )
    rows.fill({Traffic.overlap: 0.0, Traffic.all_reduce_stride: 1.0})
    for op, (size, gpus) in WORKLOAD_COLLECTIVES.items():
        rows.fill({size: 0.0, gpus: np.maximum(rows[GPUS] // _stride(rows, op), 1)})
        block = rows[gpus] * _stride(rows, op)
        rows = rows.refuse(
            rows[GPUS] % block != 0,
            gpus.flag + " makes groups that take {block} ranks, which does not divide --gpus "
            "{gpus}: use a divisor",
            block=block,
        )
    return rows
