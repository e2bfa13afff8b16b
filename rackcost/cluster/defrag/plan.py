"""One plan of preemption: which jobs may go, which should, and what waiting would take instead."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from rackcost.cluster.columns import SLICE, SOURCE
from rackcost.cluster.defrag.columns import MOVE, WAIT, Wanted
from rackcost.cluster.defrag.search import Piece, cheapest_jobs, free_after, pieces_of
from rackcost.cluster.readers.scheduler_file import Job, State
from rackcost.cluster.snapshot import Cluster, read_cluster
from rackcost.engine.context import Context
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, listing, quote
from rackcost.formulas.arrays import SECONDS_PER_HOUR, Floats, Ints, or_else
from rackcost.formulas.fragmentation import lost_work_s

UNKNOWN_LOSS_S = SECONDS_PER_HOUR  # for a job of which no time is known

_CUT_PARTITION, _CUT_NAME = 9, 8  # the widths to which squeue's default format cuts
_MOST_NAMED = 5


class Request(NamedTuple):
    slice_nodes: int
    want: int
    interval_s: float  # 0 if jobs are not known to save
    restart_s: float
    protect: str


class Preemption(NamedTuple):
    job: Job
    lost_work_s: float
    restart_s: float
    action: str  # move, if the nodes that stay free can take it at once

    @property
    def node_hours(self) -> float:
        return len(self.job.nodes) * (self.lost_work_s + self.restart_s) / SECONDS_PER_HOUR

    def cost_usd(self, usd_per_node_hour: float) -> float:
        return self.node_hours * usd_per_node_hour


class Plan(NamedTuple):
    preemptions: list[Preemption]  # the dearest first
    free_after: Ints  # for each rack
    gap: float
    wait_s: float  # until time limits free the slices; NaN if they never do
    gained_slices: float
    waiting_nodes: int  # of the jobs that cannot move
    regained_nodes: float

    @property
    def jobs(self) -> list[Job]:
        return [each.job for each in self.preemptions]


def plan_of(rows: Rows) -> Plan:
    """The plan of the first row, which is searched for once a call."""
    row = rows.row()
    times = row[Wanted.interval_s], row[Wanted.restart_s]
    request = Request(int(row[SLICE]), int(row[Wanted.want]), *times, row[Wanted.protect])
    return rows.context.once(_search, request, *(row[option] for option in SOURCE))


def _search(context: Context, request: Request, *source: str) -> Plan:
    cluster = context.once(read_cluster, *source)
    snapshot, free = cluster.snapshot, (cluster.free // request.slice_nodes).sum()
    if request.want > free:
        if snapshot.plan_refusal:
            raise InputError(snapshot.plan_refusal)
        if not snapshot.knows_jobs:
            raise InputError(
                f"--want {request.want} is more than the {free} free, and no file lists jobs that "
                "could go: add --jobs, with squeue's output or kubectl's pods"
            )
        for note in snapshot.plan_notes:
            context.note(note)
    return make_plan(cluster, request, context.note)


def make_plan(cluster: Cluster, request: Request, note: Callable[[str], None]) -> Plan:
    """The cheapest plan. Raises ``InputError``, with what blocks it, if there is none."""
    jobs, slice_nodes = cluster.snapshot.jobs, request.slice_nodes
    pieces = pieces_of(cluster)
    protected = _protected(jobs, request.protect, note)
    movable = [piece for piece in pieces if protected.isdisjoint(piece.jobs)]
    _check_possible(cluster, pieces, movable, protected, request)
    lost_s = _lost_work_s(jobs, request.interval_s, note)
    restart_s = or_else(np.array([job.restart_s for job in jobs]), request.restart_s)
    node_s = (lost_s + restart_s) * [len(job.nodes) for job in jobs]
    chosen, gap = cheapest_jobs(cluster.free, movable, node_s, slice_nodes, request.want)
    after = free_after(cluster.free, pieces, set(chosen))
    blocked = cluster.nodes_in(State.BLOCKED).tolist()
    spreads = [Counter(cluster.rack_of[node] for node in jobs[at].nodes) for at in chosen]
    # A job that takes its racks whole needs as much room again.
    needs = [[nodes + blocked[rack] for rack, nodes in racks.items()] for racks in spreads]
    moves = _moves(after, [sorted(each, reverse=True) for each in needs], request)
    preemptions = [
        Preemption(jobs[at], float(lost_s[at]), float(restart_s[at]), MOVE if moved else WAIT)
        for at, moved in zip(chosen, moves, strict=True)
    ]
    preemptions.sort(key=lambda each: -each.node_hours)
    split = cluster.split(slice_nodes)
    gained = request.want - split.slices.sum()
    waiting = sum(len(each.job.nodes) for each in preemptions if each.action == WAIT)
    # Only stranded nodes count as regained: the spares are already priced as idle.
    regained = float(np.clip(gained * slice_nodes - waiting, 0, split.stranded_nodes.sum()))
    wait_s = _wait_s(cluster, pieces, request)
    return Plan(preemptions, after, gap, wait_s, gained, waiting, regained)


def _protected(jobs: list[Job], protect: str, note: Callable[[str], None]) -> set[int]:
    places = {place for place, job in enumerate(jobs) if job.protected}
    if places:
        named = _some([jobs[place].id for place in sorted(places)])
        note(f"These jobs are marked protected, or would not start again, so they stay: {named}.")
    for word in filter(None, protect.split(",")):
        matches = {place for place, job in enumerate(jobs) if _is_named(job, word.lower())}
        if not matches:
            names = {n for j in jobs for n in (j.partition, j.name, j.user, *j.other_names)}
            names -= {job.id for job in jobs}
            if near := get_close_matches(word, names, n=1, cutoff=0.8):
                raise InputError(
                    f"--protect {quote(word)} names no running job: did you mean {quote(near[0])}?"
                )
            note(f"--protect {quote(word)} names no running job, partition or user.")
        places |= matches
    return places


def _is_named(job: Job, word: str) -> bool:
    """In doubt a job is protected: by any of its names, in any case, and where squeue cut one."""
    array = job.id.partition("_")[0]
    texts = (job.id, array, job.partition, job.name, job.user, *job.other_names)
    names = {text.lower() for text in texts if text}
    cut = ((job.partition, _CUT_PARTITION), (job.name, _CUT_NAME), (job.user, _CUT_NAME))
    return any(word == name or fnmatchcase(name, word) for name in names) or any(
        len(text) == width and word.startswith(text.lower()) for text, width in cut
    )


def _check_possible(
    cluster: Cluster,
    pieces: list[Piece],
    movable: list[Piece],
    protected: set[int],
    request: Request,
) -> None:
    jobs, slice_nodes, want = cluster.snapshot.jobs, request.slice_nodes, request.want
    everyone = range(len(jobs))
    reachable = free_after(cluster.free, movable, everyone) // slice_nodes
    if (most := int(reachable.sum())) >= want:
        return
    unprotected, healthy, built = (
        nodes // slice_nodes
        for nodes in (
            free_after(cluster.free, pieces, everyone),
            cluster.nodes_in(State.FREE, State.BLOCKED, State.BUSY),
            cluster.nodes,
        )
    )
    racks = np.array(cluster.names, object)
    unprotect = ""
    if built.sum() < want:
        cause = f"the racks hold only {built.sum():,} even when empty"
    elif healthy.sum() < want:
        cause = f"too many nodes are down or reserved in {_some(list(racks[healthy < built]))}"
    elif unprotected.sum() < want:
        where = _some(list(racks[unprotected < healthy]))
        cause = f"nodes in {where} are busy with jobs that --jobs does not list"
    else:
        blocking = {j for p in pieces if reachable[p.rack] < unprotected[p.rack] for j in p.jobs}
        named = _some([jobs[place].id for place in sorted(blocking & protected)])
        cause = f"jobs that are protected, or would not start again, are in the way ({named})"
        unprotect = "--protect fewer, " if request.protect else ""
    fix = unprotect + (
        f"ask for at most {most:,}, or" if most else "or use" if unprotect else "use"
    )
    raise InputError(
        f"--want {want} with --slice {slice_nodes} cannot be met, because {cause}: {fix} a "
        "smaller --slice"
    )


def _some(names: list[str]) -> str:
    more = [f"{len(names) - _MOST_NAMED:,} more"] if len(names) > _MOST_NAMED else []
    return listing([*map(quote, names[:_MOST_NAMED]), *more])


def _lost_work_s(jobs: list[Job], interval_s: float, note: Callable[[str], None]) -> Floats:
    lost_s = lost_work_s(
        np.array([job.elapsed_s for job in jobs]),
        np.array([job.checkpoint_age_s for job in jobs]),
        or_else(np.array([job.interval_s for job in jobs]), interval_s),
    )
    if unknown := int(np.isnan(lost_s).sum()):
        note(
            f"No time is known for {unknown:,} of the jobs, so each is taken to lose an hour of "
            "work: give --interval-s, or a column elapsed_s or checkpoint_age_s."
        )
    return np.nan_to_num(lost_s, nan=UNKNOWN_LOSS_S)


def _moves(after: Ints, jobs: list[list[int]], request: Request) -> list[bool]:
    """Whether each job, given as its nodes in each rack, fits beside the wanted slices."""
    slices = after // request.slice_nodes
    wanted = np.diff(np.minimum(np.cumsum(slices), request.want), prepend=0)
    left = after - wanted * request.slice_nodes
    moves = [False] * len(jobs)
    for at in sorted(range(len(jobs)), key=lambda at: -sum(jobs[at])):
        rest = left.copy()
        for nodes in jobs[at]:
            rest[np.where(rest >= nodes, rest, np.inf).argmin()] -= nodes
        if rest.min() >= 0:
            left, moves[at] = rest, True
    return moves


def _wait_s(cluster: Cluster, pieces: list[Piece], request: Request) -> float:
    """When the slices come free, if each job runs to its limit and no other job starts."""
    left_s = [max(job.time_limit_s - job.elapsed_s, 0.0) for job in cluster.snapshot.jobs]
    times = sorted({0.0, *filter(math.isfinite, left_s)})

    def is_enough(time_s: float) -> bool:
        ended = {place for place, each in enumerate(left_s) if each <= time_s}
        free = free_after(cluster.free, pieces, ended)
        return bool((free // request.slice_nodes).sum() >= request.want)

    return [*times, math.nan][bisect_left(times, True, key=is_enough)]
