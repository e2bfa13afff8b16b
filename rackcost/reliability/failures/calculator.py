"""``failures``: how often a node, a rack, a job or a fleet loses a node."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import MOST_GPUS, Hardware, with_system
from rackcost.engine.rows import Rows
from rackcost.formulas import failures
from rackcost.formulas.arrays import or_else
from rackcost.reliability.columns import FieldRange, Rates, Soft
from rackcost.reliability.failures.columns import (
    ANSWERS,
    OPTIONS,
    WINDOW_DAYS,
    Failures,
    Nodes,
    Repairs,
    Size,
)
from rackcost.reliability.rates import with_field_range, with_mtbf


def _with_nodes(rows: Rows) -> Rows:
    """The size may be said in three ways, which must agree."""
    rows = forget_filled(rows, Size.nodes, Size.gpus)
    rows[Nodes.in_gpus] = np.ceil(rows[Size.gpus] / rows[Hardware.gpus_per_node])
    rows[Nodes.in_racks] = rows[Size.racks] * rows[Hardware.nodes_per_domain]
    for one, other, message in (
        (Size.nodes, Nodes.in_gpus, "--gpus {gpus} is {in_gpus} nodes, but --nodes is {nodes}"),
        (Size.nodes, Nodes.in_racks, "--racks {racks} is {in_racks} nodes, but --nodes is {nodes}"),
        (
            Nodes.in_gpus,
            Nodes.in_racks,
            "--racks {racks} is {in_racks} nodes, --gpus {gpus} is {in_gpus}",
        ),
    ):
        disagree = np.abs(rows[one] - rows[other]) > 0
        rows = rows.refuse(disagree, "on {system}, " + message + ": keep one")
    nodes = or_else(
        rows[Size.nodes], rows[Nodes.in_gpus], rows[Nodes.in_racks], rows[Hardware.nodes_per_domain]
    )
    gpus = nodes * rows[Hardware.gpus_per_node]
    return fill_and_list(rows, {Size.nodes: nodes, Size.gpus: gpus}).refuse(
        gpus > MOST_GPUS,
        "{nodes} nodes of {system} are over the limit of {most:,.0f} GPUs: give fewer",
        most=MOST_GPUS,
    )


def _compute(rows: Rows) -> Rows:
    rows = with_field_range(with_mtbf(_with_nodes(with_system(rows))))
    for days, mtbf in (
        (Failures.days_between_failures, Rates.mtbf_days),
        (Failures.days_between_failures_low, FieldRange.mtbf_low_days),
        (Failures.days_between_failures_high, FieldRange.mtbf_high_days),
    ):
        each = failures.interruption_mtbf(rows[mtbf], rows[Soft.soft_mtbf_days])
        rows[days] = failures.time_between_failures(rows[Size.nodes], each)
    rows[Repairs.days_between_repairs] = failures.time_between_failures(
        rows[Size.nodes], rows[Rates.mtbf_days]
    )
    rows[Failures.expected_failures] = rows[WINDOW_DAYS] / rows[Failures.days_between_failures]
    rows[Failures.p_failure] = failures.failure_probability(rows[Failures.expected_failures])
    return rows


CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute)
