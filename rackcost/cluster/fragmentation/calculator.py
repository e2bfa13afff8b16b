"""``fragmentation``: free nodes that form no whole slice, as a what-if or from a snapshot."""

import math

import numpy as np

from rackcost.cluster.columns import RACK_LABEL, SLICE, SOURCE, Free, Nodes
from rackcost.cluster.fragmentation.columns import (
    ANSWERS,
    OPTIONS,
    SCHEDULER,
    WAITING_SLICES,
    Demand,
    NextJob,
    Stranded,
    WhatIf,
)
from rackcost.cluster.fragmentation.what_if import what_if
from rackcost.cluster.snapshot import Cells, cluster_of, has_files, set_by_case, with_snapshot
from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import Hardware, Priced, with_price, with_system
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import or_else
from rackcost.formulas.dollars import usd_per_day
from rackcost.formulas.fragmentation import slices_for, wanted_nodes


def _compute(rows: Rows) -> Rows:
    rows = with_price(with_system(rows))
    rows = rows.refuse(
        ~has_files(rows) & ~rows.blank(RACK_LABEL),
        "--rack-label is for a snapshot: add --topology, with `kubectl get nodes -o json`",
    )
    rows = rows.branch(has_files(rows), _from_snapshot, what_if)
    slices = or_else(rows[WAITING_SLICES], rows[Demand.wanted_slices])
    stranded = rows[Free.stranded_nodes]
    wanted = wanted_nodes(stranded, slices, rows[Free.free_slices], rows[SLICE])
    gpus, price = rows[Hardware.gpus_per_node], rows[Priced.usd_per_gpu_hour]
    return rows.set(
        {
            Stranded.stranded_usd_per_day: usd_per_day(stranded * gpus, price),
            Demand.wanted_slices: slices,
            Demand.wanted_nodes: wanted,
            Demand.lost_usd_per_day: usd_per_day(wanted * gpus, price),
        }
    )


def _from_snapshot(rows: Rows) -> Rows:
    for option in (WhatIf.occupancy, WhatIf.job_mix, SCHEDULER):
        rows = rows.refuse(
            ~rows.blank(option),
            "{flag} is for a what-if, and the files show a real cluster: drop one or the other",
            flag=option.flag,
        )
    rows = with_snapshot(rows)
    rows = rows.refuse(
        ~rows.blank(WhatIf.racks) & (rows[WhatIf.racks] != rows[Nodes.total_racks]),
        "--racks {racks} disagrees with the {total_racks} racks of the files: leave it out",
    )
    return set_by_case(rows, (*SOURCE, SLICE), _causes)


def _causes(case: Rows) -> Cells:
    """What keeps the first job that the free slices cannot take from starting."""
    cluster, size = cluster_of(case), int(case[SLICE][0])
    straddling = len(straddling_jobs(case)) if cluster.snapshot.knows_jobs else math.nan
    has_room = cluster.nodes // size > cluster.free // size
    short = np.where(has_room, size - cluster.free % size, np.inf)
    waiting = cluster.snapshot.waiting
    return {
        Demand.wanted_slices: 1 if waiting is None else slices_for(np.array(waiting), size).sum(),
        Stranded.straddling_jobs: straddling,
        NextJob.leftover_nodes: (cluster.free % size).sum(),
        NextJob.nearest_rack: cluster.names[short.argmin()] if has_room.any() else "",
        NextJob.nodes_short: short.min() if has_room.any() else math.nan,
    }


def straddling_jobs(case: Rows) -> set[str]:
    """The jobs that touch more racks than their size needs, and hold less than a slice in one."""
    cluster, size = cluster_of(case), case[SLICE][0]
    largest = int(cluster.nodes.max())
    parts = {job.id: cluster.racks_of(job).values() for job in cluster.snapshot.jobs}
    return {
        job_id
        for job_id, nodes in parts.items()
        if len(nodes) > math.ceil(sum(nodes) / largest) and min(nodes) < size
    }


CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute)
