"""A folder of the user's own tables: reading it, and saving a calibrated system into it."""

import math
import os
from collections.abc import Mapping
from typing import Any

from rackcost.catalog.table_formats import FORMATS, usable_name
from rackcost.catalog.tables import Catalog
from rackcost.catalog.user_records import records_of
from rackcost.catalog.user_rows import UserRow, checked_rows, table_files
from rackcost.errors import InputError, listing, quote
from rackcost.inputs.files.replacing import replacing
from rackcost.inputs.files.text_files import read_bytes
from rackcost.inputs.sheets.row_editing import with_row
from rackcost.inputs.sheets.sheet import Sheet, parse_sheet, read_sheet

_SYSTEMS = FORMATS["systems"]
_NEW_FILE = b"name,base\n"
# These are relative to the links of the system that they were fitted on.
_FABRIC = {"scale_up_efficiency", "scale_up_latency_us", "nic_efficiency", "nic_latency_us"}


def read_user_records(folder: str, builtin: Catalog) -> dict[str, dict[Any, Any]]:
    """Records by table, then by lower-case name; prices by system and name."""
    if not table_files(folder) and any(not name.startswith(".") for name in os.listdir(folder)):
        tables = listing((f"{table}.csv" for table in FORMATS), "or")
        raise InputError(f"the data folder {folder} holds no table: give one with {tables}")
    return records_of(_read_sheets(folder), builtin)


def _read_sheets(folder: str) -> dict[str, Sheet]:
    files = table_files(folder)
    return {
        table: read_sheet(files[table], form.names)
        for table, form in FORMATS.items()
        if table in files
    }


def save_system(
    folder: str, name: str, base: str, values: Mapping[str, float], source: str, catalog: Catalog
) -> str:
    """Add or update one row of the systems table, and return the file's path.

    Nothing is written unless the folder loads with the new row in it.
    """
    usable_name(name)
    exists = os.path.exists(folder)
    sheets = _read_sheets(folder) if exists else {}
    path = os.path.join(folder, "systems.csv")
    if "systems" in sheets:
        path = table_files(folder)["systems"]
    if not path.lower().endswith((".csv", ".tsv")):
        raise InputError(f"cannot add a row to {path}: save it as CSV, or choose another folder")
    rows = checked_rows(sheets["systems"], _SYSTEMS) if "systems" in sheets else []
    row = next((row for row in rows if row.cells.get("name", "").lower() == name.lower()), None)
    cells: dict[str, str | float] = {} if row else {"name": name}
    measured = {column: float(value) for column, value in values.items() if not math.isnan(value)}
    in_folder = Catalog(records_of(sheets, Catalog()))
    if new_base := _base(name, catalog.system(base).name, row, measured, in_folder):
        cells["base"] = new_base
    earlier = row.cells.get("source", "") if row else ""
    cells |= measured | {
        "source": earlier if source in earlier else f"{earlier}; {source}".lstrip("; ")
    }
    old = read_bytes(path) if "systems" in sheets else _NEW_FILE
    new = with_row(old, path, _SYSTEMS.columns, row.number if row else None, cells)
    records_of(sheets | {"systems": parse_sheet(new, path, _SYSTEMS.names)}, Catalog())
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {folder}: {error.strerror}; choose another") from None
    with replacing(path) as partial, open(partial, "wb") as file:
        file.write(new)
    return path


def _base(
    name: str, base: str, row: UserRow | None, measured: Mapping[str, float], in_folder: Catalog
) -> str:
    """The base to write, or "" to leave that cell as it is."""
    if base.lower() not in in_folder.systems:
        raise InputError(f"{base} is a system of another folder: save into that one")
    try:
        taken = in_folder.system(name)
    except InputError:
        return base
    if row is None:
        if name.lower() != base.lower():
            raise InputError(f"{quote(name)} already means {taken.name}: choose another name")
        return base
    if base.lower() in (name.lower(), taken.base.lower()) or not _FABRIC.intersection(measured):
        return ""
    if taken.base and set(row.cells) & {"accelerator", *_FABRIC} <= set(measured):
        return base
    raise InputError(
        f"{row.sheet.name}, row {row.number}: {taken.name} is not based on {base}: "
        f"calibrate with --system {taken.base or taken.name}, or choose another name"
    )
