"""The first sheet of ``fleet``'s workbook, and the sources for its assumptions."""

from __future__ import annotations

import numpy as np

from rackcost.catalog.ownership import Own
from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import Row, Rows
from rackcost.formulas.arrays import GIGA
from rackcost.inputs.columns import Column
from rackcost.output.answers import declared_outputs
from rackcost.output.assumptions import Line, Section
from rackcost.output.summary import Figures, Heading, Summary
from rackcost.output.terminal import counted
from rackcost.planning.fleet import sentences
from rackcost.planning.fleet.columns import (
    Bought,
    Owned,
    Rent,
    Rented,
    Sensitivity,
    Terms,
    Tokens,
    Verdict,
    Work,
)
from rackcost.planning.fleet.sizing import figures

_MOST_SCENARIOS = 8
_MOST_REVERSALS = 6
_FIGURES: dict[str, dict[Column, str]] = {
    "The fleet": {
        Bought.fleet_racks: "Racks, or nodes of an 8-GPU system",
        Bought.fleet_gpus: "GPUs",
        Bought.facility_mw: "Megawatts at the meter",
        Bought.capex_usd: "Capital",
        Own.years: "Life, years",
        Work.utilization: "Utilization",
    },
    "Useful output": {
        Verdict.system_verdict: "Among the systems",
        Tokens.usd_per_billion_tokens: "A billion tokens, owned",
        Tokens.rented_usd_per_billion_tokens: "A billion tokens, rented",
        Verdict.premium_vs_best: "Price over the cheapest",
        Verdict.premium_error: "Error of that",
        Tokens.useful_tokens_per_day: "Billions of tokens a day",
        Tokens.useful_tokens_per_day_per_mw: "The same for a megawatt",
        Owned.owned_usd_per_useful_gpu_hour: "A useful GPU-hour, owned",
    },
    "Buy or rent": {
        Verdict.verdict: "Verdict",
        Verdict.margin: "Margin",
        Verdict.margin_error: "Error of the margin",
        Owned.owned_usd_per_gpu_hour: "A GPU-hour, owned",
        Priced.usd_per_gpu_hour: "A GPU-hour, rented",
        Rent.billed_hours: "Hours that the rent is billed for",
        Owned.owned_usd_per_year: "A year, owned, with interest",
        Rented.rented_usd_per_year: "A year, rented",
        Rented.npv_usd: "Net present value of buying",
        Rented.payback_months: "Payback, months",
        Rented.break_even_utilization: "Break-even utilization, if billed by use",
    },
}


def summary(result: Result[None]) -> Summary:
    rows, lines = result.rows.ok(), result.table(Sensitivity)
    rivals = sentences.closest_call(rows)
    shown = (
        rows
        if rows.size <= _MOST_SCENARIOS
        else rivals.take(np.arange(rivals.size) < _MOST_SCENARIOS)
    )
    reversals = sentences.lines_of(rivals, lines)
    refused = result.rows.size - rows.size
    return Summary(
        "What to buy, and whether to rent",
        sentences.headline(rows, lines),
        [
            f"{counted(refused, 'scenario')} could not run: see status in Scenarios."
            * bool(refused),
            f"Scenarios has all {rows.size:,}; this is the closest call."
            * (shown.size < rows.size),
            *(_figures(shown, title, labels) for title, labels in _FIGURES.items()),
            sentences.more_tokens(rivals),
            *[Heading("What would reverse it")] * bool(reversals.size),
            *(_reversal(reversals.row(at)) for at in range(min(reversals.size, _MOST_REVERSALS))),
            Heading("What it rests on"),
            sentences.owning_words(rivals.row()),
            sentences.renting_words(rivals.row()),
            sentences.work_words(rows),
            sentences.sources_words(rows),
            "The cells are values. To try other inputs, edit the grey-headed columns of Scenarios "
            "and run `rackcost fleet --from` on this file.",
        ],
        _sources(rows),
    )


def _figures(rows: Rows, title: str, labels: dict[Column, str]) -> Figures:
    names = rows[Terms.case].where(rows.blank(Terms.case), rows[Hardware.system])
    per_day = (Tokens.useful_tokens_per_day, Tokens.useful_tokens_per_day_per_mw)
    rows = rows.copy().set({column: rows[column] / GIGA for column in per_day})
    filled = [column for column in labels if not rows.blank(column).all()]
    lines = zip(filled, declared_outputs(rows, filled), strict=True)
    return Figures(title, names.tolist(), [line._replace(name=labels[c]) for c, line in lines])


def _reversal(line: Row) -> str:
    ends = "; ".join(f"{where}, {winner}" for where, winner in sentences.break_evens(line))
    return f"With {sentences.input_words(line)} {ends}. Likely: {sentences.likely_range(line)}."


def _sources(rows: Rows) -> Section:
    lines: list[Line] = []
    for system in map(str, rows[Hardware.system].compact().values):
        its, said = rows.take(rows[Hardware.system].isin(system)), ""
        for option in Own:
            cell = figures(rows, system).get(option.name)
            if cell and cell.source and not its.given(option).all():
                facts = "; ".join(filter(None, (cell.as_of, cell.note, cell.source)))
                lines.append(
                    (f"{system} {option.name}", cell.value, "As above." if facts == said else facts)
                )
                said = facts
    return Section(("Ownership table", "Value", "Date, note and source"), lines)
