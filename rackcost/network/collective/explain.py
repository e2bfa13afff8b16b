"""`collective --explain`: the working for the row that the page's conclusion speaks of."""

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row
from rackcost.formulas.arrays import GIGA
from rackcost.network.collective.columns import (
    ALL_REDUCE,
    ALL_TO_ALL,
    PYTORCH,
    SEND_RECV,
    Collective,
    Method,
    OnNic,
    OnScaleUp,
    Terms,
    Timing,
)
from rackcost.output.pages import working
from rackcost.output.terminal import Block, count, duration, number, size

_LINK, _NIC, _POOLED = (
    "link rate x efficiency",
    "NIC rate x efficiency",
    "g x NIC rate x efficiency",
)
# The bytes and the rate on the scale-up link, then on the NIC: by algorithm, or else by op.
_LOADS = {
    "tree": (
        "size x relay",
        "link rate x the better of switch efficiency / (1 + 1/min(n, 8)) and efficiency / 2",
        "size x min(d-1, 2)",
        _POOLED,
    ),
    "throughput": (
        "size x copies that a GPU receives",
        _LINK,
        "size x copies that reach the emptiest domain, for each of its GPUs",
        _NIC,
    ),
    "low-latency": ("size x top_k x (n-1)/n", _LINK, "size x top_k x (n-g)/n", _NIC),
    ALL_REDUCE: ("2 x size x (n-1)/n", _LINK, "2 x size x (n-1)/n", _POOLED),
    ALL_TO_ALL: ("size x (n-1)/n", _LINK, "size x (n-g)/n", _NIC),
    SEND_RECV: ("size", _LINK, "size", "usable NIC rate x share of it filled"),
}
_ONE_PASS = ("size x (n-1)/n", _LINK, "size x (n-1)/n", _POOLED)


def explain(result: Result[None]) -> list[Block]:
    row = result.rows.row(int(np.argmax(result.rows[Timing.slowdown])))
    op, algorithm = row[Collective.op], row[Timing.algorithm]
    sent, rate, nic_sent, nic_rate = _LOADS.get(algorithm) or _LOADS.get(op, _ONE_PASS)
    summed = " x the combine slowdown" if op == "combine" else ""
    latency, wire, ramp = (duration(row[c]) for c in (Terms.latency_s, Terms.wire_s, Terms.ramp_s))
    floor = "through PyTorch, the longer of that and the host's floor", duration(row[Timing.time_s])
    steps = [
        (f"scale-up time = {sent}{summed} / ({rate})", _load(row, OnScaleUp)),
        (
            f"network time = {nic_sent}{summed} / ({nic_rate})",
            _load(row, OnNic) if row[Timing.domains] > 1 else "0, as the group is in one domain",
        ),
        ("wire = (scale-up time^8 + network time^8)^(1/8): about the longer of the two", wire),
        (
            "time = latency + wire + sqrt(ramp x wire)",
            f"{latency} + {wire} + sqrt({ramp} x {wire}) = {duration(row[Terms.gpu_time_s])}",
        ),
        *([floor] if row[Method.timed_with] == PYTORCH else []),
        (
            "busbw = size / time x the collective's factor",
            f"{number(row[Timing.algbw_gb_s])} GB/s x {number(row[Terms.bus_factor], 4)} = "
            f"{number(row[Timing.busbw_gb_s])} GB/s",
        ),
    ]
    return [
        f"Working for {op} on {row[Hardware.system]}, with size = "
        f"{size(row[Timing.buffer_bytes])}, n = {count(row[Collective.gpus])} GPUs, "
        f"d = {count(row[Timing.domains])} NVLink domain(s) and "
        f"g = {count(row[Timing.local_gpus])} GPUs in the emptiest.",
        *working(f"By the {algorithm} algorithm:", steps),
    ]


def _load(row: Row, link: type[OnScaleUp | OnNic]) -> str:
    return (
        f"{size(row[link.size_bytes])} / ({number(row[link.bytes_s] / GIGA)} GB/s x "
        f"{number(row[link.efficiency])}) = {duration(row[link.time_s])}"
    )
