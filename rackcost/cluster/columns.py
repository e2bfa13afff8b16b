"""The options and columns of a snapshot, which ``fragmentation`` and ``defrag`` share."""

from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option


class Files(Columns, echo="given"):
    topology = Option(
        "text",
        "The racks: `scontrol show topology`, topology.conf, topology.yaml, "
        "`kubectl get nodes -o json`, or a sheet of node, rack, state and job.",
    )
    node_states = Option("text", "The state of each node: sinfo's output, as text or JSON.")
    jobs = Option(
        "text", "The running jobs: squeue's output, `kubectl get pods -A -o json`, or a sheet."
    )


RACK_LABEL = Option(
    "text",
    "The Kubernetes label, or the sheet's column, whose value is a node's rack.",
    name="rack_label",
    needs=tuple(Files),
    echo="given",
    release=2,
    why_default="NVIDIA's, CoreWeave's, Topograph's or AWS's label",
)
SOURCE = (*Files, RACK_LABEL)  # all that decides how a snapshot is read
SLICE = Option(
    "count",
    "Nodes that a job needs together in one rack: Slurm's --segment.",
    name="slice",
    low=1,
    high=10_000,
    aliases=("segment",),
    why_default="the largest power of two that a rack holds",
)
RACK = Column("text", "The rack's name.", name="rack")
LARGEST_RACK = Column("count", "Nodes in the largest rack.", name="largest_rack")


class Nodes(Columns):
    total_racks = Column("count", "Racks that have nodes.", needs=tuple(Files))
    total_nodes = Column("count", "Nodes in the racks.")
    busy_nodes = Column("number", "Nodes that do work.")
    down_nodes = Column("count", "Nodes that are down, draining or reserved.", needs=tuple(Files))
    free_nodes = Column("number", "The others: in whole slices, spare or stranded.")


class Free(Columns):
    free_slices = Column("number", "Whole slices that are free; in a what-if, the mean.")
    spare_nodes = Column("number", "Free spares beside a slice, which `spares` prices as idle.")
    stranded_nodes = Column("number", "Free nodes that are in no whole slice, and no spares.")


class Running(Columns):
    job_id = Column("text", "The job's id.")
    job_name = Column("text", "Its name.")
    partition = Column("text", "Its partition or queue.")
    nodes = Column("count", "Its nodes, in all racks.")
    job_racks = Column("text", "The racks that it runs in.")
