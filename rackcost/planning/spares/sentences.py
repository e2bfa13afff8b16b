"""The sentences on the page of ``spares``."""

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.output.terminal import Block, count, counted, figure, number, percent, share, usd
from rackcost.planning.columns import Assumed
from rackcost.planning.cost.report import assumed_groups
from rackcost.planning.objective import NEAR_BEST
from rackcost.planning.plan.columns import Plan
from rackcost.reliability.columns import FieldRange, Rates
from rackcost.reliability.report import chance, days
from rackcost.reliability.spares.columns import (
    Advised,
    Alternatives,
    Capacity,
    Fleet,
    Sizing,
    Spares,
    SpareTerms,
)
from rackcost.training.columns import GPUS

_WAVES = "If failures come in waves across the fleet"


def times(value: float) -> str:
    """
    >>> times(1.806), times(2e-5), times(0)
    ('1.8', '<0.01', '0')
    """
    return "<0.01" if 0 < value < 0.01 else number(value, 2)


def for_racks(rows: Rows, alternatives: Rows) -> list[Block]:
    """For one case: about its recommended row, or else the best of the slices asked for."""
    others = _by_name(alternatives)
    if "recommended" not in others:
        return []
    is_best, best = bool(rows[Capacity.recommended].any()), others["recommended"]
    prices = rows.get(Capacity.racks_needed), rows.get(Plan.gpu_hours_per_billion_tokens)
    order = np.lexsort((-rows[Capacity.usable_fraction], *prices, -rows[Capacity.recommended]))
    row = rows.row(int(order[0]))
    needs = row.has(Fleet.need_gpus)
    points = [_field_range(row, "racks")] if needs else []
    points += [_against_whole_racks(row, others) * is_best, _running_out(row), _idle(row)]
    verdict = (
        _buy(row, others) if needs else f"{'Use' if is_best else 'In'} {_capacity(row, others)}"
    )
    if is_best:
        points.insert(0, _price_of_the_larger_slice(row, others))
    else:
        racks = f" and {counted(best[Capacity.racks_needed], 'rack')} to buy" if needs else ""
        usable = percent(best[Capacity.usable_fraction])
        verdict += f"\nRecommended instead: {_cut(best)}, for {usable} usable{racks}."
    lines = [_owned(row, "rack") + verdict + _how_to_buy(row, "rack"), _rounder_size(best, others)]
    return ["\n".join(filter(None, lines)), _bullets([_why(best), *points])]


def for_pool(rows: Rows, alternatives: Rows) -> list[Block]:
    row, others = rows.row(), _by_name(alternatives)
    working = f"{counted(row[Sizing.working_nodes], 'node')} "
    working += f"({count(row[Sizing.working_nodes] * row[Hardware.gpus_per_node])} GPUs)"
    often = f"at least {share(row[Spares.availability])} of the time"
    if not row.has(Fleet.need_gpus):
        pool = row[Capacity.spares]
        verdict = f"Hold back {count(pool)} as spares: jobs can count on {working} {often}."
        verdict += _how_to_buy(row, "node")
        points = [_pool_in_waves(others), "--need-gpus sizes the pool on top of a job instead."]
    else:
        pool = others["recommended"][Alternatives.spares]
        verdict = (
            f"{_owned(row, 'node')}Buy {counted(row[Capacity.racks_needed], 'node')}, "
            f"{count(pool)} of them spare, to have {working} up {often}.{_waves(row, 'node')}"
        )
        points = [_field_range(row, "nodes")]
    short = f"The pool runs dry {_how_often(row)}."
    return [verdict, _bullets([short, _idle(row), *points])]


def for_several(rows: Rows) -> str:
    sizes = listing(map(count, sorted(set(rows[Sizing.recommended_slice].tolist()))), "or")
    if rows.blank(Assumed.assumed_group_gpus).all():
        return f"Use slices of {sizes} nodes: that makes a useful token cheapest, as in `plan`."
    return f"Use slices of {sizes} nodes. {_assumption(rows[Assumed.assumed_group_gpus].tolist())}"


def _how_to_buy(row: Row, noun: str) -> str:
    """--gpus describes a job, and is easily taken for the size of a purchase."""
    gpus = row[GPUS] if isinstance(row[GPUS], float) else 0
    paid_nodes = row[SpareTerms.paid_racks] * row[Hardware.nodes_per_domain]
    if row.has(Fleet.need_gpus) or not gpus > paid_nodes * row[Hardware.gpus_per_node]:
        return ""
    return f" To count the {noun}s to buy, give --need-gpus {gpus:.0f}."


def _assumption(group_gpus: list[float]) -> str:
    return (
        f"{assumed_groups(group_gpus)} Of two slices within {share(NEAR_BEST)} in cost, the larger "
        "is chosen, since it cannot be slower."
    )


def _by_name(alternatives: Rows) -> dict[str, Row]:
    each = map(alternatives.row, range(alternatives.size))
    return {row[Alternatives.alternative]: row for row in each}


def _bullets(points: list[str]) -> str:
    return "\n".join(f"- {point}" for point in points if point)


def _cut(row: Row) -> str:
    spares = (
        f"{counted(row[Capacity.spares], 'spare')} a rack" if row[Capacity.spares] else "no spares"
    )
    if row[Fleet.slice] == 1:
        return "slices of 1 node, which means no segment"
    return f"slices of {counted(row[Fleet.slice], 'node')}, with {spares}"


def _capacity(row: Row, others: dict[str, Row]) -> str:
    nodes = row[SpareTerms.paid_racks] * row[Hardware.nodes_per_domain]
    text = (
        f"{_cut(row)}: on average {number(row[Capacity.usable_nodes])} of {count(nodes)} nodes work"
    )
    gain = row[Capacity.gain_vs_full_rack]
    if row[Fleet.slice] == row[Hardware.nodes_per_domain] or not np.isfinite(gain):
        return text + "."
    whole = number(others["whole racks"][Alternatives.usable_nodes])
    if gain > 1:
        return f"{text}, against {whole} when jobs need whole racks."
    return (
        text
        + f", {percent(gain)} more than the {whole} when jobs need whole racks" * (gain > 0)
        + "."
    )


def _buy(row: Row, others: dict[str, Row]) -> str:
    cost = row[Capacity.needed_usd_per_day]
    priced = f" ({usd(cost)} a day)" if cost >= 0 else ""
    in_waves = others.get("failures in waves") if row[Capacity.recommended] else None
    return (
        f"Buy {counted(row[Capacity.racks_needed], 'rack')}{priced} and use {_cut(row)}. "
        f"You will drop below the {counted(row[Sizing.slices_needed], 'slice')} that you need "
        f"{_how_often(row)}.{_waves(row, 'rack', in_waves)}"
    )


def _rounder_size(best: Row, others: dict[str, Row]) -> str:
    """A need such as 5,000 GPUs rules out the slices that real jobs use."""
    if not (rounded := others.get("rounder size")) or rounded[Fleet.slice] == best[Fleet.slice]:
        return ""
    price = rounded[Plan.usd_per_billion_tokens]
    against = (
        f", for {usd(price)} a billion tokens against {usd(best[Plan.usd_per_billion_tokens])}"
    )
    return (
        f"{count(best[Fleet.need_gpus])} GPUs do not divide into groups of "
        f"{count(best[Spares.group_gpus])}, which rules out the usual slices. For "
        f"{count(rounded[Fleet.need_gpus])} GPUs, buy "
        f"{counted(rounded[Capacity.racks_needed], 'rack')} and use slices of "
        f"{counted(rounded[Fleet.slice], 'node')}{against * (price > 0)}."
    )


def _price_of_the_larger_slice(row: Row, others: dict[str, Row]) -> str:
    fewest = others.get("fewest racks")
    if not fewest or not (more := row[Capacity.racks_needed] - fewest[Capacity.racks_needed]) > 0:
        return ""
    cost = row[Capacity.needed_usd_per_day] - fewest[Capacity.needed_usd_per_day]
    return (
        f"Slices of {count(fewest[Fleet.slice])} would save {counted(more, 'rack')}"
        f"{f' ({usd(cost)} a day)' * (cost > 0)}, but only pay if the job runs less than "
        f"{percent(more / row[Capacity.racks_needed])} slower on them."
    )


def _waves(row: Row, noun: str, best: Row | None = None) -> str:
    """Goes with the headline: the one public trace shows independent failures to be hopeful."""
    if row[Rates.correlation]:
        return f" That allows for waves, at a correlation of {figure(row[Rates.correlation])}."
    needed = row[Advised.racks_needed_in_waves]
    waves = (
        f"\n{_WAVES}, as in one real trace (--correlation {figure(row[Advised.wave_correlation])}),"
    )
    if needed <= row[Capacity.racks_needed]:
        return f"{waves} that is still enough."
    buy = counted(needed, noun) if needed > 0 else "millions"
    if best and best[Capacity.racks_needed] < needed:
        racks = counted(best[Capacity.racks_needed], noun)
        buy = f"{racks} and use slices of {count(best[Fleet.slice])}"
    return (
        f"{waves} buy {buy}: {count(row[Capacity.racks_needed])} would be enough only "
        f"{chance(row[Advised.availability_in_waves])} of the time."
    )


def _pool_in_waves(others: dict[str, Row]) -> str:
    if not (waves := others.get("failures in waves")):
        return ""
    return (
        f"{_WAVES}, as in one real trace (--correlation {figure(waves[Rates.correlation])}), the "
        f"pool takes {counted(waves[Capacity.spares], 'spare')}."
    )


def _owned(row: Row, noun: str) -> str:
    over = row[Advised.surplus_racks]
    if np.isnan(over):
        return ""
    verdict = f"{count(-over)} too few" if over < 0 else f"enough, with {count(over)} over"
    return f"You have {counted(row[Fleet.racks], noun)}: that is {verdict}.\n"


def _field_range(row: Row, noun: str) -> str:
    worst, best = figure(row[FieldRange.mtbf_low_days]), figure(row[FieldRange.mtbf_high_days])
    low, high = (
        count(needed) if needed > 0 else "millions of"
        for needed in (row[Capacity.racks_needed_low], row[Capacity.racks_needed_high])
    )
    takes = f"from {low} to {high} {noun}" if low != high else f"the same number of {noun}"
    return (
        f"Clusters report MTBFs from {best} down to {worst} days for such a node, which takes "
        f"{takes}. `rackcost calibrate outages` measures yours, and its waves."
    )


def _why(row: Row) -> str:
    if row.has(Assumed.assumed_group_gpus):
        groups = row[Assumed.assumed_group_gpus]
        shrunk = f" The job is no multiple of {count(row[Spares.group_gpus])} GPUs."
        return _assumption([groups]) + shrunk * (groups != row[Spares.group_gpus])
    price = row[Plan.usd_per_billion_tokens]
    size = GPUS if isinstance(row[GPUS], float) and row[GPUS] > 0 else Fleet.need_gpus
    where = f"{count(row[size])} GPUs" if row.has(size) else "these racks"
    return (
        f"For {row[MODEL]} on {where}, slices of {count(row[Fleet.slice])} give the cheapest "
        "useful token"
        + f", {usd(price)} a billion" * (price > 0)
        + ", at the default batch and precision. `rackcost plan` has the layout and more options."
    )


def _against_whole_racks(row: Row, others: dict[str, Row]) -> str:
    whole, limit = others.get("whole racks"), row[Capacity.break_even_repair_days]
    if not whole or not row[Capacity.gain_vs_full_rack] > 0:
        return ""
    if whole[Capacity.racks_needed] > row[Capacity.racks_needed]:
        return f"Jobs that need whole racks take {count(whole[Capacity.racks_needed])}."
    if np.isnan(limit):
        return "Whole racks never give more, whatever the repair time."
    return f"That gain over whole racks holds while repairs take more than {days(limit)}."


def _running_out(row: Row) -> str:
    if not (row[Capacity.p_out_of_spares] and row[Capacity.spares]):
        return ""
    return (
        f"A rack is out of spares {chance(row[Capacity.p_out_of_spares])} of the time; a healthy "
        f"one gets there after {days(row[Capacity.days_to_out_of_spares])} on average. "
        "The job is interrupted just as often with spares, but can restart before the node is "
        "fixed."
    )


def _idle(row: Row) -> str:
    idle, back = row[Capacity.idle_usd_per_day], row[Capacity.backfill_usd_per_day]
    if not idle > 0:
        return ""
    text = f"Idle nodes cost {usd(idle)} a day"
    if not row[Spares.backfill]:
        return f"{text}; preemptible work on them wins some of it back (--backfill)."
    text += f", or {usd(idle - back)} after {share(row[Spares.backfill])} backfill."
    gain = row[Capacity.gain_with_backfill]
    if abs(gain) < 10 and row[Fleet.slice] != row[Hardware.nodes_per_domain]:
        text += f" With backfill on both sides the gain is {percent(gain, signed=True)}."
    return text


def _how_often(row: Row) -> str:
    return f"about {times(row[Capacity.shortfalls_per_year])} times a year".replace(
        "about <", "under "
    )
