"""Whether a layout fits: its memory part by part, and the GPUs that it would take."""

from __future__ import annotations

import numpy as np

from rackcost.engine.hardware import MOST_GPUS, Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas import transformer
from rackcost.formulas.arrays import GIB, Bools, Floats, Ints, take, unrepeated
from rackcost.formulas.layout import Layout
from rackcost.formulas.peak_memory import LEAST_STATE_BYTES, Footprint, Peak
from rackcost.inputs.labels import Labels
from rackcost.training.columns import GPUS, SHARD_GPUS, Memory, StepTime, Training
from rackcost.training.search import (
    is_open,
    layers_to_recompute,
    least_recompute,
    search,
    with_peak_bytes,
)
from rackcost.training.setup import (
    Setup,
    default_batch,
    given_layout,
    memory_constants_of,
    scaled_memory,
    setup_of,
)

_NEXT_COUNTS = 8  # tried first; each further round tries twice as many
_MOST_ROUNDS = 5
_MOST_GPUS_IN_A_NODE = 128  # that are tried one by one
_ROWS_AT_ONCE = 256
_FEW_ROWS = 0.3  # picking out a larger share costs more than working on all

MISFIT_NOTE = (
    "A layout does not fit in memory: its time stands, with fits false and the gap in "
    "memory_shortfall_gib."
)


def set_memory(rows: Rows, setup: Setup, layout: Layout, held: Footprint, peak: Peak) -> None:
    stage, headroom = peak.stage, setup.usable_bytes - peak.total_bytes
    sizes = {
        StepTime.memory_gib: peak.total_bytes,
        StepTime.memory_shortfall_gib: np.maximum(-headroom, 0),
        Memory.weights_gib: stage.weights_bytes,
        Memory.gradients_gib: stage.gradients_bytes,
        Memory.optimizer_gib: stage.optimizer_bytes,
        Memory.activations_gib: peak.activations_bytes,
        Memory.logits_gib: stage.logits_bytes,
        Memory.overhead_gib: peak.overhead_bytes,
        Memory.usable_gib: setup.usable_bytes,
        Memory.headroom_gib: headroom,
    }
    rows.set({column: unrepeated(np.asarray(size)) / GIB for column, size in sizes.items()})
    rows[StepTime.fits] = headroom >= 0
    inside_margin = peak.total_bytes > setup.budget_bytes
    rows[Memory.memory_is_tight] = (headroom >= 0) & inside_margin
    rows[Memory.recompute_layers_to_leave_margin] = _layers_to_leave_margin(
        setup, layout, held, np.broadcast_to(inside_margin, rows.size)
    )
    rows.note(MISFIT_NOTE, headroom < 0)
    rows.note(
        "A layout leaves less memory free than --memory-margin, so it may run out: see "
        "memory_is_tight and headroom_gib.",
        rows[Memory.memory_is_tight] == 1,
    )


def _layers_to_leave_margin(setup: Setup, layout: Layout, held: Footprint, short: Bools) -> Floats:
    if short.mean() > _FEW_ROWS:
        return np.where(short, layers_to_recompute(setup, layout, held), np.nan)
    layers = np.full(len(short), np.nan)
    if short.any():
        layers[short] = layers_to_recompute(*take((setup, layout, held), short))
    return layers


def counted_gib(rows: Rows, kind: Labels, scale: float = 1.0) -> Floats:
    """The peak of answered rows as PyTorch would count it, with a further memory_scale. Reserved
    memory lacks the context and NCCL; allocated also lacks the built-in stack's slack."""
    setup = setup_of(rows)
    setup = setup._replace(memory=scaled_memory(setup.memory, scale))
    peak = least_recompute(setup, given_layout(rows))[1]
    usual_slack_share = memory_constants_of(rows, rows.catalog).slack_share
    usual_slack = peak.slack_bytes * usual_slack_share / setup.memory.slack_share
    unseen = kind.isin("reserved", "allocated") * peak.runtime_bytes
    return np.asarray((peak.total_bytes - unseen - kind.isin("allocated") * usual_slack) / GIB)


def fewest_gpus(rows: Rows) -> tuple[Floats, Floats]:
    """The next GPU count at which some layout fits, and the next at which one leaves the margin.

    More GPUs do not always help, since a count may have few divisors, so each is tried in turn:
    every count within a node, and then whole nodes. Past a few hundred, only doublings are.
    """
    setup, node = setup_of(rows), rows[Hardware.gpus_per_node]
    states = LEAST_STATE_BYTES * transformer.total_params(setup.job.shape)
    first = np.maximum(rows[GPUS] + 1, np.ceil(states / setup.usable_bytes))
    # A pinned tp x cp x pp, or ep x etp x pp, must divide the count.
    tp, cp, pp, ep, etp = (np.fmax(size, 1).astype(np.int64) for size in given_layout(rows)[:5])
    shard = np.fmax(rows[SHARD_GPUS], 1).astype(np.int64)
    unit = np.lcm(np.lcm(cp, shard) * tp, ep * etp) * pp
    whole = np.lcm(unit, node.astype(np.int64))
    found = np.full((2, rows.size), np.nan)
    for round_ in range(_MOST_ROUNDS + 1):
        if not len(short := np.flatnonzero(np.isnan(found[1]))):
            break
        start, step, per_node = (column[short, None] for column in (first, whole, node))
        nearest = np.ceil(start / step) * step
        if round_ < _MOST_ROUNDS:
            counts = nearest + step * np.arange(_NEXT_COUNTS << round_)
            first[short] = counts[:, -1] + 1
        else:
            counts = step * 2.0 ** (np.ceil(np.log2(nearest / step)) + np.arange(12))
        if round_ == 0:
            few = np.arange(1.0, min(node.max(), _MOST_GPUS_IN_A_NODE))
            is_new = (few >= start) & (few < per_node) & (few % unit[short, None] == 0)
            counts = np.concatenate([np.where(is_new, few, np.inf), counts], axis=1)
        for part in np.array_split(np.arange(len(short)), -(-len(short) // _ROWS_AT_ONCE)):
            row, place = np.nonzero(counts[part] <= MOST_GPUS)
            if len(row):
                _try(rows, short[part][row], counts[part][row, place], found)
    return found[0], found[1]


def _try(rows: Rows, row: Ints, gpus: Floats, found: Floats) -> None:
    """Lower ``found`` to the counts that work. A batch that is the default grows with the GPUs."""
    follows = (rows[Training.global_batch] == default_batch(rows, rows[GPUS]))[row]
    larger = rows.take(row).set({GPUS: gpus})
    batch = np.where(follows, default_batch(larger, gpus), larger[Training.global_batch])
    setup = setup_of(larger.set({Training.global_batch: batch}))
    layout = search(setup, given_layout(larger), None)
    needed = np.where(is_open(layout), np.inf, with_peak_bytes(setup, layout)[1])
    for counts, limit in zip(found, (setup.usable_bytes, setup.budget_bytes), strict=True):
        np.fmin.at(counts, row, np.where(needed <= limit, gpus, np.nan))
