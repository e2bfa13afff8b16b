"""The options and answers of ``calibrate outages``."""

from rackcost.engine.hardware import MOST_GPUS, Hardware
from rackcost.formulas.outages import CONFIDENCE
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.reliability.outages.readers.times import DATE_ORDERS

_LOW, _HIGH = (
    f"The {end} end of its {CONFIDENCE:.0%} confidence interval." for end in ("low", "high")
)


class Log(Columns):
    files = Option(
        "texts",
        "Outage logs: the output of `sacctmgr -P show event Event=Node Start=DATE`, a sheet of "
        "node, start and end, or a trace of fault_start and fault_end events.",
        echo="never",
    )
    fleet_nodes = Option(
        "count",
        "The number of nodes that the log watches, since those that never failed are not in it.",
        low=2,
        high=MOST_GPUS,
        required=True,
    )
    system = Hardware.system.replace(
        help="The hardware that the log is from: the base of the saved system."
    )
    since = Option(
        "text",
        "When the log begins: sacctmgr's Start. If left out, at its first record.",
        echo="given",
    )
    until = Option("text", "When the log ends. If left out, at its last time.", echo="given")
    planned = Option(
        "text",
        "Words that mark a reason or state as planned, with commas between; none counts all.",
        default="maint,planned,scheduled,upgrade,reboot asap,reboot requested,powered down,future",
        why_default="what Slurm and operators write for drains that are no fault",
        echo="given",
    )
    date_order = Option(
        "name",
        "How to read a date such as 01/02/2026, where the log does not show it.",
        choices=DATE_ORDERS,
        echo="given",
    )
    save = Option("text", "Save the fit as a system in this folder, for --data.", echo="never")
    name = Option("text", "The name of the saved system.", echo="never")


class Fitted(Columns):
    node_mtbf_days = Column("number", "Days that one node is up, for each failure.")
    node_mtbf_low_days = Column("number", _LOW)
    node_mtbf_high_days = Column("number", _HIGH)
    repair_days = Column("number", "Mean days until a failed node is back.")
    repair_low_days = Column("number", _LOW)
    repair_high_days = Column("number", _HIGH)
    unavailability = Column("share", "Share of nodes down: repair / (MTBF + repair).")
    unavailability_low = Column("share", _LOW)
    unavailability_high = Column("share", _HIGH)
    correlation = Column("number", "Correlation between two nodes being down.")
    correlation_low = Column("number", _LOW)
    correlation_high = Column("number", _HIGH)
    window_days = Column("number", "Days that the log covers.")
    outages = Column("count", "Unplanned outages, after merging.")
    open_outages = Column("count", "Those of them that had not ended when the log did.")
    planned_outages = Column("count", "Planned drains, which are left out.")
    measured_usable_fraction = Column("share", "Capacity in whole racks, replayed from the log.")
    error_before = Column("share", "The model's error on that, with the system's old values.")
    error_after = Column("share", "Its error with the fit.")
    error_held_out = Column("share", "Mean size of the error when each half predicts the other.")


class Before(Columns, release=2):
    node_mtbf_before_days = Column("number", "The MTBF that the system had before the fit.")
    repair_before_days = Column("number", "Its mean repair time.")
    unavailability_before = Column("share", "Its unavailability.")
    correlation_before = Column("number", "Its correlation.")


class Observed(Columns, release=2):
    window_start = Column("text", "The date, or the day, on which the window begins.")
    window_end = Column("text", "When it ends.")
    records = Column("count", "The log's records in the window, before merging.")
    nodes_in_log = Column("count", "The nodes that they name.")
    planned_reasons = Column("text", "The commonest reasons of the planned drains.")
    days_between_failures = Column("number", "Mean days between failures in the whole fleet.")
    nodes_down = Column("number", "Mean nodes down in the long run.")
    correlated = Column("switch", "Whether nodes go down together more often than by chance.")


class Replay(Columns):
    system = Log.system
    fleet_nodes = Log.fleet_nodes
    slice = Column("count", "Nodes that a job needs in one rack.")
    measured_usable_fraction = Column("share", "Capacity in such slices, replayed from the log.")
    usable_fraction_before = Column("share", "The model's, with the system's old values.")
    error_before = Fitted.error_before
    usable_fraction_after = Column("share", "The model's, with the fit.")
    error_after = Fitted.error_after


class Sums(Columns, prefix="sums:"):
    """The terms of the fit, from ``formulas.outages.Totals``."""

    failures = Column("count")
    repairs = Column("count")
    outage_days = Column("number")
    down_days = Column("number")
    service_days = Column("number")
    down_share = Column("share")
    pair_down_share = Column("share")


# Each in the order of formulas.outages.Fit, as is Before.
ESTIMATES = (Fitted.node_mtbf_days, Fitted.repair_days, Fitted.unavailability, Fitted.correlation)
LOW_ENDS = tuple(column for column in Fitted if column.help == _LOW)
HIGH_ENDS = tuple(column for column in Fitted if column.help == _HIGH)
