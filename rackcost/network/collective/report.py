"""The page of `collective`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.network.collective.columns import (
    HOST,
    LATENCY,
    NCCL_TESTS,
    NETWORK,
    OPTIONS,
    Accuracy,
    Collective,
    Method,
    Routing,
    Terms,
    Timing,
    Where,
)
from rackcost.network.fabric import Nic
from rackcost.network.placements import PACKED, Placement
from rackcost.output.pages import Field, input_field, table, varying
from rackcost.output.terminal import Block, count, duration, number, percent, size

_FIELDS = (
    Field(Timing.time_s, "time", duration),
    Field(Timing.busbw_gb_s, "busbw\nGB/s", number),
    Field(Timing.slowdown, "against\npacked", lambda value: f"{value:,.2f}x"),
    Field(Timing.limited_by, "limited\nby"),
    Field(Timing.algbw_gb_s, "algbw\nGB/s", number),
    Field(Timing.domains, "NVLink\ndomains", count),
)
_NOTICEABLE = 1.005
_DECODE_TOKENS = 256  # up to here, engines use their low-latency kernels
_PHRASES: dict[Option, str] = {
    Collective.gpus: "{} GPUs",
    Routing.tokens_per_gpu: "{} tokens a GPU",
    Routing.top_k: "top {}",
    Nic.nic_gbps: "{} Gb/s NICs",
    Where.gpus_per_domain: "{} in a domain",
    **dict.fromkeys((Hardware.system, Collective.op, Collective.size, Routing.dtype), "{}"),
}
_LEFT_OUT_OF_TITLE: dict[Option, int | str] = {
    Method.timed_with: NCCL_TESTS,
    Placement.oversubscription: 1,
    Routing.reach: 1,
    Routing.low_latency: 0,
}
TOKEN_OPTIONS = (Routing.tokens_per_gpu, Routing.hidden, Routing.dtype)


def report(result: Result[None]) -> list[Block]:
    ran, keys = result.rows.ok(), key_options(result.rows)
    return [
        " ".join(filter(None, [_conclusion(ran, keys), *_hints(ran)])),
        _title(ran, keys),
        *table(result.rows, keys, _FIELDS),
        _accuracy(ran),
    ]


def key_options(rows: Rows) -> list[Option]:
    """The options that tell the rows apart, the default placements included."""
    return varying(rows, (Placement.placement if o == Where.placement else o for o in OPTIONS))


def describe(row: Row, options: Iterable[Option]) -> str:
    """A row's values of ``options``, in a few words."""
    words = []
    for option in filter(row.has, options):
        value = row[option]
        if option == Routing.low_latency:
            words.append("low-latency kernel" if value else "throughput kernel")
        else:
            shown = count(value) if option.kind == "count" else input_field(option).show(value)
            phrase = _PHRASES.get(option, option.name.replace("_", " ") + " {}")
            named = value in Placement.placement.flag_default
            words.append(value if named else phrase.format(shown))
    return ", ".join(words)


def _title(rows: Rows, keys: Sequence[Option]) -> str:
    """What the rows share, defaults included, and the sizes that follow from tokens."""
    shared = []
    for option in OPTIONS:
        filled = rows.take(~rows.blank(option))
        values = set(filled[option].tolist())
        if option not in keys and len(values) == 1 and values != {_LEFT_OUT_OF_TITLE.get(option)}:
            shared.append(describe(filled.row(), [option]))
    title, routed = ", ".join(shared), rows.take(rows.blank(Collective.size))
    if not routed.size or set(keys) & set(TOKEN_OPTIONS):
        return title
    sizes = Labels.of(map(size, routed[Timing.buffer_bytes].tolist()))
    each = routed.sentences("{shown} in {dtype} for {op}", shown=sizes).values
    return f"{title}\nA GPU's tokens are {listing(map(str, each))}."


def _conclusion(rows: Rows, keys: Sequence[Option]) -> str:
    row = rows.row(int(np.argmax(rows[Timing.slowdown])))
    which = describe(row, keys)
    if row[Timing.slowdown] < _NOTICEABLE:
        if rows.size == 1:
            return f"It takes {duration(row[Timing.time_s])}: {_cause(row)}."
        placed = (rows[Where.placement].isin(PACKED)).all()
        return "" if placed else "No row is slower than the same GPUs packed."
    subject = f"The worst case ({which})" if which else "This placement"
    return f"{subject} takes {number(row[Timing.slowdown])} times as long as packed: {_cause(row)}."


def _cause(row: Row) -> str:
    if row[Timing.limited_by] == HOST:
        return "at this size, the call through PyTorch takes longer than the GPUs do"
    if row[Timing.limited_by] == LATENCY:
        hops = ", with its hops across the network," if row[Timing.domains] > 1 else ""
        return f"at this size, latency{hops} counts for more than bandwidth"
    if row[Timing.limited_by] != NETWORK:
        hops = ", and crossing the network adds to it" if row[Timing.domains] > 1 else ""
        return f"the scale-up link (NVLink) sets the pace{hops}"
    if row[Timing.algorithm] in ("ring", "tree") and row[Timing.local_gpus] > 1:
        nics = f"the {count(row[Timing.local_gpus])} NICs of the emptiest domain"
        return f"the data has to pass through {nics}"
    return "data for another domain has to pass through each GPU's own NIC"


def _hints(rows: Rows) -> list[str]:
    hints = []
    if (rows[Hardware.nodes_per_domain] == 1).any() and len(
        rows[Where.placement].compact().values
    ) > 1:
        hints.append(
            "Where the node is the NVLink domain, only --oversubscription separates placements."
        )
    if ((rows[Routing.tokens_per_gpu] <= _DECODE_TOKENS) & (rows[Routing.low_latency] == 0)).any():
        hints.append("For so few tokens, engines use a decode kernel: add --low-latency.")
    return hints


def _accuracy(rows: Rows) -> str:
    """The widest band that any row has."""
    row = rows.row(int(np.argmax(rows[Accuracy.band_high] - rows[Accuracy.band_low])))
    low, high = (percent(row[c], 0, signed=True) for c in (Accuracy.band_low, Accuracy.band_high))
    score = row[Terms.error_class]
    gaps = rows[Accuracy.unmeasured].compact().values
    beyond = sorted({gap for text in gaps if text for gap in str(text).split("; ")})
    caution = f" Little or nothing was measured for {' or '.join(beyond)}." if beyond else ""
    return (
        f"Of published times that the fit had not seen ({score}), 80% lie within {low} to {high} "
        f"of the prediction.{caution}"
    )
