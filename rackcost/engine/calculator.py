"""What a command declares: its calculator, its advice, and the result that its views get."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rackcost.engine.rows import STATUS, Rows
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option

Details = TypeVar("Details")
FEW_SCENARIOS = 4  # as many as a page shows side by side


def quietly(calculate: Callable[[Rows], Details], rows: Rows) -> Details:
    """Blank cells and "never" go through the formulas as NaN and infinity."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return calculate(rows)


class SecondTable(NamedTuple):
    """Advice across rows: ``--table NAME``, ``table=`` in Python, and a worksheet of xlsx."""

    name: str
    help: str
    columns: type[Columns]
    build: Callable[[Any], Rows]  # from the rows that ran
    in_workbook: Callable[[Rows], bool] = lambda rows: True  # without being asked for
    from_details: bool = False  # ``build`` gets the calculator's details in place of the rows


@dataclass(frozen=True)
class Result(Generic[Details]):
    """The answers, and a typed record of what else the page and the picture draw on."""

    rows: Rows
    details: Details
    tables: Mapping[type[Columns], Callable[[], Rows]] = field(default_factory=dict)

    def table(self, columns: type[Columns]) -> Rows:
        """A second table, which is built when it is first asked for."""
        return self.tables[columns]()


class Advice(NamedTuple):
    """What is concluded from answers. It runs when its output is wanted, never in a search."""

    columns: tuple[Column, ...] = ()
    advise: Callable[[Rows], Rows] = lambda rows: rows  # sets them, on rows that ran
    tables: tuple[SecondTable, ...] = ()
    compares: Callable[[Rows], bool] = lambda rows: False  # whether it needs all rows at once
    revises: Callable[[Rows], bool] = lambda rows: False  # answers, so it runs even if not wanted
    # For a few scenarios that get no page: notes of what only their page would have said.
    remark: Callable[[Rows], None] = lambda rows: None


class Calculator(NamedTuple):
    """A question: its inputs, its answer columns, and the function from one to the other."""

    options: tuple[Option, ...]
    answers: tuple[Column, ...]
    compute: Callable[[Rows], Rows | Result[Any]]  # with details, it must get a single block
    positional: str = ""  # the "texts" option that takes the command line's bare words
    takes_sheet: bool = True
    to_paste: str = ""  # ends --help unwrapped: the commands that write its input
    block_rows: int = 16_384  # small enough for the formulas' arrays to stay in the CPU's cache
    # Blocks of scenarios to blocks of output rows, where each may have very many. Pages, pictures
    # and second tables get the scenarios.
    itemize: Callable[[Iterable[Rows]], Iterable[Rows]] | None = None
    # From the first scenario and the declared output, where an option's value decides the columns.
    pick_columns: Callable[[Rows, list[Column]], list[Column]] | None = None

    def result(self, rows: Rows) -> Result[Any]:
        found = quietly(self.compute, rows.with_defaults(self.options))
        return found if isinstance(found, Result) else Result(found, None)

    def evaluate(self, rows: Rows) -> Rows:
        """The answers for ``rows``. One calculator uses another through this."""
        return self.result(rows).rows

    def columns(self, supplied: frozenset[str], advice: Iterable[Column] = ()) -> list[Column]:
        """The inputs that are repeated, then the answers; for each release in turn."""

        def echoed(*when: str) -> list[Option]:
            options = (option for option in self.options if option.echo in when)
            return [o for o in options if o.echo != "given" or o.name in supplied]

        def any_supplied(options: Iterable[Column]) -> bool:
            return any(option.name in supplied for option in options)

        status = [STATUS] if self.takes_sheet else []
        columns = [*echoed("always", "given"), *self.answers, *advice, *echoed("last"), *status]
        shown = [c for c in columns if not c.needs or any_supplied(c.needs)]
        return sorted((c for c in shown if not any_supplied(c.unless)), key=lambda c: c.release)

    def names(self, advice: Iterable[Column] = ()) -> frozenset[str]:
        """Every name that its input or output may carry."""
        aliases = [alias for option in self.options for alias in option.aliases]
        columns = (*self.options, *self.answers, *advice, STATUS)
        return frozenset([*aliases, *(column.name for column in columns)])
