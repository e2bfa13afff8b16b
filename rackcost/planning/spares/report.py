"""The page of ``spares``: the slice to use and why, then the others."""

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.filled import FILLED_IN
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.formulas.arrays import Bools
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.labels import Labels
from rackcost.output.pages import Field, table
from rackcost.output.terminal import Block, count, counted, number, percent, share, usd
from rackcost.planning.columns import Assumed
from rackcost.planning.plan.columns import Plan
from rackcost.planning.plan.report import price_field
from rackcost.planning.spares import sentences
from rackcost.planning.spares.columns import OPTIONS
from rackcost.reliability.columns import FIELD_CORRELATION, Rates
from rackcost.reliability.report import chance, failure_facts, footer, is_common, rack_facts
from rackcost.reliability.spares.columns import (
    Advised,
    Alternatives,
    Capacity,
    Fleet,
    Sizing,
    Spares,
    has_pool,
)

_MOST_SLICES = 8
_LARGEST_GAIN = 99.0  # beyond it whole racks hardly work at all, and the ratio says nothing
_SLICE_MEANING = "A slice is the nodes that a job needs in one rack."
_VERDICTS = (" ", "splits a group", "<- use")


class _Cells(Columns):
    verdict = Column("text")
    field_range = Column("text")


def _gain(value: float) -> str:
    return percent(value, signed=True) if value < _LARGEST_GAIN else "over 100x"


_SLICE, _SPARES = Field(Fleet.slice, "slice\nnodes"), Field(Capacity.spares, "spare\nnodes", count)
_USABLE = Field(Capacity.usable_fraction, "usable\nshare", percent)
_NODES = Field(Capacity.usable_nodes, "usable\nnodes", lambda value: number(value, 3))
_GAIN = Field(Capacity.gain_vs_full_rack, "vs whole\nracks", _gain)
_SHORT = Field(Capacity.p_out_of_spares, "time out\nof spares", chance)
_IDLE = Field(Capacity.idle_usd_per_day, "idle\na day", usd)
_VERDICT = Field(_Cells.verdict, "")
_TO_BUY = Field(Capacity.racks_needed, "racks\nto buy", count)
_IN_WAVES = Field(Advised.racks_needed_in_waves, "to buy\nin waves", count)
_BOUGHT = Field(Capacity.needed_usd_per_day, "their cost\na day", usd)
_SHORTFALLS = Field(Capacity.shortfalls_per_year, "shortfalls\na year", sentences.times)
_FIELD_RANGE = Field(_Cells.field_range, "to buy at best\nto worst MTBF")
_BREAK_EVEN = Field(Capacity.break_even_repair_days, "break-even\nrepair days", number)


def report(result: Result[None]) -> list[Block]:
    rows = result.rows
    ran = rows.ok()
    if not _is_one_case(ran):
        page = _several_cases(rows)
    elif has_pool(ran).all():
        verdict, *points = sentences.for_pool(ran, result.table(Alternatives))
        page = [verdict, _pool_heading(ran), *_table(rows, _pool_fields(ran)), *points]
    else:
        verdict, *points = sentences.for_racks(ran, result.table(Alternatives)) or [""]
        shown = _shortlist(rows)
        more = f"--csv has the other {rows.size - shown.size} slices." * (shown.size < rows.size)
        page = [verdict, _rack_heading(ran), *_table(shown, _slice_fields(ran)), more, *points]
    facts = failure_facts(ran) + rack_facts(ran)
    if not _is_one_case(ran) and (ran.get(Advised.wave_correlation) > ran[Rates.correlation]).any():
        facts.append(f"waves are as in one real trace (--correlation {FIELD_CORRELATION})")
    return [*page, footer(ran, facts)]


def _shortlist(rows: Rows) -> Rows:
    """The recommended slice and the whole rack; then the cheapest for the model, or else those
    that hold the groups. Slices that were asked for are all shown."""
    if rows.given(Fleet.slice).any():
        return rows
    hours, sizes = rows.get(Plan.gpu_hours_per_billion_tokens), rows[Fleet.slice]
    always = (rows[Capacity.recommended] == 1) | (sizes == rows[Hardware.nodes_per_domain])
    holds = _holds_groups(rows)
    order = np.lexsort((-rows[Capacity.usable_fraction], hours, ~always))
    usable = always | holds | ~np.isnan(hours)
    return rows.take(np.sort(order[usable[order]][:_MOST_SLICES]))


def _holds_groups(rows: Rows) -> Bools:
    slice_gpus = rows[Fleet.slice] * rows.get(Hardware.gpus_per_node)
    return np.asarray(slice_gpus % rows[Assumed.assumed_group_gpus] == 0)


def _is_one_case(rows: Rows) -> bool:
    """Whether the rows differ in nothing but their slice."""
    return is_common(
        rows, *(option for option in OPTIONS if option not in (Fleet.slice, FILLED_IN))
    )


def _rack_heading(rows: Rows) -> str:
    row = rows.row()
    is_owned = row.has(Fleet.racks) and not row.has(Fleet.need_gpus)
    racks = counted(row[Fleet.racks], "rack") if is_owned else "Racks"
    gpus = row[Hardware.nodes_per_domain] * row[Hardware.gpus_per_node]
    need = (
        f", to keep {count(row[Fleet.need_gpus])} GPUs in whole slices "
        f"{share(row[Spares.availability])} of the time"
        if row.has(Fleet.need_gpus)
        else ""
    )
    return (
        f"{racks} of {row[Hardware.system]} ({count(row[Hardware.nodes_per_domain])} nodes, "
        f"{count(gpus)} GPUs a rack){need}.\n{_SLICE_MEANING} The nodes left over stand by as "
        "spares; when they run out, the rack loses a slice until a repair."
    )


def _pool_heading(rows: Rows) -> str:
    systems = listing(map(str, rows[Hardware.system].compact().values))
    return (
        f"On {systems} the NVLink domain is one node, so slices do not apply: one pool of spares "
        "serves the whole cluster, and racks count nodes."
    )


def _slice_fields(rows: Rows) -> list[Field]:
    if not rows.blank(Plan.gpu_hours_per_billion_tokens).all():
        racks = [_IDLE] if rows.blank(Fleet.need_gpus).all() else [_TO_BUY, _IN_WAVES]
        return [_SLICE, _SPARES, _USABLE, price_field(rows), *racks, _VERDICT]
    if rows.blank(Fleet.need_gpus).all():
        return [_SLICE, _SPARES, _NODES, _USABLE, _GAIN, _SHORT, _IDLE, _VERDICT]
    return [_SLICE, _SPARES, _USABLE, _TO_BUY, _BOUGHT, _SHORTFALLS, _IN_WAVES, _VERDICT]


def _pool_fields(rows: Rows) -> list[Field]:
    working = Field(Sizing.working_nodes, "working\nnodes", count)
    if rows.blank(Fleet.need_gpus).all():
        return [Field(Fleet.racks, "nodes", count), working, _SPARES, _USABLE, _SHORT, _IDLE]
    to_buy = _TO_BUY._replace(header="nodes\nto buy")
    return [working, to_buy, _BOUGHT, _SHORTFALLS, _IN_WAVES, _FIELD_RANGE]


def _table(rows: Rows, fields: list[Field]) -> list[Block]:
    verdict = np.where(
        rows[Capacity.recommended] == 1,
        2,
        ~_holds_groups(rows) & ~rows.blank(Assumed.assumed_group_gpus),
    )
    shown = rows.copy().set({_Cells.verdict: Labels(verdict, _VERDICTS)})
    known = ~rows.blank(Capacity.racks_needed_low) & ~rows.blank(Capacity.racks_needed_high)
    spread = rows.sentences("{racks_needed_low:,.0f} to {racks_needed_high:,.0f}")
    shown[_Cells.field_range] = spread.where(~known, "")
    fields = [field for field in fields if field is not _VERDICT or verdict.any()]
    if (rows.ok()[Rates.correlation] > 0).all():  # the racks to buy are those in waves
        fields = [field for field in fields if field is not _IN_WAVES]
    return table(shown, OPTIONS, fields)


def _several_cases(rows: Rows) -> list[Block]:
    """Unless slices were asked for, a line for each case, with its recommended slice."""
    ran = rows.ok()
    pools = has_pool(ran)
    if pools.all():
        return [_pool_heading(ran), *_table(rows, _pool_fields(ran))]
    kept = rows.given(Fleet.slice) | (rows[Capacity.recommended] != 0)
    verdict = [_VERDICT] if rows.given(Fleet.slice).any() else []
    if ran.blank(Fleet.need_gpus).all():
        fields = [_SLICE, _USABLE, _GAIN, *verdict, _IDLE, _SHORT, _BREAK_EVEN]
    else:
        fields = [_SLICE, _USABLE, _TO_BUY, _BOUGHT, _IN_WAVES, *verdict, _FIELD_RANGE, _SHORTFALLS]
    heading = _SLICE_MEANING
    if not kept.all():
        heading += " Each case shows its recommended slice; --csv has them all."
    if is_common(ran, Hardware.system, Fleet.racks) and not ran.blank(Fleet.racks)[0]:
        heading = (
            f"{counted(ran[Fleet.racks][0], 'rack')} of {ran.row()[Hardware.system]}. {heading}"
        )
    return [
        sentences.for_several(ran.take(~pools)),
        heading,
        *_table(rows.take(kept), fields),
        _pool_heading(ran.take(pools)) if pools.any() else "",
    ]
