"""How often nodes fail and how long they stay down: the columns that several commands share."""

from rackcost.engine.filled import FILLED_IN
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option

FIELD_CORRELATION = 0.0124  # across the whole fleet of the InfiniteHBD trace


class Rates(Columns):
    node_mtbf_days = Option(
        "days",
        "Mean days between failures of one node of this system, or the name of a measured cluster "
        "(llama3, rsc1), which is scaled to this node.",
        low=0.001,
        high=1e15,
        or_name=True,
        why_default="the system's own if it was calibrated; else 490 days for 4 GPUs, scaled to "
        "the node. That figure is widely quoted but unsourced; Llama 3's run gives 528",
    )
    repair_days = Option(
        "days",
        "Mean days until a failed node is back. Use the mean: the median is far shorter.",
        high=100_000,
        why_default="from the unavailability if that is given, or the system's own; else 10 days, "
        "which gives the 2% of nodes down that is reported for NVL72",
    )
    unavailability = Option(
        "share",
        "Share of the time that a node is down. Any two of MTBF, repair time and this give the "
        "third.",
        high=0.9999,
        why_default="repair / (MTBF + repair)",
    )
    correlation = Option(
        "share",
        "Correlation between any two nodes of the fleet being down, so that failures come in "
        f"waves. One fleet's trace gives {FIELD_CORRELATION}.",
        high=0.99,
        why_default="the system's own if it was calibrated; else independent failures",
    )
    rack_mtbf_days = Option(
        "days",
        "Mean days between faults that take a whole rack (switch tray, cooling). Off if left out.",
        low=0.01,
        high=1e9,
    )
    rack_repair_days = Option(
        "days",
        "Mean days until a rack is back from a whole-rack fault.",
        high=100_000,
        why_default="1 day, an assumption: no measurement was found",
    )
    mtbf_days = Column("number", "The MTBF of one node that the answers use.")
    mtbf_source = Column("text", "The measured cluster that node_mtbf_days names.")


class FieldRange(Columns, release=2):
    mtbf_low_days = Column("number", "The worst MTBF that clusters report for such a node.")
    mtbf_high_days = Column("number", "The best MTBF that clusters report for such a node.")


class Soft(Columns, release=2):
    soft_mtbf_days = Option(
        "days",
        "Mean days between one node's interruptions that need a restart but no repair (hangs, "
        "software, link flaps). They come on top of node_mtbf_days. Off if left out.",
        low=0.001,
        high=1e15,
    )


REPAIR_OPTIONS = (Rates.node_mtbf_days, Rates.repair_days, Rates.unavailability, FILLED_IN)
CASE = Column("text", "The inputs that tell this case from the others.", name="case")
