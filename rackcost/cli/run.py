"""Run one command: its flags to a call, and the call's answers to the screen or a file."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TextIO

from rackcost.catalog.tables import open_catalog
from rackcost.cli.limits import check_before_work, held
from rackcost.cli.options import OutputOptions, Shared, output_options, path_in
from rackcost.commands import Command
from rackcost.engine.calculator import FEW_SCENARIOS, Result, SecondTable, quietly
from rackcost.engine.call import MOST_COMPARED_ROWS, Call
from rackcost.engine.rows import Rows
from rackcost.inputs.files.replacing import replacing
from rackcost.inputs.labels import Labels
from rackcost.inputs.quantities import plain
from rackcost.inputs.sheets.sheet import column_name
from rackcost.output.answers import Output, chosen, declared_outputs, outputs, sort_order
from rackcost.output.figure import save_picture
from rackcost.output.pages import SHEET_LABEL, chosen_columns, defaults_used, second_table
from rackcost.output.terminal import Block, printable, render

_LONGEST_LABEL = 16
_PROGRESS_DELAY_S = 0.5
_SHARED_NAMES = {option.name for option in Shared}


def run(command: Command, typed: Mapping[str, list[str]]) -> None:
    output = output_options(typed)
    flags = {name: words for name, words in typed.items() if name not in _SHARED_NAMES}
    catalog = open_catalog(path_in(typed, Shared.data))
    call = command.call(flags, path_in(typed, Shared.from_), catalog)
    call.context.explaining = output.explain
    check_before_work(call, output)
    if not gc.isenabled():
        gc.freeze()  # going through the modules again, even at exit, costs more than an estimate
        gc.enable()
    _write(command, call, output)
    for note in call.context.notes:
        print(printable(f"note: {note}"), file=sys.stderr)


def _write(command: Command, call: Call, output: OutputOptions) -> None:
    second = call.second_table(output.table) if output.table else None
    if output.streams:
        advice = {column.name for column in call.advice.columns}
        advised = not output.columns or bool(advice & set(map(column_name, output.columns)))
        answered = _with_progress(call, advised)
        if advised and call.scenarios.size <= FEW_SCENARIOS:
            answered = _with_remarks(call, answered)
        blocks = call.itemized(answered)
        _write_machine((outputs(call, rows, output.columns) for rows in blocks), output)
        return
    rows, first_block = held(call, output, _with_progress(call))
    if output.sort and not second:
        rows = rows.take(sort_order(outputs(call, rows), output.sort))
    result = call.result(_labelled(call, rows) if output.form == "table" or output.plot else rows)
    ran = replace(result, rows=(first_block or rows).ok())
    if output.plot:
        save_picture(partial(command.module("plot").draw, ran), output.plot)
    explanation = _explanation(command, call, ran) if output.explain else []
    if output.form == "table" and not (output.columns or second):
        page = command.module("report").report(result)
    else:
        columns = _second(result, second, output) if second else _answers(call, rows, output)
        page = []
        if output.form == "table":
            page = [chosen_columns(columns)] if output.columns else second_table(columns)
    if output.form == "table":
        with _opened(output.path) as file:
            file.write(render([*page, *explanation]))
        return
    if output.form == "xlsx":
        _write_workbook(command, call, result, columns, output)
    else:
        _write_machine([columns], output)
    if explanation:
        sys.stderr.write(render(explanation))


def _with_remarks(call: Call, blocks: Iterable[Rows]) -> Iterator[Rows]:
    for rows in blocks:
        yield rows
        if (ran := rows.ok()).size:
            quietly(call.advice.remark, ran)


def _answers(call: Call, rows: Rows, output: OutputOptions) -> list[Output]:
    if call.calculator.itemize:
        rows = held(call, output, call.itemized([rows]))[0]
        if output.sort:
            rows = rows.take(sort_order(outputs(call, rows), output.sort))
    return outputs(call, rows, output.columns)


def _second(result: Result[Any], table: SecondTable, output: OutputOptions) -> list[Output]:
    rows = result.table(table.columns)
    if output.sort:
        rows = rows.take(sort_order(declared_outputs(rows, table.columns), output.sort))
    return chosen(declared_outputs(rows, table.columns), output.columns)


def _write_workbook(
    command: Command, call: Call, result: Result[Any], columns: list[Output], output: OutputOptions
) -> None:
    from rackcost.output.assumptions import assumptions
    from rackcost.output.workbook import write_workbook

    has_summary = command.has_summary and not output.table
    summary = command.module("summary").summary(result) if has_summary else None
    tables = {output.table.capitalize() or ("Scenarios" if summary else "Answers"): columns}
    for table in (
        () if output.table or result.rows.size > MOST_COMPARED_ROWS else call.advice.tables
    ):
        if table.in_workbook(result.rows) and (rows := result.table(table.columns)).size:
            tables[table.name.capitalize()] = declared_outputs(rows, table.columns)
    shown = [column for table in tables.values() for column in table]
    sections = assumptions(command.name, command.summary, call, result.rows, shown)
    if summary and summary.sources.lines:
        sections.insert(-1, summary.sources)  # before the meanings of the columns
    write_workbook(output.path, call, tables, sections, summary)


def _labelled(call: Call, rows: Rows) -> Rows:
    """A sheet's first column, if it is the user's own, names the rows of a terminal table."""
    own = call.passed_through(rows)[:1]
    if own and call.sheet and own[0][0] == call.sheet.headers[0]:
        cells = (
            "" if cell is None else " ".join(plain(cell).split()) for cell in own[0][1].tolist()
        )
        rows[SHEET_LABEL] = Labels.of(text[:_LONGEST_LABEL] for text in cells)
    return rows


def _write_machine(tables: Iterable[Sequence[Output]], output: OutputOptions) -> None:
    from rackcost.output.text import write_text

    with _opened(output.path) as file:
        write_text(tables, file, output.form, output.decimal_comma)


def _explanation(command: Command, call: Call, ran: Result[Any]) -> list[Block]:
    defaults = defaults_used(ran.rows, call.calculator.options) if ran.rows.size else []
    return [*command.module("explain").explain(ran), *defaults]


def _with_progress(call: Call, advised: bool = True) -> Iterator[Rows]:
    if call.scenarios.size <= call.calculator.block_rows or not sys.stderr.isatty():
        yield from call.blocks(advised)
        return
    from tqdm import tqdm

    bar = tqdm(
        total=call.scenarios.size,
        unit=" rows",
        unit_scale=True,
        delay=_PROGRESS_DELAY_S,
        leave=False,
    )
    with bar:
        for rows in call.blocks(advised):
            yield rows
            bar.update(int(rows.origin[-1]) + 1 - bar.n if rows.size else 0)


@contextmanager
def _opened(path: str) -> Iterator[TextIO]:
    if not path:
        yield sys.stdout
        sys.stdout.flush()
        return
    with replacing(path) as unfinished, open(unfinished, "w", encoding="utf-8", newline="") as file:
        yield file
