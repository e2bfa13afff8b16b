"""How the rows of ``serve`` are arranged as the lines of its page."""

from __future__ import annotations

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import distinct_rows
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.labels import Labels
from rackcost.network.placements import PACKED, SCATTERED, Placement
from rackcost.serving.columns import (
    CHOSEN,
    LAYOUT,
    SPEED,
    Choice,
    Deployment,
    Latency,
    Tax,
)
from rackcost.serving.groups import folds_placements, group_numbers

PLACEMENTS = len(Placement.placement.flag_default)
LOSSES = (Tax.throughput_loss, Tax.placement_tax_usd_per_day, SPEED)


class Scattered(Columns, prefix="scattered:"):
    """Beside a packed line, the figures of its scattered row."""

    loss, tax, speed = LOSSES


class Line(Columns, prefix="line:"):
    replica = prefill = Column("text")
    row = Column("count", "The number of its scenario.")


def lines_of(compared: Rows, buys: Rows, rows: Rows) -> tuple[Rows, Rows]:
    """The comparison with the refused ones of ``rows``, and the better buys in the same order.

    Unless the user chose an order, a scenario's systems stand together.
    """
    unsorted = bool((np.diff(rows.origin) >= 0).all())
    lines = join([compared, rows.take(rows.blank(Latency.tpot_s))], by_origin=unsorted)
    lines = _folded(lines) if folds_placements(lines) else lines
    if unsorted and not rows.context.from_sheet:
        group = group_numbers(join([lines, buys], by_origin=False), Hardware.system)
        lines, buys = (
            part.take(np.argsort(order, kind="stable"))
            for part, order in ((lines, group[: lines.size]), (buys, group[lines.size :]))
        )
    lines[Line.replica], lines[Line.prefill] = replica_words(lines), prefill_words(lines)
    return lines, buys.copy().set({Line.replica: replica_words(buys)})


def replica_words(rows: Rows) -> Labels:
    """Such as "dp32 ep32". Degrees of 1 are left out."""
    written = Labels.of(map(_words, *(rows[option].tolist() for option in LAYOUT)))
    return written.where(rows.blank(Latency.tpot_s), "")


def prefill_words(rows: Rows) -> Labels:
    layout = Deployment.prefill_tp, Deployment.prefill_attention_dp, Deployment.prefill_ep
    written = Labels.of(map(_words, *(rows[column].tolist() for column in layout)))
    return written.where(rows.blank(Deployment.prefill_tp), "")


def _words(tp: float, dp: float, ep: float) -> str:
    degrees = [f"{name}{n:.0f}" for name, n in (("tp", tp), ("dp", dp), ("ep", ep)) if n > 1]
    return " ".join(degrees or ["1 GPU"])


def _folded(rows: Rows) -> Rows:
    scenario = rows.origin // PLACEMENTS  # placement varies fastest
    modes = rows[Choice.mode].compact().codes
    first, place = distinct_rows(scenario, modes, *(rows[option] for option in CHOSEN))
    scattered = rows[Placement.placement].isin(SCATTERED)
    for beside, column in zip(Scattered, LOSSES, strict=True):
        values = np.full(len(first), np.nan)
        values[place[scattered]] = rows[column][scattered]
        rows[beside] = values[place]
    return rows.take(rows[Placement.placement].isin(PACKED))
