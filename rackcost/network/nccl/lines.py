"""The lines of nccl-tests and rccl-tests output, as text or JSON, gathered into sweeps.

Real logs are cut at either end, and carry a launcher's prefixes and NCCL's debug lines.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rackcost.errors import InputError
from rackcost.formulas.arrays import GIGA, MICRO
from rackcost.inputs.files.text_files import parse_json

MOST_ROWS = 100_000  # a sweep has about 30
ROUNDING_GB_S = 0.0051  # bandwidths are printed with two decimals

_LONGEST_LINE = 1000  # a row or a header is under 200 characters; the rest is not read
_TIME_TOLERANCE = 0.06  # a long time is printed with two digits, as in 1.7e+07
_SHORTEST_US, _LARGEST = 1e-3, 1e15
_VALUE_BYTES = {"double": 8, "float": 4, "half": 2, "bfloat16": 2} | {
    f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 32, 64)
}

# Colours, and mpirun's tags, which also stand inside a row.
_DECORATION = re.compile(r"\x1b\[[0-9;]*m|\[\d+,\d+\]<std\w+>:")
_NUMBER = r"\d{1,15}(?:\.\d{0,20})?(?:[eE][+-]?\d{1,2})?"
_HEAD = re.compile(
    r"(?<![^ :\]])(?P<size>\d{1,15}) (?P<count>\d{1,15}) "
    r"(?P<type>b?float\d*|double|half|u?int\d+|f8e\dm\d|fp8_e\dm\d)"
    r"(?: (?P<redop>sum|prod|min|max|avg|mulsum|none))?(?P<no_root> -1)?",
    re.ASCII,
)
_FIGURES = re.compile(
    rf"(?: (?P<root>\d+))? (?P<time>{_NUMBER}) (?P<algbw>\d{{1,9}}\.\d\d+) "
    rf"(?P<busbw>\d{{1,9}}\.\d\d+) (?P<wrong>{_NUMBER}|N/A)"
    rf"(?: {_NUMBER} {_NUMBER} {_NUMBER} (?P<wrong_in_place>{_NUMBER}|N/A))?",
    re.ASCII,
)
_RANK = re.compile(
    r"# ?Rank (?P<rank>\d{1,7}) (?:Group (?P<group>\d+) )?Pid \d+ on (?P<host>\S+) device \d+"
    r"(?: \[\S*\])?(?P<chip>.*)",
    re.ASCII,
)
_NAMED = re.compile(r"Collective test starting: (?:\S*/)?(\w+)", re.ASCII)
_DEBUG_RANKS = re.compile(r" rank \d+ n[rR]anks (\d{1,7})\b", re.ASCII)


class Row(NamedTuple):
    """The out-of-place half of one row."""

    size_bytes: float
    time_s: float
    algbw_gb_s: float
    busbw_gb_s: float
    shards: int = 0  # size over the bytes of `count`: 1, or the ranks; 0 if not known
    redop: str = ""
    rooted: bool = False
    checked: tuple[bool, bool] = (False, False)  # the results out of place, and in place


@dataclass
class Sweep:
    """What the lines of one run say."""

    line: int
    name: str = ""  # of the test
    ranks: int = 0  # stated outright
    gpus_per_node: int = 0  # likewise
    ranks_on: dict[str, set[int]] = field(default_factory=dict)  # by host
    chip: str = ""
    columns: str = ""  # the line that names them
    split: bool = False
    wrong_results: bool = False
    rows: list[Row] = field(default_factory=list)
    damaged_lines: list[int] = field(default_factory=list)

    def add(self, row: Row | None, line: int) -> None:
        """Keep a row whose time agrees with its bandwidth."""
        if row and row.time_s >= _SHORTEST_US * MICRO:
            algbw_gb_s = row.size_bytes / row.time_s / GIGA
            if abs(algbw_gb_s - row.algbw_gb_s) <= ROUNDING_GB_S + _TIME_TOLERANCE * algbw_gb_s:
                self.rows.append(row)
                return
        self.damaged_lines.append(line)


def read_sweeps(text: str, name: str) -> list[Sweep]:
    """The runs that got as far as their table."""
    sweeps, size = [], 0
    for sweep in _json_sweeps(text, name) if '"busBw"' in text else _text_sweeps(text):
        if sweep.columns or sweep.rows or sweep.damaged_lines:
            sweeps.append(sweep)
            size += max(len(sweep.rows) + len(sweep.damaged_lines), 1)
        if size > MOST_ROWS:
            raise InputError(f"{name} has over {MOST_ROWS:,} rows: keep a few runs of it")
    return sweeps


def _text_sweeps(text: str) -> Iterator[Sweep]:
    sweep, unfinished = Sweep(1), ""
    for number, raw in enumerate(text.split("\n"), 1):
        if not raw:
            continue
        line = " ".join(_DECORATION.sub(" ", raw[:_LONGEST_LINE]).split())
        # A debug line can land in the middle of a row, whose figures then follow on their own.
        if unfinished and _FIGURES.match(f" {line}"):
            sweep.damaged_lines.pop()
            line, unfinished = f"{unfinished} {line}", ""
        if head := _HEAD.search(line):
            figures = _FIGURES.match(line, head.end())
            unfinished = "" if figures else head[0]
            _add_text_row(sweep, head, figures, number)
        elif "Out of bounds values" in line:
            sweep.wrong_results |= "FAILED" in line
            yield sweep
            sweep, unfinished = Sweep(number + 1), ""
        elif _NAMED.search(line) or "# nThread" in line or _RANK.search(line):
            # Jobs that share a log print all their headers before any row.
            if sweep.columns or sweep.rows or sweep.damaged_lines:
                yield sweep
                sweep, unfinished = Sweep(number), ""
            _add_header(sweep, line, number)
        elif "algbw" in line and "busbw" in line:
            sweep.columns = line
        elif debug := _DEBUG_RANKS.search(line):
            sweep.ranks = int(debug[1])
        if len(sweep.rows) + len(sweep.damaged_lines) > MOST_ROWS:
            break
    yield sweep


def _add_header(sweep: Sweep, line: str, number: int) -> None:
    if rank := _RANK.search(line):
        sweep.ranks_on.setdefault(rank["host"], set()).add(int(rank["rank"]))
        sweep.chip = sweep.chip or rank["chip"].strip()
        sweep.split |= bool((rank["group"] or "").strip("0"))
    elif named := _NAMED.search(line):
        sweep.name, sweep.line = named[1], number
    elif not sweep.name:
        sweep.line = number


def _add_text_row(
    sweep: Sweep, head: re.Match[str], figures: re.Match[str] | None, number: int
) -> None:
    if not figures:
        sweep.add(None, number)
        return
    checks = [figures[name] or "N/A" for name in ("wrong", "wrong_in_place")]
    # Old versions print the largest error here, which is tiny; new ones count wrong values.
    sweep.wrong_results |= any(check != "N/A" and float(check) >= 1 for check in checks)
    count_bytes = int(head["count"]) * _VALUE_BYTES.get(head["type"], 1)
    row = Row(
        size_bytes=float(head["size"]),
        time_s=float(figures["time"]) * MICRO,
        algbw_gb_s=float(figures["algbw"]),
        busbw_gb_s=float(figures["busbw"]),
        shards=int(head["size"]) // count_bytes if count_bytes else 0,
        redop=head["redop"] or "",
        rooted=bool(figures["root"]),
        checked=(checks[0] != "N/A", checks[1] != "N/A"),
    )
    sweep.add(row if row.time_s < _LARGEST * MICRO else None, number)


def _json_sweeps(text: str, name: str) -> Iterator[Sweep]:
    """rccl-tests writes an object for each size, out of place and in place."""
    sweep = Sweep(1)
    for number, record in _json_records(text, name):
        try:
            if _bounded(record["inPlace"]):
                continue
            size, time_us, algbw, busbw, ranks, each, per_node = (
                _bounded(record[key])
                for key in (
                    "size",
                    "time",
                    "algBw",
                    "busBw",
                    "ranks",
                    "gpusPerRank",
                    "ranksPerNode",
                )
            )
            run = str(record["name"]).strip(), int(ranks * each), int(per_node * each)
        except (KeyError, TypeError, ValueError, OverflowError):
            sweep.add(None, number)
            continue
        if sweep.rows and run != (sweep.name, sweep.ranks, sweep.gpus_per_node):
            yield sweep
            sweep = Sweep(number)
        sweep.name, sweep.ranks, sweep.gpus_per_node = run
        sweep.wrong_results |= str(record.get("#wrong", 0)) not in ("0", "N/A")
        sweep.add(Row(size, time_us * MICRO, algbw, busbw), number)
    yield sweep


def _json_records(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each object with its line, or None for a broken one. A list's all count as line 1."""
    if re.match(r"\s*\[\s*\{", text):
        yield from ((1, record) for record in parse_json(text, name))
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("{"):
            try:
                yield number, json.loads(line[:_LONGEST_LINE])
            except (ValueError, RecursionError):
                yield number, None


def _bounded(value: Any) -> float:
    if not 0 <= float(value) < _LARGEST:
        raise ValueError
    return float(value)
