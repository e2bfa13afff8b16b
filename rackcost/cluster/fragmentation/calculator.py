"""``fragmentation``: free nodes that form no whole slice, as a what-if or from a snapshot."""

import os
import re

import numpy as np

from rackcost.cluster.readers.job_mixes import SizeBin, builtin_mixes, normalised, read_mixes
from rackcost.cluster.snapshot import (
    FILE_OPTIONS,
    FILES,
    SLICE,
    cluster_of,
    has_files,
    with_slice,
    with_snapshot,
)
from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import Hardware, Priced, with_price, with_system
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, listing, quote, suggest
from rackcost.formulas import fragmentation
from rackcost.formulas.arrays import Floats, distinct_rows
from rackcost.formulas.dollars import usd_per_day
from rackcost.formulas.fragmentation import Footprint, Split
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels, Value
from rackcost.inputs.options import Option

BLIND, PACKING = "blind", "packing"

_DECIMALS = 9  # so that an exact count does not show as 11.999...
# These have no declared default, because a snapshot has no use for them.
_WHAT_IF_DEFAULTS = {"racks": 128.0, "occupancy": 0.8, "job_mix": "acme_seren"}
_WHAT_IF_OPTIONS = (
    Option(
        "count",
        "Racks in the what-if.",
        name="racks",
        low=1,
        high=1_000_000,
        why_default="128 racks of NVL72 are about 10,000 GPUs",
    ),
    Option(
        "share",
        "Share of the nodes that do work, in the what-if.",
        name="occupancy",
        high=1,
        why_default="80% is a round figure for a busy cluster; give your own",
    ),
    Option(
        "name",
        "Job sizes in the what-if: acme_seren, acme_kalos, helios, philly or "
        "microsoft_itp; a sheet of nodes and share_of_gpu_time; or the nodes of every job.",
        name="job_mix",
        why_default="acme_seren is an LLM laboratory's trace (github.com/InternLM/AcmeTrace)",
    ),
    Option(
        "name",
        "In the what-if: blind takes any free nodes, and packing takes the fullest rack that "
        "fits. If left out, both; in a sheet, blind.",
        name="scheduler",
        choices=(BLIND, PACKING),
        synonyms={"topology-blind": BLIND, "rack-packing": PACKING, "packed": PACKING},
    ),
)
_JOB_NODES = Option("count", "", name="job_mix", low=1, high=1_000_000)
_ANSWERS = (
    Column("count", "Racks that have nodes.", name="total_racks", needs=FILES),
    Column("count", "Nodes in the racks.", name="total_nodes"),
    Column("number", "Nodes that do work.", name="busy_nodes"),
    Column("count", "Nodes that are down, draining or reserved.", name="down_nodes", needs=FILES),
    Column("number", "The others: in whole slices, spare or stranded.", name="free_nodes"),
    Column("number", "Whole slices that are free; in a what-if, the mean.", name="free_slices"),
    Column(
        "number", "Free spares beside a slice, which `spares` prices as idle.", name="spare_nodes"
    ),
    Column(
        "number", "Free nodes that are in no whole slice, and no spares.", name="stranded_nodes"
    ),
    Column(
        "number",
        "Those of the stranded nodes that even fresh packing loses, because jobs do not fill "
        "their slice or rack.",
        name="rounding_nodes",
        unless=FILES,
    ),
    Column("count", "Jobs on more racks than they need.", name="straddling_jobs", needs=FILES),
    Column("usd", "What the stranded nodes cost.", name="stranded_usd_per_day"),
    *Priced,
)


def _compute(rows: Rows) -> Rows:
    rows = with_price(with_system(rows))
    rows = rows.branch(has_files(rows), _from_snapshot, _what_if)
    stranded_gpus = rows["stranded_nodes"] * rows["gpus_per_node"]
    return rows.set(stranded_usd_per_day=usd_per_day(stranded_gpus, rows["usd_per_gpu_hour"]))


def _from_snapshot(rows: Rows) -> Rows:
    for option in _WHAT_IF_OPTIONS[1:]:
        rows = rows.refuse(
            ~rows.blank(option.name),
            "{flag} is for a what-if, and the files show a real cluster: drop one or the other",
            flag=option.flag,
        )
    rows = with_snapshot(rows)
    rows = rows.refuse(
        ~rows.blank("racks") & (rows["racks"] != rows["total_racks"]),
        "--racks {racks} disagrees with the {total_racks} racks of the files: leave it out",
    )
    first, place = distinct_rows(rows.labels("files").codes, rows["slice"])
    straddling = [
        len(straddlers(rows, row)) if cluster_of(rows, row).snapshot.knows_jobs else np.nan
        for row in first.tolist()
    ]
    return rows.set(straddling_jobs=np.array(straddling)[place])


def straddlers(rows: Rows, row: int = 0) -> set[str]:
    """The jobs that touch more racks than their size needs, and hold less than a slice in one."""
    cluster, slice_nodes = cluster_of(rows, row), rows["slice"][row]
    found = set()
    for job in cluster.snapshot.jobs:
        parts = cluster.racks_of(job.nodes).values()
        if (
            len(parts) > -(-len(job.nodes) // rows["largest_rack"][row])
            and min(parts) < slice_nodes
        ):
            found.add(job.id)
    return found


def _what_if(rows: Rows) -> Rows:
    rows = with_slice(rows.fill(**_WHAT_IF_DEFAULTS), rows["nodes_per_domain"])
    rows.note(
        "Where the node is the NVLink domain, every free node is a whole slice.",
        rows["nodes_per_domain"] == 1,
    )
    rows, mixes = rows.look_up("job_mix", lambda name: _find_mix(rows, name))
    if rows.blank("scheduler").all() and not rows.context.from_sheet:
        both = Labels(np.tile([0, 1], rows.size), (BLIND, PACKING))
        rows = rows.take(np.repeat(np.arange(rows.size), 2)).set(scheduler=both)
    nodes = rows["racks"] * rows["nodes_per_domain"]
    busy, free = np.round(nodes * [rows["occupancy"], 1 - rows["occupancy"]], _DECIMALS)
    rows.fill(scheduler=BLIND).set(total_nodes=nodes, busy_nodes=busy, free_nodes=free)
    is_blind = rows.labels("scheduler").isin(BLIND)
    return rows.branch(is_blind, _blind, lambda packing: _packed(packing, mixes))


def _blind(rows: Rows) -> Rows:
    first, place = distinct_rows(rows["nodes_per_domain"], rows["slice"])
    parts = np.empty((len(Split._fields), rows.size))
    for shape, row in enumerate(first.tolist()):
        alike = place == shape
        parts[:, alike] = fragmentation.blind_split(
            int(rows["nodes_per_domain"][row]), int(rows["slice"][row]), rows["occupancy"][alike]
        )
    return _with_split(rows, Split(*(parts * rows["racks"]))).set(rounding_nodes=0)


def _packed(rows: Rows, mixes: dict[Value, list[SizeBin]]) -> Rows:
    shape = (rows["gpus_per_node"], rows["nodes_per_domain"], rows["slice"])
    first, place = distinct_rows(rows.labels("job_mix").codes, *shape)
    each = [
        _footprint(mixes[rows.labels("job_mix").at(row)], *(int(size[row]) for size in shape))
        for row in first.tolist()
    ]
    *parts, largest_job = np.array(each)[place].T
    taken = Footprint(*parts)
    cluster = (rows["racks"], rows["nodes_per_domain"], rows["slice"], rows["occupancy"], taken)
    holes = fragmentation.churn_slices(rows["busy_nodes"], taken.variance, rows["nodes_per_domain"])
    split = fragmentation.packed_split(*cluster, holes)
    fresh = fragmentation.packed_split(*cluster, 0.0)
    full_at = 1 / (rows["nodes_per_domain"] * (taken.segment_racks + taken.shared_racks))
    rows.note(
        "The job mix has jobs that are larger than the cluster: give one of your own.",
        largest_job > rows["total_nodes"],
    )
    rows.note(
        "In some rows packing cannot reach the occupancy, because the jobs do not fill the racks: "
        "no slice is free there, and jobs queue.",
        rows["occupancy"] > full_at * (1 + 1e-9),
    )
    return _with_split(rows, split).set(
        rounding_nodes=np.round(fresh.stranded_nodes, _DECIMALS),
        churn_slices=holes,
        full_at=full_at,
        **taken._asdict(),
    )


def _footprint(
    bins: list[SizeBin], gpus_per_node: int, rack_nodes: int, slice_nodes: int
) -> tuple[Floats, ...]:
    """The mix's footprint, and then its largest job. Jobs under a node share nodes."""
    nodes = np.array([-(-b.size // gpus_per_node) if b.in_gpus else b.size for b in bins])
    shares = np.array([each.share for each in bins])
    return *fragmentation.footprint(nodes, shares, rack_nodes, slice_nodes), nodes.max()


def _with_split(rows: Rows, split: Split) -> Rows:
    slices, spare, stranded = (np.round(part, _DECIMALS) for part in split)
    return rows.set(free_slices=slices, spare_nodes=spare, stranded_nodes=stranded)


def _find_mix(rows: Rows, name: str) -> list[SizeBin]:
    """A mix by its size in nodes, its name or its file."""
    if re.fullmatch(r"[-+0-9.,e]+", name):
        try:
            return [SizeBin(int(_JOB_NODES.parse(name)), False, 1.0)]
        except InputError as error:
            raise InputError(f"--job-mix {error}") from None
    own_table = rows.catalog.user_table("job_mix")
    known = builtin_mixes() | (read_mixes(own_table) if own_table else {})
    for spelling in (name.lower(), name.lower().replace("-", "_")):
        if spelling in known:
            return normalised(known[spelling], name)
    if not os.path.splitext(name)[1] and not os.path.exists(name):
        fix = suggest(name, known)
        raise InputError(f"--job-mix {quote(name)} is not a known mix or a file: {fix}")
    mixes = read_mixes(name)
    if len(mixes) != 1:
        raise InputError(
            f"{name} holds {len(mixes)} mixes ({listing(list(mixes)[:8])}): keep one, or save it "
            "as job_mix.csv in a --data folder and choose by name"
        )
    return normalised(next(iter(mixes.values())), name)


CALCULATOR = Calculator(
    (
        Hardware.system,
        *FILE_OPTIONS,
        *_WHAT_IF_OPTIONS[:3],
        SLICE,
        _WHAT_IF_OPTIONS[3],
        Hardware.price,
    ),
    _ANSWERS,
    _compute,
)
