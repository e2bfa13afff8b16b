"""The second tables of ``fragmentation``: a snapshot's racks and jobs, and a what-if's curves."""

import numpy as np

from rackcost.cluster.columns import SLICE, SOURCE, Running
from rackcost.cluster.fragmentation import columns
from rackcost.cluster.fragmentation.calculator import CALCULATOR, straddling_jobs
from rackcost.cluster.fragmentation.columns import CLUSTER_OPTIONS, SCHEDULER, Spanning, WhatIf
from rackcost.cluster.snapshot import (
    cases,
    cluster_of,
    distinct,
    has_files,
    job_cells,
    rack_counts,
    row_for_each_rack,
)
from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.rows import Rows, join

_OCCUPANCIES = np.arange(101) / 100
_MOST_CLUSTERS = 20  # more than a picture can tell apart


def _snapshots(rows: Rows) -> list[Rows]:
    return cases(rows.take(has_files(rows)), (*SOURCE, SLICE))


def _racks(rows: Rows) -> Rows:
    tables = [row_for_each_rack(case).set(rack_counts(case)) for case in _snapshots(rows)]
    return join(tables or [rows.listing([])], by_origin=False)


def _jobs(rows: Rows) -> Rows:
    return join([*map(_jobs_of, _snapshots(rows))] or [rows.listing([])], by_origin=False)


def _jobs_of(case: Rows) -> Rows:
    """Those that straddle come first, and then the largest."""
    cluster, straddling = cluster_of(case), straddling_jobs(case)
    jobs = [
        job_cells(job, racks := cluster.racks_of(job))
        | {Spanning.racks_spanned: len(racks), Spanning.straddling: job.id in straddling}
        for job in cluster.snapshot.jobs
    ]
    return case.listing(sorted(jobs, key=lambda j: (-j[Spanning.straddling], -j[Running.nodes])))


def _curves(rows: Rows) -> Rows:
    rows = rows.take(~has_files(rows))
    if not rows.size:
        return rows
    first, place = distinct(rows, CLUSTER_OPTIONS)
    rows.note(
        f"The curves are of the first {_MOST_CLUSTERS} clusters.", len(first) > _MOST_CLUSTERS
    )
    rows = rows.take(np.isin(first[place], np.sort(first)[:_MOST_CLUSTERS]))
    first = np.sort(distinct(rows, (*CLUSTER_OPTIONS, SCHEDULER))[0])
    sweep = rows.take(np.repeat(first, len(_OCCUPANCIES))).trial()
    return CALCULATOR.evaluate(sweep.set({WhatIf.occupancy: np.tile(_OCCUPANCIES, len(first))}))


ADVICE = Advice(
    tables=(
        SecondTable("racks", "The nodes of each rack of a snapshot.", columns.RACKS, _racks),
        SecondTable("jobs", "A snapshot's jobs, and which straddle racks.", columns.JOBS, _jobs),
        SecondTable(
            "curves", "The what-if at every occupancy.", columns.CURVES, _curves, lambda _: False
        ),
    )
)
