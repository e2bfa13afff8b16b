"""For ``step-time``: where the nodes are, and what would win a loss back."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.formulas.arrays import Bools, Floats, distinct_rows
from rackcost.inputs.columns import Values
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.network.placements import IN_ORDER, PACKED, SCATTERED, Placement, domain_nodes
from rackcost.training.calculator import CALCULATOR
from rackcost.training.columns import (
    NEGLIGIBLE_LOSS,
    OPTIONS,
    Advised,
    Retuned,
    Search,
    StepDetail,
    StepFacts,
    StepTime,
)
from rackcost.training.model_step import without_searched

_WORTH_CHANGING = 0.02  # of the throughput


def _advise(rows: Rows) -> Rows:
    placement, loss = rows[Placement.placement], rows[StepTime.throughput_loss]
    sizes = (StepFacts.job_nodes, Hardware.nodes_per_domain, StepTime.packed_nodes_per_domain)
    first, place = distinct_rows(placement.codes, *(rows[size] for size in sizes))
    each = rows.only([Placement.placement, *sizes]).take(first)
    rows[Advised.nodes_in_racks] = Labels(
        place, [_nodes_in_racks(each.row(at)) for at in range(each.size)]
    )
    advised = np.array(placement.numbers(_own_slice))
    left = np.where(np.isnan(advised), np.nan, loss)
    if len(losing := np.flatnonzero(_loses_between_racks(rows))):
        size, least = _fastest_slice(rows.take(losing))
        pays = (least < NEGLIGIBLE_LOSS) | (least < loss[losing] - _WORTH_CHANGING)
        advised[losing[pays]], left[losing[pays]] = size[pays], least[pays]
    return rows.set({Advised.advised_slice: advised, Advised.advised_slice_loss: left})


def _own_slice(placement: str) -> float | None:
    return None if placement == PACKED else float(placement) if placement.isdigit() else 1.0


def _loses_between_racks(rows: Rows) -> Bools:
    loses = rows[StepTime.throughput_loss] >= NEGLIGIBLE_LOSS
    return loses & (rows[Hardware.nodes_per_domain] > 1)


def _fastest_slice(rows: Rows) -> tuple[Floats, Floats]:
    """Of the sizes that divide the job, the largest that loses nothing, or else the one that loses
    least; and its loss. Each job is tried once, whatever placements its rows have."""
    options: list[Option] = [o for o in OPTIONS if o in rows and o != Placement.placement]
    jobs = rows.only(options)
    if rows[Search.retune].any():
        jobs = jobs.trial().branch(rows[Search.retune] == 1, without_searched, Rows.copy)
    inputs: list[Values] = [jobs[option] for option in options]
    first, place = distinct_rows(*(v.codes if isinstance(v, Labels) else v for v in inputs))
    nodes, most = rows[StepFacts.job_nodes][first], rows[Hardware.nodes_per_domain][first]
    is_slice = (rows[StepDetail.packed_evenly] == 1) & (rows[Search.retune] == 0)
    packed_size = np.where(is_slice, rows[StepTime.packed_nodes_per_domain], np.nan)[first]
    best, least = np.ones(len(first)), np.full(len(first), np.inf)
    for size in range(int(np.minimum(nodes, most).max()), 0, -1):
        # A slice is never faster than a multiple of itself.
        is_new = (least == np.inf) | (least >= NEGLIGIBLE_LOSS) & (best % size != 0)
        tried = is_new & (nodes % size == 0) & (size <= most)
        loss = np.where(tried & (size == packed_size), 0.0, np.inf)
        if len(at := np.flatnonzero(tried & (size != packed_size))):
            sliced = jobs.take(first[at]).trial().set({Placement.placement: str(size)})
            loss[at] = CALCULATOR.evaluate(sliced)[StepTime.throughput_loss]
        best, least = np.where(loss < least, size, best), np.minimum(loss, least)
    return best[place], least[place]


def _nodes_in_racks(row: Row) -> str:
    nodes, label = int(row[StepFacts.job_nodes]), row[Placement.placement]
    named = {
        PACKED: row[StepTime.packed_nodes_per_domain],
        IN_ORDER: row[Hardware.nodes_per_domain],
        SCATTERED: 1,
    }
    sizes = domain_nodes(label) or [int(named[label])]
    if label == PACKED and nodes % sizes[0]:
        return f"up to {sizes[0]}"
    runs = [(len(list(same)), size) for size, same in groupby(sizes)]
    if len(sizes) == 1:
        runs = [(nodes // sizes[0], sizes[0]), (1, nodes % sizes[0])]
    return ", ".join(f"{n} x {size}" if n > 1 else f"{size}" for n, size in runs if n and size)


def _retune_worst(rows: Rows) -> Rows:
    """It needs a search, so it is tried for one row and only when asked for."""
    held = ~rows.blank(Search.searched) & (rows[Search.retune] == 0) & (rows[StepTime.fits] == 1)
    rows = rows.take(held & _loses_between_racks(rows))
    worst = rows.take(np.argsort(-rows[StepTime.throughput_loss], kind="stable")[:1])
    loss = np.zeros(0)
    if worst.size:
        case = without_searched(worst.only(OPTIONS).trial()).set({Search.retune: 1.0})
        loss = CALCULATOR.evaluate(case)[StepTime.throughput_loss]
    pays = loss <= worst[StepTime.throughput_loss] - _WORTH_CHANGING
    return worst.set({Retuned.retuned_loss: loss, Retuned.worth_retuning: pays})


_RETUNE_HELP = "What --retune would win back for the row that loses most with a searched layout."
ADVICE = Advice(
    tuple(Advised), _advise, (SecondTable("retune", _RETUNE_HELP, Retuned, _retune_worst),)
)
