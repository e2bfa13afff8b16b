"""The changes that would have saved most in the period, and the command's second tables.

A saving is the bill that the same useful work would not have needed. Where a change alters a job's
speed, goodput or spares, ``cost``'s ledger and its objective give that share for each size of run.
Where it only wins back hours that the period lost, the saving is those hours.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rackcost.cluster.columns import SLICE
from rackcost.cluster.history import columns, tables
from rackcost.cluster.history.columns import Assumed, Change, Failing, Hours, Rate
from rackcost.cluster.history.ledger import History, fault_node_s, summary
from rackcost.cluster.history.placement import predicted_losses
from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import (
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    Bools,
    Floats,
    Ints,
    lowest_in_group,
)
from rackcost.inputs.labels import Labels
from rackcost.planning import objective
from rackcost.planning.columns import Job
from rackcost.planning.cost.calculator import CALCULATOR as COST
from rackcost.reliability.checkpoint.columns import Goodput, Saves
from rackcost.reliability.columns import Rates, Soft
from rackcost.training.columns import GPUS

_MOST_SPLITS_IN_WORKBOOK = 50_000  # openpyxl takes half a minute for these


class Saving(NamedTuple):
    gpu_hours: float = 0.0
    applies_to: float = 0.0
    job_nodes: float = np.nan
    new_value: float = np.nan


class Sizes(NamedTuple):
    """Some runs, by their nodes."""

    nodes: Floats
    runs: Ints
    gpu_hours: Floats
    size_of: Ints

    def saving(self, share: Floats, new_value: Floats) -> Saving:
        saved = share * self.gpu_hours
        top = int(saved.argmax())
        return Saving(saved.sum(), self.runs[saved > 0].sum(), self.nodes[top], new_value[top])


def changes(history: History) -> Rows:
    """Those that save something, the most first. Their savings overlap, and do not add up."""
    found = {
        "ask_for_segments": _segments(history),
        "best_interval": _best_interval(history),
        "faster_repairs": _faster_repairs(history),
        "replace_nodes": _replaced_nodes(history),
        "pack_small_jobs": _packing(history),
        "save_on_preemption": _last_save(history, "preempted"),
        "save_before_timeout": _last_save(history, "timeout"),
    }
    saved = Saving(*np.array(list(found.values()), float).T)
    rows = history.rows(len(found)).set(
        {
            Change.change: Labels.of(found),
            Change.saves_usd: saved.gpu_hours * history.price,
            Change.saves_gpu_hours: saved.gpu_hours,
            Change.applies_to: saved.applies_to,
            Change.job_nodes: saved.job_nodes,
            Change.new_value: saved.new_value,
        }
    )
    hours = rows[Change.saves_gpu_hours]
    return rows.take(np.argsort(-hours)[: np.count_nonzero(hours > 0)])


def _sizes(history: History, which: Bools) -> Sizes:
    runs = history.period.runs
    nodes, size_of, counts = np.unique(runs.nodes[which], return_inverse=True, return_counts=True)
    return Sizes(nodes, counts, np.bincount(size_of, runs.gpu_hours[which]).astype(float), size_of)


def _cost(history: History, nodes: Floats, inputs: Mapping[Any, Any]) -> tuple[Floats, Floats]:
    """The objective for jobs of these sizes at the period's rates, and their best interval."""
    scenario = history.scenario
    kept = (Hardware.system, Assumed.checkpoint_s, Assumed.restart_s, Assumed.backfill)
    rows = scenario.only(kept).take(np.zeros(len(nodes), np.intp)).trial()
    mtbf_days, repair_days, *_ = history.rates[Rate.estimate]
    usual: dict[Any, Any] = {GPUS: nodes * scenario[Hardware.gpus_per_node][0], Job.slice: 1.0}
    usual |= {Rates.node_mtbf_days: mtbf_days, Rates.repair_days: repair_days}
    done = rows.set(usual).set(inputs).attempt(COST.evaluate)
    paid, best_s = np.full((2, len(nodes)), np.nan)
    if done.size:
        paid[done.origin] = objective.paid_per_step(done)
        best_s[done.origin] = done[Goodput.best_interval_s]
    return paid, best_s


def _segments(history: History) -> Saving:
    """For split runs that asked for none: the cheapest segment, net of the spares that it idles."""
    runs, scenario = history.period.runs, history.scenario
    which = (history.loss > 0) & ~(runs.rows.segment > 1) & (runs.gpu_hours > 0)
    if not (which.any() and history.period.fleet):
        return Saving()
    sizes, rack_nodes = _sizes(history, which), history.period.fleet.racks.sizes.max()
    loss = np.bincount(sizes.size_of, (history.loss * runs.gpu_hours)[which]) / sizes.gpu_hours
    size, segment = np.nonzero(sizes.nodes[:, None] % np.arange(1, rack_nodes + 1) == 0)
    nodes, segments = sizes.nodes[size], (segment + 1).astype(float)
    if scenario.blank(MODEL)[0]:  # only a segment that leaves no doubt is taken to end the loss
        is_whole = (segments >= scenario[SLICE][0]) | (
            nodes / segments == np.ceil(nodes / rack_nodes)
        )
        left = np.where(is_whole, 0.0, loss[size])
    else:
        left = predicted_losses(scenario, nodes, Labels.of(map(str, segment + 1)))[0]
    left = np.where((segments == 1) | np.isnan(left), loss[size], left)
    paid = _cost(history, nodes, {Job.slice: segments, Job.throughput_loss: left})[0]
    best = lowest_in_group(size, paid)
    return sizes.saving(objective.saving(paid[segments == 1], paid[best]), segments[best])


def _best_interval(history: History) -> Saving:
    """For runs on several nodes that outlast the interval. A preemption counts as a failure."""
    runs, scenario = history.period.runs, history.scenario
    interval_s = scenario[Assumed.interval_s][0]
    which = (runs.nodes > 1) & (runs.rows.elapsed_s > interval_s) & (runs.gpu_hours > 0)
    if not which.any():
        return Saving()
    sizes = _sizes(history, which)
    seconds = np.bincount(sizes.size_of, runs.seconds[which])
    preemptions = np.bincount(sizes.size_of, runs.ended_as("preempted")[which])
    soft = {
        Soft.soft_mtbf_days: sizes.nodes
        * seconds
        / SECONDS_PER_DAY
        / np.where(preemptions, preemptions, np.nan)
    }
    now_s = interval_s or seconds / sizes.runs  # a job that never saves keeps its work at its end
    now = _cost(history, sizes.nodes, soft | {Saves.interval_s: now_s})[0]
    then, best_s = _cost(history, sizes.nodes, soft)
    # To save less often gains only if jobs do save so often, which a default cannot say.
    counts = (best_s < now_s) | (scenario.given(Assumed.interval_s)[0] and interval_s > 0)
    return sizes.saving(objective.saving(now, then) * counts, best_s)


def _faster_repairs(history: History) -> Saving:
    """Repairs in half the time, from the share of the period that nodes were broken."""
    period = history.period
    if not (period.fleet and (broken_s := fault_node_s(period))):
        return Saving()
    down = min(
        broken_s / (len(period.fleet.racks.nodes) * period.window.seconds),
        Rates.unavailability.high,
    )
    shares = {Rates.repair_days: np.nan, Rates.unavailability: np.array([down, down / (2 - down)])}
    now, then = np.split(_cost(history, np.ones(2), shares)[0], 2)
    saved = float(objective.saving(now, then)[0] * period.runs.gpu_hours.sum()) / (1 - down)
    return Saving(saved, history.nodes[Failing.failures].sum())


def _replaced_nodes(history: History) -> Saving:
    """What suspect nodes cost beyond a node that fails as often as the others."""
    nodes, period = history.nodes, history.period
    suspect = nodes[Failing.suspect] == 1
    if not (period.fleet and suspect.any()):
        return Saving()
    failures = nodes[Failing.failures]
    usual = failures[~suspect].sum() / (len(period.fleet.racks.nodes) - suspect.sum())
    down = np.nan_to_num(nodes[Failing.down_hours]) * period.node_gpus
    lost = nodes[Failing.estimated_lost_gpu_hours] + down
    return Saving(float((lost * (1 - usual / failures))[suspect].sum()), suspect.sum())


def _packing(history: History) -> Saving:
    if not (fleet := history.period.fleet):
        return Saving()
    gpu_hours = fleet.waits.wanted_node_s * history.period.node_gpus / SECONDS_PER_HOUR
    return Saving(gpu_hours, len(fleet.waits.stranded_s))


def _last_save(history: History, outcome: str) -> Saving:
    """One more checkpoint just before the end, where the work that it keeps outweighs it."""
    runs = history.period.runs
    write = history.scenario[Assumed.checkpoint_s][0] * runs.gpus / SECONDS_PER_HOUR
    gain = np.maximum(history.lost_gpu_hours(outcome) - write, 0)
    return Saving(gain.sum(), float(np.count_nonzero(gain)))


def _fits_workbook(rows: Rows) -> bool:
    splits = float(np.nansum(rows[Hours.split_runs]))
    rows.note(
        "The workbook lacks the split runs, which are too many: use --table splits.",
        splits > _MOST_SPLITS_IN_WORKBOOK,
    )
    return splits <= _MOST_SPLITS_IN_WORKBOOK


_TABLES = (
    SecondTable("summary", "The period's totals.", columns.Summary, summary),
    SecondTable("advice", "The changes that would have saved most.", Change, changes),
    SecondTable("splits", "Each split run.", columns.Split, tables.splits, _fits_workbook),
    SecondTable("nodes", "Each node that failed.", Failing, lambda history: history.nodes),
    SecondTable("waits", "Each wait for whole slices.", columns.Wait, tables.waits),
    SecondTable("rates", "The fitted failure rates.", Rate, lambda history: history.rates),
    SecondTable("mix", "The job mix.", columns.Mix, tables.job_mix),
    SecondTable("timeline", "GPU-hours by outcome over time.", columns.TIMELINE, tables.over_time),
)
ADVICE = Advice(tables=tuple(table._replace(from_details=True) for table in _TABLES))
