"""The lines that nccl-tests and rccl-tests print, gathered into sweeps.

Real logs are cut at either end, and carry a launcher's prefixes and NCCL's debug lines.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from rackcost.formulas.arrays import MICRO
from rackcost.inputs.files.text_files import COLOUR_CODE
from rackcost.network.nccl.sweeps import LONGEST_LINE, MOST_ROWS, Row, Sweep, shards_of

# Colours, and mpirun's tags, which also stand inside a row.
_DECORATION = re.compile(rf"{COLOUR_CODE.pattern}|\[\d+,\d+\]<std\w+>:")
# srun's task label, with the component of a heterogeneous job.
_LABEL = re.compile(r"(?<!\S)(?:P\d+ )?\d+:(?!\S)", re.ASCII)
_NUMBER = r"\d{1,15}(?:\.\d{0,20})?(?:[eE][+-]?\d{1,2})?"
_HEAD = re.compile(
    r"(?<![^ :\]])(?P<size>\d{1,15}) (?P<count>\d{1,15}) "
    r"(?P<type>b?float\d*|double|half|u?int\d+|f8e\dm\d|fp8_e\dm\d)"
    r"(?: (?P<redop>sum|prod|min|max|avg|mulsum|none))?(?P<no_root> -1)?",
    re.ASCII,
)
_RATE = r"(?:\d{1,9}\.\d\d+|\d{4}\.\d|\d{5,9})"  # fewer decimals from 1000 GB/s
_WRONG = r"(?:\d(?:\.\d{1,20})?[eE][+-]?\d{1,2}|\d{1,15}|N/A)(?![\d.])"
_PER_ITERATION = r"(?: \S+){4}"  # -I 1 adds these to each half
_FIGURES = re.compile(
    rf"(?: (?P<root>\d+))? (?P<time>{_NUMBER}) (?P<algbw>{_RATE}) (?P<busbw>{_RATE}) "
    rf"(?P<wrong>{_NUMBER}|N/A)"
    rf"(?:(?:{_PER_ITERATION})? {_NUMBER} {_RATE} {_RATE} (?P<wrong_in_place>{_WRONG}))?",
    re.ASCII,
)
_RANK = re.compile(
    r"# ?Rank (?P<rank>\d{1,7}) (?:Group (?P<group>\d+) )?Pid \d+ on (?P<host>\S+) device \d+"
    r"(?: \[\S*\])?(?P<chip>.*)",
    re.ASCII,
)
_NAMED = re.compile(r"Collective test starting: (?:\S*/)?(\w+)", re.ASCII)
_DEBUG_RANKS = re.compile(r" rank \d+ n[rR]anks (\d{1,7})\b", re.ASCII)


def text_sweeps(text: str) -> Iterator[Sweep]:
    sweep, unfinished = Sweep(1), ""
    for number, raw in enumerate(text.split("\n"), 1):
        if not raw:
            continue
        line = _plain(raw[:LONGEST_LINE])
        # A debug line can land in the middle of a row, whose figures then follow on their own.
        if unfinished and _FIGURES.match(f" {line}"):
            sweep.damaged_lines.pop()
            line, unfinished = f"{unfinished} {line}", ""
        if head := _HEAD.search(line):
            figures = _FIGURES.match(line, head.end())
            unfinished = "" if figures else head[0]
            _add_row(sweep, head, figures, number)
        elif "Out of bounds values" in line:
            sweep.wrong_results |= "FAILED" in line
            yield sweep
            sweep, unfinished = Sweep(number + 1), ""
        elif _NAMED.search(line) or "# nThread" in line or _RANK.search(line):
            # Jobs that share a log print all their headers before any row.
            if sweep.columns or sweep.row_count():
                yield sweep
                sweep, unfinished = Sweep(number), ""
            _add_header(sweep, line, number)
        elif "algbw" in line and "busbw" in line:
            sweep.columns, sweep.cpu_time = line, "cputime" in line
        elif debug := _DEBUG_RANKS.search(line):
            sweep.ranks = int(debug[1])
        if sweep.row_count() > MOST_ROWS:
            break
    yield sweep


def _plain(raw: str) -> str:
    """A line without its launcher's marks. `srun -u -l` repeats its label at each write.

    >>> _plain("0:  8 2 float sum  -10:  7.5  0.00  0.00  00:  7.4")
    '8 2 float sum -1 7.5 0.00 0.00 0 7.4'
    """
    line = " ".join(_DECORATION.sub(" ", raw).split())
    if label := _LABEL.search(line):
        return " ".join(f"{line} ".replace(f"{label[0]} ", " ").split())
    return line


def _add_header(sweep: Sweep, line: str, number: int) -> None:
    if rank := _RANK.search(line):
        sweep.add_rank(int(rank["rank"]), int(rank["group"] or 0), rank["host"], rank["chip"])
    elif named := _NAMED.search(line):
        sweep.name, sweep.line = named[1], number
    elif not sweep.name:
        sweep.line = number


def _add_row(sweep: Sweep, head: re.Match[str], figures: re.Match[str] | None, number: int) -> None:
    if not figures:
        sweep.add(None, number)
        return
    checks = [figures[name] or "N/A" for name in ("wrong", "wrong_in_place")]
    # Old versions print the largest error here, which is tiny; new ones count wrong values.
    sweep.wrong_results |= any(check != "N/A" and float(check) >= 1 for check in checks)
    row = Row(
        size_bytes=float(head["size"]),
        time_s=float(figures["time"]) * MICRO,
        algbw_gb_s=float(figures["algbw"]),
        busbw_gb_s=float(figures["busbw"]),
        shards=shards_of(int(head["size"]), int(head["count"]), head["type"]),
        redop=head["redop"] or "",
        rooted=bool(figures["root"]),
        checked=(checks[0] != "N/A", checks[1] != "N/A"),
    )
    sweep.add(row, number)
