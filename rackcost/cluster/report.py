"""A snapshot's racks as rows of cells, for ``fragmentation`` and ``defrag``."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rackcost.cluster.readers.scheduler_file import Job, State
from rackcost.cluster.snapshot import Cluster
from rackcost.errors import listing
from rackcost.output.terminal import Block, Grid, counted

MOST_RACKS = 40

_SYMBOLS = {State.FREE: ".", State.BUSY: "#", State.HELD: "-", State.DOWN: "x"}
_MEANINGS = {".": "free", "#": "busy", "-": "reserved", "x": "down or draining"}
_LETTERS = "ABCDEFGHJKLM"  # without I, which looks like a bar
_LONGEST_NAME = 24
_WIDEST_RACK = 36


class Marks(NamedTuple):
    """The jobs that the map tells apart."""

    of_job: dict[str, str]
    of_node: dict[str, str]


def short(name: str, width: int = _LONGEST_NAME) -> str:
    """A name for a narrow column. Both ends stay, since cliques differ at either."""
    name = " ".join(name.split())
    half = width // 2 - 1
    return name if len(name) <= width else f"{name[:half]}..{name[-half:]}"


def any_of(count: float, noun: str) -> str:
    """
    >>> any_of(1, "slice"), any_of(2000, "node"), any_of(0, "slice")
    ('1 slice', '2,000 nodes', 'no slice')
    """
    return counted(round(count), noun) if count else f"no {noun}"


def letters(jobs: Sequence[Job], others: str = "") -> Marks:
    """A letter for each of the first jobs, and the mark ``others``, if any, for the rest."""
    of_job = {job.id: _LETTERS[at : at + 1] or others for at, job in enumerate(jobs)}
    of_node = {node: of_job[job.id] for job in reversed(jobs) for node in job.nodes}
    return Marks(of_job, of_node)


def rack_map(
    cluster: Cluster, marks: Marks, shown: Sequence[int], counts: Mapping[str, Sequence[float]]
) -> list[Block]:
    """The first racks of ``shown``, with a column for each of ``counts``, and a key."""
    names, states = cluster.names, cluster.snapshot.states
    lines = []
    for rack in sorted(shown[:MOST_RACKS]):
        cells = "".join(
            (states[node] == State.BUSY and marks.of_node.get(node)) or _SYMBOLS[states[node]]
            for node in cluster.snapshot.racks[names[rack]]
        )
        cells = cells if len(cells) <= _WIDEST_RACK else cells[: _WIDEST_RACK - 1] + ">"
        numbers = [f"{column[rack]:.0f}" for column in counts.values()]
        lines.append([short(names[rack]), cells, *numbers])
    used = set("".join(line[1] for line in lines))
    key = [f"'{symbol}' {meaning}" for symbol, meaning in _MEANINGS.items() if symbol in used]
    key += [f"{m} job {short(job)}" for job, m in marks.of_job.items() if m in used & set(_LETTERS)]
    return [Grid(["rack", "nodes", *counts], lines, (0, 1)), f"Key: {', '.join(key)}."]


def spread(racks: Mapping[str, int]) -> str:
    """
    >>> spread({"r1": 1, "r3": 2})
    '1 in r1 and 2 in r3'
    """
    parts = [f"{nodes} in {short(rack)}" for rack, nodes in racks.items()]
    return listing(parts if len(parts) <= 4 else [*parts[:3], f"{len(parts) - 3} more racks"])
