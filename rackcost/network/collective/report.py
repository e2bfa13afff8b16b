"""The page of `collective`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rackcost.catalog.constants import error_band
from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.formulas.arrays import GIGA, Numbers
from rackcost.formulas.collectives import Fabric, Route, scale_up_rate
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.network.collective.calculator import (
    ALL_REDUCE,
    ALL_TO_ALL,
    LARGE_BYTES,
    LATENCY,
    MOE_OPS,
    NETWORK,
    OPTIONS,
    SEND_RECV,
    bus_factor,
    span_of,
)
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import PACKED, PLACEMENT
from rackcost.output.pages import Field, input_field, table, varying, working
from rackcost.output.terminal import Block, count, duration, number, percent, size

_FIELDS = (
    Field("time_s", "time", duration),
    Field("busbw_gb_s", "busbw\nGB/s", number),
    Field("slowdown", "against\npacked", lambda value: f"{value:,.2f}x"),
    Field("limited_by", "limited\nby"),
    Field("algbw_gb_s", "algbw\nGB/s", number),
    Field("domains", "NVLink\ndomains", count),
)
_NOTICEABLE = 1.005
_DECODE_TOKENS = 256  # up to here, engines use their low-latency kernels
_MOST_MEASURED_GPUS = 1440
_UNMEASURED = {"rubin": "Rubin", "cdna3": "AMD", "cdna4": "AMD"}
_PHRASES = {
    "gpus": "{} GPUs",
    "tokens_per_gpu": "{} tokens a GPU",
    "top_k": "top {}",
    "nic_gbps": "{} Gb/s NICs",
    "gpus_per_domain": "{} in a domain",
    **dict.fromkeys(("system", "op", "size", "dtype"), "{}"),
}
_UNSAID = {"oversubscription": 1, "reach": 1, "low_latency": 0}  # in a title


class _Load(NamedTuple):
    """For --explain: the bytes on each of a GPU's links, and the efficiencies that apply."""

    scale_up: str
    nic: str
    scale_up_efficiency: str = "scale_up_efficiency"
    nic_efficiency: str = "nic_efficiency"


_LOADS = {  # by op where that differs, or else by algorithm
    "ring": _Load("size x (n-1)/n", "size x (n-1)/n / g"),
    ALL_REDUCE: _Load("2 x size x (n-1)/n", "2 x size x (n-1)/n / g"),
    "tree": _Load("2 x size x relay", "size x min(d-1, 2) / g"),
    "switch": _Load(
        "size x (1 + 1/min(n, 8)) x relay", "size x min(d-1, 2) / g", "switch_efficiency"
    ),
    ALL_TO_ALL: _Load(
        "size x (n-1)/n", "size x (n-g)/n", "all_to_all_efficiency", "peer_nic_efficiency"
    ),
    SEND_RECV: _Load(
        "size", "size / share of the NIC filled", nic_efficiency="peer_nic_efficiency"
    ),
    "throughput": _Load(
        "size x copies that a GPU receives",
        "size x copies that reach the emptiest domain, for each of its GPUs",
        "dispatch_efficiency",
        "dispatch_nic_efficiency",
    ),
    "low-latency": _Load(
        "size x top_k x (n-1)/n",
        "size x top_k x (n-g)/n",
        "low_latency_efficiency",
        "dispatch_nic_efficiency",
    ),
}


def report(rows: Rows) -> list[Block]:
    ran, keys = rows.ok(), key_options(rows)
    return [
        _title(ran, keys),
        *table(rows, keys, _FIELDS),
        " ".join(filter(None, [_conclusion(ran, keys), *_hints(ran)])),
        _accuracy(ran),
    ]


def explain(rows: Rows) -> list[Block]:
    """The working for the row that the conclusion speaks of."""
    one = rows.take(np.array([np.argmax(rows["slowdown"])]))
    row = one.row()
    wire_s = float(Route(*(one[name] for name in Route._fields)).wire_s()[0])
    latency, wire, ramp = map(duration, (row["latency_s"], wire_s, row["ramp_s"]))
    steps = [
        *_link_steps(one, fabric_of(one, one["spine_slowdown"])),
        ("wire = (scale-up time^8 + network time^8)^(1/8): about the longer of the two", wire),
        (
            "time = latency + wire + sqrt(ramp x wire)",
            f"{latency} + {wire} + sqrt({ramp} x {wire}) = {duration(row['time_s'])}",
        ),
        (
            "busbw = size / time x the collective's factor",
            f"{number(row['algbw_gb_s'])} GB/s x {number(bus_factor(one)[0], 4)} = "
            f"{number(row['busbw_gb_s'])} GB/s",
        ),
    ]
    return [
        f"Working for {row['op']} on {row['system']}, with size = {size(row['buffer_bytes'])}, "
        f"n = {count(row['gpus'])} GPUs, d = {count(row['domains'])} NVLink domain(s) and "
        f"g = {count(row['local_gpus'])} GPUs in the emptiest.",
        *working(f"By the {row['algorithm']} algorithm:", steps),
    ]


def key_options(rows: Rows) -> list[Option]:
    """The options that tell the rows apart, the default placements included."""
    return varying(rows, (PLACEMENT if each.name == PLACEMENT.name else each for each in OPTIONS))


def describe(row: dict[str, Any], options: Sequence[Option]) -> str:
    """A row's values of ``options``, in a few words."""
    words = []
    for option in options:
        value = row[option.name]
        if option.name == "low_latency" and value == value:
            words.append("low-latency kernel" if value else "throughput kernel")
        elif value == value and value != "":
            shown = count(value) if option.kind == "count" else input_field(option).show(value)
            phrase = _PHRASES.get(option.name, option.name.replace("_", " ") + " {}")
            words.append(value if value in PLACEMENT.flag_default else phrase.format(shown))
    return ", ".join(words)


def _link_steps(one: Rows, fabric: Fabric) -> list[tuple[str, str]]:
    row, span = one.row(), span_of(one)
    name = row["op"] if row["algorithm"] in ("ring", "direct") else row["algorithm"]
    load = _LOADS.get("switch" if name == "tree" and fabric.switch_efficiency else name)
    load = load or _LOADS["ring"]
    summed = " x the combine slowdown" if row["op"] == "combine" else ""
    users = span._replace(gpus=np.full(1, 2.0)) if row["op"] == SEND_RECV else span

    def numbers(time_s: float, rate: Numbers, constant: str) -> str:
        bytes_s, efficiency = float(np.ravel(rate)[0]), getattr(fabric, constant)
        return (
            f"{size(time_s * bytes_s * efficiency)} / ({number(bytes_s / GIGA)} GB/s x "
            f"{number(efficiency)}) = {duration(time_s)}"
        )

    return [
        (
            f"scale-up time = {load.scale_up}{summed} / (link rate x efficiency)",
            numbers(row["scale_up_s"], scale_up_rate(users, fabric), load.scale_up_efficiency),
        ),
        (
            f"network time = {load.nic}{summed} / (NIC rate x efficiency)",
            numbers(row["nic_s"], fabric.nic_bytes_s, load.nic_efficiency)
            if row["domains"] > 1
            else "0, as the group is in one domain",
        ),
    ]


def _title(rows: Rows, keys: Sequence[Option]) -> str:
    """What the rows share, defaults included, and the sizes that follow from tokens."""
    varied = {option.name for option in keys}
    shared = {}
    for option in OPTIONS:
        if option.name not in varied and not rows.blank(option.name).all():
            values = set(rows.take(~rows.blank(option.name)).columns[option.name].tolist())
            if len(values) == 1 and values != {_UNSAID.get(option.name)}:
                shared[option.name] = values.pop()
    title = describe(shared, [option for option in OPTIONS if option.name in shared])
    routed = rows.take(rows.blank("size"))
    if not routed.size or varied & {"tokens_per_gpu", "hidden", "dtype"}:
        return title
    sizes = routed.set(shown=Labels.of(map(size, routed["buffer_bytes"].tolist())))
    each = sizes.sentences("{shown} in {dtype} for {op}").values
    return f"{title}\nA GPU's tokens are {listing(map(str, each))}."


def _conclusion(rows: Rows, keys: Sequence[Option]) -> str:
    row = rows.row(int(np.argmax(rows["slowdown"])))
    which = describe(row, keys)
    if row["slowdown"] < _NOTICEABLE:
        if rows.size == 1:
            return f"It takes {duration(row['time_s'])}: {_cause(row)}."
        placed = (rows.labels("placement").isin(PACKED)).all()
        return "" if placed else "No row is slower than the same GPUs packed."
    subject = f"The worst case ({which})" if which else "This placement"
    return f"{subject} takes {number(row['slowdown'])} times as long as packed: {_cause(row)}."


def _cause(row: dict[str, Any]) -> str:
    if row["limited_by"] == LATENCY:
        hops = ", with its hops across the network," if row["domains"] > 1 else ""
        return f"at this size, latency{hops} counts for more than bandwidth"
    if row["limited_by"] != NETWORK:
        hops = ", and crossing the network adds to it" if row["domains"] > 1 else ""
        return f"the scale-up link (NVLink) sets the pace{hops}"
    if row["algorithm"] in ("ring", "tree") and row["local_gpus"] > 1:
        nics = f"the {count(row['local_gpus'])} NICs of the emptiest domain"
        return f"the data has to pass through {nics}"
    return "data for another domain has to pass through each GPU's own NIC"


def _hints(rows: Rows) -> list[str]:
    hints = []
    if (rows["nodes_per_domain"] == 1).any() and len(rows.labels("placement").compact().values) > 1:
        hints.append(
            "Where the node is the NVLink domain, only --oversubscription separates placements."
        )
    if ((rows["tokens_per_gpu"] <= _DECODE_TOKENS) & (rows["low_latency"] == 0)).any():
        hints.append("For so few tokens, engines use a decode kernel: add --low-latency.")
    return hints


def _accuracy(rows: Rows) -> str:
    if rows.labels("op").isin(*MOE_OPS).any():
        score = "dispatch and combine"
    elif (rows["buffer_bytes"] >= LARGE_BYTES).all():
        score = "256 MiB and up"
    else:
        score = "all sizes"
    low, high = (percent(end - 1, 0, signed=True) for end in error_band("collectives", score))
    catalog = rows.catalog
    families = {
        catalog.chip(catalog.system(str(name))).family
        for name in rows.labels("system").compact().values
    }
    beyond = sorted({_UNMEASURED[family] for family in families & set(_UNMEASURED)})
    if (rows["gpus"] > _MOST_MEASURED_GPUS).any():
        beyond.append(f"over {_MOST_MEASURED_GPUS:,} GPUs")
    caution = f" Little or nothing was measured for {' or '.join(beyond)}." if beyond else ""
    return (
        f"Of published times that the fit had not seen ({score}), 80% lie within {low} to {high} "
        f"of the prediction.{caution}"
    )
