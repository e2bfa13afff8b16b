"""`collective`: the time and bandwidth of one collective, inside and across NVLink domains."""

from __future__ import annotations

import re

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import MOST_GPUS, Hardware, with_system
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote, suggest
from rackcost.formulas import collectives, dispatch
from rackcost.formulas.arrays import GIB, GIGA, Bools, Floats
from rackcost.formulas.collectives import Fabric, Route
from rackcost.formulas.placement import Span
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.network.fabric import FABRIC_COLUMNS, NIC_GBPS, fabric_of, with_fabric
from rackcost.network.placements import (
    OVERSUBSCRIPTION,
    PACKED,
    PLACEMENT,
    as_group,
    check_placement,
    placed_spans,
    spine_slowdown,
)

ALL_REDUCE, ALL_TO_ALL, SEND_RECV = "all-reduce", "all-to-all", "send-recv"
NCCL_OPS = (ALL_REDUCE, "all-gather", "reduce-scatter", ALL_TO_ALL, SEND_RECV)
MOE_OPS = ("dispatch", "combine")
LATENCY, SCALE_UP, NETWORK = "latency", "scale-up", "network"
LARGE_BYTES = 2**28  # from here on the links decide, and the error is smaller

# With their scales: a 32-bit one for 128 values in fp8, an 8-bit one for 16 values in nvfp4.
VALUE_BYTES = {"bf16": 2.0, "fp8": 1 + 4 / 128, "nvfp4": 0.5 + 1 / 16}
_DEFAULT_BYTES = GIB
_DEEPSEEK_V3 = {"tokens_per_gpu": 4096.0, "hidden": 7168.0, "top_k": 8.0}
_MOE_PANEL = "Dispatch and combine"


def parse_op(text: str, known: tuple[str, ...] = NCCL_OPS + MOE_OPS) -> str:
    """
    >>> parse_op("AllReduce"), parse_op("alltoall_perf"), parse_op("all2all")
    ('all-reduce', 'all-to-all', 'all-to-all')
    """
    letters = re.sub(r"[\s_-]|perf(_mpi)?$", "", text.lower()).replace("2", "to")
    for op in known:
        if letters == op.replace("-", ""):
            return op
    raise InputError(f"{quote(text)} is not a known collective: {suggest(text, known)}")


GPUS_PER_DOMAIN = Option(
    "count",
    "The group's GPUs in each NVLink domain, in place of a placement; the last domain has the "
    "rest. It may be part of a node.",
    name="gpus_per_domain",
    low=1,
    high=MOST_GPUS,
)
_MOE_OPTIONS = tuple(
    option.replace(panel=_MOE_PANEL)
    for option in (
        Option(
            "count",
            "The tokens that each GPU routes.",
            name="tokens_per_gpu",
            low=1,
            high=1e8,
            why_default="one sequence of DeepSeek-V3's training",
        ),
        Option(
            "count",
            "The values in a token.",
            name="hidden",
            low=1,
            high=1e6,
            why_default="DeepSeek-V3's",
        ),
        Option(
            "name",
            "The format in which tokens travel.",
            name="dtype",
            choices=tuple(VALUE_BYTES),
            synonyms={"fp16": "bf16", "mxfp8": "fp8", "fp4": "nvfp4"},
            why_default="DeepSeek-V3 dispatches in fp8 and combines in bf16",
        ),
        Option(
            "count",
            "The experts that a token goes to.",
            name="top_k",
            low=1,
            high=1024,
            why_default="DeepSeek-V3's",
        ),
        Option(
            "share",
            "The share of the experts among which a token may choose: 0.5 for 4 groups of 8.",
            name="reach",
            low=0.01,
            high=1,
            why_default="routing that is not limited to groups",
        ),
        Option(
            "switch",
            "Use a decode kernel, which starts sooner but sends a copy for every expert.",
            name="low_latency",
            why_default="a throughput kernel, as in training and prefill",
        ),
    )
)
OPTIONS = (
    Hardware.system,
    Option(
        "name",
        f"The collective: {', '.join(NCCL_OPS)}, or a MoE layer's dispatch or combine.",
        name="op",
        default=ALL_REDUCE,
        parser=parse_op,
        why_default="the collective of tensor and data parallelism",
    ),
    Option("count", "The GPUs that take part.", name="gpus", low=2, high=MOST_GPUS, required=True),
    Option(
        "bytes",
        "The whole buffer, as in nccl-tests; for dispatch and combine, one GPU's tokens before "
        "they are copied.",
        name="size",
        low=1,
        high=2.0**50,
        why_default="large enough to show the links, not the latency",
    ),
    *_MOE_OPTIONS,
    NIC_GBPS,
    OVERSUBSCRIPTION,
    GPUS_PER_DOMAIN,
    PLACEMENT.replace(default=None, flag_default=()),
)
ANSWERS = (
    *FABRIC_COLUMNS,
    Column("count", "The size in use: the given one, or that of the tokens.", name="buffer_bytes"),
    Column("count", "The NVLink domains that the group lies in.", name="domains"),
    Column("count", "The fewest of its GPUs that share a domain.", name="local_gpus"),
    Column("number", "The time of one call.", name="time_s"),
    Column("number", "Size over time, in GB/s.", name="algbw_gb_s"),
    Column("number", "Bus bandwidth, as nccl-tests reports it, in GB/s.", name="busbw_gb_s"),
    Column("text", "The fastest algorithm, which the time is for.", name="algorithm"),
    Column("text", "What takes most of the time: latency, scale-up or network.", name="limited_by"),
    Column("number", "The time over that of the same group, packed.", name="slowdown"),
)


def compute(rows: Rows) -> Rows:
    rows = _with_span(_with_buffer(with_fabric(with_system(_with_placements(rows)))))
    route, algorithm = fastest_route(rows, span_of(rows), fabric_of(rows, rows["spine_slowdown"]))
    packed = Labels.repeat(PACKED, rows.size)
    packed_fabric = fabric_of(rows, spine_slowdown(rows, packed))
    packed_route, _ = fastest_route(rows, _placed_span(rows, packed), packed_fabric)
    time_s = route.time_s()
    algbw_gb_s = rows["buffer_bytes"] / time_s / GIGA
    link = np.where(route.scale_up_s >= route.nic_s, 1, 2)
    limit = np.where(time_s > 2 * route.wire_s(), 0, link)
    return rows.set(
        **route._asdict(),
        time_s=time_s,
        algbw_gb_s=algbw_gb_s,
        busbw_gb_s=algbw_gb_s * bus_factor(rows),
        algorithm=algorithm,
        limited_by=Labels(limit, (LATENCY, SCALE_UP, NETWORK)),
        slowdown=time_s / packed_route.time_s(),
    )


def span_of(rows: Rows) -> Span:
    return Span(rows["gpus"], rows["local_gpus"], rows["domains"])


def filled_span(gpus: Floats, gpus_per_domain: Floats) -> Span:
    """Domains filled one after another with ``gpus_per_domain`` each.

    >>> [float(x[0]) for x in filled_span(np.array([100.0]), np.array([72.0]))]
    [100.0, 28.0, 2.0]
    """
    domains = np.ceil(gpus / gpus_per_domain)
    return Span(gpus, gpus - (domains - 1) * gpus_per_domain, domains)


def bus_factor(rows: Rows) -> Floats:
    """busbw over algbw. Dispatch and combine count as an all-to-all of top_k copies."""
    op, others = rows.labels("op"), 1 - 1 / rows["gpus"]
    passes = np.where(op.isin(*MOE_OPS), rows["top_k"], 1 + op.isin(ALL_REDUCE))
    return np.where(op.isin(SEND_RECV), 1.0, passes * others)


def fastest_route(rows: Rows, span: Span, fabric: Fabric) -> tuple[Route, Labels]:
    """Each row's fastest way to move ``buffer_bytes`` in its ``op``, and that algorithm's name."""
    best, best_s = Route(0.0, np.zeros(rows.size), 0.0, 0.0), np.full(rows.size, np.inf)
    algorithm = Labels.repeat("", rows.size)
    for op in rows.labels("op").compact().values:
        for name, (usable, route) in _routes(str(op), rows, span, fabric).items():
            time_s = route.time_s()
            wins = rows.labels("op").isin(op) & usable & (time_s < best_s)
            best = Route(*(np.where(wins, new, old) for new, old in zip(route, best, strict=True)))
            best_s, algorithm = np.where(wins, time_s, best_s), algorithm.where(wins, name)
    return best, algorithm


def _routes(
    op: str, rows: Rows, span: Span, fabric: Fabric
) -> dict[str, tuple[Bools | bool, Route]]:
    """The algorithms for ``op``, each with the rows that may use it."""
    size = rows["buffer_bytes"]
    if op in MOE_OPS:
        size = size * fabric.combine_slowdown if op == "combine" else size
        top_k, decodes = rows["top_k"], rows["low_latency"] == 1
        return {
            "throughput": (
                ~decodes,
                dispatch.once_a_place(size, top_k, span, fabric, rows["reach"]),
            ),
            "low-latency": (decodes, dispatch.every_copy(size, top_k, span, fabric)),
        }
    if op == ALL_REDUCE:
        return {
            "ring": (True, collectives.ring(size, span, fabric, passes=2)),
            "tree": (True, collectives.tree(size, span, fabric)),
        }
    if op in (ALL_TO_ALL, SEND_RECV):
        direct = collectives.exchange if op == ALL_TO_ALL else collectives.shift
        return {"direct": (True, direct(size, span, fabric))}
    return {"ring": (True, collectives.ring(size, span, fabric))}


def _with_placements(rows: Rows) -> Rows:
    """Rows that say nothing of where they lie: packed in a sheet, else the three placements."""
    if not rows.context.from_sheet and not rows.context.supplied & {"placement", "gpus_per_domain"}:
        named = PLACEMENT.flag_default
        row, which = np.divmod(np.arange(rows.size * len(named)), len(named))
        return rows.take(row).set(placement=Labels(which, named))
    return rows.fill(placement=Labels(rows.blank("gpus_per_domain"), ("", PACKED)))


def _with_buffer(rows: Rows) -> Rows:
    op = rows.labels("op")
    moe = op.isin(*MOE_OPS)
    for option in _MOE_OPTIONS:
        unused = f"{option.flag} applies only to dispatch and combine; the other rows ignore it."
        rows.note(unused, ~moe & rows.given(option.name))
    by_tokens = moe & (rows.blank("size") | rows.given("tokens_per_gpu"))
    dtype = op.map(lambda name: "fp8" if name == "dispatch" else "bf16").where(~by_tokens, "")
    rows.fill(
        size=np.where(moe, np.nan, _DEFAULT_BYTES),
        tokens_per_gpu=np.where(by_tokens, _DEEPSEEK_V3["tokens_per_gpu"], np.nan),
        hidden=np.where(by_tokens, _DEEPSEEK_V3["hidden"], np.nan),
        dtype=dtype,
        top_k=np.where(moe, _DEEPSEEK_V3["top_k"], np.nan),
        reach=np.where(moe, 1.0, np.nan),
        low_latency=np.where(moe, 0.0, np.nan),
    )
    rows.note(
        "--size sets the bytes of dispatch and combine, so --hidden and --dtype are not used.",
        moe & ~by_tokens & (rows.given("hidden") | rows.given("dtype")),
    )
    token_bytes = np.ceil(rows["hidden"] * rows.labels("dtype").numbers(VALUE_BYTES.get))
    rows.set(buffer_bytes=np.where(by_tokens, rows["tokens_per_gpu"] * token_bytes, rows["size"]))
    return rows.refuse(
        ~rows.blank("size") & (rows["size"] != rows["buffer_bytes"]),
        "--size {size} disagrees with {tokens_per_gpu} tokens of {hidden} {dtype} values, which "
        "are {buffer_bytes} bytes: give --size or --tokens-per-gpu",
    )


def _with_span(rows: Rows) -> Rows:
    rows = check_placement(check_gpus_per_domain(rows))
    placed = _placed_span(rows, rows.labels("placement"))
    filled = filled_span(rows["gpus"], rows["gpus_per_domain"])
    stated = ~rows.blank("gpus_per_domain")
    rows.set(
        local_gpus=np.where(stated, filled.local_gpus, placed.local_gpus),
        domains=np.where(stated, filled.domains, placed.domains),
        spine_slowdown=spine_slowdown(rows),
    )
    differ = (placed.local_gpus != rows["local_gpus"]) | (placed.domains != rows["domains"])
    return rows.refuse(
        differ & ~rows.blank("placement"),
        "--gpus-per-domain {gpus_per_domain} disagrees with --placement {placement}, which leaves "
        "{fewest} of the {gpus} GPUs in its emptiest domain: give one of the two",
        fewest=placed.local_gpus,
    )


def check_gpus_per_domain(rows: Rows) -> Rows:
    capacity = rows["gpus_per_node"] * rows["nodes_per_domain"]
    return rows.refuse(
        rows["gpus_per_domain"] > capacity,
        "--gpus-per-domain {gpus_per_domain} is more than the {capacity} GPUs in an NVLink domain "
        "of {system}: give at most that, or another --system",
        capacity=capacity,
    )


def _placed_span(rows: Rows, labels: Labels) -> Span:
    gpus = rows["gpus"]
    return placed_spans(rows, gpus, [as_group(np.ones(rows.size), gpus)], labels)[0]


CALCULATOR = Calculator(OPTIONS, ANSWERS, compute)
