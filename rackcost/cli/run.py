"""Run one command: its flags to a call, and the call's answers to the screen or a file."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple, TextIO

from rackcost.catalog.tables import open_catalog
from rackcost.cli.flags import shared_options, split_flags
from rackcost.commands import Command
from rackcost.engine.calculator import Call
from rackcost.engine.rows import Rows, join
from rackcost.errors import InputError, listing, quote
from rackcost.inputs.files.replacing import replacing
from rackcost.inputs.labels import Labels
from rackcost.inputs.quantities import plain
from rackcost.inputs.sweeps import parse_flag
from rackcost.output.answers import outputs, sort_order
from rackcost.output.pages import LABEL, chosen_columns, defaults_used
from rackcost.output.terminal import Block, printable, render

MOST_TABLE_ROWS = 20_000
MOST_HELD_ROWS = 1_048_575  # what a worksheet holds under its header
_LONGEST_LABEL = 16
_PROGRESS_DELAY_S = 0.5
_EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".md": "markdown",
    ".txt": "table",
    ".xlsx": "xlsx",
}


class Wishes(NamedTuple):
    """How the user wants the answers."""

    form: str
    path: str
    decimal_comma: bool
    columns: list[str]
    sort: list[str]
    plot: str
    explain: bool


def run(command: Command, words: Sequence[str]) -> None:
    calculator = command.calculator()
    shared = shared_options(command, calculator)
    typed = split_flags(command, [*calculator.options, *shared], calculator.positional, words)
    settings = {
        option.name: [str(value) for value in parse_flag(option, typed.pop(option.name), print)]
        for option in shared
        if option.name in typed
    }
    wishes = _wishes(settings)
    if wishes.plot:
        import_module("rackcost.output.figure").check_picture_path(wishes.plot)
    catalog = open_catalog(settings.get("data", [""])[0])
    call = Call(calculator, typed, settings["from"][0] if "from" in settings else None, catalog)
    _write(command, call, wishes)
    for note in call.context.notes:
        print(printable(f"note: {note}"), file=sys.stderr)


def _wishes(settings: dict[str, list[str]]) -> Wishes:
    def is_on(name: str) -> bool:
        return float(settings.get(name, ["0"])[0]) == 1

    path = settings.get("output", ["-"])[0]
    path = "" if path == "-" else path
    forms = settings.get("format", []) + (["csv"] if is_on("csv") else [])
    extension = os.path.splitext(path)[1].lower()
    if extension in _EXTENSIONS and not (forms and extension == ".txt"):
        forms.append(_EXTENSIONS[extension])
    elif path and not forms:
        raise InputError(
            f"-o {quote(path)} has no known type: end it in {listing(_EXTENSIONS, 'or')}, "
            "or give --format"
        )
    if len(set(forms)) > 1:
        raise InputError(f"the output cannot be both {listing(dict.fromkeys(forms))}: ask for one")
    return Wishes(
        form=forms[0] if forms else "table",
        path=path,
        decimal_comma=is_on("decimal_comma"),
        columns=settings.get("columns", []),
        sort=settings.get("sort", []),
        plot=settings.get("plot", [""])[0],
        explain=is_on("explain"),
    )


def _write(command: Command, call: Call, wishes: Wishes) -> None:
    streams = wishes.form in ("csv", "tsv", "json")
    if streams and not (wishes.sort or wishes.plot or wishes.explain):
        _write_machine(call, _with_progress(call), wishes)
        return
    most = MOST_TABLE_ROWS if wishes.form == "table" or wishes.plot else MOST_HELD_ROWS
    if call.table.size > most:
        raise InputError(
            f"{call.table.size:,} rows are more than the {most:,} that this output can hold: "
            "use --csv without --sort, --plot or --explain, which streams"
        )
    rows = join(list(_with_progress(call)))
    if wishes.sort:
        rows = rows.take(sort_order(outputs(call, rows), wishes.sort))
    if wishes.plot:
        import_module("rackcost.output.figure").save_picture(
            command.module("plot").draw, rows, wishes.plot
        )
    explanation = _explanation(command, call, rows) if wishes.explain else []
    if wishes.form == "table":
        if wishes.columns:
            page: list[Block] = [chosen_columns(outputs(call, rows, wishes.columns))]
        else:
            page = command.module("report").report(_labelled(call, rows))
        with _opened(wishes.path) as file:
            file.write(render([*page, *explanation]))
        return
    if wishes.form == "xlsx":
        from rackcost.output.workbook import write_workbook

        write_workbook(wishes.path, command, call, rows, wishes.columns)
    else:
        _write_machine(call, [rows], wishes)
    if explanation:
        sys.stderr.write(render(explanation))


def _labelled(call: Call, rows: Rows) -> Rows:
    """A sheet's first column, if it is the user's own, names the rows of a terminal table."""
    own = call.passed_through(rows)[:1]
    if own and call.sheet and own[0][0] == call.sheet.headers[0]:
        cells = (
            "" if cell is None else " ".join(plain(cell).split()) for cell in own[0][1].tolist()
        )
        rows.set(**{LABEL: Labels.of(text[:_LONGEST_LABEL] for text in cells)})
    return rows


def _write_machine(call: Call, blocks: Iterable[Rows], wishes: Wishes) -> None:
    from rackcost.output.text import write_text

    with _opened(wishes.path) as file:
        tables = (outputs(call, rows, wishes.columns) for rows in blocks)
        write_text(tables, file, wishes.form, wishes.decimal_comma)


def _explanation(command: Command, call: Call, rows: Rows) -> list[Block]:
    ran = rows.ok()
    explain = command.module("report").explain
    return [*explain(ran), *(defaults_used(ran, call.calculator.options) if ran.size else [])]


def _with_progress(call: Call) -> Iterator[Rows]:
    if call.table.size <= call.calculator.block_rows or not sys.stderr.isatty():
        yield from call.blocks()
        return
    from tqdm import tqdm

    bar = tqdm(
        total=call.table.size, unit=" rows", unit_scale=True, delay=_PROGRESS_DELAY_S, leave=False
    )
    with bar:
        for rows in call.blocks():
            yield rows
            bar.update(int(rows.origin[-1]) + 1 - bar.n if rows.size else 0)


@contextmanager
def _opened(path: str) -> Iterator[TextIO]:
    if not path:
        yield sys.stdout
        sys.stdout.flush()
        return
    with replacing(path) as partial, open(partial, "w", encoding="utf-8", newline="") as file:
        yield file
