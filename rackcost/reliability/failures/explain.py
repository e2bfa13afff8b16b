"""``failures --explain``."""

from rackcost.engine.calculator import Result
from rackcost.output.pages import working
from rackcost.output.terminal import Block, count, counted, figure
from rackcost.reliability.columns import Rates, Soft
from rackcost.reliability.failures.columns import WINDOW_DAYS, Failures, Size


def explain(result: Result[None]) -> list[Block]:
    row = result.rows.row()
    nodes, mtbf, expected = (
        count(row[Size.nodes]),
        figure(row[Rates.mtbf_days]),
        row[Failures.expected_failures],
    )
    steps = []
    if row.has(Soft.soft_mtbf_days):
        both = figure(row[Failures.days_between_failures] * row[Size.nodes])
        numbers = f"1 / (1 / {mtbf} + 1 / {figure(row[Soft.soft_mtbf_days])}) = {both}"
        steps.append(("MTBF = 1 / (1 / node_mtbf_days + 1 / soft_mtbf_days)", numbers))
        mtbf = both
    steps += [
        (
            "days_between_failures = MTBF / nodes",
            f"{mtbf} / {nodes} = {figure(row[Failures.days_between_failures])}",
        ),
        (
            "expected_failures = nodes x window / MTBF",
            f"{nodes} x {figure(row[WINDOW_DAYS])} / {mtbf} = {figure(expected)}",
        ),
        (
            "p_failure = 1 - exp(-expected_failures)",
            f"1 - exp(-{figure(expected)}) = {figure(row[Failures.p_failure])}",
        ),
    ]
    return working(f"{counted(row[Size.nodes], 'node')} in series:", steps)
