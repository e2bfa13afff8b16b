"""What each system costs to buy and run: data/ownership.csv, under the user's own table.

Only ``fleet`` reads it, so that an older folder's file of that name troubles no other command.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from rackcost.catalog.files import OWNERSHIP, builtin_rows
from rackcost.catalog.records import System
from rackcost.catalog.tables import Catalog
from rackcost.errors import InputError, quote
from rackcost.inputs.columns import Columns
from rackcost.inputs.options import Option

_PUBLISHED = "as in SemiAnalysis's cloud TCO model"
_OF_SYSTEM = "the system's row of the ownership table; the shipped one is derived or second-hand"
DEFAULTS = {
    "years": 6.0,
    "cost_of_capital": 0.1025,
    "residual_value": 0.0,
    "usd_per_kwh": 0.087,
    "pue": 1.35,
    "load_factor": 0.8,
    "colocation_usd_per_kw_month": 150.0,
    "support_usd_per_gpu_month": 21.25,
}


class Own(Columns, panel="Owning"):
    capex_usd_per_gpu = Option(
        "usd",
        "Your quote for one GPU with its share of server, network and storage, but no building.",
        low=1,
        high=1e6,
        why_default=_OF_SYSTEM,
    )
    kw_per_gpu = Option(
        "number",
        "Provisioned IT power for one GPU, with network and storage, before PUE.",
        low=0.01,
        high=50,
        why_default=_OF_SYSTEM,
    )
    years = Option(
        "number",
        "The life over which the capital is repaid.",
        low=0.25,
        high=30,
        why_default=f"6, {_PUBLISHED}; Epoch and Lenovo take 5, and Nebius 4",
    )
    cost_of_capital = Option(
        "share",
        "The yearly rate for interest, and for discounting.",
        high=0.99,
        why_default=f"10.25%, three parts debt at 7% to one of equity at 20%, {_PUBLISHED}",
    )
    residual_value = Option(
        "share",
        "Share of the capital that a sale brings back at the end of the life.",
        high=0.99,
        why_default=f"none, {_PUBLISHED}",
    )
    usd_per_kwh = Option(
        "usd",
        "The price of electricity.",
        high=2,
        why_default=f"0.087, {_PUBLISHED}; others report 0.04 to 0.12",
    )
    pue = Option(
        "number",
        "Power at the meter over IT power, so at least 1.",
        low=1,
        high=5,
        why_default=f"1.35, {_PUBLISHED}; Lenovo and Epoch give 1.1 to 1.6",
    )
    load_factor = Option(
        "share",
        "Mean over provisioned power. It scales the electricity only.",
        high=1,
        why_default=f"80%, {_PUBLISHED}",
    )
    colocation_usd_per_kw_month = Option(
        "usd",
        "Rent for the building, for a provisioned kW of IT power.",
        high=10_000,
        why_default=f"150, {_PUBLISHED}; CBRE's world mean was 217 in 2025",
    )
    support_usd_per_gpu_month = Option(
        "usd",
        "Staff and maintenance.",
        high=100_000,
        why_default=f"21.25, {_PUBLISHED}; Lenovo takes 12% of the capital a year",
    )


class Figure(NamedTuple):
    """One cell of the table, with where its row came from."""

    value: float
    source: str = ""
    as_of: str = ""
    note: str = ""
    is_shipped: bool = True


Table = dict[str, dict[str, Figure]]  # by system, then by column


def figures_of(catalog: Catalog, table: Table, system: System) -> dict[str, Figure]:
    """A system's figures, over those of the systems that it inherits from, over the defaults."""
    figures = {name: Figure(value) for name, value in DEFAULTS.items()}
    for owner in reversed(catalog.lineage(system)):
        figures |= table.get(owner, {})
    return figures


def read_table(catalog: Catalog) -> tuple[Table, list[str]]:
    """The table, and notes on how the user's file was read."""
    table = {
        row["system"]: {
            option.name: Figure(float(row[option.name]), row["source"], row["as_of"], row["note"])
            for option in Own
            if option.name in row
        }
        for row in builtin_rows(OWNERSHIP)
    }
    own, notes = _user_table(catalog) if catalog.folder else ({}, [])
    return table | {system: table.get(system, {}) | cells for system, cells in own.items()}, notes


def _user_table(catalog: Catalog) -> tuple[Table, list[str]]:
    from rackcost.catalog.user.formats import TableFormat
    from rackcost.catalog.user.rows import checked_rows, table_files
    from rackcost.inputs.sheets.sheet import read_sheet

    if not (path := table_files(catalog.folder, (OWNERSHIP,)).get(OWNERSHIP)):
        return {}, []
    texts = (Option("text", name=name) for name in ("system", "source", "as_of", "note"))
    form = TableFormat("system", Figure, (*texts, *Own))
    sheet = read_sheet(path, form.names)
    table: Table = {}
    for row in checked_rows(sheet, form):
        if "system" not in row.cells:
            raise row.error("system", "is empty: name a system in each row")
        try:
            system = catalog.system(row.cells["system"]).name.lower()
        except InputError as error:
            raise row.error("system", str(error)) from None
        if system in table:
            raise row.error("system", f"{quote(system)} stands twice: keep one")
        source = row.cells.get("source", os.path.basename(path))
        origin = (source, row.cells.get("as_of", ""), row.cells.get("note", ""))
        table[system] = {
            option.name: Figure(row.cells[option.name], *origin, is_shipped=False)
            for option in Own
            if option.name in row.cells
        }
        if not table[system]:
            raise row.error("system", "its row has no figure: give one, such as capex_usd_per_gpu")
    return table, list(sheet.notes)
