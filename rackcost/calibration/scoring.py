"""Errors of a study, fitted and held out, and the bands that follow from them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rackcost.calibration.study import Study
from rackcost.catalog.constants import Constants
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.formulas.arrays import Bools, Floats

BAND_QUANTILES = (0.1, 0.9)


class Errors(NamedTuple):
    """Absolute relative errors."""

    median: float
    p90: float


def stored_folds(name: str) -> dict[str, Constants]:
    """For each fold, the constants that the refit found without it."""
    rows = builtin_rows(f"constants/{name}_held_out")
    folds = [column for column in rows[0] if column not in ("name", "owner")]
    return {
        fold: Constants({(row["name"], row["owner"]): float(row[fold]) for row in rows})
        for fold in folds
    }


def held_out(name: str, study: Study, folds: Mapping[str, Constants]) -> Floats:
    """Each measurement, predicted with constants that never saw its fold."""
    predicted = np.full(len(study.measured), np.nan)
    for fold in dict.fromkeys(study.fold):
        members = np.array(study.fold) == fold
        predicted[members] = study.predict(Catalog().with_constants(name, folds[fold]))[members]
    return predicted


def ratio(predicted: Floats, measured: Floats) -> Floats:
    """predicted / measured. Where nothing was measured, anything else is wrong by 100%.

    >>> ratio(np.array([3.0, 0.0, 5.0]), np.array([2.0, 0.0, 0.0])).tolist()
    [1.5, 1.0, 2.0]
    """
    return np.asarray(
        np.divide(predicted, measured, out=1.0 + (predicted > 0), where=measured != 0)
    )


def errors(predicted: Floats, measured: Floats) -> Errors:
    """
    >>> errors(np.array([1.0, 1.5, 3.0]), np.array([1.0, 1.0, 2.0]))
    Errors(median=0.5, p90=0.5)
    """
    return Errors(*np.quantile(np.abs(ratio(predicted, measured) - 1), [0.5, 0.9]).tolist())


def band_classes(study: Study) -> Mapping[str, Bools]:
    """The measurements that each band is drawn from."""
    return study.banding.classes if study.banding else {s.name: s.members for s in study.scores}


def band(study: Study, predicted: Floats, members: Bools) -> tuple[float, float]:
    """Factors on a prediction that enclose 80% of these measurements, and the prediction."""
    low, high = (
        float(np.quantile(ratios[members], quantile, method="weibull"))
        for ratios, quantile in zip(_ratios(study, predicted), BAND_QUANTILES, strict=True)
    )
    return min(low, 1.0), max(high, 1.0)


def band_coverage(study: Study, predicted: Floats, members: Bools) -> float:
    """Share of measurements inside a band that was drawn from the other folds' errors alone."""
    folds, (fast, slow), inside = np.array(study.fold), _ratios(study, predicted), []
    for pool in study.banding.classes.values() if study.banding else [members]:
        for fold in dict.fromkeys(folds[members & pool]):
            own, others = members & pool & (folds == fold), pool & (folds != fold)
            if others.any():
                low, high = band(study, predicted, others)
                inside += ((fast[own] >= low) & (slow[own] <= high)).tolist()
    return float(np.mean(inside)) if inside else np.nan


def _ratios(study: Study, predicted: Floats) -> tuple[Floats, Floats]:
    """Measured over predicted, on the scale of the band's low and of its high factor."""
    ratios = 1 / ratio(predicted, study.measured)
    low, high = study.banding.powers if study.banding else (1.0, 1.0)
    return ratios ** (1 / low), ratios ** (1 / high)
