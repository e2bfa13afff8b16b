"""A user's own column whose name a later release gave to an option or an answer.

The sheet was stored before that, so its column keeps its header and passes through. Ours is then
read and written under ``PREFIX``.
"""

from collections.abc import Collection, Sequence

import numpy as np

from rackcost.errors import InputError, suggest
from rackcost.inputs.columns import Column
from rackcost.inputs.options import Option, is_blank
from rackcost.inputs.sheets.cells import parse_column
from rackcost.inputs.sheets.header_names import Vocabulary, column_name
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
            return not is_new_output
        if column.needs and not any(needed.name in given for needed in column.needs):
            return True
        return _holds_no_value(sheet, at, column)

    return {at: name for at, name in found.items() if is_own(at, by_name[name])}


def _is_later_output(sheet: Sheet, columns: Sequence[Column]) -> bool:
    """Output has a status of "ok" in some row. Whole output of the first release, with a few
    columns of the user's, has a far smaller share of the later answers than of its own."""
    if "status" not in sheet.headers:
        return False
    statuses = sheet.columns[sheet.headers.index("status")].tolist()
    answers = [c for c in columns if not isinstance(c, Option) and not c.needs and not c.unless]
    first, later = (
        np.mean([c.name in sheet.headers for c in answers if (c.release > 1) == is_later] or [1])
        for is_later in (False, True)
    )
    return "ok" in map(str, statuses) and bool(later >= first / 2)


def _holds_no_value(sheet: Sheet, at: int, option: Option) -> bool:
    """Whether it has cells, and none is a value of the option or a slip for one."""
    try:
        values, problems = parse_column(option, sheet, at)
    except InputError:
        return True
    cells = {str(sheet.columns[at][row]) for row in problems}
    if option.unit and any(cell.lstrip("-")[:1].isdigit() for cell in cells):
        return False
    slips = (suggest(cell, option.choices).startswith("did you mean") for cell in cells)
    return bool(problems) and bool(is_blank(values).all()) and not any(slips)
