"""The cases that a second table covers."""

from collections.abc import Iterable

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.output.cases import case_names
from rackcost.reliability.columns import CASE

_MOST_SCENARIOS = 10_000  # each may be answered again for every slice, all in memory
_MOST_UNASKED = 1000  # beyond it, the table would slow every workbook of a sweep


def is_short(rows: Rows) -> bool:
    return len(np.unique(rows.origin)) <= _MOST_UNASKED


def one_row_a_case(rows: Rows, options: Iterable[Option]) -> Rows:
    """The first row of each distinct setting of ``options``, named in ``case``."""
    _, first = np.unique(rows.origin, return_index=True)
    if len(first) > _MOST_SCENARIOS:
        raise InputError(f"--table holds at most {_MOST_SCENARIOS:,} scenarios: split the sweep")
    rows = rows.take(first)
    names = Labels.of(case_names(rows, options))
    rows = rows.set({CASE: names}).take(np.sort(np.unique(names.codes, return_index=True)[1]))
    return rows.with_origin(np.arange(rows.size))
