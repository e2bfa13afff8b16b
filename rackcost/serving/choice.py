"""Filling in mode, layout and batch, and refusing the rows that nothing can satisfy."""

from __future__ import annotations

import numpy as np

from rackcost.engine.filled import fill_and_list
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.labels import Labels
from rackcost.network.placements import PACKED, Placement
from rackcost.serving.columns import (
    CHOSEN,
    MIN_SPEED,
    MODE_AND_CHOSEN,
    SPEED,
    Cheapest,
    Choice,
    Internal,
    Target,
)
from rackcost.serving.memory import misfit_sentences, with_memory
from rackcost.serving.operating_point import too_slow
from rackcost.serving.replica import layout_of
from rackcost.serving.search import search, wants_frontier

_SEARCHED: tuple[Column, ...] = (*MODE_AND_CHOSEN, SPEED, Placement.placement)
_MISSES = (
    Internal.shortfall_bytes,
    Internal.lateness,
    Internal.quickest_mean_s,
    Internal.quickest_p99_s,
)


class _Found(Columns, prefix="found:"):
    """A search's answer, beside what the row gave."""

    mode, tp, attention_dp, ep, batch, speed, placement = _SEARCHED


def with_choices(rows: Rows) -> Rows:
    """Choose when packed and hold the choice, unless ``retune``. A frontier repeats its row."""
    rows[Internal.on_frontier] = wants_frontier(rows)
    is_pinned = [*(rows.blank(target) for target in Target), *(~rows.blank(c) for c in CHOSEN)]
    return rows.branch(np.all(is_pinned, axis=0), lambda pinned: pinned, _choose)


def _choose(rows: Rows) -> Rows:
    return rows.branch(rows[Choice.retune] == 1, _retuned, _held)


def _held(rows: Rows) -> Rows:
    rows = _searched(rows, PACKED)
    return rows.fill(_found(rows))


def _retuned(rows: Rows) -> Rows:
    """The choices go into ``filled_in``, so a fed-back row is again set against the best packed."""
    rows = rows.branch(rows[Internal.on_frontier] == 1, _at_own_speeds, lambda same: same)
    rows = _searched(rows, PACKED)
    gpus = rows[_Found.tp] * rows[_Found.attention_dp]
    rows[Internal.best_packed_rate] = rows[_Found.batch] * rows[_Found.speed] / gpus
    rows = _searched(rows, rows[Placement.placement])
    return fill_and_list(rows, _found(rows))


def _at_own_speeds(rows: Rows) -> Rows:
    """A row for each point of the placement's own frontier, with that speed as its target."""
    rows = _searched(rows, rows[Placement.placement])
    return rows.fill({MIN_SPEED: rows[_Found.speed]})


def _found(rows: Rows) -> dict[Column, Floats]:
    found = (_Found.tp, _Found.attention_dp, _Found.ep, _Found.batch)
    return {option: rows[column] for option, column in zip(CHOSEN, found, strict=True)}


def _searched(rows: Rows, placement: Labels | str) -> Rows:
    """The rows that have an answer under ``placement``, each once for every answer. The mode of
    the first search is held."""
    found = search(rows.trial().set({Placement.placement: placement}))
    answers = np.bincount(found.origin, minlength=rows.size)
    rows = rows.refuse(
        answers == 0,
        "no layout agrees with the given --tp, --attention-dp, --ep and --placement: a replica "
        "has tp x attention_dp GPUs, ep divides them, and a split adds up to their nodes",
    )
    rows = rows.take(np.repeat(np.arange(rows.size), answers[answers > 0]))
    rows.set({to: found[column] for to, column in zip(_Found, _SEARCHED, strict=True)})
    rows.set({column: found[column] for column in (*Cheapest, *_MISSES)})
    rows = _refuse_misfits(rows)
    is_fixed = np.all([rows.given(option) for option in MODE_AND_CHOSEN], axis=0)
    rows = rows.branch(
        is_fixed & rows.context.from_sheet, _note_misses, lambda r: _refuse_misses(_refuse_late(r))
    )
    return rows.fill({Choice.mode: rows[_Found.mode]})


def _refuse_misfits(rows: Rows) -> Rows:
    """A given batch that does not fit is still answered, with ``fits`` false."""
    misfit = rows.blank(Choice.batch) & (rows[Internal.shortfall_bytes] > 0)
    if not misfit.any():
        return rows
    nearest = rows.take(misfit)
    why = misfit_sentences(with_memory(nearest.set({**_found(nearest), Choice.batch: 1})))
    return rows.refuse(misfit, "{why}", why=why[np.maximum(np.cumsum(misfit) - 1, 0)])


def _note_misses(rows: Rows) -> Rows:
    """A stored replica met its targets narrowly, so any change may tip it: it is still answered."""
    rows.note(
        "A replica in the sheet misses its targets, so meets_targets is false. Empty its mode, "
        "tp, attention_dp, ep and batch to search again.",
        (rows[Internal.lateness] > 0) | too_slow(rows, rows[_Found.speed]),
    )
    return rows


def _refuse_late(rows: Rows) -> Rows:
    rows = rows.refuse(
        (rows[Internal.lateness] > 0)
        & (rows[Internal.quickest_p99_s] > rows[Target.max_ttft_p99_s]),
        "--max-ttft-p99-s {max_ttft_p99_s} is out of reach on {system}{placed}{within}: even with "
        "no queue the longest 1% of prompts take {quickest} s, so allow more than that, or give a "
        "lower --prefill-variation than {prefill_variation} if they are more alike{or_else}",
        quickest=np.ceil(rows[Internal.quickest_p99_s] * 1000) / 1000,
        **_limits(rows),
    )
    return rows.refuse(
        rows[Internal.lateness] > 0,
        "--max-ttft-s {max_ttft_s} is out of reach on {system}{placed}{within}: the quickest "
        "first token takes {quickest} s, so allow that much{or_else}",
        quickest=np.ceil(rows[Internal.quickest_mean_s] * 1000) / 1000,
        **_limits(rows),
    )


def _refuse_misses(rows: Rows) -> Rows:
    speed = rows[_Found.speed]
    digits = 10 ** np.maximum(2 - np.floor(np.log10(speed)), 0)
    return rows.refuse(
        too_slow(rows, speed),
        "--min-tokens-per-s-per-user {min_tokens_per_s_per_user} is out of reach on "
        "{system}{placed}{within}: the fastest is {fastest} tokens/s a user, so ask for at "
        "most that{or_else}",
        fastest=np.floor(speed * digits) / digits,
        **_limits(rows),
    )


def _limits(rows: Rows) -> dict[str, Labels]:
    """Words for what narrowed the search."""
    pinned = rows.given(Choice.batch) | rows.given(Choice.mode)
    pinned |= ~np.isnan(layout_of(rows)).all(axis=0)
    placement = rows[_Found.placement]
    return {
        "placed": placement.map(lambda name: f" under --placement {name}" * (name != PACKED)),
        "within": Labels(pinned, ("", " with the given layout, mode or batch")),
        "or_else": Labels(pinned, ("", ", or leave those out")),
    }
