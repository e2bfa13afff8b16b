"""An xlsx workbook: the answers with number formats, and a sheet of what they assume."""

from __future__ import annotations

import datetime
import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from rackcost.engine.call import Call
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import Floats
from rackcost.inputs.files.formula_guard import guard
from rackcost.inputs.files.replacing import replacing
from rackcost.inputs.files.typed_cells import Formatted
from rackcost.inputs.sheets.formats.worksheets import ASSUMPTIONS_TITLE, CREATOR
from rackcost.output.answers import Output
from rackcost.output.assumptions import Section
from rackcost.output.summary import Figures, Summary

_LONGEST_TEXT = 32_767  # what a cell holds
_DIGITS_SHOWN = 3
_MOST_DECIMALS = 6
_EXACT_INTEGERS = 10**15  # a spreadsheet keeps 15 digits
_NARROWEST, _WIDEST, _FILTER_BUTTON_WIDTH = 8, 50, 4  # in characters
_ASSUMPTION_WIDTHS = (34, 26, 130)
_SUMMARY_TITLE = "Summary"
_LABEL_WIDTH, _CASE_WIDTH, _FEWEST_CASE_COLUMNS = 38, 21, 3
_COLUMNS_A_PAGE, _MOST_PORTRAIT_CASES = 15, 5
_LINE_POINTS, _PARAGRAPH_GAP_POINTS = 15, 5
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TRUE_OR_FALSE = '"TRUE";"TRUE";"FALSE"'  # left alone, LibreOffice may show 1 and 0
_BOLD = Font(name="Calibri", size=11, bold=True)
_PLAIN, _TITLE = Font(name="Calibri", size=11), Font(name="Calibri", size=16, bold=True)
_INPUT_FILL, _ANSWER_FILL = (PatternFill("solid", fgColor=rgb) for rgb in ("EDEDED", "DDEBF7"))
_OVER_NUMBERS = Alignment(horizontal="right", indent=2)  # clear of the filter button
_RIGHT = Alignment(horizontal="right", wrap_text=True)
_WRAPPED = Alignment(horizontal="left", vertical="top", wrap_text=True)


def write_workbook(
    path: str,
    call: Call,
    tables: Mapping[str, Sequence[Output]],
    sections: Sequence[Section],
    summary: Summary | None = None,
) -> None:
    """A worksheet for each table, by title. The assumptions stay second, as they were released;
    in a workbook that opens with a summary they come last."""
    decimal = call.sheet.decimal if call.sheet else "."
    cells = {title: [_plain_cells(c, decimal) for c in table] for title, table in tables.items()}
    answers = {column.name for column in call.answers}
    answers |= {column.name for table in call.advice.tables for column in table.columns}
    with replacing(path) as partial:
        book = Workbook(write_only=True)
        book.properties.creator = CREATOR
        aside = [*list(tables)[1:], *[_SUMMARY_TITLE] * bool(summary)]
        book.properties.keywords = ",".join(aside)  # --from leaves these aside
        if summary:
            _write_summary(_printable(book.create_sheet(_SUMMARY_TITLE)), summary)
        for title, columns in tables.items():
            sheet = _printable(book.create_sheet(title), math.ceil(len(columns) / _COLUMNS_A_PAGE))
            if summary:
                sheet.print_title_rows = "1:1"
            _write_answers(sheet, columns, cells[title], answers)
        sheet = book.create_sheet(ASSUMPTIONS_TITLE, index=None if summary else 1)
        _write_assumptions(_printable(sheet), sections)
        book.save(partial)


def number_format(kind: str | None, values: Floats) -> str:
    """Enough decimals to show three digits of the column's smallest number.

    >>> number_format("usd", np.array([4.0, 27.04])), number_format("usd", np.array([335698.1]))
    ('"$"#,##0.00', '"$"#,##0')
    >>> number_format("share", np.array([0.002, 0.5])), number_format("number", np.array([490.0]))
    ('0.000%', '#,##0')
    """
    sizes = np.abs(values[np.isfinite(values) & (values != 0)]) * (100 if kind == "share" else 1)
    # A stray tiny value, such as a probability of 1e-30, must not set the format for the rest.
    legible = sizes[sizes >= 10.0 ** (1 - _MOST_DECIMALS)]
    if len(legible) < len(sizes) / 2:
        return "0.00E+00"
    needed = _DIGITS_SHOWN - 1 - math.floor(math.log10(legible.min())) if len(legible) else 0
    decimals = min(max(needed, 0), _MOST_DECIMALS)
    if kind == "usd":
        decimals = 2 if decimals == 1 else decimals
    elif kind == "share":
        decimals = min(max(decimals, 1), _DIGITS_SHOWN)
    elif (sizes == np.round(sizes)).all():
        decimals = 0
    fraction = "." + "0" * decimals if decimals else ""
    return f"0{fraction}%" if kind == "share" else '"$"' * (kind == "usd") + f"#,##0{fraction}"


def _format_of(column: Output) -> str:
    if column.kind == "switch":
        return _TRUE_OR_FALSE
    return "" if column.kind in (None, "text") else number_format(column.kind, column.values)


def _write_answers(
    sheet: Any, columns: Sequence[Output], cells: Sequence[list[Any]], answers: set[str]
) -> None:
    formats = [_format_of(column) for column in columns]
    header = []
    for at, column in enumerate(columns):
        width = max(len(column.name) + _FILTER_BUTTON_WIDTH, _width(cells[at], formats[at]))
        sheet.column_dimensions[get_column_letter(at + 1)].width = min(width, _WIDEST)
        header.append(cell := _text_cell(sheet, column.name))
        cell.font, cell.fill = _BOLD, _ANSWER_FILL if column.name in answers else _INPUT_FILL
        if formats[at]:
            cell.alignment = _OVER_NUMBERS
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(columns))}{len(cells[0]) + 1}"
    sheet.append(header)
    styled = (_styled(sheet, values, form) for values, form in zip(cells, formats, strict=True))
    for row in zip(*styled, strict=True):
        sheet.append(row)


def _printable(sheet: Any, pages_across: int = 1) -> Any:
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    sheet.page_setup.fitToWidth, sheet.page_setup.fitToHeight = pages_across, 0
    sheet.page_setup.orientation = "landscape"
    return sheet


def _write_summary(sheet: Any, summary: Summary) -> None:
    cases = max(len(part.cases) for part in summary.parts if isinstance(part, Figures))
    widths = [_LABEL_WIDTH, *[_CASE_WIDTH] * max(cases, _FEWEST_CASE_COLUMNS)]
    for at, width in enumerate(widths):
        sheet.column_dimensions[get_column_letter(at + 1)].width = width
    sheet.sheet_view.showGridLines = False
    sheet.page_setup.fitToHeight = 1
    sheet.page_setup.orientation = "portrait" if cases <= _MOST_PORTRAIT_CASES else "landscape"
    lines = [[_styled_text(sheet, summary.title, _TITLE)], []]

    def add_paragraph(text: str, font: Font) -> None:
        """A merged cell does not grow with its text, so its height is set here."""
        lines.append([_styled_text(sheet, text, font, _WRAPPED)])
        at, depth = len(lines), len(textwrap.wrap(text, sum(widths)))
        sheet.row_dimensions[at].height = _LINE_POINTS * depth + _PARAGRAPH_GAP_POINTS
        sheet.merged_cells.add(f"A{at}:{get_column_letter(len(widths))}{at}")

    for at, text in enumerate(summary.conclusions):
        add_paragraph(text, _PLAIN if at else _BOLD)
    for part in summary.parts:
        if isinstance(part, str):
            if part:
                add_paragraph(part, _PLAIN)
            continue
        names = [str(case) for case in part.cases] if isinstance(part, Figures) else []
        header = [_styled_text(sheet, part[0], _BOLD)]
        header += [_styled_text(sheet, name, _BOLD, _RIGHT) for name in names]
        header += [_styled_text(sheet, "", _BOLD) for _ in widths[len(header) :]]
        for cell in header:
            cell.fill = _ANSWER_FILL
        lines += [[], header]
        depth = max([1, *(len(textwrap.wrap(name, _CASE_WIDTH - 2)) for name in names)])
        sheet.row_dimensions[len(lines)].height = _LINE_POINTS * depth
        for line in part.lines if isinstance(part, Figures) else ():
            cells = list(_styled(sheet, _plain_cells(line, "."), _format_of(line)))
            for cell in filter(None, cells):
                cell.alignment = _RIGHT
            lines.append([_text_cell(sheet, line.name), *cells])
    for cells in lines:
        sheet.append(cells)


def _styled_text(sheet: Any, text: str, font: Font, alignment: Alignment | None = None) -> Any:
    cell = _text_cell(sheet, text)
    cell.font, cell.alignment = font, alignment or Alignment()
    return cell


def _write_assumptions(sheet: Any, sections: Sequence[Section]) -> None:
    for at, width in enumerate(_ASSUMPTION_WIDTHS):
        sheet.column_dimensions[get_column_letter(at + 1)].width = width
    at = 0
    for section in sections:
        for number, line in enumerate([section.header, *section.lines]):
            wrapped = map(textwrap.wrap, map(str, line), _ASSUMPTION_WIDTHS)
            at += 1
            sheet.row_dimensions[at].height = _LINE_POINTS * max(1, *map(len, wrapped))
            cells = [
                _text_cell(sheet, value) if isinstance(value, str) else WriteOnlyCell(sheet, value)
                for value in line
            ]
            for cell in cells:
                cell.alignment = _WRAPPED
                if number == 0:
                    cell.font, cell.fill = _BOLD, _INPUT_FILL
            sheet.append(cells)
        sheet.append([])
        at += 1


def _plain_cells(column: Output, decimal: str) -> list[Any]:
    """Python values; None is blank."""
    cells = [None if cell == "" or cell != cell else cell for cell in column.values.tolist()]
    if column.kind == "switch":
        return [cell if cell is None else bool(cell) for cell in cells]
    texts = {cell for cell in cells if isinstance(cell, str)}
    for text in texts:
        if len(text) > _LONGEST_TEXT:
            raise InputError(
                f"column {quote(column.name)} has a text over the limit of {_LONGEST_TEXT:,} "
                "characters for xlsx: shorten it, or write CSV"
            )
    numbers = {text: _as_number(text, decimal) for text in texts} if column.kind is None else {}
    if numbers and None not in numbers.values():
        return [numbers[cell] if isinstance(cell, str) else cell for cell in cells]
    return cells


def _as_number(text: str, decimal: str) -> float | None:
    """A CSV's cell as a number that looks the same, if there is one: -5 and 25.10, but not 007."""
    if re.fullmatch(r"0|-?[1-9]\d{0,14}", text, re.ASCII):
        return int(text)
    plain = text.replace(decimal, ".") if decimal and decimal in text else ""
    if not re.fullmatch(r"-?\d+\.\d+(?:e-\d\d)?", plain, re.ASCII):
        return None
    if not plain.endswith("0") or "e" in plain:
        return float(plain) if repr(float(plain)) == plain else None
    number = Formatted(float(plain), "0." + "0" * len(plain.partition(".")[2]))
    return number if number.padded() == plain else None


def _styled(sheet: Any, values: list[Any], form: str) -> Iterator[Any]:
    for value in values:
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            value = value.date()
        elif isinstance(value, int | float) and not form and not abs(value) < _EXACT_INTEGERS:
            value = str(value)  # a long id would lose its last digits
        if isinstance(value, str):
            yield _text_cell(sheet, value)
        elif value is not None and (form or isinstance(value, Formatted)):
            cell = WriteOnlyCell(sheet, value)
            cell.number_format = form or value.number_format
            yield cell
        else:
            yield value


def _text_cell(sheet: Any, text: str) -> Any:
    cell: Any = WriteOnlyCell(sheet, _NOT_IN_XML.sub("\ufffd", text))
    cell.data_type = "s"  # or openpyxl would make a formula of =1+1, and an error of #N/A
    if guard(text) != text:
        cell.quotePrefix = True  # it stays text when the cell is edited, too
    return cell


def _width(cells: Sequence[Any], form: str) -> int:
    """Characters for the widest cell: a number that does not fit shows as ###."""
    filled = {cell for cell in cells if cell is not None}
    if form and filled:
        widest = len(f"{max(map(abs, filled)):,.0f}") + len(form.partition(".")[2]) + 3
    else:
        widest = max((len(str(cell)) for cell in filled), default=0)
    return max(widest + 2, _NARROWEST)
