"""Costly work, done once for rows that are alike."""

from collections.abc import Callable, Iterable

import numpy as np

from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import Ints, distinct_rows, ragged_range
from rackcost.inputs.columns import Values
from rackcost.inputs.labels import Labels

_ROWS_AT_ONCE = 256  # a search repeats each row for every candidate


def distinct_values(columns: Iterable[Values]) -> tuple[Ints, Ints]:
    """``distinct_rows``, for columns of numbers or of labels."""
    return distinct_rows(*(c.codes if isinstance(c, Labels) else c for c in columns))


def map_distinct_rows(rows: Rows, solve: Callable[[Rows], Rows]) -> Rows:
    """``solve`` for the distinct rows only, a few at a time, so that memory stays flat.

    It may give a row any number of answers. Their origins are row numbers of ``rows``.
    """
    first, place = distinct_values(rows.columns.values())
    distinct = rows.take(first).trial()
    parts = np.array_split(np.arange(distinct.size), -(-distinct.size // _ROWS_AT_ONCE))
    solved = join([solve(distinct.take(part)) for part in parts])
    counts = np.bincount(solved.origin, minlength=distinct.size)
    row, position = ragged_range(counts[place])
    return solved.take((np.cumsum(counts) - counts)[place][row] + position).with_origin(row)
