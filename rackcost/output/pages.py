"""The parts that every command's page shares."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import OK, STATUS, Rows
from rackcost.errors import listing
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.output import terminal
from rackcost.output.answers import Output
from rackcost.output.terminal import BLANK, WIDTH, Block, Grid, Lines

Steps = list[tuple[str, str]]

SHEET_LABEL = Column("text", "The user's own name for each row of a sheet.", name="sheet_label")
_MOST_REASONS = 10
_GAP = 2  # between a table's columns


class Field(NamedTuple):
    """A column of a terminal table."""

    column: Column
    header: str
    show: Callable[[Any], str] = plain


def varying(rows: Rows, options: Iterable[Option]) -> list[Option]:
    """The options that the user gave more than one value: they tell the rows apart."""
    return [
        option
        for option in options
        if (rows.supplied(option) or option.flag_default)
        and rows.given(option).any()
        and len(set(map(plain, rows[option].tolist()))) > 1
    ]


def input_field(option: Option) -> Field:
    shows: dict[str, Callable[[Any], str]] = {
        "bytes": terminal.size,
        "share": terminal.share,
    }
    show = shows.get(option.kind, plain)
    header = "\n".join(option.name.rsplit("_", 1)).replace("_", " ")
    return Field(option, header, lambda value: show(value) if value == value else BLANK)


def table(rows: Rows, options: Iterable[Option], fields: Sequence[Field]) -> list[Block]:
    """A line a row: the inputs that vary, then ``fields``; then why any row could not run.

    Fields are dropped from the right, down to two, when the line would be too wide.
    """
    own = {field.column for field in fields}
    keys = [input_field(option) for option in varying(rows, options) if option not in own]
    keys = [Field(SHEET_LABEL, "")] * (SHEET_LABEL in rows) + keys
    reasons = [str(t) for t in dict.fromkeys(rows.get(STATUS).tolist()) if t not in (OK, "")]
    shown = [*keys, *fields]
    columns = [_cells(rows, field) for field in shown]
    if reasons:
        marks = {reason: f"({place + 1})" for place, reason in enumerate(reasons)}
        columns.insert(0, [marks.get(str(text), "") for text in rows.get(STATUS).tolist()])
        shown.insert(0, Field(STATUS, ""))
    widths = [
        max(map(len, [*field.header.split("\n"), *cells])) + 2
        for field, cells in zip(shown, columns, strict=True)
    ]
    kept = max(int((np.cumsum(widths) <= WIDTH + 2).sum()), len(shown) - len(fields) + 2)
    shown, columns = shown[:kept], columns[:kept]
    words = [at for at, field in enumerate(shown) if not field.column.is_numeric]
    grid = Grid([field.header for field in shown], list(zip(*columns, strict=True)), words)
    why = [f"({at + 1}) cannot run: {text}" for at, text in enumerate(reasons[:_MOST_REASONS])]
    if len(reasons) > _MOST_REASONS:
        why.append("--csv gives the other reasons, under status.")
    return [grid, "\n".join(why)]


def chosen_columns(columns: Sequence[Output]) -> Grid:
    """The table for ``--columns``."""
    shows: dict[str | None, Callable[[Any], str]] = {
        "count": terminal.count,
        "number": lambda value: terminal.number(value, 4),
        "share": _percent,
        "usd": terminal.usd,
        "switch": yes_no,
    }
    cells = [
        [shows.get(column.kind, _text)(value) for value in column.values.tolist()]
        for column in columns
    ]
    words = [at for at, column in enumerate(columns) if column.kind not in shows]
    return Grid([column.name for column in columns], list(zip(*cells, strict=True)), words)


def second_table(columns: Sequence[Output]) -> list[Block]:
    """A table of any width, on the page's. Its blank columns are left out."""
    whole = chosen_columns(columns)
    if not whole.rows:
        return ["This table has no rows for these inputs."]
    cells = dict(enumerate(zip(*whole.rows, strict=True)))
    cells = {at: column for at, column in cells.items() if set(column) != {BLANK}} or cells
    widths = {at: max(map(len, (whole.headers[at], *column))) for at, column in cells.items()}

    def fits(part: Sequence[int], width: int = WIDTH) -> bool:
        return sum(widths[at] + _GAP for at in part) - _GAP <= width

    def grid(part: Sequence[int]) -> Grid:
        left = [place for place, at in enumerate(part) if at in whole.left]
        rows = list(zip(*(cells[at] for at in part), strict=True))
        return Grid([whole.headers[at] for at in part], rows, left)

    if fits(list(cells)):
        return [grid(list(cells))]
    same = [(whole.headers[at], column[0]) for at, column in cells.items() if len(set(column)) == 1]
    heading = "value" if len(whole.rows) == 1 else "in every row"
    blocks: list[Block] = [Grid(["column", heading], same, (0, 1))] if same else []
    varying = [at for at, column in cells.items() if len(set(column)) > 1]
    if fits(varying):
        return [grid(varying), *blocks] if varying else blocks
    parts: list[list[int]] = []
    room = WIDTH - _GAP - max(len("row"), len(str(len(whole.rows))))
    for at in varying:
        if not parts or not fits([*parts[-1], at], room):
            parts.append([])
        parts[-1].append(at)
    return [*(_numbered(grid(part)) for part in parts), *blocks]


def _numbered(grid: Grid) -> Grid:
    rows = [(str(number), *row) for number, row in enumerate(grid.rows, 1)]
    return Grid(["row", *grid.headers], rows, [at + 1 for at in grid.left])


def yes_no(value: float) -> str:
    return BLANK if value != value else "yes" if value else "no"


def price_line(rows: Rows) -> str:
    """The prices behind the dollars, with source and date."""
    priced = rows.take(~rows.blank(Priced.usd_per_gpu_hour))
    if not priced.size:
        return "Dollars are blank: give --price in USD for a GPU-hour."
    several = len(priced[Hardware.system].compact().values) > 1
    named = priced[Hardware.price].map(lambda price: price if isinstance(price, str) else "")
    source = Labels(~named.isin(""), ["as given", ""]).where(
        ~named.isin(""), priced.sentences("{price}; {price_source}, {price_as_of}")
    )
    template = "${usd_per_gpu_hour:,.2f} a GPU-hour" + (" on {system}" if several else "")
    quotes = priced.sentences(template + " ({source})", source=source).compact().values
    if len(quotes) > _MOST_REASONS:
        return "Prices differ by row: --csv gives each with its source and date."
    return f"Price: {listing(str(text).replace(', )', ')') for text in quotes)}."


def defaults_used(rows: Rows, options: Iterable[Option]) -> list[Block]:
    """For ``--explain``: each default of the first row, and where it came from."""
    row = rows.row()
    lines = [
        f"- {option.flag} {yes_no(row[option]) if option.kind == 'switch' else value}: "
        + option.why_default
        for option in options
        if option.why_default
        and (value := plain(row[option])) not in ("", "nan")
        and not rows.given(option)[0]
    ]
    return ["\n".join(["Defaults:", *lines])] if lines else []


def working(title: str, steps: Iterable[tuple[str, str]]) -> list[Block]:
    """For ``--explain``: formulas, each above the same with this row's numbers."""
    lines = [title]
    for formula, numbers in steps:
        lines += terminal.wrap(formula, "  ", "      ") + terminal.wrap(
            f"= {numbers}", "    ", "      "
        )
    return [Lines(lines)]


def time_of(seconds: object) -> str:
    """The one value of an array of seconds."""
    return terminal.duration(np.asarray(seconds).item())


def _cells(rows: Rows, field: Field) -> list[str]:
    values = rows[field.column]
    return [BLANK if v != v or v == "" else field.show(v) for v in values.tolist()]


def _percent(value: float) -> str:
    """An availability of 99.99% must not read as 100.0%."""
    return terminal.share(value) if 0.999 < value < 1 else terminal.percent(value)


def _text(value: object) -> str:
    return BLANK if value is None or value != value or value == "" else plain(value)
