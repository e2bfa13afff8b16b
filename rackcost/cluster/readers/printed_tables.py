"""The tables that sinfo, squeue and kubectl print, cut into cells."""

import re

import numpy as np

from rackcost.cluster.readers.jobs import HOLDS_NODES, SACCT_REFUSAL, SQUEUE_COMMAND
from rackcost.cluster.readers.node_states import SINFO_COMMAND, STATE_WORDS
from rackcost.errors import InputError, quote
from rackcost.inputs.sheets.sheet import Sheet

_HEADER = re.compile(r"[A-Z][A-Z0-9_:.()/ |-]*")
_KEY_HEADERS = {
    "NODELIST",
    "NODELIST(REASON)",
    "HOSTNAMES",
    "JOBID",
    "CLIQUE",
    "GPU.CLIQUE",
    "ROLES",
}
_SINFO_HEADER = ["NODELIST", "STATE", "REASON"]
_SQUEUE_HEADER = ["JOBID", "STATE", "NODES", "NODELIST", "TIME", "TIME_LIMIT", "PARTITION"]
_HEADERLESS_SINFO = re.compile(r"[^\s|]++[| ] *([a-z_]+)(?:\+[a-z_]+)*[*~#!%$@^+-]?(\|.*)?")
_FLAGGED_STATE = re.compile(r"^[^\s|]++[| ] *[a-z]+\+[a-z]", re.M)
_HEADERLESS_SQUEUE = re.compile(r"[0-9][^\s|]*\|[A-Z_]+\|[0-9]+(?:\|[^|]*){4}(\|[01]\|\d+)?\|.*")
_NOT_A_ROW = re.compile(r"([^\s@|]++@[^$#>]++)?[$#>]( .*)?|CLUSTER: .*")  # prompts and the like


def read_printed_table(text: str, name: str) -> Sheet | None:
    """The table in ``text``, or None if no scheduler printed it."""
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line and not _NOT_A_ROW.fullmatch(line)]
    if not lines:
        return None
    _refuse_accounting(lines[0][1], name)
    at = next((at for at, (_, line) in enumerate(lines) if _is_header(line)), None)
    if at is not None:
        first, lines = lines[at][1], [each for each in lines[at:] if each[1] != lines[at][1]]
        headers = _split(first, "|" in first)
    elif found := _HEADERLESS_SQUEUE.fullmatch(first := lines[0][1]):
        headers = [*_SQUEUE_HEADER, *(("REQUEUE", "BATCH_FLAG") if found[1] else ()), "NAME"]
    elif (found := _HEADERLESS_SINFO.fullmatch(first)) and found[1] in STATE_WORDS:
        headers = _SINFO_HEADER[: len(_split(first, "|" in first))]
        if _FLAGGED_STATE.search(text):
            headers[1] = "STATECOMPLETE"
    else:
        return None
    rows = [_cells(line, headers, "|" in first, f"{name}, line {number}") for number, line in lines]
    columns = [np.array([row[at] for row in rows], object) for at in range(len(headers))]
    return Sheet(name, headers, columns, np.array([number for number, _ in lines], np.intp))


def _refuse_accounting(header: str, name: str) -> None:
    words = set(re.split(r"[\s|]+", header))
    if {"NodeName", "TimeStart"} <= words:
        raise InputError(
            f"{name} is sacctmgr's history of outages, which `rackcost calibrate outages` reads: "
            f"here give the states of now, from {SINFO_COMMAND}"
        )
    if "JobID" in words and words & {"End", "ExitCode", "FailedNode", "AllocCPUS"}:
        raise InputError(SACCT_REFUSAL.format(name=name))


def _is_header(line: str) -> bool:
    return bool(_HEADER.fullmatch(line) and _KEY_HEADERS.intersection(_split(line, "|" in line)))


def _split(line: str, barred: bool) -> list[str]:
    return [cell.strip() for cell in line.split("|")] if barred else line.split()


def _cells(line: str, headers: list[str], barred: bool, where: str) -> list[str]:
    if headers[-1] == "NODELIST(REASON)" and not barred and line.endswith(")"):
        line = line[: line.rfind(" (")] + " (waiting)"
    cells = _split(line, barred)
    extra = len(cells) - len(headers)
    free_text = ("NAME", "REASON")  # these may hold spaces and bars
    free = next((headers.index(header) for header in free_text if header in headers), None)
    if extra > 0 and free is not None:
        joined = ("|" if barred else " ").join(cells[free : free + extra + 1])
        return [*cells[:free], joined, *cells[free + extra + 1 :]]
    if extra == 0:
        return cells
    if extra == -1 and not barred and (empty := _empty_column(headers, cells)) is not None:
        return [*cells[:empty], "", *cells[empty:]]
    command = SQUEUE_COMMAND if "JOBID" in headers else SINFO_COMMAND
    raise InputError(
        f"{where}: {quote(line)} has {len(cells)} fields, but the header has {len(headers)}: "
        f"capture it again, uncut{'' if 'CLIQUE' in headers[-1] else ', with ' + command}"
    )


def _empty_column(headers: list[str], cells: list[str]) -> int | None:
    """The column that may be empty in this row, where nothing marks an empty cell."""
    has_no_nodes = "0" in cells or any(HOLDS_NODES.get(cell.lower()) is False for cell in cells)
    if "NODELIST" in headers and has_no_nodes:
        return headers.index("NODELIST")
    ends_in_label = "ROLES" in headers and headers[-1] != "VERSION"  # kubectl get nodes -L
    return len(cells) if ends_in_label or headers[-1] in ("REASON", "GPU.CLIQUE") else None
