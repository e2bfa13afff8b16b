"""The catalog: built-in tables, with the user's rows laid over them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeVar

from rackcost.catalog.constants import Constants, fitted_constants
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.records import Accelerator, Model, Price, Stack, System
from rackcost.errors import InputError, quote, suggest

DATA_VARIABLE = "RACKCOST_DATA"
TABLE_EXTENSIONS = (".csv", ".tsv", ".xlsx", ".json")

_Named = TypeVar("_Named", System, Model, Stack)


class Catalog:
    """Records by lower-case name. Tables are read when first used."""

    def __init__(
        self,
        user_records: Mapping[str, Mapping[Any, Any]] | None = None,
        folder: str = "",
    ) -> None:
        self._user_records = user_records or {}
        self._folder = folder
        self._constants: Mapping[str, Constants] = {}

    @cached_property
    def accelerators(self) -> dict[str, Accelerator]:
        return self._table("accelerators", Accelerator)

    @cached_property
    def systems(self) -> dict[str, System]:
        return self._table("systems", System)

    @cached_property
    def models(self) -> dict[str, Model]:
        return self._table("models", Model)

    @cached_property
    def stacks(self) -> dict[str, Stack]:
        return self._table("stacks", Stack)

    @cached_property
    def prices(self) -> dict[tuple[str, str], Price]:
        """By system and price name."""
        builtin = [_record(Price, row) for row in builtin_rows("prices")]
        return {(p.system, p.name): p for p in builtin} | dict(self._user_records.get("prices", {}))

    def system(self, name: str) -> System:
        return _find(self.systems, name, "system")

    def model(self, name: str) -> Model:
        return _find(self.models, name, "model")

    def stack(self, name: str) -> Stack:
        return _find(self.stacks, name, "stack")

    def chip(self, system: System) -> Accelerator:
        return self.accelerators[system.accelerator.lower()]

    def prices_of(self, system: System) -> dict[str, Price]:
        """A system's prices by name, with those of the systems that it inherits from."""
        lineage = [system.name.lower()]
        while (base := self.systems[lineage[-1]].base.lower()) and base not in lineage:
            lineage.append(base)
        return {
            name: price
            for owner in reversed(lineage)
            for (priced, name), price in self.prices.items()
            if priced == owner
        }

    def user_table(self, table: str) -> str:
        """The path of the user's own file for a table, or "" if there is none."""
        names = sorted(os.listdir(self._folder)) if self._folder else []
        files = [f"{table}{extension}" for extension in TABLE_EXTENSIONS]
        return next((os.path.join(self._folder, n) for n in names if n.lower() in files), "")

    def constants(self, study: str) -> Constants:
        return self._constants.get(study) or fitted_constants(study)

    def with_constants(self, study: str, constants: Constants) -> Catalog:
        """The same tables with one study's constants replaced, as a fit needs."""
        other = Catalog()
        other.__dict__.update(self.__dict__, _constants={**self._constants, study: constants})
        return other

    def _table(self, table: str, record: type[Any]) -> dict[str, Any]:
        builtin = {row["name"]: _record(record, row) for row in builtin_rows(table)}
        return builtin | dict(self._user_records.get(table, {}))


def open_catalog(folder: str | os.PathLike[str] | None = None) -> Catalog:
    """The built-in catalog, with the tables of ``folder`` or of $RACKCOST_DATA."""
    path = os.fspath(folder or os.environ.get(DATA_VARIABLE, ""))
    if not path:
        return Catalog()
    from rackcost.catalog.user_tables import read_user_records

    return Catalog(read_user_records(path, Catalog()), path)


def _record(record: type[Any], row: Mapping[str, str]) -> Any:
    types = record._field_defaults
    return record(**{name: type(types[name])(cell) for name, cell in row.items() if cell})


def _find(records: Mapping[str, _Named], typed: str, noun: str) -> _Named:
    name = typed.strip().lower()
    aliases: dict[str, _Named] = {
        alias: record
        for record in records.values()
        for alias in getattr(record, "aliases", "").lower().split()
    }
    for spelling in (name, name.replace("_", "-").replace(" ", "-")):
        if found := records.get(spelling) or aliases.get(spelling):
            return found
    listed: list[str] = [key for key, record in records.items() if getattr(record, "listed", 1)]
    fix = suggest(name, [*listed, *aliases], f"`rackcost show {noun}s` lists them")
    raise InputError(f"{quote(typed)} is not a known {noun}: {fix}")
