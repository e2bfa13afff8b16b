"""The page of ``spares``: the slices, then which to use and why."""

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.inputs.labels import Labels
from rackcost.output.pages import Field, table
from rackcost.output.terminal import Block, count, counted, number, percent, share, usd
from rackcost.reliability.report import chance, failure_facts, footer, is_common, rack_facts
from rackcost.reliability.spares import explain as spares_working
from rackcost.reliability.spares import sentences as spares_advice
from rackcost.reliability.spares.calculator import CALCULATOR, has_pool

_LARGEST_GAIN = 99.0  # beyond it whole racks hardly work at all, and the ratio says nothing
_SLICE_MEANING = "A slice is the nodes that a job needs in one rack."
_VERDICTS = (" ", "holds groups", "<- use")


def _gain(value: float) -> str:
    return percent(value, signed=True) if value < _LARGEST_GAIN else "over 100x"


_SLICE, _SPARES = Field("slice", "slice\nnodes"), Field("spares", "spare\nnodes", count)
_USABLE = Field("usable_fraction", "usable\nshare", percent)
_NODES = Field("usable_nodes", "usable\nnodes", lambda value: number(value, 3))
_GAIN = Field("gain_vs_full_rack", "vs whole\nracks", _gain)
_SHORT = Field("p_out_of_spares", "time a\nslice short", chance)
_IDLE = Field("idle_usd_per_day", "idle\na day", usd)
_VERDICT = Field("verdict", "")
_TO_BUY = Field("racks_needed", "racks\nto buy", count)
_BOUGHT = Field("needed_usd_per_day", "their cost\na day", usd)
_SHORTFALLS = Field("shortfalls_per_year", "shortfalls\na year", spares_advice.times)
_FIELD_RANGE = Field("field_range", "across\nfield MTBFs")
_BREAK_EVEN = Field("break_even_repair_days", "break-even\nrepair days", number)


def report(rows: Rows) -> list[Block]:
    ran = rows.ok()
    if not _is_one_case(ran):
        page = _several_cases(rows)
    elif has_pool(ran).all():
        grid = _table(rows, _pool_fields(ran))
        page = [_pool_heading(ran), *grid, *spares_advice.for_pool(ran)]
    else:
        grid = _table(rows, _slice_fields(ran))
        page = [_rack_heading(ran), *grid, *spares_advice.for_racks(ran)]
    return [*page, footer(ran, failure_facts(ran) + rack_facts(ran))]


def explain(rows: Rows) -> list[Block]:
    """For the first recommended row, or else the first."""
    chosen = rows.take(np.argmax(rows["recommended"], keepdims=True))
    return (spares_working.for_pool if has_pool(chosen)[0] else spares_working.for_rack)(chosen)


def _is_one_case(rows: Rows) -> bool:
    """Whether the rows differ in nothing but their slice."""
    inputs = [option.name for option in CALCULATOR.options if option.name in rows.columns]
    return is_common(rows, *(name for name in inputs if name not in ("slice", "filled_in")))


def _rack_heading(rows: Rows) -> str:
    row = rows.row()
    racks = counted(row["racks"], "rack") if not rows.blank("racks")[0] else "Racks"
    gpus = row["nodes_per_domain"] * row["gpus_per_node"]
    need = (
        f", to keep {count(row['need_gpus'])} GPUs in whole slices "
        f"{share(row['availability'])} of the time"
        if not rows.blank("need_gpus")[0]
        else ""
    )
    return (
        f"{racks} of {row['system']} ({count(row['nodes_per_domain'])} nodes, {count(gpus)} GPUs "
        f"a rack){need}.\n{_SLICE_MEANING} The nodes left over stand by as spares; when they run "
        "out, the rack is a slice short until a repair."
    )


def _pool_heading(rows: Rows) -> str:
    systems = listing(map(str, rows.labels("system").compact().values))
    return (
        f"On {systems} the NVLink domain is one node, so slices do not apply: one pool of spares "
        "serves the whole cluster, and racks count nodes."
    )


def _slice_fields(rows: Rows) -> list[Field]:
    if rows.blank("need_gpus").all():
        return [_SLICE, _SPARES, _NODES, _USABLE, _GAIN, _SHORT, _IDLE, _VERDICT]
    return [_SLICE, _SPARES, _USABLE, _TO_BUY, _BOUGHT, _SHORTFALLS, _VERDICT]


def _pool_fields(rows: Rows) -> list[Field]:
    working = Field("working_nodes", "working\nnodes", count)
    if rows.blank("need_gpus").all():
        short = _SHORT._replace(header="time out\nof spares")
        return [Field("racks", "nodes", count), working, _SPARES, _USABLE, short, _IDLE]
    to_buy = _TO_BUY._replace(header="nodes\nto buy")
    return [working, to_buy, _FIELD_RANGE, _BOUGHT, _SHORTFALLS]


def _table(rows: Rows, fields: list[Field]) -> list[Block]:
    verdict = np.where(rows["recommended"] == 1, 2, rows["holds_groups"] == 1)
    shown = rows.copy().set(verdict=Labels(verdict, _VERDICTS))
    known = ~rows.blank("racks_needed_low") & ~rows.blank("racks_needed_high")
    if known.any():
        spread = rows.sentences("{racks_needed_low:,.0f} to {racks_needed_high:,.0f}")
        shown.set(field_range=spread.where(~known, ""))
    fields = [field for field in fields if field is not _VERDICT or verdict.any()]
    return table(shown, CALCULATOR.options, fields)


def _several_cases(rows: Rows) -> list[Block]:
    """Unless slices were asked for, a line for each case, with its recommended slice."""
    ran = rows.ok()
    pools = has_pool(ran)
    if pools.all():
        return [_pool_heading(ran), *_table(rows, _pool_fields(ran))]
    kept = rows.given("slice") | (rows["recommended"] != 0)
    verdict = [_VERDICT] if rows.given("slice").any() else []
    if ran.blank("need_gpus").all():
        fields = [_SLICE, _USABLE, _GAIN, *verdict, _IDLE, _SHORT, _BREAK_EVEN]
    else:
        fields = [_SLICE, _USABLE, _TO_BUY, *verdict, _FIELD_RANGE, _BOUGHT, _SHORTFALLS]
    heading = _SLICE_MEANING
    if not kept.all():
        heading += " Each case shows its recommended slice; --csv has them all."
    if is_common(ran, "system", "racks") and not ran.blank("racks")[0]:
        heading = f"{counted(ran['racks'][0], 'rack')} of {ran.row()['system']}. {heading}"
    return [
        heading,
        *_table(rows.take(kept), fields),
        spares_advice.for_several(ran.take(~pools)),
        _pool_heading(ran.take(pools)) if pools.any() else "",
    ]
