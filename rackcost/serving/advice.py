"""The advice of ``serve``: which system to buy, and the tables that set systems side by side."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.context import Context
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats, distinct_rows, lowest_in_group
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.quantities import plain
from rackcost.network.placements import PACKED, Placement
from rackcost.output.pages import SHEET_LABEL, varying
from rackcost.serving import recommend
from rackcost.serving.calculator import CALCULATOR
from rackcost.serving.columns import (
    ALL_IN,
    MIN_SPEED,
    OPTIONS,
    RATE,
    SPEED,
    Choice,
    Demand,
    Latency,
    Memory,
    Traffic,
)
from rackcost.serving.first_token import has_load_target
from rackcost.serving.groups import (
    ALONG_A_CURVE,
    CURVE,
    as_given,
    group_numbers,
    has_several_systems,
    is_frontier,
    leading_placements,
    shown_placements,
)
from rackcost.serving.peak import peaks
from rackcost.serving.tables import BetterBuy, Comparison, Frontier, Peak, Verdict

_ROUND_STEPS = np.array([1, 2, 2.5, 5, 10])
_MOST_STEPS = 7


def _comparison(rows: Rows) -> Rows:
    lines = rows.context.once(_lines, rows).copy()
    lines[Verdict.systems_compared] = recommend.systems_compared(lines)
    work, systems = recommend.same_work(lines), lines[Hardware.system]
    wins, lowest_usd = lines[Verdict.recommended] == 1, np.full(lines.size, np.nan)
    lowest_usd[work[wins]] = lines[ALL_IN][wins]
    is_able = lines[Memory.fits] * lines[Latency.meets_targets] == 1
    extra = lines[ALL_IN] / lowest_usd[work] - 1
    lines[Verdict.extra_cost] = np.where(is_able & ~wins, extra, np.nan)
    against = _last_system(rows)
    group, is_last = group_numbers(lines, Hardware.system), systems.isin(against)
    rate, base = np.where(lines[Memory.fits] == 1, lines[RATE], np.nan), np.full(lines.size, np.nan)
    base[group[is_last]] = rate[is_last]
    lines[Verdict.throughput_ratio] = np.where(is_last, np.nan, rate / base[group])
    return lines.set({Verdict.against: against})


def _better_buy(rows: Rows) -> Rows:
    lines = leading_placements(rows.context.once(_lines, rows))
    buys = recommend.better_buys(lines)
    return buys.with_origin(lines.origin[buys.origin])


def _peak(rows: Rows) -> Rows:
    found = rows.context.once(_peaks, rows)
    rows.note("A peak needs two systems with the same inputs, and no --batch.", not found.size)
    return found


def _frontier(rows: Rows) -> Rows:
    curves = _described(rows.copy().set({CURVE: group_numbers(rows, *ALONG_A_CURVE)}))
    curves = curves.take(lowest_in_group(curves[CURVE].astype(np.intp)))
    free: dict[Column, Any] = dict.fromkeys((*ALONG_A_CURVE, Traffic.concurrency), np.nan)
    demand = Demand.requests_per_s  # a first-token target under load has no meaning without it
    free[demand] = np.where(has_load_target(curves), curves[demand], np.nan)
    return _reevaluate(curves, free | {Choice.retune: ~curves[Placement.placement].isin(PACKED)})


def _lines(context: Context, rows: Rows) -> Rows:
    """The rows; or for frontiers, their answers to a few round speeds and to that of the peak."""
    if not is_frontier(rows):
        return _described(rows)
    found = context.once(_peaks, rows)
    highest = found[MIN_SPEED][np.argsort(found[Verdict.throughput_ratio])[-1:]]
    points = _described(rows)
    frontiers = points.take(lowest_in_group(points.origin, -points[SPEED]))
    speeds = np.union1d(_round_speeds(frontiers[SPEED].max()), highest)
    row, step = np.divmod(np.arange(frontiers.size * len(speeds)), len(speeds))
    return recommend.advise(_reevaluate(frontiers.take(row), {MIN_SPEED: speeds[step]}))


def _peaks(context: Context, rows: Rows) -> Rows:
    free = _described(leading_placements(rows.take(~rows.given(Choice.batch))), *ALONG_A_CURVE)
    curves = free.take(lowest_in_group(group_numbers(free, *ALONG_A_CURVE)))
    return peaks(curves, _last_system(rows))


def _last_system(rows: Rows) -> str:
    """Of the rows that have another system beside them, if any do."""
    group, systems = group_numbers(rows, Hardware.system), rows[Hardware.system]
    has_peer = np.bincount(group[distinct_rows(group, systems.compact().codes)[0]])[group] > 1
    return str(systems.at(int(np.lexsort((rows.origin, has_peer))[-1])))


def _described(rows: Rows, *left_out: Column) -> Rows:
    """The rows that the tables cover, with the inputs that have no column there in words."""
    rows, own = shown_placements(rows), (Hardware.system, MIN_SPEED, Placement.placement, *left_out)
    keys = [option for option in varying(rows, OPTIONS) if option not in own]
    cells = zip(range(rows.size), *(as_given(rows, key).tolist() for key in keys), strict=True)
    words = (
        " ".join(f"{k.name}={plain(v)}" for k, v in zip(keys, row, strict=True) if v == v != "")
        for _, *row in cells
    )
    return rows.set({Verdict.scenario: Labels.of(words)})


def _reevaluate(rows: Rows, changes: Mapping[Column, Any]) -> Rows:
    """The answers to what the user gave, with ``changes``. A row that is refused has none."""
    given: dict[Column, Any] = {o: as_given(rows, o) for o in OPTIONS if rows.given(o).any()}
    asked = rows.only([SHEET_LABEL, Verdict.scenario, CURVE]).set({**given, **changes})
    answers = asked.trial().attempt(CALCULATOR.evaluate).with_blanks(CALCULATOR.answers)
    return answers.with_origin(rows.origin[answers.origin])


def _sweeps_systems(rows: Rows) -> bool:
    return Hardware.system.name in rows.context.swept


def _round_speeds(fastest: float) -> Floats:
    """Even steps up to ``fastest``, after one speed that is nearly no limit.

    >>> _round_speeds(318).tolist()
    [10.0, 50.0, 100.0, 150.0, 200.0, 250.0, 300.0]
    """
    least = fastest / _MOST_STEPS
    steps = _ROUND_STEPS * 10 ** np.floor(np.log10(least))
    step = steps[steps >= least][0]
    return np.asarray(np.round(step * np.r_[0.2, 1 : fastest // step + 1], 12))


_TABLES = (
    SecondTable(
        "comparison",
        "The systems side by side. A frontier is answered at a few round speeds.",
        Comparison,
        _comparison,
        in_workbook=has_several_systems,
    ),
    SecondTable(
        "better-buy", "Replicas that cost less all-in than the chosen ones.", BetterBuy, _better_buy
    ),
    SecondTable(
        "peak",
        "Each system's largest lead in tokens a GPU over the last, and the speed that gives it.",
        Peak,
        _peak,
        in_workbook=lambda rows: has_several_systems(rows) and is_frontier(rows),
    ),
    SecondTable(
        "frontier",
        "The frontier that each scenario has without its speed and batch.",
        Frontier,
        _frontier,
        in_workbook=lambda rows: False,
    ),
)
ADVICE = Advice(
    (Verdict.recommended,),
    recommend.advise,
    _TABLES,
    compares=_sweeps_systems,
    revises=lambda rows: _sweeps_systems(rows) and Choice.batch.name not in rows.context.typed,
)
