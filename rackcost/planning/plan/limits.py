"""For ``plan``: a question that no plan answers in time and budget, and the nearest that works."""

import math

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import GIGA, Bools, lowest_in_group
from rackcost.inputs.labels import Labels
from rackcost.network.placements import whole
from rackcost.planning.columns import Job
from rackcost.planning.plan.candidates import finalists
from rackcost.planning.plan.columns import Goal, Plan, PlanTerms
from rackcost.training.columns import GPUS

_MOST_TRIES = 4
_MOST_GROWTH = 200  # past this the job is another job, and planning it would be slow
_HEADROOM = 1.03  # a larger job does less for each GPU, so plain scaling would always fall short


def within_limits(plans: Rows, scenarios: Rows) -> Rows:
    """``plans`` without the questions that none of them answers, which are refused."""
    if not _unmet(plans).any():
        return plans
    late = plans[Plan.days] > plans[Goal.deadline_days]
    miss = np.where(late, plans[Plan.days], plans[Plan.total_usd])
    group = plans.origin if plans.context.from_sheet else whole(plans[PlanTerms.question])
    nearest = np.isin(np.arange(plans.size), lowest_in_group(group, late, miss))
    plans = plans.take(~_unmet(plans) | nearest)
    late = _unmet(plans) & (plans[Plan.days] > plans[Goal.deadline_days])
    plans = plans.refuse(
        late,
        "no plan meets --deadline-days {deadline_days}: the fastest, on {system}, takes {days:.4g} "
        "days; allow {whole_days}{growth}",
        whole_days=np.ceil(plans[Plan.days]),
        growth=Labels.of(
            _growth(scenarios.take(scenarios.origin == origin), days) if is_late else ""
            for origin, days, is_late in zip(plans.origin, plans[Plan.days], late, strict=True)
        ),
    )
    return plans.refuse(
        _unmet(plans),
        "no plan meets --budget-usd {budget_usd}: the cheapest{in_time}, on {system}, costs "
        "${total_usd:,.0f}; allow that, or train on {fewer:,.0f}B tokens",
        in_time=Labels(plans.blank(Goal.deadline_days), [" that is in time", ""]),
        fewer=np.floor(plans[Goal.tokens] * plans[Goal.budget_usd] / plans[Plan.total_usd] / GIGA),
    )


def _unmet(plans: Rows) -> Bools:
    question = plans[PlanTerms.question]
    return ~np.isin(question, question[plans[Plan.meets_limits] == 1])


def _growth(scenario: Rows, days: float) -> str:
    """Advice on a larger job, once it has been planned and found to be in time."""
    row = scenario.row()
    option, deadline = GPUS if row.has(GPUS) else Job.racks, row[Goal.deadline_days]
    size, unit = row[option], row[GPUS] if row.has(GPUS) else 1  # a multiple keeps its layouts
    for _ in range(_MOST_TRIES):
        size = unit * math.ceil(size * days / deadline * _HEADROOM / unit)
        if size > row[option] * _MOST_GROWTH:
            break
        larger = scenario.trial().set({option: size}).attempt(finalists)
        if not larger.size:
            break
        days = float(larger[Plan.days][larger.blank(PlanTerms.baseline)].min())
        if days <= deadline:
            return f", or use {option.flag} {size:.0f} of {row[Hardware.system]}"
    return ""
