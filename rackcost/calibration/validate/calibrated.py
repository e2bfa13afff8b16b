"""How well `calibrate runs` predicts the rest of a family of published sweeps from six of them."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from rackcost.calibration import scoring
from rackcost.calibration.runs import fit
from rackcost.calibration.runs.calculator import on_one_stack
from rackcost.calibration.study import answers
from rackcost.calibration.validate.columns import Subject, Summary
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.formulas.arrays import take
from rackcost.formulas.site_scales import SiteScales
from rackcost.inputs.columns import Column
from rackcost.training.calculator import CALCULATOR
from rackcost.training.setup import STUDY

_TABLE = "training_sweeps"
_CALIBRATED_ON, _DRAWS = 6, 15
_TYPICAL_TARGET, _WORST_TARGET = 0.08, 0.15


class FamilyScore(NamedTuple):
    """Each error is the median over the draws."""

    median: float
    p90: float
    runs: int


@cache
def family_scores() -> dict[str, FamilyScore]:
    """The six are drawn at random, and the fit starts from constants that never saw the family."""
    timed = [run for run in builtin_rows(f"measurements/{_TABLE}") if run["measured_step_time_s"]]
    folds, scores = scoring.stored_folds(STUDY), {}
    for family in dict.fromkeys(run["family"] for run in timed):
        members = [run for run in timed if run["family"] == family]
        if len(members) <= _CALIBRATED_ON:
            continue
        catalog = Catalog().with_constants(STUDY, folds[family])
        measured_s = np.array([float(run["measured_step_time_s"]) for run in members])
        runs = fit.runs_of(on_one_stack(answers(CALCULATOR, members, catalog)), measured_s)
        errors = []
        for seed in range(_DRAWS):
            order = np.random.default_rng(seed).permutation(len(members))
            seen, rest = order[:_CALIBRATED_ON], order[_CALIBRATED_ON:]
            known = take(runs, seen)
            scales = SiteScales() if fit.needs_no_fit(known) else fit.fit_scales(known)
            predicted_s = runs.predicted_s(scales)
            errors.append(scoring.errors(predicted_s[rest], measured_s[rest]))
        median, p90 = np.median(errors, axis=0).tolist()
        scores[family] = FamilyScore(median, p90, len(members))
    return scores


def summary_lines() -> list[dict[Column, object]]:
    """Of the family in the middle, and of the worst."""
    ranked = sorted(family_scores().values())
    lines = (
        ("calibrated: typical", ranked[len(ranked) // 2], _TYPICAL_TARGET),
        ("calibrated: worst", ranked[-1], _WORST_TARGET),
    )
    return [
        {
            Subject.table: _TABLE,
            Subject.class_: name,
            Summary.measurements: score.runs - _CALIBRATED_ON,
            Summary.held_out_median: score.median,
            Summary.held_out_p90: score.p90,
            Summary.target_median: target,
            Summary.meets_target: score.median <= target,
        }
        for name, score, target in lines
    ]
