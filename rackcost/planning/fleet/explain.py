"""``fleet --explain``: the first row, from the inputs to the verdict."""

from rackcost.catalog.ownership import Own
from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import Row
from rackcost.output.pages import Steps, working
from rackcost.output.terminal import BLANK, Block, figure
from rackcost.planning.fleet.columns import Rented, Size, Terms, Verdict
from rackcost.planning.fleet.sizing import figures

_RACKS = {
    Size.gpus: ("gpus / GPUs a rack, rounded up", "{gpus:,.0f} / {per_rack}"),
    Size.power_mw: (
        "cap in kW / (GPUs a rack x kW x PUE), rounded down",
        "{power_mw:g} x 1,000 / ({per_rack} x {kw_per_gpu:g} x {pue:g})",
    ),
    Size.budget_usd: (
        "budget / (GPUs a rack x capital), rounded down",
        "${budget_usd:,.0f} / ({per_rack} x ${capex_usd_per_gpu:,.0f})",
    ),
}
_OWNING = [
    (
        "capital a GPU-hour = (capex - residual x (1 + i)^-n) x i / (1 - (1 + i)^-n) / 730",
        "${capital_usd_per_gpu_hour:.4f}, with capex ${capex_usd_per_gpu:,.0f}, a residual of "
        "{residual_value:.0%}, i = {cost_of_capital:g} / 12 and n = {years:g} x 12",
    ),
    (
        "electricity = kW x load factor x PUE x USD a kWh",
        "{kw_per_gpu:g} x {load_factor:g} x {pue:g} x {usd_per_kwh:g} = "
        "${electricity_usd_per_gpu_hour:.4f}",
    ),
    (
        "colocation and support = kW x USD a kW-month / 730 + USD a month / 730",
        "{kw_per_gpu:g} x {colocation_usd_per_kw_month:g} / 730 + {support_usd_per_gpu_month:g} "
        "/ 730 = ${colocation_usd_per_gpu_hour:.4f} + ${support_usd_per_gpu_hour:.4f}",
    ),
    (
        "owned, a useful GPU-hour = their sum / (utilization x usable share x goodput)",
        "${owned_usd_per_gpu_hour:.4f} / ({utilization:g} x {usable_fraction:.4f} x {goodput:.4f}) "
        "= ${owned_usd_per_useful_gpu_hour:.4f}",
    ),
]
_RENTING = [
    (
        "rented = price x billed GPUs x billed hours, levelled over the life if it falls",
        "${usd_per_gpu_hour:g} x {billed_share:.4g} x {hours} = "
        "${first_rent_usd_per_gpu_hour:.4f} at first; level, ${rented_usd_per_gpu_hour:.4f}",
    ),
    (
        "break-even utilization = owned / the level rent of a busy fleet",
        "{break_even_utilization:.1%}",
    ),
    (
        "payback = when (rent - running costs) x 730 hours a month adds up to the capital",
        "{payback}",
    ),
    (
        "margin = 1 - cheaper / dearer. Its error adds, in quadrature, 6% for the method and 15% "
        "of the running costs, and of a capital cost or rent that is not yours",
        "{margin:.1%}, against an error of {margin_error:.1%}: {verdict}",
    ),
]
_TOKENS = [
    (
        "tokens a day = GPUs x tokens a paid GPU-hour x 24 x utilization",
        "{fleet_gpus:,.0f} x {tokens_per_gpu_hour:,.0f} x 24 x {utilization:g} = "
        "{useful_tokens_per_day:.4g}, from {layout}",
    ),
    (
        "a billion tokens = owned x GPUs x 24 / billions a day",
        "${usd_per_billion_tokens:,.2f}",
    ),
]


def explain(result: Result[None]) -> list[Block]:
    row = result.rows.row()
    cells = figures(result.rows, row[Hardware.system])
    sources = {
        f"{cell.source} ({cell.as_of}). {cell.note}".replace(" ()", ""): None
        for option in Own
        if (cell := cells.get(option.name)) and cell.source and not result.rows.given(option)[0]
    }
    return [
        *working(f"For {row[Hardware.system]}:", _steps(row)),
        *(f"From the ownership table: {source}" for source in sources),
    ]


def _steps(row: Row) -> Steps:
    steps = [
        (f"racks or nodes = {formula}", numbers + " = {fleet_racks:,.0f}")
        for size, (formula, numbers) in _RACKS.items()
        if row.has(size)
    ]
    steps += _OWNING + _RENTING * row.has(Priced.usd_per_gpu_hour) + _TOKENS * row.has(Verdict.rank)
    months = figure(row[Rented.payback_months])
    words = {
        "{per_rack}": figure(row[Hardware.nodes_per_domain] * row[Hardware.gpus_per_node]),
        "{hours}": "1" if row[Terms.bills_all_hours] else "{utilization:g}",
        "{payback}": "never" if months == BLANK else f"{months} months",
    }
    for field, text in words.items():
        steps = [(formula, numbers.replace(field, text)) for formula, numbers in steps]
    return [(formula, row.format(numbers)) for formula, numbers in steps]
