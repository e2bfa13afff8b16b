"""Racks, states and jobs from a table: a user's sheet, or what a scheduler printed."""

import math
import re
from typing import Any

import numpy as np

from rackcost.cluster.readers.jobs import HOLDS_NODES, clock_s, holds_nodes
from rackcost.cluster.readers.node_states import parse_state
from rackcost.cluster.readers.scheduler_file import (
    Hosts,
    Job,
    Racks,
    SchedulerFile,
    State,
    set_state,
)
from rackcost.errors import InputError, listing, quote
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.inputs.sheets.cells import parse_column
from rackcost.inputs.sheets.header_names import Vocabulary
from rackcost.inputs.sheets.sheet import Sheet

LONGEST_S = 1e9  # thirty years

_HEADERS = {  # for each field, the headers that give it, the surest first
    "node": "nodelist nodelist_reason node node_name hostnames hostname host hosts nodes name",
    "count": "nodes",
    "rack": "rack rack_id rack_name block domain clique gpu_clique",
    "id": "job_id job jobs",
    "state": "state node_state st status",
    "job_state": "job_state",
    "name": "job_name name",
    "partition": "partition queue",
    "user": "user",
    "elapsed_s": "elapsed_s elapsed time",
    "time_limit_s": "time_limit_s time_limit time_limi",
    "checkpoint_age_s": "checkpoint_age_s checkpoint_age",
    "interval_s": "interval_s interval checkpoint_interval_s checkpoint_interval",
    "restart_s": "restart_s restart",
    "checkpoints": "checkpoints checkpointed",
    "protected": "protected protect",
}
KNOWN_HEADERS = frozenset(" ".join(_HEADERS.values()).split())

_TIMES = ("elapsed_s", "time_limit_s", "checkpoint_age_s", "interval_s", "restart_s")
_NOTHING = ("", "-", "<none>", "none", "n/a", "(null)")
_NEVER = "never"
_WHOLE_WITH_POINT = re.compile(r"([0-9]+)\.0")  # how pandas saves job ids beside blank cells


class _Table:
    """A sheet's columns under the names of the fields that they give."""

    def __init__(self, sheet: Sheet, printed: bool) -> None:
        self.sheet, self.printed = sheet, printed
        self.positions: dict[str, int] = {}
        known = Vocabulary(KNOWN_HEADERS)
        names = [known.find(header)[0] for header in sheet.headers]
        for field, headers in _HEADERS.items():
            for header in headers.split():
                if header in names and names.index(header) not in self.positions.values():
                    if names.count(header) > 1:
                        raise InputError(f"{sheet.name} has two columns {header}: keep one")
                    self.positions[field] = names.index(header)
                    break
        unit = "line" if printed else "row"
        self.wheres = [f"{sheet.name}, {unit} {number}" for number in sheet.row_numbers.tolist()]

    def texts(self, field: str) -> list[str]:
        if field not in self.positions:
            return [""] * len(self.wheres)
        return [_text(cell) for cell in self.sheet.columns[self.positions[field]].tolist()]

    def numbers(self, option: Option) -> list[float]:
        """A column of times or switches. Times may also be in Slurm's forms, or "never"."""
        if option.name not in self.positions:
            return [math.nan] * len(self.wheres)
        position, aliases = self.positions[option.name], tuple(_HEADERS[option.name].split())
        parsed, problems = parse_column(option.replace(aliases=aliases), self.sheet, position)
        values: list[float] = np.asarray(parsed, float).tolist()
        for row, text in enumerate(self.texts(option.name)):
            never = {"interval_s": 0.0, "checkpoint_age_s": math.inf}.get(option.name)
            special = never if text.lower() == _NEVER else clock_s(text) if text else math.nan
            if special is not None:
                values[row] = special
            elif row in problems:
                raise InputError(problems[row])
        return values


def read_cluster_table(sheet: Sheet, printed: bool) -> SchedulerFile:
    """Whatever the table has columns for. ``printed`` says that a scheduler wrote it."""
    table = _Table(sheet, printed)
    has = table.positions.keys()
    if "node" not in has or not has & {"rack", "state", "id"}:
        raise InputError(
            f"{sheet.name} is no Slurm topology, and no output of sinfo, squeue or kubectl that "
            "names nodes with their rack, state or job: give one, or a sheet with the columns "
            f"node, rack, state and job (its first columns are {quote(', '.join(sheet.headers))})"
        )
    # With jobs but no racks, `state` is the job's, unless it holds words that only nodes have.
    is_job_state = [not text or text.lower() in HOLDS_NODES for text in table.texts("state")]
    if "id" in has and "rack" not in has and "state" in has and (printed or all(is_job_state)):
        table.positions.setdefault("job_state", table.positions.pop("state"))
    hosts = _hosts(table)
    unused = [h for at, h in enumerate(sheet.headers) if at not in table.positions.values()]
    what = (
        "squeue output" if "id" in has else "a list of racks" if "rack" in has else "sinfo output"
    )
    ignored = f"{sheet.name}: these columns are not used: {listing(map(quote, unused[:8]))}."
    return SchedulerFile(
        what if printed else f"a sheet of {listing(sheet.headers[:8])}",
        _racks(table, hosts) if "rack" in has else None,
        _states(table, hosts) if "state" in has else None,
        _jobs(table, hosts) if "id" in has else None,
        notes=(*sheet.notes, ignored) if unused and not printed else sheet.notes,
    )


def _text(cell: Any) -> str:
    text = "" if cell is None or cell != cell else plain(cell).strip()
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    return "" if text.lower() in _NOTHING else text


def _hosts(table: _Table) -> list[list[str]]:
    """Each row's nodes; none for a job that waits or has ended."""
    hosts = Hosts()
    rows = zip(*map(table.texts, ("node", "count", "job_state")), table.wheres, strict=True)
    return [
        hosts.expand(nodes, where, count) if not state or holds_nodes(state, where) else []
        for nodes, count, state, where in rows
    ]


def _racks(table: _Table, hosts: list[list[str]]) -> dict[str, list[str]]:
    racks = Racks()
    for rack, nodes, where in zip(table.texts("rack"), hosts, table.wheres, strict=True):
        if not table.printed and bool(rack) != bool(nodes):
            raise InputError(f"{where}: the {'node' if rack else 'rack'} is blank: fill it in")
        if rack:
            racks.add(rack, nodes, where)
    return racks.nodes


def _states(table: _Table, hosts: list[list[str]]) -> dict[str, State]:
    states: dict[str, State] = {}
    rows = zip(table.texts("state"), table.texts("id"), hosts, table.wheres, strict=True)
    for text, job, nodes, where in rows:
        if nodes:
            set_state(states, nodes, State.BUSY if job and not text else parse_state(text, where))
    return states


def _jobs(table: _Table, hosts: list[list[str]]) -> list[Job]:
    """The rows of one job are joined, so a sheet may have a row a job or a row a node."""
    columns: dict[str, list[Any]] = {f: table.texts(f) for f in ("name", "partition", "user")}
    columns |= {f: table.numbers(Option("seconds", "", name=f, high=LONGEST_S)) for f in _TIMES}
    columns |= {
        f: table.numbers(Option("switch", "", name=f)) for f in ("checkpoints", "protected")
    }
    rows_of: dict[str, list[int]] = {}
    for row, (cell, state) in enumerate(zip(*map(table.texts, ("id", "job_state")), strict=True)):
        if cell and (not state or HOLDS_NODES[state.lower()]):
            for job_id in filter(None, map(str.strip, re.split(r"[,;]", cell))):
                rows_of.setdefault(job_id, []).append(row)
    jobs = []
    for job_id, rows in rows_of.items():
        facts: dict[str, Any] = {}
        for field, cells in columns.items():
            for row in (row for row in rows if cells[row] == cells[row] and cells[row] != ""):
                if facts.setdefault(field, cells[row]) != cells[row]:
                    raise InputError(
                        f"{table.wheres[row]}: job {quote(job_id)} has another {field} than in "
                        "an earlier row: make them agree"
                    )
        if facts.pop("checkpoints", 1) == 0 or facts.get("checkpoint_age_s") == math.inf:
            facts |= {"interval_s": 0.0, "checkpoint_age_s": math.nan}
        facts["protected"] = facts.get("protected") == 1
        nodes = tuple(host for row in rows for host in hosts[row])
        jobs.append(Job(job_id, nodes, table.wheres[rows[0]], **facts))
    return jobs
