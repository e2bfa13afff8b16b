"""A calculator, and the one path by which flags, sheets and DataFrames reach it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from rackcost.catalog.tables import Catalog
from rackcost.commands import COMMANDS
from rackcost.engine.rows import OK, Context, NoRowsLeft, Rows, join
from rackcost.errors import InputError, listing
from rackcost.formulas.arrays import Ints
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.inputs.scenarios import ScenarioTable
from rackcost.inputs.sheets.headers import Headers, sort_headers
from rackcost.inputs.sheets.sheet import Sheet, read_sheet

ColumnKind = Literal["count", "number", "share", "usd", "switch", "text"]

_OPTION_COLUMN_KINDS: dict[str, ColumnKind] = {
    "count": "count",
    "bytes": "count",
    "share": "share",
    "usd": "usd",
    "switch": "switch",
}


class Column(NamedTuple):
    """One column of the output."""

    name: str
    kind: ColumnKind
    help: str
    needs: tuple[str, ...] = ()  # present only when one of these options is supplied
    unless: tuple[str, ...] = ()  # absent when one of these is


STATUS = Column("status", "text", "ok, or the reason why the row could not run.")


class Calculator(NamedTuple):
    """A question: its inputs, its answer columns, and the function from one to the other."""

    options: tuple[Option, ...]
    answers: tuple[Column, ...]
    compute: Callable[[Rows], Rows]
    positional: str = ""  # the "texts" option that takes the command line's bare words
    takes_sheet: bool = True
    block_rows: int = 16_384  # small enough for the formulas' arrays to stay in the CPU's cache

    def evaluate(self, rows: Rows) -> Rows:
        """The answers for ``rows``. One calculator uses another through this."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return self.compute(rows.with_defaults(self.options))

    def columns(self, supplied: frozenset[str]) -> list[Column]:
        """The inputs that are repeated, then the answers."""

        def echoed(*when: str) -> list[Column]:
            return [
                Column(option.name, _column_kind(option), option.help)
                for option in self.options
                if option.echo in when and (option.echo != "given" or option.name in supplied)
            ]

        answers = [
            column
            for column in self.answers
            if (not column.needs or supplied.intersection(column.needs))
            and not supplied.intersection(column.unless)
        ]
        status = [STATUS] if self.takes_sheet else []
        return [*echoed("always", "given"), *answers, *echoed("last"), *status]

    def names(self) -> frozenset[str]:
        """Every name that its input or output may carry."""
        inputs = [name for option in self.options for name in (option.name, *option.aliases)]
        return frozenset([*inputs, *(column.name for column in self.answers), STATUS.name])


class Call:
    """One use of a calculator. Its answers come a block at a time, so any size can stream."""

    def __init__(
        self,
        calculator: Calculator,
        flags: Mapping[str, object],
        sheet: Sheet | str | None,
        catalog: Catalog,
    ) -> None:
        self.calculator = calculator
        self.context = Context(catalog)
        self.sheet = read_sheet(sheet, calculator.names()) if isinstance(sheet, str) else sheet
        headers = self._sort_headers(self.sheet) if self.sheet else Headers({}, [])
        self._passed = self._passed_names(self.sheet, headers) if self.sheet else {}
        self.table = ScenarioTable(
            calculator.options, flags, self.sheet, headers, self.context.note
        )
        self.context.supplied, self.context.from_sheet = self.table.supplied, bool(self.sheet)
        self.context.typed = self.table.typed
        self.columns = calculator.columns(self.table.supplied)
        self.refused_rows = 0
        self.first_refusal = ""

    def blocks(self) -> Iterator[Rows]:
        """Answers in order. Nothing comes before it is known that some row can run."""
        held: list[Ints] = []
        any_ran = False
        for start in range(0, self.table.size, self.calculator.block_rows):
            scenarios = np.arange(start, min(start + self.calculator.block_rows, self.table.size))
            block = self._answer(scenarios)
            refused = ~block.labels(STATUS.name).isin(OK)
            if refused.any() and not self.refused_rows:
                self.first_refusal = str(block.labels(STATUS.name).at(int(refused.argmax())))
            self.refused_rows += int(refused.sum())
            if not any_ran and block.size and refused.all():
                held.append(scenarios)  # computed again if needed, so that memory stays flat
                continue
            any_ran = True
            while held:
                yield self._answer(held.pop(0))
            yield block
        if not any_ran:
            raise InputError(self.first_refusal)
        if self.refused_rows:
            rows = "1 row" if self.refused_rows == 1 else f"{self.refused_rows:,} rows"
            self.context.note(f"{rows} could not run; see status. First: {self.first_refusal}")

    def all_rows(self) -> Rows:
        return join(list(self.blocks()))

    def passed_through(self, rows: Rows) -> list[tuple[str, Any]]:
        """The sheet's other columns, under their own headers, lined up with ``rows``."""
        if not self.sheet:
            return []
        index = self.table.sheet_row(rows.origin)
        return [(name, self.sheet.columns[at][index]) for at, name in self._passed.items()]

    def _answer(self, scenarios: Ints) -> Rows:
        rows = Rows(self.context, scenarios, self.table.block(scenarios))
        self.context.refused = []
        try:
            if problems := self.table.cell_problems:
                cause = Labels.of(problems.get(r, "") for r in self.table.sheet_row(scenarios))
                rows = rows.refuse(~cause.isin(""), "{cause}", cause=cause)
            answered = [self.calculator.evaluate(rows).set(status=OK)]
        except NoRowsLeft:
            answered = []
        answers = {column.name for column in self.calculator.answers}
        for part in self.context.refused:  # half an answer would pass for a whole one
            part.columns = {n: v for n, v in part.columns.items() if n not in answers}
        return join([*answered, *self.context.refused])

    def _sort_headers(self, sheet: Sheet) -> Headers:
        if not len(sheet.row_numbers):
            raise InputError(f"{sheet.name} has no rows: add a scenario under the header")
        answers = {column.name for column in (*self.calculator.answers, STATUS)}
        answers -= {option.name for option in self.calculator.options}  # read, and written anew
        for note in sheet.notes:
            self.context.note(note)
        return sort_headers(sheet, self.calculator.options, answers, _all_names)

    def _passed_names(self, sheet: Sheet, headers: Headers) -> dict[int, str]:
        names = {at: sheet.headers[at] for at in headers.passed} | dict(headers.renamed)
        if names:
            passed = listing(name or "(no header)" for name in names.values())
            self.context.note(f"Not options, so passed through unchanged: {passed}.")
        return names


def _column_kind(option: Option) -> ColumnKind:
    return _OPTION_COLUMN_KINDS.get(option.kind, "number") if option.is_numeric else "text"


def _all_names() -> frozenset[str]:
    """Names that any command reads or writes: its output may be another's input."""
    return frozenset().union(*(command.calculator().names() for command in COMMANDS.values()))
