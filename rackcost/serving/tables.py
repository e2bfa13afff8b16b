"""The columns of the advice of ``serve``, and of its second tables."""

from rackcost.engine.hardware import Hardware
from rackcost.inputs.columns import Column, Columns
from rackcost.network.placements import Placement
from rackcost.serving.columns import (
    ALL_IN,
    MIN_SPEED,
    MODE_AND_CHOSEN,
    RATE,
    SPEED,
    Cost,
    Fleet,
    Tax,
)


class Verdict(Columns, release=2):
    recommended = Column(
        "switch",
        "True for the row with the lowest all-in price, among those for the same work that fit "
        "and meet their targets. Blank without a price.",
    )
    systems_compared = Column("count", "The systems that have a price for the same work.")
    extra_cost = Column("share", "What it costs all-in over the recommended line.")
    throughput_ratio = Column("number", "Its output tokens a GPU over those of against.")
    against = Column("text", "The system that was named last.")
    scenario = Column("text", "The other inputs that differ between the rows.")


def _table(name: str, *columns: Column) -> type[Columns]:
    """Most of a table's columns are declared elsewhere."""
    shown = (Hardware.system, *columns, Placement.placement, Verdict.scenario)
    return type(name, (Columns,), {column.name: column for column in shown})


_POINT = (*MODE_AND_CHOSEN, SPEED, RATE, Cost.usd_per_million_output_tokens, ALL_IN)
_BOUGHT = (Fleet.racks_needed, Fleet.gpus_needed, Fleet.total_usd_per_day)
Comparison = _table("Comparison", MIN_SPEED, *_POINT, *_BOUGHT, *Tax, *Verdict)
BetterBuy = _table("BetterBuy", MIN_SPEED, *_POINT)
Peak = _table("Peak", Verdict.against, Verdict.throughput_ratio, MIN_SPEED)
Frontier = _table("Frontier", *_POINT)
