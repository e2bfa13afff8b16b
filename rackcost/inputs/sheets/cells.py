"""A sheet's column of cells, turned into an option's values."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rackcost.errors import InputError
from rackcost.formulas.arrays import Floats, Ints, repeated
from rackcost.inputs.columns import Values
from rackcost.inputs.labels import Labels, Value
from rackcost.inputs.options import Option
from rackcost.inputs.sheets.header_names import header_suffix
from rackcost.inputs.sheets.sheet import Sheet

_PLAIN_TYPES = {str, int, float}


def parse_column(option: Option, sheet: Sheet, position: int) -> tuple[Values, dict[int, str]]:
    """The column's values, and for each bad cell, by row, a message that says where it is."""
    header, column = sheet.headers[position], sheet.columns[position]
    try:
        suffix = header_suffix(option, header)
    except InputError as error:
        raise InputError(f"{sheet.name}: {error}") from None
    if (option.unit or option.is_numeric) and not suffix and column.dtype.kind in "iuf":
        numbers = _floats(column)
        # Whole numbers are all within the limits if the least and the most are.
        ends = np.array([numbers.min(), numbers.max()])
        checked = ends if column.dtype.kind != "f" and not np.isnan(ends[0]) else numbers
        if (option.accepts(checked) | np.isnan(checked)).all():
            numbers = repeated(ends[0], len(numbers)) if ends[0] == ends[1] else numbers
            return numbers if option.is_numeric else Labels(*_distinct(numbers)), {}
    codes, cells = _distinct(column)
    values, causes = _parse_cells(option, cells, sheet.decimal, suffix)
    bad_rows = np.flatnonzero(np.isin(codes, list(causes))).tolist() if causes else []
    problems = {
        row: f"{cell_place(sheet, row, header)}: {causes[int(codes[row])]}" for row in bad_rows
    }
    return values[codes], problems


def cell_place(sheet: Sheet, row: int, header: str) -> str:
    return f"{sheet.name}, row {sheet.row_numbers[row]}, column {header}"


def _parse_cells(
    option: Option, cells: list[Any], decimal: str, suffix: str
) -> tuple[Values, dict[int, str]]:
    """Plain numbers within the limits pass together; only the rest are looked at one by one."""
    from rackcost.inputs.sheets.cell_values import parse_cell

    values: list[Value] = [""] * len(cells)
    unread: Sequence[int] = range(len(cells))
    if option.unit and decimal == "." and not suffix and set(map(type, cells)) <= _PLAIN_TYPES:
        with suppress(ValueError, OverflowError):
            numbers = np.array([np.nan if cell == "" else cell for cell in cells], float)
            values, unread = numbers.tolist(), np.flatnonzero(~option.accepts(numbers)).tolist()
    causes: dict[int, str] = {}
    for at in unread:
        try:
            values[at] = parse_cell(option, cells[at], decimal, suffix)
        except InputError as error:
            values[at], causes[at] = "", str(error)
    if option.is_numeric:
        return option.column(values), causes
    return Labels.of(values), causes


def _floats(column: Any) -> Floats:
    if isinstance(column, np.ndarray):
        return np.asarray(column, float)
    return np.asarray(column.to_numpy(float, na_value=np.nan))


def _distinct(column: Any) -> tuple[Ints, list[Any]]:
    """Each row's place among the distinct cells, and those cells. A blank is ""."""
    if not isinstance(column, np.ndarray):
        return _factorized(column)
    if column.dtype.kind in "iufb":
        values, codes = np.unique(column, return_inverse=True)
        return codes, ["" if cell != cell else cell for cell in values.tolist()]
    cells = column.tolist()
    keys = cells
    if set(map(type, cells)) != {str}:  # True, 1 and 100% are equal, but do not mean the same
        cells = ["" if cell is None or cell != cell else cell for cell in cells]
        keys = [(type(cell), cell, getattr(cell, "number_format", "")) for cell in cells]
    codes = Labels.of(keys).codes
    return codes, [cells[row] for row in np.unique(codes, return_index=True)[1].tolist()]


def _factorized(column: Any) -> tuple[Ints, list[Any]]:
    # Most sheets have one model or system, and hashing each cell is ten times slower than this.
    first, size = column[0], len(column)
    if isinstance(first, str) and getattr(column.dtype, "storage", "") == "python":
        with suppress(TypeError):  # pd.NA cannot be compared
            if first == column[-1] and np.asarray(column).tolist().count(first) == size:
                return np.zeros(size, np.intp), [first]
    try:
        codes, values = column.factorize()
    except TypeError:  # a cell holds a list
        return _distinct(np.array([str(cell) for cell in column], object))
    # pandas marks blanks -1, which is the last cell here.
    return codes % (len(values) + 1), [*values.tolist(), ""]
