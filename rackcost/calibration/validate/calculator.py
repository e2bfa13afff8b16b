"""``validate``: every published measurement predicted now, fitted and held out."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rackcost.calibration import scoring
from rackcost.calibration.study import STUDIES, Score, Study, load_study
from rackcost.catalog.tables import Catalog
from rackcost.engine.calculator import Calculator
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats
from rackcost.inputs.columns import Column, Kind
from rackcost.inputs.options import Option

_OPTIONS = (
    Option("texts", f"Only these: {', '.join(STUDIES)}.", name="studies", echo="never"),
    Option("switch", "List each measurement, not the summary.", name="rows", echo="never"),
)


def _summary(name: str, kind: Kind, help: str) -> Column:
    return Column(kind, help, name=name, unless=("rows",))


def _detail(name: str, kind: Kind, help: str) -> Column:
    return Column(kind, f"With --rows: {help}", name=name, needs=("rows",))


_ANSWERS = (
    Column("text", "The file in data/measurements/.", name="table"),
    Column("text", "The kind of measurement.", name="class"),
    _summary("measurements", "count", "How many there are."),
    _summary("fitted_median", "share", "Median absolute error, with the constants that ship."),
    _summary("fitted_p90", "share", "Its 90th percentile."),
    _summary("held_out_median", "share", "Median, with constants that never saw the row's family."),
    _summary("held_out_p90", "share", "Its 90th percentile."),
    _summary("target_median", "share", "The held-out median that was aimed for."),
    _summary("target_p90", "share", "The held-out 90th percentile that was aimed for."),
    _summary("meets_target", "switch", "Whether both are met."),
    _summary("band_coverage", "share", "Share inside an 80% band drawn from other families alone."),
    _detail("family", "text", "the publisher or curve."),
    _detail("description", "text", "what was measured."),
    _detail("unit", "text", "the unit of the next three."),
    _detail("measured", "number", "the published value."),
    _detail("fitted", "number", "the prediction that users get."),
    _detail("held_out", "number", "the prediction without the row's family."),
    _detail("fitted_error", "share", "fitted / measured - 1."),
    _detail("held_out_error", "share", "held_out / measured - 1."),
)


class Scored(NamedTuple):
    study: Study
    fitted: Floats
    held_out: Floats


def _compute(rows: Rows) -> Rows:
    choice = Option(
        "name", "", name="study", choices=STUDIES, synonyms={"collective": "collectives"}
    )
    named = [choice.parse(name) for name in str(rows.labels("studies").at(0)).splitlines()]
    scored = [_scored(name) for name in STUDIES if name in named or not named]
    rows.context.kept["scored"] = scored
    if "rows" in rows.context.supplied:
        return rows.listing([record for each in scored for record in _details(each)])
    return rows.listing([_summarise(each, score) for each in scored for score in each.study.scores])


def _scored(name: str) -> Scored:
    """The built-in catalog, whatever --data says: the runs were made on those systems."""
    study, catalog = load_study(name), Catalog()
    held_out = scoring.held_out(name, study, scoring.stored_folds(name), catalog)
    return Scored(study, study.predict(catalog), held_out)


def _summarise(scored: Scored, score: Score) -> dict[str, Any]:
    measured = scored.study.measured[score.members]
    fitted = scoring.errors(scored.fitted[score.members], measured)
    held_out = scoring.errors(scored.held_out[score.members], measured)
    meets = held_out.median <= score.target_median and not held_out.p90 > score.target_p90
    return {
        "table": score.table,
        "class": score.name,
        "measurements": len(measured),
        "fitted_median": fitted.median,
        "fitted_p90": fitted.p90,
        "held_out_median": held_out.median,
        "held_out_p90": held_out.p90,
        "target_median": score.target_median,
        "target_p90": score.target_p90,
        "meets_target": np.nan if np.isnan(score.target_median) else meets,
        "band_coverage": scoring.band_coverage(scored.study, scored.held_out, score.members),
    }


def _details(scored: Scored) -> list[dict[str, Any]]:
    study, fitted, held_out = scored
    return [
        {
            "table": study.table[row],
            "class": next((score.name for score in study.scores if score.members[row]), ""),
            "family": study.family[row],
            "description": study.description[row],
            "unit": study.unit[row],
            "measured": measured,
            "fitted": fitted[row],
            "held_out": held_out[row],
            "fitted_error": fitted[row] / measured - 1,
            "held_out_error": held_out[row] / measured - 1,
        }
        for row, measured in enumerate(study.measured.tolist())
    ]


CALCULATOR = Calculator(_OPTIONS, _ANSWERS, _compute, positional="studies", takes_sheet=False)
