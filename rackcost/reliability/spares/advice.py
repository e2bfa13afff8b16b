"""What ``spares`` concludes: the racks that waves of failures take, and the other choices."""

import numpy as np

from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import Floats, or_else, take
from rackcost.formulas.fleet import p_enough_slices, racks_needed
from rackcost.inputs.columns import Column
from rackcost.reliability.cases import one_row_a_case
from rackcost.reliability.columns import FIELD_CORRELATION, Rates
from rackcost.reliability.rates import what_if_each
from rackcost.reliability.spares.calculator import CALCULATOR
from rackcost.reliability.spares.columns import (
    OPTIONS,
    Advised,
    Alternatives,
    Capacity,
    Fleet,
    Sizing,
    Spares,
    has_pool,
)
from rackcost.reliability.spares.racks import rack_of

_LARGEST_POOL_IN_WAVES = 200_000  # nodes; a table of larger ones would take minutes
_SMALL_GROUP_GPUS = 8.0  # tensor parallelism in a dense model


def _advise(rows: Rows) -> Rows:
    if rows.blank(Fleet.need_gpus).all():
        return rows
    return rows.branch(rows.blank(Fleet.need_gpus), lambda owned: owned, _with_waves)


def _with_waves(rows: Rows) -> Rows:
    """With a correlation, racks_needed is already the count in waves."""
    needed, calm = rows[Capacity.racks_needed], rows[Rates.correlation] == 0
    rack = rack_of(rows)._replace(
        correlation=np.where(calm, FIELD_CORRELATION, rows[Rates.correlation])
    )
    slices = or_else(rows.get(Sizing.slices_needed), rows.get(Sizing.working_nodes))
    in_waves = needed.copy()
    if calm.any():
        availability = rows[Spares.availability][calm]
        in_waves[calm] = racks_needed(take(rack, calm), slices[calm], availability)
    rows[Advised.racks_needed_in_waves] = in_waves
    rows[Advised.wave_correlation] = rack.correlation
    rows[Advised.availability_in_waves] = p_enough_slices(rack, needed, slices)
    rows[Advised.surplus_racks] = rows[Fleet.racks] - needed
    return rows


def _alternatives(rows: Rows) -> Rows:
    cases = one_row_a_case(rows, (option for option in OPTIONS if option != Fleet.slice))
    table = cases.branch(has_pool(cases), _for_pools, _for_racks)
    return table.with_blanks(Alternatives)


def _for_pools(cases: Rows) -> Rows:
    cases = cases.set(
        {Fleet.racks: np.where(cases.blank(Fleet.need_gpus), cases[Fleet.racks], np.nan)}
    )
    calm = (cases[Rates.correlation] == 0) & (cases[Sizing.working_nodes] <= _LARGEST_POOL_IN_WAVES)
    waves = _changed(cases.take(calm), {Rates.correlation: FIELD_CORRELATION})
    return _named({"recommended": _changed(cases, {}), "failures in waves": waves})


def _for_racks(cases: Rows) -> Rows:
    """It weighs every slice, also those that were not asked for."""
    slices = _changed(cases, {Fleet.slice: np.nan})
    legal = slices.take(slices[Capacity.holds_groups] == 1)
    best = slices.take(slices[Capacity.recommended] == 1)
    bought = legal.take(~legal.blank(Fleet.need_gpus))
    small = _changed(
        best.take(best[Spares.group_gpus] > _SMALL_GROUP_GPUS),
        {Fleet.slice: np.nan, Spares.group_gpus: _SMALL_GROUP_GPUS},
    )
    to_beat = best[Capacity.usable_fraction][np.searchsorted(best.origin, small.origin)]
    is_better = (small[Capacity.recommended] == 1) & (small[Capacity.usable_fraction] > to_beat)
    return _named(
        {
            "recommended": best,
            "most usable": _least(legal, -legal[Capacity.usable_fraction]),
            "fewest racks": _least(bought, bought[Capacity.racks_needed]),
            "whole racks": slices.take(slices[Fleet.slice] == slices[Hardware.nodes_per_domain]),
            "smaller groups": small.take(is_better),
        }
    )


def _changed(cases: Rows, changes: dict[Column, float]) -> Rows:
    """The cases answered again, under their own origins."""
    again = what_if_each(CALCULATOR, cases, changes) if cases.size else cases
    return again.with_origin(cases.origin[again.origin])


def _least(rows: Rows, key: Floats) -> Rows:
    """For each case, the first row with the least ``key``."""
    order = np.lexsort((key, rows.origin))
    return rows.take(order[np.unique(rows.origin[order], return_index=True)[1]])


def _named(choices: dict[str, Rows]) -> Rows:
    return join([rows.set({Alternatives.alternative: name}) for name, rows in choices.items()])


_ALTERNATIVES = SecondTable(
    "alternatives",
    "The recommended choice beside the others that the page weighs.",
    Alternatives,
    _alternatives,
    in_workbook=lambda rows: False,  # the answers already set every slice side by side
)
ADVICE = Advice(tuple(Advised), _advise, (_ALTERNATIVES,))
