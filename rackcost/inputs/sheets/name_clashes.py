"""A user's own column whose name a later release gave to an option or an answer.

The sheet was stored before that, so its column keeps its header and passes through. Ours is then
read and written under ``PREFIX``.
"""

from collections.abc import Sequence

from rackcost.errors import InputError, suggest
from rackcost.inputs.columns import Column
from rackcost.inputs.options import Option, is_blank
from rackcost.inputs.sheets.cells import parse_column
from rackcost.inputs.sheets.header_names import Vocabulary
from rackcost.inputs.sheets.sheet import Sheet

PREFIX = "rackcost_"


def users_own(sheet: Sheet, later: Sequence[Column]) -> dict[int, str]:
    """By position, the name that each such column clashes with."""
    by_name = {column.name: column for column in reversed(later)}
    known = Vocabulary(by_name)
    found = {at: name for at, head in enumerate(sheet.headers) if (name := known.find(head)[0])}
    is_new_output = "status" in sheet.headers and len(found) >= min(len(by_name), 2)

    def is_own(at: int, column: Column) -> bool:
        if PREFIX + column.name in sheet.headers:
            return True
        return (
            _holds_no_value(sheet, at, column) if isinstance(column, Option) else not is_new_output
        )

    return {at: name for at, name in found.items() if is_own(at, by_name[name])}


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
