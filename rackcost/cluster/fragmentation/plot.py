"""The picture of ``fragmentation``: slices against occupancy, or the racks of a snapshot."""

from typing import Any

import numpy as np

from rackcost.cluster.fragmentation.calculator import BLIND, CALCULATOR
from rackcost.cluster.plot import draw_racks, node_kinds
from rackcost.cluster.report import any_of
from rackcost.cluster.snapshot import cluster_of, has_files
from rackcost.engine.rows import Rows
from rackcost.inputs.quantities import plain
from rackcost.output.figure import COLOURS
from rackcost.output.pages import varying

_OCCUPANCIES = np.linspace(0, 1, 101)
_CURVE_OPTIONS = ("system", "racks", "job_mix", "slice")


def draw(rows: Rows, figure: Any) -> None:
    snapshots = rows.take(has_files(rows))
    if not snapshots.size:
        _draw_curves(rows, figure)
        return
    rows.note("The picture shows the first snapshot and slice only.", rows.size > 1)
    row, cluster = snapshots.row(), cluster_of(snapshots)
    title = (
        f"Free: {any_of(row['free_nodes'], 'node')}, with "
        f"{any_of(row['free_slices'], 'whole slice')} of {row['slice']:.0f} and "
        f"{row['stranded_nodes']:,.0f} stranded"
    )
    draw_racks(cluster, node_kinds(cluster, int(row["slice"])), title, figure)


def _draw_curves(rows: Rows, figure: Any) -> None:
    """A curve for each cluster and scheduler, with a dot for each row."""
    from matplotlib.ticker import PercentFormatter

    keys = [o.name for o in varying(rows, CALCULATOR.options) if o.name in _CURVE_OPTIONS]
    clusters = rows.sentences("".join(f", {key.replace('_', ' ')} {{{key}}}" for key in keys))
    shown = list(dict.fromkeys(clusters.tolist()))
    rows.note(f"The picture shows the first {len(COLOURS)} clusters.", len(shown) > len(COLOURS))
    panels = dict(zip(("free_slices", "stranded_nodes"), figure.subplots(1, 2), strict=True))
    for cluster, colour in zip(shown, COLOURS, strict=False):
        for scheduler in rows.labels("scheduler").compact().values:
            dots = rows.take(clusters.isin(cluster) & rows.labels("scheduler").isin(scheduler))
            if not dots.size:
                continue
            sweep = dots.take(np.zeros(len(_OCCUPANCIES), np.intp)).trial()
            curve = CALCULATOR.evaluate(sweep.set(occupancy=_OCCUPANCIES))
            style = {"color": colour, "linestyle": "--" if scheduler == BLIND else "-"}
            for name, axes in panels.items():
                axes.plot(_OCCUPANCIES, curve[name], label=f"{plain(scheduler)}{cluster}", **style)
                axes.plot(dots["occupancy"], dots[name], "o", color=colour, clip_on=False)
    for axes, title in zip(panels.values(), ("Whole slices free", "Stranded nodes"), strict=True):
        axes.set(title=title, xlabel="occupancy", xlim=(0, 1), ylim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
