"""The rows of Slurm's accounting: one for each run, and for each job that never started."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from rackcost.cluster.history.readers.clock import BadCell, Clock
from rackcost.cluster.history.readers.tables import RUN_SACCT, Block, Note, read_blocks
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import Bools, Floats, Ints, or_else
from rackcost.inputs.files.text_files import shown_name
from rackcost.inputs.labels import Labels

RESIZING = "RESIZING"
OUTCOME_OF = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "OUT_OF_MEMORY": "failed",
    "NODE_FAIL": "node_fail",
    "BOOT_FAIL": "node_fail",
    "PREEMPTED": "preempted",
    "CANCELLED": "cancelled",
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "RUNNING": "running",
    "SUSPENDED": "running",
    "COMPLETING": "running",
    "CONFIGURING": "running",
    "REQUEUED": "other",
    "PENDING": "other",
    "REVOKED": "other",
    RESIZING: "other",  # unless the file has the run that it went on to
}

_NO_NODES = ("", "None assigned", "none assigned", "(null)", "None")
_STATE = re.compile(r"([A-Z_]+)(\+| .*)?")
_ELAPSED = re.compile(r"(?:(\d{1,5})(?:-| days?, ))?(?:(\d{1,6}):)?(\d\d?):(\d\d)(?:\.\d+)?")
_COUNT = re.compile(r"(\d{1,9}(?:\.\d+)?)(K?)(?:-\d+K?)?")  # a waiting job may give a range
_GPUS = re.compile(r"(?:^|,)gres/gpu(:[^=,]*)?=([^,]*)")
_SLURM_K = 1024


class Accounting(NamedTuple):
    """Times are in seconds. What a row does not say is NaN or ""."""

    job: Labels
    name: Labels
    user: Labels
    account: Labels
    partition: Labels
    state: Labels
    node_list: Labels
    failed_node: Labels
    submit: Floats
    eligible: Floats  # Submit if the file lacks the field; NaN while something else holds the job
    start: Floats
    end: Floats
    elapsed_s: Floats
    nodes: Floats
    gpus: Floats
    segment: Floats
    number: Floats  # of its line, for messages

    @property
    def ran(self) -> Bools:
        """-T gives a Start to jobs that never had one, so only the nodes tell."""
        return ~self.node_list.isin(*_NO_NODES)

    def take(self, index: "Ints | Bools") -> "Accounting":
        fields: Iterable[Any] = (field[index] for field in self)
        return Accounting._make(fields)


class Source(NamedTuple):
    """The file that the rows came from."""

    name: str
    noun: str
    fields: frozenset[str]

    def error(self, number: float, cause: str) -> InputError:
        return InputError(f"{self.name}, {self.noun} {number:.0f}: {cause}: {RUN_SACCT}")


def read_accounting(
    path: str, clock: Clock, note: Note, advance: Callable[[float], None]
) -> tuple[Accounting, Source]:
    """Steps are dropped, and so are the repeats in captures that were joined."""
    parts, source = [], Source(shown_name(path), "", frozenset())
    for block in read_blocks(path, note):
        source = Source(source.name, block.noun, frozenset(block.cells))
        parts.append(_parse(_without_steps(block), clock, source))
        advance(block.share_read)
    if not sum(len(part.job) for part in parts):
        raise InputError(f"{source.name} holds no job: with an earlier DATE, {RUN_SACCT}")
    fields: Iterable[Any] = (
        Labels.join(each) if isinstance(each[0], Labels) else np.concatenate(each)
        for each in zip(*parts, strict=True)
    )
    return _without_repeats(_with_ends(Accounting._make(fields), source), note), source


def _without_steps(block: Block) -> Block:
    is_job = ["." not in job for job in block.cells["JobID"]]
    if all(is_job):
        return block
    cells = {field: list(compress(texts, is_job)) for field, texts in block.cells.items()}
    return block._replace(cells=dict(cells), numbers=list(compress(block.numbers, is_job)))


def _parse(block: Block, clock: Clock, source: Source) -> Accounting:
    def read(field: str, parse: Callable[[Sequence[str]], Any]) -> Any:
        cells = block.cells.get(field, [""] * len(block.numbers))
        try:
            return parse(cells)
        except BadCell as error:
            number = block.numbers[[cell.strip() for cell in cells].index(error.cell.strip())]
            raise source.error(number, f"under {field}, {error}") from None

    def texts(field: str) -> Any:
        return read(field, lambda cells: Labels.of(map(str.strip, cells)))

    def numbers(field: str, parse: Callable[[str], float]) -> Any:
        return read(field, partial(_each_number, parse))

    submit = read("Submit", clock.seconds)
    return Accounting(
        job=texts("JobID"),
        name=texts("JobName"),
        user=texts("User"),
        account=texts("Account"),
        partition=texts("Partition"),
        state=read("State", lambda cells: Labels.of(cells).map(_state)),
        node_list=texts("NodeList"),
        failed_node=texts("FailedNode"),
        submit=submit,
        eligible=read("Eligible", clock.seconds) if "Eligible" in block.cells else submit,
        start=read("Start", clock.seconds),
        end=read("End", clock.seconds),
        elapsed_s=numbers("Elapsed", _elapsed_s),
        nodes=numbers("NNodes", _count),
        gpus=numbers("AllocTRES", _gpus),
        segment=numbers("SegmentSize", _count),
        number=np.array(block.numbers, float),
    )


def _each_number(parse: Callable[[str], float], cells: Sequence[str]) -> Floats:
    read = {cell: parse(cell.strip()) for cell in dict.fromkeys(cells)}
    return np.fromiter(map(read.__getitem__, cells), float, len(cells))


def _state(cell: str) -> str:
    """
    >>> _state("CANCELLED by 1002"), _state("OUT_OF_ME+")
    ('CANCELLED', 'OUT_OF_MEMORY')
    """
    if not (found := _STATE.fullmatch(cell.strip().upper())):
        raise BadCell(cell, f"{quote(cell)} is no job state")
    if found[2] == "+":
        return next((state for state in OUTCOME_OF if state.startswith(found[1])), found[1])
    return found[1]


def _elapsed_s(cell: str) -> float:
    """
    >>> _elapsed_s("2-03:00:01"), _elapsed_s("01:30"), _elapsed_s("90")
    (183601, 90, 90)
    """
    if found := _ELAPSED.fullmatch(cell):
        days, hours, minutes, seconds = map(int, found.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if cell in ("", "INVALID"):
        return math.nan
    if not re.fullmatch("[0-9]{1,9}", cell):
        raise BadCell(cell, f"{quote(cell)} is not a time like 1-08:30:00")
    return int(cell)


def _count(cell: str) -> float:
    """
    >>> _count("16"), _count("2-4"), _count("1.50K")
    (16, 2, 1536)
    """
    if cell in ("", "N/A"):
        return math.nan
    if not (found := _COUNT.fullmatch(cell)):
        raise BadCell(cell, f"{quote(cell)} is no count")
    return round(float(found[1]) * (_SLURM_K if found[2] else 1))


def _gpus(cell: str) -> float:
    """The count without a type is the sum of those with one. NaN if it names no GPU.

    >>> _gpus("cpu=8,gres/gpu:h100=8,gres/gpu=8,gres/gpumem=640G"), _gpus("gres/gpu:a=1")
    (8, 1)
    """
    found = dict(_GPUS.findall(cell))
    counts = [found[""]] if "" in found else list(found.values())
    is_cut = cell.endswith(("+", "=", ",")) or (cell and "=" not in cell.rpartition(",")[2])
    if is_cut or not all(map(_COUNT.fullmatch, counts)):
        raise BadCell(cell, f"{quote(cell)} is cut off, or is not like cpu=8,gres/gpu=4")
    return sum(map(_count, counts)) if counts else math.nan


def _with_ends(rows: Accounting, source: Source) -> Accounting:
    """A run that goes on ends at the capture. Elapsed wins where the clocks were put back."""
    ran, start = rows.ran, rows.start
    is_open = rows.state.map(lambda state: OUTCOME_OF.get(state, "")).isin("running")
    captured = np.fmax.reduce(np.concatenate([rows.submit, rows.end, start[ran]]))
    end = or_else(np.fmax(rows.end, start + rows.elapsed_s), np.where(is_open, captured, np.nan))
    # A job that was cancelled as it was being placed may name nodes, and have no Start.
    start = np.where(np.isnan(start) & (rows.elapsed_s == 0), end, start)
    for is_faulty, cause in (
        (np.isnan(start), "the job has nodes, but no Start"),
        (np.isnan(end), "the job has ended, but has no End"),
        (end < start, "the job's End is before its Start"),
    ):
        if (faulty := ran & is_faulty).any():
            raise source.error(rows.number[faulty.argmax()], cause)
    return rows._replace(
        start=np.where(ran, start, np.nan),
        end=np.where(ran, end, rows.end),
        elapsed_s=or_else(rows.elapsed_s, end - start),
    )


def _without_repeats(rows: Accounting, note: Note) -> Accounting:
    """Of the rows for one run, the last word: it may have waited or run in an earlier capture."""
    ran = rows.ran
    end, start = np.nan_to_num(rows.end), np.nan_to_num(rows.start)
    is_open = rows.state.isin("RUNNING", "SUSPENDED")
    keys = (rows.job.codes, np.nan_to_num(rows.submit), start, rows.node_list.codes)
    order = np.lexsort((~is_open, end, *keys[::-1]))
    same = [key[order][1:] == key[order][:-1] for key in keys]
    earlier = order[:-1]
    is_repeat = (same[0] & same[1]) & (~ran[earlier] | (same[2] & same[3]))
    if not is_repeat.any():
        return rows
    note(f"Rows that the file lists twice count once: {is_repeat.sum():,}.")
    return rows.take(np.delete(np.arange(len(ran)), earlier[is_repeat]))
