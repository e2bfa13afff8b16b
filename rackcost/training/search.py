"""The layout search: the fastest candidate that fits, for the options that were left out."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import (
    Bools,
    Floats,
    Ints,
    Numbers,
    columns_of,
    distinct_rows,
    lowest_in_group,
    or_else,
    put,
    squeeze,
    take,
    unrepeated,
    unsqueeze,
    where,
)
from rackcost.formulas.layout import DEGREES, FULL, NO_RECOMPUTE, SELECTIVE, Layout
from rackcost.formulas.peak_memory import Footprint, Peak, footprint, peak, stage_bytes
from rackcost.formulas.step import Step
from rackcost.inputs.labels import Labels
from rackcost.training.candidates import Candidates
from rackcost.training.placed import resolve
from rackcost.training.setup import Setup

_USUAL_CHOICES = {"tp": 6, "cp": 3, "pp": 8, "ep": 6, "etp": 2, "vpp": 2, "micro_batch": 3}
_CANDIDATES_AT_ONCE = 100_000
_FRONT_RUNNERS = 12
_NEAR = 1.2  # times the best bound; it changes only how soon the search ends
_ROUNDING = 1e-9


def fill_forced_options(experts: Floats, given: Layout) -> Layout:
    """``given``, with the options filled in that have only one sensible value."""
    dense = unrepeated(np.asarray(experts)) == 0
    known = squeeze(given)
    forced = given._replace(
        ep=where(dense, 1.0, known.ep),
        etp=where(dense | (np.isnan(known.etp) & (known.tp == 1)), 1.0, known.etp),
        vpp=where(np.isnan(known.vpp) & (known.pp == 1), 1.0, known.vpp),
    )
    return unsqueeze(forced, len(given.tp))


def least_recompute(
    setup: Setup, layout: Layout, held: Footprint | None = None
) -> tuple[Layout, Peak]:
    """The layout with the least recompute that keeps to the budget, where none is given; and its
    memory. ``held`` is its footprint, if that is known."""
    memory = _Memory(setup, layout, held)
    found, size = memory.least_recompute()[0], len(layout.tp)
    return unsqueeze(found, size), unsqueeze(peak(setup.job, found, memory.held), size)


def with_peak_bytes(setup: Setup, layout: Layout) -> tuple[Layout, Floats]:
    """The same, with only the total."""
    memory = _Memory(setup, layout, None)
    found, most = memory.least_recompute()
    if most is None:
        most = _most(memory.stages(found.recompute, np.fmin(found.recompute_layers, np.inf)))
    return unsqueeze(found, len(layout.tp)), np.broadcast_to(most, len(layout.tp))


class _Memory:
    """The memory of layouts under each choice of recompute."""

    def __init__(self, setup: Setup, layout: Layout, held: Footprint | None) -> None:
        self.job, self.layout, self.budget = setup.job, squeeze(layout), setup.budget_bytes
        self.layers = grid.stage_layers(self.job, self.layout)
        self.held = held or footprint(self.job, self.layout, setup.memory)

    def stages(self, recompute: Numbers, recompute_layers: Numbers = np.inf) -> list[Floats]:
        level, count = np.asarray(recompute), np.asarray(recompute_layers)
        layout = self.layout._replace(recompute=level, recompute_layers=count)
        return stage_bytes(self.job, layout, self.held)

    def fewest_layers(self, with_every: list[Floats]) -> Floats:
        """To recompute, for the budget. Each further layer saves a stage the same."""
        share = np.zeros(())
        for one, all_ in zip(self.stages(FULL, 1.0), with_every, strict=True):
            share = np.fmax(share, (one - self.budget) / np.abs(one - all_))
        fewest: Floats = 1 + np.ceil(share * (self.layers - 1))
        return np.fmin(np.fmax(fewest, 1), self.layers)

    def least_recompute(self) -> tuple[Layout, Floats | None]:
        """The layout, and its peak if that came out on the way."""
        given_level, given_layers = self.layout.recompute, self.layout.recompute_layers
        free = np.isnan(given_level) & np.isnan(given_layers)
        level = where(free, NO_RECOMPUTE, or_else(given_level, FULL))
        recomputed = np.fmin(given_layers, self.layers)
        most = _most(self.stages(level, recomputed)) if free.any() else None
        if most is not None and (over := free & (most > self.budget)).any():
            selective, every = _most(self.stages(SELECTIVE)), self.stages(FULL)
            needs_full = over & (selective > np.maximum(self.budget, _most(every)))
            level = where(over & (selective < most), SELECTIVE, level)
            if needs_full.any():
                level = where(needs_full, FULL, level)
                recomputed = where(needs_full, self.fewest_layers(every), recomputed)
            most = None
        recomputed = where(level == FULL, recomputed, np.nan)
        return self.layout._replace(recompute=level, recompute_layers=recomputed), most


def layers_to_recompute(setup: Setup, layout: Layout, held: Footprint) -> Floats:
    """That keep to the budget: 0 if selective recompute does, and NaN if all of them do not."""
    memory, budget = _Memory(setup, layout, held), setup.budget_bytes
    every = memory.stages(FULL)
    light = np.minimum(*(_most(memory.stages(level)) for level in (NO_RECOMPUTE, SELECTIVE)))
    layers = where(_most(every) <= budget, memory.fewest_layers(every), np.nan)
    return where(light <= budget, 0.0, layers)


def _most(stages: list[Floats]) -> Floats:
    return reduce(np.maximum, stages)


def _with_shortfall(setup: Setup, layout: Layout) -> tuple[Layout, Floats]:
    """The layout with its recompute, and the bytes by which it misses the margin."""
    layout, most = with_peak_bytes(setup, layout)
    return layout, np.maximum(most - setup.budget_bytes, 0)


def is_open(layout: Layout) -> Bools:
    """Where some degree is still to be chosen."""
    blanks = (np.isnan(unrepeated(getattr(layout, name))) for name in DEGREES)
    return reduce(np.logical_or, filter(np.any, blanks), np.zeros(len(layout.tp), bool))


def search(setup: Setup, given: Layout, placements: Labels | None) -> Layout:
    """The fastest layout that leaves the margin or, if none does, the one that needs the least.

    With no placements it is only asked whether one fits. NaN stays where no layout exists.
    """
    layout = fill_forced_options(setup.job.shape.experts, given)
    open_rows = np.flatnonzero(is_open(layout))
    if len(open_rows):
        open_setup, partial = take(setup, open_rows), take(layout, open_rows)
        labels = placements and placements[open_rows]
        keys: list[Floats | Ints] = [
            *columns_of(open_setup),
            *partial,
            *([labels.codes] if labels else []),
        ]
        first, place = distinct_rows(*keys)
        found = _search_each(
            take(open_setup, first), take(partial, first), labels and labels[first]
        )
        layout = put(layout, open_rows, take(found, place))
    return layout


def _search_each(setup: Setup, partial: Layout, placements: Labels | None) -> Layout:
    size = len(partial.tp)
    each = math.prod(
        n for name, n in _USUAL_CHOICES.items() if np.isnan(getattr(partial, name)).any()
    )
    found = partial
    for batch in np.array_split(
        np.arange(size), min(size, math.ceil(size * each / _CANDIDATES_AT_ONCE))
    ):
        # The rows are sorted, so a batch mostly has one model, whose sizes are then single numbers.
        own = squeeze(take(setup, batch))
        grids = Candidates(own.job, np.arange(len(batch)), take(partial, batch)).with_grids()
        if len(grids.owner):
            labels = placements and placements[batch]
            owner, layouts = _best(own, grids.owner, grids.layouts, labels)
            found = put(found, batch[owner], layouts)
    return found


def _best(
    setup: Setup, owner: Ints, grids: Layout, placements: Labels | None
) -> tuple[Ints, Layout]:
    """Branch and bound: the front runners are finished first, and then only the grids whose
    bound could still beat them."""
    most_grids = np.bincount(owner).max()
    if most_grids == 1 and not is_open(grids).any():
        return owner, grids
    if most_grids <= _FRONT_RUNNERS:
        return _finish(setup, owner, grids, placements)[:2]
    shortfall = _least_shortfall_bytes(take(setup, owner), grids)
    leanest = lowest_in_group(owner, shortfall)
    if not placements:
        return _finish(setup, owner[leanest], take(grids, leanest), None)[:2]
    fitting = np.flatnonzero(shortfall == 0)
    bound_s = np.full(len(owner), np.inf)
    if len(fitting):
        bound_s[fitting] = _bound_s(setup, owner[fitting], take(grids, fitting), placements)
    front = _front_runners(owner, shortfall, bound_s)
    rows, _, to_beat_s = _finish(setup, owner[front], take(grids, front), placements)
    contenders = np.isfinite(bound_s) & (bound_s <= to_beat_s[np.searchsorted(rows, owner)])
    contenders[front] = True
    return _finish(setup, owner[contenders], take(grids, contenders), placements)[:2]


def _front_runners(owner: Ints, shortfall: Floats, bound_s: Floats) -> Ints:
    """Each row's first few grids, by shortfall and then by bound. Where enough are near the best,
    only those are sorted."""
    least_s = np.full(owner[-1] + 1, np.inf)
    np.minimum.at(least_s, owner, bound_s)
    is_near = bound_s <= _NEAR * least_s[owner]
    at = np.flatnonzero(is_near | (np.bincount(owner, is_near) < _FRONT_RUNNERS)[owner])
    order = at[np.lexsort((bound_s[at], shortfall[at], owner[at]))]
    rank = np.arange(len(at)) - np.searchsorted(owner[at], owner[at])
    return np.sort(order[rank < _FRONT_RUNNERS])


def _least_shortfall_bytes(setup: Setup, grids: Layout) -> Floats:
    """With no interleaving and every layer recomputed, as far as those are open. EP overlap holds
    a further chunk, so with experts a fine interleaving may fit where none does not."""
    grids = grids._replace(recompute=np.nan_to_num(grids.recompute, nan=FULL))
    shortfall = np.array(_with_shortfall(setup, grids._replace(vpp=np.fmax(grids.vpp, 1)))[1])
    at = np.flatnonzero((shortfall > 0) & np.isnan(grids.vpp) & (grids.ep > 1) & (grids.pp > 1))
    if len(at):
        some, finest = take(setup, at), take(grids, at)
        finest = finest._replace(vpp=grid.stage_layers(some.job, finest))
        at = at[_with_shortfall(some, finest)[1] == 0]
    if len(at):
        chunked = Candidates(take(setup, at).job, np.arange(len(at)), take(grids, at)).with_chunks()
        at = at[chunked.owner]
        np.minimum.at(shortfall, at, _with_shortfall(take(setup, at), chunked.layouts)[1])
    return shortfall


def _bound_s(setup: Setup, owner: Ints, grids: Layout, placements: Labels) -> Floats:
    return least_s(resolve(take(setup, owner), unhindered(grids)).under(placements[owner]).step)


def unhindered(grids: Layout) -> Layout:
    """With the finest interleaving and no recompute, as far as those are open."""
    return grids._replace(
        vpp=np.nan_to_num(grids.vpp, nan=np.inf),
        recompute=np.nan_to_num(grids.recompute, nan=NO_RECOMPUTE),
        recompute_layers=np.nan_to_num(grids.recompute_layers, nan=np.inf),
    )


def least_s(step: Step) -> Floats:
    """No way to finish a grid beats its unhindered step with free hops."""
    return (step.total_s - step.pp_s + step.bubble_s) * (1 - _ROUNDING)


def _finish(
    setup: Setup, owner: Ints, grids: Layout, placements: Labels | None
) -> tuple[Ints, Layout, Floats]:
    """Each row's best layout among these grids, and its step; infinite if it does not fit."""
    whole = Candidates(setup.job, owner, grids).with_chunks()
    owners_setup = take(setup, whole.owner)
    layouts, shortfall = _with_shortfall(owners_setup, whole.layouts)
    seconds = np.zeros(len(shortfall))
    if placements:
        seconds = resolve(owners_setup, layouts).under(placements[whole.owner]).step.total_s
    best = lowest_in_group(whole.owner, shortfall, seconds)
    return whole.owner[best], take(layouts, best), np.where(shortfall > 0, np.inf, seconds)[best]
