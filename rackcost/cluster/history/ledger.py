"""The hours of a period, added up: by outcome, by a name, by week, and in all."""

from typing import NamedTuple

import numpy as np

from rackcost.cluster.columns import SLICE
from rackcost.cluster.history.columns import (
    BY_OUTCOME,
    OUTCOMES,
    UNUSED,
    Assumed,
    Estimated,
    Failing,
    Hours,
    Inputs,
    Key,
    Summary,
)
from rackcost.cluster.history.failures import faults_of
from rackcost.cluster.history.period import Period
from rackcost.cluster.history.readers.clock import time_label
from rackcost.engine.hardware import Priced
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import SECONDS_PER_DAY, SECONDS_PER_HOUR, Floats, Ints
from rackcost.formulas.occupancy import by_period
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels

WEEK_S = 7 * SECONDS_PER_DAY
_FIRST_MONDAY_S = 4 * SECONDS_PER_DAY  # 1970 began on a Thursday


class History(NamedTuple):
    """A period, and what is estimated from it."""

    scenario: Rows
    period: Period
    loss: Floats  # of each run's throughput; NaN if it has no estimate
    unsaved_s: Floats  # each run's work since its last checkpoint, when it ended
    nodes: Rows
    rates: Rows

    @property
    def price(self) -> float:
        return float(self.scenario[Priced.usd_per_gpu_hour][0])

    def rows(self, size: int) -> Rows:
        return self.scenario.take(np.zeros(size, np.intp))

    def lost_gpu_hours(self, *outcomes: str) -> Floats:
        runs = self.period.runs
        return runs.ended_as(*outcomes) * self.unsaved_s * runs.gpus / SECONDS_PER_HOUR


def ledger(history: History) -> Rows:
    by = history.scenario.row()[Inputs.by]
    grouped = _by_outcome if by == "outcome" else _by_week if by == "week" else _by_name
    rows = grouped(history)
    rows[Hours.usd] = rows[Hours.gpu_hours] * history.price
    rows[Hours.share_of_gpu_hours] = rows[Hours.gpu_hours] / rows[Hours.gpu_hours].sum()
    rows[Estimated.estimated_lost_usd] = rows[Estimated.estimated_lost_gpu_hours] * history.price
    if not history.period.fleet:
        placed = (Hours.split_runs, Hours.split_node_hours, Hours.split_gpu_hours)
        rows.set(dict.fromkeys((*placed, Hours.spanning_runs), np.nan))
    if not _has_tax(history):
        rows[Estimated.estimated_tax_usd] = np.nan
    return rows


def _has_tax(history: History) -> bool:
    """With no split run the tax is 0, but only for those who asked for it."""
    asked = history.scenario.supplied(Assumed.throughput_loss, MODEL)
    is_split = history.period.runs.is_split
    return asked and (not is_split.any() or not np.isnan(history.loss).all())


def _counts(history: History) -> dict[Column, Floats]:
    runs = history.period.runs
    return {
        Hours.runs: np.ones(len(runs.nodes)),
        Hours.split_runs: runs.is_split.astype(float),
        Hours.spanning_runs: (runs.racks > 1).astype(float),
    }


def _hourly(history: History) -> dict[Column, Floats]:
    """What each run adds for an hour that it runs."""
    runs = history.period.runs
    return {
        Hours.node_hours: runs.nodes,
        Hours.gpu_hours: runs.gpus,
        Hours.split_node_hours: runs.nodes * runs.is_split,
        Hours.split_gpu_hours: runs.gpus * runs.is_split,
        Estimated.estimated_tax_usd: runs.gpus * np.nan_to_num(history.loss) * history.price,
    }


def _summed(history: History, group: Ints, size: int) -> Rows:
    rows, seconds = history.rows(size), history.period.runs.seconds
    for column, each in _counts(history).items():
        rows[column] = np.bincount(group, each, size)
    for column, rate in _hourly(history).items():
        rows[column] = np.bincount(group, rate * seconds, size) / SECONDS_PER_HOUR
    lost = history.lost_gpu_hours("node_fail", "preempted")
    return rows.set({Estimated.estimated_lost_gpu_hours: np.bincount(group, lost, size)})


def _by_outcome(history: History) -> Rows:
    period = history.period
    names = (*OUTCOMES, *(UNUSED if period.fleet else ()))
    rows = _summed(history, period.runs.outcome, len(names))
    if fleet := period.fleet:
        node_hours, gpu_hours = rows[Hours.node_hours].copy(), rows[Hours.gpu_hours].copy()
        node_s = len(fleet.racks.nodes) * period.window.seconds - fleet.busy_node_s
        node_hours[-2:] = (
            np.array([node_s - fleet.down_node_s, fleet.down_node_s]) / SECONDS_PER_HOUR
        )
        gpu_hours[-2:] = _unused(period)
        rows.set({Hours.node_hours: node_hours, Hours.gpu_hours: gpu_hours})
    return rows.set({Key.outcome: Labels.of(names)})


def _unused(period: Period) -> Floats:
    allocated = period.runs.gpu_hours.sum(keepdims=True)
    return np.concatenate(period.unused_gpu_hours(np.array(period.window), allocated))


def _by_name(history: History) -> Rows:
    """The largest first."""
    runs = history.period.runs
    key = getattr(runs.rows, history.scenario.row()[Inputs.by])
    _, first, group = np.unique(
        key.codes if key is runs.rows.job else key.compact().codes, True, True
    )
    rows = _summed(history, group, len(first))
    for place, outcome in enumerate(OUTCOMES):
        hours = runs.gpu_hours * (runs.outcome == place)
        rows[BY_OUTCOME[outcome]] = np.bincount(group, hours, len(first))
    for column in (Key.job, Key.account, Key.user, Key.partition):
        rows[column] = getattr(runs.rows, column.name)[first]
    rows[Key.job_name] = runs.rows.name[first]
    return rows.take(np.argsort(-rows[Hours.gpu_hours], kind="stable"))


def _by_week(history: History) -> Rows:
    """Hours go to the week in which they passed, and lost work to that in which it was lost."""
    window, runs = history.period.window, history.period.runs
    starts = period_starts(history.period, WEEK_S)
    rows = timeline(history, starts)
    began, ended = (
        np.searchsorted(starts, window.clip(times), "right") - 1
        for times in (runs.rows.start, runs.rows.end)
    )
    for column, each in _counts(history).items():
        rows[column] = np.bincount(began, each, rows.size)
    for column, rate in _hourly(history).items():
        rows[column] = _spread(history.period, rate, starts)
    lost = history.lost_gpu_hours("node_fail", "preempted")
    rows[Estimated.estimated_lost_gpu_hours] = np.bincount(ended, lost, rows.size)
    return rows.set({Key.week: Labels.of(time_label(t).partition("T")[0] for t in starts.tolist())})


def period_starts(period: Period, step_s: float) -> Floats:
    """On whole hours, days and Mondays, so the first may lie before the window."""
    since, until = period.window
    return np.arange(since - (since - _FIRST_MONDAY_S) % step_s, until, step_s)


def period_edges(period: Period, starts: Floats) -> Floats:
    return period.window.clip(np.append(starts, np.inf))


def timeline(history: History, starts: Floats) -> Rows:
    """The GPU-hours under each outcome, from each start to the next."""
    period, runs = history.period, history.period.runs
    hours = [
        _spread(period, runs.gpus * (runs.outcome == at), starts) for at in range(len(OUTCOMES))
    ]
    unused = period.unused_gpu_hours(period_edges(period, starts), np.sum(hours, axis=0))
    return history.rows(len(starts)).set(
        dict(zip(BY_OUTCOME.values(), (*hours, *unused), strict=True))
    )


def _spread(period: Period, rate: Floats, starts: Floats) -> Floats:
    runs, some = period.runs, rate != 0
    start, end = (period.window.clip(times[some]) for times in (runs.rows.start, runs.rows.end))
    rate = rate[some] * runs.seconds[some] / np.maximum(end - start, 1)
    return by_period(start, end, rate, period_edges(period, starts)) / SECONDS_PER_HOUR


def summary(history: History) -> Rows:
    """One row with the period's totals."""
    (source, window, runs, _, _), price = history.period, history.price
    rows = _summed(history, np.zeros(len(runs.nodes), np.intp), 1)
    failures = history.nodes[Failing.failures]
    rows.set(
        {
            Summary.window_start: time_label(window.since),
            Summary.window_end: time_label(window.until),
            Summary.window_hours: window.seconds / SECONDS_PER_HOUR,
            Summary.usd: rows[Hours.gpu_hours] * price,
            Summary.node_fail_runs: runs.ended_as("node_fail").sum(),
            Summary.preempted_runs: runs.ended_as("preempted").sum(),
            Summary.estimated_node_fail_usd: history.lost_gpu_hours("node_fail").sum() * price,
            Summary.estimated_preempted_usd: history.lost_gpu_hours("preempted").sum() * price,
            Summary.estimated_lost_usd: rows[Summary.estimated_lost_gpu_hours] * price,
            Summary.node_failures: failures.sum(),
            Summary.repeating_nodes: (failures > 1).sum(),
        }
    )
    if not history.period.fleet:
        unknown = (Summary.split_runs, Summary.split_gpu_hours, Summary.estimated_tax_usd)
        return rows.without(unknown).with_blanks(Summary)
    rows = _with_fleet(rows, history)
    rows[Summary.split_usd] = rows[Summary.split_gpu_hours] * price
    if "SegmentSize" in source.fields:
        rows[Summary.split_runs_without_segment] = (runs.is_split & ~(runs.rows.segment > 0)).sum()
    if not _has_tax(history):
        return rows.without([Summary.estimated_tax_usd]).with_blanks(Summary)
    known = ~np.isnan(history.loss)
    hours = runs.gpu_hours[known]
    rows[Summary.estimated_split_runs] = known.sum()
    rows[Summary.estimated_throughput_loss] = history.loss[known] @ hours / hours.sum()
    return rows.with_blanks(Summary)


def fault_node_s(period: Period) -> float:
    """Time down that was not planned."""
    faults, clip = faults_of(period), period.window.clip
    most = period.fleet.down_node_s if period.fleet else 0.0
    return min(float((clip(faults.end) - clip(faults.start)).sum()), most)


def _with_fleet(rows: Rows, history: History) -> Rows:
    period, fleet = history.period, history.period.fleet
    assert fleet
    nodes, gpu_hours_per_node_s = len(fleet.racks.nodes), period.node_gpus / SECONDS_PER_HOUR
    whole = nodes * period.window.seconds * gpu_hours_per_node_s
    rows[Summary.idle_gpu_hours], rows[Summary.down_gpu_hours] = _unused(period)
    rows.set(
        {
            Summary.total_racks: len(fleet.racks.names),
            Summary.total_nodes: nodes,
            Summary.total_gpus: nodes * period.node_gpus,
            Summary.fleet_gpu_hours: whole,
            Summary.fleet_usd: whole * history.price,
            Summary.allocated_share: rows[Hours.gpu_hours] / whole,
            Summary.busy_node_hours: fleet.busy_node_s / SECONDS_PER_HOUR,
            Summary.occupancy: fleet.busy_node_s / (nodes * period.window.seconds),
            Summary.fault_gpu_hours: fault_node_s(period) * gpu_hours_per_node_s,
            Summary.slice: rows[SLICE],
        }
    )
    if period.source.fields & {"Submit", "Eligible"} and "NNodes" in period.source.fields:
        rows[Summary.stranded_jobs] = len(fleet.waits.stranded_s)
        rows[Summary.stranded_hours] = fleet.waits.any_stranded_s / SECONDS_PER_HOUR
        rows[Summary.stranded_gpu_hours] = wanted = fleet.waits.wanted_node_s * gpu_hours_per_node_s
        rows[Summary.stranded_usd] = wanted * history.price
    return rows
