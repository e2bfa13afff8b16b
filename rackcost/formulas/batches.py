"""Running formulas that hold a whole distribution for each row, in bounded memory."""

from collections.abc import Callable, Sequence

import numpy as np

from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows

_CELLS_AT_ONCE = 2**17  # a megabyte of floats, which stays in the CPU's cache


def in_batches(
    function: Callable[..., Sequence[Floats]], width: Floats, *columns: Floats
) -> list[Floats]:
    """``function(width, *columns)``, once for each distinct row, on rows of one width at a time.

    A row's answer therefore never depends on its neighbours. There must be at least one row.

    >>> twice = lambda width, x: [width * x]
    >>> in_batches(twice, np.array([2, 3, 2]), np.array([1.0, 1.0, 5.0]))[0].tolist()
    [2.0, 3.0, 10.0]
    """
    first, place = distinct_rows(width, *columns)  # sorted by width
    answers = []
    for group in np.split(first, np.flatnonzero(np.diff(width[first])) + 1):
        cells = int(width[group[0]])
        step = max(1, _CELLS_AT_ONCE // cells)
        for start in range(0, len(group), step):
            batch = group[start : start + step]
            answers.append(function(cells, *(column[batch] for column in columns)))
    return [np.concatenate(parts)[place] for parts in zip(*answers, strict=True)]


def least_count(
    is_enough: Callable[[Ints, Floats], Bools], low: Floats, guess: Floats, most: float
) -> Floats:
    """For each row, the least count from ``low`` up that is enough; NaN if ``most`` is not.

    ``is_enough(rows, counts)`` must not fall as a count rises. Steps away from the guess double,
    and then halve, so a right guess takes two calls.

    >>> is_enough = lambda rows, n: n**2 >= np.array([50, 50, 1e9])[rows]
    >>> least_count(is_enough, np.ones(3), np.array([2, 90, 5]), 100).tolist()
    [8.0, 8.0, nan]
    """
    short, enough = low - 1.0, np.full(len(low), np.inf)
    counts, step = np.minimum(np.fmax(guess, low), most), 1
    while (rows := np.flatnonzero((enough - short > 1) & (short < most))).size:
        passed = is_enough(rows, counts[rows])
        enough[rows[passed]], short[rows[~passed]] = counts[rows[passed]], counts[rows[~passed]]
        middle = np.floor((short + enough) / 2)
        upwards = np.minimum(np.minimum(short + step, middle), most)
        counts = np.where(enough <= guess, np.maximum(enough - step, middle), upwards)
        step *= 2
    return np.where(np.isinf(enough), np.nan, enough)


def power_of_two(at_least: Floats) -> Floats:
    """Widths rounded up, so that rows fall into few batches.

    >>> power_of_two(np.array([5, 8])).tolist()
    [8.0, 8.0]
    """
    return np.exp2(np.ceil(np.log2(at_least)))
