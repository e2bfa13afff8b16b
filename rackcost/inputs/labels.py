"""A column of names, stored as codes, so that work on a name is done once however many rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows, repeated, unrepeated

Value: TypeAlias = str | float


class Labels:
    """``values[codes[row]]`` is the row's label. "" is blank; a label may be a number."""

    __slots__ = ("codes", "values")

    def __init__(self, codes: Ints | Bools, values: Sequence[Value]) -> None:
        self.codes: Ints = np.asarray(codes, np.intp)
        self.values = tuple(values)

    @classmethod
    def of(cls, items: Iterable[Value]) -> Labels:
        """Labels from one item a row.

        >>> Labels.of(["a", "b", "a"]).codes.tolist()
        [0, 1, 0]
        """
        seen: dict[Value, int] = {}
        codes = np.array([seen.setdefault(item, len(seen)) for item in items], np.intp)
        return cls(codes, tuple(seen))

    @classmethod
    def repeat(cls, value: Value, size: int) -> Labels:
        return cls(repeated(np.intp(0), size), (value,))

    @classmethod
    def of_numbers(cls, numbers: Floats) -> Labels:
        """Numbers, for a column that may also hold names."""
        first, place = distinct_rows(unrepeated(numbers))
        values = [value if value == value else "" for value in numbers[first].tolist()]
        return cls(np.broadcast_to(place, len(numbers)), values)

    @classmethod
    def of_flags(cls, flags: Mapping[str, Bools], none: str = "") -> Labels:
        """For each row, the names that are flagged.

        >>> Labels.of_flags({"a": np.array([True, False]), "b": np.array([True, True])}).tolist()
        ['a b', 'b']
        """
        kind = np.min_scalar_type(2 ** len(flags) - 1).type
        bits = np.asarray(sum(flagged * kind(1 << at) for at, flagged in enumerate(flags.values())))
        return cls(bits, range(2 ** len(flags))).map(
            lambda code: " ".join(name for bit, name in enumerate(flags) if code >> bit & 1) or none
        )

    @classmethod
    def join(cls, parts: Sequence[Labels]) -> Labels:
        """The rows of several columns, one after another."""
        if len({value for part in parts for value in part.values}) == 1:
            return cls.repeat(next(v for part in parts for v in part.values), sum(map(len, parts)))
        seen: dict[Value, int] = {}
        codes = [
            np.array([seen.setdefault(value, len(seen)) for value in part.values], np.intp)[
                part.codes
            ]
            for part in parts
        ]
        return cls(np.concatenate(codes), tuple(seen))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Ints | Bools) -> Labels:
        if len(self.values) == 1 and index.dtype != bool:
            return Labels.repeat(self.values[0], len(index))
        return Labels(self.codes[index], self.values)

    def at(self, row: int) -> Value:
        return self.values[int(self.codes[row])]

    def tolist(self) -> list[Value]:
        return [self.values[code] for code in self.codes.tolist()]

    def compact(self) -> Labels:
        """The same rows, without values that no row uses or that stand twice."""
        if len(self.values) == 1 and len(self.codes):
            return self
        codes = unrepeated(self.codes)
        if len(codes) and codes.min() == codes.max():
            return Labels.repeat(self.at(0), len(self))
        used = np.flatnonzero(np.bincount(codes, minlength=len(self.values)))
        kept = Labels.of(self.values[code] for code in used.tolist())
        if len(kept.values) == len(self.values):
            return self
        recode = np.zeros(len(self.values), np.intp)
        recode[used] = kept.codes
        return Labels(recode[self.codes], kept.values)

    def isin(self, *wanted: Value) -> Bools:
        found = np.array([value in wanted for value in self.values], bool)
        return np.full(len(self), found[0]) if len(found) == 1 else found[self.codes]

    def numbers(self, function: Callable[[Any], float | None]) -> Floats:
        """A number for each row, from its label. None becomes NaN."""
        used = self.compact()
        found = np.array([function(value) for value in used.values], float)
        return repeated(found[0], len(self)) if len(found) == 1 else found[used.codes]

    def map(self, function: Callable[[Any], Value]) -> Labels:
        """A new label for each row, from its label."""
        used = self.compact()
        return Labels(used.codes, [function(value) for value in used.values])

    def where(self, mask: Bools, other: Labels | Value) -> Labels:
        """These labels, with ``other`` in the rows of ``mask``."""
        new = other if isinstance(other, Labels) else Labels.repeat(other, len(self))
        if mask.all():
            return new
        if not mask.any():
            return self.compact()
        codes = np.where(mask, new.codes + len(self.values), self.codes)
        return Labels(codes, self.values + new.values).compact()
