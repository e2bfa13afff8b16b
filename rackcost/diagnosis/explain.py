"""`diagnose --explain`: the measured step and the gap, then `step-time`'s working."""

from rackcost.diagnosis.columns import MEASURED_STEP_S, Diagnosis, Measured, Verdict
from rackcost.diagnosis.readers.settings import TORCHTITAN
from rackcost.engine.calculator import Result
from rackcost.output.pages import working
from rackcost.output.terminal import Block, count, duration, usd
from rackcost.training import explain as step_time
from rackcost.training.columns import StepTime


def explain(result: Result[Diagnosis]) -> list[Block]:
    row, predicted = result.rows.row(), step_time.explain(Result(result.rows, None))
    if not row.has(MEASURED_STEP_S):
        return predicted
    measured, job = duration(row[MEASURED_STEP_S]), usd(row[StepTime.job_usd_per_day])
    each = (
        "global batch x sequence / (tps x GPUs)"
        if row[Measured.framework] == TORCHTITAN
        else "step"
    )
    median = (
        f"measured = the median {each}, without warm-up, repeats or profiled steps",
        f"{measured}, over {count(row[Measured.measured_steps])} of "
        f"{count(result.details.steps.size)} logged steps",
    )
    gaps = [
        (
            f"{name} = job's dollars x (1 - {against} step / measured), if above 0",
            f"{job} x (1 - {duration(row[step])} / {measured}) = {usd(row[dollars])} a day",
        )
        for name, against, step, dollars in (
            ("gap", "packed", StepTime.packed_step_time_s, Verdict.gap_usd_per_day),
            ("unexplained", "placed", StepTime.step_time_s, Verdict.unexplained_usd_per_day),
        )
    ]
    is_typed = MEASURED_STEP_S.name in result.rows.context.typed
    return [*working("The run:", [median] * (not is_typed) + gaps), *predicted]
