"""``spares`` where the NVLink domain is one node: one pool of spares for the whole cluster."""

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas import pool
from rackcost.formulas.arrays import DAYS_PER_YEAR, Floats, or_else
from rackcost.formulas.fleet import MOST_RACKS
from rackcost.reliability.columns import Rates
from rackcost.reliability.rates import down_law, field_unavailabilities
from rackcost.reliability.spares.columns import Capacity, Fleet, Sizing, Spares, SpareTerms


def size_pool(rows: Rows) -> Rows:
    """Spares on top of ``need_gpus``, or else out of the ``racks`` nodes that are owned."""
    rows = rows.branch(rows.blank(Fleet.need_gpus), _hold_back, _buy)
    rows[Capacity.recommended] = rows[Sizing.recommended_slice] = 1
    return rows.fill({Fleet.slice: 1.0})


def with_nodes_needed(rows: Rows, gpus: Floats) -> Rows:
    """Set working_nodes, and racks_needed: those nodes with their pool."""
    rows[Sizing.working_nodes] = np.ceil(gpus / rows[Hardware.gpus_per_node])
    rows[Capacity.racks_needed] = nodes_needed(rows, rows[Rates.unavailability])
    return rows.refuse(
        rows.blank(Capacity.racks_needed),
        "keeping {working_nodes} nodes up takes over {most:,.0f} at an unavailability of "
        "{unavailability:.3g} and a --correlation of {correlation}: ask for fewer GPUs or a lower "
        "--availability, or shorten repairs",
        most=MOST_RACKS,
    )


def with_pool_shares(rows: Rows, nodes: Floats) -> Rows:
    """Split ``nodes`` into usable_fraction, idle_fraction and down_fraction."""
    unavailability = rows[Rates.unavailability]
    outcome = pool.pool_outcome(nodes, rows[Sizing.working_nodes], *down_law(rows))
    usable = np.minimum(outcome.usable_nodes / nodes, 1)
    rows[SpareTerms.up_fraction] = 1 - unavailability
    rows[Capacity.spares] = np.maximum(nodes - rows[Sizing.working_nodes], 0)
    rows[Capacity.usable_fraction] = usable
    rows[SpareTerms.idle_fraction] = np.maximum(1 - unavailability - usable, 0)
    rows[SpareTerms.down_fraction] = unavailability
    rows[Capacity.p_out_of_spares] = rows[Capacity.p_no_slice] = outcome.p_short
    rows[Capacity.shortfalls_per_year] = (
        outcome.shortfalls_per_mtbf / rows[Rates.mtbf_days] * DAYS_PER_YEAR
    )
    return rows


def _hold_back(rows: Rows) -> Rows:
    nodes, law = rows[Fleet.racks], down_law(rows)
    rows[Sizing.working_nodes] = nodes - pool.spares_needed(nodes, *law, rows[Spares.availability])
    rows = rows.refuse(
        rows[Sizing.working_nodes] == 0,
        "--racks {racks} counts nodes on {system}, and so few cannot keep even one up for "
        "--availability {availability} of the time: give more, or give --need-gpus",
    )
    return with_pool_shares(rows, rows[Fleet.racks])


def _buy(rows: Rows) -> Rows:
    rows = with_nodes_needed(rows, rows[Fleet.need_gpus])
    worst, best = (nodes_needed(rows, share) for share in field_unavailabilities(rows))
    needed = rows[Capacity.racks_needed]
    shortfalls = with_pool_shares(rows, needed)[Capacity.shortfalls_per_year]
    if not rows.blank(Fleet.racks).all():
        with_pool_shares(rows, or_else(rows[Fleet.racks], needed))
    rows[Capacity.racks_needed_low], rows[Capacity.racks_needed_high] = best, worst
    return rows.set({Capacity.shortfalls_per_year: shortfalls})


def nodes_needed(rows: Rows, unavailability: Floats) -> Floats:
    law = (unavailability, rows[Rates.correlation])
    return pool.nodes_needed(rows[Sizing.working_nodes], *law, rows[Spares.availability])
