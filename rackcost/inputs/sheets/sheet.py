"""A user's table, read into columns of cells: CSV, TSV, JSON or xlsx, told apart by content."""

import os
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from rackcost.errors import InputError
from rackcost.formulas.arrays import Ints
from rackcost.inputs.files.text_files import decode, read_bytes, shown_name
from rackcost.inputs.sheets.formats import delimited, grids
from rackcost.inputs.sheets.formats.json_rows import json_table
from rackcost.inputs.sheets.header_names import Vocabulary, column_name
from rackcost.inputs.sheets.notation import decimal_marks

__all__ = ["Sheet", "column_name", "parse_sheet", "read_sheet"]

_ZIP = b"PK\x03\x04"
_OLD_OR_LOCKED_WORKBOOK = b"\xd0\xcf\x11\xe0"
_JSON_START = r'\s*(?:\{|\[\s*(?:[\[\]{"\d]|$))'  # not a title such as [draft]


class Sheet(NamedTuple):
    """Cells as the file or DataFrame held them. Blank is None, NaN or ""."""

    name: str
    headers: list[str]
    columns: list[Any]  # numpy or pandas arrays, one for each header
    row_numbers: Ints  # as the user's editor shows them
    decimal: str = "."  # the decimal mark of numbers that are text; "" if nothing shows it
    notes: tuple[str, ...] = ()  # on how it was read


def read_sheet(path: str, known: frozenset[str] = frozenset()) -> Sheet:
    """The table in a file, or on standard input for "-". ``known`` names help find the header.

    "book.xlsx#Plan" names a worksheet.
    """
    title = ""
    if not os.path.exists(path) and (parts := re.fullmatch(r"(?i)(.+\.xls[xm])#(.+)", path)):
        path, title = parts.groups()
    return parse_sheet(read_bytes(path), shown_name(path), known, title)


def parse_sheet(data: bytes, name: str, known: frozenset[str], title: str = "") -> Sheet:
    """The table in a file's bytes."""
    vocabulary = Vocabulary(known)
    if data.startswith(_OLD_OR_LOCKED_WORKBOOK):
        raise InputError(f"{name} is an old or locked workbook: save it as plain .xlsx, or as CSV")
    if data.startswith(_ZIP):
        from rackcost.inputs.sheets.formats.worksheets import read_worksheet

        name, rows, notes = read_worksheet(data, name, title, vocabulary)
        return _from_grid(name, rows, vocabulary, "", notes)
    notes = []
    text = decode(data, name, notes.append)
    del data  # at the limits, each copy of the file counts
    if re.match(_JSON_START, text) or name.lower().endswith(".json"):
        headers, rows = json_table(text, name, vocabulary)
        del text
        columns = _columns([headers, *rows])[1]
        return Sheet(name, headers, columns, np.arange(len(rows)) + 1, notes=tuple(notes))
    delimiter = delimited.find_delimiter(text, vocabulary)
    rows = delimited.split_rows(text, name, delimiter)
    del text
    return _from_grid(name, rows, vocabulary, delimiter, notes)


def _from_grid(
    name: str, rows: list[list[Any]], known: Vocabulary, delimiter: str, notes: list[str]
) -> Sheet:
    if all(cell == "" for row in rows for cell in row):
        raise InputError(f"{name} is empty: give a header, and rows under it")
    grids.check_size(name, 0, max(map(len, rows)))
    header = grids.find_header(rows, known)
    kept, skipped = grids.find_body(rows, header.at)
    if header.names == 1 and kept and all(known.find(rows[at][0])[0] for at in kept):
        raise InputError(f"{name} has its names down the first column: put them across the top")
    if skipped:
        notes = [*notes, grids.skipped_note(name, rows, skipped)]
    if delimiter:
        notes = [*notes, *delimited.check_widths(name, rows, header.at, kept, delimiter)]
    table = [rows[at] for at in (header.at, *kept)]
    if len(kept) > 1 and (with_units := grids.headers_with_units(table[0], table[1], known)):
        notes = [*notes, f"{name}: read row {kept.pop(0) + 1} as the units of the header."]
        table[:2] = [with_units]
    grids.check_size(name, len(table), max(map(len, table)))
    all_headers, all_columns = _columns(table)
    used = [at for at, text in enumerate(all_headers) if text or (all_columns[at] != "").any()]
    headers, columns = [all_headers[at] for at in used], [all_columns[at] for at in used]
    decimal = _decimal_mark(headers, columns, known, delimiter)
    if decimal == delimiter == ",":
        notes = [*notes, f"{name}: a comma within a number was read as its decimal mark."]
    return Sheet(name, headers, columns, np.array(kept, np.intp) + 1, decimal, tuple(notes))


def _columns(table: Sequence[Sequence[Any]]) -> tuple[list[str], list[Any]]:
    """The first row as headers, and the rest as columns."""
    columns = [np.array(cells, object) for cells in zip_longest(*table, fillvalue="")]
    return [str(cells[0]) for cells in columns], [cells[1:] for cells in columns]


def _decimal_mark(
    headers: Sequence[str], columns: Sequence[Any], known: Vocabulary, delimiter: str
) -> str:
    """What the known columns prove. The others may hold versions and lists, so they count only
    when those prove nothing, and only for a mark that is usual with the delimiter."""
    is_known = [bool(known.find(header)[0]) or not known for header in headers]
    marks = decimal_marks(cells for cells, use in zip(columns, is_known, strict=True) if use)
    if not marks and delimiter != ",":
        marks = decimal_marks(columns)
        if delimiter == ";" and "." in marks:
            return ""
    return marks.pop() if len(marks) == 1 else "." if delimiter == "," else ""
