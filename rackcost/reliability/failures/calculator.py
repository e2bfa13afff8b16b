"""``failures``: how often a node, a rack, a job or a fleet loses a node."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import FILLED_IN, fill_and_list, forget_filled
from rackcost.engine.hardware import MOST_GPUS, Hardware, with_system
from rackcost.engine.rows import Rows
from rackcost.formulas import failures
from rackcost.formulas.arrays import or_else
from rackcost.inputs.columns import Column
from rackcost.inputs.options import Option
from rackcost.reliability.rates import MTBF_COLUMN, NODE_MTBF, field_mtbfs_days, with_mtbf

_OPTIONS = (
    Hardware.system,
    Option(
        "count",
        "Nodes, any one of which stops the job.",
        name="nodes",
        low=1,
        high=MOST_GPUS,
        why_default="from --gpus or --racks; else one NVLink domain",
    ),
    Option("count", "The same in GPUs, rounded up to nodes.", name="gpus", low=1, high=MOST_GPUS),
    Option("count", "The same in whole racks.", name="racks", low=1, high=MOST_GPUS, echo="given"),
    NODE_MTBF,
    Option(
        "days",
        "The stretch of time for p_failure and expected_failures.",
        name="window_days",
        default=7.0,
        low=1e-9,
        high=100_000,
        why_default="one week",
    ),
    FILLED_IN,
)
_ANSWERS = (
    Column(
        "number", "Mean days between failures of any of the nodes.", name="days_between_failures"
    ),
    Column("number", "The same at the worst MTBF in the field.", name="days_between_failures_low"),
    Column("number", "The same at the best MTBF in the field.", name="days_between_failures_high"),
    Column("share", "Chance of at least one failure within the window.", name="p_failure"),
    Column("number", "Mean failures within the window.", name="expected_failures"),
    MTBF_COLUMN,
)


def _with_nodes(rows: Rows) -> Rows:
    """The size may be said in three ways, which must agree."""
    rows = forget_filled(rows, "nodes", "gpus")
    rows.set(
        in_gpus=np.ceil(rows["gpus"] / rows["gpus_per_node"]),
        in_racks=rows["racks"] * rows["nodes_per_domain"],
    )
    for one, other, message in (
        ("nodes", "in_gpus", "--gpus {gpus} is {in_gpus} nodes, but --nodes is {nodes}"),
        ("nodes", "in_racks", "--racks {racks} is {in_racks} nodes, but --nodes is {nodes}"),
        ("in_gpus", "in_racks", "--racks {racks} is {in_racks} nodes, --gpus {gpus} is {in_gpus}"),
    ):
        disagree = np.abs(rows[one] - rows[other]) > 0
        rows = rows.refuse(disagree, "on {system}, " + message + ": keep one")
    nodes = np.fmax(rows["nodes"], np.fmax(rows["in_gpus"], rows["in_racks"]))
    nodes = or_else(nodes, rows["nodes_per_domain"])
    rows = rows.set(all_nodes=nodes, all_gpus=nodes * rows["gpus_per_node"]).refuse(
        nodes * rows["gpus_per_node"] > MOST_GPUS,
        "{all_nodes} nodes of {system} are over the limit of {most:,.0f} GPUs: give fewer",
        most=MOST_GPUS,
    )
    return fill_and_list(rows, nodes=rows["all_nodes"], gpus=rows["all_gpus"])


def _compute(rows: Rows) -> Rows:
    rows = with_mtbf(_with_nodes(with_system(rows)))
    days, worst, best = (
        failures.time_between_failures(rows["nodes"], mtbf)
        for mtbf in (rows["mtbf_days"], *field_mtbfs_days(rows))
    )
    expected = rows["window_days"] / days
    return rows.set(
        days_between_failures=days,
        days_between_failures_low=worst,
        days_between_failures_high=best,
        p_failure=failures.failure_probability(expected),
        expected_failures=expected,
    )


CALCULATOR = Calculator(_OPTIONS, _ANSWERS, _compute)
