"""Saving a calibrated system into a folder of the user's own tables."""

import math
import os
from collections.abc import Callable, Mapping

from rackcost.catalog.tables import Catalog
from rackcost.catalog.user.formats import FORMATS, usable_name
from rackcost.catalog.user.records import records_of
from rackcost.catalog.user.rows import UserRow, checked_rows, read_sheets, table_files
from rackcost.errors import InputError, quote
from rackcost.inputs.files.replacing import replacing
from rackcost.inputs.files.text_files import read_bytes
from rackcost.inputs.sheets.row_editing import with_row
from rackcost.inputs.sheets.sheet import parse_sheet

_SYSTEMS = FORMATS["systems"]
_NEW_FILE = b"name,base\n"
# These are relative to the links of the system that they were fitted on.
_FABRIC = {"scale_up_efficiency", "scale_up_latency_us", "nic_efficiency", "nic_latency_us"}


def save_system(
    folder: str,
    name: str,
    base: str,
    values: Mapping[str, float],
    source: str,
    catalog: Catalog,
    note: Callable[[str], None] = lambda text: None,
) -> str:
    """Add or update one row of the systems table, and return the file's path.

    Nothing is written unless the folder loads with the new row in it.
    """
    usable_name(name)
    sheets = read_sheets(folder) if os.path.exists(folder) else {}
    is_new = "systems" not in sheets
    path = os.path.join(folder, "systems.csv") if is_new else table_files(folder)["systems"]
    if not path.lower().endswith((".csv", ".tsv")):
        raise InputError(f"cannot add a row to {path}: save it as CSV, or choose another folder")
    rows = [] if is_new else checked_rows(sheets["systems"], _SYSTEMS)
    row = next((row for row in rows if row.cells.get("name", "").lower() == name.lower()), None)
    cells: dict[str, str | float] = {} if row else {"name": name}
    measured = {column: float(value) for column, value in values.items() if not math.isnan(value)}
    in_folder = Catalog(records_of(sheets))
    if new_base := _base(name, catalog.system(base).name, row, measured, in_folder):
        cells["base"] = new_base
        if row and (old_base := in_folder.system(name).base):
            note(
                f"{name} was based on {old_base} and is now based on {new_base}, as the logs say. "
                "Its saved failure rates now apply to that system's nodes."
            )
    earlier = row.cells.get("source", "") if row else ""
    cells |= measured | {
        "source": earlier if source in earlier else f"{earlier}; {source}".lstrip("; ")
    }
    old = _NEW_FILE if is_new else read_bytes(path)
    new = with_row(old, path, _SYSTEMS.columns, row.number if row else None, cells)
    records_of(sheets | {"systems": parse_sheet(new, path, _SYSTEMS.names)})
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
