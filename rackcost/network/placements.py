"""The ``placement`` option: what it may say, and the spans that it gives each group."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote, suggest
from rackcost.formulas import placement
from rackcost.formulas.arrays import Floats, Ints, distinct_rows, repeated, take, unrepeated
from rackcost.formulas.placement import Arrangement, Group, Span
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option

PACKED, IN_ORDER, SCATTERED = "packed", "in-order", "scattered"
_NAMED = (PACKED, IN_ORDER, SCATTERED)
_COUNTS = re.compile(r"[0-9]{1,7}(\+[0-9]{1,7})*")
_GPUS = Column("count", name="gpus")  # each command declares its own


def _parse_placement(text: str) -> str:
    """
    >>> _parse_placement("In Order"), _parse_placement("18 + 14"), _parse_placement("16.0")
    ('in-order', '18+14', '16')
    """
    name = re.sub(r"[\s_-]+", "-", text.lower())
    if name in _NAMED:
        return name
    counts = re.sub(r"\s*\+\s*", "+", re.sub(r"[.,]0{1,2}$", "", text))
    if _COUNTS.fullmatch(counts) and all(map(int, counts.split("+"))):
        return "+".join(str(int(count)) for count in counts.split("+"))
    fix = suggest(name, _NAMED)
    raise InputError(
        f"{quote(text)} is not a placement: {fix}"
        + ("" if fix.endswith("?") else ", or nodes in each domain (16), or a split (18+14)")
    )


class Placement(Columns):
    placement = Option(
        "name",
        "Where the nodes land: packed (the fastest arrangement), in-order (racks filled one after "
        "another), scattered (a node a rack), N nodes in each rack, or a split such as 18+14.",
        default=PACKED,
        flag_default=_NAMED,
        parser=_parse_placement,
        aliases=("segment",),
    )
    oversubscription = Option(
        "number",
        "How many times the spine is slower than the NICs. It slows all traffic between racks; "
        "with 8-GPU nodes, only that of a scattered job, since packed nodes share their leaf "
        "switches.",
        default=1.0,
        low=1,
        high=1000,
        why_default="a non-blocking network",
    )


def domain_nodes(label: str) -> list[int]:
    """The node counts that a placement spells out; none for a named one."""
    return [] if label in _NAMED or not label else [int(count) for count in label.split("+")]


def split_nodes(label: str) -> int | None:
    """The nodes that a split such as 18+14 adds up to."""
    return sum(domain_nodes(label)) if "+" in label else None


def check_placement(rows: Rows, gpus: Column[Floats] = _GPUS) -> Rows:
    """Refuse a placement that the system, or the job in column ``gpus``, cannot have."""
    labels = rows[Placement.placement]
    rows = rows.refuse(
        (labels.numbers(split_nodes) == rows[gpus]) & (rows[Hardware.gpus_per_node] > 1),
        "--placement {placement} adds up to the GPUs, but it counts nodes: divide each part by "
        "{gpus_per_node}",
    )
    largest = rows[Placement.placement].numbers(lambda label: max(domain_nodes(label), default=1))
    rows = rows.refuse(
        largest > rows[Hardware.nodes_per_domain],
        "--placement {placement} puts {largest} nodes in one NVLink domain, but one of {system} "
        "holds {nodes_per_domain}: use at most that, or packed",
        largest=largest,
    )
    listed = rows[Placement.placement].numbers(split_nodes)
    nodes = np.ceil(rows[gpus] / rows[Hardware.gpus_per_node])
    counts = [text for text in map(str, labels.values) if text.isdecimal()]
    if len(counts) == len(labels.values) > 1 and Placement.placement.name in rows.context.typed:
        rows.note(
            f"--placement {','.join(counts)} is a list of cases. For one job that is split so, "
            f"write {'+'.join(counts)}.",
            nodes == sum(map(int, counts)),
        )
    return rows.refuse(
        ~np.isnan(listed) & (listed != nodes),
        "--placement {placement} adds up to {listed} nodes, but {job} GPUs of {system} are "
        "{nodes} nodes: make the two agree",
        listed=listed,
        nodes=nodes,
        job=rows[gpus],
    )


def spine_slowdown(rows: Rows, labels: Labels | None = None) -> Floats:
    """What the NIC rate is divided by, for the rows' placements or for ``labels``."""
    labels = rows[Placement.placement] if labels is None else labels
    slowdown = unrepeated(rows[Placement.oversubscription])
    if not np.any(slowdown > 1):
        return repeated(1.0, rows.size)
    shares_leaf = (rows[Hardware.nodes_per_domain] == 1) & labels.isin(PACKED, IN_ORDER)
    return np.where(shares_leaf | np.isnan(slowdown), 1.0, slowdown)


def as_group(stride: Floats, size: Floats) -> Group:
    return Group(*(whole(values) for values in np.broadcast_arrays(stride, size)))


def whole(values: Floats) -> Ints:
    return np.asarray(values).astype(np.intp)


def placed_spans(
    rows: Rows, gpus: Floats, groups: Sequence[Group], labels: Labels | None = None
) -> list[Span]:
    """Each group's span under the rows' placements, or under ``labels``.

    Every group's block must divide ``gpus``. Packed keeps earlier groups whole first.
    """
    labels = rows[Placement.placement] if labels is None else labels
    node, nodes = whole(rows[Hardware.gpus_per_node]), whole(rows[Hardware.nodes_per_domain])
    return spans_under(labels, whole(gpus), node, nodes, groups)


def spans_under(
    labels: Labels, gpus: Ints, node: Ints, nodes: Ints, groups: Sequence[Group]
) -> list[Span]:
    """The same, for nodes of ``node`` GPUs in domains of up to ``nodes``."""
    sizes = [column for group in groups for column in group]
    first, place = distinct_rows(gpus, node, nodes, labels.codes, *sizes)
    job, labels, node = gpus[first], labels[first], node[first]
    groups = [take(group, first) for group in groups]
    racks = arrangement(labels, job, node, nodes[first], groups)
    spans = [placement.group_span(job, group, racks) for group in groups]
    for row in np.flatnonzero(labels.numbers(lambda label: "+" in label)).tolist():
        split = [count * int(node[row]) for count in domain_nodes(str(labels.at(row)))]
        for group, span in zip(groups, spans, strict=True):
            span.local_gpus[row], span.domains[row] = placement.split_span(
                int(job[row]), int(group.stride[row]), int(group.size[row]), split
            )
    return [take(span, place) for span in spans]


def arrangement(
    labels: Labels, gpus: Ints, node_gpus: Ints, nodes_per_domain: Ints, groups: Sequence[Group]
) -> Arrangement:
    """The arrangement that each label stands for. A split gives only its first domain."""
    stated = whole(labels.numbers(lambda label: (domain_nodes(label) or [1])[0]))
    regular = placement.uniform(
        node_gpus * np.where(labels.isin(IN_ORDER), nodes_per_domain, stated)
    )
    packed = labels.isin(PACKED)
    if not packed.any():
        return regular
    best = placement.aligned(gpus, node_gpus, node_gpus * nodes_per_domain, groups)
    return Arrangement(
        *(np.where(packed, one, other) for one, other in zip(best, regular, strict=True))
    )
