"""A site's scales from its runs: robust least squares on the logarithm of the error.

One level moves every scale, and each may depart from it. All are pulled toward the built-in
stack, so a few runs move the level and little else: one run moves it at most about 2.2 times. A new
fit always starts from the built-in stack. Where it shows no gain but the built-in stack is far off
it is still saved, since on published sweeps it then predicted the other runs better.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.calibration.fitting import softened
from rackcost.calibration.runs.columns import FEWEST_TO_LEAVE_OUT, LEAST_NETWORK_SHARE
from rackcost.calibration.scoring import BAND_QUANTILES
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats, take
from rackcost.formulas.layout import ByGroup
from rackcost.formulas.placement import Span
from rackcost.formulas.site_scales import SiteScales, scaled
from rackcost.formulas.step import Step
from rackcost.inputs.labels import Labels
from rackcost.training.memory import counted_gib
from rackcost.training.model_step import as_placed
from rackcost.training.packed import packed
from rackcost.training.placed import resolve
from rackcost.training.setup import given_layout, setup_of

# Standard deviations of logarithms. Published sites lie within a factor of two of the prediction,
# and their runs about a tenth from their own level. DeepEP is several times slower on some fabrics.
RUN_SCATTER, _MEMORY_SCATTER = 0.1, 0.05
_REPEAT_NOISE = 0.04  # of one run repeated; a larger miss counts only linearly
_LEVEL, _OVERHEAD, _NETWORK, _DISPATCH, _FLOOR, _MEMORY = 0.3, 0.3, 0.3, 1.0, 1.5, 0.15
_SPREADS = np.array([_LEVEL, _OVERHEAD, _NETWORK, _DISPATCH, _FLOOR])
_LEAST = np.log([0.5, 0.3, 0.3, 0.5, 1.0])  # of the factor that each stands for
_MOST = np.log([5.0, 3.0, 3.0, 10.0, 100.0])
_FLOOR_UNIT_S = 0.02  # about what a loader and a logged loss add to a step
_MEMORY_SCALES = (0.5, 2.0)
_PRIOR_RUNS = 2  # what the built-in stack counts for, so that a few runs cannot close a band
_CLOSE_ERROR = 0.15  # about what a site's runs differ by, so the most that a fit leaves
_MOST_FOLDS = 40
_DIGITS = 4


class Runs(NamedTuple):
    """Measured steps, and the parts that the built-in stack predicts for them."""

    measured_s: Floats
    step: Step
    spans: ByGroup[Span]
    dispatcher: Floats

    def predicted_s(self, scales: SiteScales) -> Floats:
        return scaled(self.step, self.spans, self.dispatcher, scales).total_s

    def share_of(self, scale: str) -> Floats:
        """The part of each step that a scale acts on."""
        doubled = SiteScales()._replace(**{scale: 2.0})
        return np.asarray(self.predicted_s(doubled) / self.step.total_s - 1)


def runs_of(rows: Rows, measured_s: Floats) -> Runs:
    """From rows that `step-time` has answered with a built-in stack."""
    resolved = resolve(setup_of(rows), given_layout(rows))
    step, spans = as_placed(rows, resolved, packed(rows.context, resolved)[0])
    return Runs(measured_s, step, spans, np.broadcast_to(resolved.setup.job.dispatcher, rows.size))


def fit_scales(runs: Runs) -> SiteScales:
    """Runs that barely use the network say nothing for it. It is then taken to be no faster than
    before, nor than the rest of the step, so the tax shrinks neither in seconds nor as a share."""
    from scipy.optimize import least_squares

    shows_network, shows_dispatch = (
        runs.share_of(scale).max() >= LEAST_NETWORK_SHARE
        for scale in ("network_scale", "dispatch_scale")
    )

    # Among few runs a freak cannot be told from the site's level, so each counts for less.
    trust = len(runs.measured_s) / (len(runs.measured_s) + _PRIOR_RUNS)

    def scales_of(logs: Floats) -> SiteScales:
        level, overhead, network, dispatch, floor = np.exp(logs).tolist()
        overhead, network = overhead * level, network * level
        return SiteScales(
            level,
            overhead,
            network if shows_network else max(network, level, overhead, 1.0),
            dispatch if shows_dispatch else max(dispatch, 1.0),
            _FLOOR_UNIT_S * (floor - 1),
        )

    def residuals(logs: Floats) -> Floats:
        misses = np.log(runs.predicted_s(scales_of(logs)) / runs.measured_s) / _REPEAT_NOISE
        return np.concatenate([np.sqrt(trust) * softened(misses), logs / _SPREADS])

    start = np.maximum(_LEAST + RUN_SCATTER, 0)  # inside the bounds
    best = least_squares(residuals, start, bounds=(_LEAST, _MOST), ftol=1e-4)
    return SiteScales._make(round(float(value), _DIGITS) for value in scales_of(best.x))


def left_out_s(runs: Runs) -> Floats:
    """Each run, predicted by a fit without it; among very many, without its fold."""
    size = len(runs.measured_s)
    predicted, fold = np.full(size, np.nan), np.arange(size) % _MOST_FOLDS
    for each in range(min(size, _MOST_FOLDS)) if size >= FEWEST_TO_LEAVE_OUT else ():
        predicted[fold == each] = runs.predicted_s(fit_scales(take(runs, fold != each)))[
            fold == each
        ]
    return predicted


def median_error(predicted: Floats, measured: Floats) -> float:
    return float(np.median(np.abs(predicted / measured - 1)))


def needs_no_fit(runs: Runs, left_out: Floats | None = None) -> bool:
    """Whether the built-in stack is close already, and no worse than a fit on the runs left out.
    Where it is far off, a few runs' left-out error is too noisy to prefer it."""
    error = median_error(runs.step.total_s, runs.measured_s)
    return error <= _CLOSE_ERROR and error <= median_error(
        left_out_s(runs) if left_out is None else left_out, runs.measured_s
    )


def band(log_errors: Floats) -> tuple[float, float]:
    """Factors that should enclose 80% of later runs: Student's t, on the left-out errors pooled
    with the usual scatter.

    >>> [round(end, 2) for end in band(np.array([0.1, -0.1] * 3))]  # t(8 degrees) is 1.397
    [0.87, 1.15]
    """
    from scipy.special import stdtrit

    degrees = len(log_errors) + _PRIOR_RUNS
    deviation = np.sqrt((np.sum(log_errors**2) + _PRIOR_RUNS * RUN_SCATTER**2) / degrees)
    low, high = np.exp(stdtrit(degrees, BAND_QUANTILES) * deviation).round(_DIGITS).tolist()
    return low, high


def fit_memory(rows: Rows, measured_gib: Floats, kind: Labels) -> tuple[float, Floats]:
    """memory_scale, and the peaks that it gives. NaN in ``measured_gib`` is not measured."""
    from scipy.optimize import minimize_scalar

    logged = ~np.isnan(measured_gib)

    def cost(scale: float) -> float:
        misses = np.log(counted_gib(rows, kind, scale) / measured_gib)[logged] / _MEMORY_SCATTER
        return float(np.sum(softened(misses) ** 2) + (np.log(scale) / _MEMORY) ** 2)

    def error(scale: float) -> float:
        return median_error(counted_gib(rows, kind, scale)[logged], measured_gib[logged])

    scale = 1.0
    if logged.any():
        fitted = round(float(minimize_scalar(cost, bounds=_MEMORY_SCALES).x), _DIGITS)
        scale = min(scale, fitted, key=error)
    return scale, counted_gib(rows, kind, scale)
