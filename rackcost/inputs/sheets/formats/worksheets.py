"""The table in an xlsx workbook, as rows."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from rackcost.errors import InputError, listing, quote, suggest
from rackcost.inputs.files.formula_guard import unguard
from rackcost.inputs.files.text_files import MOST_BYTES
from rackcost.inputs.files.typed_cells import Formatted, UnsavedFormula
from rackcost.inputs.sheets.formats.grids import HEADER_WITHIN_ROWS, Row, check_size, find_header
from rackcost.inputs.sheets.header_names import Vocabulary

# By these and its keywords, a workbook that is fed back shows which worksheets to leave aside.
CREATOR = "rackcost"
ASSUMPTIONS_TITLE = "Assumptions"

Worksheet = tuple[str, list[Row], list[str]]  # its name in messages and --from, rows and notes


def read_worksheet(data: bytes, name: str, title: str, known: Vocabulary) -> Worksheet:
    """The worksheet called ``title``, or else the one that holds the table."""
    try:
        with warnings.catch_warnings(), zipfile.ZipFile(io.BytesIO(data)) as archive:
            warnings.simplefilter("ignore")  # openpyxl warns of every feature that it drops
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise InputError(
                    f"{name} unpacks to over the limit of {MOST_BYTES // 2**20} MiB: "
                    "save its table as CSV"
                )
            return _read(data, name, title, known)
    except InputError:
        raise
    except Exception:  # a damaged file can fail anywhere in zipfile, zlib, the XML or openpyxl
        raise InputError(
            f"{name} is not a readable xlsx workbook: save it again as .xlsx or as CSV"
        ) from None


def _read(data: bytes, name: str, title: str, known: Vocabulary) -> Worksheet:
    from openpyxl import load_workbook
    from openpyxl.reader.excel import ExcelReader

    # Unless it is read-only, openpyxl builds every cell of every worksheet, wanted or not.
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    reader.read()
    book = reader.wb
    sheet = _named(book.worksheets, name, title) if title else _likeliest(book, name, known)
    others = [each for each in _visible(book) if each is not sheet]
    notes = [f"{name}: read the worksheet {quote(sheet.title)}."] if others and not title else []
    name = f"{name}#{sheet.title}" if others else name
    rows = list(_rows(sheet, name))
    has_formulas, merged = _formulas_and_merges(reader, sheet.title)
    if has_formulas:
        formulas = load_workbook(io.BytesIO(data), read_only=True, keep_links=False)[sheet.title]
        _mark_unsaved(rows, formulas, sheet, _is_uncalculated(reader))
    for area in merged:
        _fill_down(rows, area)
    return name, rows, notes


def _formulas_and_merges(reader: Any, title: str) -> tuple[bool, list[str]]:
    """Whether a worksheet has formulas, and its merged ranges, which a read-only one omits."""
    parts = {entry.name: link.target for entry, link in reader.parser.find_sheets()}
    has_formulas, merged = False, []
    for _, element in ElementTree.iterparse(reader.archive.open(parts[title])):
        has_formulas |= element.tag.endswith("}f")
        if element.tag.endswith("}mergeCell"):
            merged.append(element.attrib["ref"])
        element.clear()
    return has_formulas, merged


def _is_uncalculated(reader: Any) -> bool:
    """Programs that cannot calculate save a 0, or nothing, and ask for a calculation on load.

    openpyxl's own ``calculation.fullCalcOnLoad`` is also true when the file does not say.
    """
    root = ElementTree.fromstring(reader.archive.read(reader.parser.workbook_part_name))
    return any(each.get("fullCalcOnLoad") in ("1", "true") for each in root.findall("{*}calcPr"))


def _named(sheets: list[Any], name: str, title: str) -> Any:
    by_title = {sheet.title.lower(): sheet for sheet in sheets}
    if title.lower() not in by_title:
        fix = suggest(title, (sheet.title for sheet in sheets))
        raise InputError(f"{name} has no worksheet {quote(title)}: {fix}")
    return by_title[title.lower()]


def _visible(book: Any) -> list[Any]:
    """Less the assumptions and second tables that rackcost itself wrote beside its answers."""
    listed = (book.properties.keywords or "").split(",")
    aside = [ASSUMPTIONS_TITLE, *listed] if book.properties.creator == CREATOR else []
    shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return [sheet for sheet in shown if sheet.title not in aside] or book.worksheets


def _likeliest(book: Any, name: str, known: Vocabulary) -> Any:
    """One known name may be chance, on a page of notes. Two make a table."""
    sheets = _visible(book)
    tops = [list(islice(_rows(sheet, name), HEADER_WITHIN_ROWS)) for sheet in sheets]
    scores = [min(2, find_header(top, known).names) + any(top) for top in tops]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    stem = re.split(r"[/\\]", name)[-1].rpartition(".")[0].lower()
    best = [sheet for sheet in best if sheet.title.lower() == stem] or best
    if len(best) > 1 and max(scores) > 1:
        raise InputError(
            f"{name} has tables on the worksheets {listing(quote(s.title) for s in best)}: "
            f"keep one, or choose one as in {name + '#' + best[0].title!r}"
        )
    return best[0]


def _rows(sheet: Any, name: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
    cells = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        values = [_value(cell) for cell in row]
        cells += len(values)
        check_size(name, number, cells=cells)
        while values and values[-1] == "":
            values.pop()
        yield values


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):  # a CSV that was saved as a workbook still has its apostrophes
        return (value if cell.style_array.quotePrefix else unguard(value)).strip()
    if type(value) in (int, float) and cell.number_format != "General":
        return Formatted(value, cell.number_format)
    return "" if value is None else value


def _mark_unsaved(rows: list[Row], formulas: Any, values: Any, stale: bool) -> None:
    """A formula without a saved result would pass for an empty cell, and take the default."""
    formulas.reset_dimensions()
    for row, written, saved in zip(rows, formulas.iter_rows(), values.iter_rows(), strict=True):
        for at, (formula, result) in enumerate(zip(written, saved, strict=True)):
            lacking = result.value is None and result.data_type != "str"
            if formula.data_type == "f" and (lacking or (stale and result.value == 0)):
                row += [""] * (at + 1 - len(row))
                row[at] = UnsavedFormula(getattr(formula.value, "text", formula.value))


def _fill_down(rows: list[Row], merged: str) -> None:
    """A cell that is merged over several rows holds for each of them."""
    from openpyxl.worksheet.cell_range import CellRange

    area = CellRange(merged)
    at = area.min_col - 1
    first, *rest = rows[area.min_row - 1 : area.max_row] or [[]]
    for row in rest if len(first) > at else ():
        if row:
            row += [""] * (at + 1 - len(row))
            row[at] = first[at]
