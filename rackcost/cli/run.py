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
from rackcost.cli.limits import cells_left, check_before_work, held
from rackcost.cli.options import OutputOptions, Shared, output_options, path_in
from rackcost.commands import Command
from rackcost.engine.calculator import Result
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
    if output.streams:
        _stream(call, output)
    else:
        _write_whole(command, call, output)
    for note in call.context.notes:
        print(printable(f"note: {note}"), file=sys.stderr)


def _stream(call: Call, output: OutputOptions) -> None:
    advice = {column.name for column in call.advice.columns}
    advised = not output.columns or bool(advice & set(map(column_name, output.columns)))
    answered = _with_progress(call, advised)
    blocks = call.itemized(call.remarked(answered) if advised else answered)
    _write_machine((outputs(call, rows, output.columns) for rows in blocks), output)


def _write_whole(command: Command, call: Call, output: OutputOptions) -> None:
    """Hold every row, to sort, draw or explain them, or to write a page or a workbook."""
    on_terminal = output.form == "table"
    is_page = on_terminal and not (output.columns or output.table)
    answered = _with_progress(call)
    needs_remarks = not (is_page or output.table or output.columns)
    rows, first_block = held(call, output, call.remarked(answered) if needs_remarks else answered)
    if not output.table and (is_page or not call.calculator.itemize):
        rows = _sorted(call, rows, output)
    result = call.result(_labelled(call, rows) if on_terminal or output.plot else rows)
    ran = replace(result, rows=(first_block or rows).ok())
    if output.plot:
        save_picture(partial(command.module("plot").draw, ran), output.plot)
    explanation = _explanation(command, call, ran) if output.explain else []
    if on_terminal:
        page = command.module("report").report(result) if is_page else _plain(call, result, output)
        with _opened(output.path) as file:
            file.write(render([*page, *explanation]))
        return
    if output.form == "xlsx":
        _write_workbook(command, call, result, output)
    else:
        _write_machine([_columns(call, result, output)], output)
    if explanation:
        sys.stderr.write(render(explanation))


def _sorted(call: Call, rows: Rows, output: OutputOptions) -> Rows:
    return rows.take(sort_order(outputs(call, rows), output.sort)) if output.sort else rows


def _plain(call: Call, result: Result[Any], output: OutputOptions) -> list[Block]:
    columns = _columns(call, result, output)
    return [chosen_columns(columns)] if output.columns else second_table(columns)


def _columns(call: Call, result: Result[Any], output: OutputOptions) -> list[Output]:
    """The chosen columns of the answers, or of the second table that was asked for."""
    if output.table:
        group = call.second_table(output.table).columns
        rows = result.table(group)
        if output.sort:
            rows = rows.take(sort_order(declared_outputs(rows, group), output.sort))
        return chosen(declared_outputs(rows, group), output.columns)
    rows = result.rows
    if call.calculator.itemize:
        rows = _sorted(call, held(call, output, call.itemized([rows]))[0], output)
    return outputs(call, rows, output.columns)


def _write_workbook(
    command: Command, call: Call, result: Result[Any], output: OutputOptions
) -> None:
    from rackcost.output.assumptions import assumptions
    from rackcost.output.workbook import write_workbook

    has_summary = command.has_summary and not output.table
    summary = command.module("summary").summary(result) if has_summary else None
    title = output.table.capitalize() or ("Scenarios" if summary else "Answers")
    tables = {title: _columns(call, result, output)}
    room = cells_left(tables[title])
    has_others = not output.table and result.rows.size <= MOST_COMPARED_ROWS
    for table in call.advice.tables if has_others else ():
        if table.in_workbook(result.rows) and (rows := result.table(table.columns)).size:
            if (cells := rows.size * len(tuple(table.columns))) > room:
                call.context.note(
                    f"The workbook has no room for the table {table.name}, within the limit of "
                    f"xlsx: write it with --table {table.name} --csv."
                )
                continue
            tables[table.name.capitalize()] = declared_outputs(rows, table.columns)
            room -= cells
    shown = [column for table in tables.values() for column in table]
    sections = assumptions(command.name, command.summary, call, result.rows, shown)
    if summary and summary.sources.lines:
        sections.insert(-1, summary.sources)  # before the meanings of the columns
    write_workbook(output.path, call, tables, sections, summary)


def _labelled(call: Call, rows: Rows) -> Rows:
    """A sheet's first column, if it is the user's own, names the rows of a terminal table."""
    own = call.passed_through(rows)[0][:1]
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
