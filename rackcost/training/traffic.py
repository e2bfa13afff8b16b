"""The step of any workload, from one measured packed step and the traffic in it."""

from __future__ import annotations

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import collectives
from rackcost.formulas.arrays import Bools, Floats
from rackcost.formulas.layout import Layout
from rackcost.formulas.packing import MOST_EVEN_FILLS, fullest_nodes
from rackcost.formulas.placement import Group, Span, aligned
from rackcost.formulas.step import Step, compute_behind_s, exposed_s
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import PACKED, as_group, placed_spans, spine_slowdown, whole
from rackcost.training import bands
from rackcost.training.columns import Traffic
from rackcost.training.tax import off_nvlink, set_tax

# Innermost first: the order in which packing keeps their groups whole.
OPS = {
    "all_to_all": collectives.all_to_all_s,
    "all_gather": collectives.all_gather_s,
    "all_reduce": collectives.all_reduce_s,
}


def describes_traffic(rows: Rows) -> Bools:
    return ~np.all([rows.blank(option) for option in Traffic], axis=0)  # type: ignore[no-any-return]


def traffic_step(rows: Rows) -> Rows:
    """All-to-all time is reported as ep_s, and the two ring collectives as dp_s."""
    rows = _checked(rows)
    rows = _with_packed(rows)
    rows = rows.refuse(
        rows["packed_traffic_s"] >= rows["packed_step_s"],
        "this traffic takes {packed_traffic_s:.3g} s even when packed, more than --packed-step-s "
        "{packed_step_s}: check the bytes, which are for one step, and the group sizes",
    )
    compute_s = compute_behind_s(rows["packed_step_s"], rows["packed_traffic_s"], rows["overlap"])
    seconds, spans = transfers(rows, rows.labels("arrangement"))
    traffic_s = np.maximum(sum(seconds.values()), rows["packed_traffic_s"])
    waiting_s = exposed_s(traffic_s, compute_s, rows["overlap"])
    ep_s = np.where(traffic_s > 0, waiting_s * seconds["all_to_all"] / traffic_s, 0.0)
    zero = np.zeros(rows.size)
    step = Step(compute_s, zero, zero, ep_s, zero, waiting_s - ep_s, zero, zero)
    set_tax(rows, step, rows["packed_step_s"])
    rows.set(
        **step._asdict(),
        traffic_s=traffic_s,
        off_nvlink=off_nvlink({op.replace("_", "-"): span for op, span in spans.items()}),
        extrapolated=rows["throughput_loss"] > 0,
    )
    rows.set(extrapolated_links=rows["extrapolated"])
    exact = bands.Band(zero + 1, zero + 1)
    return bands.set_bands(rows, exact, bands.delay_band(exact).widened(rows["extrapolated"] > 0))


def transfers(rows: Rows, labels: Labels) -> tuple[dict[str, Floats], dict[str, Span]]:
    """Each collective's seconds and span under a placement."""
    spans = dict(zip(OPS, placed_spans(rows, rows["gpus"], _groups(rows), labels), strict=True))
    fabric = fabric_of(rows, spine_slowdown(rows, labels))
    return {op: time_s(rows[f"{op}_bytes"], spans[op], fabric) for op, time_s in OPS.items()}, spans


def _groups(rows: Rows) -> list[Group]:
    strides = {"all_reduce": rows["all_reduce_stride"]}
    sizes = {op: np.where(rows[f"{op}_bytes"] > 0, rows[f"{op}_gpus"], 1.0) for op in OPS}
    return [as_group(np.where(sizes[op] > 1, strides.get(op, 1.0), 1.0), sizes[op]) for op in OPS]


def _with_packed(rows: Rows) -> Rows:
    """Packed is the aligned arrangement, or an even fill where one is faster."""
    gpus, node, nodes = (
        whole(rows[name]) for name in ("gpus", "gpus_per_node", "nodes_per_domain")
    )
    best = Labels.repeat(PACKED, rows.size)
    best_s = sum(transfers(rows, best)[0].values())
    fullest = fullest_nodes(gpus, node, aligned(gpus, node, node * nodes, _groups(rows)))
    for fewer in range(min(int(nodes.max()), MOST_EVEN_FILLS)):
        fill = np.maximum(nodes - fewer, 1)
        labels = Labels(fill, [str(count) for count in range(int(fill.max()) + 1)]).compact()
        seconds = sum(transfers(rows, labels)[0].values())
        wins = np.less(seconds, best_s)
        best, best_s = best.where(wins, labels), np.minimum(seconds, best_s)
        fullest = np.where(wins, fill, fullest)
    placement = rows.labels("placement")
    return rows.set(
        packed_traffic_s=best_s,
        packed_nodes_per_domain=fullest,
        arrangement=placement.where(placement.isin(PACKED), best),
    )


def _checked(rows: Rows) -> Rows:
    has_layout = np.any([rows.given(name) for name in ("model", "layers", *Layout._fields)], axis=0)
    rows = rows.refuse(
        has_layout,
        "traffic (--all-reduce-bytes and the like) stands in for a model and its layout: give "
        "one or the other",
    )
    rows = rows.refuse(
        rows.blank("packed_step_s"),
        "traffic needs a step to start from: give --packed-step-s, measured when packed",
    )
    rows = rows.refuse(
        np.all([rows.blank(f"{op}_bytes") for op in OPS], axis=0),
        "the traffic has no bytes: give --all-reduce-bytes, --all-gather-bytes or "
        "--all-to-all-bytes",
    )
    rows.fill(overlap=0.0, all_reduce_stride=1.0, **{f"{op}_bytes": 0.0 for op in OPS})
    rows.fill(all_reduce_gpus=np.maximum(rows["gpus"] // rows["all_reduce_stride"], 1))
    for op in OPS:
        rows.fill(**{f"{op}_gpus": rows["gpus"]})
        block = rows[f"{op}_gpus"] * (rows["all_reduce_stride"] if op == "all_reduce" else 1)
        rows = rows.refuse(
            rows["gpus"] % block != 0,
            f"--{op.replace('_', '-')}-gpus makes groups that take {{block}} ranks, which does "
            "not divide --gpus {gpus}: use a divisor",
            block=block,
        )
    return rows
