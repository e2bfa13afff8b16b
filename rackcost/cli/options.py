"""The options that say where input comes from and how output looks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from rackcost.commands import Command
from rackcost.errors import InputError, listing, quote
from rackcost.inputs.columns import Columns
from rackcost.inputs.options import Option
from rackcost.inputs.sweeps import parse_flag

SHORT_FLAGS = {"output": "-o"}
_EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".md": "markdown",
    ".txt": "table",
    ".xlsx": "xlsx",
}


class Shared(Columns, panel="Files and output"):
    from_ = Option(
        "text",
        "A sheet with a scenario a row: CSV, TSV, JSON, book.xlsx or book.xlsx#Sheet; - is stdin.",
    )
    data = Option("text", "A folder of your own tables. Also read from $RACKCOST_DATA.")
    format = Option(
        "name",
        "The form of the output.",
        choices=("table", "csv", "tsv", "json", "markdown"),
        synonyms={"md": "markdown"},
    )
    csv = Option("switch", "Short for --format csv.")
    output = Option("text", "Write to this file: .csv, .tsv, .json, .md, .txt or .xlsx.")
    decimal_comma = Option("switch", "Write 1,5 for 1.5, with semicolons between CSV cells.")
    columns = Option("name", "Only these columns, in this order, with commas between.")
    sort = Option("name", "Sort by these columns; -name sorts downwards.")
    table = Option("name", "Give a second table in place of the answers.")
    plot = Option("text", "Draw the command's picture, to a .png or .svg file.")
    explain = Option("switch", "Show each formula with its numbers, and each default.")


class OutputOptions(NamedTuple):
    """How the user wants the answers."""

    form: str
    path: str
    decimal_comma: bool
    columns: list[str]
    sort: list[str]
    table: str
    plot: str
    explain: bool

    @property
    def streams(self) -> bool:
        """Whether each block can be written and forgotten."""
        needs_all_rows = self.sort or self.plot or self.explain or self.table
        return self.form in ("csv", "tsv", "json") and not needs_all_rows


def shared_options(command: Command) -> list[Option]:
    """Those that this command has."""
    tables = tuple(table.name for table in command.advice().tables)
    own = {
        Shared.from_: command.calculator().takes_sheet and Shared.from_,
        Shared.table: tables and Shared.table.replace(choices=tables),
        Shared.plot: command.picture
        and Shared.plot.replace(help=f"Draw {command.picture}, to a .png or .svg file."),
    }
    return [found for option in Shared if isinstance(found := own.get(option, option), Option)]


def output_options(typed: Mapping[str, list[str]]) -> OutputOptions:
    def each(option: Option) -> list[str]:
        values = parse_flag(option, typed[option.name], print) if option.name in typed else []
        return [str(value) for value in values]

    def one(option: Option) -> str:
        if len(set(values := each(option))) > 1:
            raise InputError(f"{option.flag} takes one value, not {listing(values)}: keep one")
        return "".join(values[:1])

    def is_on(option: Option) -> bool:
        return float(one(option) or 0) == 1

    path = "" if one(Shared.output) == "-" else one(Shared.output)
    forms = each(Shared.format) + ["csv"] * is_on(Shared.csv)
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
    return OutputOptions(
        form=forms[0] if forms else "table",
        path=path,
        decimal_comma=is_on(Shared.decimal_comma),
        columns=each(Shared.columns),
        sort=each(Shared.sort),
        table=one(Shared.table),
        plot=one(Shared.plot),
        explain=is_on(Shared.explain),
    )


def path_in(typed: Mapping[str, list[str]], option: Option) -> str | None:
    return str(parse_flag(option, typed[option.name], print)[0]) if option.name in typed else None
