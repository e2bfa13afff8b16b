"""The options and answers of ``spares``."""

import numpy as np

from rackcost.engine.hardware import MOST_GPUS, Hardware, Priced
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools
from rackcost.formulas.fleet import MOST_RACKS
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.reliability.columns import CASE, REPAIR_OPTIONS, FieldRange, Rates


class Fleet(Columns):
    racks = Option(
        "count",
        "Racks that are paid for. Where the NVLink domain is one node, nodes.",
        low=1,
        high=MOST_RACKS,
        why_default="the racks that --need-gpus takes; else one rack, or 128 nodes for a pool",
    )
    need_gpus = Option(
        "count", "GPUs that must be in whole slices: gives the racks to buy.", low=1, high=MOST_GPUS
    )
    slice = Option(
        "count",
        "Nodes that a job needs in one rack (Slurm's --segment). Every size if left out.",
        low=1,
        high=MOST_GPUS,
    )


class Spares(Columns):
    group_gpus = Option(
        "count",
        "GPUs of the job's largest group that must stay on NVLink (TP, or EP). A recommended slice "
        "holds whole groups.",
        default=32.0,
        low=1,
        high=MOST_GPUS,
        why_default="the expert-parallel group of common MoE recipes on NVL72",
    )
    backfill = Option(
        "share",
        "Share of the idle nodes' cost that preemptible work wins back.",
        default=0.0,
        high=1,
        why_default="spares stand idle",
    )
    availability = Option(
        "share",
        "Share of the time in which --need-gpus must be there, or a pool must have a spare. In "
        "cost and plan it counts only if given, for a job's own pool on an HGX system.",
        default=0.99,
        low=0.01,
        high=0.999999,
        why_default="short for under four days a year",
    )


class Capacity(Columns):
    recommended = Column(
        "switch",
        "The slice with the fewest dollars a useful token. Without a model, the largest "
        "that holds groups and is within 1% of that.",
    )
    spares = Column("count", "Nodes of a healthy rack that fill no slice; or the pool's size.")
    usable_nodes = Column("number", "Mean nodes in whole slices, over all the racks.")
    usable_fraction = Column("share", "The same, as a share of the nodes that are paid for.")
    gain_vs_full_rack = Column("share", "More usable nodes than whole-rack jobs have.")
    gain_with_backfill = Column("share", "The same, counting backfilled nodes on both sides.")
    break_even_repair_days = Column("number", "Whole racks win with repairs shorter than this.")
    p_out_of_spares = Column(
        "share", "Share of the time that a rack has more nodes down than spares."
    )
    days_to_out_of_spares = Column("number", "Mean days until then, from a healthy rack.")
    p_no_slice = Column("share", "Share of the time that a rack has no whole slice at all.")
    days_to_no_slice = Column("number", "Mean days until then, from a healthy rack.")
    idle_usd_per_day = Column("usd", "Healthy nodes that are in no slice, before backfill.")
    backfill_usd_per_day = Column("usd", "What preemptible work wins back of that.")
    down_usd_per_day = Column("usd", "Nodes that are broken.")
    racks_needed = Column("count", "Racks that hold need_gpus in whole slices, often enough.")
    racks_needed_low = Column("count", "The same at the best reported MTBF: 1,000 days for 4 GPUs.")
    racks_needed_high = Column("count", "The same at the worst reported MTBF: 100 days for 4 GPUs.")
    needed_usd_per_day = Column("usd", "The cost of racks_needed.")
    shortfalls_per_year = Column("number", "Times a year that racks_needed drop below the need.")
    holds_groups = Column("switch", "Whether the slice holds whole groups of group_gpus.")


class Sizing(Columns, release=2):
    recommended_slice = Column("count", "The slice to use, also where another was asked for.")
    slices_needed = Column("count", "need_gpus in whole slices.")
    working_nodes = Column("count", "The nodes of a pool that jobs can count on.")


class Advised(Columns, release=2):
    racks_needed_in_waves = Column("count", "racks_needed if failures come in fleet-wide waves.")
    wave_correlation = Column(
        "share", "For that: correlation, or the published trace's if it is 0."
    )
    availability_in_waves = Column("share", "Share of the time that racks_needed suffice in waves.")
    surplus_racks = Column("count", "racks less racks_needed: below 0, there are too few.")


class Alternatives(Columns):
    case = CASE
    alternative = Column(
        "text",
        "recommended, fewest racks, whole racks, failures in waves, or rounder size: need_gpus "
        "rounded up, where a model's job is no multiple of group_gpus.",
    )
    slice = Column("count", "Nodes that a job needs in one rack.")
    group_gpus = Column("count", "GPUs of the job's largest group that must stay on NVLink.")
    spares = Capacity.spares
    usable_nodes = Capacity.usable_nodes
    usable_fraction = Capacity.usable_fraction
    gain_vs_full_rack = Capacity.gain_vs_full_rack
    break_even_repair_days = Capacity.break_even_repair_days
    racks_needed = Capacity.racks_needed
    needed_usd_per_day = Capacity.needed_usd_per_day
    need_gpus = Column("count", "The GPUs that racks_needed are for.")
    usd_per_billion_tokens = Column("usd", "With a model: the price of a useful token.")


class SpareTerms(Columns):
    group_nodes = Column("count", "The smallest slice that holds whole groups.")
    rack_up_fraction = Column("share", "Share of the time without a whole-rack fault.")
    up_fraction = Column("share", "Nodes that are healthy, in a healthy rack.")
    idle_fraction = Column("share", "Healthy nodes that are in no slice.")
    down_fraction = Column("share", "Nodes that are broken, or in a broken rack.")
    full_rack_fraction = Column("share", "usable_fraction if jobs need whole racks.")
    paid_racks = Column("count", "racks, or else racks_needed.")


class RackTerms(Columns):
    """Set only for --explain."""

    mean_slices = Column("number", "Whole slices in a rack that is up.")
    p_0_down = Column("share")
    p_1_down = Column("share")
    p_2_down = Column("share")
    p_3_down = Column("share")


SPARE_OPTIONS = (
    *REPAIR_OPTIONS,
    Rates.correlation,
    Rates.rack_mtbf_days,
    Rates.rack_repair_days,
    *Spares,
)
OPTIONS = (
    Hardware.system,
    Fleet.racks,
    Fleet.need_gpus,
    *SPARE_OPTIONS,
    Hardware.price,
    Fleet.slice,
)
ANSWERS = (*Capacity, Rates.mtbf_days, *Priced, *Sizing, *FieldRange)


def has_pool(rows: Rows) -> Bools:
    """Where the NVLink domain is one node, so that slices do not apply."""
    return np.asarray(rows[Hardware.nodes_per_domain] == 1)
