"""The page of ``calibrate outages``."""

import shlex
from collections.abc import Callable
from typing import Any

from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import SECONDS_PER_DAY
from rackcost.formulas.outages import CONFIDENCE, PERIODS
from rackcost.output.pages import Field, table, working
from rackcost.output.terminal import Block, Grid, Lines, count, counted, duration, number, percent
from rackcost.reliability.outages.calculator import ENDS, OPTIONS, Details, bound, details


def _time(days: float) -> str:
    return f"{number(days)} days" if days >= 1 else duration(days * SECONDS_PER_DAY)


def _share(share: float) -> str:
    return f"{number(share * 100)}%"


def _error(error: float) -> str:
    return percent(error, signed=True)


def _span(low: str, high: str) -> str:
    """
    >>> _span("169 days", "324 days"), _span("20.0 h", "3.01 days")
    ('169 to 324 days', '20.0 h to 3.01 days')
    """
    return f"{low.removesuffix(' ' + high.partition(' ')[2])} to {high}"


_ESTIMATES: dict[str, tuple[str, Callable[[float], str]]] = {
    "node_mtbf_days": ("node MTBF", _time),
    "repair_days": ("mean repair", _time),
    "unavailability": ("unavailability", _share),
    "correlation": ("correlation", number),
}


def report(rows: Rows) -> list[Block]:
    ran = rows.ok()
    row, found = ran.row(), details(ran)
    if rows.size > 1:
        fields = [Field(name, label, show) for name, (label, show) in _ESTIMATES.items()]
        fits = table(rows, OPTIONS, fields)
        return [*fits, _what_was_read(row, found), "--csv gives the intervals and the errors."]
    return [
        f"{count(row['fleet_nodes'])} nodes of {row['system']} ({row['gpus_per_node']:g} GPUs "
        f"each), watched for {_time(row['window_days'])}",
        _estimates(row, found),
        _what_was_read(row, found),
        *_replay(row, found),
        *_conclusion(row),
    ]


def _estimates(row: dict[str, Any], found: Details) -> Grid:
    lines = [
        (
            label,
            show(row[name]),
            _span(*(show(row[bound(name, end)]) for end in ENDS)),
            show(float(getattr(found.before, name))),
        )
        for name, (label, show) in _ESTIMATES.items()
    ]
    return Grid(("", "fitted", f"{CONFIDENCE:.0%} interval", "assumed\nbefore"), lines)


def _what_was_read(row: dict[str, Any], found: Details) -> str:
    window = found.window
    day = "" if window.is_dated else "day "
    text = (
        f"From {day}{window.label(window.since)} to {day}{window.label(window.until)}, "
        f"{counted(window.records, 'record')} on {counted(window.nodes, 'node')} merge into "
        f"{counted(row['outages'], 'outage')}"
    )
    if row["open_outages"]:
        text += f", {count(row['open_outages'])} still open (down to the end, and not yet repaired)"
    if not row["planned_outages"]:
        return f"{text}. None was left out as planned; --planned names the words that mark one."
    reasons = f" ({window.planned_reasons})" if window.planned_reasons else ""
    drains = counted(row["planned_outages"], "planned drain")
    return f"{text}. Left out: {drains}{reasons}; --planned none counts them."


def _replay(row: dict[str, Any], found: Details) -> list[Block]:
    if not row["measured_usable_fraction"] > 0:
        return [f"The log never has a whole rack of {row['nodes_per_domain']:g} nodes to replay."]
    lines = [
        (
            f"{replay.slice_nodes} of {counted(row['nodes_per_domain'], 'node')}",
            percent(replay.measured),
            percent(replay.before),
            _error(replay.before / replay.measured - 1),
            percent(replay.after),
            _error(replay.after / replay.measured - 1),
        )
        for replay in found.replays
    ]
    headers = ("usable capacity,\nslices of", "in the\nlog", "model\nbefore", "error")
    text = "The log is replayed on racks drawn at random, and the fit has seen it."
    if row["error_held_out"] >= 0:
        text += (
            f" Fitted to one half, the model misses the other's whole racks by "
            f"{percent(row['error_held_out'])}."
        )
    return [Grid((*headers, "model\nfitted", "error"), lines), text]


def _conclusion(row: dict[str, Any]) -> list[Block]:
    nodes_down = row["unavailability"] * row["fleet_nodes"]
    between_days = row["node_mtbf_days"] / (row["fleet_nodes"] - nodes_down)
    together = row["correlation_low"] > 0
    text = (
        f"This fleet loses a node every {_time(between_days)}, and has {number(nodes_down)} down "
        f"in the long run. The log {'shows' if together else 'does not show'} that nodes go down "
        "together more often than chance would have it. "
    )
    if not row.get("save"):
        return [f"{text}To plan with these values, add --save DIR --name NAME."]
    command = ["rackcost", "spares", "--data", row["save"], "--system", row["name"]]
    return [f"{text}To plan with these values:", Lines([f"  {shlex.join(command)}"])]


def explain(rows: Rows) -> list[Block]:
    row, sums = rows.row(), details(rows).sums
    down, service = float(sums.down_days), float(sums.service_days)
    share, pairs = down / service, float(sums.down_pair_days / (sums.service_pair_days or 1))
    mtbf, repair = number(row["node_mtbf_days"], 4), number(row["repair_days"], 4)
    steps = [
        (
            "node_mtbf_days = (node-days in service - node-days down) / failures",
            f"({number(service, 6)} - {number(down, 5)}) / {sums.failures:.0f} = {mtbf}",
        ),
        (
            "repair_days = node-days down / finished repairs",
            f"{number(down, 5)} / {sums.repairs:.0f} = {repair}",
        ),
        (
            "unavailability = repair / (MTBF + repair)",
            f"{repair} / ({mtbf} + {repair}) = {_share(row['unavailability'])}",
        ),
        (
            "correlation = max(0, (p - d^2) / (d (1 - d))), where a node is down for a share d of "
            "the time, and a pair of nodes for p",
            f"max(0, ({pairs:.4g} - {share:.4g}^2) / ({share:.4g} x {1 - share:.4g})) "
            f"= {number(row['correlation'])}",
        ),
    ]
    return [
        *working("How the fit was made:", steps),
        f"Each interval is the wider of the exact one for independent failures, and one from the "
        f"scatter between {PERIODS} equal periods of the log.",
    ]
