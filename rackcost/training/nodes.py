"""For ``step-time``: how many of the job's nodes each rack holds, in words."""

from __future__ import annotations

from itertools import groupby

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.formulas.arrays import distinct_rows
from rackcost.inputs.labels import Labels
from rackcost.network.placements import IN_ORDER, PACKED, SCATTERED, Placement, domain_nodes
from rackcost.training.columns import StepFacts, StepTime, Where


def with_nodes_in_racks(rows: Rows) -> Rows:
    sizes = (StepFacts.job_nodes, Hardware.nodes_per_domain, StepTime.packed_nodes_per_domain)
    first, place = distinct_rows(rows[Placement.placement].codes, *(rows[size] for size in sizes))
    each = rows.only([Placement.placement, *sizes]).take(first)
    words = [_nodes_in_racks(each.row(at)) for at in range(each.size)]
    return rows.set({Where.nodes_in_racks: Labels(place, words)})


def _nodes_in_racks(row: Row) -> str:
    nodes, label = int(row[StepFacts.job_nodes]), row[Placement.placement]
    named = {
        PACKED: row[StepTime.packed_nodes_per_domain],
        IN_ORDER: row[Hardware.nodes_per_domain],
        SCATTERED: 1,
    }
    sizes = domain_nodes(label) or [int(named[label])]
    if label == PACKED and nodes % sizes[0]:
        return f"up to {sizes[0]}"
    runs = [(len(list(same)), size) for size, same in groupby(sizes)]
    if len(sizes) == 1:
        runs = [(nodes // sizes[0], sizes[0]), (1, nodes % sizes[0])]
    return ", ".join(f"{n} x {size}" if n > 1 else f"{size}" for n, size in runs if n and size)
