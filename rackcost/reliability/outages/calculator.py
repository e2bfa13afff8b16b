"""``calibrate outages``: a fleet's own MTBF, repair time and correlation."""

import os
from typing import Any, NamedTuple

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import MOST_GPUS, Hardware, with_system
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas import outages
from rackcost.formulas.outages import Fit, Timeline, Totals
from rackcost.formulas.spares import usable_fraction
from rackcost.inputs.columns import Column, Kind
from rackcost.inputs.options import Option
from rackcost.reliability.outages.readers.log import read_outages
from rackcost.reliability.outages.readers.times import DATE_ORDERS
from rackcost.reliability.outages.window import Window, watched
from rackcost.reliability.rates import CORRELATION, with_repairs

ENDS = ("low", "high")

_MOST_SPARES = 2  # the replay covers whole racks, and slices with up to this many spares
_MOST_ROWS = 100
_FEW_FAILURES = 30
_REPAIRS_A_PERIOD = 3  # mean repair times in a period, below which periods are not independent
_SAVED = ("node_mtbf_days", "repair_days", "correlation")

OPTIONS = (
    Option(
        "texts",
        "Outage logs: the output of `sacctmgr -P show event Event=Node Start=DATE`, a sheet of "
        "node, start and end, or a trace of fault_start and fault_end events.",
        name="files",
        echo="never",
    ),
    Option(
        "count",
        "The number of nodes that the log watches, since those that never failed are not in it.",
        name="fleet_nodes",
        low=2,
        high=MOST_GPUS,
        required=True,
    ),
    Hardware.system.replace(
        help="The hardware that the log is from: the base of the saved system."
    ),
    Option(
        "text",
        "When the log begins: sacctmgr's Start. If left out, at its first record.",
        name="since",
        echo="given",
    ),
    Option("text", "When the log ends. If left out, at its last time.", name="until", echo="given"),
    Option(
        "text",
        "Words that mark a reason or state as planned, with commas between; none counts all.",
        name="planned",
        default="maint,planned,scheduled,upgrade,reboot asap,reboot requested,powered down,future",
        why_default="what Slurm and operators write for drains that are no fault",
        echo="given",
    ),
    Option(
        "name",
        "How to read a date such as 01/02/2026, where the log does not show it.",
        name="date_order",
        choices=DATE_ORDERS,
        echo="given",
    ),
    Option(
        "text", "Save the fit as a system in this folder, for --data.", name="save", echo="never"
    ),
    Option("text", "The name of the saved system.", name="name", echo="never"),
)


def _with_interval(name: str, kind: Kind, help: str) -> list[Column]:
    level = f"{outages.CONFIDENCE:.0%} confidence interval"
    return [
        Column(kind, help, name=name),
        *(Column(kind, f"The {end} end of its {level}.", name=bound(name, end)) for end in ENDS),
    ]


def bound(name: str, end: str) -> str:
    """The column for one end of an interval. The unit stays last.

    >>> bound("repair_days", "low"), bound("correlation", "high")
    ('repair_low_days', 'correlation_high')
    """
    stem = name.removesuffix("_days")
    return f"{stem}_{end}{name[len(stem) :]}"


ANSWERS = (
    *_with_interval("node_mtbf_days", "number", "Days that one node is up, for each failure."),
    *_with_interval("repair_days", "number", "Mean days until a failed node is back."),
    *_with_interval("unavailability", "share", "Share of nodes down: repair / (MTBF + repair)."),
    *_with_interval("correlation", "number", "Correlation between two nodes being down."),
    Column("number", "Days that the log covers.", name="window_days"),
    Column("count", "Unplanned outages, after merging.", name="outages"),
    Column("count", "Those of them that had not ended when the log did.", name="open_outages"),
    Column("count", "Planned drains, which are left out.", name="planned_outages"),
    Column(
        "share", "Capacity in whole racks, replayed from the log.", name="measured_usable_fraction"
    ),
    Column(
        "share", "The model's error on that, with the system's old values.", name="error_before"
    ),
    Column("share", "Its error with the fit.", name="error_after"),
    Column(
        "share", "Mean size of the error when each half predicts the other.", name="error_held_out"
    ),
)


class Replay(NamedTuple):
    """Usable capacity at one slice size: in the log, and by the model before and after."""

    slice_nodes: int
    measured: float
    before: float
    after: float


class Details(NamedTuple):
    """What the page and the picture show beside the columns."""

    window: Window
    line: Timeline
    sums: Totals
    before: Fit
    replays: list[Replay]


def details(rows: Rows, index: int = 0) -> Details:
    found: Details = rows.context.kept["outages", int(rows.origin[index])]
    return found


def _compute(rows: Rows) -> Rows:
    _check_call(rows)
    rows = with_system(rows)
    since, until, planned, order, files = (
        str(rows.labels(name).at(0))
        for name in ("since", "until", "planned", "date_order", "files")
    )
    log = read_outages(files.split("\n"), order, rows.note)
    window = watched(log, since, until, planned, order, rows.note)
    rows = rows.refuse(
        rows["fleet_nodes"] < window.nodes,
        "--fleet-nodes {fleet_nodes} is fewer than the {named} nodes in the log: "
        "count every node that it watches",
        named=window.nodes,
    )
    answers = [_answer(rows.take(np.array([at])), window) for at in range(rows.size)]
    rows.set(**{name: [answer[name] for answer in answers] for name in answers[0]})
    _note_doubts(rows)
    return _saved(rows, window) if rows.given("save")[0] else rows


def _check_call(rows: Rows) -> None:
    if rows.blank("files")[0]:
        raise InputError("no log is named: write `rackcost calibrate outages FILE --fleet-nodes N`")
    if rows.blank("save")[0] != rows.blank("name")[0]:
        raise InputError("--save and --name go together: give both a folder and a system's name")
    if len(rows.labels("date_order").compact().values) > 1:
        raise InputError("--date-order has several values, but a log has one order: keep one")
    if rows.size > (most := _MOST_ROWS if rows.blank("save")[0] else 1):
        raise InputError(
            f"{rows.size:,} fits are more than the {most} that this call can hold: "
            "give fewer values of --fleet-nodes and --system"
        )


def _answer(row: Rows, window: Window) -> dict[str, Any]:
    fleet_nodes, rack_nodes = float(row["fleet_nodes"][0]), int(row["nodes_per_domain"][0])
    line = outages.timeline(window.outages, fleet_nodes, window.since, window.until)
    periods = outages.totals(window.outages, line)
    sums = outages.summed(periods)
    if lack := _lack(sums):
        raise InputError(
            f"from {window.label(window.since)} to {window.label(window.until)} the log has no "
            f"{lack}, so there is nothing to fit: give a longer log, or check --planned"
        )
    fit, limits = _usable(outages.estimate(sums)), _usable(outages.intervals(periods, fleet_nodes))
    old = with_repairs(row)
    before = Fit(*(old[name][0] for name in ("mtbf_days", *Fit._fields[1:])))
    replays = [
        Replay(
            nodes,
            outages.replayed_usable_fraction(line, rack_nodes, nodes),
            *(_modelled(values, rack_nodes, nodes) for values in (before, fit)),
        )
        for nodes in range(rack_nodes, max(rack_nodes - _MOST_SPARES, 1) - 1, -1)
    ]
    row.context.kept["outages", int(row.origin[0])] = Details(window, line, sums, before, replays)
    whole, faults = replays[0], window.outages.fault <= window.until
    measured = np.float64(whole.measured or np.nan)  # no error is relative to nothing
    return fit._asdict() | {
        **{
            bound(n, end): v[at] for n, v in limits._asdict().items() for at, end in enumerate(ENDS)
        },
        "window_days": window.until - window.since,
        "outages": faults.sum(),
        "open_outages": (faults & (window.outages.end > window.until)).sum(),
        "planned_outages": (window.outages.start < window.outages.fault).sum(),
        "measured_usable_fraction": whole.measured,
        "error_before": whole.before / measured - 1,
        "error_after": whole.after / measured - 1,
        "error_held_out": _held_out_error(window, fleet_nodes, rack_nodes),
    }


def _lack(sums: Totals) -> str:
    needs = {
        "failure": sums.failures,
        "finished repair": sums.repairs,
        "time with a node down": sums.down_days,
        "time with a node up": sums.service_days - sums.down_days,
    }
    return next((name for name, amount in needs.items() if amount <= 0), "")


def _usable(fit: Fit) -> Fit:
    """The spares formulas take no negative correlation, which only noise gives."""
    return fit._replace(correlation=np.clip(np.nan_to_num(fit.correlation), 0, CORRELATION.high))


def _modelled(fit: Fit, rack_nodes: int, slice_nodes: int) -> float:
    return float(usable_fraction(rack_nodes, slice_nodes, fit.unavailability, fit.correlation))


def _held_out_error(window: Window, fleet_nodes: float, rack_nodes: int) -> float:
    middle = (window.since + window.until) / 2
    measured, modelled = [], []
    for half in ((window.since, middle), (middle, window.until)):
        line = outages.timeline(window.outages, fleet_nodes, *half)
        sums = outages.summed(outages.totals(window.outages, line))
        replayed = outages.replayed_usable_fraction(line, rack_nodes, rack_nodes)
        if _lack(sums) or not replayed > 0:
            return np.nan
        measured.append(replayed)
        modelled.append(_modelled(_usable(outages.estimate(sums)), rack_nodes, rack_nodes))
    return float(np.abs(np.divide(modelled[::-1], measured) - 1).mean())


def _note_doubts(rows: Rows) -> None:
    rows.note(
        f"The log has fewer than {_FEW_FAILURES} outages, so the fit is rough: mind its intervals.",
        rows["outages"] < _FEW_FAILURES,
    )
    spans = _REPAIRS_A_PERIOD * outages.PERIODS
    rows.note(
        f"The log is shorter than {spans} mean repairs. It can miss the long ones, so the repair "
        "time and the correlation may lie above their intervals.",
        rows["window_days"] < spans * rows["repair_days"],
    )


def _saved(rows: Rows, window: Window) -> Rows:
    from rackcost.catalog.saving import save_system

    row = rows.row()
    files = ", ".join(map(os.path.basename, row["files"].split("\n")))
    source = (
        f"calibrate outages on {files}: {row['outages']:.0f} outages of "
        f"{row['fleet_nodes']:.0f} nodes in {window.until - window.since:.0f} days"
    )
    values = {name: row[name] for name in _SAVED}
    path = save_system(row["save"], row["name"], row["system"], values, source, rows.catalog)
    rows.note(f"Saved {row['name']} in {path}.")
    rows.note(
        f"The log's nodes were taken to be {row['system']}: if they are not, give --system.",
        ~rows.given("system"),
    )
    return rows


CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute, positional="files", takes_sheet=False)
