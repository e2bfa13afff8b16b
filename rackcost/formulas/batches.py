"""Running formulas that hold a whole distribution for each row, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rackcost.formulas.arrays import Bools, Floats, Ints, Numbers, distinct_rows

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
    answers = [
        function(cells, *(column[first[batch]] for column in columns))
        for cells, batch in batches_of(width[first])
    ]
    return [np.concatenate(parts)[place] for parts in zip(*answers, strict=True)]


def batches_of(width: Floats, cells: int = _CELLS_AT_ONCE) -> Iterator[tuple[int, Ints]]:
    """Each width, in ascending order, with as many of its rows at a time as ``cells`` hold.

    >>> [(width, rows.tolist()) for width, rows in batches_of(np.array([4, 2, 4, 2]), 4)]
    [(2, [1, 3]), (4, [0]), (4, [2])]
    """
    order = np.argsort(width, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(width[order])) + 1) if len(order) else ():
        step = max(1, cells // int(width[rows[0]]))
        for start in range(0, len(rows), step):
            yield int(width[rows[0]]), rows[start : start + step]


def least_count(
    is_enough: Callable[[Ints, Floats], Bools],
    low: Floats,
    guess: Floats,
    most: float,
    high: Numbers = np.inf,
) -> Floats:
    """For each row, the least count from ``low`` up that is enough; NaN if ``most`` is not.

    ``is_enough(rows, counts)`` must not fall as a count rises. Steps away from the guess double,
    and then halve, so a right guess takes two calls. ``high`` is known to be enough.

    >>> is_enough = lambda rows, n: n**2 >= np.array([50, 50, 1e9])[rows]
    >>> least_count(is_enough, np.ones(3), np.array([2, 90, 5]), 100).tolist()
    [8.0, 8.0, nan]
    """
    short, enough = low - 1.0, np.full(len(low), high)
    guess = np.minimum(np.fmax(guess, low), np.minimum(enough - 1, most))
    counts, step = guess, 1
    while (rows := np.flatnonzero((enough - short > 1) & (short < most))).size:
        passed = is_enough(rows, counts[rows])
        enough[rows[passed]], short[rows[~passed]] = counts[rows[passed]], counts[rows[~passed]]
        middle = np.floor((short + enough) / 2)
        upwards = np.minimum(np.minimum(short + step, middle), most)
        counts = np.where(enough <= guess, np.maximum(enough - step, middle), upwards)
        step *= 2
    return np.where(np.isinf(enough), np.nan, enough)


def rounded_up(at_least: Floats) -> Floats:
    """Widths rounded up to 1, 2, 3, 4, 6, 8, 12 and so on, so that rows fall into few batches.

    >>> rounded_up(np.array([0.5, 5, 8, 9])).tolist()
    [1.0, 6.0, 8.0, 12.0]
    """
    power = np.exp2(np.ceil(np.log2(at_least)))
    return np.ceil(np.where(at_least > 0.75 * power, power, 0.75 * power))
