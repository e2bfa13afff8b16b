"""The page of ``fragmentation``: a what-if's table, or a snapshot's racks."""

import numpy as np

from rackcost.cluster.columns import SLICE, Free, Nodes, Running
from rackcost.cluster.fragmentation import columns
from rackcost.cluster.fragmentation.columns import (
    SCHEDULER,
    WAITING_SLICES,
    Demand,
    NextJob,
    Spanning,
    Stranded,
    WhatIf,
)
from rackcost.cluster.readers.scheduler_file import Job
from rackcost.cluster.report import MOST_RACKS, any_of, rack_map, short
from rackcost.cluster.snapshot import Cluster, cluster_of, has_files
from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.inputs.columns import Column
from rackcost.output.pages import Field, price_line, table
from rackcost.output.terminal import Block, count, share, usd

_MOST_SPANNING = 10
_TERMS = (
    "Stranded nodes are free, but form no whole slice; they cost money only if waiting jobs "
    "want them. A blind scheduler takes any free nodes; a packing one takes the fullest rack "
    "that fits."
)
_SPARES = "Spares are not counted as stranded: `rackcost spares` prices them as idle."
_FREE = Field(Nodes.free_nodes, "free\nnodes", count)
_STRANDED = Field(Free.stranded_nodes, "stranded\nnodes", count)
_WANTED = Field(Demand.wanted_nodes, "of which\nwanted", count)
_DOLLARS = Field(Demand.lost_usd_per_day, "lost\n$/day", usd)


def report(result: Result[None]) -> list[Block]:
    rows, ran = result.rows, result.rows.ok()
    if has_files(ran).any():
        if rows.size == 1:
            return _snapshot(rows, result.table(columns.RACKS), result.table(columns.JOBS))
        slices = Field(Free.free_slices, "free\nslices", count)
        fields = [_FREE, slices, _STRANDED, _WANTED, _DOLLARS]
        return [*table(rows, columns.OPTIONS, fields), f"{_demand(ran)} {_SPARES}", price_line(ran)]
    rounds = (ran[Stranded.rounding_nodes] >= 0.5).any()
    fields = [
        Field(SCHEDULER, "scheduler"),
        Field(Free.free_slices, "free\nslices", "{:,.1f}".format),
        _STRANDED,
        _WANTED,
        _DOLLARS,
        *([Field(Stranded.rounding_nodes, "stranded by\nrounding", count)] if rounds else []),
        Field(Free.spare_nodes, "free\nspares", count),
        _FREE,
    ]
    return [
        _what_if_conclusion(ran),
        *table(rows, columns.OPTIONS, fields),
        f"{_assumptions(ran)} {_demand(ran)} {_SPARES} {price_line(ran)}",
    ]


def _loss(row: Row) -> str:
    """What stranding costs, to follow the count of stranded nodes."""
    if not row[Demand.wanted_nodes]:
        return ", at no loss: no waiting job needs them" if row[Free.stranded_nodes] else ""
    lost = Demand.lost_usd_per_day
    dollars = f", {usd(row[lost])} a day" if row.has(lost) else ""
    return f"; waiting jobs would use {count(row[Demand.wanted_nodes])} of them{dollars}"


def _demand(rows: Rows) -> str:
    """Where the wanted slices come from, if they are the same in every row."""
    slices = set(rows[Demand.wanted_slices].tolist())
    if len(slices) > 1:
        return ""
    wanted = any_of(slices.pop(), "slice")
    if not rows.blank(WAITING_SLICES).all():
        return f"Waiting jobs want {wanted}."
    if not has_files(rows).any():
        return (
            f"One job of the mix's largest size is assumed to wait for {wanted} (--waiting-slices)."
        )
    if cluster_of(rows).snapshot.waiting is None:
        return f"One job is assumed to wait for {wanted} (--waiting-slices)."
    return f"The pending jobs want {wanted} (--waiting-slices)."


def _what_if_conclusion(rows: Rows) -> str:
    if rows.size > len(rows[SCHEDULER].compact().values):
        return _TERMS
    meaning = {
        columns.BLIND: "a scheduler that is blind to racks",
        columns.PACKING: f"{'one' if rows.size > 1 else 'a scheduler'} that packs racks",
    }
    each = sorted(map(rows.row, range(rows.size)), key=lambda row: row[SCHEDULER])
    sentences = [
        f"With {meaning[row[SCHEDULER]]}, the {count(row[Nodes.free_nodes])} free nodes hold "
        f"{row[Free.free_slices]:,.1f} whole slices on average, and "
        f"{count(row[Free.stranded_nodes])} are stranded{_loss(row)}."
        for row in each
    ]
    if (rounding := each[-1][Stranded.rounding_nodes]) >= 0.5:
        sentences.append(f"Jobs that do not fill their last slice strand {count(rounding)}.")
    return " ".join(sentences)


def _assumptions(rows: Rows) -> str:
    """The inputs that all the rows share."""
    row = rows.row()
    mix = row[WhatIf.job_mix]
    phrases: dict[Column, str] = {
        WhatIf.racks: any_of(row[WhatIf.racks], "rack"),
        Hardware.system: row[Hardware.system],
        WhatIf.occupancy: f"{share(row[WhatIf.occupancy])} occupancy",
        SLICE: f"slices of {any_of(row[SLICE], 'node')}",
        WhatIf.job_mix: f"job mix {mix}" + " (nodes a job)" * mix.isdecimal(),
    }
    same = [text for option, text in phrases.items() if len(set(rows[option].tolist())) == 1]
    return f"For {', '.join(same)}." if same else ""


def _snapshot(rows: Rows, racks: Rows, jobs: Rows) -> list[Block]:
    cluster, stranded = cluster_of(rows), racks[Free.stranded_nodes]
    by_id = {job.id: job for job in cluster.snapshot.jobs}
    in_order = [by_id[str(job_id)] for job_id in jobs.get(Running.job_id).tolist()]
    counts = {"free": cluster.free, "slices": racks[Free.free_slices], "stranded": stranded}
    cut = f"These are the {MOST_RACKS} racks with the most stranded nodes; --plot draws them all."
    return [
        _totals(rows.row()),
        _why_it_waits(rows.row()),
        *rack_map(cluster, in_order, np.argsort(-stranded, kind="stable").tolist(), counts),
        cut if racks.size > MOST_RACKS else "",
        _spanning(cluster, in_order, jobs) if jobs.size else "",
        f"{_demand(rows)} {price_line(rows)}",
    ]


def _totals(row: Row) -> str:
    slices, spare, stranded = (row[column] for column in Free)
    spares = f" {count(spare)} more are spares, which count as idle."
    spares = " 1 more is a spare, which counts as idle." if spare == 1 else spares
    return (
        f"{any_of(row[Nodes.total_nodes], 'node')} in {any_of(row[Nodes.total_racks], 'rack')}: "
        f"{count(row[Nodes.busy_nodes])} busy, {count(row[Nodes.down_nodes])} down or reserved, "
        f"{count(row[Nodes.free_nodes])} free. The free nodes hold "
        f"{any_of(slices, 'whole slice')} of {count(row[SLICE])}, and {count(stranded)} "
        f"{'is' if stranded == 1 else 'are'} stranded{_loss(row)}.{spares if spare else ''}"
    )


def _why_it_waits(row: Row) -> str:
    """Why the first job that the free slices cannot take has to wait."""
    size, slices, left = int(row[SLICE]), int(row[Free.free_slices]), row[NextJob.leftover_nodes]
    if not row.has(NextJob.nearest_rack):
        return "Every slice is free." if slices else f"No rack has {size} nodes: lower --slice."
    starting = f"{any_of(slices, 'job')} of {any_of(size, 'node')} can start now."
    job, more = (f"{starting} The next", " more") if slices else (f"A {size}-node job", "")
    free = f"{count(left)}{more} {'node is' if left == 1 else 'nodes are'} free"
    why = f"since only {free}" if left else "since no node is left"
    if left >= size:
        why = f"although {free}, because it needs them in one rack"
    fix = f"`rackcost defrag --want {slices + 1}` finds the cheapest jobs to preempt."
    return (
        f"{job} waits, {why}: the nearest, {short(row[NextJob.nearest_rack])}, is "
        f"{any_of(row[NextJob.nodes_short], 'node')} short. {fix if row[Nodes.busy_nodes] else ''}"
    )


def _spanning(cluster: Cluster, jobs: list[Job], job_table: Rows) -> str:
    spanning = np.flatnonzero(job_table[Spanning.racks_spanned] > 1).tolist()
    lines = ["Running jobs that straddle racks:" if spanning else "No running job straddles racks."]
    for at in spanning[:_MOST_SPANNING]:
        job = jobs[at]
        parts = [f"{nodes} in {short(rack)}" for rack, nodes in cluster.racks_of(job).items()]
        parts = parts if len(parts) <= 4 else [*parts[:3], f"{len(parts) - 3} more racks"]
        name = f" ({short(job.name)})" if job.name not in job.id else ""
        verdict = "; more racks than it needs" if job_table[Spanning.straddling][at] else ""
        lines.append(f"- {short(job.id)}{name}: {listing(parts)}{verdict}")
    if len(spanning) > _MOST_SPANNING:
        lines.append(f"- and {len(spanning) - _MOST_SPANNING:,} more")
    return "\n".join(lines)
