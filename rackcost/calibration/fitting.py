"""Fitting a study's constants: bounded, robust least squares on the logarithm of the error.

Each constant is pulled gently towards its prior or, if it belongs to one chip, stack or engine,
towards the value for "all". So a constant with little evidence stays near its peers, and "all"
is the pooled value that unmeasured hardware gets.
"""

from __future__ import annotations

import numpy as np

from rackcost.calibration.study import Study
from rackcost.catalog.constants import EVERYONE, Constants
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.formulas.arrays import Bools, Floats, or_else

_DEFAULT_SPREAD = 0.25  # of the range between a constant's bounds
_DIGITS = 4
_MOST_STEPS = 60


def fit(name: str, study: Study, included: Bools) -> Constants:
    """The constants that best fit the ``included`` measurements, starting from the priors.

    Moving a constant by its ``spread`` costs as much as one measurement off by the study's noise.
    A constant whose bounds meet is not fitted.
    """
    from scipy.optimize import least_squares

    table = builtin_rows(f"constants/{name}")
    keys = [(row["name"], row["owner"]) for row in table]
    prior, low, high = (np.array([float(r[c]) for r in table]) for c in ("prior", "low", "high"))
    stated = np.array([float(row.get("spread") or "nan") for row in table])
    spread = or_else(stated, _DEFAULT_SPREAD * (high - low))
    pooled = np.array([keys.index((n, EVERYONE)) if (n, EVERYONE) in keys else -1 for n, _ in keys])
    follows = (pooled >= 0) & (pooled != np.arange(len(keys)))
    free = high > low
    predict, catalog = study.predict_quickly, Catalog()
    used = included & (study.weight > 0)

    def all_values(scaled: Floats) -> Floats:
        values = prior.copy()
        values[free] = low[free] + scaled * (high - low)[free]
        return values

    def residuals(scaled: Floats) -> Floats:
        values = all_values(scaled)
        constants = Constants(dict(zip(keys, values.tolist(), strict=True)))
        predicted = predict(catalog.with_constants(name, constants))
        misses = softened(np.log(predicted[used] / study.measured[used]) / study.noise)
        centre = prior + np.where(follows, (values - prior)[pooled], 0)
        pulls = (values - centre)[free] / spread[free]
        return np.concatenate([np.sqrt(study.weight[used]) * misses, pulls])

    start = (prior - low)[free] / (high - low)[free]
    best = least_squares(residuals, start, bounds=(0, 1), ftol=1e-5, max_nfev=_MOST_STEPS)
    rounded = [float(f"{value:.{_DIGITS}g}") for value in all_values(best.x)]
    return Constants(dict(zip(keys, rounded, strict=True)))


def softened(misses: Floats) -> Floats:
    """Residuals whose squares sum to the soft L1 loss, so that the priors can stay squared."""
    soft: Floats = misses * np.sqrt(2 / (1 + np.sqrt(1 + misses**2)))
    return soft
