"""nccl-tests and rccl-tests output, read into runs: a collective, its GPUs and its timings.

Many logs do not name their collective or list all their ranks. Both follow from the rows: busbw
over algbw is a known function of the two, and `count` is one rank's share of a split buffer.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from rackcost.errors import InputError, listing, quote
from rackcost.network.nccl.json_logs import nccl_sweeps, rccl_sweeps
from rackcost.network.nccl.sweeps import LEGIBLE_GB_S, MOST_ROWS, Row, Sweep, rounding_gb_s
from rackcost.network.nccl.text_logs import text_sweeps

MOST_RANKS = 1_000_000
AMD = "AMD"

# busbw / algbw = passes x (n-1)/n, but 1 for a send-recv.
_PASSES = {"all-reduce": 2, "all-gather": 1, "reduce-scatter": 1, "all-to-all": 1, "send-recv": 0}
_WHOLE_BUFFER = ("all-reduce", "send-recv")
_USE_ANOTHER = f"which rackcost does not model: run {listing(_PASSES, 'or')}"
_MOST_NOTES = 10


class Run(NamedTuple):
    """One sweep of sizes."""

    line: int
    op: str
    gpus: int
    gpus_per_node: int  # 0 if the log does not show it
    chip: str  # as the driver names it; else AMD for rccl-tests, or ""
    rows: list[Row]


class Log(NamedTuple):
    runs: list[Run]
    notes: list[str]


def read_log(text: str, name: str, op: str = "") -> Log:
    """The usable runs of a log. ``op`` is the collective of those that do not name theirs.

    A run that cannot be used is left out with a note; if none is left, its cause is the error.
    """
    runs, notes, causes = [], [], []
    vendor = AMD if "rccl-tests" in text or '"busBw"' in text else ""
    for sweep in _sweeps(text, name):
        sweep.chip = sweep.chip or vendor
        where = f"{name}, line {sweep.line}"
        try:
            runs.append(_run(sweep, op))
        except InputError as error:
            causes.append(f"{where}: {error}")
        else:
            notes += _notes(sweep, runs[-1], op, name)
    if not runs and not causes:
        raise InputError(
            f"{name} has no rows of size, count, type, time, algbw and busbw: give the output of "
            "an nccl-tests or rccl-tests program, such as all_reduce_perf"
        )
    if not runs:
        raise InputError(causes[0])
    notes = [f"Left out {cause}." for cause in causes] + notes
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{name} has {len(notes) - _MOST_NOTES:,} more notes like these."]
    return Log(runs, notes)


def _sweeps(text: str, name: str) -> list[Sweep]:
    """The runs that got as far as their table."""
    if '"nccl_version"' in text or '"out_of_place"' in text:
        found = nccl_sweeps(text, name)
    else:
        found = rccl_sweeps(text, name) if '"busBw"' in text else text_sweeps(text)
    sweeps, size = [], 0
    for sweep in found:
        if sweep.columns or sweep.row_count():
            sweeps.append(sweep)
            size += max(sweep.row_count(), 1)
        if size > MOST_ROWS:
            raise InputError(f"{name} has over {MOST_ROWS:,} rows: keep a few runs of it")
    return sweeps


def _run(sweep: Sweep, given_op: str) -> Run:
    _check_usable(sweep)
    sizes = {op: gpus for op in _PASSES if (gpus := _gpus_if(op, sweep)) is not None}
    op = _named_op(sweep.name) if sweep.name else given_op or _likely_op(sweep, list(sizes))
    if op not in sizes:
        fix = f"they fit {listing(sizes, 'or')}" if sizes else "keep one whole run in each file"
        raise InputError(f"the counts and bandwidths of these rows are not those of {op}: {fix}")
    gpus = sizes[op]
    if not gpus:
        raise InputError("the rows do not show how many GPUs ran: keep the log's Rank lines")
    if gpus == 1:
        raise InputError("the run has one GPU, so it times no link: run it on two or more")
    return Run(sweep.line, op, gpus, _gpus_per_node(sweep, gpus), sweep.chip, sweep.rows)


def _check_usable(sweep: Sweep) -> None:
    if sweep.name:
        _named_op(sweep.name)
    if sweep.wrong_results:
        raise InputError(
            "the run failed its own validation (#wrong is not 0), so its times mean nothing: "
            "repair the fabric, and run it again"
        )
    if sweep.early_rows > max(sum(row.algbw_gb_s >= LEGIBLE_GB_S for row in sweep.rows), 1):
        raise InputError(
            "most times are too short for their bandwidths, as the cputime of -C 1 is: keep the "
            "line that names the columns, or run it without -C 1"
        )
    if sweep.untimed_rows and not sweep.rows:
        raise InputError("the run shows cputime, the host's time: run it again without -C 1")
    if not any(row.size_bytes for row in sweep.rows):
        what = "its rows are cut off or damaged" if sweep.damaged_lines else "it crashed or was cut"
        raise InputError(f"the run has no timings, as {what}: run it again")
    if any(row.rooted for row in sweep.rows):
        raise InputError(
            f"the rows have a root, as in scatter, gather, broadcast or reduce, {_USE_ANOTHER}"
        )
    if sweep.split:
        raise InputError("the ranks are split into groups: run it without NCCL_TESTS_SPLIT")


def _named_op(test: str) -> str:
    letters = re.sub(r"_|perf.*", "", test.lower())
    for op in _PASSES:
        if letters == op.replace("-", ""):
            return op
    raise InputError(f"the run is of {quote(test)}, {_USE_ANOTHER}")


def _gpus_if(op: str, sweep: Sweep) -> int | None:
    """The GPUs of the run if it is ``op``: 0 if they cannot be told, None if it cannot be."""
    low, high = _bus_ratio(sweep.rows)
    passes, shards = _PASSES[op], _largest(sweep).shards
    listed = max((max(ranks) + 1 for ranks in sweep.ranks_on.values()), default=0)
    if op in _WHOLE_BUFFER and shards > 1:
        return None
    if not passes:
        return (listed or sweep.ranks) if low <= 1 <= high else None
    exact = op not in _WHOLE_BUFFER and shards > 0
    for gpus in [shards] if exact else [listed, sweep.ranks]:
        if 0 < gpus <= MOST_RANKS and low <= passes * (gpus - 1) / gpus <= high:
            return gpus
    if exact or low > high or low >= passes:
        return None
    fewest = math.ceil(passes / (passes - low))
    most = math.floor(passes / (passes - high)) if high < passes else math.inf
    if fewest > most or most < listed:
        return None
    return fewest if fewest == most <= MOST_RANKS else 0


def _bus_ratio(rows: list[Row]) -> tuple[float, float]:
    """The bounds on busbw / algbw that every row allows, given how they are rounded."""
    low, high = 0.0, math.inf
    for row in rows:
        alg_off, bus_off = rounding_gb_s(row.algbw_gb_s), rounding_gb_s(row.busbw_gb_s)
        low = max(low, (row.busbw_gb_s - bus_off) / (row.algbw_gb_s + alg_off))
        if row.algbw_gb_s > alg_off:
            high = min(high, (row.busbw_gb_s + bus_off) / (row.algbw_gb_s - alg_off))
    return low, high


def _likely_op(sweep: Sweep, possible: list[str]) -> str:
    """The one of the ``possible`` collectives whose test prints its columns in this way."""
    if not possible:
        raise InputError("the bandwidths fit no one collective: keep one whole run in each file")
    row = _largest(sweep)
    reduces = row.redop not in ("", "none")
    # The tests of all-to-all and send-recv check no results in place.
    checks_both, checks_one = row.checked == (True, True), row.checked == (True, False)
    # In old versions, all-to-all has an empty redop column, and all-gather has none.
    old = bool(sweep.columns) and not row.redop
    ruled_out = {
        "all-reduce": not reduces or checks_one,
        "reduce-scatter": not reduces or checks_one,
        "all-gather": reduces or checks_one or (old and "redop" in sweep.columns),
        "all-to-all": checks_both or (old and "redop" not in sweep.columns),
        "send-recv": checks_both,
    }
    likely = [op for op in possible if not ruled_out[op]] if len(possible) > 1 else possible
    if len(likely) != 1:
        raise InputError(
            f"the log does not name its collective: give --op {listing(likely or possible, 'or')}"
        )
    return likely[0]


def _gpus_per_node(sweep: Sweep, gpus: int) -> int:
    """Jobs that share a log list the same ranks on several hosts, so hosts are not counted."""
    on_hosts = sweep.ranks_on.values()
    if set().union(*on_hosts) == set(range(gpus)):
        return max(map(len, on_hosts))
    return min(sweep.gpus_per_node, gpus)


def _largest(sweep: Sweep) -> Row:
    return max(sweep.rows, key=lambda row: row.size_bytes)


def _notes(sweep: Sweep, run: Run, given_op: str, name: str) -> list[str]:
    where, notes = f"{name}, line {sweep.line}", []
    if not sweep.name and not given_op:
        notes.append(f"{where}: the collective is not named; its columns are those of {run.op}.")
    if given_op and given_op != run.op:
        notes.append(f"{where}: the log names its collective as {run.op}, so --op is not used.")
    if sweep.ranks_on and run.gpus > max(map(max, sweep.ranks_on.values())) + 1:
        notes.append(f"{where}: the list of ranks is cut; the rows show {run.gpus:,} GPUs.")
    if sweep.cpu_time:
        few = f"; {sweep.untimed_rows:,} small size(s) have too few digits for that, so left out"
        notes.append(
            f"{where}: cputime (-C 1) is the host's time, so each time is taken as size / algbw"
            f"{few if sweep.untimed_rows else ''}."
        )
    if damaged := sweep.damaged_lines:
        more = f", like {len(damaged) - 1:,} more" if len(damaged) > 1 else ""
        notes.append(
            f"{name}, line {damaged[0]}: the row is cut off or damaged, so left out{more}."
        )
    return notes
