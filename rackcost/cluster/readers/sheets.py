"""Racks, states and jobs from a table: a user's sheet, or what a scheduler printed."""

import math
import re
from typing import Any

from rackcost.cluster.readers.jobs import HIDES_REQUEUE, HOLDS_NODES, WAITING, holds_nodes
from rackcost.cluster.readers.node_states import SINFO_COMMAND, parse_state
from rackcost.cluster.readers.scheduler_file import (
    Hosts,
    Job,
    Racks,
    SchedulerFile,
    State,
    set_state,
)
from rackcost.cluster.readers.sheet_columns import JOB_DETAILS, TIMES, Table
from rackcost.errors import InputError, listing, quote
from rackcost.inputs.options import Option
from rackcost.inputs.sheets.sheet import Sheet

LONGEST_S = 1e9  # thirty years

# What stands in for a blank: only signs, a spreadsheet's error, or a word for nothing.
_NO_JOB = re.compile(r"(?i)\W*|#[a-z/ ]+0?[!?]?|\W?(n\.?a|nan|null|nil|no( job)?|idle|free)\W?")
_NO_NUMBER = re.compile(r"0+|-[0-9]+")
_NO = ("", "0", "no", "false")
_SAYS_NO_JOB = re.compile(r"(?i)idle|free|avail")  # unlike "up" or "ready", which allow one


def read_cluster_table(sheet: Sheet, printed: bool, rack_label: str) -> SchedulerFile:
    """Whatever the table has columns for. ``printed`` says that a scheduler wrote it."""
    table = Table(sheet, printed, rack_label)
    has = table.positions.keys()
    if misspelt := table.misspelt(("id", "state")):
        raise InputError(misspelt)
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
    hosts, ids = _hosts(table), _job_ids(table)
    what = (
        "squeue output" if "id" in has else "a list of racks" if "rack" in has else "sinfo output"
    )
    unused = listing(map(quote, table.unused[:8]))
    ignored = (f"{sheet.name}: these columns are not used: {unused}.",) if unused else ()
    return SchedulerFile(
        what if printed else f"a sheet of {listing(sheet.headers[:8])}",
        _racks(table, hosts) if "rack" in has else None,
        _states(table, hosts, ids) if "state" in has else None,
        _jobs(table, hosts, ids) if "id" in has else None,
        _waiting(table) if printed and {"count", "job_state"} <= has else None,
        notes=(*sheet.notes, *ignored),
        plan_notes=_hidden(table) if printed else (),
        plan_refusal=table.unread_protection() or table.misspelt(JOB_DETAILS),
    )


def _hidden(table: Table) -> tuple[str, ...]:
    name, has = table.sheet.name, table.positions.keys()
    if "id" in has:
        return () if {"requeue", "batch_flag"} <= has else (HIDES_REQUEUE.format(name=name),)
    if {"STATECOMPLETE", "RESERVATION", "ROLES"}.intersection(table.sheet.headers):
        return ()
    return (
        f"{name} hides the reservation of a busy node, which does not come free with its job. "
        f"Before you preempt, capture the states with {SINFO_COMMAND}.",
    )


def _hosts(table: Table) -> list[list[str]]:
    """Each row's nodes; none for a job that waits or has ended."""
    hosts = Hosts()
    rows = zip(*map(table.texts, ("node", "count", "job_state")), table.wheres, strict=True)
    expanded = [
        hosts.expand(nodes, where, count) if not state or holds_nodes(state, nodes, where) else []
        for nodes, count, state, where in rows
    ]
    if "rack" in table.positions and not table.printed:
        hosts.check_typed(table.sheet.name)
    return expanded


def _job_ids(table: Table) -> list[str]:
    """Each row's cell of jobs, blank if it only holds a placeholder."""
    ids = []
    texts = map(table.texts, ("id", "state", "job_state", "elapsed_s"))
    odd = _word_among_numbers(table.texts("id")) if "rack" in table.positions else ""
    for job, state, job_state, elapsed, where in zip(*texts, table.wheres, strict=True):
        job = "" if _NO_JOB.fullmatch(job) else job
        is_busy = bool(job and state) and parse_state(state, where).is_busy
        if _NO_NUMBER.fullmatch(job) and state and not is_busy:
            job = ""
        may_be_none = job and (job == odd or _NO_NUMBER.fullmatch(job))
        is_bare = not is_busy and not _SAYS_NO_JOB.match(state) and elapsed in ("", "0")
        if may_be_none and is_bare and "rack" in table.positions:
            raise InputError(
                f"{where}: job {quote(job)} may mean no job: blank it, or give the state alloc"
            )
        if job and _SAYS_NO_JOB.match(state):
            raise InputError(
                f"{where}: the state is {quote(state)}, but the job is {quote(job)}: leave the "
                "job blank if there is none, or correct the state"
            )
        if not job and HOLDS_NODES.get(job_state.lower()):
            raise InputError(f"{where}: this job runs, but has no id: fill it in")
        ids.append(job)
    return ids


def _word_among_numbers(ids: list[str]) -> str:
    """The one id without a digit, such as "vacant", where the others are numbers."""
    words = {job for job in ids if not job[:1].isdigit() and not _NO_JOB.fullmatch(job)}
    is_odd = len(words) == 1 and any(job[:1].isdigit() for job in ids)
    return next((word for word in words if is_odd and not re.search(r"\d", word)), "")


def _waiting(table: Table) -> list[int]:
    rows = zip(table.texts("job_state"), table.texts("count"), strict=True)
    counts = (re.match("[0-9]{1,9}", count) for state, count in rows if state.lower() in WAITING)
    return [int(count[0]) for count in counts if count]


def _racks(table: Table, hosts: list[list[str]]) -> dict[str, list[str]]:
    racks = Racks()
    for rack, nodes, where in zip(table.texts("rack"), hosts, table.wheres, strict=True):
        if not table.printed and bool(rack) != bool(nodes):
            raise InputError(f"{where}: the {'node' if rack else 'rack'} is blank: fill it in")
        if rack:
            racks.add(rack, nodes, where)
    return racks.nodes


def _states(table: Table, hosts: list[list[str]], ids: list[str]) -> dict[str, State]:
    states: dict[str, State] = {}
    rows = zip(*map(table.texts, ("state", "reservation")), ids, hosts, table.wheres, strict=True)
    for text, reservation, job, nodes, where in rows:
        if nodes:
            set_state(states, nodes, State.BUSY if job and not text else parse_state(text, where))
        if reservation.lower() not in _NO:
            set_state(states, nodes, State.RESERVED)
    return states


def _jobs(table: Table, hosts: list[list[str]], ids: list[str]) -> list[Job]:
    """The rows of one job are joined, so a sheet may have a row a job or a row a node."""
    texts = ("name", "partition", "user", "reservation", "exclusive", "batch_flag")
    switches = ("checkpoints", "protected", "preemptible", "requeue")
    columns: dict[str, list[Any]] = {f: table.texts(f) for f in texts}
    columns |= {f: table.numbers(Option("seconds", "", name=f, high=LONGEST_S)) for f in TIMES}
    columns |= {f: table.numbers(Option("switch", "", name=f)) for f in switches}
    states = [state.lower() for state in table.texts("job_state")]
    rows_of: dict[str, list[int]] = {}
    for row, (cell, state) in enumerate(zip(ids, states, strict=True)):
        if not state or HOLDS_NODES.get(state, bool(hosts[row])):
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
        stays = (
            facts.get("protected") == 1,
            facts.pop("preemptible", 1) == 0,
            facts.pop("requeue", 1) == 0,
            facts.pop("batch_flag", "1").lower() in _NO,  # it also counts retries
            states[rows[0]] not in ("", *HOLDS_NODES),
        )
        facts["protected"] = any(stays)
        facts["in_reservation"] = facts.pop("reservation", "").lower() not in _NO
        facts["takes_racks"] = facts.pop("exclusive", "").lower() == "topo"
        nodes = tuple(host for row in rows for host in hosts[row])
        jobs.append(Job(job_id, nodes, table.wheres[rows[0]], **facts))
    return jobs
