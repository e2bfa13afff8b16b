"""Telling a table's row of totals from a scenario that is called "total" or "average"."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rackcost.inputs.sheets.notation import read_number

LABEL = re.compile(r"(?i)(?:grand |sub-?)?(?:totals?|sum|summe|gesamt|average|mean):?")


def sums_up(label: str, row: Sequence[Any], above: Sequence[Sequence[Any]]) -> bool:
    """A total must hold some column's sum; an average, the mean in every column that it fills.

    >>> above = [["small", "64"], ["large", "1,024"]]
    >>> [sums_up(a, [a, b], above) for a, b in [("Total", 1088), ("mean", "544"), ("mean", "256")]]
    [True, True, False]
    """
    is_mean = label.lower().rstrip(":").endswith(("average", "mean"))
    agree = [
        any(_agrees(cell, column, mark, is_mean) for mark in ".,")
        for at, cell in enumerate(row)
        if _readings(cell)
        and any(map(_readings, column := Counter(other[at] for other in above if at < len(other))))
    ]
    return all(agree) if is_mean or not agree else any(agree)


def _agrees(cell: Any, column: Counter[Any], mark: str, is_mean: bool) -> bool:
    read = [(_readings(each).get(mark), times) for each, times in column.items()]
    numbers = [(float(text), times) for text, times in read if text]
    if not numbers or not (shown := _readings(cell).get(mark)):
        return False
    total = sum(number * times for number, times in numbers)
    expected = total / sum(times for _, times in numbers) if is_mean else total
    last_digit = 10.0 ** -len(shown.partition(".")[2])
    return math.isclose(float(shown), expected, rel_tol=0.005, abs_tol=last_digit / 2)


def _readings(cell: Any) -> dict[str, str]:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return dict.fromkeys(".,", str(cell))
    number = read_number(cell) if isinstance(cell, str) else None
    return number.readings if number else {}
