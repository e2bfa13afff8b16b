"""The sentences with which the page of ``serve`` opens: what to buy, and how systems compare."""

from __future__ import annotations

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.formulas.arrays import Bools
from rackcost.inputs.quantities import plain
from rackcost.output.terminal import count, duration, number, percent, span, usd
from rackcost.serving.columns import (
    ALL_IN,
    MIN_SPEED,
    RATE,
    Cost,
    Demand,
    Deployment,
    FirstToken,
    Fleet,
    Latency,
    Memory,
    Target,
    WorkingSet,
)
from rackcost.serving.groups import is_frontier
from rackcost.serving.tables import Peak, Verdict

_MOST_LISTED = 8  # the round speeds of a frontier


def decision(lines: Rows, better_buys: Rows) -> str:
    """``lines`` all ran. One case gets its purchase, and several the cheapest system of each."""
    able = lines.take((lines[Memory.fits] == 1) & (lines[Latency.meets_targets] == 1))
    if not able.size:
        return ""
    rivals = lines.take(lines[Verdict.systems_compared] > 1)
    best = leading_line(able)
    is_one_case = max(best[Verdict.systems_compared], 1) == lines.size
    if is_one_case and best.has(Fleet.racks_needed):
        return f"{_purchase(best)} {_runner_up(able)}".strip()
    if rivals.size and (cheapest := _cheapest(rivals, lines.size)):
        return f"{cheapest} {_price(best)} {_runner_up(able)}".strip() if is_one_case else cheapest
    if not able.blank(Fleet.racks_needed).any() and not able.blank(ALL_IN).any():
        return _purchases(able)
    which = "At the lowest price, a" if lines.size > 1 else "A"
    if better_buys.size and better_buys[ALL_IN].min() < best[ALL_IN]:
        which, best = "At the lowest all-in price, a", leading_line(better_buys)
    return f"{which} {_replica(best)}"


def leading_line(lines: Rows) -> Row:
    """The line that sentences quote: a recommended one, and of those the cheapest."""
    keys = -lines[RATE], lines[ALL_IN], lines[Memory.fits] == 0, lines[Verdict.recommended] != 1
    return lines.row(int(np.lexsort(keys)[0]))


def _purchase(row: Row) -> str:
    racks, unit = row[Fleet.racks_needed], "rack" if row[Hardware.nodes_per_domain] > 1 else "node"
    power = f" and {count(row[Fleet.power_kw])} kW" * row.has(Fleet.power_kw)
    dollars = f", for {usd(row[Fleet.total_usd_per_day])} a day" * row.has(ALL_IN)
    offload = " Its prefix cache needs host memory too." * (row[WorkingSet.working_set_fits] == 0)
    if (miss_s := row[FirstToken.ttft_miss_s]) > row[Target.max_ttft_p99_s]:
        offload += (
            f" A request that misses the cache waits {duration(miss_s)}, so the 99th percentile "
            "holds only while under 1% do."
        )
    return (
        f"Buy {count(racks)} {unit}{'s' * (racks > 1)} of {row[Hardware.system]}: "
        f"{count(row[Fleet.gpus_needed])} GPUs{power}{dollars}.{offload}"
    )


def _purchases(lines: Rows) -> str:
    return (
        f"These cases take {span(lines[Fleet.gpus_needed], count)} GPUs, for "
        f"{span(lines[Fleet.total_usd_per_day], usd)} a day."
    )


def _price(row: Row) -> str:
    gpus = count(row[Deployment.replica_gpus])
    return f"It costs {usd(row[ALL_IN])} a million output tokens, in {gpus}-GPU replicas."


def _runner_up(able: Rows) -> str:
    others = able.take(~able.blank(Verdict.extra_cost))
    if not others.size:
        return ""
    row = others.row(int(others[Verdict.extra_cost].argmin()))
    extra = row[Verdict.extra_cost]
    more = f"{percent(extra)} more" if extra < 1 else f"{number(1 + extra, 2)} times as much"
    return f"The next best, {row[Hardware.system]}, costs {more}."


def _replica(row: Row) -> str:
    gpus = f"{count(row[Deployment.replica_gpus])} GPU{'s' * (row[Deployment.replica_gpus] > 1)}"
    if row[Deployment.prefill_gpus]:
        gpus += f", fed by {number(row[Deployment.prefill_gpus], 2)} prefill GPUs,"
    price = row[Cost.usd_per_million_output_tokens]
    dollars = f", for {usd(price)} a million output tokens ({usd(row[ALL_IN])} all-in)"
    return (
        f"replica of {gpus} gives each user a token every {duration(row[Latency.tpot_s])}"
        f"{dollars * row.has(ALL_IN)}."
    )


def _cheapest(rivals: Rows, lines: int) -> str:
    best = rivals.take(rivals[Verdict.recommended] == 1)
    if not best.size:
        return ""
    winners = best[Hardware.system].compact()
    each = [f"{name}{_where(best, winners.isin(name))}" for name in winners.values]
    all_fit, all_meet = rivals[Memory.fits].all(), rivals[Latency.meets_targets].all()
    among = " that meets the targets" if not all_meet else " that fits" * (not all_fit)
    scope = ", where several compete," * (rivals.size < lines)
    return f"The cheapest system{among}{scope} is {'; '.join(each)}."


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


def throughput_lead(result: Result[None], lines: Rows) -> str:
    """The largest lead in tokens a GPU. With a demand and a speed, the bill says it all."""
    compared = lines.take(~lines.blank(Verdict.throughput_ratio))
    for_demand = not compared.blank(Demand.requests_per_s).all()
    if not compared.size or (for_demand and not is_frontier(result.rows)):
        return ""
    if is_frontier(result.rows):  # a line may hold a cheaper replica than the peak's
        compared = result.table(Peak)
        scope = f"At its peak over all speeds{', whatever the demand' * for_demand}, "
    else:
        listed = "speeds" if len(np.unique(compared[MIN_SPEED])) > 1 else "cases"
        scope = f"At best among the {listed} listed, " * (compared.size > 1)
    row = compared.row(int(compared[Verdict.throughput_ratio].argmax()))
    lead = row.format("{system} delivers {throughput_ratio:.2f}x the tokens a GPU of {against}")
    where = f" at {plain(row[MIN_SPEED])} tokens/s a user" * row.has(MIN_SPEED)
    return f"{scope}{lead}{where}."
