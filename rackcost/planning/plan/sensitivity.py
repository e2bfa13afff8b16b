"""How firm a plan is: how far each uncertain input moves its price, and where the winner changes.

Every plan keeps its layout. On racks of its own it is resized as the failures demand.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats, Ints
from rackcost.inputs.columns import Column
from rackcost.planning.cost.calculator import with_ledger
from rackcost.planning.cost.racks import productive_slices
from rackcost.planning.plan.calculator import price_of_token
from rackcost.planning.plan.choices import net_paid_gpus
from rackcost.reliability.rates import field_mtbfs_days, what_if_each, with_repairs
from rackcost.training import calculator as step_time

_REPAIR_DAYS = (1.0, 30.0)  # from a spare tray on site to a return to the maker
_NIC_FACTORS = (0.5, 2.0)  # a generation back, or ahead
_FACTORS = np.geomspace(1 / 32, 32, 21)  # how far a change of winner is looked for
_REFINEMENTS = 8
_MOST_RIVALS = 24

# For each factor on an input (rows), each plan's price over its present one (columns).
_Response = Callable[[Rows, Floats], Floats]


class Flip(NamedTuple):
    value: float
    winner: int  # a row of the plans


class Sensitivity(NamedTuple):
    """One input. The changes are in the winner's price, at the two ends of its likely range."""

    name: str
    ends: tuple[float, float]
    changes: tuple[float, float]
    below: Flip | None
    above: Flip | None

    @property
    def swing(self) -> float:
        return abs(self.changes[0] - self.changes[1])


def sensitivities(plans: Rows) -> list[Sensitivity]:
    """For ranked plans, the winner first. The input that moves the price most comes first."""
    plans = plans.take(np.arange(min(plans.size, _MOST_RIVALS)))
    mtbf, nic, price, step = (
        float(plans[name][0])
        for name in ("mtbf_days", "effective_nic_gbps", "usd_per_gpu_hour", "step_time_s")
    )
    worst_mtbf, best_mtbf = (float(days[0]) for days in field_mtbfs_days(plans))
    system = plans.catalog.system(str(plans.labels("system").at(0)))
    quotes = [
        price,
        *(quote.usd_per_gpu_hour for quote in plans.catalog.prices_of(system).values()),
    ]
    band = (float(plans["step_time_low_s"][0]) / step, float(plans["step_time_high_s"][0]) / step)
    inputs: list[tuple[str, float, tuple[float, float], _Response]] = [
        ("mtbf", mtbf, (worst_mtbf, best_mtbf), _to_mtbf),
        ("repair", float(plans["repair_days"][0]), _REPAIR_DAYS, _to_repairs),
        ("nic", nic, (nic * _NIC_FACTORS[0], nic * _NIC_FACTORS[1]), _to_nic),
        ("price", price, (min(quotes), max(quotes)), _to_price),
        ("error", 1.0, band, _to_model_error),
    ]
    with np.errstate(invalid="ignore"):
        found = [_sensitivity(plans, *each) for each in inputs if each[1] > 0]
    return sorted(found, key=lambda sensitivity: -sensitivity.swing)


def _sensitivity(
    plans: Rows, name: str, now: float, ends: tuple[float, float], response: _Response
) -> Sensitivity:
    def prices(factors: Floats) -> Floats:
        return np.nan_to_num(response(plans, factors) * price_of_token(plans), nan=np.inf)

    def flip(outwards: Floats, there: Ints) -> Flip | None:
        """Bracket the first change of winner, narrow it once, and interpolate."""
        if not there.any():
            return None
        step = int(np.argmax(there > 0))
        finer = np.geomspace(outwards[step - 1] if step else 1, outwards[step], _REFINEMENTS + 1)
        table = prices(finer)
        step = max(int(np.argmax(table.argmin(axis=1) > 0)), 1)
        rival = int(table[step, 1:].argmin()) + 1
        leads = np.log(table[[step - 1, step], 0] / table[[step - 1, step], rival])
        factor = (
            np.interp(0, leads, finer[[step - 1, step]])
            if np.isfinite(leads).all()
            else finer[step]
        )
        return Flip(now * float(factor), rival)

    low, high = response(plans.take(np.zeros(1, np.intp)), np.array(ends) / now)[:, 0] - 1
    coarse, middle = prices(_FACTORS).argmin(axis=1), len(_FACTORS) // 2
    below = flip(_FACTORS[:middle][::-1], coarse[:middle][::-1])
    return Sensitivity(
        name, ends, (low, high), below, flip(_FACTORS[middle + 1 :], coarse[middle + 1 :])
    )


def _varied(
    plans: Rows, factors: Floats, calculator: Calculator, changed: str, base: str
) -> Floats:
    """The calculator's ``relative`` for each factor and plan, over its value at factor 1."""
    every = np.append(factors, 1.0)
    cases = plans.take(np.tile(np.arange(plans.size), len(every)))
    option = Column("text" if changed == "node_mtbf_days" else "number", name=changed)
    done = what_if_each(
        calculator,
        cases,
        {option: cases[base] * np.repeat(every, plans.size)},
    )
    relative = np.full(cases.size, np.nan)
    relative[done.origin] = done["relative"]
    table = relative.reshape(len(every), plans.size)
    return np.asarray(table[:-1] / table[-1])


def _paid_per_useful(rows: Rows) -> Rows:
    rows = with_repairs(rows)
    free = ~rows.given("gpus")
    if free.any():
        gpus = rows["gpus"].copy()
        gpus[free] = (
            productive_slices(rows.take(free)) * (rows["slice"] * rows["gpus_per_node"])[free]
        )
        rows.set(gpus=gpus)
    rows = with_ledger(rows)
    return rows.set(
        relative=net_paid_gpus(rows) / (rows["gpus"] * rows["goodput"] * rows["running_share"])
    )


def _step(rows: Rows) -> Rows:
    rows = step_time.CALCULATOR.evaluate(rows)
    return rows.set(relative=rows["step_time_s"])


def _to_mtbf(plans: Rows, factors: Floats) -> Floats:
    return _varied(
        plans, factors, Calculator((), (), _paid_per_useful), "node_mtbf_days", "mtbf_days"
    )


def _to_repairs(plans: Rows, factors: Floats) -> Floats:
    return _varied(
        plans, factors, Calculator((), (), _paid_per_useful), "repair_days", "repair_days"
    )


def _to_nic(plans: Rows, factors: Floats) -> Floats:
    return _varied(plans, factors, Calculator((), (), _step), "nic_gbps", "effective_nic_gbps")


def _to_price(plans: Rows, factors: Floats) -> Floats:
    """Only the winner's system changes its price, so only another system can overtake it."""
    systems = plans.labels("system")
    return np.where(systems.isin(systems.at(0)), factors[:, None], 1.0)


def _to_model_error(plans: Rows, factors: Floats) -> Floats:
    """Only the winner's step is wrong: an error that all plans share changes no choice."""
    return np.where(np.arange(plans.size) == 0, factors[:, None], 1.0)
