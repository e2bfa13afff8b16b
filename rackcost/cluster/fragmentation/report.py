"""The page of ``fragmentation``: a what-if's table, or a snapshot's racks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rackcost.cluster.fragmentation.calculator import BLIND, CALCULATOR, PACKING, straddlers
from rackcost.cluster.readers.scheduler_file import Job
from rackcost.cluster.report import MOST_RACKS, any_of, letters, rack_map, short, spread
from rackcost.cluster.snapshot import Cluster, cluster_of, has_files
from rackcost.engine.rows import Rows
from rackcost.inputs.quantities import plain
from rackcost.output.pages import Field, price_line, table, working
from rackcost.output.terminal import Block, count, number, percent, usd

_MOST_STRADDLERS = 10
_TERMS = (
    "Stranded nodes do no work, but form no whole slice. A blind scheduler takes any free nodes; "
    "a packing one takes the fullest rack that fits."
)
_SPARES = "Spares are not counted as stranded: `rackcost spares` prices them as idle."


def _mean(value: float) -> str:
    return f"{value:,.1f}"


def report(rows: Rows) -> list[Block]:
    ran = rows.ok()
    if has_files(ran).any():
        if rows.size == 1:
            return [*_snapshot(rows), price_line(rows)]
        fields = [Field("free_nodes", "free\nnodes", count), *_split_fields(count)]
        return [*table(rows, CALCULATOR.options, fields), _SPARES, price_line(ran)]
    fields = [Field("scheduler", "scheduler"), *_split_fields(_mean)]
    if (ran["rounding_nodes"] >= 0.5).any():
        fields.insert(3, Field("rounding_nodes", "of which\nrounding", count))
    fields += [
        Field("spare_nodes", "free\nspares", count),
        Field("free_nodes", "free\nnodes", count),
    ]
    return [
        *table(rows, CALCULATOR.options, fields),
        _what_if_conclusion(ran),
        f"{_assumptions(ran)} {_SPARES} {price_line(ran)}",
    ]


def _split_fields(show_slices: Callable[[float], str]) -> list[Field]:
    return [
        Field("free_slices", "free\nslices", show_slices),
        Field("stranded_nodes", "stranded\nnodes", count),
        Field("stranded_usd_per_day", "stranded\n$/day", usd),
    ]


def _a_day(value: float) -> str:
    return f", {usd(value)} a day" if value == value else ""


def _what_if_conclusion(rows: Rows) -> str:
    schedulers = rows.labels("scheduler").tolist()
    meaning = {
        BLIND: "a scheduler that is blind to racks",
        PACKING: "one that packs racks" if BLIND in schedulers else "a scheduler that packs racks",
    }
    if rows.size > 2 or len(set(schedulers)) < rows.size:
        return _TERMS
    each = sorted((rows.row(at) for at in range(rows.size)), key=lambda row: row["scheduler"])
    sentences = [
        f"With {meaning[row['scheduler']]}, the {count(row['free_nodes'])} free nodes hold "
        f"{_mean(row['free_slices'])} whole slices on average, and {count(row['stranded_nodes'])} "
        f"are stranded{_a_day(row['stranded_usd_per_day'])}."
        for row in each
    ]
    if (rounding := each[-1]["rounding_nodes"]) >= 0.5:
        sentences.append(f"Of these, {count(rounding)} are rounding: room that no job fills.")
    return " ".join(sentences)


def _assumptions(rows: Rows) -> str:
    """The inputs that all the rows share."""
    row = rows.row()
    phrases = {
        "racks": f"{any_of(row['racks'], 'rack')}",
        "system": row["system"],
        "occupancy": f"{row['occupancy'] * 100:.6g}% occupancy",
        "slice": f"slices of {any_of(row['slice'], 'node')}",
        "job_mix": f"job mix {row['job_mix']}" + " (nodes a job)" * row["job_mix"].isdecimal(),
    }
    same = [text for name, text in phrases.items() if len(set(rows.columns[name].tolist())) == 1]
    return f"For {', '.join(same)}." if same else ""


def _snapshot(rows: Rows) -> list[Block]:
    cluster, row = cluster_of(rows), rows.row()
    split = cluster.split(int(row["slice"]))
    worst_first = np.argsort(-split.stranded_nodes, kind="stable").tolist()
    needless = straddlers(rows)
    jobs = sorted(cluster.snapshot.jobs, key=lambda job: (job.id not in needless, -len(job.nodes)))
    counts: dict[str, Any] = {
        "free": cluster.free,
        "slices": split.slices,
        "stranded": split.stranded_nodes,
    }
    cut = f"These are the {MOST_RACKS} racks with the most stranded nodes; --plot draws them all."
    return [
        *rack_map(cluster, letters(jobs), worst_first, counts),
        cut if len(worst_first) > MOST_RACKS else "",
        _totals(row),
        _why_it_waits(cluster, row),
        _straddling(cluster, jobs, needless),
    ]


def _totals(row: dict[str, Any]) -> str:
    spares = f" {count(row['spare_nodes'])} more are spares, which count as idle."
    spares = " 1 more is a spare, which counts as idle." if row["spare_nodes"] == 1 else spares
    return (
        f"{any_of(row['total_nodes'], 'node')} in {any_of(row['total_racks'], 'rack')}: "
        f"{count(row['busy_nodes'])} busy, {count(row['down_nodes'])} down or reserved, "
        f"{count(row['free_nodes'])} free. The free nodes hold "
        f"{any_of(row['free_slices'], 'whole slice')} of {count(row['slice'])}, and "
        f"{count(row['stranded_nodes'])} {'is' if row['stranded_nodes'] == 1 else 'are'} "
        f"stranded{_a_day(row['stranded_usd_per_day'])}.{spares if row['spare_nodes'] else ''}"
    )


def _why_it_waits(cluster: Cluster, row: dict[str, Any]) -> str:
    """Why the first job that the free slices cannot take has to wait."""
    size, slices = int(row["slice"]), int(row["free_slices"])
    nearly = np.where(cluster.nodes // size > cluster.free // size, cluster.free % size, -1)
    if nearly.max() < 0:
        return "Every slice is free." if slices else f"No rack has {size} nodes: lower --slice."
    rack = int(nearly.argmax())
    left, need = row["free_nodes"] - slices * size, size - nearly[rack]
    if slices:
        job = f"{any_of(slices, 'job')} of {any_of(size, 'node')} can start now. The next"
    else:
        job = f"A {size}-node job"
    free = (
        f"{count(left)}{' more' if slices else ''} {'node is' if left == 1 else 'nodes are'} free"
    )
    why = (
        f"although {free}, because it needs them in one rack"
        if left >= size
        else f"since only {free}"
    )
    fix = f"`rackcost defrag --want {slices + 1}` finds the cheapest jobs to preempt."
    why = why if left else "since no node is left"
    return (
        f"{job} waits, {why}: the nearest, {short(cluster.names[rack])}, "
        f"is {any_of(need, 'node')} short. {fix if row['busy_nodes'] else ''}"
    )


def _straddling(cluster: Cluster, running: list[Job], needless: set[str]) -> str:
    jobs = [job for job in running if len(cluster.racks_of(job.nodes)) > 1]
    lines = [
        f"- {short(job.id)}{f' ({short(job.name)})' if job.name not in job.id else ''}: "
        f"{spread(cluster.racks_of(job.nodes))}"
        f"{'; more racks than it needs' if job.id in needless else ''}"
        for job in jobs[:_MOST_STRADDLERS]
    ]
    if len(jobs) > _MOST_STRADDLERS:
        lines.append(f"- and {len(jobs) - _MOST_STRADDLERS:,} more")
    if not jobs:
        return "No running job straddles racks." if running else ""
    return "\n".join(["Running jobs that straddle racks:", *lines])


def explain(rows: Rows) -> list[Block]:
    """The first row; in a what-if, the first for each scheduler."""
    blocks: list[Block] = []
    schedulers = rows.labels("scheduler").tolist()
    for scheduler in dict.fromkeys(schedulers):
        row = rows.row(schedulers.index(scheduler))
        steps = {BLIND: _blind_steps, PACKING: _packing_steps, "": _snapshot_steps}[str(scheduler)]
        title = f"With a {scheduler} scheduler:" if scheduler else "In the snapshot:"
        blocks += working(title, [*steps(row), *_stranded_steps(row)])
    return blocks


def _snapshot_steps(row: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (
            "free slices = sum over racks of floor(free nodes / slice)",
            f"{count(row['free_slices'])} in {count(row['total_racks'])} racks, with slice "
            f"{count(row['slice'])}",
        ),
        (
            "free spares = sum over racks with a whole slice, free or in use, of "
            "min(free mod slice, nodes mod slice - nodes down)",
            count(row["spare_nodes"]),
        ),
    ]


def _blind_steps(row: dict[str, Any]) -> list[tuple[str, str]]:
    free = f"Binomial({count(row['nodes_per_domain'])}, {plain(1 - row['occupancy'])})"
    return [
        (
            "free slices = racks x E[floor(free / slice)], free ~ Binomial(nodes, 1 - occupancy)",
            f"{count(row['racks'])} x E[floor({free} / {count(row['slice'])})] = "
            + number(row["free_slices"]),
        ),
        (
            "free spares = racks x E[min(free mod slice, nodes mod slice), if a slice is free]",
            f"{count(row['racks'])} x {number(row['spare_nodes'] / row['racks'])} = "
            + number(row["spare_nodes"]),
        ),
    ]


def _packing_steps(row: dict[str, Any]) -> list[tuple[str, str]]:
    work, nodes = row["busy_nodes"], row["nodes_per_domain"]
    segments, shared = work * row["segment_racks"], work * row["shared_racks"]
    beside_free = row["free_slices"] / (nodes // row["slice"]) * (nodes % row["slice"])
    return [
        (
            "racks taken = those of jobs of a slice or more + those that smaller jobs share",
            f"{number(segments)} + {number(shared)} = {number(segments + shared)}, for "
            f"{number(work)} nodes of work; full at {percent(row['full_at'])} occupancy",
        ),
        (
            "slices lost to churn = sqrt(sum over small jobs of their nodes squared) / rack nodes",
            f"sqrt({number(work * row['variance'])}) / {count(nodes)} = "
            + number(row["churn_slices"]),
        ),
        (
            "free slices = max(0, slices a rack x (racks - racks taken) - slices lost to churn)",
            f"max(0, {count(nodes // row['slice'])} x ({count(row['racks'])} - "
            f"{number(segments + shared)}) - {number(row['churn_slices'])}) = "
            + number(row["free_slices"]),
        ),
        (
            "free spares = those beside free slices + those beside running ones, less small jobs",
            f"{number(beside_free)} + {number(round(row['spare_nodes'] - beside_free, 6))} = "
            + number(row["spare_nodes"]),
        ),
    ]


def _stranded_steps(row: dict[str, Any]) -> list[tuple[str, str]]:
    free, slices, spare, stranded = (
        plain(round(row[name], 2))
        for name in ("free_nodes", "free_slices", "spare_nodes", "stranded_nodes")
    )
    return [
        (
            "stranded nodes = free nodes - slice x free slices - free spares",
            f"{free} - {count(row['slice'])} x {slices} - {spare} = {stranded}",
        ),
        (
            "dollars a day = stranded nodes x GPUs a node x price x 24",
            f"{stranded} x {count(row['gpus_per_node'])} x {usd(row['usd_per_gpu_hour'])} x 24 = "
            + usd(row["stranded_usd_per_day"]),
        ),
    ]
