"""The 80% bands of a step and its tax, and what counts as outside the measured range."""

import numpy as np

from rackcost.catalog.constants import Band, error_band
from rackcost.engine.hardware import of_chip
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools
from rackcost.training.setup import STUDY

DENSE, MOE = "dense step", "MoE step"
MEASURED_FAMILIES = ("ampere", "hopper", "blackwell")
MOST_MEASURED_GPUS = 16_384  # one doubling past the largest run in the fit


def beyond_measured_hardware(rows: Rows) -> Bools:
    unmeasured = of_chip(rows, lambda chip: chip.family not in MEASURED_FAMILIES) > 0
    return unmeasured | (rows["gpus"] > MOST_MEASURED_GPUS)


def step_band(is_moe: Bools) -> Band:
    """From the held-out errors of dense or of MoE runs."""
    dense, moe = error_band(STUDY, DENSE), error_band(STUDY, MOE)
    return Band(*(np.where(is_moe, m, d) for d, m in zip(dense, moe, strict=True)))


def delay_band(step: Band) -> Band:
    """For the seconds that a placement adds. They rest on the collectives' slowdown and on how
    much of it the step hides, so the two held-out errors add, in quadrature."""
    low, high = np.log(error_band("collectives", "placement pairs, 256 MiB and up"))
    return Band(np.exp(-np.hypot(np.log(step.low), low)), np.exp(np.hypot(np.log(step.high), high)))


def set_bands(rows: Rows, packed: Band, delay: Band) -> Rows:
    """Set the bands of the step and of the tax. A measured packed step has no error of its own."""
    packed_s, measured = rows["packed_step_time_s"], rows.given("packed_step_s")
    low_s, high_s = (packed_s * np.where(measured, 1.0, factor) for factor in packed)
    less_s, more_s = ((rows["step_time_s"] - packed_s) * factor for factor in delay)
    job_usd = rows["job_usd_per_day"]
    return rows.set(
        step_time_low_s=low_s + less_s,
        step_time_high_s=high_s + more_s,
        placement_tax_low_usd_per_day=job_usd * less_s / (packed_s + less_s),
        placement_tax_high_usd_per_day=job_usd * more_s / (packed_s + more_s),
    )
