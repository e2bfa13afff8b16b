"""Saving a calibrated system or stack into a folder of the user's own tables."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from rackcost.catalog.tables import Catalog
from rackcost.catalog.user.formats import FORMATS, usable_name
from rackcost.catalog.user.records import records_of
from rackcost.catalog.user.rows import UserRow, checked_rows, read_sheets, table_files
from rackcost.errors import InputError, quote
from rackcost.inputs.files.replacing import replacing
from rackcost.inputs.files.text_files import read_bytes
from rackcost.inputs.sheets.row_editing import with_row
from rackcost.inputs.sheets.sheet import Sheet, parse_sheet

_SYSTEMS = FORMATS["systems"]
_LOCK, _LONGEST_WAIT_S = ".rackcost.lock", 30
_NEW_FILE = b"name,base\n"
# These are relative to the links of the system that they were fitted on.
_FABRIC = {
    "scale_up_efficiency",
    "scale_up_latency_us",
    "nic_efficiency",
    "nic_latency_us",
    "nic_step_us",
}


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
    with locked(folder):
        sheets = read_sheets(folder)
        path, new = _with_system(folder, sheets, name, base, values, source, catalog, note)
        _replace(path, new)
    return path


def save_stack(folder: str, name: str, base: str, values: Mapping[str, str | float]) -> str:
    """The same for the stacks table. A new fit replaces the old one; NaN empties its cell."""
    usable_name(name)
    if name.lower() in Catalog().stacks:
        raise InputError(f"{quote(name)} is a built-in stack: choose another name")
    table = FORMATS["stacks"]
    with locked(folder):
        sheets = read_sheets(folder)
        path, old, row = _table_with(folder, sheets, "stacks", name)
        cells = {"name": name, "base": base} | {k: v if v == v else "" for k, v in values.items()}
        new = with_row(old, path, table.columns, row.number if row else None, cells)
        records_of(sheets | {"stacks": parse_sheet(new, path, table.names)})
        _replace(path, new)
    return path


class _Table(NamedTuple):
    path: str
    content: bytes
    row: UserRow | None  # that has the name already


def _table_with(folder: str, sheets: Mapping[str, Sheet], table: str, name: str) -> _Table:
    if not (path := table_files(folder).get(table)):
        return _Table(os.path.join(folder, f"{table}.csv"), _NEW_FILE, None)
    if table not in sheets:
        raise InputError(
            f"{path} is not a table of rackcost's: rename it, or choose another folder"
        )
    if not path.lower().endswith((".csv", ".tsv")):
        raise InputError(f"cannot add a row to {path}: save it as CSV, or choose another folder")
    rows = checked_rows(sheets[table], FORMATS[table])
    row = next((row for row in rows if row.cells.get("name", "").lower() == name.lower()), None)
    return _Table(path, read_bytes(path), row)


def _replace(path: str, content: bytes) -> None:
    with replacing(path) as unfinished, open(unfinished, "wb") as file:
        file.write(content)


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Without this, one of two saves at once would be lost."""
    from filelock import SoftFileLock, Timeout

    lock, is_new = os.path.join(folder, _LOCK), not os.path.exists(folder)
    try:
        os.makedirs(folder, exist_ok=True)
        with SoftFileLock(lock, timeout=_LONGEST_WAIT_S):
            yield
    except Timeout:
        raise InputError(f"another --save holds {lock}: if none is running, delete it") from None
    except OSError as error:
        raise InputError(f"cannot save in {folder}: {error.strerror}; choose another") from None
    finally:
        if is_new:
            with suppress(OSError):
                os.rmdir(folder)  # only if the save was refused, and left it empty


def _with_system(
    folder: str,
    sheets: dict[str, Sheet],
    name: str,
    base: str,
    values: Mapping[str, float],
    source: str,
    catalog: Catalog,
    note: Callable[[str], None],
) -> tuple[str, bytes]:
    """The path of the systems table, and its content with the row in it."""
    path, old, row = _table_with(folder, sheets, "systems", name)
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
    new = with_row(old, path, _SYSTEMS.columns, row.number if row else None, cells)
    records_of(sheets | {"systems": parse_sheet(new, path, _SYSTEMS.names)})
    return path, new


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
