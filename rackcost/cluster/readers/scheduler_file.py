"""What one file says about a cluster, and the parts that the scheduler readers share."""

import math
from enum import IntEnum
from typing import NamedTuple

from rackcost.errors import InputError, quote
from rackcost.inputs.hostlist import MOST_HOSTS, expand_hostlist, refuse_short_ranges


class State(IntEnum):
    """A node's state. Where a node has several, ``combined`` gives the one that holds."""

    FREE = 0
    BLOCKED = 1  # idle, but taken with its whole rack by a job with --exclusive=topo
    BUSY = 2
    RESERVED = 3
    RESERVED_BUSY = 4  # it does work, but does not come free with its job
    DOWN = 5  # also draining or tainted: it takes no new job when its own has gone

    @property
    def is_busy(self) -> bool:
        return self in (State.BUSY, State.RESERVED_BUSY)


def combined(*states: State) -> State:
    highest = max(states)
    return State.RESERVED_BUSY if highest == State.RESERVED and State.BUSY in states else highest


class Job(NamedTuple):
    """A running job. A time that its file does not give is NaN."""

    id: str
    nodes: tuple[str, ...]
    where: str  # its file and line, for messages
    name: str = ""
    partition: str = ""
    user: str = ""
    elapsed_s: float = math.nan
    time_limit_s: float = math.nan
    checkpoint_age_s: float = math.nan
    interval_s: float = math.nan  # 0 if it never saves
    restart_s: float = math.nan
    protected: bool = False  # by its sheet, or because Slurm cannot requeue it
    other_names: tuple[str, ...] = ()  # those of its components and queues, for --protect
    in_reservation: bool = False
    takes_racks: bool = False  # --exclusive=topo
    # On Kubernetes, the kind and name of what must be stopped; ``user`` is then the namespace.
    objects: tuple[tuple[str, str], ...] = ()


class SchedulerFile(NamedTuple):
    """One file. A part that it does not speak of is None."""

    what: str  # such as "squeue output"
    racks: dict[str, list[str]] | None = None
    states: dict[str, State] | None = None
    jobs: list[Job] | None = None
    waiting: list[int] | None = None  # the nodes that each pending job asks for
    block_nodes: int = 0  # the first of Slurm's BlockSizes
    notes: tuple[str, ...] = ()
    plan_notes: tuple[str, ...] = ()  # what it cannot show, which matters only to a preemption
    plan_refusal: str = ""  # why no preemption may be planned from it


class Hosts:
    """Expands the host lists of one file, within one limit for them all."""

    def __init__(self) -> None:
        self._left = 4 * MOST_HOSTS  # sinfo lists a node once for each partition
        self._lists: list[str] = []

    def expand(self, text: str, where: str, count: str = "") -> list[str]:
        """The hosts. ``count`` is how many the same line says there are, if it does."""
        try:
            hosts = expand_hostlist(text)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        self._lists.append(text)
        self._left -= len(hosts)
        if self._left < 0:
            raise InputError(f"{where}: the file names millions of hosts: correct its ranges")
        if count.isdecimal() and count.lstrip("0") != str(len(hosts)).lstrip("0"):
            raise InputError(
                f"{where}: the line counts {quote(count)} nodes, but {quote(text)} names "
                f"{len(hosts):,}: capture it again, uncut"
            )
        return hosts

    def check_typed(self, name: str) -> None:
        """For a file of racks that a person may have typed, once all its lists are read."""
        try:
            refuse_short_ranges(self._lists)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None


class Racks:
    """Collects racks, and refuses a node that is put in two."""

    def __init__(self) -> None:
        self.nodes: dict[str, list[str]] = {}
        self._rack_of: dict[str, str] = {}

    def add(self, rack: str, hosts: list[str], where: str) -> None:
        members = self.nodes.setdefault(rack, [])
        for host in hosts:
            if host not in self._rack_of:
                self._rack_of[host] = rack
                members.append(host)
            elif self._rack_of[host] != rack:
                raise InputError(
                    f"{where}: node {quote(host)} is in both {quote(self._rack_of[host])} and "
                    f"{quote(rack)}: keep it in one rack"
                )


def set_state(states: dict[str, State], hosts: list[str], state: State) -> None:
    for host in hosts:
        states[host] = combined(state, states.get(host, state))
