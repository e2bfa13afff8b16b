"""The algorithms that each row's collective may use, and the fastest of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import collectives, dispatch
from rackcost.formulas.arrays import Bools, Floats, Ints, Numbers, take
from rackcost.formulas.collectives import Fabric, Route
from rackcost.formulas.placement import Span
from rackcost.inputs.labels import Labels
from rackcost.network.collective.columns import (
    ALL_REDUCE,
    ALL_TO_ALL,
    MOE_OPS,
    PYTORCH,
    SEND_RECV,
    SPAN,
    Collective,
    Method,
    Routing,
    Timing,
)


class Fastest(NamedTuple):
    time_s: Floats
    winner: Ints  # each row's place in ``routes``
    routes: list[tuple[Ints | slice, Route]]  # each with the rows that it is for
    names: list[str]

    def term(self, read: Callable[[Route], Numbers]) -> Floats:
        """A term of each row's fastest route."""
        values = np.zeros(len(self.winner))
        for place, (at, route) in enumerate(self.routes):
            values[at] = np.where(self.winner[at] == place, read(route), values[at])
        return values

    def algorithm(self) -> Labels:
        return Labels(self.winner, self.names).compact()


def fastest_route(rows: Rows, fabric: Fabric, span: Span | None = None) -> Fastest:
    """Each row's fastest way to move ``buffer_bytes``, where its GPUs lie or else in ``span``."""
    best = Fastest(np.full(rows.size, np.inf), np.zeros(rows.size, np.intp), [], [])
    span, inputs = span or rows.load(SPAN, Span), rows.only((Timing.buffer_bytes, *Routing))
    for op in rows[Collective.op].compact().values:
        members = rows[Collective.op].isin(op)
        at: Ints | slice = slice(None)  # the usual sweep has one op, and needs no copies
        own = inputs, span, fabric
        if not members.all():
            at = np.flatnonzero(members)
            own = inputs.take(at), take(span, at), take(fabric, at)
        for name, usable, route in _routes(str(op), *own):
            time_s = route.time_s()
            wins = usable & (time_s < best.time_s[at])
            best.time_s[at] = np.where(wins, time_s, best.time_s[at])
            best.winner[at] = np.where(wins, len(best.routes), best.winner[at])
            best.routes.append((at, route))
            best.names.append(name)
    return best


def as_timed(rows: Rows, gpu_time_s: Floats, fabric: Fabric) -> Floats:
    """What each row's method would time. Host and GPUs work at once, so the longer counts."""
    floor_s = np.where(rows[Method.timed_with].isin(PYTORCH), fabric.host_floor_s, 0.0)
    return np.maximum(gpu_time_s, floor_s)


def bus_factor(rows: Rows) -> Floats:
    """busbw over algbw. Dispatch and combine count as an all-to-all of top_k copies."""
    op, others = rows[Collective.op], 1 - 1 / rows[Collective.gpus]
    passes = np.where(op.isin(*MOE_OPS), rows[Routing.top_k], 1 + op.isin(ALL_REDUCE))
    return np.where(op.isin(SEND_RECV), 1.0, passes * others)


def _routes(
    op: str, rows: Rows, span: Span, fabric: Fabric
) -> list[tuple[str, Bools | bool, Route]]:
    """The algorithms for ``op``, each with the rows that may use it."""
    size = rows[Timing.buffer_bytes]
    if op in MOE_OPS:
        size = size * fabric.combine_slowdown if op == "combine" else size
        top_k, reach, decodes = (
            rows[Routing.top_k],
            rows[Routing.reach],
            rows[Routing.low_latency] == 1,
        )
        return [
            ("throughput", ~decodes, dispatch.throughput_kernel(size, top_k, span, fabric, reach)),
            ("low-latency", decodes, dispatch.low_latency_kernel(size, top_k, span, fabric)),
        ]
    if op == ALL_REDUCE:
        return [
            ("ring", True, collectives.ring(size, span, fabric, passes=2)),
            ("tree", True, collectives.tree(size, span, fabric)),
        ]
    if op in (ALL_TO_ALL, SEND_RECV):
        direct = collectives.all_to_all if op == ALL_TO_ALL else collectives.send_recv
        return [("direct", True, direct(size, span, fabric))]
    return [("ring", True, collectives.ring(size, span, fabric))]
