"""The shortest step that the GPUs' peak allows, which a measured step cannot beat."""

import numpy as np

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.engine.models import MODEL, with_model
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import TERA, Floats, Ints
from rackcost.formulas.step import model_flops
from rackcost.network.fabric import with_fabric
from rackcost.training.columns import GPUS, PACKED_STEP_S, StepDetail, Training
from rackcost.training.setup import setup_of, with_job


def refuse_steps_over_peak(rows: Rows) -> Rows:
    """Call it after ``with_job``."""
    return rows if rows.blank(PACKED_STEP_S).all() else _refuse(rows, rows, np.arange(rows.size))


def refuse_unpriced_steps_over_peak(rows: Rows) -> Rows:
    """The same for rows that name a model but are not predicted. They gain no columns."""
    named = ~rows.blank(PACKED_STEP_S) & ~(rows.blank(MODEL) & rows.blank(ShapeFlags.layers))
    if not named.any():
        return rows
    jobs = rows.trial().take(named).attempt(lambda some: with_job(with_model(with_fabric(some))))
    return _refuse(rows, jobs, jobs.origin) if jobs.size else rows


def _refuse(rows: Rows, jobs: Rows, index: Ints) -> Rows:
    def in_rows(values: Floats) -> Floats:
        spread = np.full(rows.size, np.nan)
        spread[index] = values
        return spread

    peak_flops_s = jobs[GPUS] * jobs[StepDetail.peak_tflops] * TERA
    least_s = in_rows(model_flops(setup_of(jobs).job) / peak_flops_s)
    return rows.refuse(
        rows[PACKED_STEP_S] < least_s,
        "--packed-step-s {packed_step_s} beats the GPUs' peak: {batch} sequences of {tokens} "
        "tokens take at least {least_s:.3g} s on {gpus} GPUs in {precision}. Check its unit, and "
        "give the --global-batch, --seq-len and --precision of your run",
        least_s=least_s,
        batch=in_rows(jobs[Training.global_batch]),
        tokens=in_rows(jobs[Training.seq_len]),
    )
