"""``validate``: every published measurement predicted now, fitted and held out."""

from __future__ import annotations

import numpy as np

from rackcost.calibration import scoring
from rackcost.calibration.study import STUDIES, Rate, Score, Study, load_study
from rackcost.calibration.validate import calibrated
from rackcost.calibration.validate.columns import (
    Coverage,
    Measurement,
    Scope,
    Subject,
    Summary,
    Validation,
    Verdicts,
)
from rackcost.catalog.tables import Catalog
from rackcost.engine.calculator import Calculator, Result
from rackcost.engine.rows import Rows, join
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.training.setup import STUDY

_STUDY = Option("name", choices=STUDIES, synonyms={"collective": "collectives"})


def _compute(call: Rows) -> Result[Validation]:
    named = [_STUDY.parse(name) for name in call.row()[Scope.studies].splitlines()]
    listed, lines, members = [], [], []
    for name in (name for name in STUDIES if name in named or not named):
        study = load_study(name)
        rows = _measurements(call, name, study)
        listed.append(rows)
        lines.append(call.listing([_summary(study, score, rows) for score in study.scores]))
        lines += [call.listing([_verdicts(study, rate, rows)]) for rate in study.rates]
        lines += [call.listing(calibrated.summary_lines())] if name == STUDY else []
        members += [rows.take(score.members) for score in study.scores]
    summary = join(lines, by_origin=False).with_blanks(Verdicts)
    shown = join(listed) if call.supplied(Scope.rows) else summary
    return Result(shown, Validation(summary.take(~summary.blank(Summary.fitted_median)), members))


def _measurements(call: Rows, name: str, study: Study) -> Rows:
    """With the built-in catalog, whatever --data says: the runs were made on those systems."""
    fitted = study.predict(Catalog())
    held_out = scoring.held_out(name, study, scoring.stored_folds(name))
    classes: list[Score | Rate] = [*study.scores, *study.rates]
    first_class = np.select([c.members for c in classes], [c.name for c in classes], "")
    only_bounds = np.isin(first_class, [rate.name for rate in study.rates])
    exact = np.where(only_bounds, np.nan, study.measured)
    return call.take(np.zeros(len(fitted), np.intp)).set(
        {
            Subject.table: Labels.of(study.table),
            Subject.class_: Labels.of(first_class.tolist()),
            Measurement.family: Labels.of(study.family),
            Measurement.description: Labels.of(study.description),
            Measurement.unit: Labels.of(study.unit),
            Measurement.measured: study.measured,
            Measurement.fitted: fitted,
            Measurement.held_out: held_out,
            Measurement.fitted_error: scoring.ratio(fitted, exact) - 1,
            Measurement.held_out_error: scoring.ratio(held_out, exact) - 1,
        }
    )


def _summary(study: Study, score: Score, rows: Rows) -> dict[Column, object]:
    members, predicted = score.members, rows[Measurement.held_out]
    fitted = scoring.errors(rows[Measurement.fitted][members], study.measured[members])
    held_out = scoring.errors(predicted[members], study.measured[members])
    meets = held_out.median <= score.target_median and not held_out.p90 > score.target_p90
    coverage = scoring.band_coverage(study, predicted, members)
    least, most = score.target_coverage
    if not np.isnan(least):
        meets = least <= coverage <= most
    return {
        Subject.table: score.table,
        Subject.class_: score.name,
        Summary.measurements: members.sum(),
        Summary.fitted_median: fitted.median,
        Summary.fitted_p90: fitted.p90,
        Summary.held_out_median: held_out.median,
        Summary.held_out_p90: held_out.p90,
        Summary.target_median: score.target_median,
        Summary.target_p90: score.target_p90,
        Summary.meets_target: np.nan if np.isnan([score.target_median, least]).all() else meets,
        Summary.band_coverage: coverage,
        Coverage.target_coverage_low: least,
        Coverage.target_coverage_high: most,
    }


def _verdicts(study: Study, rate: Rate, rows: Rows) -> dict[Column, object]:
    fitted, held_out = (rate.is_wrong(rows[c]) for c in (Measurement.fitted, Measurement.held_out))
    return {
        Subject.table: study.scores[0].table,
        Subject.class_: rate.name,
        Summary.measurements: len(fitted),
        Summary.meets_target: held_out.mean() <= rate.target,
        Verdicts.fitted_wrong: fitted.mean(),
        Verdicts.held_out_wrong: held_out.mean(),
        Verdicts.target_wrong: rate.target,
    }


_ANSWERS = (*Subject, *Summary, *Measurement, *Verdicts, *Coverage)
CALCULATOR = Calculator(tuple(Scope), _ANSWERS, _compute, positional="studies", takes_sheet=False)
