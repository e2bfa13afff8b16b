"""Jobs in Slurm's words: their states and times, and ``squeue --json``."""

import math
import re
from typing import Any

from rackcost.cluster.readers.json_values import as_list, as_text, dig
from rackcost.cluster.readers.scheduler_file import Hosts, Job, SchedulerFile
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import SECONDS_PER_MINUTE

SQUEUE_COMMAND = (
    "`squeue -a -O 'JobArrayID:|,State:|,NumNodes:|,NodeList:|,TimeUsed:|,TimeLimit:|,"
    "Partition:|,Requeue:|,BatchFlag:|,Name:'`"
)
HIDES_REQUEUE = (
    "{name} does not show which jobs Slurm can requeue: it refuses those of srun, salloc and "
    "--no-requeue. Before you preempt, capture the jobs with " + SQUEUE_COMMAND + "."
)
SACCT_REFUSAL = (
    "{name} is sacct output, a history of jobs, which `rackcost history` reads: here give those "
    "that run now, from " + SQUEUE_COMMAND
)

WAITING = ("pd", "pending", "queued", "waiting", "expediting")
_HOLDING = "r running cf configuring s suspended st stopped rs resizing si signaling"
_NOT_HOLDING = (
    "cg completing so stage_out cd completed done ca cancelled f failed "
    "to timeout nf node_fail pr preempted bf boot_fail dl deadline oom out_of_memory rq requeued "
    "rh requeue_hold rf requeue_fed rd resv_del_hold rv revoked se special_exit"
)
HOLDS_NODES = dict.fromkeys(_HOLDING.split(), True) | dict.fromkeys(
    (*WAITING, *_NOT_HOLDING.split()), False
)

_NO_TIME = ("unlimited", "infinite", "not_set", "invalid", "n/a", "none", "partition_limit")
_CLOCK = re.compile(r"(?:(\d{1,5})(?:-| days?,? ))?(?:(\d{1,6}):)?(\d{1,6}):(\d\d)", re.ASCII)
_NO_VALUE = 0xFFFFFFFE  # from here up, Slurm's plain numbers mean "not set" or "infinite"


def holds_nodes(state: str, nodes: str, where: str) -> bool:
    """Whether a job has nodes that it is not already giving back.

    Slurm keeps adding states, so in one that is not known a job holds the nodes that it names.

    >>> holds_nodes("PD", "n1", ""), holds_nodes("NEWER", "n1", ""), holds_nodes("NEWER", "", "")
    (False, True, False)
    """
    if state.lower() not in HOLDS_NODES and not re.fullmatch("[A-Z_]+", state):
        raise InputError(
            f"{where}: {quote(state)} is not a job state: use squeue's words, such as RUNNING, "
            f"or capture it again with {SQUEUE_COMMAND}"
        )
    return HOLDS_NODES.get(state.lower(), nodes[:1] not in ("", "("))


def clock_s(text: str) -> float | None:
    """Seconds in one of Slurm's times; NaN for its words for no time; None for anything else.

    >>> clock_s("1:31"), clock_s("12:00:00"), clock_s("2-00:00:05"), clock_s("UNLIMITED")
    (91.0, 43200.0, 172805.0, nan)
    """
    if text.lower() in _NO_TIME:
        return math.nan
    found = _CLOCK.fullmatch(text)
    if not found or (found[1] and not found[2]):
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def read_squeue_json(document: Any, name: str) -> SchedulerFile:
    """``squeue --json``, or ``scontrol show jobs --json``."""
    entries = as_list(dig(document, "jobs"))
    if any(dig(entry, "state", "current") for entry in entries):
        raise InputError(SACCT_REFUSAL.format(name=name))
    now = _number(document, "last_update")
    hosts, jobs, waiting, shows_requeue = Hosts(), [], [], True
    for number, entry in enumerate(entries, 1):
        where = f"{name}, entry {number}"
        states = [as_text(word) for word in as_list(dig(entry, "job_state"))] or [""]
        nodes = as_text(dig(entry, "nodes"))
        if states[0].lower() in WAITING and _number(entry, "node_count") > 0:
            waiting.append(int(_number(entry, "node_count")))
        if not holds_nodes(states[0], nodes, where) or "COMPLETING" in states:
            continue
        requeues = (dig(entry, "requeue"), dig(entry, "batch_flag"))
        shows_requeue &= None not in requeues
        start = _number(entry, "start_time")
        jobs.append(
            Job(
                _job_id(entry),
                tuple(hosts.expand(nodes, where)),
                where,
                name=as_text(dig(entry, "name")),
                partition=as_text(dig(entry, "partition")),
                user=as_text(dig(entry, "user_name")),
                elapsed_s=now - start if now >= start > 0 else math.nan,
                time_limit_s=_number(entry, "time_limit") * SECONDS_PER_MINUTE,
                protected=False in requeues or states[0].lower() not in HOLDS_NODES,
                in_reservation=bool(as_text(dig(entry, "resv_name"))),
            )
        )
    hidden = () if shows_requeue else (HIDES_REQUEUE.format(name=name),)
    return SchedulerFile("squeue output", jobs=jobs, waiting=waiting, plan_notes=hidden)


def _job_id(entry: Any) -> str:
    """The id that squeue's text shows, so that both forms name a job alike."""
    for whole, joint, part in (
        ("array_job_id", "_", "array_task_id"),
        ("het_job_id", "+", "het_job_offset"),
    ):
        if _number(entry, whole) > 0 and _number(entry, part) >= 0:
            return f"{_number(entry, whole):.0f}{joint}{_number(entry, part):.0f}"
    return as_text(dig(entry, "job_id"))


def _number(entry: Any, key: str) -> float:
    """A number, plain or wrapped as {set, infinite, number}; NaN if it is not set."""
    value = dig(entry, key)
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") and not value.get("infinite") else None
    digits = re.fullmatch(r"[0-9]{1,10}", as_text(value))
    return float(digits[0]) if digits and int(digits[0]) < _NO_VALUE else math.nan
