"""The times in an outage log, as days. A date that can be read in two ways is never guessed."""

import datetime
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from rackcost.errors import InputError, listing, quote
from rackcost.formulas.arrays import SECONDS_PER_DAY
from rackcost.inputs.quantities import parse_quantity
from rackcost.inputs.sheets.notation import read_number

DATE_ORDERS = ("dmy", "mdy", "ymd")
EPOCH = datetime.datetime(1970, 1, 1)

# "bare" is a number with no unit, which is taken as days; "elapsed" is one with a unit.
Clock = Literal["local", "utc", "elapsed", "bare"]

_YEARS = range(1990, 2101)  # outside them is a placeholder or a slip
_UNIX_SECONDS = (1e9, 4.1e9)  # 2001 to 2099
_LONGEST_DAYS = 100_000  # above a spreadsheet's serial dates
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_IDLE_WORDS = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")
_CLOCK = re.compile(
    r"(?:t|\bat )?(?<!\d)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\b\.?)?"
    r"\s*(z\b|utc|gmt)?\s*(?:([+-])(\d\d):?(\d\d)?)?",
    re.ASCII,
)
_NUMERIC_DATE = re.compile(r"(?<![\d:.-])(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)(?!\d)", re.ASCII)
_LONGEST_TEXT = 60


class Time(NamedTuple):
    """Days since 1970 for a date, or else the number that the log gives."""

    days: float
    clock: Clock


def date_order(cells: Iterable[tuple[str, object]]) -> str:
    """The one order under which all dates such as 01/02/2026 exist. ``cells`` say where they are.

    >>> date_order([("row 2", "01/02/2026"), ("row 3", "01/13/2026 08:00")])
    'mdy'
    """
    dates: dict[tuple[str, ...], tuple[str, object]] = {}
    for place, cell in cells:
        if isinstance(cell, str) and (found := _NUMERIC_DATE.search(cell[:_LONGEST_TEXT])):
            dates.setdefault(found.groups(), (place, cell))
    orders = list(DATE_ORDERS)
    for fields, (place, cell) in dates.items():
        if not (orders := [order for order in orders if _in_order(fields, order)]):
            raise InputError(
                f"{place}: {quote(cell)} is no date, or not in the order of those above it: "
                "write dates like 2026-01-31"
            )
    for fields, (place, cell) in dates.items():
        if len(readings := {f"{_in_order(fields, order)}" for order in orders}) > 1:
            raise InputError(
                f"{place}: {quote(cell)} could be {listing(sorted(readings), 'or')}, and no other "
                f"date shows which: give --date-order {listing(orders, 'or')}"
            )
    return orders[0]


def read_time(cell: object, order: str, unit: str = "", decimal: str = ".") -> Time:
    """A date, a Unix time, or a number in ``unit``.

    >>> read_time("2 Jan 2026 12:00 pm", "dmy"), read_time("36", "dmy", "h")
    (Time(days=20455.5, clock='local'), Time(days=1.5, clock='elapsed'))
    """
    text = str(cell).strip()
    if len(text) <= _LONGEST_TEXT:
        if re.fullmatch(r"(?:19|20)\d{6}", text) and not unit:
            text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
        if ":" not in text and (number := read_number(text)):
            mark = decimal if isinstance(cell, str) else "."
            return _from_number(_digits(text, number.readings, mark), number.suffix or unit)
        with suppress(ValueError, OverflowError):
            moment = _parse_moment(text, order)
            if moment.year in _YEARS:
                utc = moment.replace(tzinfo=None) - (moment.utcoffset() or datetime.timedelta())
                days = (utc - EPOCH).total_seconds() / SECONDS_PER_DAY
                return Time(days, "utc" if moment.tzinfo else "local")
    raise InputError(
        f"{quote(text)} is not a time from {_YEARS[0]} to {_YEARS[-1]}: "
        "write it like 2026-01-31T08:30:00, or as a number of days"
    )


def _digits(text: str, readings: dict[str, str], decimal: str) -> str:
    if decimal in readings or len(set(readings.values())) == 1:
        return readings.get(decimal) or next(iter(readings.values()))
    raise InputError(
        f"{quote(text)} could be {listing(readings.values(), 'or')}, and the file does not show "
        "which: write it without a thousands separator, and with a fourth decimal"
    )


def _from_number(digits: str, unit: str) -> Time:
    days = parse_quantity(f"{digits} {unit}", "days")
    # Unix time is known by its size, in seconds or in milliseconds.
    for seconds in [days * SECONDS_PER_DAY] if unit else [float(digits), float(digits) / 1000]:
        if _UNIX_SECONDS[0] <= seconds <= _UNIX_SECONDS[1] and float(digits) > _LONGEST_DAYS:
            return Time(seconds / SECONDS_PER_DAY, "utc")
    if not 0 <= days <= _LONGEST_DAYS:
        raise InputError(
            f"{quote(digits)} is not from 0 to {_LONGEST_DAYS:,} days: correct it, or name its "
            "unit in the header, as in start_s or start_hours"
        )
    return Time(days, "elapsed" if unit else "bare")


def _parse_moment(text: str, order: str) -> datetime.datetime:
    if re.match(r"\d{4}-?\d\d-?\d\d(?:$|[T ])", text):
        with suppress(ValueError):
            return datetime.datetime.fromisoformat(text)
    text = " ".join(text.lower().split())
    if not (clock := _CLOCK.search(text)):
        return datetime.datetime.combine(_parse_date(text, order), datetime.time())
    hour, minute, second, half, utc, sign, zone_hours, zone_minutes = clock.groups()
    if half and int(hour) > 12:
        raise ValueError(text)
    offset = datetime.timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    time = datetime.time(
        int(hour) % 12 + 12 * (half == "p") if half else int(hour),
        int(minute),
        int((second or "0")[:2]),
        tzinfo=datetime.timezone(-offset if sign == "-" else offset) if utc or sign else None,
    )
    date = _parse_date(f"{text[: clock.start()]} {text[clock.end() :]}", order)
    return datetime.datetime.combine(date, time)


@lru_cache(maxsize=4096)
def _parse_date(text: str, order: str) -> datetime.date:
    fields = re.findall(r"[a-z]+|[0-9]+", _IDLE_WORDS.sub("", text))
    if len(fields) != 3:
        raise ValueError(text)
    named = [at for at, field in enumerate(fields) if field.isalpha()]
    if named:
        fields[named[0]] = str(_MONTHS.index(fields[named[0]][:3]) + 1)
        order = "mdy" if named[0] == 0 else "dmy"
    if not (date := _in_order(fields, "ymd" if len(fields[0]) == 4 else order)):
        raise ValueError(text)
    return date


def _in_order(fields: Sequence[str], order: str) -> datetime.date | None:
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    with suppress(ValueError, OverflowError):
        if len(year) in (2, 4):
            return datetime.date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
    return None
