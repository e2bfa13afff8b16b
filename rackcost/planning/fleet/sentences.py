"""``fleet``'s conclusions in words, for the page and for the workbook's summary."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rackcost.catalog.ownership import Own
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.formulas.arrays import Floats
from rackcost.formulas.ownership import MONTHS_PER_YEAR
from rackcost.inputs.columns import Column
from rackcost.output.pages import price_line
from rackcost.output.terminal import BLANK, counted, figure, number, percent, share, span, usd
from rackcost.planning.fleet.columns import (
    BROKEN,
    BUY,
    NO_RENT,
    NOTHING,
    RENT,
    SERVE,
    SPARES,
    TOO_CLOSE,
    Bought,
    Owned,
    Rent,
    Rented,
    Sensitivity,
    Terms,
    Tokens,
    Verdict,
    Work,
)

_SCALES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_MOST_NAMED = 3


def large(value: float) -> str:
    """
    >>> large(1.234e12), large(999.9e6), large(52.0)
    ('1.23T', '1.00B', '52.0')
    """
    rounded = float(f"{value:.2e}")
    size, suffix = next((each for each in _SCALES if rounded >= each[0]), _SCALES[-1])
    return number(value / size) + suffix if np.isfinite(value) else BLANK


def money(value: float) -> str:
    """
    >>> money(-8.2e7)
    '-$82.0M'
    """
    return f"{'-' * bool(value < 0)}${large(abs(value))}" if np.isfinite(value) else BLANK


def whole_percent(value: float) -> str:
    return percent(value, 1 if abs(value) < 0.095 else 0)


INPUTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "capex_usd_per_gpu": ("capital", money),
    "price": ("rent", lambda price: f"${price:,.2f}"),
    "speed": (
        "speed",
        lambda factor: f"{factor:.{2 if abs(factor - 1) > 0.01 else 3}f}x predicted",
    ),
    "kw_per_gpu": ("kW a GPU", number),
    "utilization": ("utilization", lambda value: percent(value, 0)),
    "years": ("life", lambda years: f"{figure(years, 2)} years"),
    "rent_decline": ("a yearly fall in rent", lambda value: percent(value, 0)),
    "cost_of_capital": ("cost of capital", lambda value: percent(value, 0)),
    "residual_value": ("residual value", lambda value: percent(value, 0)),
    "usd_per_kwh": ("price of a kWh", usd),
    "pue": ("PUE", number),
    "colocation_usd_per_kw_month": ("colocation a kW-month", lambda value: f"${value:,.0f}"),
    "support_usd_per_gpu_month": ("support a GPU-month", lambda value: f"${value:,.0f}"),
}


def leaders(rows: Rows) -> Rows:
    """The cheapest row of each comparison."""
    return rows.take(~(rows[Verdict.rank] > 1))


def closest_call(rows: Rows) -> Rows:
    """The comparison that is told in full, best first: the one with the narrowest margin."""
    best = leaders(rows)
    closest = np.lexsort((best[Work.utilization], best[Verdict.margin]))[0]
    comparison = best[Verdict.comparison][closest]
    rivals = rows.take(rows[Verdict.comparison] == comparison)
    return rivals.take(np.argsort(rivals[Verdict.rank]))


def headline(rows: Rows, lines: Rows) -> list[str]:
    """The recommendation, its margin and what would reverse it."""
    rivals, best = closest_call(rows), leaders(rows)
    first = rivals.row()
    told = [_buy_or_rent(first, rivals), _which_system(first, rivals)]
    if best.size > 1:
        told.insert(0, f"The closest call ({first[Terms.case] or 'the first'}):")
    reversal = f"{_reversal(lines_of(rivals, lines))} {_idle_hours(first)}".strip()
    return [text for text in (_overview(best), " ".join(filter(None, told)), reversal) if text]


def lines_of(rivals: Rows, lines: Rows) -> Rows:
    """One comparison's sensitivities that have a break-even."""
    reverses = ~lines.blank(Sensitivity.break_even_below) | ~lines.blank(
        Sensitivity.break_even_above
    )
    return lines.take(reverses & (lines[Verdict.comparison] == rivals[Verdict.comparison][0]))


def _overview(best: Rows) -> str:
    if best.size == 1:
        return ""
    parts: list[str] = []
    for verdict in (BUY, RENT, TOO_CLOSE, NO_RENT):
        if (some := best.take(best[Verdict.verdict].isin(verdict))).size:
            count = f"{some.size:,}" + f" of {best.size:,} cases" * (not parts)
            saves = f", saving {span(some[Verdict.margin], whole_percent)}" * (
                verdict in (BUY, RENT)
            )
            parts.append(f"{verdict} in {'every case' if some.size == best.size else count}{saves}")
    text = "; ".join(parts)
    raced = best.take(~best.blank(Verdict.system_verdict))
    if raced.size:
        is_close = raced[Verdict.system_verdict].isin(TOO_CLOSE)
        names = raced.take(~is_close)[Hardware.system].tolist()
        wins = [f"{name} in {names.count(name):,}" for name in dict.fromkeys(names)]
        wins += [f"{TOO_CLOSE} in {is_close.sum():,}"] * bool(is_close.any())
        text += f". The cheapest system is {listing(wins)}"
    return f"{text[0].upper()}{text[1:]}."


def fleet_words(row: Row) -> str:
    unit = "rack" if row[Hardware.nodes_per_domain] > 1 else "node"
    return (
        f"{counted(row[Bought.fleet_racks], unit)} of {row[Hardware.system]} "
        f"({row[Bought.fleet_gpus]:,.0f} GPUs, {figure(row[Bought.facility_mw], 3)} MW)"
    )


def _buy_or_rent(row: Row, rivals: Rows) -> str:
    fleet, verdict = fleet_words(row), row[Verdict.verdict]
    if verdict == NO_RENT:
        return (
            f"Owning {fleet} takes {money(row[Bought.capex_usd])} of capital, and "
            f"{usd(row[Owned.owned_usd_per_gpu_hour])} a GPU-hour in all. It has no such rent to "
            "compare: give --price."
        )
    ways = ("Owning", "renting") if row[Verdict.choice] == BUY else ("Renting", "owning")
    saves = (
        f"costs {whole_percent(row[Verdict.margin])} less than {ways[1]}, "
        f"{money(abs(row[Rented.saving_usd_per_year]))} a year"
    )
    error = whole_percent(row[Verdict.margin_error])
    if verdict == TOO_CLOSE:
        return (
            f"Buy or rent is too close to call. {ways[0]} {fleet} {saves}, which is inside the "
            f"error of {error}."
        )
    if row[Verdict.system_verdict] == TOO_CLOSE:
        close = rivals.take(rivals[Verdict.system_verdict].isin(TOO_CLOSE))
        lead = (
            f"{verdict.capitalize()} rather than {BUY if verdict == RENT else RENT}. Which system "
            f"is too close to call, with {row[Terms.rival]} ahead."
        )
        if not close[Verdict.choice].isin(verdict).all():
            lead = f"Too close to call, with {row[Terms.rival]} ahead."
        return f"{lead} {ways[0]} {fleet} {saves} (margin of error {error})."
    price = "" if row[Terms.bills_all_hours] else " by the hour"
    price = f" for {money(row[Bought.capex_usd])}" if verdict == BUY else price
    return f"{verdict.capitalize()} {fleet}{price}. {ways[0]} {saves} (margin of error {error})."


def _which_system(best: Row, rivals: Rows) -> str:
    if not best.has(Verdict.rank):
        return ""
    rents = best[Verdict.choice] == RENT
    price = best[Tokens.rented_usd_per_billion_tokens if rents else Tokens.usd_per_billion_tokens]
    text = f"A billion tokens cost {usd(price)}"
    others = rivals.take(rivals[Verdict.rank] > 1)
    if not others.size:
        return f"{text}."
    close = others.take(others[Verdict.system_verdict].isin(TOO_CLOSE))
    named = map((close if close.size else others).row, range(min(close.size, _MOST_NAMED) or 1))
    dearer = listing(
        f"{whole_percent(row[Verdict.premium_vs_best])} more on "
        f"{'rented ' * (row[Verdict.choice] == RENT)}{row[Terms.rival]} "
        f"(margin of error {whole_percent(row[Verdict.premium_error])})"
        for row in named
    )
    if not close.size:
        return f"{text} on it, and {dearer}."
    is_said = best[Verdict.verdict] in (BUY, RENT)
    return (
        f"{text} on it, and {dearer}. {'Let' if is_said else f'That is {TOO_CLOSE}: let'} quotes "
        "and a trial run decide."
    )


def input_words(line: Row) -> str:
    name, system = INPUTS[line[Sensitivity.input]][0], line[Sensitivity.input_of]
    return f"{system}'s {name}" if system else name


def break_evens(line: Row) -> list[tuple[str, str]]:
    """Such as ("above $120k", "rent gb200-nvl72")."""
    show = INPUTS[line[Sensitivity.input]][1]
    sides = (
        ("below", Sensitivity.break_even_below, Sensitivity.winner_below),
        ("above", Sensitivity.break_even_above, Sensitivity.winner_above),
    )
    return [(f"{side} {show(line[at])}", line[won]) for side, at, won in sides if line.has(at)]


def likely_range(line: Row) -> str:
    show = INPUTS[line[Sensitivity.input]][1]
    low, high = show(line[Sensitivity.low]), show(line[Sensitivity.high])
    return f"{low.partition(' ')[0]} to {high.removesuffix(' predicted')}"


def _reversal(lines: Rows) -> str:
    if not lines.size:
        return ""
    line, within = lines.row(), int(lines[Sensitivity.reverses_in_range].sum())
    ends = " or ".join(f"{where} (then {winner})" for where, winner in break_evens(line))
    nearest = f"{input_words(line)} {ends}"
    if not within:
        return f"No one input reverses this within its likely range. It would take {nearest}."
    more = f"; {counted(within - 1, 'other input')} could too" * (within > 1)
    return f"What would reverse it: {nearest}. That is within its likely range{more}."


def _idle_hours(row: Row) -> str:
    """Where buying wins below the break-even utilization, say why."""
    even = row[Rented.break_even_utilization]
    if not (row[Verdict.choice] == BUY and row[Work.utilization] < even):
        return ""
    return (
        "Buying wins because this rent is billed for idle hours too: the same price for only the "
        f"hours used (--billed-hours used) would win below {percent(even, 0)} utilization."
    )


def more_tokens(rivals: Rows) -> str:
    """Under a cap, the cheapest token need not be the most tokens."""
    larger = rivals.take(~rivals.blank(Verdict.extra_usd_per_billion_tokens))
    if not larger.size:
        return ""
    row = larger.row(int(np.argmin(larger[Verdict.extra_usd_per_billion_tokens])))
    return (
        f"If the cap is what limits you: {row[Terms.rival]} makes "
        f"{large(row[Tokens.useful_tokens_per_day])} tokens a day within it, against "
        f"{large(rivals[Tokens.useful_tokens_per_day][0])}. That pays only if a billion more "
        f"tokens are worth over {usd(row[Verdict.extra_usd_per_billion_tokens])} to you."
    )


def work_words(rows: Rows) -> str:
    row = closest_call(rows).row()
    if not row.has(Tokens.work):
        unlike = len(rows[Hardware.system].compact().values) > 1
        return (
            f"A useful GPU-hour leaves out idle hours, spare and broken nodes, and what jobs of "
            f"{row[Work.job_gpus]:,.0f} GPUs lose to failures."
            + " Chips differ in the work that they do in an hour, so the systems are not ranked: "
            "give --model for that." * unlike
        )
    band = " to ".join(percent(row[c] - 1, 0, True) for c in (Terms.slow_factor, Terms.fast_factor))
    by = "replica from `serve`" if row[Work.workload] == SERVE else "plan from `plan`"
    return (
        f"The tokens are those of {row[MODEL] or 'the model'}, {row[Tokens.work]}. Each system has "
        f"its best {by}. The 80% band of the tokens a day on {row[Hardware.system]} is {band}"
        f"{', extrapolated' * (row[Tokens.extrapolated] == 1)}."
    )


def owning_words(row: Row) -> str:
    def dollars(column: Column[Floats]) -> str:
        return f"${row[column]:,.2f}"

    residual = f", {share(row[Own.residual_value])} left" * (row[Own.residual_value] > 0)
    return (
        f"Owning {row[Hardware.system]} costs {dollars(Owned.owned_usd_per_gpu_hour)} a GPU-hour: "
        f"{dollars(Owned.capital_usd_per_gpu_hour)} capital ({usd(row[Own.capex_usd_per_gpu])} "
        f"over {counted(row[Own.years], 'year')} at {share(row[Own.cost_of_capital])}{residual}), "
        f"{dollars(Owned.electricity_usd_per_gpu_hour)} electricity "
        f"({figure(row[Own.kw_per_gpu])} kW, PUE {figure(row[Own.pue])}), "
        f"{dollars(Owned.colocation_usd_per_gpu_hour)} colocation and "
        f"{dollars(Owned.support_usd_per_gpu_hour)} support. Taxes are left out. {_payback(row)}"
    ).strip()


def _payback(row: Row) -> str:
    if not row.has(Priced.usd_per_gpu_hour):
        return ""
    plain, discounted = row[Rented.payback_months], row[Rented.discounted_payback_months]
    if not np.isfinite(plain):
        return "The rent saved never repays the capital."
    alone = " alone, without the sale," * (row[Own.residual_value] > 0)
    months = counted(round(plain, 1 if plain < 100 else 0), "month")
    life = row[Own.years] * MONTHS_PER_YEAR
    if plain > life:
        return f"The rent saved{alone} would repay the capital in {months}, after its life ends."
    text = f"The rent saved{alone} repays the capital in {months}"
    if not np.isfinite(discounted):
        return f"{text}, but never with its interest."
    late = ", after the end of its life" * (discounted > life)
    return f"{text}, or {figure(round(discounted, 1), 3)} with interest{late}."


def renting_words(row: Row) -> str:
    if not row.has(Priced.usd_per_gpu_hour):
        return ""
    even, decline = row[Rented.break_even_utilization], row[Rent.rent_decline]
    wins = f"above {percent(even, 0)} utilization" if even <= 1 else "at no utilization"
    trend = (
        f"falls {share(decline)} a year" if decline else "is assumed never to fall (--rent-decline)"
    )
    hours = f"is billed only for the hours used, so owning wins {wins}."
    if row[Terms.bills_all_hours]:
        hours = "is billed for every hour, so idle hours cost both sides alike."
        hours += f" Against the same price with --billed-hours used, owning wins {wins}."
    renter = {
        NOTHING: "so does the renter, who takes the same racks or nodes (--provider-pays)",
        BROKEN: "the renter pays for spares, and the provider for broken nodes",
        SPARES: "the renter pays for neither",
    }[row[Rent.provider_pays]]
    return (
        f"The rent {hours} It {trend}. The owner pays for spares and broken nodes, "
        f"{whole_percent(1 - row[Owned.usable_fraction])} of this fleet; {renter}."
    )


def sources_words(rows: Rows) -> str:
    estimated = rows.take(rows[Terms.capex_is_shipped] == 1)[Hardware.system].compact().values
    asks = ["--capex-usd-per-gpu"] * bool(estimated)
    asks += ["--price"] * bool(rows[Terms.rent_is_shipped].any())
    capital = (
        f"The capital cost of {listing(map(str, estimated))} is derived or second-hand, mostly at "
        "hyperscalers' volume; smaller buyers have paid 35% more. "
    ) * bool(estimated)
    ask = f"These are not quotes: give yours with {listing(asks)}. " if asks else ""
    rents = price_line(rows).replace("Price", "Rent", 1) + " "
    rents *= not rows.blank(Priced.usd_per_gpu_hour).all()
    return f"{rents}{capital}{ask}The defaults for the other costs are second-hand."
