"""A column, declared once. Rows are read and written through these, never by a bare name."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias, TypeVar, overload

from rackcost.formulas.arrays import Floats
from rackcost.inputs.labels import Labels
from rackcost.inputs.quantities import Unit

NumberKind: TypeAlias = Unit | Literal["switch"]
# "name" is a label that may be swept; "text" is taken whole, commas and all (a path);
# "texts" is several of those, kept as one value with a line each.
TextKind: TypeAlias = Literal["name", "text", "texts"]
Kind: TypeAlias = NumberKind | TextKind
Values: TypeAlias = "Floats | Labels"
if TYPE_CHECKING:
    import typing_extensions

    # With the default, a bare Column or Option in an annotation is one of either kind.
    T_co = typing_extensions.TypeVar("T_co", covariant=True, default=Any)
else:
    T_co = TypeVar("T_co", covariant=True)

_OUTPUT_KINDS = {"bytes": "count"} | {kind: kind for kind in ("count", "share", "usd", "switch")}


@dataclass(frozen=True, eq=False)
class Column(Generic[T_co]):
    """Numbers (NaN is blank) or labels ("" is blank). Columns of one name are one column."""

    kind: Kind
    help: str = ""
    _: KW_ONLY
    name: str = ""  # a group gives it the attribute's name
    needs: tuple[Column, ...] = ()  # in the output only when one of these is supplied
    unless: tuple[Column, ...] = ()  # absent when one of these is
    release: int = 1  # later ones come later in the output, so that released ones never move
    passes_through: bool = False  # a later column that stored sheets often have: it stays in place

    if TYPE_CHECKING:  # the kind decides what mypy takes the values for

        @overload
        def __init__(self: Column[Labels], kind: TextKind, help: str = "", **more: Any): ...
        @overload
        def __init__(self: Column[Floats], kind: NumberKind, help: str = "", **more: Any): ...
        def __init__(self, kind: Kind, help: str = "", **more: Any): ...

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_numeric(self) -> bool:
        return self.kind not in ("name", "text", "texts")

    @property
    def output_kind(self) -> str:
        """How writers format it: count, number, share, usd, switch or text."""
        return _OUTPUT_KINDS.get(self.kind, "number") if self.is_numeric else "text"

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class _Group(type):
    def __iter__(cls) -> Iterator[Any]:
        return (value for value in vars(cls).values() if isinstance(value, Column))


class Columns(metaclass=_Group):
    """A group of columns, each named for its attribute. Iterating gives them in order.

    Keywords of the class apply to all its columns; ``prefix`` keeps their names apart from others.

    >>> class Step(Columns, release=2):
    ...     step_time_s = Column("number", "One optimizer step.")
    ...     class_ = Column("text")
    >>> [(column.name, column.release) for column in Step]
    [('step_time_s', 2), ('class', 2)]
    """

    @staticmethod
    def of(*columns: Column) -> type[Columns]:
        """A group of columns that are declared elsewhere, as for a second table."""
        return type("Group", (Columns,), {column.name: column for column in columns})

    def __init_subclass__(cls, prefix: str = "", **shared: Any) -> None:
        for attribute, value in list(vars(cls).items()):
            if isinstance(value, Column):
                name = prefix + attribute.removesuffix("_")
                setattr(cls, attribute, value.replace(name=name, **shared))
