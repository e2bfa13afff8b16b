"""How far each input must move, alone, before another choice wins."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import Floats, Ints, lowest_in_group, or_else, ragged_range, take
from rackcost.formulas.ownership import Owning, monthly_costs
from rackcost.inputs.labels import Labels
from rackcost.planning.fleet.columns import BUY, RENT, Sensitivity, Terms, Verdict
from rackcost.planning.fleet.costs import Renting, owning_of, renting_of
from rackcost.planning.fleet.verdicts import PRICE_ERROR

_HALVINGS = 30
_WAYS = 3  # to have a system: buy, rent, or rent at the other offer
_PRICE, _SPEED = "price", "speed"
_FIELDS = {_PRICE: "usd_per_gpu_hour"}
_FACTORS_SEARCHED = (0.05, 20.0)


class _Input(NamedTuple):
    name: str
    likely: tuple[float, float]
    searched: tuple[float, float] = _FACTORS_SEARCHED
    of_one_system: bool = False  # then both ranges are factors on its value


# Where the likely ranges come from, all second-hand:
# - capital: a large GPU cloud paid 35% more than hyperscalers for H200;
# - life and cost of capital: CoreWeave, Epoch, Lenovo, Nebius; SemiAnalysis's debt and equity;
# - PUE, electricity, colocation and support: Lenovo, Epoch and CBRE;
# - utilization and residual value: the trade press, which is weak evidence;
# - rent, its decline, and power are judgements.
_INPUTS = (
    _Input("capex_usd_per_gpu", (1 - PRICE_ERROR, 1.35), of_one_system=True),
    _Input(_PRICE, (1 - PRICE_ERROR, 1 + PRICE_ERROR), of_one_system=True),
    _Input(_SPEED, (np.nan, np.nan), of_one_system=True),
    _Input("kw_per_gpu", (1 - PRICE_ERROR, 1 + PRICE_ERROR), (0.5, 2), of_one_system=True),
    _Input("utilization", (0.7, 1), (0.001, 1)),
    _Input("years", (3, 7), (0.25, 15)),
    _Input("rent_decline", (0, 0.2), (0, 0.9)),
    _Input("cost_of_capital", (0.07, 0.2), (0, 0.6)),
    _Input("residual_value", (0, 0.4), (0, 0.99)),
    _Input("usd_per_kwh", (0.04, 0.12), (0, 0.5)),
    _Input("pue", (1.1, 1.6), (1, 2.5)),
    _Input("colocation_usd_per_kw_month", (120, 220), (0, 600)),
    _Input("support_usd_per_gpu_month", (20, 500), (0, 1500)),
)


def sensitivity(rows: Rows) -> Rows:
    """For each comparison, a line an input: those that reverse the advice soonest come first."""
    rows = rows.take(np.lexsort((rows[Verdict.rank], rows[Verdict.comparison])))
    rank = or_else(rows[Verdict.rank], 1)
    parts = [_lines(rows, np.flatnonzero(rank <= 1 + each.of_one_system), each) for each in _INPUTS]
    lines = join(parts, by_origin=False)
    lines = lines.take(~lines.blank(Sensitivity.low))
    value, low, high = (lines[c] for c in (Sensitivity.value, Sensitivity.low, Sensitivity.high))
    # In widths of the likely range on that side.
    distance = np.fmin(
        (value - lines[Sensitivity.break_even_below]) / (value - low),
        (lines[Sensitivity.break_even_above] - value) / (high - value),
    )
    lines[Sensitivity.reverses_in_range] = distance <= 1
    return lines.take(np.lexsort((distance, lines[Verdict.comparison])))


class _Trials:
    """For each subject, its whole comparison, with one input free to move."""

    def __init__(self, rows: Rows, subjects: Ints, moved: _Input) -> None:
        group = rows[Verdict.comparison]
        start = np.searchsorted(group, group[subjects])
        self.trial, place = ragged_range(np.searchsorted(group, group[subjects], "right") - start)
        self.row = start[self.trial] + place
        self.moves = (self.row == subjects[self.trial]) | (not moved.of_one_system)
        self.field = _FIELDS.get(moved.name, moved.name)
        self.tokens = or_else(rows.get(Terms.tokens_per_gpu_hour), 1)[self.row]
        own, rent = take(owning_of(rows), self.row), take(renting_of(rows), self.row)
        self.terms = own._asdict() | rent._asdict() | {_SPEED: np.ones(len(self.row))}
        self.value: Floats = self.terms[self.field][self.row == subjects[self.trial]]
        self.advice = self.winners(self.value)

    def costs(self, values: Floats) -> Floats:
        """Of useful work, for each way to have each system. A rival with a value of its own
        moves by as much as the subject."""
        now, change = self.terms[self.field], np.nan_to_num(values - self.value)[self.trial]
        moved = np.maximum(now + change * self.moves, np.fmin(now, values[self.trial]))
        terms = self.terms | {self.field: moved}
        own = Owning(*(terms[name] for name in Owning._fields))
        rent = Renting(*(terms[name] for name in Renting._fields))
        ways = [
            monthly_costs(own).usd_per_gpu_hour,
            *(offer.level_usd_per_gpu_hour(own) for offer in (rent, rent.other_offer())),
        ]
        return np.ravel(np.array(ways) / (self.tokens * terms[_SPEED] * rent.utilization), "F")

    def winners(self, values: Floats) -> Ints:
        return lowest_in_group(np.repeat(self.trial, _WAYS), or_else(self.costs(values), np.inf))

    def break_even(self, limit: Floats) -> tuple[Floats, Ints]:
        """The value nearest to today's, on the way to ``limit``, at which another choice wins."""
        holds, fails = self.value, limit
        reverses = self.winners(limit) != self.advice
        for _ in range(_HALVINGS if reverses.any() else 0):
            middle = (holds + fails) / 2
            same = self.winners(middle) == self.advice
            holds, fails = np.where(same, middle, holds), np.where(same, fails, middle)
        return np.where(reverses, fails, np.nan), self.winners(fails)


def _lines(rows: Rows, subjects: Ints, moved: _Input) -> Rows:
    trials, lines = _Trials(rows, subjects, moved), rows.take(subjects)
    value = trials.value
    scale = value if moved.of_one_system else np.ones(lines.size)
    likely = [end * scale for end in moved.likely]
    if moved.name == _SPEED:
        likely = [lines.get(Terms.slow_factor), lines.get(Terms.fast_factor)]
    elif not moved.of_one_system:  # a value outside the usual range is the user's own knowledge
        is_unusual = (value > 0) & (value < likely[0]) | (value > likely[1])
        near = np.clip([value * (1 - PRICE_ERROR), value * (1 + PRICE_ERROR)], *moved.searched)
        likely = [np.where(is_unusual, *ends) for ends in zip(near, likely, strict=True)]
    low, high = np.minimum(likely[0], value), np.maximum(likely[1], value)
    now, at_low, at_high = (trials.costs(each)[trials.advice] for each in (value, low, high))
    below, winner_below = trials.break_even(np.minimum(moved.searched[0] * scale, low))
    above, winner_above = trials.break_even(np.maximum(moved.searched[1] * scale, high))

    def named(choices: Ints) -> Labels:
        chosen, way = rows.take(trials.row[choices // _WAYS]), choices % _WAYS
        names = chosen.sentences("{way} {rival}", way=Labels(way > 0, (BUY, RENT)))
        return names.where(way == _WAYS - 1, chosen.sentences("rent {rival} at {other_price}"))

    return lines.only([Verdict.comparison]).set(
        {
            Sensitivity.case: rows[Terms.case][trials.row[trials.advice // _WAYS]],
            Sensitivity.advice: named(trials.advice),
            Sensitivity.input: moved.name,
            Sensitivity.input_of: lines[Terms.rival] if moved.of_one_system else "",
            Sensitivity.value: value,
            Sensitivity.low: low,
            Sensitivity.high: high,
            Sensitivity.change_at_low: at_low / now - 1,
            Sensitivity.change_at_high: at_high / now - 1,
            Sensitivity.break_even_below: below,
            Sensitivity.winner_below: named(winner_below).where(np.isnan(below), ""),
            Sensitivity.break_even_above: above,
            Sensitivity.winner_above: named(winner_above).where(np.isnan(above), ""),
        }
    )
