"""The catalog: built-in tables, with the user's rows laid over them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from copy import copy
from typing import Any

from rackcost.catalog.constants import Constants, fitted_constants
from rackcost.catalog.files import OWNERSHIP, TABLE_EXTENSIONS, builtin_records
from rackcost.catalog.records import RECORDS, Accelerator, Model, Price, Stack, System, find
from rackcost.errors import InputError, listing

DATA_VARIABLE = "RACKCOST_DATA"


class Catalog:
    """Records by lower-case name; prices by system and name."""

    def __init__(self, with_user_rows: Mapping[str, Mapping[Any, Any]] = {}, folder: str = ""):
        tables = {name: dict(with_user_rows.get(name, builtin_records(name))) for name in RECORDS}
        self.accelerators: dict[str, Accelerator] = tables["accelerators"]
        self.systems: dict[str, System] = tables["systems"]
        self.prices: dict[tuple[str, str], Price] = tables["prices"]
        self.models: dict[str, Model] = tables["models"]
        self.stacks: dict[str, Stack] = tables["stacks"]
        self.notes: list[str] = []  # on how the user's tables were read
        self.folder = folder
        self._constants: Mapping[str, Constants] = {}

    def system(self, name: str) -> System:
        return find(self.systems, name, "system")

    def model(self, name: str) -> Model:
        return find(self.models, name, "model")

    def stack(self, name: str) -> Stack:
        return find(self.stacks, name, "stack")

    def chip(self, system: System) -> Accelerator:
        return self.accelerators[system.accelerator.lower()]

    def lineage(self, system: System) -> list[str]:
        """Its own key, then those of the systems that it inherits from."""
        lineage = [system.name.lower()]
        while (base := self.systems[lineage[-1]].base.lower()) and base not in lineage:
            lineage.append(base)
        return lineage

    def prices_of(self, system: System) -> dict[str, Price]:
        """A system's prices by name, with those of the systems that it inherits from."""
        return {
            name: price
            for owner in reversed(self.lineage(system))
            for (priced, name), price in self.prices.items()
            if priced == owner
        }

    def user_table(self, table: str) -> str:
        """The path of the user's own file for a table, or "" if there is none."""
        names = sorted(os.listdir(self.folder)) if self.folder else []
        files = [f"{table}{extension}" for extension in TABLE_EXTENSIONS]
        return next((os.path.join(self.folder, n) for n in names if n.lower() in files), "")

    def constants(self, study: str) -> Constants:
        return self._constants.get(study) or fitted_constants(study)

    def with_constants(self, study: str, constants: Constants) -> Catalog:
        """The same tables with one study's constants replaced, as a fit needs."""
        other = copy(self)
        other._constants = {**self._constants, study: constants}
        return other


def open_catalog(folder: str | os.PathLike[str] | None = None) -> Catalog:
    """The built-in catalog, with the tables of ``folder`` or of $RACKCOST_DATA."""
    path = os.fspath(folder or os.environ.get(DATA_VARIABLE, ""))
    if not path:
        return Catalog()
    from rackcost.catalog.user.formats import FORMATS
    from rackcost.catalog.user.records import records_of
    from rackcost.catalog.user.rows import read_sheets, table_files

    has_table = table_files(path) or table_files(path, (OWNERSHIP,))
    if not has_table and any(not name.startswith(".") for name in os.listdir(path)):
        tables = listing((f"{table}.csv" for table in FORMATS), "or")
        raise InputError(f"the data folder {path} holds no table: give one with {tables}")
    sheets = read_sheets(path)
    catalog = Catalog(records_of(sheets), path)
    catalog.notes = [note for sheet in sheets.values() for note in sheet.notes]
    return catalog
