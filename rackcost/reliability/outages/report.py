"""The page of ``calibrate outages``."""

import shlex

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.formulas.arrays import SECONDS_PER_DAY
from rackcost.formulas.outages import CONFIDENCE
from rackcost.output.pages import Field, table
from rackcost.output.terminal import Block, Grid, Lines, count, counted, duration, number, percent
from rackcost.reliability.outages.columns import (
    ESTIMATES,
    HIGH_ENDS,
    LOW_ENDS,
    Before,
    Fitted,
    Log,
    Observed,
    Replay,
)
from rackcost.reliability.outages.window import Window


def _time(days: float) -> str:
    return f"{number(days)} days" if days >= 1 else duration(days * SECONDS_PER_DAY)


def _share(share: float) -> str:
    return f"{number(share * 100)}%"


def _span(low: str, high: str) -> str:
    """
    >>> _span("169 days", "324 days"), _span("20.0 h", "3.01 days")
    ('169 to 324 days', '20.0 h to 3.01 days')
    """
    return f"{low.removesuffix(' ' + high.partition(' ')[2])} to {high}"


_LABELS = ("node MTBF", "mean repair", "unavailability", "correlation")
_FIELDS = tuple(map(Field, ESTIMATES, _LABELS, (_time, _time, _share, number)))


def report(result: Result[Window]) -> list[Block]:
    row = result.rows.ok().row()
    read = _what_was_read(row, "" if result.details.is_dated else "day ")
    if result.rows.size > 1:
        fits = table(result.rows, Log, _FIELDS)
        return [*fits, read, "--csv gives the intervals and the errors."]
    return [
        f"{count(row[Log.fleet_nodes])} nodes of {row[Log.system]} "
        f"({row[Hardware.gpus_per_node]:g} GPUs each), watched for "
        f"{_time(row[Fitted.window_days])}",
        _estimates(row),
        read,
        *_replay(row, result.table(Replay)),
        *_conclusion(row),
    ]


def _estimates(row: Row) -> Grid:
    lines = [
        (label, show(row[fit]), _span(show(row[low]), show(row[high])), show(row[before]))
        for (fit, label, show), low, high, before in zip(
            _FIELDS, LOW_ENDS, HIGH_ENDS, Before, strict=True
        )
    ]
    return Grid(("", "fitted", f"{CONFIDENCE:.0%} interval", "assumed\nbefore"), lines)


def _what_was_read(row: Row, day: str) -> str:
    text = (
        f"From {day}{row[Observed.window_start]} to {day}{row[Observed.window_end]}, "
        f"{counted(row[Observed.records], 'record')} on "
        f"{counted(row[Observed.nodes_in_log], 'node')} merge into "
        f"{counted(row[Fitted.outages], 'outage')}"
    )
    if still_open := row[Fitted.open_outages]:
        text += f", {count(still_open)} still open (down to the end, and not yet repaired)"
    if not row[Fitted.planned_outages]:
        return f"{text}. None was left out as planned; --planned names the words that mark one."
    reasons = f" ({row[Observed.planned_reasons]})" if row[Observed.planned_reasons] else ""
    drains = counted(row[Fitted.planned_outages], "planned drain")
    return f"{text}. Left out: {drains}{reasons}; --planned none counts them."


def _replay(row: Row, replays: Rows) -> list[Block]:
    if not row[Fitted.measured_usable_fraction] > 0:
        return [
            f"The log never has a whole rack of {row[Hardware.nodes_per_domain]:g} nodes to replay."
        ]
    lines = [
        (
            f"{replay[Replay.slice]:.0f} of {counted(row[Hardware.nodes_per_domain], 'node')}",
            percent(replay[Replay.measured_usable_fraction]),
            percent(replay[Replay.usable_fraction_before]),
            percent(replay[Replay.error_before], signed=True),
            percent(replay[Replay.usable_fraction_after]),
            percent(replay[Replay.error_after], signed=True),
        )
        for replay in map(replays.row, range(replays.size))
    ]
    headers = ("usable capacity,\nslices of", "in the\nlog", "model\nbefore", "error")
    text = "The log is replayed on racks drawn at random, and the fit has seen it."
    if row[Fitted.error_held_out] >= 0:
        text += (
            f" Fitted to one half, the model misses the other's whole racks by "
            f"{percent(row[Fitted.error_held_out])}."
        )
    return [Grid((*headers, "model\nfitted", "error"), lines), text]


def _conclusion(row: Row) -> list[Block]:
    shows = "shows" if row[Observed.correlated] else "does not show"
    text = (
        f"This fleet loses a node every {_time(row[Observed.days_between_failures])}, and has "
        f"{number(row[Observed.nodes_down])} down in the long run. The log {shows} that nodes go "
        "down together more often than chance would have it. "
    )
    if not row[Log.save]:
        return [f"{text}To plan with these values, add --save DIR --name NAME."]
    command = ["rackcost", "spares", "--data", row[Log.save], "--system", row[Log.name]]
    return [f"{text}To plan with these values:", Lines([f"  {shlex.join(command)}"])]
