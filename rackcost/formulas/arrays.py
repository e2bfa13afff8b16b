"""Array types and unit factors. Counts travel as floats too, so that NaN can mean "left out"."""

from typing import Any, TypeAlias, TypeVar

import numpy as np

Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.float64]]"
Ints: TypeAlias = "np.ndarray[Any, np.dtype[np.intp]]"
Bools: TypeAlias = "np.ndarray[Any, np.dtype[np.bool_]]"
Numbers: TypeAlias = "Floats | float"

SECONDS_PER_MINUTE = 60.0
SECONDS_PER_HOUR = 3600.0
HOURS_PER_DAY = 24.0
SECONDS_PER_DAY = SECONDS_PER_HOUR * HOURS_PER_DAY
DAYS_PER_YEAR = 365.25
GIB = 2.0**30
GIGA = 1e9
TERA = 1e12
MICRO = 1e-6
BITS_PER_BYTE = 8.0
BF16_BYTES = 2.0

Record = TypeVar("Record", bound=tuple[Any, ...])


def is_repeated(values: "Floats | Ints") -> bool:
    """True for one value that is broadcast to every row, which needs no memory and little work."""
    return len(values) > 0 and values.strides == (0,)


def resized(repeated: Any, *shape: int) -> Any:
    """One repeated value, for another number of rows. It is several times quicker than
    np.broadcast_to, which counts where a search takes from records of a hundred fields."""
    return np.ndarray(shape, repeated.dtype, repeated[:1], strides=(0,) * len(shape))


def concatenate(parts: "list[Floats]") -> Floats:
    """np.concatenate, except that one repeated value stays so."""
    if all(map(is_repeated, parts)) and len({repr(part[0]) for part in parts}) == 1:
        return np.broadcast_to(parts[0][0], sum(map(len, parts)))
    return np.concatenate(parts)


def take(record: Record, index: "Ints | Bools") -> Record:
    """The same named tuple of arrays, nested or not, holding only the rows at ``index``.

    >>> from collections import namedtuple
    >>> take(namedtuple("Pair", "a b")(np.array([1, 2]), 5), np.array([1, 1]))
    Pair(a=array([2, 2]), b=5)
    """

    def taken(field: Any) -> Any:
        if isinstance(field, tuple):
            return take(field, index)
        if not getattr(field, "ndim", 0):
            return field
        return resized(field, *size) if is_repeated(field) else field[index]

    size = (int(np.count_nonzero(index)),) if index.dtype == bool else index.shape
    return type(record)(*map(taken, record))


def put(record: Record, index: Ints, rows: Record) -> Record:
    """A copy of a named tuple of arrays, with ``rows`` in place of the rows at ``index``."""

    def replaced(field: Any, new: Any) -> Any:
        if isinstance(field, tuple):
            return put(field, index, new)
        copy = np.array(field)
        copy[index] = new
        return copy

    return type(record)(*map(replaced, record, rows))


def joined(records: "list[Record]") -> Record:
    """Named tuples of arrays, nested or not, one after another."""

    def one(*fields: Any) -> Any:
        return joined(list(fields)) if isinstance(fields[0], tuple) else np.concatenate(fields)

    return type(records[0])(*map(one, *records))


def squeeze(record: Record) -> Record:
    """The same record with a single number for each array that holds only one value."""

    def squeezed(field: Any) -> Any:
        if isinstance(field, tuple):
            return squeeze(field)
        if not getattr(field, "ndim", 0) or not len(field):
            return field
        return field[0] if is_repeated(field) or (field == field[0]).all() else field

    return type(record)(*map(squeezed, record))


def columns_of(record: tuple[Any, ...]) -> list[Floats]:
    """The arrays in a nested record, without its single numbers."""
    nested = (columns_of(field) if isinstance(field, tuple) else [field] for field in record)
    return [column for columns in nested for column in columns if np.ndim(column)]


def or_else(values: Floats, *fallbacks: Numbers) -> Floats:
    """In each row, the first value that is not blank.

    >>> or_else(np.array([1.0, np.nan]), 5).tolist()
    [1.0, 5.0]
    """
    for fallback in fallbacks:
        values = np.where(np.isnan(values), fallback, values)
    return values


def ragged_range(counts: Ints) -> tuple[Ints, Ints]:
    """Row ``i`` repeated ``counts[i]`` times, and each copy's position from 0.

    >>> [part.tolist() for part in ragged_range(np.array([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    row = np.repeat(np.arange(len(counts)), counts)
    return row, np.arange(len(row)) - (np.cumsum(counts) - counts)[row]


def distinct_rows(*columns: "Floats | Ints") -> tuple[Ints, Ints]:
    """One row for each distinct combination of values, and every row's place in that list.

    >>> first, place = distinct_rows(np.array([7, 7, 7]), np.array([1, 2, 1]))
    >>> first.tolist(), place.tolist()
    ([0, 1], [0, 1, 0])
    """
    size = len(columns[0])
    varying = [np.fmax(c, -np.inf) if c.dtype.kind == "f" else c for c in columns if _varies(c)]
    if not varying:
        return np.zeros(min(size, 1), np.intp), np.zeros(size, np.intp)
    order = np.lexsort(varying[::-1])
    starts = np.zeros(size, bool)
    starts[0] = True
    for column in varying:
        ordered = column[order]
        starts[1:] |= ordered[1:] != ordered[:-1]
    place = np.empty(size, np.intp)
    place[order] = np.cumsum(starts) - 1
    return order[starts], place


def _varies(column: "Floats | Ints") -> bool:
    return len(column) > 1 and not is_repeated(column) and bool((column != column[0]).any())


def lowest_in_group(group: Ints, *keys: "Floats | Bools") -> Ints:
    """For each group, in ascending order, the row with the lowest keys; ties go to the first.

    >>> lowest_in_group(np.array([0, 0, 1]), np.array([5.0, 3.0, 9.0])).tolist()
    [1, 2]
    """
    order = np.lexsort((*keys[::-1], group))
    return order[np.flatnonzero(np.diff(group[order], prepend=-1))]
