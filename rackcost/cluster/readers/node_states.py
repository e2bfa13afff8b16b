"""Node states, in Slurm's words and in plain ones."""

import re
from typing import Any

from rackcost.cluster.readers.json_values import as_list, as_text, dig
from rackcost.cluster.readers.scheduler_file import Hosts, SchedulerFile, State, combined, set_state
from rackcost.errors import InputError, quote

SINFO_COMMAND = "`sinfo -a -N -O 'NodeList:|,StateComplete:|,Reason:'`"
NODE_LINES = re.compile(r"^NodeName=", re.M)

STATE_WORDS = {
    word: state
    for state, words in (
        (
            State.FREE,  # a node that is powered off, or kept for a waiting job, can be scheduled
            "idle free ready up ok healthy available planned plnd cloud dynamic dynamic_norm "
            "power_down pow_dn powered_down power_up pow_up powering_up resume undrain",
        ),
        (State.BUSY, "alloc allocated mix mixed comp completing busy used in_use running occupied"),
        (State.BLOCKED, "block blocked"),
        (State.RESERVED, "resv reserved maint maintenance npc perfctrs external"),
        (
            State.DOWN,
            "down drain drained draining drng fail failed failing failg error inval invalid "
            "invalid_reg unk unknown futr future dynamic_future boot reboot reboot_requested "
            "reboot_issued powering_down power_drain no_respond not_responding notready not_ready "
            "schedulingdisabled cordoned offline broken",
        ),
    )
    for word in words.split()
}
_SUFFIXES = (
    dict.fromkeys("~#!-+", State.FREE) | {"$": State.RESERVED} | dict.fromkeys("*%@^", State.DOWN)
)
_NODE_STATE = re.compile(r"(?<!\S)State=(\S+)")


def parse_state(text: str, where: str) -> State:
    """The state that sinfo's word, flags and suffixes add up to.

    >>> [parse_state(text, "").name for text in ("idle~", "idle*", "MIXED+DRAIN", "alloc+resv")]
    ['FREE', 'DOWN', 'DOWN', 'RESERVED_BUSY']
    """
    states = []
    for part in re.split(r"[+,]", text.lower().strip().rstrip("+")):
        word = part.strip().rstrip("".join(_SUFFIXES))
        state = STATE_WORDS.get(re.sub(r"[\s-]+", "_", word))
        if state is None:
            raise InputError(
                f"{where}: {quote(text)} is not a node state: use sinfo's words, such as idle, "
                "alloc, drain or down, and capture them uncut"
            )
        states += [state, *(_SUFFIXES[mark] for mark in part.strip()[len(word) :])]
    return combined(*states)


def read_sinfo_json(entries: list[Any], name: str) -> SchedulerFile:
    """The groups of ``sinfo --json``, or the nodes of ``scontrol show nodes --json``."""
    states: dict[str, State] = {}
    hosts = Hosts()
    for number, entry in enumerate(entries, 1):
        where = f"{name}, entry {number}"
        names = as_list(dig(entry, "nodes", "nodes") or dig(entry, "name"))
        words = as_list(dig(entry, "node", "state") or dig(entry, "state"))
        words = [*words, *as_list(dig(entry, "state_flags"))]
        if nodes := hosts.expand(",".join(map(as_text, names)), where):
            set_state(states, nodes, parse_state("+".join(map(as_text, words)), where))
    return SchedulerFile("sinfo output", states=states)


def read_scontrol_nodes(text: str, name: str) -> SchedulerFile:
    """What ``scontrol show nodes`` prints."""
    states: dict[str, State] = {}
    hosts = Hosts()
    before, *records = NODE_LINES.split(text)
    line = before.count("\n") + 1
    for record in records:
        where = f"{name}, line {line}"
        found = _NODE_STATE.search(record)
        if not found:
            raise InputError(f"{where}: this node has no State: give {SINFO_COMMAND}")
        set_state(states, hosts.expand(record.split()[0], where), parse_state(found[1], where))
        line += record.count("\n")
    return SchedulerFile("scontrol's list of nodes", states=states)
