"""What is paid for beside the job, in a shared fleet or on racks of its own."""

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas import fleet, ledger, pool
from rackcost.formulas.arrays import Floats
from rackcost.network.placements import SCATTERED, Placement
from rackcost.planning.columns import Breakdown, Cost, Job, LedgerTerms
from rackcost.reliability.columns import Rates
from rackcost.reliability.spares.columns import Capacity, Sizing, Spares, SpareTerms, has_pool
from rackcost.reliability.spares.pool import with_nodes_needed
from rackcost.reliability.spares.racks import rack_of, with_rack_shares
from rackcost.training.columns import GPUS

_HARDLY_EVER = 1e-6


def rack_gpus(rows: Rows) -> Floats:
    return rows[Hardware.nodes_per_domain] * rows[Hardware.gpus_per_node]


def slice_gpus(rows: Rows) -> Floats:
    return rows[Job.slice] * rows[Hardware.gpus_per_node]


def job_nodes(rows: Rows) -> Floats:
    return np.ceil(rows[GPUS] / rows[Hardware.gpus_per_node])


def with_gpus_beside(rows: Rows) -> Rows:
    """Set the GPUs that the job holds, the idle and broken ones beside each, and running_share."""
    rows = rows.branch(has_pool(rows), _with_pool, with_rack_shares)
    rows[LedgerTerms.held_gpus] = held = ledger.held_gpus(rows[GPUS], slice_gpus(rows))
    rows[Breakdown.rounded_up_gpus] = held - rows[GPUS]
    return rows.branch(rows.blank(Job.racks), _in_shared_fleet, _in_own_racks)


def _with_pool(rows: Rows) -> Rows:
    """The job and its own pool are all that is paid for, so the job counts as wholly usable."""
    rows = with_nodes_needed(rows, rows[GPUS])
    working, needed = rows[Sizing.working_nodes], rows[Capacity.racks_needed]
    rows[Breakdown.pool_nodes] = np.where(rows.blank(Job.racks), needed - working, np.nan)
    rows[Cost.usable_fraction] = usable = working / needed
    rows[SpareTerms.down_fraction] = down = np.minimum(rows[Rates.unavailability], 1 - usable)
    rows[SpareTerms.idle_fraction] = 1 - usable - down
    return rows


def _in_shared_fleet(rows: Rows) -> Rows:
    """Each GPU that the job holds brings its share of the fleet's idle and broken ones."""
    most_gpus = fleet.MOST_RACKS * rack_gpus(rows) * rows[Cost.usable_fraction]
    rows = rows.refuse(
        rows[LedgerTerms.held_gpus] > most_gpus,
        "slices of {slice} nodes are hardly ever whole at an unavailability of "
        "{unavailability:.3g}: use a smaller --slice, or shorter repairs",
    )
    rows[LedgerTerms.idle_per_held] = rows[SpareTerms.idle_fraction] / rows[Cost.usable_fraction]
    rows[LedgerTerms.down_per_held] = rows[SpareTerms.down_fraction] / rows[Cost.usable_fraction]
    return rows.set({Cost.running_share: 1.0})


def _in_own_racks(rows: Rows) -> Rows:
    """Every GPU that the job does not hold is idle or broken."""
    rows[LedgerTerms.paid_gpus] = rows[Job.racks] * rack_gpus(rows)
    rows = rows.refuse(
        rows[GPUS] > rows[LedgerTerms.paid_gpus],
        "--gpus {gpus} is more than the {paid_gpus} in --racks {racks}: use more racks",
    )
    rows.note(
        "A scattered job takes a rack for each node, which is more than --racks has: its tax is "
        "an upper bound.",
        rows[Placement.placement].isin(SCATTERED) & (job_nodes(rows) > rows[Job.racks]),
    )
    slices = rows[LedgerTerms.held_gpus] / slice_gpus(rows)
    rows[Cost.running_share] = running_share(rows, slices)
    rows = rows.refuse(
        rows[Cost.running_share] < _HARDLY_EVER,
        "--gpus {gpus} takes {slices} slices of {slice} nodes, which --racks {racks} hardly ever "
        "holds: use more racks, fewer GPUs or a smaller slice",
        slices=slices,
    )
    paid, held = rows[LedgerTerms.paid_gpus], rows[LedgerTerms.held_gpus]
    share = np.where(has_pool(rows), rows[Rates.unavailability], rows[SpareTerms.down_fraction])
    down = np.minimum(paid * share, paid - held)
    rows[LedgerTerms.idle_per_held] = (paid - held - down) / held
    rows[LedgerTerms.down_per_held] = down / held
    return rows


def running_share(rows: Rows, slices: Floats) -> Floats:
    """Share of the time in which ``racks`` hold this many whole slices."""
    share, racks = np.zeros(rows.size), rows[Job.racks]
    possible = slices <= racks * (rows[Hardware.nodes_per_domain] // rows[Job.slice])
    if (at := possible & has_pool(rows)).any():
        law = (rows[Rates.unavailability][at], rows[Rates.correlation][at])
        share[at] = 1 - pool.pool_outcome(racks[at], slices[at], *law).p_short
    if (at := possible & ~has_pool(rows)).any():
        share[at] = fleet.p_enough_slices(rack_of(rows.take(at)), racks[at], slices[at])
    return share


def productive_slices(rows: Rows) -> Floats:
    """The job size, in slices, that gets the most out of ``racks``. A pool keeps its spares."""
    slices = fleet.most_productive_slices(rack_of(rows), rows[Job.racks])
    if (at := has_pool(rows)).any():
        inputs = (Job.racks, Rates.unavailability, Rates.correlation, Spares.availability)
        spares = pool.spares_needed(*(rows[option][at] for option in inputs))
        slices[at] = np.maximum(rows[Job.racks][at] - spares, 1)
    return slices
