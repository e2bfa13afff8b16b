"""What the blocks of one call share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from rackcost.catalog.tables import Catalog

_Read = TypeVar("_Read")


class Context:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.supplied: frozenset[str] = frozenset()  # options that came as a flag or as a column
        self.typed: frozenset[str] = frozenset()  # those that came as a flag
        self.swept: frozenset[str] = frozenset()  # those that may differ between the call's rows
        self.from_sheet = False
        self.passed: frozenset[str] = frozenset()  # the sheet's headers that pass through
        self.explaining = False  # --explain: keep the terms that only it prints
        self.notes: dict[str, None] = dict.fromkeys(catalog.notes)  # an ordered set, for stderr
        self.refused: list[Any] = []  # blocks of rows, each with its status
        self._read: dict[Hashable, Any] = {}

    def note(self, text: str) -> None:
        self.notes[text] = None

    def once(self, read: Callable[..., _Read], *arguments: Hashable) -> _Read:
        """``read(context, *arguments)``, once a call: a file may be large, or a pipe."""
        if (read, arguments) not in self._read:
            self._read[read, arguments] = read(self, *arguments)
        found: _Read = self._read[read, arguments]
        return found
