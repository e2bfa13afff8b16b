"""Numbers as spreadsheets show them: 1,024 and 1.024,5 and $4.00 and 2 %."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

_NUMBER = re.compile(
    r"(?P<sign>[+-]?)(?P<currency>(?:US\$|USD|\$)\s*)?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'\u2019_]|\s(?=[0-9]))*)"
    r"(?P<exponent>[eE][+-]?[0-9]+)?\s*(?P<suffix>[^0-9]*)"
)
# Under each decimal mark: the whole part, with any thousands separators, and the fraction.
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:,\d\d)*(?:[,'\u2019_\s]\d{3})+)(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.'\u2019_\s]\d{3})+)(?:,(\d+))?"),
}
_LONGEST_NUMBER = 100  # characters; the pattern is slow to reject a long text
_CELLS_SAMPLED = 1000  # of each column


class Number(NamedTuple):
    """A cell's number in plain notation, under each decimal mark that can explain it."""

    readings: dict[str, str]
    suffix: str


def read_number(cell: str) -> Number | None:
    """
    >>> read_number("1.024,5 h")
    Number(readings={',': '1024.5'}, suffix='h')
    >>> read_number("$1,024")
    Number(readings={'.': '1024', ',': '1.024'}, suffix='$')
    """
    found = len(cell) <= _LONGEST_NUMBER and _NUMBER.fullmatch(cell.replace("\u2212", "-"))
    if not found or (found["sign"] and found["inner_sign"]):
        return None
    sign, exponent = found["sign"] + found["inner_sign"], found["exponent"] or ""
    readings = {
        mark: sign + re.sub(r"\D", "", parts[1]) + (f".{parts[2]}" if parts[2] else "") + exponent
        for mark, pattern in _DIGITS.items()
        if (parts := pattern.fullmatch(found["digits"]))
    }
    suffix = found["suffix"] or ("$" if found["currency"] else "")
    return Number(readings, suffix) if readings else None


def decimal_marks(columns: Iterable[Iterable[object]]) -> set[str]:
    """The decimal marks that some cell proves: 0,5 and 1.024.000 both prove the comma.

    >>> decimal_marks([["1,024", "0,5"], ["64"]])
    {','}
    """
    proven: set[str] = set()
    for cells in columns:
        marked = (cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell))
        for cell in set(islice(marked, _CELLS_SAMPLED)):
            if (number := read_number(cell)) and len(number.readings) == 1:
                proven.update(number.readings)
    return proven
