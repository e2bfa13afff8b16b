"""`calibrate runs --explain`."""

from rackcost.calibration.runs.columns import Calibration, Each, Fit, Measured
from rackcost.engine.calculator import Result
from rackcost.output.pages import working
from rackcost.output.terminal import Block, count, duration, percent


def explain(result: Result[Calibration]) -> list[Block]:
    row, first = result.details.fit, result.details.runs.row()
    steps = [
        (
            "step = compute_scale x (kernels + bubble + traffic in NVLink) + overhead_scale x "
            "other + network_scale x traffic outside it + step_floor_s",
            f"{duration(first[Each.after_step_time_s])} for {first[Each.run]}, which was predicted "
            f"at {duration(first[Each.before_step_time_s])} and took "
            f"{duration(first[Measured.measured_step_time_s])}",
        ),
        (
            "error = median of |predicted / measured - 1|",
            f"{percent(row[Fit.error_before])} before and {percent(row[Fit.error_after])} after, "
            f"over {count(row[Fit.runs])} runs",
        ),
    ]
    if row.has(Fit.band_low):
        formula = "band = exp(t x deviation of the left-out errors, pooled with a 10% scatter)"
        steps.append((formula, f"{row[Fit.band_low]:.3f} to {row[Fit.band_high]:.3f}"))
    title = "The fit weighs log(predicted / measured) against how far each value moves."
    return working(title, steps)
