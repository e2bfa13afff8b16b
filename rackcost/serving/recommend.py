"""What to buy: each system's cheapest replica, and the cheapest system."""

from __future__ import annotations

import numpy as np

from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows
from rackcost.inputs.columns import Column
from rackcost.network.placements import Placement
from rackcost.serving.answers import with_answers
from rackcost.serving.columns import (
    ALL_IN,
    CHOSEN,
    DISAGGREGATED,
    MIN_SPEED,
    OPTIONS,
    SPEED,
    Cheapest,
    Choice,
    Internal,
    Latency,
    Memory,
)
from rackcost.serving.groups import WORK, group_numbers, has_several_systems
from rackcost.serving.search import pareto
from rackcost.serving.tables import Verdict

_NOTICEABLE_SAVING = 0.005


def advise(rows: Rows) -> Rows:
    """Set ``recommended``. Where systems compete, the winner's row is its cheapest replica."""
    if has_several_systems(rows):
        rows = _with_winning_buys(rows)
        wins = _wins(rows, rows[ALL_IN])
    else:
        wins = _is_able(rows)
    return rows.set({Verdict.recommended: np.where(rows.blank(ALL_IN), np.nan, wins)})


def better_buys(rows: Rows) -> Rows:
    """Without a demand a row has the most tokens a GPU, and another replica may cost less once
    the GPUs left over are paid for. Those replicas, with row numbers of ``rows`` as origins."""
    mode, *degrees = (rows.get(column) for column in Cheapest)
    differs = mode.isin(DISAGGREGATED) != rows[Choice.mode].isin(DISAGGREGATED)
    differs |= np.not_equal(degrees, [rows[option] for option in CHOSEN]).any(axis=0)
    was_searched = ~mode.isin("") & (rows[Internal.on_frontier] == 0) & (rows[Memory.fits] == 1)
    others = _as_cheapest(rows.trial().take(was_searched & differs))
    if not others.size:
        return others
    saves = others[ALL_IN] < rows[ALL_IN][others.origin] * (1 - _NOTICEABLE_SAVING)
    return others.take(saves & (others[Latency.meets_targets] == 1))


def systems_compared(rows: Rows) -> Ints:
    """How many systems have a price for each row's work."""
    work, priced = same_work(rows), np.flatnonzero(~rows.blank(ALL_IN))
    offers = priced[distinct_rows(work[priced], rows[Hardware.system].compact().codes[priced])[0]]
    return np.bincount(work[offers], minlength=rows.size)[work]


def _with_winning_buys(rows: Rows) -> Rows:
    """A layout is held across placements, so a winner's other placements change with it."""
    buys = better_buys(rows)
    if not buys.size:
        return rows
    lowest_usd = rows[ALL_IN].copy()
    lowest_usd[buys.origin] = buys[ALL_IN]
    changes = _wins(rows, lowest_usd) & (lowest_usd < rows[ALL_IN]) & (systems_compared(rows) > 1)
    scenario = group_numbers(rows, Placement.placement)
    changes |= np.isin(scenario, scenario[changes]) & (rows[Choice.retune] == 0)
    both = rows.trial().branch(changes, _as_cheapest, lambda same: same)
    return Rows(rows.context, rows.origin, both.columns)


def _as_cheapest(rows: Rows) -> Rows:
    if not rows.size:
        return rows
    mode, *found = (rows[column] for column in Cheapest)
    degrees: dict[Column, Floats] = dict(zip(CHOSEN, found, strict=True))
    relisted = fill_and_list(forget_filled(rows, *CHOSEN), degrees)  # those of --retune
    return relisted.set({Choice.mode: mode, **degrees}).attempt(with_answers)


def _is_able(rows: Rows) -> Bools:
    return np.asarray(~rows.blank(ALL_IN) & (rows[Memory.fits] * rows[Latency.meets_targets] == 1))


def _wins(rows: Rows, usd: Floats) -> Bools:
    """The cheapest rows of each comparison. A point of a frontier has no target speed, so only
    another system's points that are at least as fast can beat it."""
    able, systems, work = _is_able(rows), rows[Hardware.system].compact(), same_work(rows)
    on_frontier, lowest = rows[Internal.on_frontier] == 1, np.full(rows.size, np.inf)
    np.minimum.at(lowest, work[able & ~on_frontier], usd[able & ~on_frontier])
    wins = able & ((usd <= lowest[work]) | (systems_compared(rows) == 1))
    points = np.flatnonzero(able & on_frontier)
    keys = work[points], rows[SPEED][points], -usd[points]
    for code in np.unique(systems.codes[points]):
        own = np.flatnonzero(systems.codes[points] == code)
        wins[points[own]] = np.isin(own, pareto(*keys, harmless=own))
    return np.asarray(wins)


def same_work(rows: Rows) -> Ints:
    """A number for each comparison. Every value of a flag has its own. In a sheet, a system may
    bring its own engine, layout, price and failure rates, and with a target speed its batch."""
    own = (o for o in OPTIONS if o not in WORK and o.name not in rows.context.typed)
    group = group_numbers(rows, Hardware.system, *own)
    sets_speed = rows.given(Choice.batch) & ~rows.given(MIN_SPEED)
    return distinct_rows(group, np.where(sets_speed, rows[Choice.batch], 0))[1]
