"""``spares`` where the NVLink domain is one node: one pool of spares for the whole cluster."""

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import pool
from rackcost.formulas.arrays import DAYS_PER_YEAR, Floats
from rackcost.formulas.fleet import MOST_RACKS
from rackcost.reliability.rates import field_unavailabilities


def size_pool(rows: Rows) -> Rows:
    """Spares on top of ``need_gpus``, or else out of the ``racks`` nodes that are owned."""
    rows = rows.branch(rows.blank("need_gpus"), _hold_back, _buy)
    return rows.fill(slice=1.0).set(recommended=True, recommended_slice=1)


def with_nodes_needed(rows: Rows, gpus: Floats) -> Rows:
    """Set working_nodes, and racks_needed: those nodes with their pool."""
    rows.set(working_nodes=np.ceil(gpus / rows["gpus_per_node"]))
    rows.set(racks_needed=_nodes_needed(rows, rows["unavailability"]))
    return rows.refuse(
        rows.blank("racks_needed"),
        "keeping {working_nodes} nodes up takes over {most:,.0f} at an unavailability of "
        "{unavailability:.3g} and a --correlation of {correlation}: ask for fewer GPUs or a lower "
        "--availability, or shorten repairs",
        most=MOST_RACKS,
    )


def with_pool_shares(rows: Rows, nodes: Floats) -> Rows:
    """Split ``nodes`` into usable_fraction, idle_fraction and down_fraction."""
    unavailability = rows["unavailability"]
    outcome = pool.pool_outcome(nodes, rows["working_nodes"], unavailability, rows["correlation"])
    usable = np.minimum(outcome.usable_nodes / nodes, 1)
    return rows.set(
        spares=np.maximum(nodes - rows["working_nodes"], 0),
        usable_fraction=usable,
        idle_fraction=np.maximum(1 - unavailability - usable, 0),
        down_fraction=unavailability,
        p_out_of_spares=outcome.p_short,
        p_no_slice=outcome.p_short,
        shortfalls_per_year=outcome.shortfalls_per_mtbf / rows["mtbf_days"] * DAYS_PER_YEAR,
    )


def _hold_back(rows: Rows) -> Rows:
    nodes = rows["racks"]
    law = (rows["unavailability"], rows["correlation"])
    rows.set(working_nodes=nodes - pool.spares_needed(nodes, *law, rows["availability"]))
    rows = rows.refuse(
        rows["working_nodes"] == 0,
        "--racks {racks} counts nodes on {system}, and so few cannot keep even one up for "
        "--availability {availability} of the time: give more, or give --need-gpus",
    )
    return with_pool_shares(rows, rows["racks"])


def _buy(rows: Rows) -> Rows:
    rows = with_nodes_needed(rows, rows["need_gpus"])
    worst, best = (_nodes_needed(rows, share) for share in field_unavailabilities(rows))
    shortfalls = with_pool_shares(rows, rows["racks_needed"])["shortfalls_per_year"]
    if not rows.blank("racks").all():
        with_pool_shares(rows, np.where(rows.blank("racks"), rows["racks_needed"], rows["racks"]))
    return rows.set(racks_needed_low=best, racks_needed_high=worst, shortfalls_per_year=shortfalls)


def _nodes_needed(rows: Rows, unavailability: Floats) -> Floats:
    return pool.nodes_needed(
        rows["working_nodes"], unavailability, rows["correlation"], rows["availability"]
    )
