"""The options and answers of ``failures``."""

from rackcost.engine.filled import FILLED_IN
from rackcost.engine.hardware import MOST_GPUS, Hardware
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.reliability.columns import FieldRange, Rates, Soft


class Size(Columns):
    nodes = Option(
        "count",
        "Nodes, any one of which stops the job.",
        low=1,
        high=MOST_GPUS,
        why_default="from --gpus or --racks; else one NVLink domain",
    )
    gpus = Option("count", "The same in GPUs, rounded up to nodes.", low=1, high=MOST_GPUS)
    racks = Option("count", "The same in whole racks.", low=1, high=MOST_GPUS, echo="given")


class Failures(Columns):
    days_between_failures = Column("number", "Mean days between failures of any node, soft or not.")
    days_between_failures_low = Column("number", "The same at the worst reported MTBF.")
    days_between_failures_high = Column("number", "The same at the best reported MTBF.")
    p_failure = Column("share", "Chance of at least one failure within the window.")
    expected_failures = Column("number", "Mean failures within the window.")


class Repairs(Columns, release=2):
    days_between_repairs = Column("number", "Mean days between failures that take a node out.")


class Nodes(Columns):
    in_gpus = Column("count", "The nodes that gpus stands for.")
    in_racks = Column("count", "The nodes that racks stands for.")


WINDOW_DAYS = Option(
    "days",
    "The stretch of time for p_failure and expected_failures.",
    default=7.0,
    low=1e-9,
    high=100_000,
    why_default="one week",
    name="window_days",
)
OPTIONS = (
    Hardware.system,
    *Size,
    Rates.node_mtbf_days,
    Soft.soft_mtbf_days,
    WINDOW_DAYS,
    FILLED_IN,
)
ANSWERS = (*Failures, Rates.mtbf_days, *FieldRange, *Repairs)
