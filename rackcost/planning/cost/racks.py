"""For ``cost``: what is paid for beside the job, in a shared fleet or on racks of its own."""

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import fleet, pool
from rackcost.formulas.arrays import Floats
from rackcost.formulas.fleet import MOST_RACKS
from rackcost.network.placements import SCATTERED
from rackcost.reliability.spares.columns import Fleet, has_pool
from rackcost.reliability.spares.racks import rack_of

_HARDLY_EVER = 1e-6

OWN_RACKS = Fleet.racks.replace(
    help="Racks that are paid for, with this job alone on them. It waits when too few slices are "
    "whole. Where the NVLink domain is one node, nodes.",
    why_default="the job pays for its share of a fleet that other jobs fill",
)


def in_shared_fleet(rows: Rows) -> Rows:
    """Each GPU that the job holds brings its share of the fleet's idle and broken ones."""
    rack_gpus = rows["nodes_per_domain"] * rows["gpus_per_node"]
    rows = rows.refuse(
        rows["held_gpus"] > MOST_RACKS * rack_gpus * rows["usable_fraction"],
        "slices of {slice} nodes are hardly ever whole at an unavailability of "
        "{unavailability:.3g}: use a smaller --slice, or shorter repairs",
    )
    return rows.set(
        running_share=1.0,
        idle_per_held=rows["idle_fraction"] / rows["usable_fraction"],
        down_per_held=rows["down_fraction"] / rows["usable_fraction"],
    )


def in_own_racks(rows: Rows) -> Rows:
    """Every GPU that the job does not hold is idle or broken."""
    rows = rows.set(paid_gpus=rows["racks"] * rows["nodes_per_domain"] * rows["gpus_per_node"])
    rows = rows.refuse(
        rows["gpus"] > rows["paid_gpus"],
        "--gpus {gpus} is more than the {paid_gpus} in --racks {racks}: use more racks",
    )
    rows.note(
        "A scattered job takes a rack for each node, which is more than --racks has: its tax is "
        "an upper bound.",
        rows.labels("placement").isin(SCATTERED)
        & (rows["gpus"] > rows["racks"] * rows["gpus_per_node"]),
    )
    slices = rows["held_gpus"] / (rows["slice"] * rows["gpus_per_node"])
    rows = rows.set(slices=slices, running_share=running_share(rows, slices))
    rows = rows.refuse(
        rows["running_share"] < _HARDLY_EVER,
        "--gpus {gpus} takes {slices} slices of {slice} nodes, which --racks {racks} hardly ever "
        "holds: use more racks, fewer GPUs or a smaller slice",
    )
    beside = rows["paid_gpus"] - rows["held_gpus"]
    down_share = np.where(has_pool(rows), rows["unavailability"], rows["down_fraction"])
    down = np.minimum(rows["paid_gpus"] * down_share, beside)
    return rows.set(
        idle_per_held=(beside - down) / rows["held_gpus"], down_per_held=down / rows["held_gpus"]
    )


def running_share(rows: Rows, slices: Floats) -> Floats:
    """Share of the time in which ``racks`` hold this many whole slices."""
    share = np.zeros(rows.size)
    possible = slices <= rows["racks"] * (rows["nodes_per_domain"] // rows["slice"])
    pools, racks = (np.flatnonzero(possible & side) for side in (has_pool(rows), ~has_pool(rows)))
    if len(pools):
        law = (rows[name][pools] for name in ("unavailability", "correlation"))
        share[pools] = 1 - pool.pool_outcome(rows["racks"][pools], slices[pools], *law).p_short
    if len(racks):
        rack = rack_of(rows.take(racks))
        share[racks] = fleet.p_enough_slices(rack, rows["racks"][racks], slices[racks])
    return share


def productive_slices(rows: Rows) -> Floats:
    """The job size, in slices, that gets the most out of ``racks``. A pool keeps its spares."""
    slices = fleet.most_productive_slices(rack_of(rows), rows["racks"])
    pools = np.flatnonzero(has_pool(rows))
    if len(pools):
        names = ("racks", "unavailability", "correlation", "availability")
        spares = pool.spares_needed(*(rows[name][pools] for name in names))
        slices[pools] = np.maximum(rows["racks"][pools] - spares, 1)
    return slices
