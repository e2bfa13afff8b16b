"""``spares`` where a rack is one NVLink domain: every slice of it."""

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas import failures, fleet, spares
from rackcost.formulas.arrays import DAYS_PER_YEAR, Floats, ragged_range, take
from rackcost.formulas.batches import in_batches
from rackcost.formulas.fleet import MOST_RACKS, Rack
from rackcost.reliability.columns import Rates
from rackcost.reliability.rates import down_law, field_unavailabilities, rack_faults_per_day
from rackcost.reliability.spares.columns import (
    Capacity,
    Fleet,
    RackTerms,
    Sizing,
    Spares,
    SpareTerms,
)


def check_groups(rows: Rows) -> Rows:
    """Refuse groups that no slice can hold. The default shrinks to a node instead."""
    too_large = group_nodes(rows) > rows[Hardware.nodes_per_domain]
    node_gpus = rows[Hardware.gpus_per_node]
    shrinks = too_large & ~rows.given(Spares.group_gpus)
    rows[Spares.group_gpus] = np.where(shrinks, node_gpus, rows[Spares.group_gpus])
    return rows.refuse(
        too_large & ~shrinks,
        "no slice of {system} holds whole groups of --group-gpus {group_gpus}: "
        "give a multiple of {gpus_per_node}, up to {rack_gpus}",
        rack_gpus=node_gpus * rows[Hardware.nodes_per_domain],
    )


def group_nodes(rows: Rows) -> Floats:
    """The smallest slice that holds whole groups; the others are its multiples."""
    group, node = rows[Spares.group_gpus], rows[Hardware.gpus_per_node]
    return np.asarray(group / np.gcd(group.astype(np.intp), node.astype(np.intp)))


def with_rack_shares(rows: Rows) -> Rows:
    """Split the nodes into usable_fraction, idle_fraction and down_fraction, for ``slice``."""
    rack = rack_of(rows)
    usable = _usable(rack)
    up = rack.up_share * (1 - rack.unavailability)
    rows[SpareTerms.rack_up_fraction] = rack.up_share
    rows[SpareTerms.up_fraction] = up
    rows[Capacity.spares] = rack.nodes % rack.slice_nodes
    rows[Capacity.usable_fraction] = usable
    rows[SpareTerms.idle_fraction] = np.where(rack.slice_nodes > 1, np.maximum(up - usable, 0), 0)
    rows[SpareTerms.down_fraction] = rack.up_share * rack.unavailability + (1 - rack.up_share)
    return rows


def rack_of(rows: Rows) -> Rack:
    down = failures.unavailability_of(rows[Rates.rack_mtbf_days], rows[Rates.rack_repair_days])
    up_share = np.where(rows[Hardware.nodes_per_domain] > 1, 1 - np.nan_to_num(down), 1)
    return Rack(rows[Hardware.nodes_per_domain], rows[Fleet.slice], *down_law(rows), up_share)


def compare_slices(rows: Rows) -> Rows:
    """A row for each slice, largest first, unless the scenario names one."""
    rows[SpareTerms.group_nodes] = group_nodes(rows)
    sizes = np.where(rows.blank(Fleet.slice), rows[Hardware.nodes_per_domain], 1).astype(np.intp)
    scenario, place = ragged_range(sizes)
    rows = rows.take(scenario)
    rows = with_rack_shares(rows.fill({Fleet.slice: rows[Hardware.nodes_per_domain] - place}))
    rows[Capacity.holds_groups] = rows[Fleet.slice] % rows[SpareTerms.group_nodes] == 0
    rows[Capacity.recommended] = rows[Fleet.slice] == rows[Sizing.recommended_slice]
    rows = _with_running_out(_with_gains(rows))
    if rows.context.explaining:
        _keep_terms(rows)
    return _with_racks_needed(rows) if not rows.blank(Fleet.need_gpus).all() else rows


def _keep_terms(rows: Rows) -> None:
    rack = rack_of(rows)

    def terms(_: int, nodes: Floats, size: Floats, down: Floats, rho: Floats) -> list[Floats]:
        chances = spares.down_distribution(nodes, down, rho)
        first = np.pad(chances, ((0, 0), (0, 2))).T[:4]  # a rack may have only two nodes
        return [spares.mean_slices(chances, nodes, size), *first]

    rows.set(dict(zip(RackTerms, in_batches(terms, rack.nodes + 1, *rack[:4]), strict=True)))


def _usable(rack: Rack) -> Floats:
    (usable,) = in_batches(lambda _, *at: [spares.usable_fraction(*at)], rack.nodes + 1, *rack[:4])
    return usable * rack.up_share


def _with_gains(rows: Rows) -> Rows:
    rack = rack_of(rows)
    usable, whole = rows[Capacity.usable_fraction], _usable(rack._replace(slice_nodes=rack.nodes))
    backfill, up = rows[Spares.backfill], 1 - rows[SpareTerms.down_fraction]
    (break_even,) = in_batches(
        lambda _, *at: [spares.break_even_unavailability(*at)],
        rack.nodes + 1,
        *(rack.nodes, rack.slice_nodes, rack.correlation),
    )
    rows[SpareTerms.full_rack_fraction] = whole
    rows[Capacity.gain_vs_full_rack] = usable / whole - 1
    rows[Capacity.gain_with_backfill] = (
        (1 - backfill) * (usable - whole) / (whole + backfill * (up - whole))
    )
    rows[Capacity.break_even_repair_days] = failures.repair_time(rows[Rates.mtbf_days], break_even)
    return rows


def _with_running_out(rows: Rows) -> Rows:
    rack = rack_of(rows)
    rates = (rows[Rates.mtbf_days], rows[Rates.repair_days], rack_faults_per_day(rows))
    p_short, short_days, p_none, none_days = in_batches(_running_out, rack.nodes + 1, *rates, *rack)
    rows[Capacity.p_out_of_spares] = p_short
    rows[Capacity.days_to_out_of_spares] = short_days
    rows[Capacity.p_no_slice] = p_none
    rows[Capacity.days_to_no_slice] = none_days
    return rows


def _running_out(
    states: int, mtbf_days: Floats, repair_days: Floats, faults_per_day: Floats, *columns: Floats
) -> list[Floats]:
    """The chance of, and days to, more nodes down than the spares; then than one slice allows."""
    rack = Rack(*columns)
    law = (rack.nodes, rack.unavailability, rack.correlation)
    chances = spares.down_distribution(*law)
    failures_per_day = spares.failures_per_mtbf(*law, states) / spares.per_state(mtbf_days)
    answers = []
    for most_down in (rack.nodes % rack.slice_nodes, rack.nodes - rack.slice_nodes):
        answers += [
            rack.up_share * spares.p_more_down(chances, most_down) + (1 - rack.up_share),
            spares.days_to_more_down(most_down, failures_per_day, repair_days, faults_per_day),
        ]
    return answers


def _with_racks_needed(rows: Rows) -> Rows:
    slices = np.ceil(rows[Fleet.need_gpus] / (rows[Fleet.slice] * rows[Hardware.gpus_per_node]))
    rows[Sizing.slices_needed], asked = slices, ~np.isnan(slices)
    columns = (Capacity.racks_needed, Capacity.racks_needed_high, Capacity.racks_needed_low)
    shares = (rows[Rates.unavailability], *field_unavailabilities(rows))
    for column, share in zip(columns, shares, strict=True):
        rack, needed = rack_of(rows)._replace(unavailability=share), np.full(rows.size, np.nan)
        needed[asked] = fleet.racks_needed(
            take(rack, asked), slices[asked], rows[Spares.availability][asked]
        )
        rows[column] = needed
    rows = rows.refuse(
        asked & rows.blank(Capacity.racks_needed),
        "--need-gpus {need_gpus} in slices of {slice} takes over {most:,.0f} racks at an "
        "unavailability of {unavailability:.3g}: use a smaller slice, or shorter repairs",
        most=MOST_RACKS,
    )
    asked, per_day = ~rows.blank(Fleet.need_gpus), np.full(rows.size, np.nan)
    if (part := rows.take(asked)).size:
        need = (part[Capacity.racks_needed], part[Sizing.slices_needed])
        rates = (part[Rates.mtbf_days], rack_faults_per_day(part))
        per_day[asked] = fleet.shortfalls_per_day(rack_of(part), *need, *rates)
    return rows.set({Capacity.shortfalls_per_year: per_day * DAYS_PER_YEAR})
