"""A user's own column whose name a later release gave to an option or an answer.

The sheet was stored before that, so its column keeps its header and passes through. Ours is then
read and written under ``PREFIX``.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from rackcost.errors import InputError
from rackcost.inputs.columns import Column
from rackcost.inputs.options import Option, is_blank
from rackcost.inputs.sheets.cells import parse_column
from rackcost.inputs.sheets.header_names import Vocabulary, column_name
from rackcost.inputs.sheets.headers import Headers
from rackcost.inputs.sheets.sheet import Sheet

PREFIX = "rackcost_"


def users_own(sheet: Sheet, columns: Sequence[Column], flags: Collection[str]) -> dict[int, str]:
    """By position, the name that each such column clashes with."""
    by_name = {column.name: column for column in reversed(columns) if column.release > 1}
    known = Vocabulary(by_name)
    found = {at: name for at, head in enumerate(sheet.headers) if (name := known.find(head)[0])}
    is_new_output = len(found) >= min(len(by_name), 2) and _is_later_output(sheet, columns)
    given = {*flags, *map(column_name, sheet.headers)}

    def is_own(at: int, column: Column) -> bool:
        if PREFIX + column.name in sheet.headers:
            return True
        if not isinstance(column, Option):
            return not (is_new_output or column.passes_through)
        if column.needs and not any(needed.name in given for needed in column.needs):
            return True
        return _holds_other_values(sheet, at, column)

    return {at: name for at, name in found.items() if is_own(at, by_name[name])}


def _is_later_output(sheet: Sheet, columns: Sequence[Column]) -> bool:
    """Output has a status of "ok" in some row. Whole output of the first release, with a few
    columns of the user's, has a far smaller share of the later answers than of its own."""
    if "status" not in sheet.headers:
        return False
    statuses = sheet.columns[sheet.headers.index("status")].tolist()
    answers = [c for c in columns if not isinstance(c, Option) and not c.needs and not c.unless]
    first, later = (
        np.mean([c.name in sheet.headers for c in answers if (c.release > 1) == is_later] or [True])
        for is_later in (False, True)
    )
    return "ok" in map(str, statuses) and bool(later >= first / 2)


def _holds_other_values(sheet: Sheet, at: int, option: Option) -> bool:
    """Whether most of its distinct cells are neither values of the option nor slips for one."""
    try:
        values, problems = parse_column(option, sheet, at)
    except InputError:
        return True
    cells = sheet.columns[at]
    bad = {str(cells[row]) for row in problems}
    good = {str(cell) for cell in cells[~is_blank(values)]} if bad else set()
    others = {cell for cell in bad if not _is_slip(cell, option)}
    return len(others) > len((good | bad) - others)


def _is_slip(cell: str, option: Option) -> bool:
    from rackcost.inputs.sheets.misspellings import is_misspelling

    if option.unit:  # out of range, or with a wrong unit
        return cell.lstrip("-")[:1].isdigit() and len(cell.split()) <= 2
    return any(is_misspelling(cell.lower(), choice) for choice in option.choices)


def kept_in_place(
    sheet: Sheet, headers: Headers, columns: Sequence[Column], flags: Collection[str]
) -> dict[int, str]:
    """Columns that a later option reads, or a later answer has, but that pass through as before."""
    echoed_from = _status_place(sheet)
    places = {header: [at] for at, header in enumerate(sheet.headers)} | headers.options
    return {
        at: column.name
        for column in columns
        if column.passes_through and column.name not in flags
        for at in places.get(column.name, ())
        if at < echoed_from or sheet.headers[at] != column.name
    }


def later_answers(sheet: Sheet, headers: Headers, known: Callable[[], Collection[str]]) -> set[int]:
    """Another command's columns that follow its status. They stay last, so that the released
    columns of a pipe keep their places."""
    status = _status_place(sheet)
    after = [at for at in headers.passed if at > status]
    names = known() if after else ()
    return {at for at in after if sheet.headers[at] in names}


def _status_place(sheet: Sheet) -> int:
    """Past the last column, if it has none."""
    return sheet.headers.index("status") if "status" in sheet.headers else len(sheet.headers)
