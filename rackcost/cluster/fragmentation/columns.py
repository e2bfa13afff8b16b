"""The options, answers and second tables of ``fragmentation``."""

from rackcost.cluster.columns import RACK, SLICE, SOURCE, Files, Free, Nodes, Running
from rackcost.engine.hardware import Hardware, Priced
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option

BLIND, PACKING = "blind", "packing"


class WhatIf(Columns):
    racks = Option(
        "count",
        "Racks in the what-if.",
        low=1,
        high=1_000_000,
        why_default="128, which on NVL72 is about 10,000 GPUs",
    )
    occupancy = Option(
        "share",
        "Share of the nodes that do work, in the what-if.",
        high=1,
        why_default="80%, a round figure for a busy cluster",
    )
    job_mix = Option(
        "name",
        "Job sizes in the what-if: acme_seren, acme_kalos, helios, philly or "
        "microsoft_itp; a sheet of nodes and share_of_gpu_time; or the nodes of every job.",
        why_default="the mix that was saved under the system's name; else acme_seren, an LLM "
        "laboratory's trace (github.com/InternLM/AcmeTrace)",
    )


SCHEDULER = Option(
    "name",
    "In the what-if: blind takes any free nodes, and packing takes the fullest rack that "
    "fits. If left out, both; in a sheet, blind.",
    name="scheduler",
    choices=(BLIND, PACKING),
    synonyms={"topology-blind": BLIND, "rack-packing": PACKING, "packed": PACKING},
)
WAITING_SLICES = Option(
    "count",
    "Slices that waiting jobs want.",
    name="waiting_slices",
    high=1_000_000,
    echo="given",
    release=2,
    why_default="those of squeue's pending jobs, or else 1; in a what-if, of the mix's largest job",
)


class Stranded(Columns):
    rounding_nodes = Column(
        "number",
        "Those of the stranded nodes that even fresh packing loses, because jobs do not fill "
        "their slice or rack.",
        unless=tuple(Files),
    )
    straddling_jobs = Column("count", "Jobs on more racks than they need.", needs=tuple(Files))
    stranded_usd_per_day = Column("usd", "What the stranded nodes cost, wanted or not.")


class NextJob(Columns, needs=tuple(Files), release=2):
    leftover_nodes = Column("count", "Free nodes that are in no whole slice: spare or stranded.")
    nearest_rack = Column("text", "The rack that lacks the fewest nodes for one more slice.")
    nodes_short = Column("count", "How many it lacks.")


class Demand(Columns, release=2):
    wanted_slices = Column("count", "Slices that waiting jobs want: waiting_slices or its default.")
    wanted_nodes = Column("number", "Stranded nodes that they would use, after the free slices.")
    lost_usd_per_day = Column("usd", "What those cost: the part that packing could win back.")


class Terms(Columns):
    """What ``--explain`` prints of a what-if."""

    largest_job = Column("count")
    spares_per_rack = Column("number")
    variance = Column("number")
    churn_slices = Column("number")
    full_occupancy = Column("share")


class PackedTerms(Columns, prefix="packed:"):
    slices_per_rack = Column("count")
    segment_racks = Column("number")
    shared_racks = Column("number")
    taken_racks = Column("number")
    spares_beside_free = Column("number")
    spares_beside_jobs = Column("number")
    leftover_nodes = Column("number")


class Spanning(Columns):
    racks_spanned = Column("count", "How many racks that is.")
    straddling = Column("switch", "Whether it is on more racks than it needs.")


OPTIONS = (Hardware.system, *SOURCE, *WhatIf, SLICE, SCHEDULER, WAITING_SLICES, Hardware.price)
ANSWERS = (*Nodes, *Free, *Stranded, *Priced, *NextJob, *Demand)
CLUSTER_OPTIONS = (Hardware.system, WhatIf.racks, WhatIf.job_mix, SLICE)

_RACK_COUNTS = (c.replace(kind="count") for c in (*Nodes, *Free) if c != Nodes.total_racks)
RACKS = Columns.of(RACK, *_RACK_COUNTS, SLICE, *SOURCE)
JOBS = Columns.of(*Running, *Spanning, SLICE, *SOURCE)
CURVES = Columns.of(*CLUSTER_OPTIONS, SCHEDULER, WhatIf.occupancy, *Free)
