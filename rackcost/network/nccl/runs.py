"""From nccl-tests logs to a table of timings, and the system and domains that they ran on."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rackcost.catalog.records import System
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import Ints
from rackcost.formulas.placement import filled_span
from rackcost.inputs.columns import Column
from rackcost.inputs.files.text_files import decode, read_bytes, shown_name
from rackcost.network.collective.columns import SPAN, Timing
from rackcost.network.nccl.columns import Actions, Fit, Logs, Timed
from rackcost.network.nccl.reader import AMD, Run, read_log

LoggedRun = tuple[str, Run]  # with the name of its file
_USUAL_AMD_SYSTEM = "mi300x"


def read_runs(call: Rows) -> list[LoggedRun]:
    """The usable runs of every log that the call names."""
    runs = []
    for path in dict.fromkeys(str(call[Logs.logs].at(0)).split("\n")):
        name = shown_name(path)
        log = read_log(decode(read_bytes(path), name, call.note), name, str(call[Logs.op].at(0)))
        runs += [(name, run) for run in log.runs]
        for note in log.notes:
            call.note(note)
    return runs


def system_name(call: Rows, runs: Sequence[LoggedRun]) -> str:
    """The system that was given, or else the one whose GPU the logs name."""
    if call.given(Logs.system)[0]:
        return str(call[Logs.system].at(0))
    for _, run in runs:
        if system := _system_of(call, run.chip):
            return system.name
    unknown = "no log names a GPU that rackcost knows"
    if call.given(Actions.save)[0]:
        raise InputError(f"{unknown}: give --system, which the saved one will be based on")
    on_amd = any(AMD in run.chip for _, run in runs)
    assumed = _USUAL_AMD_SYSTEM if on_amd else str(Hardware.system.default)
    call.note(f"As {unknown}, {assumed} is assumed: give --system if that is wrong.")
    return assumed


def check_chips(call: Rows, runs: Sequence[LoggedRun], system: System) -> None:
    """Refuse a log of another generation of GPU, and mention one of a close relative."""
    chip = call.catalog.chip(system)
    for name, run in runs:
        logged = _system_of(call, run.chip)
        if logged is None or call.catalog.chip(logged).name == chip.name:
            continue
        differs = f"{name} ran on {quote(run.chip)}, but {system.name} has {chip.name}"
        if call.catalog.chip(logged).family != chip.family and call.blank(Actions.rows)[0]:
            raise InputError(f"{differs}: calibrate that log alone, with --system {logged.name}")
        call.note(f"{differs}: check --system.")


def timing_rows(call: Rows, runs: Sequence[LoggedRun], system: System) -> Rows:
    """A row for each timing."""
    records = []
    for number, (name, run) in enumerate(runs, 1):
        per_node = run.gpus_per_node or int(system.gpus_per_node)
        shared = {
            Timed.run: number,
            Timed.log: name,
            Logs.op: run.op,
            Timed.gpus: run.gpus,
            Timed.nodes: math.ceil(run.gpus / per_node),
            Logs.gpus_per_domain: _gpus_per_domain(call, name, run.gpus, per_node, system),
        }
        records += [
            shared | {Timed.size: row.size_bytes, Timed.measured_time_s: row.time_s}
            for row in run.rows
        ]
    timings = call.listing(records)
    timings[Timing.buffer_bytes] = timings[Timed.size]
    return timings.store(SPAN, filled_span(timings[Timed.gpus], timings[Logs.gpus_per_domain]))


def each_run(timings: Rows) -> list[Ints]:
    """The rows of each run, from its smallest buffer up, without empty buffers."""
    order = np.lexsort((timings[Timed.size], timings[Timed.run]))
    order = order[timings[Timed.size][order] > 0]
    return np.split(order, np.flatnonzero(np.diff(timings[Timed.run][order])) + 1)


def mean_errors(timings: Rows) -> dict[Column, float]:
    """Over the timings that were fitted, before the fit and after it."""
    used = timings.take(timings[Timed.used] == 1)
    return {
        error: np.abs(used[time] / used[Timed.measured_time_s] - 1).mean() if used.size else np.nan
        for error, time in (
            (Fit.error_before, Timed.before_time_s),
            (Fit.error_after, Timed.after_time_s),
        )
    }


def _gpus_per_domain(call: Rows, name: str, gpus: int, per_node: int, system: System) -> float:
    """A log shows its hosts, but not which of them share a rack."""
    nodes = math.ceil(gpus / per_node)
    capacity = min(per_node, system.gpus_per_node) * system.nodes_per_domain
    if call.given(Logs.gpus_per_domain)[0]:
        return min(float(call[Logs.gpus_per_domain][0]), capacity, gpus)
    domains = math.ceil(nodes / system.nodes_per_domain)
    even = min(math.ceil(nodes / domains) * per_node, capacity, gpus)
    call.note(
        f"{name} does not show its NVLink domains, so its {gpus:,} GPUs are taken to lie "
        f"{even:,.0f} in each: give --gpus-per-domain if that is wrong.",
        nodes > 1 and system.nodes_per_domain > 1,
    )
    return even


def _system_of(call: Rows, chip: str) -> System | None:
    """The system whose name or alias is a word of the GPU's, as in "NVIDIA H100 80GB HBM3"."""
    for word in re.findall(r"[a-z]+\d+[a-z]*", chip.lower())[:2]:
        with suppress(InputError):
            return call.catalog.system(word)
    return None
