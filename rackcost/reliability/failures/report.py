"""The page of ``failures``."""

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.output.pages import Field, table, working
from rackcost.output.terminal import Block, count, counted, figure, number
from rackcost.reliability.failures.calculator import CALCULATOR
from rackcost.reliability.rates import field_mtbfs_days
from rackcost.reliability.report import assumed, chance, days, failure_facts, is_common


def report(rows: Rows) -> list[Block]:
    ran = rows.ok()
    one_window = is_common(ran, "window_days")
    window = counted(ran["window_days"][0], "day") if one_window else "the window"
    fields = [
        Field("nodes", "nodes", count),
        Field("gpus", "GPUs", count),
        Field("days_between_failures", "a failure\nevery", days),
        Field("p_failure", f"chance in\n{window}", chance),
        Field("expected_failures", f"failures in\n{window}", number),
    ]
    facts = [*failure_facts(ran, repairs=False), "nodes fail independently, at a constant rate"]
    return [*table(rows, CALCULATOR.options, fields), _conclusion(ran), assumed(facts)]


def explain(rows: Rows) -> list[Block]:
    row = rows.row()
    nodes, mtbf, expected = count(row["nodes"]), figure(row["mtbf_days"]), row["expected_failures"]
    steps = [
        (
            "days_between_failures = MTBF / nodes",
            f"{mtbf} / {nodes} = {figure(row['days_between_failures'])}",
        ),
        (
            "expected_failures = nodes x window / MTBF",
            f"{nodes} x {figure(row['window_days'])} / {mtbf} = {figure(expected)}",
        ),
        (
            "p_failure = 1 - exp(-expected_failures)",
            f"1 - exp(-{figure(expected)}) = {figure(row['p_failure'])}",
        ),
    ]
    return working(f"{counted(row['nodes'], 'node')} in series:", steps)


def _conclusion(rows: Rows) -> str:
    """About the row that fails most often."""
    shortest = rows.take(np.array([np.argmin(rows["days_between_failures"])]))
    row = shortest.row()
    worst, best = (figure(float(mtbf[0])) for mtbf in field_mtbfs_days(shortest))
    lead = "One failed node stops a job, so" if is_common(rows, "mtbf_days") else "At worst,"
    return (
        f"{lead} a job on {counted(row['nodes'], 'node')} of {row['system']} is stopped every "
        f"{days(row['days_between_failures'])}. Clusters report MTBFs from {worst} to {best} days "
        f"for such a node, which would make that {days(row['days_between_failures_low'])} to "
        f"{days(row['days_between_failures_high'])}."
    )
