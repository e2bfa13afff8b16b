"""Filling in mode, layout and batch, and refusing the rows that nothing can satisfy."""

from __future__ import annotations

import numpy as np

from rackcost.engine.filled import fill_and_list
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats
from rackcost.inputs.labels import Labels
from rackcost.network.placements import PACKED
from rackcost.serving.layouts import misfit_sentences
from rackcost.serving.operating_point import too_late, too_slow
from rackcost.serving.replica import layout_of, usable_bytes
from rackcost.serving.search import BEST_BUY, CHOSEN, search, wants_frontier

_FOUND = "found:"  # prefix of the hidden columns that hold a search's answer


def with_choices(rows: Rows) -> Rows:
    """Choose when packed and hold the choice, unless ``retune``. A frontier repeats its row."""
    is_settled = rows.blank("min_tokens_per_s_per_user") & rows.blank("max_ttft_s")
    for name in CHOSEN:
        is_settled &= ~rows.blank(name)
    return rows.branch(is_settled, lambda settled: settled, _choose)


def _choose(rows: Rows) -> Rows:
    rows.set(frontier=wants_frontier(rows))
    return rows.branch(rows["retune"] == 1, _retuned, _held)


def _held(rows: Rows) -> Rows:
    rows = _when_packed(rows)
    return rows.fill(**_found(rows))


def _retuned(rows: Rows) -> Rows:
    """The choices go into ``filled_in``, so a fed-back row is again set against the best packed."""
    rows = _when_packed(rows.branch(rows["frontier"] == 1, _at_own_speeds, lambda same: same))
    best = _found(rows)
    rate = best["batch"] * rows[_FOUND + "tokens_per_s_per_user"]
    rows.set(best_packed_rate=rate / (best["tp"] * best["attention_dp"]))
    rows = _searched(rows, rows.labels("placement"))
    return fill_and_list(rows, **_found(rows))


def _at_own_speeds(rows: Rows) -> Rows:
    """A row for each point of the placement's own frontier, with that speed as its target."""
    rows = _searched(rows, rows.labels("placement"))
    speed = rows[_FOUND + "tokens_per_s_per_user"]
    return rows.fill(mode=rows.labels(_FOUND + "mode"), min_tokens_per_s_per_user=speed)


def _when_packed(rows: Rows) -> Rows:
    rows = _searched(rows, Labels.repeat(PACKED, rows.size))
    return rows.fill(mode=rows.labels(_FOUND + "mode"))


def _found(rows: Rows) -> dict[str, Floats]:
    return {name: rows[_FOUND + name] for name in CHOSEN}


def _searched(rows: Rows, placement: Labels) -> Rows:
    """The rows that have an answer under ``placement``, each once for every answer."""
    found = search(rows.trial().set(placement=placement))
    answers = np.bincount(found.origin, minlength=rows.size)
    rows = rows.refuse(
        answers == 0,
        "no layout agrees with the given --tp, --attention-dp, --ep and --placement: a replica "
        "has tp x attention_dp GPUs, ep divides them, and a split adds up to their nodes",
    )
    rows = rows.take(np.repeat(np.arange(rows.size), answers[answers > 0]))
    kept = (*CHOSEN, "mode", "memory_bytes", "tokens_per_s_per_user", "ttft_s")
    rows.set(**{_FOUND + name: found.columns[name] for name in kept})
    rows.set(**{name: found.columns[name] for name in found.columns if name.startswith(BEST_BUY)})
    return _refuse_misses(_refuse_misfits(rows.set(searched_under=found.labels("placement"))))


def _refuse_misfits(rows: Rows) -> Rows:
    """A given batch that does not fit is still answered, with ``fits`` false."""
    misfit = rows.blank("batch") & (rows[_FOUND + "memory_bytes"] > usable_bytes(rows))
    if not misfit.any():
        return rows
    nearest = rows.take(misfit)
    nearest.set(**_found(nearest), memory_bytes=nearest[_FOUND + "memory_bytes"]).set(batch=1)
    why = misfit_sentences(nearest)
    return rows.refuse(misfit, "{why}", why=why[np.maximum(np.cumsum(misfit) - 1, 0)])


def _refuse_misses(rows: Rows) -> Rows:
    pinned = rows.given("batch") | rows.given("mode") | ~np.isnan(layout_of(rows)).all(axis=0)
    rows.set(
        placed=rows.labels("searched_under").map(
            lambda label: "" if label == PACKED else f" under --placement {label}"
        ),
        within=Labels(pinned, ("", " with the given layout, mode or batch")),
        or_else=Labels(pinned, ("", ", or leave those out")),
    )
    rows = rows.refuse(
        too_late(rows, rows[_FOUND + "ttft_s"]),
        "--max-ttft-s {max_ttft_s} is out of reach on {system}{placed}{within}: the quickest "
        "first token takes {quickest} s, so allow that much{or_else}",
        quickest=np.ceil(rows[_FOUND + "ttft_s"] * 1000) / 1000,
    )
    speed = rows[_FOUND + "tokens_per_s_per_user"]
    digits = 10 ** np.maximum(2 - np.floor(np.log10(speed)), 0)
    return rows.refuse(
        too_slow(rows, speed),
        "--min-tokens-per-s-per-user {min_tokens_per_s_per_user} is out of reach on "
        "{system}{placed}{within}: the fastest is {fastest} tokens/s a user, so ask for at "
        "most that{or_else}",
        fastest=np.floor(speed * digits) / digits,
    )
