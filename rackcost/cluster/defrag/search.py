"""The cheapest set of jobs whose going frees whole slices: an integer program.

Choose jobs x, and for each rack whether it gains a slice (z) and how many more (w). A piece is a
set of nodes in one rack that the same jobs hold; it counts (v) once they have all gone.

    minimise   sum of cost x
    such that  v <= x for each job on the piece, and v <= z for its rack
               sum of nodes v >= shortfall z + slice w, in each rack
               sum of (z + w) >= the slices to gain

v <= z changes no answer, but makes the linear relaxation far tighter.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from rackcost.cluster.readers.scheduler_file import State
from rackcost.cluster.snapshot import Cluster
from rackcost.formulas.arrays import Floats, Ints

SEARCH_S = 5.0  # with reading and printing, 500 racks answer within ten seconds


class Piece(NamedTuple):
    """Nodes of one rack that come free when all of ``jobs`` have gone."""

    rack: int
    jobs: tuple[int, ...]  # places in the snapshot's list
    nodes: int


class Choice(NamedTuple):
    jobs: list[int]
    gap: float  # the share of its cost that a better choice might save; 0 if proven the cheapest


def pieces_of(cluster: Cluster) -> list[Piece]:
    """A node that is draining or reserved is in no piece: it stays out when its job has gone.

    A blocked one comes free with the jobs that have taken its rack.
    """
    holders: dict[str, list[int]] = {}
    in_rack: dict[int, dict[int, None]] = {}
    for place, job in enumerate(cluster.snapshot.jobs):
        for node in job.nodes:
            in_rack.setdefault(cluster.rack_of[node], {})[place] = None
            if cluster.snapshot.states[node] == State.BUSY:
                holders.setdefault(node, []).append(place)
    for node, state in cluster.snapshot.states.items():
        if state == State.BLOCKED and cluster.rack_of[node] in in_rack:
            holders[node] = list(in_rack[cluster.rack_of[node]])
    counts = Counter((cluster.rack_of[node], tuple(jobs)) for node, jobs in holders.items())
    return [Piece(rack, jobs, nodes) for (rack, jobs), nodes in counts.items()]


def free_after(free: Ints, pieces: Iterable[Piece], gone: Collection[int]) -> Ints:
    """Each rack's free nodes once the jobs of ``gone``, best given as a set, have left."""
    after = free.copy()
    for piece in pieces:
        if all(job in gone for job in piece.jobs):
            after[piece.rack] += piece.nodes
    return after


def cheapest_jobs(
    free: Ints, pieces: list[Piece], costs: Floats, slice_nodes: int, want: int
) -> Choice:
    """The jobs to preempt. ``pieces`` are those that may be freed, and must be enough."""
    gain = want - int((free // slice_nodes).sum())
    if gain <= 0:
        return Choice([], 0.0)
    room = free_after(free, pieces, range(len(costs))) // slice_nodes - free // slice_nodes
    pieces = [piece for piece in pieces if room[piece.rack]]
    found, bound = _solve(free, room, pieces, costs, slice_nodes, gain)
    choices = [] if found is None else [found]
    if bound is not None:  # time ran out, and a plain rule may beat what the solver had reached
        whole, shared = _node_prices(pieces, costs)
        by_whole, _ = _rack_by_rack(free, pieces, whole, slice_nodes, gain)
        by_share, least = _rack_by_rack(free, pieces, shared, slice_nodes, gain)
        choices, bound = [*choices, by_whole, by_share], max(bound, least)
    pruned = [_without_needless(jobs, free, pieces, costs, slice_nodes, want) for jobs in choices]
    jobs = min(pruned, key=lambda each: float(costs[each].sum()))
    total = float(costs[jobs].sum())
    return Choice(jobs, 0.0 if bound is None or not total else max(0.0, 1 - bound / total))


def _solve(
    free: Ints, room: Ints, pieces: list[Piece], costs: Floats, slice_nodes: int, gain: int
) -> tuple[set[int] | None, float | None]:
    """The best choice found, if any; and a lower bound, unless that choice is proven the best."""
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import coo_array

    z_at, w_at, v_at = len(costs), len(costs) + len(free), len(costs) + 2 * len(free)
    at_most_zero: list[dict[int, float]] = []
    filled: list[dict[int, float]] = []
    for rack, shortfall in enumerate((slice_nodes - free % slice_nodes).tolist()):
        filled.append({z_at + rack: shortfall, w_at + rack: slice_nodes})
        at_most_zero.append({w_at + rack: 1, z_at + rack: -max(int(room[rack]) - 1, 0)})
    for v, piece in enumerate(pieces, v_at):
        filled[piece.rack][v] = -piece.nodes
        at_most_zero += [{v: 1, other: -1} for other in (z_at + piece.rack, *piece.jobs)]
    constraints = [*at_most_zero, *filled, dict.fromkeys(range(z_at, v_at), -1.0)]
    row, column, value = zip(
        *((at, *term) for at, terms in enumerate(constraints) for term in terms.items()),
        strict=True,
    )
    size = v_at + len(pieces)
    places = np.array(row, np.int32), np.array(column, np.int32)  # scipy before 1.15 needs 32 bits
    scale = float(np.median(costs[costs > 0])) if costs.any() else 1.0
    most = [np.ones(len(costs)), room > 0, np.maximum(room - 1, 0), np.ones(len(pieces))]
    result = milp(
        np.pad(costs / scale, (0, size - len(costs))),
        integrality=(np.arange(size) < v_at).astype(np.intp),
        bounds=Bounds(0, np.concatenate(most)),
        constraints=LinearConstraint(
            coo_array((value, places), shape=(len(constraints), size)).tocsr(),
            ub=np.append(np.zeros(len(constraints) - 1), -gain),
        ),
        options={"time_limit": SEARCH_S, "mip_rel_gap": 0},
    )
    if result.x is None:
        return None, 0.0
    chosen = set(np.flatnonzero(result.x[: len(costs)] > 0.5).tolist())
    return chosen, None if result.success else max(result.mip_dual_bound or 0.0, 0.0) * scale


def _node_prices(pieces: list[Piece], costs: Floats) -> tuple[list[float], list[float]]:
    """A node of each piece, with its jobs' whole cost, and with its even share of that cost."""
    nodes = np.zeros(len(costs))
    for piece in pieces:
        nodes[list(piece.jobs)] += piece.nodes
    return (
        [sum(costs[job] for job in piece.jobs) / piece.nodes for piece in pieces],
        [sum(costs[job] / nodes[job] for job in piece.jobs) for piece in pieces],
    )


def _rack_by_rack(
    free: Ints, pieces: list[Piece], prices: list[float], slice_nodes: int, gain: int
) -> tuple[set[int], float]:
    """The cheapest slices if nodes could be bought one by one: their jobs, and their price.

    At even shares no choice can cost less than that price.
    """
    offers: list[tuple[float, set[int]]] = []
    filling: list[list[tuple[float, Piece]]] = [[] for _ in free]
    shortfall = (slice_nodes - free % slice_nodes).tolist()
    for price, piece in sorted(zip(prices, pieces, strict=True)):
        for _ in range(piece.nodes):
            nodes = filling[piece.rack]
            nodes.append((price, piece))
            if len(nodes) == shortfall[piece.rack]:
                jobs = {job for _, each in nodes for job in each.jobs}
                offers.append((sum(each for each, _ in nodes), jobs))
                filling[piece.rack], shortfall[piece.rack] = [], slice_nodes
    taken = sorted(offers, key=lambda offer: offer[0])[:gain]
    return {job for _, jobs in taken for job in jobs}, float(sum(price for price, _ in taken))


def _without_needless(
    jobs: set[int], free: Ints, pieces: list[Piece], costs: Floats, slice_nodes: int, want: int
) -> list[int]:
    """Spare every job that the slices do not need, the dearest first. One may cost nothing."""
    gone, after = set(jobs), free_after(free, pieces, jobs)
    held: dict[int, list[Piece]] = {}
    for piece in pieces:
        for job in piece.jobs:
            held.setdefault(job, []).append(piece)
    for job in sorted(jobs, key=lambda job: (-costs[job], job)):
        fewer = after - free_after(0 * free, held.get(job, []), gone)
        if (fewer // slice_nodes).sum() >= want:
            gone.remove(job)
            after = fewer
    return sorted(gone)
