"""For ``step-time``: how many of the job's nodes each rack holds, in words."""

from __future__ import annotations

from itertools import groupby, starmap

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import distinct_rows
from rackcost.inputs.labels import Labels
from rackcost.network.placements import IN_ORDER, PACKED, SCATTERED, Placement, domain_nodes, whole
from rackcost.training.columns import StepFacts, StepTime, Where


def with_nodes_in_racks(rows: Rows) -> Rows:
    columns = (StepFacts.job_nodes, Hardware.nodes_per_domain, StepTime.packed_nodes_per_domain)
    labels, sizes = rows[Placement.placement], [rows[column] for column in columns]
    first, place = distinct_rows(labels.codes, *sizes)
    counts = (whole(size[first]).tolist() for size in sizes)
    each = zip(labels[first].tolist(), *counts, strict=True)
    return rows.set({Where.nodes_in_racks: Labels(place, list(starmap(_nodes_in_racks, each)))})


def _nodes_in_racks(label: str, nodes: int, rack_nodes: int, packed_nodes: int) -> str:
    if label == PACKED and nodes % packed_nodes:
        return f"up to {packed_nodes}"
    named = {PACKED: packed_nodes, IN_ORDER: rack_nodes, SCATTERED: 1}
    sizes = domain_nodes(label) or [named[label]]
    runs = [(len(list(same)), size) for size, same in groupby(sizes)]
    if len(sizes) == 1:
        runs = [(nodes // sizes[0], sizes[0]), (1, nodes % sizes[0])]
    return ", ".join(f"{n} x {size}" if n > 1 else f"{size}" for n, size in runs if n and size)
