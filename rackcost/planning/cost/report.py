"""The page of ``cost``: the ledger, its largest avoidable part, and what would remove that."""

from collections.abc import Sequence

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Row, Rows
from rackcost.network.placements import Placement
from rackcost.output.cases import case_names
from rackcost.output.pages import Field, table
from rackcost.output.terminal import (
    WIDTH,
    Block,
    Grid,
    count,
    counted,
    duration,
    percent,
    render,
    share,
    usd,
)
from rackcost.planning.columns import (
    BUSY,
    IDLE,
    NONE,
    OPTIONS,
    PARTS,
    PREDICTED,
    Assumed,
    Breakdown,
    Cost,
    Job,
    Remedy,
    Scheduling,
)
from rackcost.reliability.checkpoint.columns import Goodput, GoodputTerms
from rackcost.reliability.checkpoint.report import save_facts
from rackcost.reliability.report import failure_facts, footer, is_common, rack_facts
from rackcost.reliability.spares.columns import Spares, has_pool
from rackcost.training.advice_report import advice_fields, batch_dependence, request, segment_advice
from rackcost.training.columns import GPUS, Condition, Search, StepTime
from rackcost.training.memory_report import memory_verdicts
from rackcost.training.report import has_searched_layout, layout_words
from rackcost.training.stack_report import assumed_recompute

_MOST_SIDE_BY_SIDE = 4
_SLOW_STEPS = "slow steps"  # the placement tax of a job that is packed already
_CLUSTERS = {
    BUSY: "each slice lands in a different rack (--cluster busy)",
    IDLE: "the job gets healthy nodes in order, so its slices may share a rack (--cluster idle)",
}
_FIELDS = (
    Field(Cost.total_usd_per_day, "total\na day", usd),
    Field(Cost.useful_fraction, "useful\nshare", percent),
    Field(Cost.largest_avoidable, "largest\navoidable", lambda part: PARTS[part].label),
    Field(Cost.placement_tax_usd_per_day, "placement\ntax", usd),
    Field(Breakdown.failures_usd_per_day, "saves and\nfailures", usd),
    Field(Cost.idle_usd_per_day, "idle\nspares", usd),
    Field(Cost.down_usd_per_day, "broken\nnodes", usd),
)


def report(result: Result[None]) -> list[Block]:
    rows, ran = result.rows, result.rows.ok()
    largest = _largest_part(ran, result.table(Remedy))
    if rows.size == 1:
        row, conditions = ran.row(), result.table(Condition)
        advice = _advice(row, conditions)
        if result.table(Remedy).row()[Remedy.remedy] == "resize_job":
            advice = f"{_too_large(row)} As for the segment, {advice[0].lower()}{advice[1:]}"
        page: list[Block] = [advice, heading(row) + _layout(row), _ledger(row), largest]
        page += [_tax(row), *batch_dependence(row, conditions)]
    else:
        page = [*_several(rows), largest]
    page += memory_verdicts(ran)
    if (modelled := ran.take(~ran.blank(StepTime.dp))).size:
        page += assumed_recompute(modelled)
    return [*page, _without_a_model(ran), assumptions(ran)]


def assumptions(rows: Rows) -> str:
    return footer(
        rows, _cluster_facts(rows) + failure_facts(rows) + rack_facts(rows) + save_facts(rows)
    )


def _cluster_facts(rows: Rows) -> list[str]:
    racked = rows.take(~has_pool(rows) & ~rows.blank(StepTime.off_nvlink))
    facts = []
    if racked.size and is_common(racked, Scheduling.cluster):
        facts.append(_CLUSTERS[racked.row()[Scheduling.cluster]])
    if ((rows[Scheduling.elastic] == 1) & ~rows.blank(Job.racks)).all():
        facts.append("the job drops replicas rather than wait (--elastic)")
    return facts


def _advice(row: Row, conditions: Rows) -> str:
    if row[Hardware.nodes_per_domain] == 1:
        return (
            "Change nothing in the request: where the NVLink domain is one node, no segment helps."
        )
    return segment_advice(row, conditions)


def _too_large(row: Row) -> str:
    short = percent(1 - row[Cost.running_share])
    if row[Scheduling.elastic]:
        return f"The job is too large for its racks: on average it is shrunk by {short}."
    return f"Make the job smaller, or let it shrink: it waits for repairs {short} of the time."


def _without_a_model(rows: Rows) -> str:
    unknown = rows.take(~rows.blank(Assumed.assumed_group_gpus))
    text = assumed_groups(unknown[Assumed.assumed_group_gpus].tolist()) if unknown.size else ""
    if rows[Cost.loss_source].isin(NONE).any():
        text += " No placement tax is priced: give --model, or --packed-step-s and --placed-step-s."
    return text.strip()


def assumed_groups(group_gpus: Sequence[float]) -> str:
    """What stands in for a model, given each row's assumed_group_gpus."""
    is_one_size = all(gpus == group_gpus[0] for gpus in group_gpus)
    groups = f"groups of {counted(group_gpus[0], 'GPU')}" if is_one_size else "its groups of GPUs"
    return (
        f"Without --model, the job is assumed to need {groups} on one NVLink domain "
        "(--group-gpus), and then to run at full speed."
    )


def heading(row: Row) -> str:
    job = f"{count(row[GPUS])} GPUs of {row[Hardware.system]}"
    if row[Cost.loss_source] == PREDICTED:
        job = f"{row[MODEL] or 'A job'} on {job}, placement {row[Placement.placement]}"
    if row[Job.fleet_gpus] > row[GPUS]:
        return f"{job}, scaled to a fleet of {count(row[Job.fleet_gpus])} GPUs."
    return f"{job}, alone on {own_racks(row)}." if row.has(Job.racks) else f"{job}."


def _layout(row: Row) -> str:
    """The tax depends on the layout, so one that the user did not give must be shown."""
    if row[Cost.loss_source] != PREDICTED or not row.has(StepTime.dp):
        return ""
    if not has_searched_layout(row):
        return ""
    return (
        f"\nAssumed layout, the fastest when {'so placed' if row[Search.retune] else 'packed'}: "
        f"{layout_words(row)}. If yours differs, give --tp, --pp and --ep."
    )


def own_racks(row: Row) -> str:
    return counted(row[Job.racks], "node" if row[Hardware.nodes_per_domain] == 1 else "rack")


def _ledger(row: Row) -> Grid:
    if row.has(Job.racks):
        idle = "healthy, beside the job"
    elif row[Job.slice] == 1:
        idle = "any healthy node will do"
    else:
        idle = f"healthy, outside slices of {count(row[Job.slice])}"
    short = "shrunk by" if row[Scheduling.elastic] else "waits"
    rounded = row[Breakdown.rounded_up_gpus]
    causes = {
        "useful": "",
        "placement_tax": f"{percent(row[Job.throughput_loss])} of throughput lost",
        "checkpoint": f"a save every {duration(row[Breakdown.used_interval_s])}",
        "rework": "work lost since the last save",
        "restart": f"a failure every {duration(row[Goodput.job_mtbf_s])}"
        + f"; {short} {percent(1 - row[Cost.running_share])}" * row.has(Job.racks),
        "idle": idle + (f"; {count(rounded)} rounded up" if rounded else ""),
        "down": "waiting for repair",
    }
    cells = [
        (_label(row, name), usd(row[part.usd_per_day]), percent(row[part.fraction]), causes[name])
        for name, part in PARTS.items()
    ]
    cells.append(("total", usd(row[Cost.total_usd_per_day]), percent(1), ""))
    if row[Spares.backfill]:
        credit = usd(-row[Cost.backfill_usd_per_day])
        cause = f"{share(row[Spares.backfill])} of idle, outside the sum"
        cells.append(("backfill", credit, percent(-row[Breakdown.backfill_fraction_paid]), cause))
    return Grid(("where it goes", "a day", "share", ""), cells, (0, 3))


def _label(row: Row, part: str) -> str:
    is_packed = part == "placement_tax" and row[Assumed.already_packed] and row[Job.throughput_loss]
    return _SLOW_STEPS if is_packed else PARTS[part].label


def _tax(row: Row) -> str:
    tax = row[Cost.placement_tax_usd_per_day]
    if not tax > 0 or row[Assumed.already_packed]:
        return ""
    low, high = row[Cost.placement_tax_low_usd_per_day], row[Cost.placement_tax_high_usd_per_day]
    beyond = ", extrapolated" if row[Cost.extrapolated] == 1 else ""
    band = f" (80% band {usd(low)} to {usd(high)}{beyond})" if high > 0 else ""
    return (
        f"The tax, {usd(tax)}{band}, is the part of today's bill that slow steps waste. Catching "
        f"up by adding GPUs costs more, {usd(row[Cost.catch_up_usd_per_day])} a day, because the "
        "added GPUs are slowed too."
    )


def _several(rows: Rows) -> list[Block]:
    """A few ledgers stand side by side; more take a line each."""
    advice = advice_fields(rows)
    if rows.size <= _MOST_SIDE_BY_SIDE and rows.ok().size == rows.size:
        lines = [Field(part.usd_per_day, part.label, usd) for part in PARTS.values()]
        lines.append(Field(Cost.total_usd_per_day, "total", usd))
        if rows[Spares.backfill].any():
            lines.append(Field(Cost.backfill_usd_per_day, "backfill credit", usd))
        lines.append(Field(Cost.useful_fraction, "useful share", percent))
        if not is_common(rows, Job.slice):
            lines.append(Field(Job.slice, "slice, nodes", count))
        lines += [line._replace(header=line.header.replace("\n", " ")) for line in advice]
        cells = [(line.header, *map(line.show, rows[line.column].tolist())) for line in lines]
        grid = Grid(("a day", *case_names(rows, OPTIONS, "\n")), cells)
        if max(map(len, render([grid]).splitlines())) <= WIDTH:
            return [grid]
    return table(rows, OPTIONS, [*_FIELDS[:2], *advice, *_FIELDS[2:]])


def _largest_part(rows: Rows, remedies: Rows) -> str:
    """For the row with the lowest useful share."""
    useful = rows[Cost.useful_fraction]
    best, worst = int(useful.argmax()), int(useful.argmin())
    row, remedy = rows.row(worst), remedies.take(remedies.origin == rows.origin[worst]).row()
    part = _label(row, row[Cost.largest_avoidable])
    if remedy.has(Remedy.avoidable_usd_per_day):
        net = row[Cost.largest_avoidable] == "idle" and row[Spares.backfill] > 0
        part += f", {usd(remedy[Remedy.avoidable_usd_per_day])} a day" + " after backfill" * net
    if best == worst:
        return f"Largest avoidable part: {part}. {_remedy(row, remedy)}"
    first, last = case_names(rows.take(np.array([best, worst])), OPTIONS)
    return (
        f"The useful share runs from {percent(useful[best])} ({first}) down to "
        f"{percent(useful[worst])} ({last}). Largest avoidable part there: {part}. "
        + _remedy(row, remedy)
    )


def _remedy(row: Row, remedy: Row) -> str:
    """In dollars a day, or as shares of the bill if there is no price."""
    before, after = usd(remedy[Remedy.before_usd_per_day]), usd(remedy[Remedy.after_usd_per_day])
    if not remedy.has(Remedy.before_usd_per_day):
        before = percent(remedy[Remedy.before_fraction_paid])
        after = percent(remedy[Remedy.after_fraction_paid])
    change = f" from {before} to {after}" * remedy.has(Remedy.after_fraction_paid)
    value = remedy[Remedy.new_value]
    resize = "`rackcost plan` sizes the job to the racks."
    match remedy[Remedy.remedy]:
        case "change_slice":
            ask = "With this layout, asking" if row[Cost.loss_source] == PREDICTED else "Asking"
            return f"{ask} for {request(value)} is the best trade of speed against idle spares."
        case "pack":
            return "Packing the job under the same leaf switches removes it."
        case "profile":
            return (
                "The job's groups already sit in one rack each, so placement is not the cause: "
                "look for a slow node or link, or ranks that are out of rack order."
            )
        case "accept":
            return "A segment that removes it would leave more than that idle."
        case "best_interval":
            every = duration(value)
            return f"Saving every {every}, the best interval, takes checkpoints and rework{change}."
        case "faster_saves":
            means = "faster storage" + ", or --async-stall-s" * (row[GoodputTerms.lag_s] == 0)
            return f"Saves twice as fast ({means}) take checkpoints and rework{change}."
        case "resize_job":
            shrink = " --elastic prices a job that shrinks instead." * (not row[Scheduling.elastic])
            return f"Most of it is waiting for whole slices: {resize}{shrink}"
        case "hot_spare":
            return f"A hot spare in place of the wait takes it{change}."
        case "faster_restarts":
            return f"Restarts of {duration(value)} take it{change}."
        case "faster_repairs":
            return f"Repairs twice as fast, {counted(value, 'day')} for a node, take it{change}."
    backfill = "Preemptible work on them wins it back (--backfill)."
    return f"{backfill} {resize}" if row.has(Job.racks) else backfill
