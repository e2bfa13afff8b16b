"""Usable capacity for each slice of a rack, and the racks to buy."""

import numpy as np

from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import Rows
from rackcost.formulas.dollars import usd_per_day
from rackcost.reliability.columns import Rates
from rackcost.reliability.rates import with_field_range, with_repairs
from rackcost.reliability.spares import pool as spares_pool
from rackcost.reliability.spares import racks as spares_racks
from rackcost.reliability.spares.columns import (
    Capacity,
    Fleet,
    Spares,
    SpareTerms,
    has_pool,
)

_POOL_NODES = 128  # one node, the default for racks, would make no pool
_RACK_REPAIR_DAYS = 1.0


def with_spare_inputs(rows: Rows) -> Rows:
    """After ``with_system``: resolve and check ``SPARE_OPTIONS`` and ``slice``."""
    rows = forget_filled(with_repairs(rows), Rates.rack_repair_days)
    faults_off = rows.blank(Rates.rack_mtbf_days)
    rows.note(
        "--rack-repair-days has no effect without --rack-mtbf-days.",
        faults_off & ~rows.blank(Rates.rack_repair_days),
    )
    rows.note(
        "--rack-mtbf-days has no effect where the NVLink domain is one node.",
        ~faults_off & has_pool(rows),
    )
    fill_and_list(rows, {Rates.rack_repair_days: np.where(faults_off, np.nan, _RACK_REPAIR_DAYS)})
    rows = rows.refuse(
        has_pool(rows) & (rows[Fleet.slice] > 1),
        "--slice {slice} does not apply to {system}, whose NVLink domain is one node: leave it out",
    )
    rows = rows.refuse(
        rows[Fleet.slice] > rows[Hardware.nodes_per_domain],
        "--slice {slice} is more than the {nodes_per_domain} nodes in a rack of {system}: "
        "give 1 to {nodes_per_domain}, in nodes",
    )
    return rows.branch(has_pool(rows), lambda pools: pools, spares_racks.check_groups)


def with_capacity(rows: Rows) -> Rows:
    """After ``with_spare_inputs``, for rows with a recommended_slice: a row for each slice."""
    usual_racks = np.where(has_pool(rows), _POOL_NODES, 1.0)
    fill_and_list(rows, {Fleet.racks: np.where(rows.blank(Fleet.need_gpus), usual_racks, np.nan)})
    rows = rows.branch(has_pool(rows), spares_pool.size_pool, spares_racks.compare_slices)
    rack_usd = usd_per_day(
        rows[Hardware.nodes_per_domain] * rows[Hardware.gpus_per_node],
        rows[Priced.usd_per_gpu_hour],
    )
    needed = rows.get(Capacity.racks_needed)
    racks = np.where(rows.blank(Fleet.racks), needed, rows[Fleet.racks])
    idle_usd = racks * rack_usd * rows[SpareTerms.idle_fraction]
    rows[SpareTerms.paid_racks] = racks
    rows[Capacity.usable_nodes] = (
        racks * rows[Hardware.nodes_per_domain] * rows[Capacity.usable_fraction]
    )
    rows[Capacity.idle_usd_per_day] = idle_usd
    rows[Capacity.backfill_usd_per_day] = idle_usd * rows[Spares.backfill]
    rows[Capacity.down_usd_per_day] = racks * rack_usd * rows[SpareTerms.down_fraction]
    rows[Capacity.needed_usd_per_day] = needed * rack_usd
    return with_field_range(rows)
