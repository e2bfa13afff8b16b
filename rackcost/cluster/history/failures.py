"""Which nodes failed, and the rates that the period shows."""

from typing import NamedTuple

import numpy as np

from rackcost.cluster.columns import RACK
from rackcost.cluster.history.columns import LEAST_FAILURES, Failing, Inputs, Rate
from rackcost.cluster.history.period import Period
from rackcost.engine.rows import Rows
from rackcost.formulas import occupancy, outages
from rackcost.formulas.arrays import SECONDS_PER_DAY, SECONDS_PER_HOUR, Floats, Ints, distinct_rows
from rackcost.inputs.labels import Labels
from rackcost.reliability.columns import Rates
from rackcost.reliability.outages.columns import ESTIMATES

_SAME_FAILURE_S = 300  # Slurm's default SlurmdTimeout: a run and an outage this near are one event
_SUSPECT_CHANCE = 0.05


class Faults(NamedTuple):
    """The unplanned outages that touch the window."""

    node: Ints
    start: Floats
    end: Floats


_NO_FAULTS = Faults(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))


def failing_nodes(scenario: Rows, period: Period, lost_gpu_hours: Floats) -> Rows:
    """A row for each node that failed, the most often first."""
    racks = period.fleet.racks if period.fleet else None
    names, run, node = _failed_nodes(period)
    faults, window = faults_of(period), period.window
    began = faults.start >= window.since
    unexplained = _incidents(period, node, period.runs.rows.end[run], faults)
    failures = np.bincount(np.append(faults.node[began], unexplained), minlength=len(names))
    down_s = np.bincount(
        faults.node, window.clip(faults.end) - window.clip(faults.start), len(names)
    )
    order = np.lexsort((-down_s, -failures))[: np.count_nonzero(failures)]
    rows = scenario.take(np.zeros(len(order), np.intp))
    rows[Failing.node] = Labels(order, names).compact()
    rows[Failing.failures] = failures[order]
    rows[Failing.runs_ended] = np.bincount(node, minlength=len(names))[order]
    rows[Failing.estimated_lost_gpu_hours] = np.bincount(node, lost_gpu_hours[run], len(names))[
        order
    ]
    if racks:
        chance = outages.chance_of_repeats(failures[order], failures.sum(), len(names))
        rows[RACK] = Labels(racks.rack_of[order], racks.names)
        rows.set({Failing.chance_if_alike: chance, Failing.suspect: chance < _SUSPECT_CHANCE})
    if scenario.given(Inputs.events)[0]:
        rows[Failing.down_hours] = down_s[order] / SECONDS_PER_HOUR
    return rows.with_blanks(Failing)


def faults_of(period: Period) -> Faults:
    if not period.fleet:
        return _NO_FAULTS
    (_, fault, end), node = period.fleet.downtime.outages, period.fleet.downtime.node
    kept = (fault <= period.window.until) & (end >= period.window.since)
    return Faults(node[kept], fault[kept], end[kept])


def _failed_nodes(period: Period) -> tuple[list[str], Ints, Ints]:
    """The nodes' names; the runs that name one as FailedNode, and its number for each."""
    runs = period.runs
    run = np.flatnonzero(runs.has_ended & ~runs.rows.failed_node.isin("", "(null)", "None"))
    named = runs.rows.failed_node[run].compact()
    if not period.fleet:
        return list(map(str, named.values)), run, named.codes
    numbers = period.fleet.racks.numbers
    node = np.array([numbers.get(str(name).lower(), -1) for name in named.tolist()], np.intp)
    return period.fleet.racks.nodes, run[node >= 0], node[node >= 0]


def _incidents(period: Period, node: Ints, time: Floats, faults: Faults) -> Ints:
    """The node of each failure that ended runs, unless an outage stands for it.

    One failure ends every run on its node, so those that ended together count once.
    """
    keys, start = np.append(node, faults.node), period.window.offsets(np.append(time, faults.start))
    end = period.window.offsets(np.append(time, faults.end)) + _SAME_FAILURE_S
    key, first, _ = occupancy.union(keys, start, end)
    span = int(end.max(initial=0)) + 1
    fault_at = faults.node * span + start[len(node) :]
    return np.delete(key, np.searchsorted(key * span + first, fault_at, "right") - 1)


def fitted_rates(scenario: Rows, period: Period, has_events: bool) -> Rows:
    """From the outage log, as ``calibrate outages`` does. Where that has too few failures, the
    MTBF comes from the runs that they ended. A rate with too few observations stays blank."""
    figures = np.full((len(ESTIMATES), 3), np.nan)
    counts, basis = np.zeros(len(ESTIMATES)), ["events" * has_events] * len(ESTIMATES)
    if period.fleet and has_events:
        figures, counts = _from_events(
            period, period.fleet.downtime.outages, period.fleet.racks.nodes
        )
    failures, up_days = _job_failures(period)
    if counts[0] < LEAST_FAILURES and (failures > counts[0] or not has_events):
        counts[0], basis[0] = failures, "jobs"
        figures[0] = up_days / max(failures, 1), *outages.mtbf_interval(up_days, failures)
    figures[(counts < LEAST_FAILURES) | ~np.isfinite(figures[:, 0])] = np.nan
    rows = scenario.take(np.zeros(len(ESTIMATES), np.intp))
    rows.set(dict(zip((Rate.estimate, Rate.low, Rate.high), figures.T, strict=True)))
    names = Labels.of(column.name for column in ESTIMATES)
    return rows.set({Rate.rate: names, Rate.observations: counts, Rate.fitted_on: Labels.of(basis)})


def _from_events(
    period: Period, spells: outages.Outages, nodes: list[str]
) -> tuple[Floats, Floats]:
    since, until = period.window
    days = outages.Outages(*((times - since) / SECONDS_PER_DAY for times in spells))
    line = outages.timeline(days, len(nodes), 0, (until - since) / SECONDS_PER_DAY)
    periods = outages.totals(days, line)
    sums = outages.summed(periods)
    figures = np.full((len(ESTIMATES), 3), np.nan)
    both = min(sums.failures, sums.repairs)
    if sums.failures and (up_days := float(sums.service_days - sums.down_days)):
        figures[0] = up_days / sums.failures, *outages.mtbf_interval(up_days, float(sums.failures))
    if both >= LEAST_FAILURES and sums.down_days > 0:
        figures = np.column_stack([outages.estimate(sums), outages.intervals(periods, len(nodes))])
        figures[-1] = np.clip(np.nan_to_num(figures[-1]), 0, Rates.correlation.high)
    return figures, np.array([sums.failures, both, both, both], float)


def _job_failures(period: Period) -> tuple[float, float]:
    """Node failures that ended a run, and the node-days in which one could have."""
    runs, rows = period.runs, period.runs.rows
    _, run, node = _failed_nodes(period)
    named = len(_incidents(period, node, rows.end[run], _NO_FAULTS))
    # Without FailedNode, the runs that end in one second are taken for one failure.
    unnamed = runs.ended_as("node_fail") & ~np.isin(rows.end, rows.end[run])
    busy_s = period.fleet.busy_node_s if period.fleet else float(runs.nodes @ runs.seconds)
    return named + len(distinct_rows(rows.end[unnamed])[0]), busy_s / SECONDS_PER_DAY
