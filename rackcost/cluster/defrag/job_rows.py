"""The output rows of ``defrag``: each scenario once for every job of its plan."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from rackcost.cluster.columns import Running
from rackcost.cluster.defrag.columns import OPTIONS, SEARCH_OPTIONS, Preempted, Summary
from rackcost.cluster.defrag.plan import plan_of
from rackcost.cluster.snapshot import Cells, cluster_of, distinct, job_cells
from rackcost.engine.hardware import Priced, of_system
from rackcost.engine.rows import OK, STATUS, Rows, join
from rackcost.formulas.arrays import Ints, ragged_range
from rackcost.inputs.labels import Labels

_ROWS_AT_ONCE = 32_768
_SHEET_BLOCKS = 64  # a full worksheet


def row_for_each_job(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """A few at a time, since a plan may have thousands of jobs. A refusal stays one row."""
    blocks = iter(blocks)
    for rows in blocks:
        if rows.context.from_sheet:  # a scenario's repeats may lie in several blocks
            rows = join([rows, *islice(blocks, _SHEET_BLOCKS - 1)])
        counts, first_jobs = _job_places(rows)
        pieces = np.flatnonzero(np.diff(np.cumsum(counts) // _ROWS_AT_ONCE)) + 1
        for piece in np.split(np.arange(rows.size), pieces):
            scenario, position = ragged_range(counts[piece])
            listed, position = rows.take(piece[scenario]), position + first_jobs[piece[scenario]]
            if (ran := listed[STATUS].isin(OK)).any():
                jobs = _with_jobs(listed.take(ran), position[ran])
                listed = jobs if ran.all() else join([jobs, listed.take(~ran)])
            yield listed


def _job_places(rows: Rows) -> tuple[Ints, Ints]:
    """For each scenario, how many of its plan's jobs it lists, and the place of the first.

    A sheet that repeats a scenario once for each of its jobs is this command's own output, so
    there each row stays one job.
    """
    jobs = np.nan_to_num(rows[Summary.plan_jobs], nan=1).astype(np.intp)
    alike = distinct(rows, OPTIONS)[1]
    repeats = np.bincount(alike)
    fed_back = rows.context.from_sheet & (repeats[alike] == jobs)
    rank = np.empty(rows.size, np.intp)
    rank[np.argsort(alike, kind="stable")] = ragged_range(repeats)[1]
    return np.where(fed_back, 1, jobs), np.where(fed_back, rank, 0)


def _with_jobs(rows: Rows, position: Ints) -> Rows:
    first, plan = distinct(rows, SEARCH_OPTIONS)
    cells: list[Cells] = []
    starts, node_hours = [], []
    for case in map(rows.take, first[:, None]):
        starts.append(len(cells))
        cluster = cluster_of(case)
        for each in plan_of(case).preemptions:
            lost = {Preempted.action: each.action, Preempted.lost_work_s: each.lost_work_s}
            cells.append(job_cells(each.job, cluster.racks_of(each.job)) | lost)
            node_hours.append(each.node_hours)
    index = np.array(starts)[plan] + position
    for column in (*Running, Preempted.action, Preempted.lost_work_s):
        values = [job[column] for job in cells]
        rows[column] = (np.array(values) if column.is_numeric else Labels.of(values))[index]
    rate = rows[Priced.usd_per_gpu_hour] * of_system(rows, lambda system: system.gpus_per_node)
    return rows.set({Preempted.cost_usd: np.array(node_hours)[index] * rate})
