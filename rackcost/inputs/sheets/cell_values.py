"""One cell as an option's value. What could mean two things is refused, never guessed."""

import datetime
import re
from contextlib import suppress

from rackcost.errors import InputError, quote
from rackcost.inputs.files.typed_cells import Formatted, UnsavedFormula
from rackcost.inputs.labels import Value
from rackcost.inputs.options import Option
from rackcost.inputs.sheets.header_names import PER_GPU_HOUR
from rackcost.inputs.sheets.notation import read_number

_TIME_UNITS = ("seconds", "hours", "days")
_CLOCK = re.compile(r"(\d{1,9}):([0-5]\d):([0-5]\d)")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type
_YES_OR_NO = Option("switch", "", name="")
# TRUE and FALSE, as Excel saves them in German, French, Spanish, Italian, Portuguese and Dutch.
_TRUTHS = dict.fromkeys(("wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"), "true") | (
    dict.fromkeys(("falsch", "faux", "falso", "onwaar"), "false")
)


def parse_cell(option: Option, cell: object, decimal: str = ".", suffix: str = "") -> Value:
    """The value, or "" for a blank. A bare number takes the ``suffix`` of its header.

    >>> days = Option("days", name="repair_days", high=365)
    >>> parse_cell(days, "1,5", ","), parse_cell(days, 36, suffix="h")
    (1.5, 1.5)
    """
    if isinstance(cell, UnsavedFormula):
        raise InputError(
            f"the formula {quote(cell)} has no saved result: "
            "open the workbook in a spreadsheet and save it"
        )
    if isinstance(cell, datetime.date):
        raise InputError(
            f"holds the date {cell:%Y-%m-%d}, which a spreadsheet may have made of what was "
            "typed: format the cell as text, and type it again"
        )
    if isinstance(cell, Formatted):
        return _parse_formatted(option, cell, suffix)
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return _parse_number(option, cell, suffix)
    if isinstance(cell, datetime.timedelta):
        return _parse_text(option, f"{cell.total_seconds()!r} s", ".", "")
    text = str(cell).replace("\u200b", "").strip()
    return _parse_text(option, text, decimal, suffix) if text else ""


def _parse_number(option: Option, number: float, suffix: str) -> Value:
    try:
        return option.parse(f"{float(number)!r} {suffix}" if suffix else float(number))
    except OverflowError:
        raise InputError(f"{quote(number)} is too large: give a smaller number") from None


def _parse_formatted(option: Option, cell: Formatted, suffix: str) -> Value:
    """What the user sees is what the user means: 2%, 36 h, but not 4 €."""
    shown = cell.number_format.split(";")[0]
    if "%" in re.sub(r'"[^"]*"|\\.', "", shown):
        return option.parse(float(cell) if option.kind == "share" else f"{cell * 100:g}%")
    if currency := re.search("[€£¥₹]", shown):
        return option.parse(f"{cell:g} {currency[0]}")
    # A comma after the last digit scales the display, and then the literal only undoes that.
    if literal := re.search(r'[0#](?:\\? )?((?:"[^"]*"|\\.)+)$', shown):
        unit = re.sub(r'["\\]', "", literal[1]).strip()
        if option.kind in (*_TIME_UNITS, "bytes", "share", "gbps", "gb_s"):
            suffix = unit or suffix
    return _parse_number(option, cell, suffix)


def _parse_text(option: Option, text: str, decimal: str, suffix: str) -> Value:
    is_flag = option.kind == "count" and option.high == 1
    if option.kind == "switch" or (is_flag and text[0].isalpha()):
        return _YES_OR_NO.parse(_TRUTHS.get(text.lower(), text.replace(",0", ".0")))
    if option.unit is None:  # a placement of 16 may have been saved as 16.0
        return option.parse(re.sub(r"^(\d+)[.,]00?$", r"\1", text) if option.parser else text)
    if option.kind in _TIME_UNITS and (clock := _CLOCK.fullmatch(text)):
        hours, minutes, seconds = map(int, clock.groups())
        return option.parse(f"{(hours * 60 + minutes) * 60 + seconds} s")
    text = text.translate(_FULL_WIDTH)
    number = read_number(re.sub(PER_GPU_HOUR, "", text) if option.kind == "usd" else text)
    if number is None:
        return option.parse(text)
    is_bare = not number.suffix or (number.suffix == "$" and option.kind == "usd")
    ending = suffix if is_bare else number.suffix
    readings = {mark: f"{plain} {ending}".strip() for mark, plain in number.readings.items()}
    return _choose(option, text, readings, decimal)


def _choose(option: Option, text: str, readings: dict[str, str], decimal: str) -> Value:
    """The reading under the file's decimal mark; without one, the only reading that can be."""
    if decimal in readings:
        return option.parse(readings[decimal])
    if decimal == ".":
        raise InputError(
            f"{quote(text)} is a list, or has a decimal comma where points are expected: "
            f"give one number, as in {readings[',']}"
        )
    possible: dict[Value, str] = {}
    for reading in readings.values():
        with suppress(InputError):
            possible[option.parse(reading)] = reading
    if len(possible) > 1:
        large, small = (possible[value] for value in sorted(possible, reverse=True))
        mark = "," if "," in text else "."
        clear = re.sub(r"\.(\d{3})", rf"{mark}\g<1>0", small)
        raise InputError(
            f"{quote(text)} could be {large} or a thousandth of that, and the file does not show "
            f"which: write {large} or {clear}"
        )
    return next(iter(possible)) if possible else option.parse(next(iter(readings.values())))
