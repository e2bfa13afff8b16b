"""What a job may ask the scheduler for, and where each request puts its nodes."""

import numpy as np

from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, Ints, Numbers, distinct_rows, ragged_range
from rackcost.inputs.labels import Labels
from rackcost.network.placements import IN_ORDER, PACKED, Placement, whole
from rackcost.planning.columns import BUSY, IDLE, Job, Scheduling
from rackcost.planning.objective import paid_per_usable_gpu, winners_without_a_model
from rackcost.planning.racks import is_elastic, job_nodes
from rackcost.reliability.columns import Rates
from rackcost.reliability.rates import hard_share
from rackcost.reliability.spares.columns import Spares, has_pool
from rackcost.reliability.spares.racks import group_nodes, rack_of, with_rack_shares
from rackcost.training.columns import GPUS
from rackcost.training.cuts import Idle, IdleRacks

_OF_A_FLEET = (
    *(Hardware.nodes_per_domain, Hardware.gpus_per_node, Spares.group_gpus, Spares.backfill),
    *(Rates.unavailability, Rates.correlation, Rates.rack_mtbf_days, Rates.rack_repair_days),
)


def with_cluster(rows: Rows) -> Rows:
    rows = forget_filled(rows, Scheduling.cluster)
    return fill_and_list(rows, {Scheduling.cluster: Labels(rows.blank(Job.racks), (IDLE, BUSY))})


def legal_slices(rows: Rows) -> tuple[Ints, Floats]:
    """Each row's number, once for each slice that divides its nodes, as Slurm demands; and the
    slice, from 1. Any slice is legal for a job whose size is still open."""
    row, place = ragged_range(whole(rows[Hardware.nodes_per_domain]))
    divides = ~(job_nodes(rows)[row] % (place + 1) > 0)
    return row[divides], place[divides].astype(float) + 1


def assumed_group_gpus(rows: Rows) -> Floats:
    """Without a model: group_gpus, or its largest part that the job can be made of."""
    gpus = np.nan_to_num(job_nodes(rows) * rows[Hardware.gpus_per_node])
    return np.gcd(whole(rows[Spares.group_gpus]), whole(gpus)).astype(float)


def assumed_group_nodes(rows: Rows) -> Floats:
    """The smallest slice that holds such groups whole; the others are its multiples."""
    return group_nodes(rows.copy().set({Spares.group_gpus: assumed_group_gpus(rows)}))


def slices_that_hold_groups(rows: Rows) -> tuple[Ints, Floats]:
    """The legal slices for a job without a model. Every row has one."""
    row, size = legal_slices(rows)
    holds = size % np.where(has_pool(rows), 1, assumed_group_nodes(rows))[row] == 0
    return row[holds], size[holds]


def slice_without_a_model(rows: Rows) -> Floats:
    """The cheapest of those, for a job in a large fleet. Its size may be left out."""
    rows = rows.only([GPUS, *_OF_A_FLEET])
    first, place = distinct_rows(job_nodes(rows), *(rows[column] for column in _OF_A_FLEET))
    jobs = rows.take(first)
    row, size = slices_that_hold_groups(jobs)
    price = paid_per_usable_gpu(with_rack_shares(jobs.take(row).set({Job.slice: size})))
    return size[winners_without_a_model(row, price, size)][place]


def as_requested(rows: Rows, slice_nodes: Numbers) -> Rows:
    """A copy with this slice, and with the placement that it is sure to get."""
    rows = rows.without([Job.slice, Placement.placement]).set({Job.slice: slice_nodes})
    one_domain = has_pool(rows) | (rows[Job.racks] == 1)
    sizes = Labels.of_numbers(rows[Job.slice]).map(lambda size: f"{size:.0f}")
    return rows.set({Placement.placement: sizes.where(one_domain, PACKED)})


def in_order_on_idle_racks(rows: Rows) -> Bools:
    """Where the placement is a request. Packed, scattered and a split say where the nodes are."""
    return ~np.isnan(_requested(rows)) & rows[Scheduling.cluster].isin(IDLE) & ~has_pool(rows)


def with_idle_racks(rows: Rows) -> Rows:
    """Tell the step which rows take healthy nodes in order, and how often nodes are down."""
    size = np.minimum(_requested(rows), job_nodes(rows))
    rack = rack_of(rows)._replace(slice_nodes=np.where(in_order_on_idle_racks(rows), size, np.nan))
    racks = np.where(rows.blank(Job.racks) | is_elastic(rows), np.inf, rows[Job.racks])
    return rows.store(Idle, IdleRacks(*rack, racks, hard_share(rows)))


def _requested(rows: Rows) -> Floats:
    return rows[Placement.placement].numbers(
        lambda label: 1 if label == IN_ORDER else int(label) if label.isdigit() else None
    )
