"""A snapshot's racks as rows of coloured cells."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rackcost.cluster.columns import SLICE
from rackcost.cluster.readers.scheduler_file import Job, State
from rackcost.cluster.report import short
from rackcost.cluster.snapshot import Cluster, cluster_of
from rackcost.engine.rows import Rows
from rackcost.output.figure import COLOURS

IN_SLICE, SPARE, STRANDED, BUSY, DOWN, PREEMPT = KINDS = (
    "free, in a slice",
    "free spare",
    "stranded",
    "busy",
    "down or reserved",
    "to preempt",
)

_COLOURS = (COLOURS[2], COLOURS[5], COLOURS[3], "#CCCCCC", "#333333", COLOURS[1])
_PANEL_RACKS = 32  # up to here, one panel with every rack's name
_MOST_PANELS = 6


def _node_kinds(cluster: Cluster, slice_nodes: int) -> dict[str, str]:
    """What each node is. A rack's first free nodes stand for its slices, then its spares."""
    split, states = cluster.split(slice_nodes), cluster.snapshot.states
    kinds = {node: BUSY if state.is_busy else DOWN for node, state in states.items()}
    for nodes, slices, spare, stranded in zip(cluster.snapshot.racks.values(), *split, strict=True):
        free = [IN_SLICE] * int(slices * slice_nodes) + [SPARE] * int(spare)
        free += [STRANDED] * int(stranded)
        kinds.update(zip((n for n in nodes if states[n] == State.FREE), free, strict=True))
    return kinds


def draw_racks(rows: Rows, title: str, figure: Any, preempted: Iterable[Job] = ()) -> None:
    """The first row's snapshot."""
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    cluster = cluster_of(rows)
    kinds = _node_kinds(cluster, int(rows[SLICE][0]))
    kinds |= {node: PREEMPT for job in preempted for node in job.nodes if kinds[node] == BUSY}
    names = [short(name) for name in cluster.snapshot.racks]
    panels = min(-(-len(names) // _PANEL_RACKS), _MOST_PANELS)
    height = -(-len(names) // panels)
    cells = np.full((panels * height, cluster.nodes.max()), np.nan)
    for rack, nodes in enumerate(cluster.snapshot.racks.values()):
        cells[rack, : len(nodes)] = [KINDS.index(kinds[node]) for node in nodes]
    figure.set_size_inches(6.5 + 1.5 * panels, min(1.8 + 0.25 * height, 10))
    for panel, axes in enumerate(figure.subplots(1, panels, squeeze=False)[0]):
        first = panel * height
        axes.pcolormesh(
            cells[first : first + height],
            cmap=ListedColormap(_COLOURS),
            vmin=-0.5,
            vmax=len(KINDS) - 0.5,
            edgecolors="white",
            linewidth=1 if panels == 1 else 0.2,
        )
        named = range(0, min(height, len(names) - first), -(-height // _PANEL_RACKS))
        axes.set_yticks([at + 0.5 for at in named], [names[first + at] for at in named])
        axes.tick_params(length=0, labelsize=10 if panels == 1 else 7)
        axes.set(xticks=[], xlabel="nodes", ylim=(height, 0), frame_on=False)
    used = set(kinds.values())
    key = [Patch(color=c, label=k) for k, c in zip(KINDS, _COLOURS, strict=True) if k in used]
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), columnspacing=1)
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=11)
