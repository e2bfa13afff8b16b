"""The files of one call, read into all that is measured about a period."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from rackcost.cluster.columns import RACK_LABEL, SLICE
from rackcost.cluster.history.columns import Inputs
from rackcost.cluster.history.downtime import NO_DOWNTIME, Downtime, read_downtime
from rackcost.cluster.history.readers.accounting import Accounting, Source, read_accounting
from rackcost.cluster.history.readers.clock import Clock, time_label
from rackcost.cluster.history.readers.node_lists import Racks, number_nodes
from rackcost.cluster.history.runs import Runs, Window, runs_in
from rackcost.cluster.history.waits import Waits, stranded_waits
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas import occupancy
from rackcost.formulas.arrays import DAYS_PER_YEAR, SECONDS_PER_DAY, SECONDS_PER_HOUR, Floats
from rackcost.inputs.files.text_files import shown_name
from rackcost.inputs.options import Option
from rackcost.reliability.outages.columns import Log

_LONGEST_YEARS = 20
_EARLY_SHARE = 0.02  # of the window, by which a bound may be off before a note says so
_ROUNDING = 1e-10
_PROGRESS_DELAY_S = 0.5

Advance = Callable[[float], None]


class Fleet(NamedTuple):
    racks: Racks
    busy_node_s: float
    downtime: Downtime
    down: occupancy.Spells  # outages, and with -1 nodes the parts of them in which a job ran
    waits: Waits

    @property
    def down_node_s(self) -> float:
        return float(self.down.nodes @ (self.down.end - self.down.start))


class Period(NamedTuple):
    source: Source
    window: Window
    runs: Runs
    node_gpus: float
    fleet: Fleet | None

    def unused_gpu_hours(self, edges: Floats, allocated: Floats) -> tuple[Floats, Floats]:
        """Idle and down between each two edges, beside the GPU-hours that runs had there."""
        if not self.fleet:
            return allocated * np.nan, allocated * np.nan
        _, nodes, start, end = (part.astype(float) for part in self.fleet.down)
        rate = self.node_gpus / SECONDS_PER_HOUR
        down = occupancy.by_period(start, end, nodes, edges - self.window.since) * rate
        whole = np.diff(edges) * len(self.fleet.racks.nodes) * rate
        idle = whole - allocated - down
        return np.where(idle > whole * _ROUNDING, idle, 0), down


def read_period(rows: Rows) -> Period:
    """``rows`` is the one scenario. Its slice is filled in, if it has a topology."""
    row, note = rows.row(), rows.note
    clock = Clock(row[Inputs.timezone], row[Log.date_order])
    bounds = [_bound(option, row[option], clock) for option in (Inputs.start, Inputs.end)]
    racks = _read_racks(rows) if row[Inputs.topology] else None
    with _progress() as stage:
        accounting, source = read_accounting(row[Inputs.jobs], clock, note, stage(0, 0.55))
        window = _window(rows, accounting, source, *bounds)
        runs, spells = runs_in(accounting, source, window, racks, note, stage(0.55, 0.75))
        node_gpus = _node_gpus(rows, runs)
        runs = _with_gpus(rows, runs, node_gpus, source)
        stage(0.75, 0.8)(1)
        fleet = None
        if racks:
            events = (row[Inputs.events], row[Log.planned], racks, window, clock, note)
            downtime = read_downtime(*events) if row[Inputs.events] else NO_DOWNTIME
            busy_s, both, steps = occupancy.taken(spells, downtime.spells, racks.rack_of)
            del spells
            stage(0.8, 0.9)(1)
            down = map(np.append, downtime.spells, both._replace(nodes=-both.nodes))
            waits = stranded_waits(accounting, window, steps, racks.sizes, rows[SLICE][0])
            fleet = Fleet(racks, busy_s, downtime, occupancy.Spells(*down), waits)
    period = Period(source, window, runs, node_gpus, fleet)
    _note_overbooking(rows, period)
    _note_hidden_runs(rows, accounting, period)
    note(
        "Unix times were read in UTC, and other times as they stand: if the cluster's clocks are "
        "not on UTC, give --timezone.",
        clock.saw_zoned and clock.saw_local and not clock.zone,
    )
    return period


@contextmanager
def _progress() -> Iterator[Callable[[float, float], Advance]]:
    """Each stage has a part of the bar, and reports the share of it that is done."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda low, high: lambda done: None
        return
    from tqdm import tqdm

    form = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, bar_format=form, delay=_PROGRESS_DELAY_S, leave=False) as bar:

        def stage(low: float, high: float) -> Advance:
            def advance(done: float) -> None:
                bar.update(low + (high - low) * done - bar.n)

            return advance

        yield stage


def _bound(option: Option, text: str, clock: Clock) -> float:
    try:
        return float(clock.seconds([text])[0])
    except InputError as error:
        raise InputError(f"{option.flag}: {error}") from None


def _read_racks(rows: Rows) -> Racks:
    from rackcost.cluster.readers.kubernetes import KubectlReader
    from rackcost.cluster.readers.snapshot import HOW_TO_GET, read_scheduler_file

    row = rows.row()
    file = read_scheduler_file(row[Inputs.topology], KubectlReader(row[RACK_LABEL]))
    if not (named := {name: nodes for name, nodes in (file.racks or {}).items() if nodes}):
        name = shown_name(row[Inputs.topology])
        raise InputError(f"--topology {name} puts no node in a rack: give {HOW_TO_GET['racks']}")
    for text in file.notes:
        rows.note(text)
    racks = number_nodes(named)
    if len(racks.numbers) < len(racks.nodes):
        raise InputError("--topology spells a node in two ways: write it the same way everywhere")
    rows.fill({SLICE: 2 ** np.floor(np.log2(racks.sizes.max()))})
    if rows[SLICE][0] > racks.sizes.max():
        raise InputError(
            f"--slice is more than the {racks.sizes.max()} nodes of the largest rack: lower it"
        )
    return racks


def _window(rows: Rows, jobs: Accounting, source: Source, since: float, until: float) -> Window:
    ran = jobs.ran
    if not ran.any():
        raise InputError(f"no job of {source.name} has started: capture a longer period")
    first, last = jobs.start[ran].min(), np.fmax.reduce(np.append(jobs.end, jobs.submit))
    window = Window(float(np.nan_to_num(since, nan=first)), float(np.nan_to_num(until, nan=last)))
    if not 0 < window.seconds <= _LONGEST_YEARS * DAYS_PER_YEAR * SECONDS_PER_DAY:
        raise InputError(
            f"the period from {time_label(window.since)} to {time_label(window.until)} "
            + (f"is over {_LONGEST_YEARS} years" if window.seconds > 0 else "holds no time")
            + f": choose --start and a later --end; the runs last from {time_label(first)} to "
            + time_label(last)
        )
    slack, has_racks = _EARLY_SHARE * window.seconds, rows.given(Inputs.topology)[0]
    rows.note(
        f"The period begins with the first run, at {time_label(first)}. sacct also lists runs that "
        "began before its -S, so give that DATE as --start, and any -E as --end.",
        bool(np.isnan(since) and jobs.end[ran].min() - first > slack),
    )
    rows.note(
        f"The runs last only from {time_label(first)} to {time_label(last)}. The rest of the "
        "period counts as idle: check that the capture covers it.",
        bool(has_racks and max(first - window.since, window.until - last) > slack),
    )
    return window


def _node_gpus(rows: Rows, runs: Runs) -> float:
    """The system's, unless it was left out and the runs hold more."""
    row, most = rows.row(), float(np.ceil(np.nan_to_num(runs.gpus / runs.nodes).round(6).max()))
    usual = row[Hardware.gpus_per_node]
    if most <= usual:
        rows.note(
            f"No run holds more than {most:.0f} GPUs a node, and {row[Hardware.system]} has "
            f"{usual:.0f}: check --system.",
            bool(0 < most < usual and (runs.gpus > usual).any()),
        )
        return usual
    is_named = bool(rows.given(Hardware.system)[0])
    rows.note(
        f"Some runs hold {most:.0f} GPUs a node, but {row[Hardware.system]} has {usual:.0f}. "
        + (
            "Check --system."
            if is_named
            else f"Nodes count as {most:.0f}; for the price give --system."
        )
    )
    return usual if is_named else most


def _with_gpus(rows: Rows, runs: Runs, node_gpus: float, source: Source) -> Runs:
    if not np.isnan(runs.gpus).all():
        return runs
    rows.note(
        f"{source.name} counts no GPUs, so each run is taken to hold all {node_gpus:.0f} of its "
        "nodes' GPUs, even on a shared node. To count them, ask sacct for AllocTRES, with "
        "AccountingStorageTRES=gres/gpu in slurm.conf."
    )
    return runs._replace(gpus=runs.nodes * node_gpus)


def _note_overbooking(rows: Rows, period: Period) -> None:
    if not period.fleet:
        return
    up_s = len(period.fleet.racks.nodes) * period.window.seconds - period.fleet.down_node_s
    held, most = period.runs.gpu_hours.sum(), up_s * period.node_gpus / SECONDS_PER_HOUR
    rows.note(
        f"The runs hold {held:,.1f} GPU-hours, but the racks had {most:,.1f} at "
        f"{period.node_gpus:.0f} GPUs a node, so the ledger does not add up to the fleet: check "
        "--system, and that AllocTRES has gres/gpu.",
        bool(held > most * (1 + _ROUNDING)),
    )


def _note_hidden_runs(rows: Rows, jobs: Accounting, period: Period) -> None:
    """Without -D a file shows no sign of what it lacks, but for having no job twice."""
    attempts = jobs.job.codes[~jobs.state.isin("RESIZING")]
    if np.bincount(attempts).max(initial=0) > 1 or jobs.state.isin("REQUEUED").any():
        return
    has_faults = period.fleet and period.fleet.downtime.outages.is_fault.any()
    hint = ", and none ended in NODE_FAIL although nodes failed" * bool(
        has_faults and not jobs.state.isin("NODE_FAIL").any()
    )
    rows.note(
        f"No job of {period.source.name} ran twice{hint}. If sacct was run without -D, the runs "
        "before each requeue are missing, and with them most lost work."
    )
