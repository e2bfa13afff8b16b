"""Flags and a sheet, multiplied into a table of scenarios that is built a block at a time."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rackcost.errors import InputError, listing, suggest
from rackcost.formulas.arrays import Ints, repeated, unrepeated
from rackcost.inputs.columns import Values
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option, as_flag, is_blank
from rackcost.inputs.sheets.cells import parse_column
from rackcost.inputs.sheets.headers import Headers
from rackcost.inputs.sheets.sheet import Sheet
from rackcost.inputs.sweeps import parse_flag

MOST_ROWS = 20_000_000


class ScenarioTable:
    """Every sheet row with every combination of the flags.

    Later options vary faster, and one that is swept by default fastest, so that the rows which
    it compares stand together.
    """

    def __init__(
        self,
        options: Sequence[Option],
        flags: Mapping[str, object],
        sheet: Sheet | None,
        headers: Headers,
        note: Callable[[str], None],
    ) -> None:
        typed = _by_option(options, flags)
        for option in options:  # a switch that picks the output, turned off, is as if left out
            picks_output = option.kind == "switch" and option.echo == "never"
            if picks_output and parse_flag(option, typed.get(option.name, True), note) == [0]:
                del typed[option.name]
        self._sheet_rows = len(sheet.row_numbers) if sheet else 1
        self._cells: dict[str, Values] = {}
        self._lists: dict[str, Values] = {}
        self.cell_problems: dict[int, str] = {}
        self.typed = frozenset(typed)
        self.supplied = self.typed | frozenset(headers.options)
        for option in options:
            if option.name in typed:
                values = parse_flag(option, typed[option.name], note)
                self._lists[option.name] = option.column(values)
            elif sheet and option.name in headers.options:
                self._read_cells(option, sheet, headers.options[option.name])
            elif option.flag_default and not sheet:
                self._lists[option.name] = option.column(list(option.flag_default))
        if sheet and (both := [o for o in options if o.name in self.typed & set(headers.options)]):
            what = "override those columns" if both[1:] else f"overrides the column {both[0].name}"
            note(f"{listing(option.flag for option in both)} {what} of {sheet.name}.")
        compared = [option.name for option in options if option.flag_default]
        self._lists = dict(sorted(self._lists.items(), key=lambda item: item[0] in compared))
        self.swept = frozenset(self._cells) | {n for n, v in self._lists.items() if len(v) > 1}
        self._combinations = math.prod(len(values) for values in self._lists.values())
        self.size = self._sheet_rows * self._combinations
        if self.size > MOST_ROWS:
            lists = [f"{len(v):,} of {as_flag(n)}" for n, v in self._lists.items() if len(v) > 1]
            raise InputError(
                f"the lists ({listing(lists)}) multiply to {self.size:,} rows, over the limit "
                f"of {MOST_ROWS:,}: shorten a list, or split the sweep"
            )

    def sheet_row(self, rows: Ints) -> Ints:
        """The sheet row that each scenario came from."""
        return rows if self._combinations == 1 else rows // self._combinations

    def block(self, rows: Ints) -> dict[str, Values]:
        """The supplied columns, for these scenarios."""
        sheet_row = self.sheet_row(rows)
        columns = {name: _cells_at(values, sheet_row) for name, values in self._cells.items()}
        repeats = self._combinations
        for name, values in self._lists.items():
            repeats //= len(values)
            columns[name] = _cells_at(values, rows // repeats % len(values))
        return columns

    def _read_cells(self, option: Option, sheet: Sheet, positions: list[int]) -> None:
        """Several columns may name one option, as long as no row disagrees with itself."""
        merged, problems = parse_column(option, sheet, positions[0])
        for position in positions[1:]:
            other, more = parse_column(option, sheet, position)
            problems = more | problems
            blank = is_blank(merged)
            for row, (one, two) in enumerate(zip(merged.tolist(), other.tolist(), strict=True)):
                if one != two and not blank[row] and two == two and two != "":
                    problems[row] = (
                        f"{sheet.name}, row {sheet.row_numbers[row]}: columns "
                        f"{sheet.headers[positions[0]]} and {sheet.headers[position]} both give "
                        f"{option.name}, and disagree: keep one"
                    )
            if isinstance(merged, Labels):
                merged = merged.where(blank, other)  # type: ignore[arg-type]
            else:
                merged = np.where(blank, other, merged)  # type: ignore[arg-type]
        self._cells[option.name] = merged
        self.cell_problems = problems | self.cell_problems


def _cells_at(values: Values, index: Ints) -> Values:
    """One value stays one value, which later steps need not go through row by row."""
    if isinstance(values, Labels):
        return values[index]
    return repeated(values[0], len(index)) if len(unrepeated(values)) == 1 else values[index]


def _by_option(options: Sequence[Option], flags: Mapping[str, object]) -> dict[str, object]:
    names = {name: option for option in options for name in (option.name, *option.aliases)}
    typed: dict[str, object] = {}
    for name, value in flags.items():
        if name not in names:
            fix = suggest(name, names, "see --help for the options")
            raise InputError(f"there is no option {name}: {fix}")
        option = names[name]
        if value is None:
            continue
        earlier = typed.setdefault(option.name, value)
        if earlier is not value and str(earlier) != str(value):
            both = listing(as_flag(each) for each in flags if names.get(each) is option)
            raise InputError(f"{both} are one option, and they disagree: keep one")
    return typed
