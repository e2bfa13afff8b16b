"""The times in an outage log, as days. A date that can be read in two ways is never guessed."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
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
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_IDLE_WORDS = re.compile(r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\W*|(?<=\d)(?:ST|ND|RD|TH)\b")
_COMPACT_DATE = re.compile(r"^(\d{4})-?(\d\d)-?(\d\d)(?!\d)")
_DATE_THEN_COLON = re.compile(r"^((?:[A-Z\d]+[^A-Z\d: ]+ ?){2}\d+):")
_CLOCK_WITHOUT_COLONS = re.compile(  # 08.30, 083015 or 8 PM, after a whole date
    r"^((?:[A-Z\d]+[^A-Z\d:]+){2}\d+)[ T](\d\d?)(?:\.?(\d\d)(?:\.?(\d\d)(?:[.,]\d+)?)?)?(?![\d:.])"
)
_CLOCK = re.compile(
    r"(?:T|\bAT )?(?<!\d)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M\b)?)\.?"
    r" ?(Z\b|UTC|GMT)? ?([+-]\d\d?(?::?\d\d)?(?!\d))?"
)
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
        if isinstance(cell, str) and _hides_order(fields := _split(cell)[0]):
            dates.setdefault(fields, (place, cell))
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
    text = unicodedata.normalize("NFKC", str(cell)).strip()
    if len(text) <= _LONGEST_TEXT:
        is_compact_date = re.fullmatch(r"(?:19|20)\d{6}", text) and not unit
        if ":" not in text and not is_compact_date and (number := read_number(text)):
            mark = decimal if isinstance(cell, str) else "."
            return _from_number(_digits(text, number.readings, mark), number.suffix or unit)
        with suppress(ValueError, OverflowError):
            moment = _read_date(text, order)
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


def _split(text: str) -> tuple[tuple[str, ...], str]:
    """The fields of the date, and the clock with its zone.

    dateutil refuses most separators, fills in what a date lacks, and takes GMT+2 for UTC-2.

    >>> _split("Wed 04.03.2026:08:30 GMT+2"), _split("20260304 08.30")
    ((('04', '03', '2026'), '08:30 +2'), (('2026', '03', '04'), '08:30:00 '))
    """
    text = " ".join(unicodedata.normalize("NFKC", text[:_LONGEST_TEXT]).upper().split())
    text = _COMPACT_DATE.sub(r"\1-\2-\3", _IDLE_WORDS.sub("", re.sub(r"(?<=[AP])\.M\b", "M", text)))
    text = _DATE_THEN_COLON.sub(r"\1 ", text)
    text = _CLOCK_WITHOUT_COLONS.sub(lambda at: "{} {}:{}:{}".format(*at.groups("00")), text)
    clock = ""
    if found := _CLOCK.search(text):
        if re.match(r"[:.]\d", text[found.end(1) :]):  # the clock took a field of the date
            return (), ""
        text = f"{text[: found.start()]} {text[found.end() :]}"
        clock = f"{found[1]} {found[3] or 'Z' * bool(found[2])}"
    return tuple(re.findall(r"[A-Z]+|[0-9]+", text)), clock


def _hides_order(fields: Sequence[str]) -> bool:
    return bool(re.fullmatch(r"\d\d? \d\d? (?:\d\d){1,2}", " ".join(fields)))


def _read_date(text: str, order: str) -> datetime.datetime:
    """``order`` is for dates such as 01/02/2026 alone. dateutil would swap others, or try both."""
    from dateutil.parser import parse

    fields, clock = _split(text)
    if len(fields) != 3:
        raise ValueError(text)
    if named := [field for field in fields if field.isalpha()]:
        month = str(_MONTHS.index(named[0][:3]) + 1)
        order = "mdy" if fields[0].isalpha() else "dmy"
        fields = tuple(month if field == named[0] else field for field in fields)
    if not (date := _in_order(fields, "ymd" if len(fields[0]) == 4 else order)):
        raise ValueError(text)
    return parse(f"{date} {clock}")


def _in_order(fields: Sequence[str], order: str) -> datetime.date | None:
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    with suppress(ValueError, OverflowError):
        if len(year) in (2, 4):
            return datetime.date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
    return None
