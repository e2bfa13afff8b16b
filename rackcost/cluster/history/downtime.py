"""When the topology's nodes were down, from an outage log."""

from typing import NamedTuple

import numpy as np

from rackcost.cluster.history.readers.clock import Clock
from rackcost.cluster.history.readers.node_lists import Racks
from rackcost.cluster.history.readers.tables import Note
from rackcost.cluster.history.runs import Window
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import SECONDS_PER_DAY, Ints
from rackcost.formulas.occupancy import Spells, union
from rackcost.formulas.outages import Outages, merge
from rackcost.inputs.files.text_files import shown_name
from rackcost.reliability.outages.doubts import stale_ends
from rackcost.reliability.outages.planned import is_planned
from rackcost.reliability.outages.readers.log import NoOutages, read_outages

_ADJOINING_S = 1  # Slurm's clock counts whole seconds
_MARGIN_S = 10  # times are held this near the window, which keeps what began before it apart


class Downtime(NamedTuple):
    spells: Spells  # planned or not, in the window
    outages: Outages  # in seconds
    node: Ints  # of each outage


_NONE = np.zeros(0, np.intp)
NO_DOWNTIME = Downtime(Spells(*[_NONE] * 4), Outages(*[np.zeros(0)] * 3), _NONE)


def read_downtime(
    path: str, planned_words: str, racks: Racks, window: Window, clock: Clock, note: Note
) -> Downtime:
    name, numbers = shown_name(path), racks.numbers
    try:
        log = read_outages([path], clock.order, note)
    except NoOutages:
        note(f"{name} holds no outage of a node. Without Start=DATE, sacctmgr starts yesterday.")
        return NO_DOWNTIME
    if log.clock not in ("local", "utc"):
        raise InputError(f"the times of {name} are no dates, as those of jobs are: write them so")
    hosts = [record.node.rpartition("\n")[2] for record in log.records]
    node = np.array([numbers.get(host, -1) for host in hosts])
    if strays := sorted({host for host in hosts if host not in numbers}):
        note(f"{name}: nodes in no rack are left out: {len(strays):,}, such as {quote(strays[0])}.")
    days = np.array([(record.start, record.end) for record in log.records])
    start, end = (clock.on_clock(np.round(d * SECONDS_PER_DAY), log.clock == "utc") for d in days.T)
    low, high = window.since - _MARGIN_S, window.until + _MARGIN_S
    kept = (node >= 0) & (end > low) & (start < high)
    if not kept.any():
        note(f"No outage of {name} lies in the period, on a node of the racks.")
        return NO_DOWNTIME
    node, planned = node[kept], is_planned(log.records, planned_words, note)[kept]
    if doubt := stale_ends(node, start[kept], end[kept]):
        note(doubt)
    start, end = np.clip([start[kept], np.maximum(start, end)[kept]], low, high)
    down_node, since, until = union(node, window.offsets(start), window.offsets(end))
    offsets = (np.array([start, end + _ADJOINING_S]) - low).astype(np.intp)
    return Downtime(
        Spells(down_node, np.ones_like(down_node), since, until),
        merge(node, start, end, planned, _ADJOINING_S),
        union(node, *offsets)[0],  # the same spells, in the same order
    )
