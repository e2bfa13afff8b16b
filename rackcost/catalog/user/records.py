"""The rows of the user's tables as whole records: each laid over its base or its built-in row."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rackcost.catalog.files import builtin_records, builtin_rows
from rackcost.catalog.records import Accelerator, Model, Price, Stack, System, alias_owners, find
from rackcost.catalog.shape_options import complete_shape, fault_of, model_shape
from rackcost.catalog.user.formats import CHIP_COLUMNS, FORMATS, TableFormat
from rackcost.catalog.user.rows import UserRow, checked_rows
from rackcost.errors import InputError, listing, quote, suggest
from rackcost.formulas.transformer import Shape
from rackcost.inputs.quantities import plain
from rackcost.inputs.sheets.sheet import Sheet

# Changed figures must not go out under the name and date of the figures that they replace.
_PROVENANCE = ("source", "note", "provider", "as_of")
_IDENTITY = ("aliases", "listed")  # a base keeps these to itself

_Tables = dict[str, dict[Any, Any]]  # records by table, then by key


def records_of(sheets: Mapping[str, Sheet]) -> _Tables:
    """The built-in tables with the user's rows in them. Each table may refer to those before it:
    systems to accelerators, prices to systems."""
    finishes: dict[str, Callable[[Any, Any, UserRow, _Tables], Any]] = {
        "accelerators": _accelerator,
        "systems": _system,
        "prices": _price,
        "models": _model,
        "stacks": _stack,
    }
    tables = {table: dict(builtin_records(table)) for table in FORMATS}
    for table, form in FORMATS.items():
        if table not in sheets:
            continue
        rows = _by_key(checked_rows(sheets[table], form), form, tables["systems"])
        known = _unclaimed(tables[table], rows, form)
        _check_aliases(rows, known)
        for key, base in _bases_first(rows, known, form):
            row = rows[key]
            parent = _parent(row, form, known.get(key), known[base] if base else None)
            known[key] = finishes[table](_overlay(parent, row, form), parent, row, tables)
            if base and table == "systems":
                known[key] = known[key]._replace(base=known[base].name)
        tables[table] = known
    return tables


def _unclaimed(
    builtin: Mapping[Any, Any], rows: Mapping[Any, UserRow], form: TableFormat
) -> dict[Any, Any]:
    """A folder may be older than a built-in row. So its own entries and aliases take their names
    from rows that came after the first release, and inherit nothing from them."""
    if form.record is not Model:
        return dict(builtin)
    own = {
        key
        for key, row in rows.items()
        if row.cells.get("base", key).lower() != key or row.cells.keys() >= set(form.required)
    }
    own |= {alias for key, row in rows.items() for alias in _aliases(row) if alias != key}
    known = dict(builtin)
    for key in (row["name"] for row in builtin_rows("models") if row["release"]):
        aliases = [alias for alias in builtin[key].aliases.split() if alias not in own]
        known[key] = builtin[key]._replace(aliases=" ".join(aliases))
        if key in own:
            del known[key]
    return known


def _by_key(
    rows: list[UserRow], form: TableFormat, systems: Mapping[str, System]
) -> dict[Any, UserRow]:
    keyed: dict[Any, UserRow] = {}
    for row in rows:
        for column in ("name", "system"):
            if column in form.names and column not in row.cells:
                raise row.error(column, f"is empty: give each {form.noun} a {column}")
        key: Any = row.cells["name"].lower()
        if form.record is Price:
            try:
                row.cells["system"] = find(systems, row.cells["system"], "system").name
            except InputError as error:
                raise row.error("system", str(error)) from None
            key = (row.cells["system"].lower(), key)
        if (first := keyed.setdefault(key, row)) is not row:
            raise row.error(
                "name", f"{quote(row.cells['name'])} is a duplicate of row {first.number}: keep one"
            )
    return keyed


def _check_aliases(rows: Mapping[Any, UserRow], known: Mapping[Any, Any]) -> None:
    owners = alias_owners(known)
    for key, row in rows.items():
        for alias in _aliases(row):
            if owners.get(alias) != key:
                owner = alias if alias in known or alias in rows else owners.setdefault(alias, key)
                if owner != key:
                    raise row.error("aliases", f"{quote(alias)} already means {owner}: drop it")


def _aliases(row: UserRow) -> list[str]:
    return str(row.cells.get("aliases", "")).lower().replace(",", " ").split()


def _bases_first(
    rows: Mapping[Any, UserRow], known: Mapping[Any, Any], form: TableFormat
) -> Iterator[tuple[Any, Any]]:
    """Each row's key with that of its base, or None; after the rows that it inherits from."""
    aliases = alias_owners(known) | {
        alias: key for key, row in rows.items() for alias in _aliases(row)
    }
    bases = {key: _base_key(key, rows, known, aliases, form) for key in rows}
    done: set[Any] = set()
    for key in rows:
        chain: dict[Any, None] = {}
        while key in rows and key not in done:
            if key in chain:
                circle = " -> ".join(rows[each].cells["name"] for each in (*chain, key))
                raise rows[key].error("base", f"{circle} is a circle: end it at a row with no base")
            chain[key] = None
            key = bases[key]
        done.update(chain)
        yield from ((each, bases[each]) for each in reversed(chain))


def _base_key(
    key: Any,
    rows: Mapping[Any, UserRow],
    known: Mapping[Any, Any],
    aliases: Mapping[str, Any],
    form: TableFormat,
) -> Any:
    typed = rows[key].cells.get("base", "")
    if not typed:
        return None
    base: Any = (key[0], typed.lower()) if form.record is Price else typed.lower()
    if base not in rows and base not in known:
        base = aliases.get(base)
    if base is None:
        names = [each[1] if form.record is Price else each for each in (*known, *rows)]
        fix = suggest(typed, (name for name in names if name != typed.lower()), "name another row")
        raise rows[key].error("base", f"{quote(typed)} is not a known {form.noun} here: {fix}")
    if base == key and key in known:  # it adjusts the built-in row, whatever else it gives
        return None
    return base


def _parent(row: UserRow, form: TableFormat, replaced: Any, base: Any) -> Any:
    """The record that shows through the row's empty cells."""
    empty = form.record()
    parent = base or replaced or empty
    reset = set(_PROVENANCE)
    if row.cells.keys() >= set(form.required) and "base" not in row.cells:
        reset |= row.headers.keys() - row.cells.keys() - set(form.kept)
    changes = {name: getattr(empty, name) for name in empty._fields if name in reset}
    if base:
        own = replaced or empty
        changes |= {name: getattr(own, name) for name in _IDENTITY if name in empty._fields}
    return parent._replace(**changes)


def _overlay(parent: Any, row: UserRow, form: TableFormat) -> Any:
    given = {name: cell for name, cell in row.cells.items() if name in parent._fields}
    given.pop("base", None)
    if "aliases" in given:
        given["aliases"] = " ".join(dict.fromkeys(parent.aliases.split() + _aliases(row)))
    if given["name"].lower() == parent.name.lower():
        given["name"] = parent.name
    record = parent._replace(**({"source": os.path.basename(row.sheet.name)} | given))
    values = {name: getattr(record, name) for name in form.required}
    if lacking := [name for name, value in values.items() if value != value or value == ""]:
        raise row.error(
            lacking[0],
            f"{quote(record.name)} is a new {form.noun}, so it needs {listing(lacking)}: "
            "fill that in, or name a row to inherit from under base",
        )
    return record


def _accelerator(chip: Accelerator, parent: Accelerator, row: UserRow, tables: _Tables) -> Any:
    families = sorted({each.family for each in tables["accelerators"].values()})
    if chip.family and chip.family.lower() not in families:
        fix = suggest(chip.family, families)
        raise row.error("family", f"{quote(chip.family)} has no fitted constants: {fix}")
    achievable = row.cells.get(
        "achievable_bf16_tflops",  # if inherited, it stays the same share of the peak
        parent.achievable_bf16_tflops * (chip.bf16_tflops / parent.bf16_tflops),
    )
    if achievable > chip.bf16_tflops:
        raise row.error(
            "achievable_bf16_tflops",
            f"{plain(achievable)} is above the peak of {plain(chip.bf16_tflops)}: lower it",
        )
    # A user's hbm_gib is what software sees, so nothing comes off it.
    usable = row.cells.get("usable_gib", row.cells.get("hbm_gib", parent.usable_gib))
    if usable > chip.hbm_gib:
        raise row.error(
            "usable_gib", f"{plain(usable)} is above hbm_gib, {plain(chip.hbm_gib)}: lower it"
        )
    return chip._replace(
        usable_gib=usable,
        family=chip.family.lower(),
        achievable_bf16_tflops=achievable,
        fp8_tflops=chip.fp8_tflops or math.nan,
        fp4_tflops=chip.fp4_tflops or math.nan,
    )


def _system(system: System, parent: System, row: UserRow, tables: _Tables) -> Any:
    chip = tables["accelerators"].get(system.accelerator.lower())
    if chip is None:
        fix = suggest(system.accelerator, tables["accelerators"])
        raise row.error(
            "accelerator",
            f"{quote(system.accelerator)} is not built in, nor in accelerators.csv: {fix}",
        )
    for column in CHIP_COLUMNS:
        if column in row.cells and row.cells[column] != getattr(chip, column):
            raise row.error(
                column,
                f"{plain(row.cells[column])} is not the figure of {chip.name}: chips are "
                "described in accelerators.csv, so change it there and empty this cell",
            )
    return system._replace(accelerator=chip.name)


def _price(price: Price, parent: Price, row: UserRow, tables: _Tables) -> Any:
    return price._replace(system=price.system.lower())


def _stack(stack: Stack, parent: Stack, row: UserRow, tables: _Tables) -> Any:
    if stack.name.lower() in builtin_records("stacks"):
        raise row.error("name", f"{quote(stack.name)} is a built-in stack: choose another name")
    if not parent.name:
        raise row.error("base", "is empty: name the stack that this one scales")
    if math.isnan(stack.band_low) != math.isnan(stack.band_high):
        raise row.error("band_low", "and band_high go together: fill both in, or neither")
    base = parent.base or parent.name
    return stack._replace(base=base, note=stack.note or f"Your own, from {base}.")


def _model(model: Model, parent: Model, row: UserRow, tables: _Tables) -> Any:
    given = {name: np.array(row.cells[name]) for name in Shape._fields if name in row.cells}
    with np.errstate(divide="ignore", invalid="ignore"):
        shape = complete_shape(model_shape(parent), given)
    sizes: dict[str, Any] = {name: float(value) for name, value in shape._asdict().items()}
    if cause := fault_of(shape):
        raise row.error(next(word for word in cause.split() if word in sizes), cause)
    if model.top_groups > model.expert_groups:
        raise row.error("top_groups", "is more than expert_groups: lower it")
    return model._replace(**sizes)
