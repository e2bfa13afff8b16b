"""What a run's files state, under the framework's own keys, and the inputs that follow from it."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

from rackcost.inputs.labels import Value

MEGATRON, BRIDGE, NEMO, TORCHTITAN = "megatron-lm", "megatron-bridge", "nemo", "torchtitan"

_NOTHING = ("", "none", "null", "~")
_REFERENCE = re.compile(r"\$\{(\.?)([\w.]+)\}")
_MOST_REFERENCES = 8


class Reading(NamedTuple):
    """``step-time``'s inputs by name. None is not stated; NaN is stated, but not readable."""

    stated: dict[str, Value | None]
    assumed: dict[str, Value | None]  # what the files only suggest
    notes: tuple[str, ...] = ()


class Settings:
    """Text, or a list of it, by dotted key. Of several keys, the first that is set answers."""

    def __init__(self, values: dict[str, Any], sections: tuple[str, ...] = ("",)) -> None:
        self.values = values
        self.sections = sections  # prefixes under which each key is looked for
        self.unreadable: dict[str, str] = {}

    def has(self, *keys: str) -> bool:
        """Whether any is there, even as null."""
        return any(section + key in self.values for key in keys for section in self.sections)

    def find(self, *keys: str) -> tuple[str, Any]:
        for key in (section + key for key in keys for section in self.sections):
            value = self._resolved(key)
            if not (isinstance(value, str) and value.lower() in _NOTHING):
                return key, value
        return "", ""

    def text(self, *keys: str) -> str:
        value = self.find(*keys)[1]
        if isinstance(value, list):
            return f"[{', '.join(item for item in value if isinstance(item, str))}]".lower()
        return str(value).lower()

    def number(self, *keys: str) -> float | None:
        """
        >>> settings = Settings({"a": "10_000", "b": "${a}", "c": "${oc.env:TP}", "d": "None"})
        >>> [settings.number(key) for key in "abcd"]
        [10000.0, 10000.0, nan, None]
        """
        if not (text := self.text(*keys)):
            return None
        if re.fullmatch(r"\[?-?\d[\d_]{0,17}(\.0)?\]?", text):  # DeepSpeed's fork lists its experts
            return float(text.strip("[]").replace("_", ""))
        self.unreadable[self.find(*keys)[0]] = text
        return math.nan

    def switch(self, *keys: str) -> bool | None:
        text = self.text(*keys)
        return text in ("true", "yes", "on", "1") if text and "${" not in text else None

    def any_on(self, *keys: str) -> bool | None:
        """None if none of them is there."""
        return any(map(self.switch, keys)) if self.has(*keys) else None

    def _resolved(self, key: str) -> Any:
        """A plain reference to another key is followed. Resolvers, which are code, are not."""
        value = self.values.get(key, "")
        for _ in range(_MOST_REFERENCES):
            if not (found := isinstance(value, str) and _REFERENCE.fullmatch(value)):
                break
            key = f"{key.rpartition('.')[0]}.{found[2]}" if found[1] else found[2]
            value = self.values.get(key, value)
        return value


def first(*values: float | None) -> float | None:
    """The first that is stated."""
    return next((value for value in values if value is not None), None)
