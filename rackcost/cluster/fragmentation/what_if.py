"""The expected free slices of a made-up cluster, under a blind or a packing scheduler."""

from __future__ import annotations

import numpy as np

from rackcost.cluster.columns import SLICE, Free, Nodes
from rackcost.cluster.fragmentation.columns import (
    BLIND,
    PACKING,
    SCHEDULER,
    Demand,
    PackedTerms,
    Stranded,
    Terms,
    WhatIf,
)
from rackcost.cluster.readers.job_mixes import SizeBin, find_mix, read_mixes
from rackcost.cluster.snapshot import distinct, with_slice
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas import fragmentation
from rackcost.formulas.arrays import Floats, Ints
from rackcost.formulas.fragmentation import Footprint, Split
from rackcost.inputs.labels import Labels, Value

_DECIMALS = 9  # so that an exact count does not show as 11.999...


def what_if(rows: Rows) -> Rows:
    # These defaults are not declared, because a snapshot has no use for them.
    rows.fill({WhatIf.racks: 128.0, WhatIf.occupancy: 0.8})
    own_table = rows.catalog.user_table("job_mix")
    if rows.blank(WhatIf.job_mix).any():  # `history --save` gives a system and its mix one name
        saved = read_mixes(own_table) if own_table else {}
        usual = rows[Hardware.system].map(lambda n: n if n.lower() in saved else "acme_seren")
        rows.fill({WhatIf.job_mix: usual})
    rows = with_slice(rows, rows[Hardware.nodes_per_domain])
    rows.note(
        "Where the node is the NVLink domain, every free node is a whole slice.",
        rows[Hardware.nodes_per_domain] == 1,
    )
    rows, mixes = rows.look_up(WhatIf.job_mix, lambda name: find_mix(name, own_table))
    if rows.blank(SCHEDULER).all() and not rows.context.from_sheet:
        both = Labels(np.tile([0, 1], rows.size), (BLIND, PACKING))
        rows = rows.take(np.repeat(np.arange(rows.size), 2)).set({SCHEDULER: both})
    nodes, occupancy = rows[WhatIf.racks] * rows[Hardware.nodes_per_domain], rows[WhatIf.occupancy]
    busy, free = np.round(nodes * [occupancy, 1 - occupancy], _DECIMALS)
    rows.set({Nodes.total_nodes: nodes, Nodes.busy_nodes: busy, Nodes.free_nodes: free})
    rows = _with_largest_job(rows, mixes)
    is_blind = rows.fill({SCHEDULER: BLIND})[SCHEDULER].isin(BLIND)
    return rows.branch(is_blind, _blind, lambda packing: _packed(packing, mixes))


def _with_largest_job(rows: Rows, mixes: dict[Value, list[SizeBin]]) -> Rows:
    """Unless the user says what waits, one job of the mix's largest size does."""
    first, place = distinct(rows, (WhatIf.job_mix, Hardware.gpus_per_node))
    mix, gpus = rows[WhatIf.job_mix], rows[Hardware.gpus_per_node]
    each = [_job_nodes(mixes[mix.at(row)], int(gpus[row])).max() for row in first.tolist()]
    largest = np.array(each)[place]
    slices = fragmentation.slices_for(largest, rows[SLICE])
    return rows.set({Terms.largest_job: largest, Demand.wanted_slices: slices})


def _job_nodes(bins: list[SizeBin], gpus_per_node: int) -> Ints:
    """Jobs under a node share nodes."""
    return np.array([-(-b.size // gpus_per_node) if b.in_gpus else b.size for b in bins])


def _blind(rows: Rows) -> Rows:
    first, place = distinct(rows, (Hardware.nodes_per_domain, SLICE))
    per_rack = np.empty((len(Split._fields), rows.size))
    for shape, row in enumerate(first.tolist()):
        sizes, alike = (rows[Hardware.nodes_per_domain][row], rows[SLICE][row]), place == shape
        per_rack[:, alike] = fragmentation.blind_split(
            int(sizes[0]), int(sizes[1]), rows[WhatIf.occupancy][alike]
        )
    if rows.context.explaining:
        rows[Terms.spares_per_rack] = Split(*per_rack).spare_nodes
    return _with_split(rows, Split(*(per_rack * rows[WhatIf.racks])), rounding_nodes=0.0)


def _packed(rows: Rows, mixes: dict[Value, list[SizeBin]]) -> Rows:
    shape = (Hardware.gpus_per_node, Hardware.nodes_per_domain, SLICE)
    first, place = distinct(rows, (WhatIf.job_mix, *shape))
    each = [
        _footprint(mixes[rows[WhatIf.job_mix].at(row)], *(int(rows[size][row]) for size in shape))
        for row in first.tolist()
    ]
    taken, rack_nodes = Footprint(*np.array(each)[place].T), rows[Hardware.nodes_per_domain]
    cluster = (rows[WhatIf.racks], rack_nodes, rows[SLICE], rows[WhatIf.occupancy], taken)
    variance = rows[Nodes.busy_nodes] * taken.variance
    holes = fragmentation.churn_slices(variance, rack_nodes)
    packed, fresh = (fragmentation.packed_split(*cluster, lost) for lost in (holes, 0.0))
    full = 1 / (rack_nodes * (taken.segment_racks + taken.shared_racks))
    rows.note(
        "The job mix has jobs that are larger than the cluster: give one of your own.",
        rows[Terms.largest_job] > rows[Nodes.total_nodes],
    )
    rows.note(
        "In some rows packing cannot reach the occupancy, because the jobs do not fill the racks: "
        "no slice is free there, and jobs queue.",
        rows[WhatIf.occupancy] > full * (1 + 1e-9),
    )
    if rows.context.explaining:
        rows.set({Terms.variance: variance, Terms.churn_slices: holes, Terms.full_occupancy: full})
        rows.store(PackedTerms, packed)
    return _with_split(rows, packed.split, fresh.split.stranded_nodes)


def _footprint(
    bins: list[SizeBin], gpus_per_node: int, rack_nodes: int, slice_nodes: int
) -> Footprint:
    nodes, shares = _job_nodes(bins, gpus_per_node), np.array([each.share for each in bins])
    return fragmentation.footprint(nodes, shares, rack_nodes, slice_nodes)


def _with_split(rows: Rows, split: Split, rounding_nodes: Floats | float) -> Rows:
    counts = zip((*Free, Stranded.rounding_nodes), (*split, rounding_nodes), strict=True)
    return rows.set({column: np.round(values, _DECIMALS) for column, values in counts})
