"""What to buy: each system's cheapest replica, and the cheapest system."""

from __future__ import annotations

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats, Ints, distinct_rows
from rackcost.serving.answers import with_answers
from rackcost.serving.columns import (
    ALL_IN,
    CHOSEN,
    DISAGGREGATED,
    MIN_SPEED,
    MODE_AND_CHOSEN,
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


def better_buys(rows: Rows) -> Rows:
    """Without a demand a row has the most tokens a GPU, and another replica may cost less once
    the GPUs left over are paid for. Those replicas, with row numbers of ``rows`` as origins."""
    mode, *degrees = (rows.get(column) for column in Cheapest)
    differs = mode.isin(DISAGGREGATED) != rows[Choice.mode].isin(DISAGGREGATED)
    differs |= np.not_equal(degrees, [rows[option] for option in CHOSEN]).any(axis=0)
    was_searched = ~mode.isin("") & (rows[Internal.on_frontier] == 0) & (rows[Memory.fits] == 1)
    others = rows.trial().take(was_searched & differs)
    if not others.size:
        return others
    others.set({to: others[column] for to, column in zip(MODE_AND_CHOSEN, Cheapest, strict=True)})
    others = others.attempt(with_answers)
    saves = others[ALL_IN] < rows[ALL_IN][others.origin] * (1 - _NOTICEABLE_SAVING)
    return others.take(saves & (others[Latency.meets_targets] == 1))


def advise(rows: Rows) -> Rows:
    return with_recommendation(
        rows, lowest_all_in(rows) if has_several_systems(rows) else rows[ALL_IN]
    )


def with_recommendation(rows: Rows, lowest_usd: Floats) -> Rows:
    """A point of a frontier has no target speed, so only points at least as fast can beat it."""
    priced, systems = ~rows.blank(ALL_IN), rows[Hardware.system].compact()
    wins = priced & (rows[Memory.fits] == 1) & (rows[Latency.meets_targets] == 1)
    if len(systems.values) > 1:
        able = np.flatnonzero(wins)
        speed = np.where(rows[Internal.on_frontier] == 1, rows[SPEED], 0)
        keys = same_work(rows)[able], speed[able], -lowest_usd[able]
        for code in range(len(systems.values)):
            own = np.flatnonzero(systems.codes[able] == code)
            wins[able[own]] = np.isin(own, pareto(*keys, harmless=own))
    return rows.set({Verdict.recommended: np.where(priced, wins, np.nan)})


def lowest_all_in(rows: Rows) -> Floats:
    lowest, buys = rows[ALL_IN].copy(), better_buys(rows)
    lowest[buys.origin] = buys[ALL_IN]
    return lowest


def same_work(rows: Rows) -> Ints:
    """A number for each comparison. Every value of a flag has its own. In a sheet, a system may
    bring its own engine, layout, price and failure rates, and with a target speed its batch."""
    own = (o for o in OPTIONS if o not in WORK and o.name not in rows.context.typed)
    group = group_numbers(rows, Hardware.system, *own)
    sets_speed = rows.given(Choice.batch) & ~rows.given(MIN_SPEED)
    return distinct_rows(group, np.where(sets_speed, rows[Choice.batch], 0))[1]
