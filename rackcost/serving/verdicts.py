"""The sentences of the page of ``serve`` that compare systems."""

from __future__ import annotations

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.formulas.arrays import Bools
from rackcost.inputs.quantities import plain
from rackcost.serving.columns import MIN_SPEED, Demand, Latency, Memory
from rackcost.serving.groups import is_frontier
from rackcost.serving.tables import Peak, Verdict

_MOST_LISTED = 8  # the round speeds of a frontier


def comparison(result: Result[None], lines: Rows) -> str:
    """Which system leads in tokens a GPU, and which is the cheapest. ``lines`` all ran."""
    lead, leader = _lead(result, lines.take(~lines.blank(Verdict.throughput_ratio)))
    return f"{lead} {_cheapest(lines, leader)}".strip()


def _lead(result: Result[None], compared: Rows) -> tuple[str, str]:
    if not compared.size:
        return "", ""
    for_demand, scope, bought = not compared.blank(Demand.requests_per_s).all(), "", ""
    if is_frontier(result.rows):  # a demand picks other replicas, so its lines may miss the peak
        compared = result.table(Peak)
        scope = f"At its peak over all speeds{', whatever the demand' * for_demand}, "
    else:
        listed = "speeds" if len(np.unique(compared[MIN_SPEED])) > 1 else "cases"
        scope = f"At best among the {listed} listed, " * (compared.size > 1)
        bought = ", in the replicas that this demand buys" * for_demand
    row = compared.row(int(compared[Verdict.throughput_ratio].argmax()))
    lead = row.format("{system} delivers {throughput_ratio:.2f}x the tokens a GPU of {against}")
    where = f" at {plain(row[MIN_SPEED])} tokens/s a user" * row.has(MIN_SPEED)
    return f"{scope}{lead}{where}{bought}.", row[Hardware.system]


def _cheapest(lines: Rows, leader: str) -> str:
    rivals = lines.take(lines[Verdict.systems_compared] > 1)
    systems, wins = rivals[Hardware.system].compact(), rivals[Verdict.recommended] == 1
    if not wins.any():
        return ""
    all_fit, all_meet = rivals[Memory.fits].all(), rivals[Latency.meets_targets].all()
    if leader in systems.values and len(systems.values) == 2 and all_fit and all_meet:
        own = rivals.take(systems.isin(leader))
        won = own[Verdict.recommended] == 1
        if not won.any():
            return f"All-in, it is dearer{' throughout' * (own.size > 1)}."
        return f"All-in, it is cheaper{_where(own, won)}."
    best = rivals.take(wins)
    winners = best[Hardware.system].compact()
    each = [f"{name}{_where(best, winners.isin(name))}" for name in winners.values]
    among = " that meets the targets" if not all_meet else " that fits" * (not all_fit)
    scope = " of the lines with a price and a rival," * (rivals.size < lines.size)
    return f"All-in,{scope} the cheapest{among} is {'; '.join(each)}."


def _where(cases: Rows, won: Bools) -> str:
    speeds = cases[MIN_SPEED]
    if won.all():
        return " throughout" * (cases.size > 1)
    if (
        len(np.unique(speeds)) == cases.size
        and won.sum() <= _MOST_LISTED
        and not np.isnan(speeds).any()
    ):
        return f" at {listing(map(plain, speeds[won].tolist()))} tokens/s"
    return f" in {won.sum()} of {cases.size} cases"
