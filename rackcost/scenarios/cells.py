"""A sheet's column of cells, turned into an option's values."""

from typing import Any

import numpy as np

from rackcost.errors import InputError
from rackcost.scenarios.labels import Labels, Value
from rackcost.scenarios.options import Option, Values
from rackcost.scenarios.sheets import Sheet


def parse_column(option: Option, sheet: Sheet, position: int) -> tuple[Values, dict[int, str]]:
    """The column's values, and for each bad cell, by row, a message that says where it is."""
    cells = sheet.columns[position]
    if option.is_numeric and isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iufb":
        numbers = np.asarray(cells, float)
        if (option.accepts(numbers) | np.isnan(numbers)).all():
            return numbers, {}
    distinct = _distinct(cells)
    values: list[Value] = []
    causes: dict[int, str] = {}
    for code, cell in enumerate(distinct.values):
        try:
            values.append(option.parse(cell) if str(cell).strip() else "")
        except InputError as error:
            values.append("")
            causes[code] = str(error)
    bad_rows = np.flatnonzero(np.isin(distinct.codes, list(causes))).tolist() if causes else []
    problems = {
        row: f"{sheet.name}, row {sheet.row_numbers[row]}, column {sheet.headers[position]}: "
        + causes[int(distinct.codes[row])]
        for row in bad_rows
    }
    return option.column(values)[distinct.codes], problems


def _distinct(cells: Any) -> Labels:
    if isinstance(cells, np.ndarray):
        return Labels.of("" if cell is None or cell != cell else cell for cell in cells.tolist())
    codes, values = cells.factorize()  # pandas marks blanks -1, which is the last value here
    kept = [cell if isinstance(cell, int | float) else str(cell) for cell in values.tolist()]
    return Labels(codes % (len(kept) + 1), [*kept, ""])
