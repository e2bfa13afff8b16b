"""A block of scenarios on its way to being answered."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from string import Formatter
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from rackcost.catalog.tables import Catalog
from rackcost.engine.context import Context
from rackcost.errors import InputError
from rackcost.formulas.arrays import Bools, Floats, Ints, concatenate, is_repeated, repeated
from rackcost.inputs.columns import Column, Values
from rackcost.inputs.labels import Labels, Value
from rackcost.inputs.options import Option, is_blank
from rackcost.inputs.quantities import plain

OK = "ok"
STATUS = Column("text", "ok, or the reason why the row could not run.", name="status")
_DEFAULTED = "defaulted:"  # prefix of the hidden columns that remember where a default went

_Found = TypeVar("_Found")
_Values = TypeVar("_Values")
_Record = TypeVar("_Record", bound=NamedTuple)


class NoRowsLeft(Exception):
    """Every row was refused, so the rest of the calculation is skipped."""


class Row:
    """One row as plain floats and strings, for sentences."""

    def __init__(self, cells: Mapping[str, Value]) -> None:
        self._cells = cells

    @overload
    def __getitem__(self, column: Column[Floats]) -> float: ...
    @overload
    def __getitem__(self, column: Column[Labels]) -> str: ...
    @overload
    def __getitem__(self, column: Column) -> Any: ...
    def __getitem__(self, column: Column) -> Any:
        if isinstance(column, Option):
            return self._cells.get(column.name, np.nan if column.is_numeric else "")
        return self._cells[column.name]

    def has(self, column: Column) -> bool:
        """Whether the cell is set, and not blank."""
        value = self._cells.get(column.name, "")
        return value == value and value != ""

    def format(self, template: str) -> str:
        """``template`` with each field filled from the column of that name."""
        return template.format_map(self._cells)


class Rows:
    """Columns of equal length, read and written through their declarations.

    An option that was left out reads as blank. Any other column that was never set is a KeyError.
    ``origin`` is the scenario that each row answers: a calculator may repeat rows to give several
    answers to one scenario. Columns that it does not list stay out of the output.
    """

    def __init__(self, context: Context, origin: Ints, columns: Mapping[str, Values]) -> None:
        self.context = context
        self.origin = origin
        self.columns = dict(columns)

    @property
    def size(self) -> int:
        return len(self.origin)

    @property
    def catalog(self) -> Catalog:
        return self.context.catalog

    def __contains__(self, column: Column) -> bool:
        return column.name in self.columns

    def __getitem__(self, column: Column[_Values]) -> _Values:
        """Do not write into the values: other rows may share them."""
        values: _Values | None = self.columns.get(column.name)  # type: ignore[assignment]
        if values is None and not isinstance(column, Option):
            raise KeyError(column.name)
        return self.get(column) if values is None else values

    def __setitem__(self, column: Column, values: Any) -> None:
        """A single value stands for every row."""
        if isinstance(values, str):
            values = Labels.repeat(values, self.size)
        elif not isinstance(values, Labels):
            values = np.asarray(values, float)
            if not values.ndim:
                values = repeated(values, self.size)
            elif values.shape != (self.size,):
                values = np.broadcast_to(values, self.size)
            if not column.is_numeric:
                values = Labels.of_numbers(values)
        self.columns[column.name] = values

    def get(self, column: Column[_Values]) -> _Values:
        """A column that only some calculations set: blank if this one did not."""
        values: Any = self.columns.get(column.name)
        found: _Values = _blanks(column.is_numeric, self.size) if values is None else values
        return found

    def row(self, index: int = 0) -> Row:
        return Row({name: _cell(values, index) for name, values in self.columns.items()})

    def set(self, columns: Mapping[Column, Any]) -> Rows:
        """Add or replace several columns in place, and return the rows."""
        for column, values in columns.items():
            self[column] = values
        return self

    def store(self, group: Iterable[Column], record: NamedTuple) -> Rows:
        """Set each column of a group from the record's field of that name, less any prefix."""
        return self.set({c: getattr(record, c.name.rpartition(":")[2]) for c in group})

    def load(self, group: Iterable[Column], record: type[_Record]) -> _Record:
        """The reverse of ``store``."""
        fields: Any = {column.name.rpartition(":")[2]: self[column] for column in group}
        return record._make(fields[name] for name in record._fields)

    def only(self, columns: Iterable[Column]) -> Rows:
        """The same rows with only these columns, and the record of which were given."""
        names = [prefix + column.name for column in columns for prefix in ("", _DEFAULTED)]
        kept = {name: self.columns[name] for name in names if name in self.columns}
        return Rows(self.context, self.origin, kept)

    def without(self, columns: Iterable[Column]) -> Rows:
        """The same rows, as if these columns had never been set."""
        names = {prefix + column.name for column in columns for prefix in ("", _DEFAULTED)}
        kept = {name: values for name, values in self.columns.items() if name not in names}
        return Rows(self.context, self.origin, kept)

    def with_blanks(self, columns: Iterable[Column]) -> Rows:
        """Set, in place, those of these columns that were never set, to blank."""
        return self.set({column: self.get(column) for column in columns if column not in self})

    def with_origin(self, origin: Ints) -> Rows:
        return Rows(self.context, origin, self.columns)

    def supplied(self, *options: Column) -> bool:
        """Whether any of these came as a flag, or as a column of the sheet."""
        return any(option.name in self.context.supplied for option in options)

    def blank(self, column: Column) -> Bools:
        values = self.columns.get(column.name)
        return np.ones(self.size, bool) if values is None else is_blank(values)

    def given(self, column: Column) -> Bools:
        """Where the user gave the value, rather than a default or a search."""
        return ~self.blank(column) & ~self._defaulted(column.name)

    def fill(self, defaults: Mapping[Column, Any]) -> Rows:
        """Put defaults into blank cells, in place, and remember that they were not given."""
        for column, default in defaults.items():
            blank, name = self.blank(column), column.name
            if not blank.any():
                continue
            old: Any = self.columns.get(name)
            self[column] = default
            new: Any = self.columns[name]
            if not blank.all():
                labelled = isinstance(new, Labels)
                self[column] = old.where(blank, new) if labelled else np.where(blank, new, old)
            defaulted = blank | self._defaulted(name)
            flags = repeated(1.0, self.size) if defaulted.all() else defaulted.astype(float)
            self.columns[_DEFAULTED + name] = flags
        return self

    def _defaulted(self, name: str) -> Bools:
        flags: Any = self.columns.get(_DEFAULTED + name)
        if flags is None or is_repeated(flags):
            return np.full(self.size, flags is not None and flags[0] == 1)
        return np.asarray(flags == 1)

    def with_defaults(self, options: Iterable[Option]) -> Rows:
        """Declared defaults filled in; rows that lack a required option are refused."""
        rows = self
        for option in options:
            if option.required:
                column = f" (or a column {option.name})" * self.context.from_sheet
                lacking = f"{option.flag}{column} is missing: give {option.help[0].lower()}"
                rows = rows.refuse(rows.blank(option), "{why}", why=lacking + option.help[1:])
            elif option.default is not None:
                rows.fill({option: option.default})
        return rows

    def take(self, index: Ints | Bools) -> Rows:
        """A copy with the rows at ``index``, which may repeat."""
        index = np.flatnonzero(index) if index.dtype == bool else index
        origin = self.origin[index]
        columns = {name: _take(v, index, len(origin)) for name, v in self.columns.items()}
        return Rows(self.context, origin, columns)

    def copy(self) -> Rows:
        """The same rows, on which columns can be set without touching these."""
        return Rows(self.context, self.origin, self.columns)

    def listing(self, records: Sequence[Mapping[Column, Any]]) -> Rows:
        """The first row, repeated with each record's cells, by column: many answers to it."""
        rows = self.take(np.zeros(len(records), np.intp))
        for column, sample in (records[0] if records else {}).items():
            cells = [record[column] for record in records]
            rows[column] = Labels.of(cells) if isinstance(sample, str) else cells
        return rows

    def ok(self) -> Rows:
        """The rows that ran."""
        ran = self.get(STATUS).isin(OK, "")
        return self.copy() if ran.all() else self.take(ran)

    def note(self, text: str, where: Bools | bool = True) -> None:
        """Say something on stderr, once, if it applies to any row."""
        if np.any(where):
            self.context.note(text)

    def refuse(self, mask: Bools | bool, message: str, /, **extra: Any) -> Rows:
        """Set the rows of ``mask`` aside with a reason, and return the rest.

        ``message`` is a template. Its fields are columns or keywords (one value, or one a row).
        The user's text goes in through a field, never into the template itself.
        """
        if not np.any(mask):
            return self
        mask = np.broadcast_to(mask, self.size)
        reasons = self.sentences(message, mask, **extra)
        self.context.refused.append(self.take(mask).set({STATUS: reasons}))
        if mask.all():
            raise NoRowsLeft
        return self.take(~mask)

    def sentences(self, template: str, where: Bools | None = None, /, **extra: Any) -> Labels:
        """``template`` filled in for each row. A number with no format is shown plainly."""
        rows = self.copy().set({Column("number", name=name): v for name, v in extra.items()})
        rows = rows if where is None else rows.take(where)
        fields = {name: spec for _, name, spec, _ in Formatter().parse(template) if name}
        columns = [rows.columns[name].tolist() for name in fields]
        tuples: Any = zip(*columns, strict=True) if fields else [()] * rows.size
        cells = Labels.of(tuples)
        return cells.map(
            lambda values: template.format_map(
                {n: v if fields[n] else plain(v) for n, v in zip(fields, values, strict=True)}
            )
        )

    def look_up(
        self, column: Column[Labels], find: Callable[[Any], _Found]
    ) -> tuple[Rows, dict[Value, _Found]]:
        """``find`` for each label of a column. Rows for which it raises are refused."""
        labels = self[column]
        found: dict[Value, _Found] = {}
        causes: dict[Value, str] = {}
        for value in labels.compact().values:
            try:
                found[value] = find(value)
            except InputError as error:
                causes[value] = str(error)
        if not causes:
            return self, found
        cause = labels.map(lambda value: causes.get(value, ""))
        return self.refuse(~cause.isin(""), "{cause}", cause=cause), found

    def branch(
        self, mask: Bools, if_true: Callable[[Rows], Rows], if_false: Callable[[Rows], Rows]
    ) -> Rows:
        """Send each row down one of two calculations, and put the results back in order."""
        if mask.all() or not mask.any():
            return if_true(self) if mask.all() else if_false(self)
        parts = []
        for side, calculate in ((mask, if_true), (~mask, if_false)):
            try:
                parts.append(calculate(self.take(side)))
            except NoRowsLeft:
                continue
        if not parts:
            raise NoRowsLeft
        return join(parts)

    def attempt(self, calculate: Callable[[Rows], Rows]) -> Rows:
        """The result of ``calculate``, or no rows if it refuses them all."""
        try:
            return calculate(self)
        except NoRowsLeft:
            return self.take(np.zeros(0, np.intp))

    def trial(self) -> Rows:
        """A copy for a what-if: its origins are this block's row numbers, and its notes and
        refusals stay in a context of their own. Run it with ``attempt``."""
        context = copy(self.context)
        context.notes, context.refused = {}, []
        return Rows(context, np.arange(self.size), self.columns)


def join(parts: Sequence[Rows], by_origin: bool = True) -> Rows:
    """Blocks merged in order of origin. A column that a block lacks is blank there."""
    if len(parts) == 1:
        return parts[0]
    columns: dict[str, Values] = {}
    for name, sample in {n: v for part in parts for n, v in part.columns.items()}.items():
        is_numeric = not isinstance(sample, Labels)
        each: list[Any] = [
            part.columns[name] if name in part.columns else _blanks(is_numeric, part.size)
            for part in parts
        ]
        columns[name] = concatenate(each) if is_numeric else Labels.join(each)
    joined = Rows(parts[0].context, np.concatenate([part.origin for part in parts]), columns)
    if not by_origin or (np.diff(joined.origin) >= 0).all():
        return joined
    return joined.take(np.argsort(joined.origin, kind="stable"))


def _cell(values: Values, index: int) -> Value:
    return values.at(index) if isinstance(values, Labels) else float(values[index])


def _blanks(is_numeric: bool, size: int) -> Any:
    return repeated(np.nan, size) if is_numeric else Labels.repeat("", size)


def _take(values: Values, index: Ints | Bools, size: int) -> Values:
    """A column that is one repeated value stays so, at no cost."""
    if isinstance(values, Labels):
        constant = len(values.values) == 1
        return Labels.repeat(values.values[0], size) if constant else values[index]
    return repeated(values[0], size) if is_repeated(values) else values[index]
