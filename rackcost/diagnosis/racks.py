"""Where a job's ranks really were: from a topology and its nodes to a placement."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from math import ceil

from rackcost.cluster.readers.snapshot import read_snapshot
from rackcost.diagnosis.columns import AS_LISTED, BY_NAME, Nodes, RackSplit
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.errors import InputError, quote
from rackcost.inputs.hostlist import expand_hostlist
from rackcost.network.placements import PACKED, Placement
from rackcost.training.columns import GPUS, Parallel


def job_nodes(call: Rows, logged_nodelist: str) -> list[str]:
    row = call.row()
    if row.has(Nodes.topology) and not (row.has(Nodes.nodelist) or logged_nodelist):
        raise InputError("--topology needs the job's nodes: give --nodelist, as sacct prints it")
    if not (row.has(Nodes.topology) or row.has(Nodes.nodelist)):
        return []
    if not (nodes := list(dict.fromkeys(expand_hostlist(row[Nodes.nodelist] or logged_nodelist)))):
        raise InputError("--nodelist names no node: write it like 'gb[001-014,019-036]'")
    return nodes


def read_split(rows: Rows, nodes: list[str]) -> RackSplit:
    """Empty if there is no topology, or it says nothing of NVLink."""
    row = rows.row()
    needed = ceil(row[GPUS] / row[Hardware.gpus_per_node])
    if nodes and len(nodes) != needed:
        raise InputError(
            f"the node list has {len(nodes):,} nodes, but {row[GPUS]:,.0f} GPUs of "
            f"{row[Hardware.system]} are {needed:,}: correct --nodelist, --gpus or --system"
        )
    if not row.has(Nodes.topology):
        rows.note("--nodelist says where the job ran only with --topology.", bool(nodes))
        return RackSplit()
    if rows.given(Placement.placement)[0]:
        rows.note("--placement wins over --topology, which is not used.")
        return RackSplit()
    snapshot = read_snapshot(row[Nodes.topology], "", "")
    rack_of = {node: rack for rack, members in snapshot.racks.items() for node in members}
    if lost := [node for node in nodes if node not in rack_of]:
        raise InputError(
            f"{len(lost):,} of the job's nodes, such as {quote(lost[0])}, are in no rack of "
            f"{row[Nodes.topology]}: check the list, and that the topology is of this cluster"
        )
    if row[Hardware.nodes_per_domain] == 1:
        rows.note(f"NVLink stays inside a node of {row[Hardware.system]}, so racks do not matter.")
        return RackSplit()
    rack, most = Counter(map(rack_of.get, nodes)).most_common(1)[0]
    if most > row[Hardware.nodes_per_domain]:
        raise InputError(
            f"the job has {most} nodes in {quote(rack)}, but an NVLink domain of "
            f"{row[Hardware.system]} holds {row[Hardware.nodes_per_domain]:.0f}: correct --system"
        )
    ordered = nodes if row[Nodes.node_order] == AS_LISTED else sorted(nodes, key=_name_order)
    racks = [rack_of[node] for node in ordered]
    if row[Nodes.node_order] not in (BY_NAME, AS_LISTED):
        racks.sort(key=list(snapshot.racks).index)
    rows.note(
        "Ranks are taken to follow the nodes' names, as in Slurm. If they followed the list as it "
        "is written, give --node-order listed.",
        ordered != nodes and not rows.given(Nodes.node_order)[0],
    )
    return RackSplit(tuple(racks), snapshot.block_nodes)


def _name_order(name: str) -> list[tuple[str, int]]:
    """
    >>> sorted(["n10", "n9"], key=_name_order)
    ['n9', 'n10']
    """
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


def alternates(racks: Sequence[str]) -> bool:
    return len(list(groupby(racks))) > len(set(racks))


def placement_of(racks: Sequence[str], group_nodes: int) -> str:
    """A placement names a rack once. So where ranks come back to one, each run of ``group_nodes``
    is sorted by rack, which leaves a group of that size with the same pieces.

    >>> placement_of("aaabb", 5), placement_of("abababab", 4), placement_of("aa", 2)
    ('3+2', '2+4+2', 'packed')
    """
    if len(set(racks)) == 1:
        return PACKED
    ordered: list[str] = []
    for start in range(0, len(racks), group_nodes):
        group = list(racks[start : start + group_nodes])
        places = {rack: at for at, rack in enumerate(dict.fromkeys([*ordered[-1:], *group]))}
        ordered += sorted(group, key=places.__getitem__)
    pieces = ordered if alternates(racks) else racks
    return "+".join(str(len(list(same))) for _, same in groupby(pieces))


def innermost_group_nodes(row: Row) -> int:
    """The nodes of the smallest group of neighbouring ranks that leaves a node."""
    tp, node = row[Parallel.tp], row[Hardware.gpus_per_node]
    sizes = (tp, tp * row[Parallel.cp], row[Parallel.ep] * row[Parallel.etp])
    stage = row[GPUS] / row[Parallel.pp]
    return ceil(min((size for size in sizes if size > node), default=stage) / node)
