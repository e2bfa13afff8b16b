"""The page of `diagnose`: the run as it was read, the verdict, and what to change."""

from __future__ import annotations

import re

from rackcost.diagnosis.columns import (
    AS_EXPECTED,
    FAST,
    MEASURED_STEP_S,
    NOT_MEASURED,
    RUN_OPTIONS,
    SLOW,
    Diagnosis,
    Findings,
    Measured,
    Verdict,
)
from rackcost.diagnosis.readers.settings import BRIDGE, MEGATRON
from rackcost.engine.calculator import Result
from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.network.placements import Placement
from rackcost.output.pages import price_line
from rackcost.output.terminal import (
    Block,
    Grid,
    Lines,
    count,
    counted,
    duration,
    number,
    percent,
    usd,
    wrap,
)
from rackcost.training.columns import StepTime, Training
from rackcost.training.report import job_title, layout_sentence

_MOST_PIECES = 8
_INDENT = " " * 5
_SETTINGS = re.compile(r"^((?:--|\S+\.\S+=).*?(?= \(|$))?\s*(.*)")


def report(result: Result[Diagnosis]) -> list[Block]:
    row = result.rows.row()
    return [
        "\n".join(filter(None, (_verdict(row), _placement(row)))),
        f"{job_title(row)}, from {row[Measured.framework]}.\n"
        f"A step is {counted(row[Training.global_batch], 'sequence')} of "
        f"{counted(row[Training.seq_len], 'token')}, in {row[Training.precision]}.\n"
        f"Layout: {layout_sentence(row)}.",
        _side_by_side(row),
        _steps(row),
        *_findings(result.table(Findings)),
        "\n".join(filter(None, (_assumed(row), price_line(result.rows)))),
    ]


def _side_by_side(row: Row) -> Grid:
    low, high = (
        duration(row[end]) for end in (StepTime.step_time_low_s, StepTime.step_time_high_s)
    )
    memory = f"peak memory, {row[Measured.memory_kind] or 'in all'}, GiB"
    lines = [
        ("step", MEASURED_STEP_S, StepTime.step_time_s, duration),
        (
            "tokens/s a GPU",
            Measured.measured_tokens_per_s_per_gpu,
            StepTime.tokens_per_s_per_gpu,
            count,
        ),
        ("MFU", Measured.measured_mfu, StepTime.mfu, percent),
        (memory, Measured.measured_memory_gib, Verdict.comparable_memory_gib, number),
    ]
    cells = [
        [title, show(row[measured]), show(row[predicted]), f"{low} to {high}" * (title == "step")]
        for title, measured, predicted, show in lines
    ]
    return Grid(["", "measured", "predicted", "80% band"], cells)


def _verdict(row: Row) -> str:
    verdict = row[Verdict.verdict]
    if verdict == NOT_MEASURED:
        short = f"{number(row[StepTime.memory_shortfall_gib])} GiB"
        misfit = (
            f"It does not fit, by {short}: `rackcost step-time` searches for a layout that does.\n"
        )
        which = " (the last rank)" * (row[Measured.framework] in (MEGATRON, BRIDGE))
        return misfit * (row[StepTime.fits] == 0) + (
            f"These files hold no step times. Add the log of the rank that prints steps{which}, "
            "or give --measured-step-time-s."
        )
    is_cut = row[StepTime.throughput_loss] > 0
    words = {
        SLOW: "Slow: {} a step is above the predicted range",
        AS_EXPECTED: "As expected: {} a step is inside the predicted range",
        FAST: "Fast: {} a step is below the predicted range",
    }[verdict].format(duration(row[MEASURED_STEP_S]))
    sentence = f"{words}{' for this placement' * is_cut}."
    if row[Verdict.gap_usd_per_day] > 0:
        within = ", which is within the model's error" * (verdict != SLOW and not is_cut)
        sentence += (
            f" {'Packed, it' if is_cut else 'It'} should take "
            f"{duration(row[StepTime.packed_step_time_s])}, and the gap costs "
            f"{usd(row[Verdict.gap_usd_per_day])} a day{within}."
        )
    return sentence


def _placement(row: Row) -> str:
    if not (row.has(Verdict.racks_used) or row.has(Verdict.cut_groups)):
        is_open = Placement.placement.name in row[Measured.assumed].split()
        ask = "Give --topology and --nodelist to see whether the placement is the cause."
        return ask * (is_open and row[Verdict.verdict] == SLOW)
    where = f"The placement {row[Placement.placement]}"
    if row.has(Verdict.racks_used):
        is_short = 0 < row[Placement.placement].count("+") < _MOST_PIECES
        split = f", as {row[Placement.placement]}" * is_short
        how = ", and the ranks alternate between them" if row[Verdict.ranks_alternate] else split
        where = f"The nodes are in {counted(row[Verdict.racks_used], 'rack')}{how}. That"
    groups = listing(row[Verdict.cut_groups].replace("none", "").split())
    sentence = (
        f"{where} splits {f'the {groups} groups' if groups else 'no more groups than packed'}"
    )
    if not row[Verdict.placement_share_of_gap] >= 0:
        return f"{sentence}."
    sentence += f", and explains {percent(row[Verdict.placement_share_of_gap], 0)} of the gap."
    if row[Verdict.unexplained_usd_per_day] > 0:
        sentence += f" The other {usd(row[Verdict.unexplained_usd_per_day])} a day is unexplained."
    return sentence


def _steps(row: Row) -> str:
    if not row.has(Measured.jitter):
        return ""
    jitter = (
        f"Over {count(row[Measured.measured_steps])} logged steps, the jitter is "
        f"{percent(row[Measured.jitter])}"
    )
    if not row[Measured.slow_steps]:
        return f"{jitter}, with no outlier."
    return (
        f"{jitter}, with {counted(row[Measured.slow_steps], 'slow outlier')}: step "
        f"{count(row[Measured.slowest_step])} took {duration(row[Measured.slowest_step_time_s])}."
    )


def _findings(findings: Rows) -> list[Block]:
    if not findings.size:
        return ["No change that rackcost can price would save 2%."]
    lines = []
    for at in range(findings.size):
        row = findings.row(at)
        share = percent(row[Findings.saves_share], 0)
        has_price = row.has(Findings.saves_usd_per_day)
        saving = f"{usd(row[Findings.saves_usd_per_day])} a day ({share})" if has_price else share
        lines += wrap(
            f"{at + 1}. {row[Findings.finding]}: {saving}. {row[Findings.why]}", "", "   "
        )
        lines += _to_paste(row[Findings.change])
    return ["What to change. Each saving is for that change alone:", Lines(lines)]


def _to_paste(change: str) -> list[str]:
    """A setting to a line, which is never broken; then what to drop, or any advice in words."""
    settings, words = re.findall(_SETTINGS, change)[0]
    lines = [_INDENT + each for each in re.split(r" (?=--|\S+=)", settings.strip()) if each]
    return lines + wrap(words, _INDENT, _INDENT + " ")


def _assumed(row: Row) -> str:
    names = row[Measured.assumed].split()
    flags = [_as_typed(option, row) for option in RUN_OPTIONS if option.name in names]
    return f"Assumed, as the files do not say: {', '.join(flags)}." if flags else ""


def _as_typed(option: Option, row: Row) -> str:
    if not row.has(option):
        return f"the usual {option.flag}"
    value = ("false", "true")[int(row[option])] if option.kind == "switch" else plain(row[option])
    return f"{option.flag} {value}"
