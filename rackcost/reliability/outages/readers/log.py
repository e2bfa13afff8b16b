"""Outage logs: ``sacctmgr show event``, a sheet of node, start and end, or a trace of events."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rackcost.errors import InputError, quote
from rackcost.inputs.hostlist import expand_hostlist, refuse_typed_range
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.inputs.sheets.cell_values import parse_cell
from rackcost.reliability.outages.readers.tables import COMMAND, Table, read_table
from rackcost.reliability.outages.readers.times import Clock, date_order, read_time

MOST_RECORDS = 1_000_000

_STILL_OPEN = ("", "unknown", "none", "null", "open", "ongoing", "n/a", "na", "nat", "nan", "-")
_STARTS = ("fault_start", "start", "down", "fail", "failed", "failure")
_ENDS = ("fault_end", "end", "up", "repair", "repaired", "resume")
_PLANNED = Option("switch", "", name="planned")
_CLOCK_NAMES = {
    "local": "a date without a time zone",
    "utc": "a date with a time zone",
    "elapsed": "a number with a unit",
    "bare": "a number without a unit",
}


class NoOutages(InputError):
    """The log was read, and no node was down in it."""


class Record(NamedTuple):
    """One spell that a log reports. Times are in days; one that the log lacks is infinite."""

    node: str
    start: float
    end: float
    reason: str
    planned: bool | None  # None unless the log has a column that says
    table: Table
    start_row: int
    end_row: int

    def cell(self, is_end: bool) -> str:
        """Where the start or the end stands, and as what."""
        row = self.end_row if is_end else self.start_row
        role = _roles_of_times(self.table)[-1 if is_end else 0]
        return f"{self.table.place(row)}: {quote(self.table.cells(role)[row])}"


class OutageLog(NamedTuple):
    """The records of one or more files, on one clock."""

    records: list[Record]
    clock: Clock


class _Times:
    """Reads the times of all files, and holds them to one kind of clock."""

    def __init__(self, tables: Sequence[Table], order: str) -> None:
        self.order = order or date_order(
            (table.place(row), cell)
            for table in tables
            for role in _roles_of_times(table)
            for row, cell in enumerate(table.cells(role))
        )
        self.clock: Clock | None = None

    def read(self, table: Table, role: str, row: int) -> float:
        column = table.columns[role][0]
        cell = column.cells[row]
        time = read_time(cell, self.order, column.unit, table.sheet.decimal)
        self.clock = self.clock or time.clock
        if time.clock != self.clock:
            raise InputError(
                f"{quote(cell)} is {_CLOCK_NAMES[time.clock]}, but an earlier time is "
                f"{_CLOCK_NAMES[self.clock]}: write them all alike"
            )
        return time.days


def read_outages(paths: Sequence[str], order: str, note: Callable[[str], None]) -> OutageLog:
    """``order`` is that of dates such as 01/02/2026; if it is "", the dates must show it."""
    tables = [read_table(path) for path in dict.fromkeys(paths)]
    times = _Times(tables, order)
    records: list[Record] = []
    for table in tables:
        for text in table.sheet.notes:
            note(text)
        for record in (_paired if "time" in _roles_of_times(table) else _listed)(table, times):
            records.append(record)
            if len(records) > MOST_RECORDS:
                raise InputError(
                    f"{table.sheet.name} brings the log over the limit of {MOST_RECORDS:,} "
                    "outages: give a shorter period"
                )
    if not (records and times.clock):
        raise NoOutages(
            f"{tables[0].sheet.name} holds no outage of a node: give a longer period, "
            f"as in {COMMAND}"
        )
    clusters = {str(name).lower() for table in tables for name in table.cells("cluster")} - {""}
    if len(clusters) > 1:
        note(f"The log covers {len(clusters)} clusters: --fleet-nodes must count them all.")
    else:  # so that a node is the same one in a file that does not name the cluster
        records = [record._replace(node=record.node.partition("\n")[2]) for record in records]
    return OutageLog(_without_outdated(records), times.clock)


def _roles_of_times(table: Table) -> tuple[str, ...]:
    return ("start", "end") if {"start", "end"} <= set(table.columns) else ("time",)


def _listed(table: Table, times: _Times) -> Iterator[Record]:
    """A row for each spell."""
    for row, nodes, reason, planned in _rows(table):
        try:
            start, ended = times.read(table, "start", row), table.cells("end")[row]
            is_open = str(ended).strip().lower() in _STILL_OPEN
            if table.from_slurm and not ended:
                raise InputError("the line is cut off before its end time: capture it again")
            end = math.inf if is_open else times.read(table, "end", row)
            if end < start:
                raise InputError(
                    f"the end {quote(ended)} is before the start "
                    f"{quote(table.cells('start')[row])}: correct it, or drop the row"
                )
        except InputError as error:
            raise InputError(f"{table.place(row)}: {error}") from None
        yield from (Record(node, start, end, reason, planned, table, row, row) for node in nodes)


def _paired(table: Table, times: _Times) -> Iterator[Record]:
    """A row for each start and each end, in any order. An end closes the node's oldest fault."""
    events = []
    for row, nodes, reason, planned in _rows(table):
        kind = re.sub(r"[\s-]+", "_", str(table.cells("event")[row]).strip().lower())
        try:
            if kind not in _STARTS + _ENDS:
                raise InputError(f"{quote(kind)} is no known event: write fault_start or fault_end")
            time = times.read(table, "time", row)
        except InputError as error:
            raise InputError(f"{table.place(row)}: {error}") from None
        events.append((time, kind in _ENDS, row, nodes, reason, planned))
    opened: dict[str, deque[Record]] = defaultdict(deque)
    for time, ends, row, nodes, reason, planned in sorted(events):
        for node in nodes:
            if not ends:
                opened[node].append(Record(node, time, math.inf, reason, planned, table, row, row))
            elif node not in opened:  # it was down when the log began
                opened[node] = deque()
                yield Record(node, -math.inf, time, reason, planned, table, row, row)
            elif opened[node]:
                yield opened[node].popleft()._replace(end=time, end_row=row)
            else:
                raise InputError(
                    f"{table.place(row)}: a fault ends on a node that is up: "
                    "add its start, or drop the row"
                )
    yield from (record for records in opened.values() for record in records)


def _rows(table: Table) -> Iterator[tuple[int, list[str], str, bool | None]]:
    """Each row that is about nodes: its index, their names under the cluster's, and why."""
    clusters, flags = table.cells("cluster"), table.cells("planned")
    reasons = [column.cells for column in table.columns.get("reason", [])]
    hosts = 0
    for row, cell in enumerate(table.cells("node")):
        name = plain(cell).strip().lower()
        if not name and "cluster" in table.columns and _is_cluster_event(table, row):
            continue
        try:
            nodes = _nodes(name)
            if (hosts := hosts + len(nodes)) > 2 * MOST_RECORDS:
                raise InputError(f"the log names over {MOST_RECORDS:,} outages: check the ranges")
            flag = "" if flags[row] == "" else parse_cell(_PLANNED, flags[row])
        except InputError as error:
            raise InputError(f"{table.place(row)}: {error}") from None
        reason = " ".join(str(cells[row]) for cells in reasons).strip()
        cluster = str(clusters[row]).lower().replace("\n", " ")
        yield row, [f"{cluster}\n{n}" for n in nodes], reason, None if flag == "" else bool(flag)


def _is_cluster_event(table: Table, row: int) -> bool:
    """Slurm's rows on the cluster as a whole, also after a trip through a spreadsheet."""
    reasons = (str(column.cells[row]) for column in table.columns.get("reason", []))
    return table.from_slurm or any(reason.lower().startswith("cluster") for reason in reasons)


def _nodes(name: str) -> list[str]:
    if name.endswith("+"):
        raise InputError(f"the node name {quote(name)} is cut off: run sacctmgr with -P")
    if not name:
        raise InputError("the node is blank: name it, or drop the row")
    refuse_typed_range(name)
    return expand_hostlist(name) if re.search(r"[][,]", name) else [name]


def _without_outdated(records: list[Record]) -> list[Record]:
    """What an earlier capture shows as open, a later one may show with its end."""
    closed = {(record.node, record.start) for record in records if record.end < math.inf}
    return [r for r in records if r.end < math.inf or (r.node, r.start) not in closed]
