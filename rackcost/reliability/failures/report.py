"""The page of ``failures``."""

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.output.pages import Field, table
from rackcost.output.terminal import Block, count, counted, figure, number
from rackcost.reliability.columns import FieldRange, Rates, Soft
from rackcost.reliability.failures.columns import OPTIONS, WINDOW_DAYS, Failures, Repairs, Size
from rackcost.reliability.report import assumed, chance, days, failure_facts, is_common


def report(result: Result[None]) -> list[Block]:
    rows = result.rows
    ran = rows.ok()
    one_window = is_common(ran, WINDOW_DAYS)
    window = counted(ran[WINDOW_DAYS][0], "day") if one_window else "the window"
    fields = [
        Field(Size.nodes, "nodes", count),
        Field(Size.gpus, "GPUs", count),
        Field(Failures.days_between_failures, "a failure\nevery", days),
        Field(Failures.p_failure, f"chance in\n{window}", chance),
        Field(Failures.expected_failures, f"failures in\n{window}", number),
    ]
    if not ran.blank(Soft.soft_mtbf_days).all():
        fields.append(Field(Repairs.days_between_repairs, "a repair\nevery", days))
    facts = [*failure_facts(ran, repairs=False), "nodes fail independently, at a constant rate"]
    return [_conclusion(ran), *table(rows, OPTIONS, fields), assumed(facts)]


def _conclusion(rows: Rows) -> str:
    """About the row that fails most often."""
    row = rows.row(int(np.argmin(rows[Failures.days_between_failures])))
    worst, best = figure(row[FieldRange.mtbf_low_days]), figure(row[FieldRange.mtbf_high_days])
    alike = is_common(rows, Rates.mtbf_days, Soft.soft_mtbf_days)
    lead = "One failed node stops a job, so" if alike else "At worst,"
    return (
        f"{lead} a job on {counted(row[Size.nodes], 'node')} of {row[Hardware.system]} is stopped "
        f"every {days(row[Failures.days_between_failures])}. Clusters report MTBFs from {worst} "
        f"to {best} days for such a node, which would make that "
        f"{days(row[Failures.days_between_failures_low])} to "
        f"{days(row[Failures.days_between_failures_high])}."
    )
