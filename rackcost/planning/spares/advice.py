"""What ``spares`` concludes: the racks that waves of failures take, and the other choices."""

import numpy as np

from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import Bools, Floats, Numbers, or_else, take
from rackcost.formulas.fleet import p_enough_slices, racks_needed
from rackcost.inputs.columns import Column
from rackcost.planning.columns import Assumed
from rackcost.planning.spares.calculator import CALCULATOR, MANY_GROUPS, job_gpus
from rackcost.planning.spares.columns import OPTIONS
from rackcost.reliability.cases import one_row_a_case
from rackcost.reliability.columns import FIELD_CORRELATION, Rates
from rackcost.reliability.rates import what_if_each
from rackcost.reliability.spares.columns import (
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
    owned = np.where(cases.given(Fleet.racks), cases[Fleet.racks], np.nan)
    slices = _changed(cases, {Fleet.slice: np.nan, Fleet.racks: owned})
    best = slices.take(slices[Capacity.recommended] == 1)
    job_nodes = or_else(np.ceil(job_gpus(slices) / slices[Hardware.gpus_per_node]), 0.0)
    legal = (
        slices[Fleet.slice] * slices[Hardware.gpus_per_node] % slices[Assumed.assumed_group_gpus]
        == 0
    )
    bought = slices.take(
        legal & (job_nodes % slices[Fleet.slice] == 0) & ~slices.blank(Fleet.need_gpus)
    )
    whole = slices.take(slices[Fleet.slice] == slices[Hardware.nodes_per_domain])
    fewest = _least(bought, bought[Capacity.racks_needed])
    choices = {"recommended": best, "fewest racks": fewest, "whole racks": whole}
    return _named(choices | _other_purchases(cases.copy().set({Fleet.racks: owned})))


def _other_purchases(cases: Rows) -> dict[str, Rows]:
    """The best slice if failures come in waves, and for a model's job that divides better."""
    need, group = cases[Fleet.need_gpus], cases[Spares.group_gpus]
    calm = ~np.isnan(need) & (cases[Rates.correlation] == 0)
    odd = (need % group > 0) & (need >= MANY_GROUPS * group) & ~cases.blank(MODEL)
    step = np.maximum(group, 2 ** np.floor(np.log2(need / MANY_GROUPS)))
    changes: dict[str, tuple[Bools, dict[Column, Numbers]]] = {
        "failures in waves": (calm, {Rates.correlation: FIELD_CORRELATION}),
        "rounder size": (odd, {Fleet.need_gpus: (np.ceil(need / step) * step)[odd]}),
    }
    found = {
        name: _changed(cases.take(where), {Fleet.slice: np.nan} | change)
        for name, (where, change) in changes.items()
        if where.any()
    }
    return {name: rows.take(rows.get(Capacity.recommended) == 1) for name, rows in found.items()}


def _changed(cases: Rows, changes: dict[Column, Numbers]) -> Rows:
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
