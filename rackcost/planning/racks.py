"""What is paid for beside the job, in a shared fleet or on racks of its own."""

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas import elastic, fleet, ledger, pool
from rackcost.formulas.arrays import Bools, Floats, put, take
from rackcost.formulas.checkpoints import TimeShares
from rackcost.network.placements import SCATTERED, Placement, whole
from rackcost.planning.columns import Breakdown, Cost, Job, LedgerTerms, Scheduling
from rackcost.reliability.checkpoint.columns import Goodput, GoodputTerms, Losses, Saves
from rackcost.reliability.columns import Rates
from rackcost.reliability.rates import down_law
from rackcost.reliability.spares.columns import Capacity, Spares, SpareTerms
from rackcost.reliability.spares.pool import with_nodes_needed
from rackcost.reliability.spares.racks import rack_of, with_rack_shares
from rackcost.training.columns import GPUS, Parallel

_HARDLY_EVER = 1e-6
_TIME_SHARES = (Goodput.goodput, Losses.checkpoint_share, Losses.rework_share, Losses.restart_share)


def rack_gpus(rows: Rows) -> Floats:
    return rows[Hardware.nodes_per_domain] * rows[Hardware.gpus_per_node]


def slice_gpus(rows: Rows) -> Floats:
    return rows[Job.slice] * rows[Hardware.gpus_per_node]


def job_nodes(rows: Rows) -> Floats:
    return np.ceil(rows[GPUS] / rows[Hardware.gpus_per_node])


def is_elastic(rows: Rows) -> Bools:
    """In a shared fleet a job never waits for a repair, so it has no need to shrink."""
    return np.asarray((rows[Scheduling.elastic] == 1) & ~rows.blank(Job.racks))


def with_gpus_beside(rows: Rows) -> Rows:
    """Set the GPUs that the job holds, and the idle and broken ones beside each."""
    rows = with_rack_shares(rows)
    rows[LedgerTerms.held_gpus] = held = ledger.held_gpus(rows[GPUS], slice_gpus(rows))
    rows[Breakdown.rounded_up_gpus] = held - rows[GPUS]
    return rows.branch(rows.blank(Job.racks), _in_shared_fleet, _in_own_racks)


def _in_shared_fleet(rows: Rows) -> Rows:
    """Each GPU that the job holds brings its share of the fleet's idle and broken ones."""
    rows = rows.branch(rows.get(LedgerTerms.own_pool) == 1, _with_pool_shares, lambda same: same)
    most_gpus = fleet.MOST_RACKS * rack_gpus(rows) * rows[Cost.usable_fraction]
    rows = rows.refuse(
        rows[LedgerTerms.held_gpus] > most_gpus,
        "slices of {slice} nodes are hardly ever whole at an unavailability of "
        "{unavailability:.3g}: use a smaller --slice, or shorter repairs",
    )
    rows[LedgerTerms.idle_per_held] = rows[SpareTerms.idle_fraction] / rows[Cost.usable_fraction]
    rows[LedgerTerms.down_per_held] = rows[SpareTerms.down_fraction] / rows[Cost.usable_fraction]
    return rows


def _with_pool_shares(rows: Rows) -> Rows:
    """The job and its pool are all that is paid for, so the job counts as wholly usable."""
    rows = with_nodes_needed(rows, rows[GPUS])
    rows[Cost.usable_fraction] = usable = job_nodes(rows) / rows[Capacity.racks_needed]
    rows[SpareTerms.down_fraction] = down = np.minimum(rows[Rates.unavailability], 1 - usable)
    return rows.set({SpareTerms.idle_fraction: 1 - usable - down})


def most_slices(rows: Rows) -> Floats:
    """The largest job that ``racks`` could hold, beside its own pool if it has one."""
    most = rows[Job.racks] * (rows[Hardware.nodes_per_domain] // rows[Job.slice])
    if (own := (rows.get(LedgerTerms.own_pool) == 1) & ~rows.blank(Job.racks)).any():
        inputs = (most, *down_law(rows), rows[Spares.availability])
        most[own] = np.maximum(most[own] - pool.spares_needed(*(each[own] for each in inputs)), 1)
    return np.asarray(most)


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
    paid, held = rows[LedgerTerms.paid_gpus], rows[LedgerTerms.held_gpus]
    down = np.clip(paid - held, 0, paid * rows[SpareTerms.down_fraction])
    rows[LedgerTerms.idle_per_held] = (paid - held - down) / held
    rows[LedgerTerms.down_per_held] = down / held
    return rows


def with_running_share(rows: Rows) -> Rows:
    """After ``with_goodput``: how much of the job runs, on racks that lack nodes at times."""
    slices, racks = rows[LedgerTerms.held_gpus] / slice_gpus(rows), rows[Job.racks]
    share = np.where(np.isnan(racks), 1.0, 0.0)
    possible = slices <= racks * (rows[Hardware.nodes_per_domain] // rows[Job.slice])
    if (at := possible & ~is_elastic(rows)).any():
        share[at] = fleet.p_enough_slices(take(rack_of(rows), at), racks[at], slices[at])
    if len(shrinks := np.flatnonzero(possible & is_elastic(rows))):
        kept, share[shrinks] = _when_elastic(rows.take(shrinks), slices[shrinks])
        useful, checkpoint, rework = (part / share[shrinks] for part in kept[:3])
        restart = np.maximum(1 - useful - checkpoint - rework, 0)
        running = TimeShares(useful, checkpoint, rework, restart)
        rows.set(dict(zip(_TIME_SHARES, put(time_shares(rows), shrinks, running), strict=True)))
    return rows.set({Cost.running_share: share}).refuse(
        share < _HARDLY_EVER,
        "--gpus {gpus} takes {slices} slices of {slice} nodes, which --racks {racks} hardly ever "
        "holds: use more racks, fewer GPUs or a smaller slice",
        slices=slices,
    )


def time_shares(rows: Rows) -> TimeShares:
    """Of the time in which the job runs."""
    return TimeShares(*(rows[share] for share in _TIME_SHARES))


def _when_elastic(rows: Rows, slices: Floats) -> tuple[TimeShares, Floats]:
    """The job drops whole replicas, in whole slices. Without a layout a replica is one slice."""
    degrees = (Parallel.tp, Parallel.cp, Parallel.pp, Parallel.ep, Parallel.etp)
    tp, cp, pp, ep, etp = (whole(np.fmax(rows[degree], 1)) for degree in degrees)
    replica = np.lcm(np.lcm(tp * cp, ep * etp) * pp, whole(slice_gpus(rows))) / slice_gpus(rows)
    law = elastic.running_sizes(rack_of(rows), rows[Job.racks], slices, np.minimum(replica, slices))
    times = (GoodputTerms.used_interval_s, GoodputTerms.stall_s, GoodputTerms.lag_s)
    times += (Saves.restart_s, Saves.wait_s)  # type: ignore[assignment]
    return elastic.kept_shares(*law, rows[Goodput.job_mtbf_s], *(rows[time] for time in times))


def productive_slices(rows: Rows) -> Floats:
    """The size, in slices, of the rigid job that gets the most out of ``racks``."""
    best = fleet.most_productive_slices(rack_of(rows), rows[Job.racks])
    return np.minimum(best, most_slices(rows))
