"""Each system's costs from the catalog, and the whole racks or nodes that the size comes to."""

import numpy as np

from rackcost.catalog.ownership import Figure, Own, Table, figures_of, read_table
from rackcost.engine.context import Context
from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import MOST_GPUS, Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import or_else
from rackcost.formulas.ownership import facility_mw
from rackcost.inputs.labels import Labels
from rackcost.planning.fleet.columns import Bought, Size, Terms
from rackcost.planning.racks import rack_gpus

SHIPPED, GIVEN = "shipped estimate", "given"
_ROUNDING = 1e-9  # a cap of exactly ten racks holds ten
_MISSING = Figure(np.nan)


def figures(rows: Rows, system: str) -> dict[str, Figure]:
    return figures_of(rows.catalog, rows.context.once(_read), rows.catalog.system(system))


def _read(context: Context) -> Table:
    table, notes = read_table(context.catalog)
    for note in notes:
        context.note(note)
    return table


def with_ownership_inputs(rows: Rows) -> Rows:
    rows, systems = forget_filled(rows, *Own), rows[Hardware.system].compact()
    known = {system: figures(rows, str(system)) for system in systems.values}
    for option in (Own.capex_usd_per_gpu, Own.kw_per_gpu):
        rows.note(
            f"{option.flag} holds for every system in the list. To give each its own, use --from "
            "or ownership.csv in --data.",
            option.name in rows.context.typed and len(known) > 1,
        )
    capex = {system: cells.get("capex_usd_per_gpu", _MISSING) for system, cells in known.items()}
    source = systems.map(lambda name: SHIPPED if capex[name].is_shipped else capex[name].source)
    rows[Bought.capex_source] = source.where(~rows.blank(Own.capex_usd_per_gpu), GIVEN)
    rows[Terms.capex_is_shipped] = rows[Bought.capex_source].isin(SHIPPED)
    for option in Own:
        values = [known[system].get(option.name, _MISSING).value for system in systems.values]
        fill_and_list(rows, {option: np.array(values)[systems.codes]})
    lacks_power = Labels(rows.blank(Own.kw_per_gpu), ("", " and --kw-per-gpu"))
    rows = rows.refuse(
        rows.blank(Own.capex_usd_per_gpu),
        "{system} has no capital cost in the catalog: give --capex-usd-per-gpu{more}, or a row "
        "in ownership.csv with --data",
        more=lacks_power,
    )
    return rows.refuse(
        rows.blank(Own.kw_per_gpu),
        "{system} has no power figure in the catalog: give --kw-per-gpu, with network and storage",
    )


def with_size(rows: Rows) -> Rows:
    rows = _with_one_size(rows)
    gpus = rack_gpus(rows)
    if Size.racks.name in rows.context.typed:
        rows.note(
            "--racks counts the largest racks in the list; the other systems get as many GPUs.",
            gpus < gpus.max(),
        )
        rows[Size.racks] = np.ceil(rows[Size.racks] * gpus.max() / gpus)
    rack_mw = facility_mw(gpus, rows[Own.kw_per_gpu], rows[Own.pue])
    rack_usd = gpus * rows[Own.capex_usd_per_gpu]
    within_cap = or_else(rows[Size.power_mw] / rack_mw, rows[Size.budget_usd] / rack_usd)
    racks = or_else(
        rows[Size.racks], np.ceil(rows[Size.gpus] / gpus), np.floor(within_cap * (1 + _ROUNDING))
    )
    rows[Bought.fleet_racks], rows[Bought.fleet_gpus] = racks, racks * gpus
    rows[Bought.facility_mw], rows[Bought.capex_usd] = racks * rack_mw, racks * rack_usd
    rows.note(
        "--gpus is rounded up to whole racks or nodes: see fleet_gpus.",
        racks * gpus > rows[Size.gpus],
    )
    rows = rows.refuse(
        racks == 0,
        "{cap} is too small for one {unit} of {system}, which takes {mw} MW at the meter and "
        "costs ${usd:,.0f}: give at least that",
        cap=Labels(rows.blank(Size.power_mw), (Size.power_mw.flag, Size.budget_usd.flag)),
        unit=Labels(rows[Hardware.nodes_per_domain] > 1, ("node", "rack")),
        mw=np.ceil(rack_mw * 1e4) / 1e4,
        usd=np.ceil(rack_usd),
    )
    return rows.refuse(
        rows[Bought.fleet_gpus] > MOST_GPUS + rack_gpus(rows),
        f"that is {{fleet_gpus:,.0f}} GPUs of {{system}}, over the limit of {MOST_GPUS:,}: "
        "check the size and its unit",
    )


def _with_one_size(rows: Rows) -> Rows:
    """A size in a flag takes the place of a sheet's, in whichever column that stands."""
    typed = [size for size in Size if size.name in rows.context.typed]
    for size in Size if typed else ():
        if size not in typed and not rows.blank(size).all():
            rows.note(f"{typed[0].flag} overrides the column {size.name}.")
            rows[size] = np.nan
    rows = rows.refuse(
        np.all([rows.blank(size) for size in Size], axis=0),
        "the size is missing: give one of --gpus, --racks, --power-mw and --budget-usd",
    )
    return rows.refuse(
        np.sum([~rows.blank(size) for size in Size], axis=0) > 1,
        "the size is given more than once ({sizes}): keep one",
        sizes=Labels.of_flags({size.flag: ~rows.blank(size) for size in Size}),
    )
