"""``calibrate outages``: a fleet's own MTBF, repair time and correlation."""

import os

import numpy as np

from rackcost.engine.calculator import Calculator, Result
from rackcost.engine.hardware import Hardware, with_system
from rackcost.engine.rows import Rows, join
from rackcost.errors import InputError
from rackcost.formulas import outages
from rackcost.formulas.arrays import Floats
from rackcost.formulas.outages import Fit, Totals
from rackcost.formulas.spares import usable_fraction
from rackcost.reliability.columns import Rates
from rackcost.reliability.outages.columns import (
    ESTIMATES,
    HIGH_ENDS,
    LOW_ENDS,
    Before,
    Fitted,
    Log,
    Observed,
    Replay,
    Sums,
)
from rackcost.reliability.outages.window import Window, window_of
from rackcost.reliability.rates import with_repairs

_MOST_ROWS = 100
_FEW_FAILURES = 30
_REPAIRS_A_PERIOD = 3  # mean repair times in a period, below which periods are not independent
_SAVED = (Fitted.node_mtbf_days, Fitted.repair_days, Fitted.correlation)


def _compute(rows: Rows) -> Result[Window]:
    _check_call(rows)
    rows = with_system(rows)
    window = window_of(rows)
    rows = rows.refuse(
        rows[Log.fleet_nodes] < window.nodes,
        "--fleet-nodes {fleet_nodes} is fewer than the {named} nodes in the log: "
        "count every node that it watches",
        named=window.nodes,
    )
    old = with_repairs(rows.copy())
    before = (Rates.mtbf_days, Rates.repair_days, Rates.unavailability, Rates.correlation)
    rows.set({column: old[rate] for column, rate in zip(Before, before, strict=True)})
    rows = join([_fitted(rows.take(np.array([at])), window) for at in range(rows.size)])
    rows = _with_observations(with_replay(rows, rows[Hardware.nodes_per_domain]), window)
    _note_doubts(rows)
    if rows.given(Log.save)[0]:
        _save(rows)
    return Result(rows, window)


def _check_call(rows: Rows) -> None:
    if rows.blank(Log.files)[0]:
        raise InputError("no log is named: write `rackcost calibrate outages FILE --fleet-nodes N`")
    if rows.blank(Log.save)[0] != rows.blank(Log.name)[0]:
        raise InputError("--save and --name go together: give both a folder and a system's name")
    if len(rows[Log.date_order].compact().values) > 1:
        raise InputError("--date-order has several values, but a log has one order: keep one")
    if rows.size > (most := _MOST_ROWS if rows.blank(Log.save)[0] else 1):
        raise InputError(
            f"{rows.size:,} fits are more than the {most} that this call can hold: "
            "give fewer values of --fleet-nodes and --system"
        )


def with_replay(rows: Rows, slice_nodes: Floats) -> Rows:
    """Usable capacity in such slices: in the log, and by the model before and after the fit."""
    window, rack_nodes = window_of(rows), rows[Hardware.nodes_per_domain]
    lines = (
        outages.timeline(window.outages, nodes, window.since, window.until)
        for nodes in rows[Log.fleet_nodes]
    )
    replays = map(
        outages.replayed_usable_fraction, lines, map(int, rack_nodes), map(int, slice_nodes)
    )
    measured = np.fromiter(replays, float)
    rows[Replay.slice] = slice_nodes
    rows[Replay.measured_usable_fraction] = measured
    for usable, error, share, correlation in (
        (
            Replay.usable_fraction_before,
            Replay.error_before,
            Before.unavailability_before,
            Before.correlation_before,
        ),
        (
            Replay.usable_fraction_after,
            Replay.error_after,
            Fitted.unavailability,
            Fitted.correlation,
        ),
    ):
        rows[usable] = usable_fraction(rack_nodes, slice_nodes, rows[share], rows[correlation])
        rows[error] = np.where(measured > 0, rows[usable] / measured - 1, np.nan)
    return rows


def _fitted(row: Rows, window: Window) -> Rows:
    fleet_nodes, rack_nodes = float(row[Log.fleet_nodes][0]), int(row[Hardware.nodes_per_domain][0])
    line = outages.timeline(window.outages, fleet_nodes, window.since, window.until)
    periods = outages.totals(window.outages, line)
    sums = outages.summed(periods)
    if lack := _lack(sums):
        raise InputError(
            f"from {window.label(window.since)} to {window.label(window.until)} the log has no "
            f"{lack}, so there is nothing to fit: give a longer log, or check --planned"
        )
    fit, limits = _usable(outages.estimate(sums)), _usable(outages.intervals(periods, fleet_nodes))
    for estimate, low, high, value, ends in zip(
        ESTIMATES, LOW_ENDS, HIGH_ENDS, fit, limits, strict=True
    ):
        row[estimate] = value
        row[low] = ends[0]
        row[high] = ends[1]
    row[Fitted.error_held_out] = _held_out_error(window, fleet_nodes, rack_nodes)
    return row.store(Sums, sums)


def _with_observations(rows: Rows, window: Window) -> Rows:
    faults = window.outages.fault <= window.until
    down = rows[Fitted.unavailability] * rows[Log.fleet_nodes]
    rows[Fitted.window_days] = window.until - window.since
    rows[Fitted.outages] = faults.sum()
    rows[Fitted.open_outages] = (faults & (window.outages.end > window.until)).sum()
    rows[Fitted.planned_outages] = (window.outages.start < window.outages.fault).sum()
    rows[Observed.window_start] = window.label(window.since)
    rows[Observed.window_end] = window.label(window.until)
    rows[Observed.records] = window.records
    rows[Observed.nodes_in_log] = window.nodes
    rows[Observed.planned_reasons] = window.planned_reasons
    rows[Observed.nodes_down] = down
    rows[Observed.days_between_failures] = rows[Fitted.node_mtbf_days] / (
        rows[Log.fleet_nodes] - down
    )
    rows[Observed.correlated] = rows[Fitted.correlation_low] > 0
    return rows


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
    return fit._replace(
        correlation=np.clip(np.nan_to_num(fit.correlation), 0, Rates.correlation.high)
    )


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
        fit = _usable(outages.estimate(sums))
        modelled.append(
            usable_fraction(rack_nodes, rack_nodes, fit.unavailability, fit.correlation)
        )
    return float(np.abs(np.divide(modelled[::-1], measured) - 1).mean())


def _note_doubts(rows: Rows) -> None:
    rows.note(
        f"The log has fewer than {_FEW_FAILURES} outages, so the fit is rough: mind its intervals.",
        rows[Fitted.outages] < _FEW_FAILURES,
    )
    spans = _REPAIRS_A_PERIOD * outages.PERIODS
    rows.note(
        f"The log is shorter than {spans} mean repairs. It can miss the long ones, so the repair "
        "time and the correlation may lie above their intervals.",
        rows[Fitted.window_days] < spans * rows[Fitted.repair_days],
    )


def _save(rows: Rows) -> None:
    from rackcost.catalog.saving import save_system

    row = rows.row()
    files = ", ".join(map(os.path.basename, row[Log.files].split("\n")))
    source = (
        f"calibrate outages on {files}: {row[Fitted.outages]:.0f} outages of "
        f"{row[Log.fleet_nodes]:.0f} nodes in {row[Fitted.window_days]:.0f} days"
    )
    values = {column.name: row[column] for column in _SAVED}
    path = save_system(row[Log.save], row[Log.name], row[Log.system], values, source, rows.catalog)
    rows.note(f"Saved {row[Log.name]} in {path}.")
    rows.note(
        f"The log's nodes were taken to be {row[Log.system]}: if they are not, give --system.",
        ~rows.given(Log.system),
    )


CALCULATOR = Calculator(
    tuple(Log), (*Fitted, *Before, *Observed), _compute, positional="files", takes_sheet=False
)
