"""The picture of ``fragmentation``: slices against occupancy, or the racks of a snapshot."""

from typing import Any

from rackcost.cluster.columns import SLICE, Free, Nodes
from rackcost.cluster.fragmentation.columns import BLIND, CLUSTER_OPTIONS, CURVES, SCHEDULER, WhatIf
from rackcost.cluster.plot import draw_racks
from rackcost.cluster.report import any_of
from rackcost.cluster.snapshot import has_files
from rackcost.engine.calculator import Result
from rackcost.engine.rows import Rows
from rackcost.output.figure import COLOURS
from rackcost.output.pages import varying

_PANELS = {Free.free_slices: "Whole slices free", Free.stranded_nodes: "Stranded nodes"}


def draw(result: Result[None], figure: Any) -> None:
    rows = result.rows
    snapshots = rows.take(has_files(rows))
    if not snapshots.size:
        _draw_curves(rows, result.table(CURVES), figure)
        return
    rows.note("The picture shows the first snapshot and slice only.", rows.size > 1)
    row = snapshots.row()
    title = (
        f"Free: {any_of(row[Nodes.free_nodes], 'node')}, with "
        f"{any_of(row[Free.free_slices], 'whole slice')} of {row[SLICE]:.0f} and "
        f"{row[Free.stranded_nodes]:,.0f} stranded"
    )
    draw_racks(snapshots, title, figure)


def _draw_curves(rows: Rows, curves: Rows, figure: Any) -> None:
    """A curve for each cluster and scheduler, with a dot for each row."""
    from matplotlib.ticker import PercentFormatter

    keys = [option.name for option in varying(rows, CLUSTER_OPTIONS)]
    name = "".join(f", {key.replace('_', ' ')} {{{key}}}" for key in keys)
    shown = list(dict.fromkeys(rows.sentences(name).tolist()))
    rows.note(f"The picture shows the first {len(COLOURS)} clusters.", len(shown) > len(COLOURS))
    dot_labels, curve_labels = (each.sentences("{scheduler}" + name) for each in (rows, curves))
    panels = figure.subplots(1, 2)
    for cluster, colour in zip(shown, COLOURS, strict=False):
        for scheduler in rows[SCHEDULER].compact().values:
            label = f"{scheduler}{cluster}"
            dots, curve = rows.take(dot_labels.isin(label)), curves.take(curve_labels.isin(label))
            style = {"color": colour, "linestyle": "--" if scheduler == BLIND else "-"}
            for axes, column in zip(panels, _PANELS if dots.size else (), strict=False):
                axes.plot(curve[WhatIf.occupancy], curve[column], label=label, **style)
                axes.plot(dots[WhatIf.occupancy], dots[column], "o", color=colour, clip_on=False)
    for axes, title in zip(panels, _PANELS.values(), strict=True):
        axes.set(title=title, xlabel="occupancy", xlim=(0, 1), ylim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
