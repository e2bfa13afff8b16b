"""The table in an outage log: Slurm's own two forms, or any sheet. And which column is which."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rackcost.errors import InputError, listing, quote
from rackcost.inputs.files.text_files import COLOUR_CODE, decode, read_bytes, shown_name
from rackcost.inputs.sheets.header_names import Vocabulary, squashed
from rackcost.inputs.sheets.sheet import Sheet, parse_sheet, read_sheet

COMMAND = "`sacctmgr -P show event Event=Node Start=2026-01-01`"

_HEADERS = {  # for each role, the names that it goes by, the likeliest first
    "node": "node node_name node_id host hostname machine server nodes hosts nodelist",
    "start": "start time_start start_time start_date started started_at down_at failed_at begin",
    "end": "end time_end end_time end_date ended ended_at up_at repaired_at resolved_at",
    "time": "event_time timestamp time",
    "event": "event_type event",
    "cluster": "cluster",
    "planned": "planned",
    "reason": "reason state cause type kind category fault_type",
    "job": "job_id job_id_raw nnodes failed_node",
}
_ROLES = {
    name + "_days" * (role in ("start", "end", "time")): role
    for role, names in _HEADERS.items()
    for name in names.split()
}
_ROLES |= {name.removesuffix("_days"): role for name, role in _ROLES.items()}
_TRACE_HEADERS = {"node_id", "event_time", "event_type", "fault_type"}  # InfiniteHBD's, in days
_DEFAULT_HEADER = "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User"
_HEADERLESS = re.compile(r"[^|]*\|[^|]*\|\d{4}-\d\d-\d\dT[\d:]+\|[^|]+\|[^|]*\|.*\|")
_RULE = re.compile(r" *-{2,}(?: +-{2,})+ *")
_WORKBOOK = b"PK\x03\x04"
_DATE = re.compile(r"\d\d[-/]\d\d|\d{10}")
_HEADER_WITHIN_LINES = 50


class Column(NamedTuple):
    """One column's cells, and the unit that its header gives."""

    header: str
    cells: list[object]
    unit: str


class Table(NamedTuple):
    """A log's columns by role. Only ``reason`` has more than one."""

    sheet: Sheet
    columns: dict[str, list[Column]]
    from_slurm: bool

    def cells(self, role: str) -> list[object]:
        """All blank if the log has no such column."""
        if role in self.columns:
            return self.columns[role][0].cells
        return [""] * len(self.sheet.row_numbers)

    def place(self, row: int) -> str:
        noun = "line" if self.from_slurm else "row"
        return f"{self.sheet.name}, {noun} {self.sheet.row_numbers[row]}"


def read_table(path: str) -> Table:
    if re.search(r"(?i)\.xls[xm](#.+)?$", path):
        return _by_role(read_sheet(path, frozenset(_ROLES)), False)
    data, name = read_bytes(path), shown_name(path)
    notes: list[str] = []
    text = (
        "" if data.startswith(_WORKBOOK) else COLOUR_CODE.sub("", decode(data, name, notes.append))
    )
    if slurm := _slurm_sheet(text.split("\n"), name):
        return _by_role(slurm._replace(notes=(*notes, *slurm.notes)), True)
    return _by_role(parse_sheet(data, name, frozenset(_ROLES)), False)


def _by_role(sheet: Sheet, from_slurm: bool) -> Table:
    vocabulary = Vocabulary(_ROLES)
    found = [(*vocabulary.find(header), at) for at, header in enumerate(sheet.headers)]
    likeliest = [name.removesuffix("_days") for name in _ROLES]
    ranked = sorted((likeliest.index(n.removesuffix("_days")), at, n, u) for n, u, at in found if n)
    columns: dict[str, list[Column]] = {}
    for place, (rank, at, name, unit) in enumerate(ranked):
        header, role = sheet.headers[at], _ROLES[name]
        if place and rank == ranked[place - 1][0] and role != "reason":
            raise InputError(f"{sheet.name} has two columns for {quote(header)}: keep one")
        unit = unit or "days" * (name.endswith("_days") or set(sheet.headers) == _TRACE_HEADERS)
        columns.setdefault(role, []).append(Column(header, sheet.columns[at].tolist(), unit))
    _check_roles(sheet, columns)
    return Table(sheet, columns, from_slurm)


def _check_roles(sheet: Sheet, columns: dict[str, list[Column]]) -> None:
    node = squashed(columns["node"][0].header) if "node" in columns else ""
    if "job" in columns and node in ("", "nodelist"):
        raise _sacct(sheet.name)
    lacking = [role for role in ("node", "start", "end") if role not in columns]
    if lacking and not {"node", "time", "event"} <= set(columns):
        raise InputError(
            f"{sheet.name} has no {listing(lacking, 'or')} column: give a sheet with the headers "
            f"node, start and end, or the output of {COMMAND}"
        )
    for role in ("start", "end"):
        if len(headers := [column.header for column in columns.get(role, [])]) > 1:
            raise InputError(
                f"{sheet.name}: {listing(map(quote, headers))} could each be the {role}: "
                "keep one column, with both date and time"
            )


def _sacct(name: str) -> InputError:
    return InputError(
        f"{name} lists jobs, as sacct does, and jobs do not show how long a node was down: "
        f"give the output of {COMMAND}"
    )


def _slurm_sheet(lines: list[str], name: str) -> Sheet | None:
    """None for other tables. Lines above the header, such as the typed command, are passed."""
    for at, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        headers = [squashed(header) for header in line.split("|")]
        if "jobid" in headers and "node" not in headers and len(headers) > 1:
            raise _sacct(name)
        if "timestart" in headers and len(headers) > 1:
            return _parsable(lines, at + 1, line, name)
        if _HEADERLESS.match(line) and not any("|" in above for above in lines[:at]):
            return _parsable(lines, at, _DEFAULT_HEADER, name)
        if at and _RULE.fullmatch(line):
            return _aligned(lines, at, name)
    return None


def _parsable(lines: list[str], first: int, header: str, name: str) -> Sheet:
    """Slurm does not escape a bar in the reason, so spare cells belong to it."""
    headers = [cell.strip() for cell in header.split("|")]
    names = [squashed(cell) for cell in headers]
    reason = names.index("reason") if "reason" in names else len(names) - 1
    rows = {}
    for number, line in enumerate(lines[first:], first + 1):
        if "|" not in line or line == header:
            continue
        cells = line.split("|")
        spare = len(cells) - len(headers)
        if spare < 0:
            raise InputError(
                f"{name}, line {number}: {len(cells)} fields under {len(headers)} headers, so it "
                "is cut off or broken in two: mend it, or capture the output again"
            )
        cells[reason : reason + spare + 1] = ["|".join(cells[reason : reason + spare + 1])]
        rows[number] = [cell.strip() for cell in cells]
    return _sheet(name, headers, rows, lines, first, (header,))


def _aligned(lines: list[str], rule_at: int, name: str) -> Sheet:
    """The rule under the header shows where each column stands."""
    starts = [dashes.start() for dashes in re.finditer("-+", lines[rule_at])]
    spans = [slice(a, b) for a, b in zip(starts, [*starts[1:], None], strict=True)]
    heading = lines[rule_at - 1 : rule_at + 1]
    rows = {
        number: [line[span].strip() for span in spans]
        for number, line in enumerate(lines[rule_at + 1 :], rule_at + 2)
        if _DATE.search(line) and line not in heading
    }
    headers = [heading[0][span].strip() for span in spans]
    return _sheet(name, headers, rows, lines, rule_at + 1, heading)


def _sheet(
    name: str,
    headers: list[str],
    rows: dict[int, list[str]],
    lines: list[str],
    first: int,
    heading: Sequence[str],
) -> Sheet:
    """``rows`` are by line number. Other lines from ``first`` on are named in a note."""
    strays = [
        number
        for number, line in enumerate(lines[first:], first + 1)
        if number not in rows and line.strip() and line not in heading
    ]
    more = f" and {len(strays) - 1:,} more" * (len(strays) > 1)
    notes = tuple(f"{name}: skipped line {line}{more}, as no event." for line in strays[:1])
    cells = np.array(list(rows.values()), object).reshape(len(rows), len(headers))
    return Sheet(name, headers, list(cells.T), np.array(list(rows), np.intp), notes=notes)
