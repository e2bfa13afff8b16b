"""Flags and keywords as lists of values: ``64,128``, ``1..18``, ``64..1024x2``, ``0.5..3+0.5``."""

import math
import os
import re
from collections.abc import Callable, Iterable, Sized
from datetime import date

import numpy as np

from rackcost.errors import InputError, quote
from rackcost.inputs.labels import Value
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import parse_quantity, plain

MOST_VALUES = 1_000_000

_RANGE = re.compile(r"([$\d.][^.]*(?:\.\d[^.]*)?)\.\.([$\d.].*?)(?:([x*]|(?<![eE])\+)(.+))?")
_THOUSANDS = re.compile(r"\$?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_SUFFIX = re.compile(r"[^\d.]*$")
_LEADING_ZERO = re.compile(r"0\d")
_ROUNDING = 1e-9  # lets 0.1..0.3+0.1 reach its end


def parse_flag(option: Option, typed: object, note: Callable[[str], None]) -> list[Value]:
    """Every value that a flag or a keyword stands for.

    >>> parse_flag(Option("count", name="gpus", low=1, high=999), "8,64..256x2", print)
    [8.0, 64.0, 128.0, 256.0]
    """
    try:
        items = _items(typed)
        if option.kind == "texts":
            return ["\n".join(map(plain, items))]
        values: list[Value] = []
        for item in items:
            whole = not isinstance(item, str) or option.kind == "text"
            values += [option.parse(item)] if whole else _parse_list(option, str(item), note)
            _check_count(len(values))
        if not values or "" in values:
            raise InputError("is empty: give a value, or leave it out")
    except InputError as error:
        raise InputError(f"{option.flag} {error}") from None
    return values


def _items(typed: object) -> list[Value]:
    if isinstance(typed, str | bytes | os.PathLike):
        return [os.fsdecode(typed)]
    if isinstance(typed, date):
        return [typed.isoformat()]
    if hasattr(typed, "columns"):  # a DataFrame, which would be read as its headers
        raise InputError("cannot be a table: give a column of it, or save it and give the path")
    if isinstance(typed, np.ndarray):
        typed = typed.tolist()
    if isinstance(typed, Iterable):
        _check_count(len(typed) if isinstance(typed, Sized) else 0)
        return [item for each in typed for item in _items(each)]
    try:
        return [float(typed)]  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"cannot be {quote(typed)}: give a number, a name or a list") from None


def _parse_list(option: Option, text: str, note: Callable[[str], None]) -> list[Value]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) > 1 and option.unit:
        _check_commas(option, text, parts, note)
    values: list[Value] = []
    for part in parts:
        if not part:
            raise InputError(f"{quote(text)} has an empty value: give one, or drop the comma")
        found = _RANGE.fullmatch(part) if not part.startswith("..") else None
        if found and (option.unit or option.parser):
            values += map(option.parse, _expand(found, option))
        else:
            values.append(option.parse(part))
        _check_count(len(values))
    return values


def _check_commas(option: Option, text: str, parts: list[str], note: Callable[[str], None]) -> None:
    """A comma is a list; catch the thousands separators and decimal commas that are not."""
    if any(_LEADING_ZERO.match(part) for part in parts[1:]):
        meant = text.replace(",", "" if _THOUSANDS.fullmatch(text) else ".")
        fix = f"you probably meant {meant}" if meant.count(".") < 2 else "drop the separators"
        raise InputError(f"{quote(text)} reads as a list, because a comma parts values: {fix}")
    if _THOUSANDS.fullmatch(text) and len(parts[0]) < 3 and _may_be_one_number(option, parts):
        note(
            f"{option.flag} {text} was read as the list {' and '.join(parts)}; "
            f"for one number write {text.replace(',', '')}."
        )


def _may_be_one_number(option: Option, parts: list[str]) -> bool:
    """8,192 may be; 64,128 doubles, as lists do."""
    first, second = (float(part.removeprefix("$")) for part in parts[:2])
    doubles = second > first and math.log2(second / first).is_integer()
    return not doubles and float("".join(parts).removeprefix("$")) <= option.high


def _expand(found: re.Match[str], option: Option) -> list[float]:
    first, last = option.quantity(found[1]), option.quantity(found[2])
    shown = quote(found[0])
    if last < first:
        raise InputError(f"{shown} runs backwards: write {found[2]}..{found[1]}")
    if found[3] in ("x", "*"):
        factor = parse_quantity(found[4], "number")
        if factor <= 1 or first <= 0:
            raise InputError(f"{shown} never ends: start above 0, and use a factor above 1")
        steps = _steps((math.log(last) - math.log(first)) / math.log(factor))
        values = first * factor**steps
    else:
        suffixes = {_SUFFIX.search(end)[0] for end in found.group(1, 2)}  # type: ignore[index]
        if not found[3] and len(suffixes) > 1:
            raise InputError(f"{shown} mixes units, so it needs a step, as in {found[0]}x2")
        step = option.quantity(found[4] or f"1{suffixes.pop()}")
        if step <= 0:
            raise InputError(f"{shown} never ends: use a step above 0")
        if not found[3] and (option.unit == "bytes" or 0 < last - first < step):
            example = "x2" if option.unit == "bytes" else f"+{plain((last - first) / 4)}"
            raise InputError(f"{shown} needs a step, as in {found[0]}{example}")
        values = first + step * _steps((last - first) / step)
    return [float(f"{value:.14g}") for value in values.tolist()]


def _steps(intervals: float) -> "np.ndarray":
    _check_count(intervals + 1)
    return np.arange(math.floor(intervals + _ROUNDING) + 1.0)


def _check_count(count: float) -> None:
    if count > MOST_VALUES:
        raise InputError(
            f"has more than {MOST_VALUES:,} values: use a shorter range or a larger step, "
            "as in 64..4096x2"
        )
