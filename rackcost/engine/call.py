"""The one path by which flags, sheets and DataFrames reach a calculator."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from rackcost.catalog.tables import Catalog
from rackcost.engine.calculator import (
    FEW_SCENARIOS,
    Advice,
    Calculator,
    Result,
    SecondTable,
    quietly,
)
from rackcost.engine.context import Context
from rackcost.engine.rows import OK, STATUS, NoRowsLeft, Rows, join
from rackcost.errors import InputError, listing, quote, suggest
from rackcost.formulas.arrays import Ints
from rackcost.inputs.labels import Labels
from rackcost.inputs.scenarios import ScenarioTable
from rackcost.inputs.sheets.headers import Headers, sort_headers
from rackcost.inputs.sheets.name_clashes import PREFIX, kept_in_place, later_answers, users_own
from rackcost.inputs.sheets.sheet import Sheet, read_sheet

MOST_COMPARED_ROWS = 200_000  # held in memory together, for advice that compares rows
_NO_ADVICE = Advice()
_Cells = list[tuple[str, Any]]
_LARGE_ARRAY_BYTES = 31 * 2**20  # just under the most that glibc adapts to


def _keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, which must then clear it for the next block:
    a fifth of a sweep's time. Once it has seen one large array come and go, it keeps some."""
    np.empty(_LARGE_ARRAY_BYTES, np.uint8)


class Call:
    """One use of a calculator. Its answers come a block at a time, so any size can stream.

    ``other_names`` gives the columns of other commands, whose output may be this one's input.
    """

    def __init__(
        self,
        calculator: Calculator,
        flags: Mapping[str, object],
        sheet: Sheet | str | None,
        catalog: Catalog,
        advice: Advice = _NO_ADVICE,
        other_names: Callable[[], Collection[str]] = frozenset,
    ) -> None:
        self.calculator, self.advice, self.context = calculator, advice, Context(catalog)
        self.answers = (*calculator.answers, *advice.columns)
        names = calculator.names(advice.columns)
        self.sheet = read_sheet(sheet, names) if isinstance(sheet, str) else sheet
        self.renamed: dict[str, str] = {}  # our columns whose names the sheet has for its own
        headers, kept = Headers({}, []), {}
        self.passed_names: dict[int, str] = {}
        self._last: set[int] = set()
        if self.sheet:
            headers = self._sort_headers(self.sheet, flags, other_names)
            kept = kept_in_place(self.sheet, headers, (*calculator.options, *self.answers), flags)
            passed = self._name_passed(self.sheet, headers)
            passed |= {at: self.sheet.headers[at] for at in kept}
            self.passed_names = dict(sorted(passed.items()))
            self._last = later_answers(self.sheet, headers, other_names)
        self.scenarios = ScenarioTable(
            calculator.options, flags, self.sheet, headers, self.context.note
        )
        self.context.supplied, self.context.typed = self.scenarios.supplied, self.scenarios.typed
        self.context.swept, self.context.from_sheet = self.scenarios.swept, bool(self.sheet)
        self.context.passed = frozenset(self.passed_names.values())
        columns = calculator.columns(self.context.supplied, advice.columns)
        self.columns = [column for column in columns if column.name not in kept.values()]
        if calculator.pick_columns:
            first = np.zeros(1, np.intp)
            scenario = Rows(self.context, first, self.scenarios.block(first))
            self.columns = calculator.pick_columns(scenario, self.columns)
        self.details: Any = None
        self.refused_rows = 0
        self.first_refusal = ""

    def blocks(self, advised: bool = True) -> Iterator[Rows]:
        """Answers in order, with the advice on them."""
        blocks = self._answered_blocks()
        for block in blocks:
            may_revise = self.scenarios.size <= MOST_COMPARED_ROWS and self.advice.revises(block)
            advised = advised or may_revise
            if advised and self.advice.columns and self.advice.compares(block):
                if self.scenarios.size > MOST_COMPARED_ROWS:
                    advised = False
                    self.context.note(
                        f"More than {MOST_COMPARED_ROWS:,} scenarios are not compared with each "
                        "other, so the advice is blank: split the sweep to get it."
                    )
                else:
                    block = join([block, *blocks])
            if advised and self.advice.columns:
                block = self._advised(block)
            yield block.with_blanks(self.answers)

    def remarked(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """Advised blocks as they are. A few scenarios get notes of what their page would say."""
        for rows in blocks:
            if self.scenarios.size <= FEW_SCENARIOS and (ran := rows.ok()).size:
                quietly(self.advice.remark, ran)
            yield rows

    def itemized(self, blocks: Iterable[Rows]) -> Iterable[Rows]:
        """The output rows of these blocks."""
        return self.calculator.itemize(blocks) if self.calculator.itemize else blocks

    def all_rows(self) -> Rows:
        return join(list(self.blocks()))

    def result(self, rows: Rows) -> Result[Any]:
        """What the views get, once every block has been answered."""
        ran = rows.ok() if self.advice.tables else rows
        tables = {
            t.columns: cache(partial(quietly, t.build, self.details if t.from_details else ran))
            for t in self.advice.tables
        }
        return Result(rows, self.details, tables)

    def second_table(self, name: str) -> SecondTable:
        tables = {table.name: table for table in self.advice.tables}
        if name.lower() not in tables:
            fix = suggest(name, tables, "leave it out, since this command has only one")
            raise InputError(f"--table {quote(name)} is not known: {fix}")
        return tables[name.lower()]

    def passed_through(self, rows: Rows) -> tuple[_Cells, _Cells]:
        """The sheet's other columns, under their own headers, lined up with ``rows``: those that
        go before ours, and those that go after."""
        first: _Cells = []
        last: _Cells = []
        if self.sheet:
            index = self.scenarios.sheet_row(rows.origin)
            for at, name in self.passed_names.items():
                (last if at in self._last else first).append((name, self.sheet.columns[at][index]))
        return first, last

    def _advised(self, block: Rows) -> Rows:
        ran = block[STATUS].isin(OK)
        if not ran.any():
            return block
        if ran.all():
            return quietly(self.advice.advise, block)
        advised = quietly(self.advice.advise, block.take(ran))
        place = np.concatenate([np.flatnonzero(ran), np.flatnonzero(~ran)])
        both = join([advised, block.take(~ran)], by_origin=False)
        return both.take(np.argsort(place))

    def _answered_blocks(self) -> Iterator[Rows]:
        """Nothing comes before it is known that some row can run."""
        held: list[Ints] = []
        any_ran = False
        size, block_rows = self.scenarios.size, self.calculator.block_rows
        if size > 1:
            _keep_freed_memory()
        for start in range(0, size, block_rows):
            scenarios = np.arange(start, min(start + block_rows, size))
            block = self._answer(scenarios)
            refused = ~block[STATUS].isin(OK)
            if refused.any() and not self.refused_rows:
                self.first_refusal = str(block[STATUS].at(int(refused.argmax())))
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

    def _answer(self, scenarios: Ints) -> Rows:
        rows = Rows(self.context, scenarios, self.scenarios.block(scenarios))
        self.context.refused = []
        try:
            if problems := self.scenarios.cell_problems:
                cause = Labels.of(problems.get(r, "") for r in self.scenarios.sheet_row(scenarios))
                rows = rows.refuse(~cause.isin(""), "{cause}", cause=cause)
            result = self.calculator.result(rows)
            answered, self.details = [result.rows.set({STATUS: OK})], result.details
        except NoRowsLeft:
            answered = []
        # Half an answer would pass for a whole one.
        return join([*answered, *(part.without(self.answers) for part in self.context.refused)])

    def _sort_headers(
        self, sheet: Sheet, flags: Collection[str], other_names: Callable[[], Collection[str]]
    ) -> Headers:
        if not len(sheet.row_numbers):
            raise InputError(f"{sheet.name} has no rows: add a scenario under the header")
        answers = {column.name for column in (*self.answers, STATUS)}
        answers -= {option.name for option in self.calculator.options}  # read, and written anew
        for note in sheet.notes:
            self.context.note(note)
        columns = (*self.calculator.options, *self.answers)
        own = users_own(sheet, columns, flags)
        self.renamed = {name: PREFIX + name for name in own.values()}
        for at, name in own.items():
            self.context.note(
                f"Column {sheet.headers[at]} was taken for your own; rackcost's is {PREFIX}{name}."
            )
        ours = {PREFIX + column.name: column.name for column in columns if column.release > 1}
        headers = ["" if at in own else ours.get(h, h) for at, h in enumerate(sheet.headers)]
        options = self.calculator.options
        return sort_headers(sheet._replace(headers=headers), options, answers, other_names)

    def _name_passed(self, sheet: Sheet, headers: Headers) -> dict[int, str]:
        names = {at: sheet.headers[at] for at in headers.passed} | dict(headers.renamed)
        if names:
            passed = listing(name or "(no header)" for name in names.values())
            self.context.note(f"Not options, so passed through unchanged: {passed}.")
        return names
