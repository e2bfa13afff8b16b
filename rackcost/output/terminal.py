"""Pages for reading: tables, sentences and lines to paste, 80 columns wide."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from rackcost.formulas.arrays import (
    DAYS_PER_YEAR,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    SECONDS_PER_MINUTE,
)

WIDTH = 80
BLANK = "-"

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PAIR = re.compile(r"(?P<first>--[\w-]+(?= \d)|\d(?= (?:[mu]?s|min|h|[KMGT]i?[Bb]|[kM]W)\b)) ")
_NO_BREAK = "\N{NO-BREAK SPACE}"
_YEAR_S = DAYS_PER_YEAR * SECONDS_PER_DAY
_TIME_UNITS = (  # the unit, its seconds, and the time from which it is used
    ("years", _YEAR_S, 3 * _YEAR_S),
    ("days", SECONDS_PER_DAY, 2 * SECONDS_PER_DAY),
    ("h", SECONDS_PER_HOUR, 2 * SECONDS_PER_HOUR),
    ("min", SECONDS_PER_MINUTE, 3 * SECONDS_PER_MINUTE),
    ("s", 1.0, 1.0),
    ("ms", 1e-3, 1e-3),
    ("us", 1e-6, 0.0),
)


class Grid(NamedTuple):
    """A table of finished cells. A header or a cell may have several lines."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)  # columns of words; the others align right


class Lines(NamedTuple):
    """Text that must not be wrapped: formulas, pictures and lines to paste."""

    lines: Sequence[str]


Block: TypeAlias = str | Grid | Lines  # a string is a paragraph; its own newlines are kept


def render(blocks: Sequence[Block]) -> str:
    """The blocks with an empty line between them. Empty paragraphs are dropped."""
    page = "\n\n".join(text for block in blocks if (text := _render(block)))
    return printable(page) + "\n"


def printable(text: str) -> str:
    """Text from a file must not be able to drive the terminal."""
    return _CONTROL.sub("?", text)


def _render(block: Block) -> str:
    if isinstance(block, Lines):
        return "\n".join(block.lines)
    if isinstance(block, Grid):
        return _render_grid(block)
    return "\n".join(
        wrapped
        for line in block.splitlines()
        for wrapped in wrap(line, "", "  " if line.startswith("- ") else "")
    )


def wrap(text: str, indent: str = "", hanging: str = "") -> list[str]:
    """Lines that fit the page. Names stay whole, a flag keeps its number and a number its unit.

    >>> wrap("x" * 70 + " --segment 16")[1], wrap("x" * 75 + " 12.5 GiB")[1]
    ('--segment 16', '12.5 GiB')
    """
    lines = textwrap.wrap(
        _PAIR.sub(rf"\g<first>{_NO_BREAK}", text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=hanging,
        break_on_hyphens=False,
        break_long_words=False,
    )
    return [line.replace(_NO_BREAK, " ") for line in lines]


def _render_grid(grid: Grid) -> str:
    from tabulate import DataRow, Line, TableFormat, tabulate

    # Headers stand on the rule however many lines they have, and take no padding of their own.
    parts = [header.split("\n") for header in grid.headers]
    depth = max(map(len, parts), default=0)
    head = list(zip(*([""] * (depth - len(part)) + part for part in parts), strict=True))
    row = DataRow("", "  ", "")
    form = TableFormat(None, None, None, Line("", "-", "  ", ""), row, row, 0, None)
    *lines, rule = tabulate(
        [*head, *(line for row in grid.rows for line in _row_lines(row))],
        tablefmt=form,
        disable_numparse=True,
        preserve_whitespace=True,
        colalign=["left" if at in grid.left else "right" for at in range(len(parts))],
    ).split("\n")
    return "\n".join(line.rstrip() for line in [*lines[:depth], rule, *lines[depth:]])


def _row_lines(cells: Sequence[str]) -> Iterable[Sequence[str]]:
    return zip_longest(*(cell.split("\n") for cell in cells), fillvalue="")


def number(value: float, digits: int = 3) -> str:
    """At least ``digits`` significant digits, with thousands separators.

    >>> number(1234.5), number(0.012345), number(2.0), number(float("nan"))
    ('1,234', '0.0123', '2.00', '-')
    """
    if not math.isfinite(value):
        return BLANK
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e13:
        return f"{value:.{digits - 1}e}"
    rounded = float(f"{abs(value):.{digits - 1}e}")  # 9.999 has the digits of 10
    magnitude = math.floor(math.log10(rounded))
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}"


def count(value: float) -> str:
    """
    >>> count(2037.3)
    '2,037'
    """
    return f"{value:,.0f}" if math.isfinite(value) else BLANK


def figure(value: float, digits: int = 4) -> str:
    """A number without trailing zeros.

    >>> figure(490.0), figure(527.84), figure(1385.81, 5), figure(0.02)
    ('490', '527.8', '1,385.8', '0.02')
    """
    text = number(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def share(value: float) -> str:
    """
    >>> share(0.99), share(0.999999)
    ('99%', '99.9999%')
    """
    return f"{value * 100:.6g}%" if math.isfinite(value) else BLANK


def counted(value: float, noun: str) -> str:
    """
    >>> counted(1, "rack"), counted(2304, "node"), counted(0.5, "day")
    ('1 rack', '2,304 nodes', '0.5 days')
    """
    return f"{figure(value, 3)} {noun}{'' if figure(value, 3) == '1' else 's'}"


def percent(value: float, decimals: int = 1, signed: bool = False) -> str:
    """
    >>> percent(0.27206), percent(0.27206, 0, signed=True)
    ('27.2%', '+27%')
    """
    return f"{value:{'+' if signed else ''}z.{decimals}%}" if math.isfinite(value) else BLANK


def usd(value: float) -> str:
    """Whole dollars from $100 up, cents below, and more digits under ten cents.

    >>> usd(335698.1), usd(4), usd(0.0432), usd(-250), usd(0)
    ('$335,698', '$4.00', '$0.043', '-$250', '$0')
    """
    if not math.isfinite(value):
        return BLANK
    size = abs(value)
    decimals = 0 if size >= 100 or size < 5e-4 else 2 if size >= 0.1 else 3
    return f"{'-' if value <= -5e-4 else ''}${size:,.{decimals}f}"


def short_usd(value: float, digits: int = 2) -> str:
    """
    >>> short_usd(4812), short_usd(9_123_456, 3)
    ('$4.8k', '$9.12M')
    """
    size, suffix = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"${number(value / size, digits)}{suffix}" if math.isfinite(value) else BLANK


def span(values: Iterable[float], show: Callable[[float], str]) -> str:
    """From the least to the most, or one figure if they read the same.

    >>> span([0.04, 0.02], percent), span([2.0, 2.2], count)
    ('2.0% to 4.0%', '2')
    """
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(map(show, (ordered[0], ordered[-1]))))


def duration(seconds: float) -> str:
    """
    >>> duration(0.0123), duration(1385.8), duration(27.222 * 86400)
    ('12.3 ms', '23.1 min', '27.2 days')
    """
    if not math.isfinite(seconds):
        return BLANK
    if seconds == 0:
        return "0 s"
    unit, size, _ = next(each for each in _TIME_UNITS if abs(seconds) >= each[2])
    return f"{number(seconds / size)} {unit}"


def size(size_bytes: float) -> str:
    """
    >>> size(2**28), size(1500)
    ('256 MiB', '1.46 KiB')
    """
    if not math.isfinite(size_bytes):
        return BLANK
    power = min(4, int(math.log(max(size_bytes, 1) * 1.000001, 1024)))
    rounded = float(f"{size_bytes / 1024**power:.3g}")
    return f"{rounded:g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
