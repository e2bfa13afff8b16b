"""``cost --explain``: the first row's ledger, term by term."""

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Priced
from rackcost.formulas.arrays import Floats
from rackcost.inputs.columns import Column
from rackcost.output.pages import working
from rackcost.output.terminal import Block, count, figure, usd
from rackcost.planning.columns import Breakdown, Cost, Job, LedgerTerms
from rackcost.reliability.checkpoint.columns import Goodput, Losses
from rackcost.reliability.checkpoint.explain import goodput_steps
from rackcost.reliability.report import unavailability_step
from rackcost.training.columns import StepTime


def explain(result: Result[None]) -> list[Block]:
    row = result.rows.row()

    def term(column: Column[Floats]) -> str:
        return figure(row[column], 5)

    def step(part: Column[Floats], formula: str, numbers: str) -> tuple[str, str]:
        name = part.name.removesuffix("_usd_per_day")
        return f"{name} = {formula}", f"{numbers} = {usd(row[part])}"

    job, loss = usd(row[Cost.job_usd_per_day]), term(Job.throughput_loss)
    gpus, held = count(row[LedgerTerms.billed_gpus]), count(row[LedgerTerms.held_gpus])
    day, rounded = f"{usd(row[Priced.usd_per_gpu_hour])} x 24", row[Breakdown.rounded_up_gpus]
    placed = f"{job} x (1 - {loss})" + f" x {term(Cost.running_share)} running" * row.has(Job.racks)
    waits = ", and the waits for slices" * row.has(Job.racks)
    timed, jobs = "job x (1 - loss) x its share of the time", term(LedgerTerms.jobs)
    steps = [
        step(Cost.job_usd_per_day, "GPUs x price x 24", f"{gpus} x {day}"),
        step(Cost.placement_tax_usd_per_day, "job x throughput_loss", f"{job} x {loss}"),
        step(
            Cost.catch_up_usd_per_day, "job x loss / (1 - loss)", f"{job} x {loss} / (1 - {loss})"
        ),
        *goodput_steps(row),
        step(
            Cost.useful_usd_per_day,
            "job x (1 - loss) x goodput",
            f"{placed} x {term(Goodput.goodput)}",
        ),
        step(Cost.checkpoint_usd_per_day, timed, f"{placed} x {term(Losses.checkpoint_share)}"),
        step(Cost.rework_usd_per_day, timed, f"{placed} x {term(Losses.rework_share)}"),
        step(Cost.restart_usd_per_day, timed, f"{placed} x {term(Losses.restart_share)}{waits}"),
        unavailability_step(row),
        step(
            Cost.idle_usd_per_day,
            "(GPUs in whole slices x idle GPUs beside each + rounding) x jobs x price x 24",
            f"({held} x {term(LedgerTerms.idle_per_held)} + {count(rounded)}) x {jobs} x {day}",
        ),
        step(
            Cost.down_usd_per_day,
            "GPUs in whole slices x broken GPUs beside each x jobs x price x 24",
            f"{held} x {term(LedgerTerms.down_per_held)} x {jobs} x {day}",
        ),
    ]
    if row.has(Cost.step_time_s):
        formula = f"throughput_loss = 1 - packed step / placed step, {row[Cost.loss_source]}"
        ratio = f"{term(StepTime.packed_step_time_s)} / {term(Cost.step_time_s)}"
        steps.insert(0, (formula, f"1 - {ratio} = {loss}"))
    return working("Dollars a day, and times in seconds:", steps)
