"""What one file says about a cluster, and the parts that the scheduler readers share."""

import math
from enum import IntEnum
from typing import NamedTuple

from rackcost.errors import InputError, quote
from rackcost.inputs.hostlist import MOST_HOSTS, expand_hostlist


class State(IntEnum):
    """A node's state. Where a node is listed twice, the higher one holds."""

    FREE = 0
    BUSY = 1
    HELD = 2  # healthy, but reserved or blocked for someone else
    DOWN = 3  # also draining: it takes no new job when its own has gone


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
    pods: tuple[str, ...] = ()  # on Kubernetes, where ``user`` is their namespace


class SchedulerFile(NamedTuple):
    """One file. A part that it does not speak of is None."""

    what: str  # such as "squeue output"
    racks: dict[str, list[str]] | None = None
    states: dict[str, State] | None = None
    jobs: list[Job] | None = None
    block_nodes: int = 0  # the first of Slurm's BlockSizes
    notes: tuple[str, ...] = ()


class Hosts:
    """Expands the host lists of one file, within one limit for them all."""

    def __init__(self) -> None:
        self._left = 4 * MOST_HOSTS  # sinfo lists a node once for each partition

    def expand(self, text: str, where: str, count: str = "") -> list[str]:
        """The hosts. ``count`` is how many the same line says there are, if it does."""
        try:
            hosts = expand_hostlist(text)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        self._left -= len(hosts)
        if self._left < 0:
            raise InputError(f"{where}: the file names millions of hosts: correct its ranges")
        if count.isdecimal() and count.lstrip("0") != str(len(hosts)).lstrip("0"):
            raise InputError(
                f"{where}: the line counts {quote(count)} nodes, but {quote(text)} names "
                f"{len(hosts):,}: capture it again, uncut"
            )
        return hosts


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
        states[host] = max(state, states.get(host, state))
