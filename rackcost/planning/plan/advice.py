"""The sensitivity of a plan: how each uncertain input moves its price, and where another wins.

Every plan keeps its layout. On racks of its own it is resized as the failures demand.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from rackcost.catalog.records import System
from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.hardware import Hardware, Priced, of_system
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import Floats, Ints, Numbers
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import Nic
from rackcost.network.placements import whole
from rackcost.output.cases import case_names
from rackcost.planning.conditions import conditions_of_a_plan
from rackcost.planning.ledger import with_shares
from rackcost.planning.objective import extrapolation_error, kept_share, net_paid_gpus
from rackcost.planning.plan.columns import (
    QUESTION_OPTIONS,
    Comparison,
    Plan,
    PlanTerms,
    Sensitivity,
)
from rackcost.planning.plan.report import rival_name
from rackcost.planning.pricing import reevaluate
from rackcost.planning.racks import is_elastic, productive_slices, slice_gpus
from rackcost.reliability.columns import Rates
from rackcost.reliability.rates import field_mtbfs_days, with_repairs
from rackcost.training.calculator import CALCULATOR as STEP_TIME
from rackcost.training.columns import GPUS, Condition, StepTime

_REPAIR_DAYS = (1.0, 30.0)  # from a spare tray on site to a return to the maker
_NIC_FACTORS = (0.5, 2.0)  # a generation back, or ahead
_FACTORS = np.geomspace(2, 32, 5)  # how far a change of winner is looked for, either way
_REFINEMENTS = 4
_MOST_RIVALS = 12
_QUESTIONS_AT_ONCE = 32

# For each plan (rows) and factor on an input (columns), its price over its present one.
_Response = Callable[[Rows, Floats], Floats]


def _sensitivities(rows: Rows) -> Rows:
    """For each question, the input that moves the price most comes first."""
    rows = rows.take((rows[Plan.meets_limits] == 1) & (rows[Plan.rank] <= _MOST_RIVALS))
    rows = rows.take(np.lexsort((rows[Plan.rank], rows[PlanTerms.question])))
    question = np.cumsum(rows[Plan.rank] == 1) - 1
    cases = case_names(rows.take(rows[Plan.rank] == 1), QUESTION_OPTIONS)
    rows.set({Sensitivity.scenario: rows.origin + 1, Sensitivity.case: Labels.of(cases)[question]})
    batch = question // _QUESTIONS_AT_ONCE
    found = join([part for at in np.unique(batch) for part in _each_input(rows.take(batch == at))])
    swing = np.abs(found[Sensitivity.change_at_low] - found[Sensitivity.change_at_high])
    found = found.take(np.lexsort((-swing, found.origin)))
    return found.take(found[Sensitivity.value] > 0)


def _each_input(plans: Rows) -> list[Rows]:
    best = plans.take(plans[Plan.rank] == 1)
    nic, price = best[Nic.effective_nic_gbps], best[Priced.usd_per_gpu_hour]
    step_s = best[StepTime.step_time_s]
    band = (best[StepTime.step_time_low_s] / step_s, best[StepTime.step_time_high_s] / step_s)

    def quotes(system: System) -> list[float]:
        return [quote.usd_per_gpu_hour for quote in plans.catalog.prices_of(system).values()]

    cheapest = np.fmin(price, of_system(best, lambda system: min(quotes(system), default=np.nan)))
    dearest = np.fmax(price, of_system(best, lambda system: max(quotes(system), default=np.nan)))
    to_mtbf = partial(_to_failures, Rates.node_mtbf_days, Rates.mtbf_days)
    to_repairs = partial(_to_failures, Rates.repair_days, Rates.repair_days)
    of = partial(_sensitivity, plans)
    return [
        of("node_mtbf_days", to_mtbf, best[Rates.mtbf_days], *field_mtbfs_days(best)),
        of("repair_days", to_repairs, best[Rates.repair_days], *_REPAIR_DAYS),
        of("nic_gbps", _to_nic, nic, *(nic * factor for factor in _NIC_FACTORS)),
        of("price", _to_price, price, cheapest, dearest),
        of("model_error", _to_model_error, np.ones(best.size), *band),
    ]


def _sensitivity(
    plans: Rows, name: str, response: _Response, now: Floats, low: Numbers, high: Numbers
) -> Rows:
    """A row for each question of ``plans``, which are in order of question and rank."""
    place = whole(plans[Plan.rank]) - 1
    best, question = np.flatnonzero(place == 0), np.cumsum(place == 0) - 1
    # A plan that rests on extrapolation overtakes one that does not only by more than its error.
    error, premium = extrapolation_error(plans), plans[Comparison.premium_vs_best]
    price = (1 + premium) * np.where(error[best][question] > 1, 1, error)
    price = np.where(price < 1, np.inf, price)  # it lost for another cause, such as its memory

    def prices(factors: Floats) -> Floats:
        """By question, factor and rank; infinite where there is no such plan."""
        table = np.full((len(best), factors.shape[1], _MOST_RIVALS), np.inf)
        each = response(plans, factors[question]) * price[:, None]
        table[question, :, place] = np.where(np.isnan(each), np.inf, each)
        return table

    # Each question is asked twice, once below the input's value and once above.
    outwards = np.tile([1 / _FACTORS, _FACTORS], (len(best), 1))
    table = prices(np.column_stack([low / now, high / now, outwards.reshape(len(best), -1)]))
    factor, rival = _break_even(
        lambda finer: prices(finer.reshape(len(best), -1)).reshape(*finer.shape, -1),
        outwards,
        table[:, 2:].reshape(*outwards.shape, -1),
    )
    found = plans.take(best).only([Sensitivity.scenario, Sensitivity.case])
    found.set({Sensitivity.input: name, Sensitivity.value: now})
    found.set({Sensitivity.low: low, Sensitivity.high: high})
    changes = np.where(np.isinf(table[:, :2, 0]), np.nan, table[:, :2, 0] - 1)
    found[Sensitivity.change_at_low], found[Sensitivity.change_at_high] = changes.T
    for side, value, winner in (
        (0, Sensitivity.break_even_below, Sensitivity.winner_below),
        (1, Sensitivity.break_even_above, Sensitivity.winner_above),
    ):
        found[value] = now * factor[side::2]
        found[winner] = Labels.of(
            rival_name(plans.row(at + rank), plans.row(at)) if rank else ""
            for at, rank in zip(best.tolist(), rival[side::2].tolist(), strict=True)
        )
    return found


def _break_even(
    prices: Callable[[Floats], Floats], outwards: Floats, table: Floats
) -> tuple[Floats, Ints]:
    """From the prices at ``outwards``: bracket the first change of winner, narrow it once, and
    interpolate. Gives the factor and the new winner's place; NaN and 0 where the winner stays."""
    each = np.arange(len(outwards))
    beaten = table.argmin(axis=2) > 0
    changes, step = beaten.any(axis=1), beaten.argmax(axis=1)
    if not changes.any():
        return np.full(len(each), np.nan), step
    inner = np.where(step > 0, outwards[each, step - 1], 1)
    finer = np.geomspace(inner, outwards[each, step], _REFINEMENTS + 1, axis=1)
    table = prices(finer)
    step = np.maximum((table.argmin(axis=2) > 0).argmax(axis=1), 1)
    rival = table[each, step, 1:].argmin(axis=1) + 1
    near, far = (np.log(table[each, at, 0] / table[each, at, rival]) for at in (step - 1, step))
    along = np.where(np.isfinite(near - far), np.clip(np.nan_to_num(near / (near - far)), 0, 1), 1)
    factor = finer[each, step - 1] ** (1 - along) * finer[each, step] ** along
    return np.where(changes, factor, np.nan), rival * changes


def _relative(plans: Rows, factors: Floats, measure: Callable[[Rows, Floats], Floats]) -> Floats:
    """``measure`` for each plan and factor, over its value at factor 1."""
    every = np.insert(factors, 0, 1.0, axis=1)
    cases = plans.take(np.repeat(np.arange(plans.size), every.shape[1]))
    table = measure(cases, every.ravel()).reshape(every.shape)
    return np.asarray(table[:, 1:] / table[:, :1])


def _to_failures(option: Column, now: Column[Floats], plans: Rows, factors: Floats) -> Floats:
    def paid(cases: Rows, factor: Floats) -> Floats:
        again = reevaluate(cases, _resized, {option: cases[now] * factor})
        return net_paid_gpus(again) / (again[GPUS] * kept_share(again))

    return _relative(plans, factors, paid)


def _resized(rows: Rows) -> Rows:
    rows = with_repairs(rows)
    if (free := ~rows.given(GPUS) & ~is_elastic(rows)).any():
        gpus, sized = rows[GPUS].copy(), rows.take(free)
        gpus[free] = productive_slices(sized) * slice_gpus(sized)
        rows[GPUS] = gpus
    return with_shares(rows)


def _to_nic(plans: Rows, factors: Floats) -> Floats:
    def step_s(cases: Rows, factor: Floats) -> Floats:
        changes = {Nic.nic_gbps: cases[Nic.effective_nic_gbps] * factor}
        return reevaluate(cases, STEP_TIME.evaluate, changes)[StepTime.step_time_s]

    return _relative(plans, factors, step_s)


def _to_price(plans: Rows, factors: Floats) -> Floats:
    """Only the winner's system changes its price, so only another system can overtake it."""
    system = plans[Hardware.system].compact().codes
    winner = np.arange(plans.size) - whole(plans[Plan.rank]) + 1
    return np.where((system == system[winner])[:, None], factors, 1.0)


def _to_model_error(plans: Rows, factors: Floats) -> Floats:
    """Only the winner's step is wrong: an error that all plans share changes no choice."""
    return np.where(plans[Plan.rank][:, None] == 1, factors, 1.0)


def _conditions(rows: Rows) -> Rows:
    best = np.flatnonzero(rows[Plan.rank] == 1)
    return join([conditions_of_a_plan(rows.take(best[at : at + 1])) for at in range(len(best))])


def _is_one_question(rows: Rows) -> bool:
    return bool(np.count_nonzero(rows[Plan.rank] == 1) == 1)


_HELP = "How far each uncertain input moves the best plan's price, and where another plan wins."
_CONDITIONS = "The best plan of the same size in the other --cluster, and at another batch."
ADVICE = Advice(
    tables=(
        SecondTable("sensitivity", _HELP, Sensitivity, _sensitivities),
        SecondTable("conditions", _CONDITIONS, Condition, _conditions, _is_one_question),
    )
)
