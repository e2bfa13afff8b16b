"""The files of a data folder, and their rows with every cell checked."""

import datetime
import os
import re
from typing import Any, NamedTuple

import numpy as np

from rackcost.catalog.files import TABLE_EXTENSIONS
from rackcost.catalog.user.formats import FORMATS, OTHER_TABLES, TableFormat
from rackcost.errors import InputError, listing, quote
from rackcost.inputs.options import Option
from rackcost.inputs.sheets.cells import cell_place, parse_column
from rackcost.inputs.sheets.header_names import column_name
from rackcost.inputs.sheets.headers import option_positions
from rackcost.inputs.sheets.misspellings import is_misspelling, meant_option, similarity
from rackcost.inputs.sheets.sheet import Sheet, read_sheet

MOST_TABLE_ROWS = 10_000

_SURE_SLIP = 0.9  # less alike than this, a header may be the user's own from before that column
_TABLES = (*FORMATS, *OTHER_TABLES)
# A folder may be older than the stacks table, and have a file of that name, or near it, of its own.
_FIRST_TABLES = tuple(table for table in _TABLES if table != "stacks")
_SHEET_ENDINGS = (*TABLE_EXTENSIONS, ".txt", ".xls", ".xlsm", ".ods", ".numbers", ".yaml", ".yml")


class UserRow(NamedTuple):
    """The cells that a row fills, by column."""

    cells: dict[str, Any]
    sheet: Sheet
    at: int
    headers: dict[str, str]  # each column of the file, as the user spelt it

    @property
    def number(self) -> int:
        return int(self.sheet.row_numbers[self.at])

    def error(self, column: str, cause: str) -> InputError:
        place = cell_place(self.sheet, self.at, self.headers.get(column, column))
        return InputError(f"{place}: {cause}")


def table_files(folder: str, tables: tuple[str, ...] = _TABLES) -> dict[str, str]:
    """The path of each table in the folder. A file that just misses a table's name is refused."""
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith((".", "~")))
    except OSError as error:
        raise InputError(
            f"cannot read the data folder {folder}: {error.strerror}; "
            "give a folder with tables such as systems.csv"
        ) from None
    files: dict[str, str] = {}
    for name in names:
        table, extension = os.path.splitext(name.lower())
        if table in tables and extension in TABLE_EXTENSIONS:
            path = os.path.join(folder, name)
            if files.setdefault(table, path) != path:
                raise InputError(f"{files[table]} and {path} are both the {table}: keep one")
    # An older folder may hold any file whose name lies near that of a later table.
    checked = _FIRST_TABLES if tables == _TABLES else tables
    for name in names:
        meant = next((table for table in checked if _nearly_names(name, table)), "")
        if meant and meant not in files:
            raise InputError(
                f"{os.path.join(folder, name)} would not be read: call it {meant}.csv "
                f"(or {listing(TABLE_EXTENSIONS[1:], 'or')}), or move it out of the folder"
            )
    return files


def read_sheets(folder: str) -> dict[str, Sheet]:
    files = table_files(folder)
    sheets = {n: read_sheet(files[n], FORMATS[n].names) for n in FORMATS if n in files}
    if "stacks" in sheets and "base" not in map(column_name, sheets["stacks"].headers):
        del sheets["stacks"]
    return sheets


def checked_rows(sheet: Sheet, table: TableFormat) -> list[UserRow]:
    """The rows, or an error for the first bad header or cell."""
    if len(sheet.row_numbers) > MOST_TABLE_ROWS:
        raise InputError(f"{sheet.name} is over the limit of {MOST_TABLE_ROWS:,} rows: shorten it")
    positions = _positions(sheet, table)
    headers = {name: sheet.headers[at] for name, at in positions.items()}
    rows = [UserRow({}, sheet, at, headers) for at in range(len(sheet.row_numbers))]
    problems: dict[int, str] = {}
    for column in table.columns:
        if column.name in positions:
            values, more = _parse(column, sheet, positions[column.name])
            problems = more | problems
            for row, value in zip(rows, values, strict=True):
                if value == value and value != "":
                    row.cells[column.name] = value
    if problems:
        raise InputError(problems[min(problems)])
    return rows


def _nearly_names(file: str, table: str) -> bool:
    """Such as system.csv, systems.csv.txt, "systems (1).csv" and systems.xls."""
    stem = column_name(re.split(r"[.(]", file)[0])
    is_model_config = file.lower() == "model.json"
    looks_like_sheet = file.lower().endswith(_SHEET_ENDINGS) and not is_model_config
    return looks_like_sheet and (stem.endswith(f"_{table}") or is_misspelling(stem, table))


def _positions(sheet: Sheet, table: TableFormat) -> dict[str, int]:
    found = option_positions(sheet, table.columns)
    lacking = [column for column in table.columns if column.name not in found]
    if all(column.release == 1 for column in table.columns if column.name in found):
        # A column of the user's own may resemble one that came after the file was written.
        lacking = [column for column in lacking if column.release == 1]
    taken = {at for positions in found.values() for at in positions}
    for at, header in enumerate(sheet.headers):
        name = column_name(header)
        if at in taken or name in table.ignored:
            continue
        near = [c for c in lacking if c.release == 1 or similarity(name, c.name) >= _SURE_SLIP]
        if meant := meant_option(header, near):
            raise InputError(
                f"{sheet.name}: column {quote(header)} looks like a misspelling of {meant}: "
                f"correct it, or call it run_{name} to have it ignored"
            )
    for name, positions in found.items():
        if len(positions) > 1:
            both = listing(quote(sheet.headers[at]) for at in positions)
            raise InputError(f"{sheet.name}: columns {both} both give {name}: keep one")
    if (key := "name" if "name" in table.names else "system") not in found:
        raise InputError(f"{sheet.name} has no column called {key}: add one to its header")
    return {name: positions[0] for name, positions in found.items()}


def _parse(column: Option, sheet: Sheet, position: int) -> tuple[list[Any], dict[int, str]]:
    if column.kind == "text" and not column.parser:  # here a date is welcome, as text
        texts = [
            f"{cell:%Y-%m-%d}" if isinstance(cell, datetime.date) else cell
            for cell in sheet.columns[position].tolist()
        ]
        sheet = sheet._replace(headers=[sheet.headers[position]], columns=[np.array(texts, object)])
        position = 0
    values, problems = parse_column(column, sheet, position)
    return values.tolist(), problems
