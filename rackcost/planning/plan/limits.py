"""For ``plan``: a question that no plan answers in time and budget, and the nearest that works."""

from __future__ import annotations

import math

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import GIGA, Bools, lowest_in_group
from rackcost.inputs.labels import Labels
from rackcost.network.placements import whole
from rackcost.planning.plan.choices import CHOICE, best_plans

_MOST_TRIES = 4
_MOST_GROWTH = 200  # past this the job is another job, and planning it would be slow
_HEADROOM = 1.03  # a larger job does less for each GPU, so plain scaling would always fall short


def within_limits(plans: Rows, scenarios: Rows) -> Rows:
    """``plans`` without the questions that none of them answers, which are refused."""
    if not _hopeless(plans).any():
        return plans
    late = plans["days"] > plans["deadline_days"]
    miss = np.where(late, plans["days"], plans["total_usd"])
    asker = plans.origin if plans.context.from_sheet else whole(plans["question"])
    nearest = np.isin(np.arange(plans.size), lowest_in_group(asker, late, miss))
    plans = plans.take(~_hopeless(plans) | nearest)
    late = _hopeless(plans) & (plans["days"] > plans["deadline_days"])
    plans = plans.refuse(
        late,
        "no plan meets --deadline-days {deadline_days}: the fastest, on {system}, takes {days:.4g} "
        "days; allow {whole_days}{growth}",
        whole_days=np.ceil(plans["days"]),
        growth=Labels.of(
            _growth(scenarios.take(scenarios.origin == origin), days) if is_late else ""
            for origin, days, is_late in zip(plans.origin, plans["days"], late, strict=True)
        ),
    )
    return plans.refuse(
        _hopeless(plans),
        "no plan meets --budget-usd {budget_usd}: the cheapest{in_time}, on {system}, costs "
        "${total_usd:,.0f}; allow that, or train on {fewer:,.0f}B tokens",
        in_time=Labels(plans.blank("deadline_days"), [" that is in time", ""]),
        fewer=np.floor(plans["tokens"] * plans["budget_usd"] / plans["total_usd"] / GIGA),
    )


def _hopeless(plans: Rows) -> Bools:
    return ~np.isin(plans["question"], plans["question"][plans["meets_limits"] == 1])


def _growth(scenario: Rows, days: float) -> str:
    """Advice on a larger job, once it has been planned and found to be in time."""
    name = "racks" if scenario.blank("gpus")[0] else "gpus"
    first, deadline = float(scenario[name][0]), float(scenario["deadline_days"][0])
    size, unit = first, first if name == "gpus" else 1  # a multiple of the job keeps its layouts
    for _ in range(_MOST_TRIES):
        size = unit * math.ceil(size * days / deadline * _HEADROOM / unit)
        if size > first * _MOST_GROWTH:
            break
        larger = scenario.trial().set(**{name: size}).attempt(best_plans)
        if not larger.size:
            break
        days = float(larger["days"][larger["habit"] == CHOICE].min())
        if days <= deadline:
            return f", or use --{name} {size:.0f} of {scenario.labels('system').at(0)}"
    return ""
