"""``spares``: usable capacity for each slice of a rack, and the racks to buy."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import (
    MOST_GPUS,
    Hardware,
    Priced,
    with_price,
    with_system,
)
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools
from rackcost.formulas.dollars import usd_per_day
from rackcost.formulas.fleet import MOST_RACKS
from rackcost.inputs.columns import Column
from rackcost.inputs.options import Option
from rackcost.reliability.rates import (
    CORRELATION,
    MTBF_COLUMN,
    RACK_MTBF,
    REPAIR_OPTIONS,
    with_repairs,
)
from rackcost.reliability.spares import pool as spares_pool
from rackcost.reliability.spares import racks as spares_racks

_POOL_NODES = 128  # one node, the default for racks, would make no pool
_RACK_REPAIR_DAYS = 1.0

RACKS = Option(
    "count",
    "Racks that are paid for. Where the NVLink domain is one node, nodes.",
    name="racks",
    low=1,
    high=MOST_RACKS,
    why_default="the racks that --need-gpus takes; else one rack, or 128 nodes for a pool",
)
SLICE = Option(
    "count",
    "Nodes that a job needs in one rack (Slurm's --segment). Every size if left out.",
    name="slice",
    low=1,
    high=MOST_GPUS,
)
RACK_REPAIR = Option(
    "days",
    "Mean days until a rack is back from a whole-rack fault.",
    name="rack_repair_days",
    high=100_000,
    why_default="1 day, an assumption: no measurement was found",
)
GROUP_GPUS = Option(
    "count",
    "GPUs of the job's largest group that must stay on NVLink (TP, or EP). A recommended slice "
    "holds whole groups.",
    name="group_gpus",
    default=32.0,
    low=1,
    high=MOST_GPUS,
    why_default="the expert-parallel group of common MoE recipes on NVL72",
)
BACKFILL = Option(
    "share",
    "Share of the idle nodes' cost that preemptible work wins back.",
    name="backfill",
    default=0.0,
    high=1,
    why_default="spares stand idle",
)
NEED_GPUS = Option(
    "count",
    "GPUs that must be in whole slices: gives the racks to buy.",
    name="need_gpus",
    low=1,
    high=MOST_GPUS,
)
AVAILABILITY = Option(
    "share",
    "Share of the time in which --need-gpus must be there, or a pool must have a spare.",
    name="availability",
    default=0.99,
    low=0.01,
    high=0.999999,
    why_default="short for under four days a year",
)
SPARE_OPTIONS = (
    *REPAIR_OPTIONS,
    CORRELATION,
    RACK_MTBF,
    RACK_REPAIR,
    GROUP_GPUS,
    BACKFILL,
    AVAILABILITY,
)

_ANSWERS = (
    Column(
        "switch", "The largest slice that holds groups, within 1% of the best.", name="recommended"
    ),
    Column(
        "count", "Nodes of a healthy rack that fill no slice; or the pool's size.", name="spares"
    ),
    Column("number", "Mean nodes in whole slices, over all the racks.", name="usable_nodes"),
    Column("share", "The same, as a share of the nodes that are paid for.", name="usable_fraction"),
    Column("share", "More usable nodes than whole-rack jobs have.", name="gain_vs_full_rack"),
    Column(
        "share", "The same, counting backfilled nodes on both sides.", name="gain_with_backfill"
    ),
    Column(
        "number", "Whole racks win with repairs shorter than this.", name="break_even_repair_days"
    ),
    Column("share", "Share of the time that a rack is short of a slice.", name="p_out_of_spares"),
    Column("number", "Mean days until then, from a healthy rack.", name="days_to_out_of_spares"),
    Column("share", "Share of the time that a rack has no whole slice at all.", name="p_no_slice"),
    Column("number", "Mean days until then, from a healthy rack.", name="days_to_no_slice"),
    Column("usd", "Healthy nodes that are in no slice, before backfill.", name="idle_usd_per_day"),
    Column("usd", "What preemptible work wins back of that.", name="backfill_usd_per_day"),
    Column("usd", "Nodes that are broken.", name="down_usd_per_day"),
    Column(
        "count", "Racks that hold need_gpus in whole slices, often enough.", name="racks_needed"
    ),
    Column(
        "count", "The same at the field's best MTBF, 1,000 days a 4 GPUs.", name="racks_needed_low"
    ),
    Column(
        "count", "The same at the field's worst MTBF, 100 days a 4 GPUs.", name="racks_needed_high"
    ),
    Column("usd", "The cost of racks_needed.", name="needed_usd_per_day"),
    Column(
        "number", "Times a year that racks_needed drop below the need.", name="shortfalls_per_year"
    ),
    Column("switch", "Whether the slice holds whole groups of group_gpus.", name="holds_groups"),
    MTBF_COLUMN,
    *Priced,
)


def has_pool(rows: Rows) -> Bools:
    """Where the NVLink domain is one node, so that slices do not apply."""
    return np.asarray(rows["nodes_per_domain"] == 1)


def with_spare_inputs(rows: Rows) -> Rows:
    """After ``with_system``: resolve and check ``SPARE_OPTIONS`` and ``slice``."""
    rows = forget_filled(with_repairs(rows), RACK_REPAIR.name)
    faults_off = rows.blank(RACK_MTBF.name)
    rows.note(
        "--rack-repair-days has no effect without --rack-mtbf-days.",
        faults_off & ~rows.blank(RACK_REPAIR.name),
    )
    rows.note(
        "--rack-mtbf-days has no effect where the NVLink domain is one node.",
        ~faults_off & has_pool(rows),
    )
    fill_and_list(rows, rack_repair_days=np.where(faults_off, np.nan, _RACK_REPAIR_DAYS))
    rows = rows.refuse(
        has_pool(rows) & (rows["slice"] > 1),
        "--slice {slice} does not apply to {system}, whose NVLink domain is one node: leave it out",
    )
    rows = rows.refuse(
        rows["slice"] > rows["nodes_per_domain"],
        "--slice {slice} is more than the {nodes_per_domain} nodes in a rack of {system}: "
        "give 1 to {nodes_per_domain}, in nodes",
    )
    return rows.branch(has_pool(rows), lambda pools: pools, spares_racks.check_groups)


def _compute(rows: Rows) -> Rows:
    rows = forget_filled(with_spare_inputs(with_price(with_system(rows))), "racks")
    usual_racks = np.where(has_pool(rows), _POOL_NODES, 1.0)
    fill_and_list(rows, racks=np.where(rows.blank("need_gpus"), usual_racks, np.nan))
    rows = rows.branch(has_pool(rows), spares_pool.size_pool, spares_racks.compare_slices)
    rack_usd = usd_per_day(
        rows["nodes_per_domain"] * rows["gpus_per_node"], rows["usd_per_gpu_hour"]
    )
    racks = np.where(rows.blank("racks"), rows["racks_needed"], rows["racks"])
    idle_usd = racks * rack_usd * rows["idle_fraction"]
    return rows.set(
        paid_racks=racks,
        usable_nodes=racks * rows["nodes_per_domain"] * rows["usable_fraction"],
        idle_usd_per_day=idle_usd,
        backfill_usd_per_day=idle_usd * rows["backfill"],
        down_usd_per_day=racks * rack_usd * rows["down_fraction"],
        needed_usd_per_day=rows["racks_needed"] * rack_usd,
    )


CALCULATOR = Calculator(
    (Hardware.system, RACKS, NEED_GPUS, *SPARE_OPTIONS, Hardware.price, SLICE),
    _ANSWERS,
    _compute,
    block_rows=2048,  # a scenario becomes a row for each slice
)
