"""What a placed step costs against the packed one: the same figures in every command."""

from collections.abc import Mapping

import numpy as np

from rackcost.engine.hardware import Priced
from rackcost.engine.rows import Rows
from rackcost.formulas import dollars
from rackcost.formulas.arrays import Floats, where
from rackcost.formulas.placement import Span
from rackcost.formulas.step import Step
from rackcost.inputs.labels import Labels
from rackcost.training.columns import GPUS, STEP_PARTS, StepTime

_ROUNDING = 1e-12  # a placement that equals packed must lose exactly nothing


def set_step(rows: Rows, step: Step, packed_s: Floats, spans: Mapping[str, Span]) -> None:
    """The step and its parts, the groups that leave NVLink, and the loss in dollars."""
    total_s = step.total_s
    step_s = where(total_s < packed_s * (1 + _ROUNDING), packed_s, total_s)
    loss = dollars.throughput_loss(packed_s, step_s)
    job_usd = dollars.usd_per_day(rows[GPUS], rows[Priced.usd_per_gpu_hour])
    off_nvlink = {name: span.domains > 1 for name, span in spans.items()}
    rows.store(STEP_PARTS, step)
    rows[StepTime.off_nvlink] = Labels.of_flags(off_nvlink, "none")
    rows[StepTime.step_time_s] = step_s
    rows[StepTime.packed_step_time_s] = packed_s
    rows[StepTime.comm_share] = step.communication_s / step_s
    rows[StepTime.throughput_loss] = loss
    rows[StepTime.job_usd_per_day] = job_usd
    rows[StepTime.placement_tax_usd_per_day] = job_usd * loss


def slowed_part(rows: Rows, packed: Step, placed: Step) -> Labels:
    """The part that grew most, where there is a loss."""
    loses = rows[StepTime.throughput_loss] > 0
    if not loses.any():
        return Labels.repeat("", rows.size)
    most = np.argmax(np.subtract(placed[:-1], packed[:-1]), axis=0)
    return Labels(most, Step._fields).where(~loses, "")
