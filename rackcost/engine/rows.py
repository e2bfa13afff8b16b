"""A block of scenarios on its way to being answered."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from string import Formatter
from typing import Any, TypeVar

import numpy as np

from rackcost.catalog.tables import Catalog
from rackcost.errors import InputError
from rackcost.formulas.arrays import Bools, Floats, Ints, concatenate, is_repeated
from rackcost.inputs.labels import Labels, Value
from rackcost.inputs.options import Option, Values, is_blank
from rackcost.inputs.quantities import plain

OK = "ok"
_DEFAULTED = "defaulted:"  # prefix of the hidden columns that remember where a default went

_Found = TypeVar("_Found")


class NoRowsLeft(Exception):
    """Every row was refused, so the rest of the calculation is skipped."""


class Context:
    """What the blocks of one call share."""

    def __init__(self, catalog: Catalog, supplied: frozenset[str] = frozenset()) -> None:
        self.catalog = catalog
        self.supplied = supplied  # options that came as a flag or as a column
        self.typed: frozenset[str] = frozenset()  # those that came as a flag
        self.from_sheet = False
        self.notes: dict[str, None] = {}  # an ordered set, for stderr
        self.refused: list[Rows] = []
        self.kept: dict[Any, Any] = {}  # files already read, and details for the report

    def note(self, text: str) -> None:
        self.notes[text] = None


class Rows:
    """Columns of equal length: numbers (NaN is blank) or labels ("" is blank).

    ``origin`` is the scenario that each row answers. A calculator may repeat rows to give
    several answers to one scenario. Columns that it does not declare stay hidden.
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

    def __getitem__(self, name: str) -> Floats:
        """A column of numbers, all NaN if it was never set. Do not write into it."""
        values = self.columns.get(name)
        if values is None:
            return np.broadcast_to(np.nan, self.size)
        assert not isinstance(values, Labels), f"{name} holds labels"
        return values

    def labels(self, name: str) -> Labels:
        values = self.columns.get(name)
        if values is None:
            return Labels.repeat("", self.size)
        assert isinstance(values, Labels), f"{name} holds numbers"
        return values

    def row(self, index: int = 0) -> dict[str, Any]:
        """One row as plain floats and strings, for sentences."""
        return {
            name: values.at(index) if isinstance(values, Labels) else float(values[index])
            for name, values in self.columns.items()
        }

    def set(self, **columns: Any) -> Rows:
        """Add or replace columns in place. A single value stands for every row."""
        for name, values in columns.items():
            if isinstance(values, str):
                values = Labels.repeat(values, self.size)
            elif not isinstance(values, Labels):
                values = np.asarray(values, float)
                if values.shape != (self.size,):
                    values = np.broadcast_to(values, self.size)
            self.columns[name] = values
        return self

    def blank(self, name: str) -> Bools:
        values = self.columns.get(name)
        return np.ones(self.size, bool) if values is None else is_blank(values)

    def given(self, name: str) -> Bools:
        """Where the user gave the value, rather than a default or a search."""
        return ~self.blank(name) & np.not_equal(self[_DEFAULTED + name], 1)

    def fill(self, **defaults: Any) -> Rows:
        """Put defaults into blank cells, in place, and remember that they were not given."""
        for name, default in defaults.items():
            blank = self.blank(name)
            if not blank.any():
                continue
            old = self.columns.get(name)
            if isinstance(old, Labels) or isinstance(default, str | Labels):
                filled: Any = self.labels(name).where(blank, default)
            else:
                filled = default if blank.all() else np.where(blank, default, self[name])
            defaulted = blank | (self[_DEFAULTED + name] == 1)
            self.set(**{name: filled, _DEFAULTED + name: defaulted})
        return self

    def with_defaults(self, options: Iterable[Option]) -> Rows:
        """Declared defaults filled in; rows that lack a required option are refused."""
        rows = self
        for option in options:
            if option.required:
                column = f" (or a column {option.name})" * self.context.from_sheet
                lacking = f"{option.flag}{column} is missing: give {option.help[0].lower()}"
                rows = rows.refuse(rows.blank(option.name), "{why}", why=lacking + option.help[1:])
            elif option.default is not None:
                default = option.default if option.is_numeric else option.column([option.default])
                if isinstance(default, Labels):
                    default = Labels.repeat(default.at(0), rows.size)
                rows.fill(**{option.name: default})
        return rows

    def take(self, index: Ints | Bools) -> Rows:
        """A copy with the rows at ``index``, which may repeat."""
        origin = self.origin[index]
        columns = {name: _take(v, index, len(origin)) for name, v in self.columns.items()}
        return Rows(self.context, origin, columns)

    def copy(self) -> Rows:
        """The same rows, on which columns can be set without touching these."""
        return Rows(self.context, self.origin, self.columns)

    def listing(self, records: Sequence[Mapping[str, Any]]) -> Rows:
        """The first row, repeated with each record's values: one scenario with many answers."""
        rows = self.take(np.zeros(len(records), np.intp))
        for name, sample in (records[0] if records else {}).items():
            cells = [record[name] for record in records]
            rows.set(**{name: Labels.of(cells) if isinstance(sample, str) else cells})
        return rows

    def ok(self) -> Rows:
        """The rows that ran."""
        return self.take(self.labels("status").isin(OK, ""))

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
        reasons = self.copy().set(**extra).take(mask)
        self.context.refused.append(self.take(mask).set(status=reasons.sentences(message)))
        if mask.all():
            raise NoRowsLeft
        return self.take(~mask)

    def sentences(self, template: str) -> Labels:
        """``template`` filled in for each row. A number with no format is shown plainly."""
        fields = {name: spec for _, name, spec, _ in Formatter().parse(template) if name}
        columns = [self.columns[name].tolist() for name in fields]
        tuples: Any = zip(*columns, strict=True) if fields else [()] * self.size
        cells = Labels.of(tuples)
        return cells.map(
            lambda values: template.format_map(
                {n: v if fields[n] else plain(v) for n, v in zip(fields, values, strict=True)}
            )
        )

    def look_up(self, name: str, find: Callable[[Any], _Found]) -> tuple[Rows, dict[Value, _Found]]:
        """``find`` for each label of a column. Rows for which it raises are refused."""
        found: dict[Value, _Found] = {}
        causes: dict[Value, str] = {}
        for value in self.labels(name).compact().values:
            try:
                found[value] = find(value)
            except InputError as error:
                causes[value] = str(error)
        if not causes:
            return self, found
        cause = self.labels(name).map(lambda value: causes.get(value, ""))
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


def join(parts: Sequence[Rows]) -> Rows:
    """Blocks merged in order of origin. A column that a block lacks is blank there."""
    if len(parts) == 1:
        return parts[0]
    columns: dict[str, Values] = {}
    for name, sample in {n: v for part in parts for n, v in part.columns.items()}.items():
        if isinstance(sample, Labels):
            columns[name] = Labels.join([part.labels(name) for part in parts])
        else:
            columns[name] = concatenate([part[name] for part in parts])
    joined = Rows(parts[0].context, np.concatenate([part.origin for part in parts]), columns)
    if (np.diff(joined.origin) >= 0).all():
        return joined
    return joined.take(np.argsort(joined.origin, kind="stable"))


def _take(values: Values, index: Ints | Bools, size: int) -> Values:
    """A column that is one repeated value stays so, at no cost."""
    if isinstance(values, Labels):
        constant = len(values.values) == 1
        return Labels.repeat(values.values[0], size) if constant else values[index]
    return np.broadcast_to(values[0], size) if is_repeated(values) else values[index]
