"""The options and the racks of a snapshot, which ``fragmentation`` and ``defrag`` share."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rackcost.cluster.readers.scheduler_file import State
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows
from rackcost.formulas.fragmentation import Split, split_free_nodes
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option

if TYPE_CHECKING:
    from rackcost.cluster.readers.snapshot import Snapshot

FILE_OPTIONS = tuple(
    Option("text", help_text, name=name, echo="given")
    for name, help_text in (
        (
            "topology",
            "The racks: `scontrol show topology`, topology.conf, topology.yaml, "
            "`kubectl get nodes -o json`, or a sheet of node, rack, state and job.",
        ),
        ("node_states", "The state of each node: sinfo's output, as text or JSON."),
        ("jobs", "The running jobs: squeue's output, `kubectl get pods -A -o json`, or a sheet."),
    )
)
FILES = tuple(option.name for option in FILE_OPTIONS)
SLICE = Option(
    "count",
    "Nodes that a job needs together in one rack: Slurm's --segment.",
    name="slice",
    low=1,
    high=10_000,
    aliases=("segment",),
    why_default="the largest power of two that a rack holds",
)


class Cluster(NamedTuple):
    """A snapshot, and each rack's counts in the order of ``snapshot.racks``."""

    snapshot: Snapshot
    names: list[str]
    rack_of: dict[str, int]  # for each node, its rack's place
    nodes: Ints
    free: Ints
    busy: Ints
    largest_job: Ints  # the most nodes that one job has there; all busy ones if no file says

    def split(self, slice_nodes: int) -> Split:
        lost = self.nodes - self.free - self.busy
        spares = np.maximum(self.nodes % slice_nodes - lost, 0)
        return split_free_nodes(self.free, spares, self.largest_job >= slice_nodes, slice_nodes)

    def racks_of(self, nodes: tuple[str, ...]) -> dict[str, int]:
        """How many of these nodes each rack has, for the racks that have any."""
        counts = Counter(self.rack_of[node] for node in nodes)
        return {self.names[rack]: counts[rack] for rack in sorted(counts)}


def count_racks(snapshot: Snapshot) -> Cluster:
    racks = list(snapshot.racks.values())
    free, busy = (
        np.array([sum(snapshot.states[node] == state for node in rack) for rack in racks], np.intp)
        for state in (State.FREE, State.BUSY)
    )
    rack_of = {node: place for place, rack in enumerate(racks) for node in rack}
    nodes = np.array([len(rack) for rack in racks])
    largest = np.zeros_like(busy) if snapshot.knows_jobs else busy
    for job in snapshot.jobs:
        for rack, held in Counter(rack_of[node] for node in job.nodes).items():
            largest[rack] = max(largest[rack], held)
    return Cluster(snapshot, list(snapshot.racks), rack_of, nodes, free, busy, largest)


def has_files(rows: Rows) -> Bools:
    return ~(rows.blank("topology") & rows.blank("node_states") & rows.blank("jobs"))


def with_snapshot(rows: Rows) -> Rows:
    """Read each row's files, settle its slice, and set the cluster's totals."""
    first, place = distinct_rows(*(rows.labels(name).codes for name in FILES))
    rows.set(files=Labels(place, [_key(rows, row) for row in first.tolist()]))
    rows, clusters = rows.look_up("files", lambda key: _read(rows, key))
    largest = rows.labels("files").numbers(lambda key: clusters[key].nodes.max())
    rows = with_slice(rows.set(largest_rack=largest), largest)
    first, place = distinct_rows(rows.labels("files").codes, rows["slice"])
    totals = [_totals(rows, row) for row in first.tolist()]
    rows.note(
        "A rack here has more nodes than an NVLink domain of the system: check --system, and "
        "that each block is one rack.",
        rows["largest_rack"] > rows["nodes_per_domain"],
    )
    return rows.set(**{name: np.array([t[name] for t in totals])[place] for name in totals[0]})


def with_slice(rows: Rows, rack_nodes: Floats) -> Rows:
    """Fill in the slice, and refuse one that no rack of the system could hold."""
    rows.fill(slice=2 ** np.floor(np.log2(rack_nodes)))
    most = np.maximum(rack_nodes, rows["nodes_per_domain"])
    return rows.refuse(
        rows["slice"] > most,
        "--slice {slice} is more than the {most} nodes of an NVLink domain of {system}: use at "
        "most that, or another --system",
        most=most,
    )


def cluster_of(rows: Rows, row: int = 0) -> Cluster:
    """The snapshot behind a row that ``with_snapshot`` has seen."""
    return _read(rows, _key(rows, row))


def _key(rows: Rows, row: int) -> str:
    return "\0".join(str(rows.labels(name).at(row)) for name in FILES)


def _read(rows: Rows, key: str) -> Cluster:
    from rackcost.cluster.readers.snapshot import read_snapshot

    kept = rows.context.kept.setdefault("snapshots", {})
    if key not in kept:
        kept[key] = count_racks(read_snapshot(*key.split("\0", 2)))
        for note in kept[key].snapshot.notes:
            rows.note(note)
    cluster: Cluster = kept[key]
    return cluster


def _totals(rows: Rows, row: int) -> dict[str, float]:
    cluster, slice_nodes = cluster_of(rows, row), int(rows["slice"][row])
    block_nodes = cluster.snapshot.block_nodes
    rows.note(
        f"Slurm's base block size here is {block_nodes}, so it may let a larger --segment span "
        "racks: raise the first of BlockSizes to the slice.",
        0 < block_nodes < slice_nodes <= cluster.nodes.max(),
    )
    split = cluster.split(slice_nodes)
    return {
        "total_racks": len(cluster.nodes),
        "total_nodes": cluster.nodes.sum(),
        "busy_nodes": cluster.busy.sum(),
        "down_nodes": (cluster.nodes - cluster.busy - cluster.free).sum(),
        "free_nodes": cluster.free.sum(),
        "free_slices": split.slices.sum(),
        "spare_nodes": split.spare_nodes.sum(),
        "stranded_nodes": split.stranded_nodes.sum(),
    }
