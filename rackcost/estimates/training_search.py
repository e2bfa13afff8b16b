"""The layout search: every candidate for the options that were left out, timed as one array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rackcost.estimates.training_placed import lay_out
from rackcost.estimates.training_setup import Setup
from rackcost.formulas import memory
from rackcost.formulas.arrays import (
    Bools,
    Floats,
    Ints,
    columns_of,
    distinct_rows,
    lowest_in_group,
    put,
    take,
)
from rackcost.formulas.layout import FULL, NO_RECOMPUTE, SELECTIVE, Layout
from rackcost.scenarios.labels import Labels

_LARGEST_DEGREE = 512
_LARGEST_TP = 64
_SHORTEST_CONTEXT_SHARD = 1024  # tokens; attention kernels starve below it
_MICRO_BATCHES = np.array([1.0, 2, 3, 4, 6, 8, 16])
_CHUNK_LAYERS = np.array([np.inf, 8, 4, 3, 2, 1])
_USUAL_CHOICES = Layout(6, 3, 8, 6, 2, 4, 4, 1)  # type: ignore[arg-type]
_CANDIDATES_AT_ONCE = 200_000
_TIMED_AT_ONCE = 16_384


def settled(setup: Setup, given: Layout) -> Layout:
    """``given``, with the options filled in that have only one sensible value."""
    dense = setup.job.shape.experts == 0
    return given._replace(
        ep=np.where(dense, 1.0, given.ep),
        etp=np.where(dense | (np.isnan(given.etp) & (given.tp == 1)), 1.0, given.etp),
        vpp=np.where(np.isnan(given.vpp) & (given.pp == 1), 1.0, given.vpp),
    )


def memory_bytes(setup: Setup, layout: Layout) -> Floats:
    job = setup.job
    return (
        memory.state_bytes(job, layout)
        + memory.activation_bytes(job, layout)
        + memory.RUNTIME_BYTES
    )


def least_recompute(setup: Setup, layout: Layout) -> tuple[Layout, Floats]:
    """The layout with the least recompute that fits, where none is given; and its memory."""
    free = np.isnan(layout.recompute)
    recompute = np.where(free, NO_RECOMPUTE, layout.recompute)
    fixed = memory.state_bytes(setup.job, layout) + memory.RUNTIME_BYTES
    needed = fixed + memory.activation_bytes(setup.job, layout._replace(recompute=recompute))
    for level in (SELECTIVE, FULL):
        over = free & (needed > setup.hbm_bytes)
        if over.any():
            trial = layout._replace(recompute=np.array(level))
            leaner = fixed + memory.activation_bytes(setup.job, trial)
            helps = over & (leaner < needed)
            recompute, needed = np.where(helps, level, recompute), np.where(helps, leaner, needed)
    return layout._replace(recompute=recompute), needed


def search(setup: Setup, given: Layout, placements: Labels | None) -> Layout:
    """The fastest layout that fits or, if none does, the one that needs the least memory.

    With no placements it is only asked whether one fits. NaN stays where no layout exists.
    """
    layout = settled(setup, given)
    open_rows = np.flatnonzero(np.isnan(sum(layout[:-1])))
    if len(open_rows):
        open_setup, partial = take(setup, open_rows), take(layout, open_rows)
        labels = placements and placements[open_rows]
        keys = [*columns_of(open_setup), *partial, *([labels.codes] if labels else [])]
        first, place = distinct_rows(*keys)
        found = _search_each(
            take(open_setup, first), take(partial, first), labels and labels[first]
        )
        layout = put(layout, open_rows, take(found, place))
    return layout


def _search_each(setup: Setup, partial: Layout, placements: Labels | None) -> Layout:
    size = len(partial.tp)
    each = np.prod(
        [n for n, values in zip(_USUAL_CHOICES, partial, strict=True) if np.isnan(values).any()]
    )
    found = partial
    for batch in np.array_split(
        np.arange(size), min(size, -(-size * int(each) // _CANDIDATES_AT_ONCE))
    ):
        owner, layouts = candidates(take(setup, batch), take(partial, batch))
        if not len(owner):
            continue
        owner = batch[owner]
        owners_setup = take(setup, owner)
        layouts, needed = least_recompute(owners_setup, layouts)
        shortfall = np.maximum(needed - owners_setup.hbm_bytes, 0)
        seconds = np.zeros(len(owner))
        fitting = np.flatnonzero(shortfall == 0) if placements else owner[:0]
        for start in range(0, len(fitting), _TIMED_AT_ONCE):
            assert placements
            some = fitting[start : start + _TIMED_AT_ONCE]
            laid = lay_out(take(setup, owner[some]), take(layouts, some))
            seconds[some] = laid.under(placements[owner[some]]).step.total_s
        best = lowest_in_group(owner, shortfall, seconds)
        found = put(found, owner[best], take(layouts, best))
    return found


def candidates(setup: Setup, partial: Layout) -> tuple[Ints, Layout]:
    """Every sound way to complete each row's layout, simplest first, and the row it is for."""
    job, shape = setup.job, setup.job.shape
    owner, layouts = np.arange(len(partial.tp)), partial
    degrees = np.arange(1.0, _LARGEST_DEGREE + 1)
    degrees = degrees[(np.unique(job.gpus)[:, None] % degrees == 0).any(axis=0)]

    def of(values: Floats) -> Any:
        """A value of each candidate's row, as a column."""
        return values[owner, None] if np.ndim(values) else values

    def widen(name: str, choices: Floats, allowed: Callable[[Layout], Bools]) -> None:
        nonlocal owner, layouts
        known = getattr(layouts, name)[:, None]
        free = np.isnan(known)
        if not free.any():
            return
        values = np.where(free, choices, known)
        so_far = Layout(*(np.fmax(column, 1)[:, None] for column in layouts))._replace(
            **{name: values}
        )
        row, choice = np.nonzero(np.where(free, allowed(so_far), np.arange(values.shape[1]) == 0))
        owner, layouts = owner[row], take(layouts, row)._replace(**{name: values[row, choice]})

    def divides(new: Layout) -> Bools:
        tiles: Bools = of(job.gpus) % (new.tp * new.cp * new.pp) == 0
        return tiles & (of(job.gpus) % (new.ep * new.etp * new.pp) == 0)

    def sequences(new: Layout) -> Any:
        return of(job.global_batch) * new.tp * new.cp * new.pp / of(job.gpus)

    widen(
        "tp",
        degrees[degrees <= _LARGEST_TP],
        lambda new: divides(new) & (of(shape.heads) % new.tp == 0),
    )
    widen(
        "cp",
        degrees,
        lambda new: (
            divides(new) & ((new.cp == 1) | (of(job.seq_len) >= new.cp * _SHORTEST_CONTEXT_SHARD))
        ),
    )
    widen("pp", degrees, lambda new: divides(new) & (new.pp <= of(shape.layers)))
    fed = sequences(Layout(*(column[:, None] for column in layouts)))[:, 0] >= np.fmax(
        layouts.micro_batch, 1
    )
    owner, layouts = owner[fed], take(layouts, fed)
    widen("ep", degrees, lambda new: divides(new) & (of(shape.experts) % new.ep == 0))
    widen("etp", _one_or(layouts.tp), divides)
    widen(
        "micro_batch",
        _MICRO_BATCHES,
        lambda new: (
            (np.ceil(sequences(new)) % new.micro_batch == 0) & (new.micro_batch <= sequences(new))
        ),
    )
    stage_layers = np.ceil(of(shape.layers) / layouts.pp[:, None])
    widen(
        "vpp",
        _without_repeats(np.maximum(np.ceil(stage_layers / _CHUNK_LAYERS), 1)),
        lambda new: (
            (new.vpp == 1)
            | ((new.vpp > 1) & (new.pp > 1) & (sequences(new) >= new.micro_batch * new.pp))
        ),
    )
    return owner, layouts


def _one_or(values: Floats) -> Floats:
    return _without_repeats(np.stack([np.ones_like(values), values], axis=1))


def _without_repeats(choices: Floats) -> Floats:
    """NaN, which no rule allows, in place of a choice that equals the one before it."""
    return np.where(np.diff(choices, axis=1, prepend=0) == 0, np.nan, choices)
