"""The fit of a system's efficiencies and latencies to measured timings."""

from __future__ import annotations

from functools import partial

import numpy as np

from rackcost.catalog.records import System
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats, Numbers
from rackcost.formulas.collectives import FULL_STEP_BYTES, Route
from rackcost.network.collective.columns import Timing
from rackcost.network.collective.routes import Fastest, fastest_route
from rackcost.network.fabric import measured_values, system_fabric
from rackcost.network.nccl.columns import Timed

_LATENCY_SHARE = 0.25  # of a timing, for it to say something about latency
_NEAR_LIMIT = 0.5  # a NIC this busy, beside the scale-up link, is the likelier cause of a shortfall
_NOISE = 0.02  # larger errors count linearly, so that a stray timing does not steer the fit
_PLATEAU_SHARE = 0.95  # of a timing that is spent on the wire, for it to lie on the plateau
_PLATEAU_WEIGHT = 4.0  # a sweep has few such timings, and they alone show the efficiency
_PULL = 0.02  # towards the starting values: enough only to settle a tie
_LIMITS = {"efficiency": (0.001, 1.0), "latency": (1.0, 1e6), "step": (0.01, 1e6)}
_DIGITS = 4


def with_values(system: System, values: dict[str, float]) -> System:
    return system._replace(**values)  # type: ignore[arg-type]


def predict(timings: Rows, system: System) -> Fastest:
    return fastest_route(timings, system_fabric(system, timings.catalog))


def fit(timings: Rows, system: System) -> dict[str, float]:
    """Bounded, robust least squares on the logarithms of the values and of the times.

    The plateau counts for more, unless that leaves the error above what it was.
    """
    if not timings.size:
        return {}
    from scipy.optimize import least_squares

    route = predict(timings, system)
    before = measured_values(system_fabric(system, timings.catalog))
    wire_share = route.term(Route.wire_s) / route.time_s
    start = {name: before[name] for name in _fittable_fields(timings, route, wire_share)}
    limits = np.array([_LIMITS[name.removesuffix("_us").rpartition("_")[2]] for name in start]).T
    first = np.log(np.clip(list(start.values()), *limits))

    def values(logs: Floats) -> dict[str, float]:
        return dict(zip(start, np.exp(logs).tolist(), strict=True))

    def ratios(logs: Floats) -> Floats:
        time_s = predict(timings, with_values(system, values(logs))).time_s
        return time_s / timings[Timed.measured_time_s]

    def residuals(logs: Floats, weight: Numbers) -> Floats:
        return np.concatenate([weight * np.log(ratios(logs)), _PULL * (logs - first)])

    best, on_plateau = first, wire_share > _PLATEAU_SHARE
    robustly = partial(least_squares, bounds=np.log(limits), loss="soft_l1", f_scale=_NOISE)
    for weight in (np.where(on_plateau, _PLATEAU_WEIGHT, 1.0), 1.0):
        found = robustly(residuals, first, args=(weight,)).x
        if np.abs(ratios(found) - 1).sum() < np.abs(ratios(first) - 1).sum():
            best = found
            break
    fitted = {name: float(f"{value:.{_DIGITS}g}") for name, value in values(best).items()}
    for (name, value), ends in zip(fitted.items(), limits.T, strict=True):
        stopped = f"{name} stopped at its limit, so the logs do not settle it: add other ops."
        timings.note(stopped, np.isclose(value, ends, rtol=0.01) & (name != "nic_step_us"))
    return fitted


def _fittable_fields(timings: Rows, route: Fastest, wire_share: Floats) -> list[str]:
    """The values that these timings depend on enough to be fitted."""
    inside = timings[Timing.domains] == 1
    large, small = wire_share > 0.5, wire_share < 1 - _LATENCY_SHARE
    nic_bound = route.term(lambda r: r.nic.time_s - _NEAR_LIMIT * r.scale_up.time_s) >= 0
    ring = ~inside & route.algorithm().isin("ring")
    full_steps = timings[Timed.size] >= timings[Timed.gpus] * FULL_STEP_BYTES
    shows = {
        "scale_up_efficiency": large & ~nic_bound,
        "scale_up_latency_us": small & inside,
        "nic_efficiency": large & nic_bound,
        "nic_latency_us": small & ~inside,
        # Only beside tiny sizes, which skip them, can a ring's steps be told from its start.
        "nic_step_us": small & ring & full_steps & (ring & ~full_steps).any(),
    }
    timings.note(
        "scale_up_efficiency rests on runs across domains, but will apply inside one too: add a "
        "run within one domain to confirm it.",
        bool(shows["scale_up_efficiency"].any() and not (large & inside).any()),
    )
    return [name for name, where in shows.items() if where.any()]
