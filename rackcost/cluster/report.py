"""A snapshot's racks as rows of cells, for ``fragmentation`` and ``defrag``."""

from collections.abc import Mapping, Sequence
from typing import Any

from rackcost.cluster.readers.scheduler_file import Job, State
from rackcost.cluster.snapshot import Cluster
from rackcost.output.terminal import Grid, counted

MOST_RACKS = 40
LETTERS = "ABCDEFGHJKLM"  # without I, which looks like a bar

_SYMBOLS = dict(zip(State, ".-#-=x", strict=True))
_MEANINGS = {
    ".": "free",
    "#": "busy",
    "-": "reserved",
    "=": "busy and reserved",
    "x": "down or draining",
}
_LONGEST_NAME = 24
_WIDEST_RACK = 36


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


def rack_map(
    cluster: Cluster,
    jobs: Sequence[Job],
    shown: Sequence[int],
    counts: Mapping[str, Any],
    others: str = "",
) -> tuple[Grid, str]:
    """The first racks of ``shown``, with a column for each of ``counts``, and a key.

    The first jobs get a letter each, and the rest the mark ``others``, if any.
    """
    letters = {job.id: letter for job, letter in zip(jobs, LETTERS, strict=False)}
    marks = {node: letters.get(job.id, others) for job in reversed(jobs) for node in job.nodes}
    names, states = cluster.names, cluster.snapshot.states
    lines = []
    for rack in sorted(shown[:MOST_RACKS]):
        cells = "".join(
            (states[node] == State.BUSY and marks.get(node)) or _SYMBOLS[states[node]]
            for node in cluster.snapshot.racks[names[rack]]
        )
        cells = cells if len(cells) <= _WIDEST_RACK else cells[: _WIDEST_RACK - 1] + ">"
        numbers = [f"{column[rack]:.0f}" for column in counts.values()]
        lines.append([short(names[rack]), cells, *numbers])
    used = set("".join(line[1] for line in lines))
    key = [f"'{symbol}' {meaning}" for symbol, meaning in _MEANINGS.items() if symbol in used]
    key += [f"{letter} job {short(job)}" for job, letter in letters.items() if letter in used]
    return Grid(["rack", "nodes", *counts], lines, (0, 1)), f"Key: {', '.join(key)}."
