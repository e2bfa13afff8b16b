"""Array types and unit factors. Counts travel as floats too, so that NaN can mean "left out"."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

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

_LARGEST_KEY = 2**62
_TABLE_PER_ROW = 8
_MANY_ROWS = 2048  # from which it pays to look for a short cut
_SAMPLE_STEP = 251  # a prime, so that no grid of inputs keeps in step with it

Array = TypeVar("Array", bound="np.ndarray[Any, Any]")
Record = TypeVar("Record", bound=tuple[Any, ...])


def is_repeated(values: "Floats | Ints") -> bool:
    """True for one value that is broadcast to every row, which needs no memory and little work."""
    return len(values) > 0 and values.strides == (0,)


def unrepeated(values: Array) -> Array:
    """Just the one value, if it is repeated: enough to test, or to compute with by broadcasting."""
    return cast(Array, values[:1]) if values.strides == (0,) else values


def repeated(value: Any, *shape: int) -> "np.ndarray[Any, Any]":
    """np.broadcast_to for one number. It is several times quicker, which counts where a search
    takes from records of a hundred fields."""
    one: Any = value if isinstance(value, np.generic) else np.asarray(value)[()]
    return np.ndarray(shape, one.dtype, one, 0, (0,) * len(shape))


def concatenate(parts: "list[Floats]") -> Floats:
    """np.concatenate, except that one repeated value stays so."""
    if all(map(is_repeated, parts)) and len({repr(part[0]) for part in parts}) == 1:
        return repeated(parts[0][0], sum(map(len, parts)))
    return np.concatenate(parts)


def take(record: Record, index: "Ints | Bools") -> Record:
    """The same named tuple of arrays, nested or not, holding only the rows at ``index``.

    >>> from collections import namedtuple
    >>> take(namedtuple("Pair", "a b")(np.array([1, 2]), 5), np.array([1, 1]))
    Pair(a=array([2, 2]), b=5)
    """
    rows: Any = np.flatnonzero(index) if index.dtype == bool else index
    fields = [_taken(field, rows) for field in record]
    return cast(Record, tuple(fields)) if type(record) is tuple else type(record)(*fields)


def _taken(field: Any, index: Ints) -> Any:
    if isinstance(field, np.ndarray) and field.ndim:
        return repeated(field[0], *index.shape) if is_repeated(field) else field[index]
    return take(field, index) if isinstance(field, tuple) else field


def put(record: Record, index: Ints, rows: Record) -> Record:
    """A copy of a named tuple of arrays, with ``rows`` in place of the rows at ``index``."""

    def replaced(field: Any, new: Any) -> Any:
        if isinstance(field, tuple):
            return put(field, index, new)
        if np.ndim(field) == 1 and is_repeated(field) and np.all(new == field[0]):
            return field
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
        return field if _varies(field) else field[0]

    return type(record)(*map(squeezed, record))


def unsqueeze(record: Record, size: int) -> Record:
    """The reverse: each single number repeated for ``size`` rows."""

    def column(field: Any) -> Any:
        if isinstance(field, tuple):
            return unsqueeze(field, size)
        return field if getattr(field, "ndim", 0) else repeated(field, size)

    return type(record)(*map(column, record))


def divides(divisor: "Numbers | Ints", number: "Numbers | Ints") -> Bools:
    """For whole numbers. It is ten times quicker than ``%`` on floats.

    >>> divides(np.array([4.0, 5.0]), 12).tolist()
    [True, False]
    """
    quotient = number / divisor
    return np.asarray(np.floor(quotient) == quotient)


def columns_of(record: tuple[Any, ...]) -> list[Floats]:
    """The arrays in a nested record, without its single numbers."""
    nested = (columns_of(field) if isinstance(field, tuple) else [field] for field in record)
    return [column for columns in nested for column in columns if np.ndim(column)]


def where(condition: "Bools | np.bool_ | bool", if_true: Numbers, if_false: Numbers) -> Floats:
    """np.where, except that a choice which all rows share costs nothing. It may then be a single
    number, or the very array that came in, so do not write into it.

    >>> where(np.array([True, True]), 1.0, np.array([5.0, 6.0])).tolist()
    1.0
    """
    chosen = np.count_nonzero(condition)
    if 0 < chosen < np.size(condition):
        return np.where(condition, if_true, if_false)
    return np.asarray(if_true if chosen else if_false)


def once_each(function: Callable[..., Record], *columns: Any) -> Record:
    """``function(*columns)``, for a costly one of few distinct rows: each is worked out once.

    >>> once_each(lambda x: (x**2,), np.array([3.0, 2.0] * 2000))[0][:3].tolist()
    [9.0, 4.0, 9.0]
    """
    varying = [column for column in columns if np.ndim(column)]
    shapes = {column.shape for column in varying}
    if len(shapes) != 1 or varying[0].ndim > 1 or len(varying[0]) < _MANY_ROWS:
        return function(*columns)
    first, place = distinct_rows(*varying)
    return take(function(*take(columns, first)), place)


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
    keys, count = np.zeros(size, np.intp), 1
    # Sorting one whole number is many times quicker than sorting by each column in turn.
    for column in filter(_varies, columns):
        digits, base = _as_digits(column)
        outgrows_table = size < count <= _TABLE_PER_ROW * size < count * base
        if outgrows_table or count * base >= _LARGEST_KEY:
            first, keys = _distinct_keys(keys, count)
            count = len(first)
        keys *= base
        keys += digits
        count *= base
    return _distinct_keys(keys, count)


def _as_digits(column: "Floats | Ints") -> tuple[Ints, int]:
    """Whole numbers from 0 that sort as the column does, with blanks first; and their limit."""
    low, high = column.min().item(), column.max().item()
    if high - low < _LARGEST_KEY // len(column) and abs(high) < _LARGEST_KEY:
        whole = column.astype(np.intp, copy=False)
        if column.dtype.kind != "f" or (whole == column).all():
            return whole - int(low), int(high - low) + 1
    ordered = np.fmax(column, -np.inf) if column.dtype.kind == "f" else column
    values, digits = np.unique(ordered, return_inverse=True)
    return digits, len(values)


def _distinct_keys(keys: Ints, limit: int) -> tuple[Ints, Ints]:
    size = len(keys)
    if limit == 1:
        return np.zeros(min(size, 1), np.intp), keys
    if limit <= _TABLE_PER_ROW * size:  # a table of every key needs no sort
        first = np.full(limit, size)
        np.minimum.at(first, keys, np.arange(size))
        used = np.flatnonzero(first < size)
        places = np.empty(limit, np.intp)
        places[used] = np.arange(len(used))
        return first[used], places[keys]
    order = np.argsort(keys)
    ordered = keys[order]
    starts = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    place = np.empty(size, np.intp)
    place[order] = np.cumsum(starts) - 1
    return np.minimum.reduceat(order, np.flatnonzero(starts)), place


def _varies(column: "Floats | Ints") -> bool:
    """A column that varies mostly shows it in a sample. Blanks differ from each other."""
    if is_repeated(column) or len(column) < 2:
        return False
    if len(column) > _MANY_ROWS and (column[::_SAMPLE_STEP] != column[0]).any():
        return True
    return bool((column != column[0]).any())


def lowest_in_group(group: Ints, *keys: "Floats | Ints | Bools") -> Ints:
    """For each group, in ascending order, the row with the lowest keys; ties go to the first.

    >>> lowest_in_group(np.array([0, 0, 1]), np.array([5.0, 3.0, 9.0])).tolist()
    [1, 2]
    """
    rows = np.argsort(group, kind="stable")
    for key in keys:
        values, starts = key[rows], np.flatnonzero(np.diff(group[rows], prepend=-1))
        lowest = np.repeat(np.fmin.reduceat(values, starts), np.diff(starts, append=len(rows)))
        rows = rows[(values == lowest) | np.isnan(lowest)]
    return rows[np.flatnonzero(np.diff(group[rows], prepend=-1))]
