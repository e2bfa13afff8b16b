"""The sentences under the table of ``spares``."""

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.formulas.fleet import MOST_RACKS
from rackcost.formulas.pool import racks_through_waves
from rackcost.output.pages import Row
from rackcost.output.terminal import Block, count, counted, figure, number, percent, share, usd
from rackcost.reliability.rates import FIELD_CORRELATION, field_mtbfs_days, what_if
from rackcost.reliability.report import chance, days, is_common
from rackcost.reliability.spares.calculator import CALCULATOR
from rackcost.reliability.spares.racks import NEAR_BEST, rack_of

_WAVES = "If failures come in waves across the fleet"
_LARGEST_POOL_IN_WAVES = 200_000  # nodes; the aside would take seconds beyond it
_SMALL_GROUP_GPUS = 8.0  # tensor parallelism in a dense model


def times(value: float) -> str:
    """
    >>> times(1.806), times(2e-5), times(0)
    ('1.8', '<0.01', '0')
    """
    return "<0.01" if 0 < value < 0.01 else number(value, 2)


def for_racks(rows: Rows) -> list[Block]:
    """For one case. The advice weighs every slice, also those that the table leaves out."""
    slices = what_if(CALCULATOR, rows, slice=np.nan)
    best = slices.take(slices["recommended"] == 1)
    if not best.size:
        return []
    if not rows["recommended"].any():
        return _for_given_slice(rows, best.row(), slices)
    row = best.row()
    needs = not best.blank("need_gpus")[0]
    points = [
        *(_purchase(best, slices) if needs else []),
        _why(row, slices),
        _against_whole_racks(row),
        _running_out(row),
        _idle(row),
        _smaller_groups(best),
    ]
    verdict = _buy(row) if needs else _use(row, slices)
    return [verdict, "\n".join(f"- {point}" for point in points if point)]


def _for_given_slice(rows: Rows, recommended: Row, slices: Rows) -> list[Block]:
    """The best of the slices that were asked for comes first, and the recommended one after."""
    own = rows.take(np.argmax(rows["usable_fraction"], keepdims=True))
    row, needs = own.row(), not own.blank("need_gpus")[0]
    racks = f" and {counted(recommended['racks_needed'], 'rack')} to buy" if needs else ""
    points = [
        *([_owned(row, "rack"), _field_range(own, "racks"), _waves(own)] if needs else []),
        _running_out(row),
        _idle(row),
        f"Recommended instead: {_cut(recommended)}, for "
        f"{percent(recommended['usable_fraction'])} usable{racks}. {_why(recommended, slices)}",
        _against_whole_racks(recommended),
    ]
    verdict = _buy(row) if needs else _use(row, slices).replace("Use", "In", 1)
    return [verdict, "\n".join(f"- {point}" for point in points if point)]


def for_pool(rows: Rows) -> list[Block]:
    row = rows.row()
    working = f"{counted(row['working_nodes'], 'node')} "
    working += f"({count(row['working_nodes'] * row['gpus_per_node'])} GPUs)"
    often = f"at least {share(row['availability'])} of the time"
    if rows.blank("need_gpus")[0]:
        verdict = (
            f"Hold back {count(row['spares'])} as spares: jobs can count on {working} {often}."
        )
        points = ["--need-gpus sizes the pool on top of a job instead."]
    else:
        pool = row["racks_needed"] - row["working_nodes"]
        verdict = (
            f"Buy {counted(row['racks_needed'], 'node')}, {count(pool)} of them spare, to have "
            f"{working} up {often}."
        )
        points = [_field_range(rows, "nodes"), _owned(row, "node")]
    short = f"The pool runs dry about {times(row['shortfalls_per_year'])} times a year."
    return [
        verdict,
        "\n".join(
            f"- {point}" for point in (short, _pool_in_waves(rows), _idle(row), *points) if point
        ),
    ]


def for_several(rows: Rows) -> str:
    sizes = listing(map(count, sorted(set(rows["recommended_slice"].tolist()))), "or")
    groups = f" of {count(rows['group_gpus'][0])} GPUs" if is_common(rows, "group_gpus") else ""
    text = (
        f"Use slices of {sizes} nodes: the largest that hold whole groups{groups} "
        f"(--group-gpus) and come within {share(NEAR_BEST)} of the best such slice."
    )
    best = rows.take((rows["recommended"] == 1) & ~rows.blank("break_even_repair_days"))
    if best.size:
        limits = best["break_even_repair_days"]
        ends = list(dict.fromkeys(days(limit) for limit in (limits.min(), limits.max())))
        limit = ends[0] if len(ends) == 1 else f"a limit that runs from {' to '.join(ends)}"
        text += (
            f" Whole racks win when repairs take less than {limit}, if the job's groups can "
            "divide a rack."
        )
    text += " A job with smaller groups can use smaller slices."
    if not rows.blank("need_gpus").all():
        text += " The racks to buy fail independently here; waves of failures would take more."
    return text


def _cut(row: Row) -> str:
    spares = f"{counted(row['spares'], 'spare')} a rack" if row["spares"] else "no spares"
    return f"slices of {counted(row['slice'], 'node')}, with {spares}"


def _use(row: Row, slices: Rows) -> str:
    nodes = row["paid_racks"] * row["nodes_per_domain"]
    text = f"Use {_cut(row)}: on average {number(row['usable_nodes'])} of {count(nodes)} nodes work"
    gain = row["gain_vs_full_rack"]
    if row["slice"] == row["nodes_per_domain"] or not np.isfinite(gain):
        return text + "."
    whole = number(float(slices["usable_nodes"][0]))
    if gain > 1:
        return f"{text}, against {whole} when jobs need whole racks."
    change = f"{percent(abs(gain))} {'more' if gain >= 0 else 'fewer'}"
    return f"{text}, {change} than the {whole} when jobs need whole racks."


def _buy(row: Row) -> str:
    cost = row["needed_usd_per_day"]
    return (
        f"Buy {counted(row['racks_needed'], 'rack')}{f' ({usd(cost)} a day)' if cost >= 0 else ''} "
        f"and use {_cut(row)}. They fall short of {counted(row['slices'], 'slice')} about "
        f"{times(row['shortfalls_per_year'])} times a year."
    )


def _purchase(best: Rows, slices: Rows) -> list[str]:
    row = best.row()
    legal = slices.take(slices["holds_groups"] == 1)
    fewest = legal.row(int(np.argmin(legal["racks_needed"])))
    others = []
    if fewest["racks_needed"] < row["racks_needed"]:
        others.append(f"Slices of {count(fewest['slice'])} take {count(fewest['racks_needed'])}.")
    if slices["slice"][0] == row["nodes_per_domain"] != row["slice"]:
        others.append(f"Jobs that need whole racks take {count(slices['racks_needed'][0])}.")
    return [_owned(row, "rack"), _field_range(best, "racks"), _waves(best), " ".join(others)]


def _waves(rows: Rows) -> str:
    """The count takes racks to be independent, which the one public trace shows to be hopeful."""
    correlation = np.where(rows["correlation"] > 0, rows["correlation"], FIELD_CORRELATION)
    rack = rack_of(rows)._replace(correlation=correlation)
    (racks,) = racks_through_waves(rack, rows["slices"], rows["availability"])
    if not rows["racks_needed"][0] < racks < np.inf:
        return ""
    origin = "at your" if rows["correlation"][0] else "as in one real trace, with a"
    needed = f"about {count(racks)}" if racks <= MOST_RACKS else "millions"
    return (
        f"Racks are taken to fail independently. {_WAVES}, {origin} correlation of "
        f"{figure(correlation[0])}, it takes {needed}."
    )


def _pool_in_waves(rows: Rows) -> str:
    if rows["correlation"][0] or rows["working_nodes"][0] > _LARGEST_POOL_IN_WAVES:
        return ""
    waves = what_if(CALCULATOR, rows, correlation=FIELD_CORRELATION)
    if not waves.size:
        return ""
    row = waves.row()
    nodes = row["racks" if waves.blank("need_gpus")[0] else "racks_needed"]
    return (
        f"{_WAVES}, as in one real trace (--correlation {FIELD_CORRELATION}), the pool takes "
        f"{counted(nodes - row['working_nodes'], 'spare')}."
    )


def _owned(row: Row, noun: str) -> str:
    over = row.get("racks", np.nan) - row["racks_needed"]
    if np.isnan(over):
        return ""
    verdict = f"{count(-over)} too few" if over < 0 else f"enough, with {count(over)} over"
    return f"The {counted(row['racks'], noun)} of --racks: {verdict}."


def _field_range(rows: Rows, noun: str) -> str:
    row = rows.row()
    worst, best = (figure(float(mtbf[0])) for mtbf in field_mtbfs_days(rows))
    low, high = (
        count(needed) if needed > 0 else "millions of"
        for needed in (row["racks_needed_low"], row["racks_needed_high"])
    )
    return (
        f"Clusters report MTBFs from {best} down to {worst} days for such a node, which takes "
        f"from {low} to {high} {noun}. `rackcost calibrate outages` measures yours."
    )


def _why(row: Row, slices: Rows) -> str:
    legal = slices.take(slices["holds_groups"] == 1)
    top = legal.row(int(np.argmax(legal["usable_fraction"])))
    text = (
        f"Why: to stay on NVLink, the job's tensor- or expert-parallel groups of "
        f"{count(row['group_gpus'])} GPUs (--group-gpus) must fill a slice exactly. "
    )
    if legal.size == 1:
        return text + "No other slice holds whole groups."
    text += f"Of the slices that hold groups, {count(row['slice'])} "
    if top["slice"] == row["slice"]:
        return text + "has the most usable nodes."
    return text + (
        f"is the largest within {share(NEAR_BEST)} of the best "
        f"({count(top['slice'])}, with {percent(top['usable_fraction'])} usable)."
    )


def _against_whole_racks(row: Row) -> str:
    limit = row["break_even_repair_days"]
    if row["slice"] == row["nodes_per_domain"]:
        return ""
    if np.isnan(limit):
        never = "never" if row["gain_vs_full_rack"] >= 0 else "always"
        return f"Whole racks {never} give more, whatever the repair time."
    if row["gain_vs_full_rack"] >= 0:
        return f"Whole racks would win if repairs took less than {days(limit)}."
    rack_gpus = count(row["nodes_per_domain"] * row["gpus_per_node"])
    return (
        f"With repairs shorter than {days(limit)}, as here, whole racks win: use them if the "
        f"job's groups can divide {rack_gpus} GPUs."
    )


def _running_out(row: Row) -> str:
    if not (row["p_out_of_spares"] and row["spares"]):
        return ""
    return (
        f"A rack is a slice short {chance(row['p_out_of_spares'])} of the time; a healthy one "
        f"runs out of spares after {days(row['days_to_out_of_spares'])} on average. The job is "
        "interrupted just as often with spares, but can restart before the node is fixed."
    )


def _idle(row: Row) -> str:
    idle, back = row["idle_usd_per_day"], row["backfill_usd_per_day"]
    if not idle > 0:
        return ""
    text = f"Idle nodes cost {usd(idle)} a day"
    if not row["backfill"]:
        return f"{text}; preemptible work on them wins some of it back (--backfill)."
    text += f", or {usd(idle - back)} after {share(row['backfill'])} backfill."
    gain = row.get("gain_with_backfill", np.nan)
    if abs(gain) < 10 and row["slice"] != row["nodes_per_domain"]:
        text += f" With backfill on both sides the gain is {percent(gain, signed=True)}."
    return text


def _smaller_groups(best: Rows) -> str:
    row = best.row()
    if row["group_gpus"] <= _SMALL_GROUP_GPUS:
        return ""
    slices = what_if(CALCULATOR, best, slice=np.nan, need_gpus=np.nan, group_gpus=_SMALL_GROUP_GPUS)
    other = slices.take(slices["recommended"] == 1)
    if not other.size or other["usable_fraction"][0] <= row["usable_fraction"]:
        return ""
    choice = "smaller slices" if other["slice"][0] < row["slice"] else "other slices"
    return (
        f"A job with smaller groups can use {choice}: at --group-gpus {count(_SMALL_GROUP_GPUS)}, "
        f"slices of {count(other['slice'][0])} make {percent(other['usable_fraction'][0])} usable."
    )
