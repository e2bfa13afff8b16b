"""The racks behind each row that names a snapshot's files, and their totals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rackcost.cluster.columns import LARGEST_RACK, RACK, SLICE, SOURCE, Files, Free, Nodes, Running
from rackcost.cluster.readers.scheduler_file import Job, State
from rackcost.engine.context import Context
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows
from rackcost.formulas.fragmentation import Split, split_free_nodes
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels

if TYPE_CHECKING:
    from rackcost.cluster.readers.snapshot import Snapshot

Cells = dict[Column, Any]

_CASE = Column("text", "The first row with the same inputs.", name="case")


class Cluster(NamedTuple):
    """A snapshot, and each rack's counts in the order of ``snapshot.racks``."""

    snapshot: Snapshot
    names: list[str]
    rack_of: dict[str, int]  # for each node, its rack's place
    nodes: Ints
    free: Ints
    busy: Ints
    largest_job: Ints  # the most nodes that one job has there; all busy ones if no file says

    @property
    def down(self) -> Ints:
        return self.nodes - self.free - self.busy

    def nodes_in(self, *states: State) -> Ints:
        """Each rack's nodes that are in one of these states."""
        of, racks = self.snapshot.states, self.snapshot.racks.values()
        return np.array([sum(of[node] in states for node in rack) for rack in racks], np.intp)

    def split(self, slice_nodes: int) -> Split:
        spares = np.maximum(self.nodes % slice_nodes - self.down, 0)
        return split_free_nodes(self.free, spares, self.largest_job >= slice_nodes, slice_nodes)

    def racks_of(self, job: Job) -> dict[str, int]:
        """How many of the job's nodes each rack has, for the racks that have any."""
        counts = Counter(self.rack_of[node] for node in job.nodes)
        return {self.names[rack]: counts[rack] for rack in sorted(counts)}


def count_racks(snapshot: Snapshot) -> Cluster:
    racks = list(snapshot.racks.values())
    states = [[snapshot.states[node] for node in rack] for rack in racks]
    free = np.array([rack.count(State.FREE) for rack in states], np.intp)
    busy = np.array([sum(state.is_busy for state in rack) for rack in states], np.intp)
    rack_of = {node: place for place, rack in enumerate(racks) for node in rack}
    nodes = np.array([len(rack) for rack in racks])
    largest = np.zeros_like(busy) if snapshot.knows_jobs else busy
    for job in snapshot.jobs:
        for rack, held in Counter(rack_of[node] for node in job.nodes).items():
            largest[rack] = max(largest[rack], held)
    return Cluster(snapshot, list(snapshot.racks), rack_of, nodes, free, busy, largest)


def has_files(rows: Rows) -> Bools:
    return ~(rows.blank(Files.topology) & rows.blank(Files.node_states) & rows.blank(Files.jobs))


def cluster_of(rows: Rows) -> Cluster:
    """The snapshot behind the first row."""
    return rows.context.once(read_cluster, *(rows[option].at(0) for option in SOURCE))


def distinct(rows: Rows, columns: Iterable[Column]) -> tuple[Ints, Ints]:
    """The first row of each combination of these columns, and every row's place in that list."""
    inputs = (rows.get(column) for column in columns)
    return distinct_rows(*(c.compact().codes if isinstance(c, Labels) else c for c in inputs))


def without_repeats(rows: Rows, columns: Iterable[Column]) -> Rows:
    return rows.take(np.sort(distinct(rows, columns)[0]))


def cases(rows: Rows, columns: Iterable[Column]) -> list[Rows]:
    """The rows that are no repeats, each alone."""
    return [rows.take(at) for at in np.sort(distinct(rows, columns)[0])[:, None]]


def set_by_case(rows: Rows, columns: Iterable[Column], find: Callable[[Rows], Cells]) -> Rows:
    """Set the cells that ``find`` gives, once a case. Rows for which it raises are refused."""
    first, place = distinct(rows, columns)
    rows[_CASE] = Labels(place, first.tolist())
    ran, found = rows.look_up(_CASE, lambda at: find(rows.take(np.array([at]))))
    for column in next(iter(found.values())):
        cell = {at: cells[column] for at, cells in found.items()}.__getitem__
        ran[column] = ran[_CASE].numbers(cell) if column.is_numeric else ran[_CASE].map(cell)
    return ran


def with_snapshot(rows: Rows) -> Rows:
    """Read each row's files, fill in its slice, and set the cluster's totals."""
    rows = set_by_case(rows, SOURCE, lambda case: {LARGEST_RACK: cluster_of(case).nodes.max()})
    rows = set_by_case(with_slice(rows, rows[LARGEST_RACK]), (*SOURCE, SLICE), _totals)
    rows.note(
        "A rack here has more nodes than an NVLink domain of the system: check --system, and "
        "that each block is one rack.",
        rows[LARGEST_RACK] > rows[Hardware.nodes_per_domain],
    )
    return rows


def with_slice(rows: Rows, rack_nodes: Floats) -> Rows:
    """Fill in the slice, and refuse one that no rack of the system could hold."""
    rows.fill({SLICE: 2 ** np.floor(np.log2(rack_nodes))})
    most = np.maximum(rack_nodes, rows[Hardware.nodes_per_domain])
    return rows.refuse(
        rows[SLICE] > most,
        "--slice {slice} is more than the {most} nodes of an NVLink domain of {system}: use at "
        "most that, or another --system",
        most=most,
    )


def job_cells(job: Job, racks: Iterable[str]) -> Cells:
    cells = (job.id, job.name, job.partition, len(job.nodes), " ".join(racks))
    return dict(zip(Running, cells, strict=True))


def row_for_each_rack(case: Rows) -> Rows:
    return case.listing([{RACK: name} for name in cluster_of(case).names])


def rack_counts(case: Rows) -> Cells:
    """The node counts of each rack of the first row's snapshot."""
    cluster = cluster_of(case)
    return {
        Nodes.total_nodes: cluster.nodes,
        Nodes.busy_nodes: cluster.busy,
        Nodes.down_nodes: cluster.down,
        Nodes.free_nodes: cluster.free,
        **dict(zip(Free, cluster.split(int(case[SLICE][0])), strict=True)),
    }


def read_cluster(context: Context, *source: str) -> Cluster:
    from rackcost.cluster.readers.snapshot import read_snapshot

    snapshot = read_snapshot(*source)
    for note in snapshot.notes:
        context.note(note)
    return count_racks(snapshot)


def _totals(case: Rows) -> Cells:
    cluster = cluster_of(case)
    block_nodes = cluster.snapshot.block_nodes
    case.note(
        f"Slurm's base block size here is {block_nodes}, so it may let a larger --segment span "
        "racks: raise the first of BlockSizes to the slice.",
        0 < block_nodes < case[SLICE][0] <= cluster.nodes.max(),
    )
    totals = {column: counts.sum() for column, counts in rack_counts(case).items()}
    return {Nodes.total_racks: len(cluster.names), **totals}
