"""For ``cost``: the segment to ask for, and the change that shrinks the largest avoidable part."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.rows import Rows, join
from rackcost.inputs.labels import Labels
from rackcost.output.cases import case_names
from rackcost.planning.columns import (
    OPTIONS,
    PARTS,
    Assumed,
    Cost,
    Remedy,
)
from rackcost.planning.conditions import conditions_table, note_a_better_layout
from rackcost.planning.ledger import with_ledger
from rackcost.planning.pricing import reevaluate
from rackcost.planning.segments import with_advice
from rackcost.reliability.checkpoint.columns import Goodput, GoodputTerms, Losses, Saves
from rackcost.reliability.columns import Rates
from rackcost.reliability.rates import with_repairs
from rackcost.reliability.spares.columns import Spares, has_pool
from rackcost.training.columns import Advised

_WORTH_SAYING = 0.9  # a change must take at least a tenth off its part
_ROWS_AT_ONCE = 8_192


def _remedies(rows: Rows) -> Rows:
    rows[Remedy.scenario] = rows.origin + 1
    rows[Remedy.case] = Labels.of(case_names(rows, OPTIONS))
    found = []
    for part, remedy in _REMEDIES.items():
        net = 1 - rows[Spares.backfill] if part == "idle" else 1
        rows[Remedy.avoidable_usd_per_day] = rows[PARTS[part].usd_per_day] * net
        index = np.flatnonzero(rows[Cost.largest_avoidable].isin(part))
        for start in range(0, len(index), _ROWS_AT_ONCE):
            found.append(remedy(rows.take(index[start : start + _ROWS_AT_ONCE])).only(Remedy))
    return join(found).with_blanks(Remedy)


def _ledger(rows: Rows, changes: Mapping[Any, Any]) -> Rows:
    """The step is already known, so a what-if goes through the ledger alone."""
    return reevaluate(rows, lambda changed: with_ledger(with_repairs(changed)), changes)


def _priced(rows: Rows, remedy: str, affects: str, changes: Mapping[Any, Any]) -> Rows:
    """The parts that a remedy affects, before and after. Its first change gives new_value."""
    after, parts = _ledger(rows, changes), [PARTS[name] for name in affects.split()]
    rows[Remedy.new_value] = next(iter(changes.values()))
    rows[Remedy.before_usd_per_day] = sum(rows[part.usd_per_day] for part in parts)
    rows[Remedy.after_usd_per_day] = sum(after[part.usd_per_day] for part in parts)
    rows[Remedy.before_fraction_paid] = sum(rows[part.fraction] for part in parts)
    rows[Remedy.after_fraction_paid] = sum(after[part.fraction] for part in parts)
    return rows.set({Remedy.remedy: remedy, Remedy.affects: affects})


def _by_request(rows: Rows, otherwise: Labels | str) -> Rows:
    """The advice on segments, if there is any."""
    saves = rows[Advised.advice_saves_fraction] > 0
    rows[Remedy.new_value] = np.where(saves, rows[Advised.advised_slice], np.nan)
    rows[Remedy.remedy] = otherwise
    return rows.set({Remedy.remedy: rows[Remedy.remedy].where(saves, "change_slice")})


def _speed_up(rows: Rows) -> Rows:
    cause = np.select([has_pool(rows), rows[Assumed.already_packed] == 1], [0, 1], 2)
    return _by_request(rows, Labels(cause, ("pack", "profile", "accept")))


def _save_better(rows: Rows) -> Rows:
    def at_best(rows: Rows) -> Rows:
        changes = {Saves.interval_s: rows[Goodput.best_interval_s]}
        return _priced(rows, "best_interval", "checkpoint rework", changes)

    def faster(rows: Rows) -> Rows:
        changes = {
            Saves.checkpoint_s: rows[Saves.checkpoint_s] / 2,
            Saves.async_stall_s: rows[GoodputTerms.stall_s] / 2,
            Saves.storage_gb_s: np.nan,
            Saves.interval_s: np.nan,
        }
        return _priced(rows, "faster_saves", "checkpoint rework", changes)

    both = (rows, _ledger(rows, {Saves.interval_s: np.nan}))
    now, best = (case[Losses.checkpoint_share] + case[Losses.rework_share] for case in both)
    return rows.branch(best < _WORTH_SAYING * now, at_best, faster)


def _restart_sooner(rows: Rows) -> Rows:
    def sooner(rows: Rows) -> Rows:
        return rows.branch(
            rows[Saves.wait_s] > rows[Saves.restart_s] / 2,
            lambda some: _priced(some, "hot_spare", "restart", {Saves.wait_s: 0.0}),
            lambda some: _priced(
                some, "faster_restarts", "restart", {Saves.restart_s: some[Saves.restart_s] / 2}
            ),
        )

    waits = 1 - rows[Cost.running_share] > rows[Losses.restart_share]
    return rows.branch(waits, lambda some: some.set({Remedy.remedy: "resize_job"}), sooner)


def _repair_sooner(rows: Rows) -> Rows:
    changes = {days: rows[days] / 2 for days in (Rates.repair_days, Rates.rack_repair_days)}
    return _priced(rows, "faster_repairs", "down", changes)


_REMEDIES = {
    "placement_tax": _speed_up,
    "checkpoint": _save_better,
    "rework": _save_better,
    "restart": _restart_sooner,
    "idle": lambda rows: _by_request(rows, "backfill"),
    "down": _repair_sooner,
}
_HELP = "For each scenario, the change that shrinks its largest avoidable part."
ADVICE = Advice(
    (*Advised, *Assumed),
    with_advice,
    (SecondTable("remedies", _HELP, Remedy, _remedies), conditions_table()),
    remark=note_a_better_layout,
)
