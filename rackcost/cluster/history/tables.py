"""The second tables that list a period's split runs, waits, job sizes and hours over time."""

import numpy as np

from rackcost.cluster.history.columns import OUTCOMES, Key, Mix, Period, Split, Wait
from rackcost.cluster.history.ledger import WEEK_S, History, period_edges, period_starts, timeline
from rackcost.cluster.history.readers.accounting import Accounting
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import SECONDS_PER_DAY, SECONDS_PER_HOUR, Floats
from rackcost.inputs.labels import Labels

_STEPS_S = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, SECONDS_PER_DAY, WEEK_S)
_MOST_STEPS = 130


def splits(history: History) -> Rows:
    """The most GPU-hours first."""
    runs = history.period.runs
    at = np.flatnonzero(runs.is_split)
    at = at[np.argsort(-runs.gpu_hours[at], kind="stable")]
    jobs, usd = runs.rows.take(at), runs.gpu_hours[at] * history.price
    knows_segments = "SegmentSize" in history.period.source.fields
    return _named(history, jobs).set(
        {
            Split.run_start: _times(jobs.start),
            Split.outcome: Labels(runs.outcome[at], OUTCOMES),
            Split.nodes: runs.nodes[at],
            Split.split: runs.split[at],
            Split.racks_spanned: runs.racks[at],
            Split.fewest_racks: runs.fewest_racks[at],
            Split.asked_for_segment: jobs.segment > 0 if knows_segments else np.nan,
            Split.segment_size: np.where(jobs.segment > 0, jobs.segment, np.nan),
            Split.hours: runs.hours[at],
            Split.node_hours: runs.hours[at] * runs.nodes[at],
            Split.gpu_hours: runs.gpu_hours[at],
            Split.usd: usd,
            Split.estimated_throughput_loss: history.loss[at],
            Split.estimated_tax_usd: usd * history.loss[at],
        }
    )


def waits(history: History) -> Rows:
    """The most node-hours first."""
    if not history.period.fleet:
        return history.rows(0)
    found = history.period.fleet.waits
    rows = _named(history, found.rows).set(
        {
            Wait.wait_start: _times(found.rows.eligible),
            Wait.nodes: found.rows.nodes,
            Wait.slice: found.slice_nodes,
            Wait.wait_hours: found.waited_s / SECONDS_PER_HOUR,
            Wait.stranded_hours: found.stranded_s / SECONDS_PER_HOUR,
        }
    )
    return rows.take(np.argsort(-found.stranded_s * found.rows.nodes, kind="stable"))


def job_mix(history: History) -> Rows:
    runs = history.period.runs
    some = runs.gpu_hours > 0
    sizes, size_of, counts = np.unique(runs.nodes[some], return_inverse=True, return_counts=True)
    return history.rows(len(sizes)).set(
        {
            Mix.nodes: sizes,
            Mix.runs: counts,
            Mix.share_of_jobs: counts / some.sum(),
            Mix.share_of_gpu_time: np.bincount(size_of, runs.gpu_hours[some])
            / runs.gpu_hours.sum(),
            Mix.mean_hours: np.bincount(size_of, runs.hours[some]) / counts,
        }
    )


def over_time(history: History) -> Rows:
    seconds = history.period.window.seconds
    step_s = next((step for step in _STEPS_S if seconds <= step * _MOST_STEPS), WEEK_S)
    starts = period_starts(history.period, step_s)
    edges = period_edges(history.period, starts)
    lengths = np.diff(edges) / SECONDS_PER_HOUR
    rows = timeline(history, starts)
    return rows.set({Period.period_start: _times(edges[:-1]), Period.period_hours: lengths})


def _named(history: History, jobs: Accounting) -> Rows:
    names = {
        Key.job: jobs.job,
        Key.job_name: jobs.name,
        Key.account: jobs.account,
        Key.user: jobs.user,
    }
    return history.rows(len(jobs.job)).set({key: each.compact() for key, each in names.items()})


def _times(seconds: Floats) -> Labels:
    return Labels.of(np.datetime_as_string(seconds.astype("datetime64[s]")).tolist())
