"""What a placed step costs against the packed one: the same figures in every command."""

from collections.abc import Mapping

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import dollars
from rackcost.formulas.arrays import Floats
from rackcost.formulas.placement import Span
from rackcost.formulas.step import Step
from rackcost.inputs.labels import Labels

_ROUNDING = 1e-12  # a placement that equals packed must lose exactly nothing


def set_tax(rows: Rows, step: Step, packed_s: Floats) -> None:
    step_s = np.where(step.total_s < packed_s * (1 + _ROUNDING), packed_s, step.total_s)
    loss = dollars.throughput_loss(packed_s, step_s)
    job_usd = dollars.usd_per_day(rows["gpus"], rows["usd_per_gpu_hour"])
    rows.set(
        step_time_s=step_s,
        packed_step_time_s=packed_s,
        comm_share=step.communication_s / step_s,
        throughput_loss=loss,
        job_usd_per_day=job_usd,
        placement_tax_usd_per_day=job_usd * loss,
    )


def off_nvlink(spans: Mapping[str, Span]) -> Labels:
    """The names of the groups that reach over more than one domain."""
    return Labels.of_flags({name: span.domains > 1 for name, span in spans.items()}, "none")
