"""The page of ``step-time``: one job's placements side by side, or a line a row for a sweep."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.formulas.arrays import Floats
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.network.placements import IN_ORDER, SCATTERED, Placement
from rackcost.output.pages import Field, price_line, table, varying, yes_no
from rackcost.output.terminal import (
    Block,
    Grid,
    count,
    counted,
    duration,
    number,
    percent,
    short_usd,
    usd,
)
from rackcost.training.advice_report import advice_fields, batch_dependence, segment_advice
from rackcost.training.columns import (
    DEGREE_OPTIONS,
    GPUS,
    NEGLIGIBLE_LOSS,
    OPTIONS,
    Advised,
    Condition,
    Parallel,
    Search,
    StepDetail,
    StepFacts,
    StepTime,
    Traffic,
    Training,
    Where,
)
from rackcost.training.memory_report import leaves_margin, memory_sentence, memory_verdicts
from rackcost.training.stack_report import stack_caveats, switch_sentence

PARTS = {
    StepTime.compute_s: "compute",
    StepTime.tp_s: "tensor traffic (tp)",
    StepTime.cp_s: "context traffic (cp)",
    StepTime.ep_s: "expert traffic (ep)",
    StepTime.pp_s: "pipeline waits (pp)",
    StepTime.dp_s: "gradient traffic (dp)",
    StepTime.other_s: "launches, optimizer",
}
WORKLOAD_PARTS = PARTS | {StepTime.ep_s: "all-to-all", StepTime.dp_s: "all-reduce, all-gather"}
_MOST_SIDE_BY_SIDE = 4
_GRID = DEGREE_OPTIONS[:-1]  # all but the micro-batch
_LAYOUT_WORDS = Column("text", name="layout_words")


def report(result: Result[None]) -> list[Block]:
    rows, ran = result.rows, result.rows.ok()
    swept = varying(rows, OPTIONS)
    if not ran.size == rows.size <= _MOST_SIDE_BY_SIDE or set(swept) - {Placement.placement}:
        return _sweep(rows, ran, swept)
    each = [rows.row(index) for index in range(rows.size)]
    worst = max(each, key=lambda row: row[StepTime.throughput_loss])
    conditions = result.table(Condition)
    return [
        _advice(dict(zip((rows.origin + 1).tolist(), each, strict=True)), worst, conditions),
        "\n".join([_heading(each[0]), *([] if is_workload(worst) else _layout_lines(each))]),
        Grid(["", *(row[Placement.placement] for row in each)], _lines(each)),
        _conclusion(worst, len(each) > 1),
        *batch_dependence(worst, conditions),
        "\n".join([*_caveats(rows), price_line(rows)]),
    ]


def is_workload(row: Row) -> bool:
    return row.has(StepDetail.traffic_s)


def part_titles(row: Row) -> dict[Column[Floats], str]:
    return WORKLOAD_PARTS if is_workload(row) else PARTS


def job_title(row: Row) -> str:
    name = "Your workload" if is_workload(row) else row[MODEL] or "Your model"
    return f"{name} on {counted(row[GPUS], 'GPU')} of {row[Hardware.system]}"


def _heading(row: Row) -> str:
    most = row[Hardware.nodes_per_domain]
    racks = f", up to {count(most)} in a rack" * (most > 1)
    where = f"{job_title(row)}: {counted(row[StepFacts.job_nodes], 'node')}{racks}."
    if is_workload(row):
        return f"{where} {percent(row[Traffic.overlap], 0)} of its traffic overlaps compute."
    return (
        f"{where}\nA step is {counted(row[Training.global_batch], 'sequence')} of "
        f"{counted(row[Training.seq_len], 'token')}, in {row.format('{precision} on {stack}')}."
    )


def layout_words(row: Row) -> str:
    """The layout in flags' own names, without the degrees that are 1."""
    return " ".join(f"{o.name}{row[o]:.0f}" for o in _GRID if row[o] > 1) or "dp only"


def has_searched_layout(row: Row) -> bool:
    """Whether the search chose more than the recompute."""
    return bool(set(row[Search.searched].split()) - {"recompute"})


def layout_sentence(row: Row) -> str:
    dense = (Parallel.tp, Parallel.cp, Parallel.pp)
    grid = [f"{option.name} {row[option]:.0f}" for option in dense if row[option] > 1]
    recompute = f"{row[Parallel.recompute]} recompute".replace("none", "no")
    if row[Parallel.recompute] == "full":
        recompute += f" of {counted(row[Parallel.recompute_layers], 'layer')} a stage"
    parts = [
        " x ".join([*grid, "dp {dp:.0f}"]),
        *["experts spread over ep {ep:.0f}"] * (row[Parallel.ep] > 1),
        *["each expert split by etp {etp:.0f}"] * (row[Parallel.etp] > 1),
        *["{vpp:.0f} chunks a stage"] * (row[Parallel.vpp] > 1),
    ]
    return row.format(", ".join([*parts, "micro-batch {micro_batch:.0f}, {dp_mode}", recompute]))


def _layout_lines(each: list[Row]) -> list[str]:
    row = each[0]
    if row[Search.retune] and len(each) > 1:
        return [f"Each placement has its own fastest layout, with {row[Parallel.dp_mode]}."]
    how = (
        " (the fastest that fits)"
        if leaves_margin(row)
        else " (the one that needs the least memory)"
    )
    return [
        f"Layout{how * has_searched_layout(row)}: {layout_sentence(row)}. {switch_sentence(row)}",
        memory_sentence(row),
    ]


def _lines(each: list[Row]) -> list[list[str]]:
    first, lines = each[0], []
    scale, unit = (1e3, "ms") if first[StepTime.step_time_s] < 1 else (1, "s")
    decimals = 2 if max(row[StepTime.step_time_s] for row in each) * scale < 100 else 1

    def add(title: str, column: Column, show: Callable[[Any], str] = str) -> None:
        lines.append([title, *(show(row[column]) for row in each)])

    def add_band(title: str, low: Column, high: Column, show: Callable[[float], str]) -> None:
        ends = [(row[low], row[high]) for row in each]
        cells = (f"{show(a)}-{show(b).removeprefix('$')}" if b > a else "-" for a, b in ends)
        lines.append([title, *cells])

    if first[Hardware.nodes_per_domain] > 1:
        add("nodes in each rack", Where.nodes_in_racks)
    if first[Search.retune] and len(each) > 1 and not is_workload(first):
        lines.append(["layout", *(layout_words(row).replace(" ", "\n") for row in each)])
        add("GiB a GPU", StepTime.memory_gib, number)
    add("groups off NVLink", StepTime.off_nvlink, lambda names: names.replace(" all", "\nall"))
    parts = {part: f"  {title}" for part, title in part_titles(first).items()}
    for column, title in {StepTime.step_time_s: f"step time, {unit}", **parts}.items():
        if any(row[column] > 0 for row in each):
            add(title, column, lambda seconds: f"{seconds * scale:,.{decimals}f}")
    band = StepTime.step_time_low_s, StepTime.step_time_high_s
    add_band(f"80% band, {unit}", *band, lambda seconds: number(seconds * scale))
    if not is_workload(first):
        add("tokens/s a GPU", StepTime.tokens_per_s_per_gpu, count)
        add("share of peak FLOPS", StepTime.mfu, percent)
    add("throughput lost", StepTime.throughput_loss, percent)
    if any(row[StepTime.placement_tax_usd_per_day] > 0 for row in each):
        add("lost a day", StepTime.placement_tax_usd_per_day, usd)
        band = StepTime.placement_tax_low_usd_per_day, StepTime.placement_tax_high_usd_per_day
        add_band("80% band", *band, short_usd)
    return lines


def _conclusion(worst: Row, is_compared: bool) -> str:
    loss, job_usd = worst[StepTime.throughput_loss], usd(worst[StepTime.job_usd_per_day])
    is_priced = worst.has(StepTime.job_usd_per_day)
    if loss < NEGLIGIBLE_LOSS:
        speed = f"A step takes {duration(worst[StepTime.step_time_s])}"
        cost = f", and the job costs {job_usd} a day" * is_priced
        return f"{speed}{cost}." + " Placement costs it nothing here." * is_compared
    cost = f", {usd(worst[StepTime.placement_tax_usd_per_day])} of the job's {job_usd} a day"
    titles = {part.name: title.split(" (")[0] for part, title in part_titles(worst).items()}
    cause = f", mostly to {titles[worst[StepFacts.slowed_part]]} over the network"
    cause *= is_compared and not worst[Search.retune]
    where, lost = _placed_as(worst[Placement.placement]), percent(loss, 0 if loss > 0.1 else 1)
    return f"{where}, it loses {lost} of its packed throughput{cost * is_priced}{cause}."


def _placed_as(label: str) -> str:
    if label in (SCATTERED, IN_ORDER):
        return "Scattered" if label == SCATTERED else "Placed in order"
    return f"Split as {label}" if "+" in label else f"At {label} node{'s' * (label != '1')} a rack"


def _advice(each: dict[int, Row], worst: Row, conditions: Rows) -> str:
    """For each placement but packed, the one that loses most first. Rows are by scenario."""
    placed = [(at, row) for at, row in each.items() if row.has(Advised.advised_slice)]
    if not placed or worst[Hardware.nodes_per_domain] == 1:
        return ""
    placed.sort(key=lambda pair: -pair[1][StepTime.throughput_loss])
    lines = []
    for scenario, row in placed:
        advice = segment_advice(row, conditions.take(conditions[Condition.scenario] == scenario))
        placed_as = _placed_as(row[Placement.placement])
        where = f"If the job is {placed_as[0].lower()}{placed_as[1:]}"
        lines.append(f"{where}, {advice[0].lower()}{advice[1:]}" if len(each) > 1 else advice)
    return "\n".join(lines)


def _caveats(rows: Rows) -> Iterator[str]:
    yield from memory_verdicts(rows, rows.size > _MOST_SIDE_BY_SIDE)
    if small := rows[Hardware.system][rows[Hardware.nodes_per_domain] == 1].compact().values:
        yield (
            f"On {listing(map(str, small))} the node is the NVLink domain, so only "
            "--oversubscription separates the placements."
        )
    if cut := rows[Placement.placement][rows[StepFacts.extrapolated_links] == 1].compact().values:
        which = listing(map(str, cut)) if len(cut) <= _MOST_SIDE_BY_SIDE else "some placements"
        yield (
            f"Extrapolated from measured collectives, with wider bands: {which}. No published "
            "training run moves only these groups onto such a network."
        )
    yield from stack_caveats(rows)
    if np.any(rows[Parallel.ep] > 1) and not rows.given(Training.imbalance).any():
        yield "Expert routing is assumed balanced; real runs were 8-20% slower (--imbalance)."


def _sweep(rows: Rows, ran: Rows, swept: list[Option]) -> list[Block]:
    each = map(rows.row, range(rows.size))
    layouts = Labels.of(layout_words(row) if row.has(StepTime.dp) else "" for row in each)
    searched = " ".join(map(str, ran[Search.searched].compact().values)).split()
    batches = ran[Training.global_batch]
    fields = [
        *[Field(Training.global_batch, "global\nbatch", count)] * bool(np.ptp(batches) > 0),
        Field(StepTime.step_time_s, "step", duration),
        *[Field(StepTime.fits, "fits", yes_no)] * bool(np.any(ran[StepTime.fits] == 0)),
        Field(StepTime.throughput_loss, "lost", percent),
        Field(StepTime.placement_tax_usd_per_day, "lost\na day", usd),
        *advice_fields(ran),
        Field(StepTime.tokens_per_s_per_gpu, "tokens/s\na GPU", count),
        *[Field(_LAYOUT_WORDS, "layout")] * any(option.name in searched for option in _GRID),
        Field(StepTime.memory_gib, "GiB\na GPU", count),
        Field(StepTime.off_nvlink, "off\nNVLink"),
    ]
    rows = rows.copy().set({_LAYOUT_WORDS: layouts})
    return [
        _shared_inputs(ran, swept),
        *table(rows, OPTIONS, [field for field in fields if not rows.blank(field.column).all()]),
        _largest_loss(ran, swept),
        "\n".join([*_caveats(ran), price_line(ran)]),
    ]


def _named_values(rows: Rows, options: list[Option]) -> str:
    """Those of the first row."""
    template = ", ".join(f"{option.name} {{{option.name}}}" for option in options)
    return str(rows.take(np.zeros(1, np.intp)).sentences(template).at(0))


def _shared_inputs(rows: Rows, swept: list[Option]) -> str:
    shown: list[Option] = [MODEL, Hardware.system, GPUS, Training.precision, Training.seq_len]
    shown += [Training.global_batch, Training.stack, Parallel.dp_mode]
    fixed = [option for option in shown if option not in swept and not rows.blank(option).any()]
    same = [option for option in fixed if len(set(rows[option].tolist())) == 1]
    return f"In every row: {_named_values(rows, same)}." if same else ""


def _largest_loss(rows: Rows, swept: list[Option]) -> str:
    worst = rows.take(np.argmax(rows[StepTime.throughput_loss], keepdims=True))
    if worst[StepTime.throughput_loss][0] < NEGLIGIBLE_LOSS or not swept:
        return "--csv gives every column, with the layouts and the 80% bands."
    return (
        f"The largest loss against packed is {percent(worst[StepTime.throughput_loss][0])}, at "
        f"{_named_values(worst, swept[:3])}. --csv gives every column, with the 80% bands."
    )
