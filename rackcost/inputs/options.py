"""An option, declared once: the CLI, sheets, the Python API and the reference follow from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from rackcost.errors import InputError, quote, suggest
from rackcost.formulas.arrays import Bools, Floats, is_repeated
from rackcost.inputs.columns import Column, Kind, NumberKind, T_co, TextKind, Values
from rackcost.inputs.labels import Labels, Value
from rackcost.inputs.quantities import EXAMPLES, Unit, parse_quantity, plain

_YES = ("true", "yes", "y", "on", "1", "1.0")
_NO = ("false", "no", "n", "off", "0", "0.0")


@dataclass(frozen=True, eq=False)
class Option(Column[T_co]):
    """One input. ``--seq-len`` is column and keyword ``seq_len``."""

    _: KW_ONLY
    default: Value | None = None
    low: float = 0.0
    high: float = 0.0
    why_default: str = ""  # where the default comes from, or what happens when it is left out
    required: bool = False
    choices: tuple[str, ...] = ()
    synonyms: Mapping[str, str] = field(default_factory=dict)
    parser: Callable[[str], Value] | None = None  # checks a name and gives its one spelling
    or_name: bool = False  # a number, or a name that the calculator looks up
    binary: bool = False  # 8k is 8,192, as people mean it for a length in tokens
    aliases: tuple[str, ...] = ()
    flag_default: tuple[Value, ...] = ()  # swept when neither it nor a sheet is given
    echo: Literal["always", "given", "last", "never"] = "always"  # whether the output repeats it
    panel: str = ""  # its heading in --help, for commands with many options

    if TYPE_CHECKING:

        @overload
        def __init__(self: Option[Labels], kind: TextKind, help: str = "", **more: Any): ...
        @overload
        def __init__(
            self: Option[Labels], kind: Unit, help: str, *, or_name: Literal[True], **more: Any
        ): ...
        @overload
        def __init__(self: Option[Floats], kind: NumberKind, help: str = "", **more: Any): ...
        def __init__(self, kind: Kind, help: str = "", **more: Any): ...

    @property
    def flag(self) -> str:
        return as_flag(self.name)

    @property
    def unit(self) -> Unit | None:
        return self.kind if self.kind in EXAMPLES else None

    @property
    def is_numeric(self) -> bool:
        return super().is_numeric and not self.or_name

    @property
    def description(self) -> str:
        """Its help, with its choices and default."""
        text = self.help + (f" One of {', '.join(self.choices)}." if self.choices else "")
        if self.required:
            return f"{text} Required."
        if self.flag_default:
            default = ",".join(map(plain, self.flag_default))
        elif self.default is None:
            default = self.why_default
        else:
            default = "" if self.kind == "switch" else plain(self.default)
        return f"{text} Default: {default}." if default else text

    def parse(self, typed: Value) -> Value:
        """One checked value. The error names the value and the fix, but not the option."""
        text = plain(typed).strip()
        if self.kind == "switch":
            return _parse_switch(text)
        if self.unit is None:
            return self._parse_name(text)
        if not isinstance(typed, str):
            return self.check(float(typed))
        if self.or_name and text[:1].isalpha() and text.lower() not in ("nan", "inf", "infinity"):
            return text
        return self.check(self.quantity(text))

    def quantity(self, text: str) -> float:
        """The number that ``text`` stands for, before any check."""
        is_binary = self.binary and text.lower().endswith(("k", "m"))
        return parse_quantity(text, "bytes" if is_binary else self.unit or "count")

    def check(self, value: float) -> float:
        """``value``, if it is within the limits."""
        if self.accepts(np.array(value)):
            return value
        shown, limits = plain(value), f"from {plain(self.low + 0.0)} to {plain(self.high + 0.0)}"
        if not math.isfinite(value):
            raise InputError(f"{shown} is not a usable number: give a value {limits}")
        if self.kind == "share" and 1 < value <= 100 * self.high:
            raise InputError(
                f"{shown} is more than the whole: for {shown} percent write {shown}% "
                f"or {plain(value / 100)}"
            )
        if self.low <= value <= self.high:
            raise InputError(f"{value!r} is not a whole number: give one {limits}")
        raise InputError(f"{shown} is out of range: give a value {limits}")

    def accepts(self, values: Floats) -> Bools:
        if self.kind == "switch":
            return np.isin(values, (0, 1))
        within = (values >= self.low) & (values <= self.high)
        return within & (values == np.floor(values)) if self.kind == "count" else within

    def column(self, values: list[Value]) -> Values:
        """Parsed values as a column, in which "" stands for left out."""
        if self.is_numeric:
            return np.array([np.nan if value == "" else value for value in values], float)
        return Labels.of(values)

    def _parse_name(self, text: str) -> Value:
        if self.parser:
            return self.parser(text)
        if not self.choices:
            return text
        name = text.lower().replace("_", "-").replace(" ", "-")
        name = self.synonyms.get(name, name)
        if name not in self.choices:
            raise InputError(f"{quote(text)} is not known: {suggest(name, self.choices)}")
        return name


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def is_blank(values: Values) -> Bools:
    if isinstance(values, Labels):
        return values.isin("")
    return np.full(len(values), np.isnan(values[0])) if is_repeated(values) else np.isnan(values)


def _parse_switch(text: str) -> float:
    if text.lower() not in _YES + _NO:
        raise InputError(f"{quote(text)} is neither true nor false: give one of the two")
    return float(text.lower() in _YES)
