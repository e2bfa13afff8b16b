"""``plan --explain``: from the best plan's step to the price of a token."""

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Priced
from rackcost.formulas.arrays import GIGA
from rackcost.output.pages import working
from rackcost.output.terminal import Block, count, number, usd
from rackcost.planning.columns import Cost
from rackcost.planning.plan.columns import Plan, PlanTerms
from rackcost.planning.plan.report import run_tokens
from rackcost.reliability.checkpoint.columns import Goodput
from rackcost.training.columns import Training


def explain(result: Result[None]) -> list[Block]:
    row = result.rows.row(int(result.rows[Plan.rank].argmin()))
    tokens = f"{number(row[Plan.useful_tokens_per_day] / GIGA, 4)} billion"
    step_s, goodput, running = (
        number(row[term], 4) for term in (Cost.step_time_s, Goodput.goodput, Cost.running_share)
    )
    hours = number(row[Plan.gpu_hours_per_billion_tokens], 4)
    steps = [
        (
            "kept tokens a day = batch x seq_len / step x goodput x running share x 86,400",
            f"{count(row[Training.global_batch])} x {count(row[Training.seq_len])} / {step_s} x "
            f"{goodput} x {running} x 86,400 = {tokens}",
        ),
        (
            "GPU-hours a billion = (paid GPUs - backfilled GPUs) x 24 / kept tokens a day",
            f"{number(row[PlanTerms.net_paid_gpus], 4)} x 24 / {tokens} = {hours}",
        ),
    ]
    if row.has(Priced.usd_per_gpu_hour):
        price, billion = usd(row[Priced.usd_per_gpu_hour]), usd(row[Plan.usd_per_billion_tokens])
        steps.append(("price of a billion = GPU-hours x price", f"{hours} x {price} = {billion}"))
    if row.has(Plan.days):
        numbers = f"{run_tokens(row)} / {tokens} = {number(row[Plan.days])}"
        steps.append(("days = tokens / kept tokens a day", numbers))
    return [
        *working("The best plan:", steps),
        "`rackcost plan ... --csv | rackcost cost --from - --explain` works through its ledger, "
        "and the same with step-time through its step.",
    ]
