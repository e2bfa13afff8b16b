"""The rent that owning is set against: its price, and the hours and GPUs that are billed."""

import re

import numpy as np

from rackcost.catalog.files import builtin_records
from rackcost.catalog.records import Price
from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import Hardware, with_price
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import distinct_rows
from rackcost.inputs.labels import Labels, Value
from rackcost.planning.fleet.columns import (
    ALL_HOURS,
    BROKEN,
    SPARES,
    USED_HOURS,
    Owned,
    Rent,
    Terms,
    Work,
)
from rackcost.reliability.spares.columns import SpareTerms

_RESERVED, _ON_DEMAND, _OWNED = "reserved", "on-demand", "owned"
_NO_OFFER = Price()


def with_rent(rows: Rows) -> Rows:
    names = tuple({name for _, name in rows.catalog.prices})
    rows = forget_filled(rows, Rent.price.replace(choices=names), Rent.billed_hours)
    rows = with_price(_with_cheapest_offer(rows))
    systems, prices = rows[Hardware.system], rows[Rent.price]
    rows.note(
        "--price in dollars holds for every system in the list. To give each its own, use --from "
        "or prices.csv in --data.",
        Rent.price.name in rows.context.typed
        and len(systems.compact().values) > 1
        and not all(isinstance(price, str) for price in prices.values),
    )
    first, place = distinct_rows(systems.codes, prices.codes)
    offers = [_offer(rows, str(systems.at(row)), prices.at(row)) for row in first.tolist()]
    kinds, shipped = Labels(place, list(map(_kind, offers))), builtin_records("prices").values()
    rows[Terms.rent_is_shipped] = np.array([offer in shipped for offer in offers])[place]
    fill_and_list(rows, {Rent.billed_hours: Labels(kinds.isin(_RESERVED), (USED_HOURS, ALL_HOURS))})
    rows[Terms.bills_all_hours] = rows[Rent.billed_hours].isin(ALL_HOURS)
    return rows.refuse(
        kinds.isin(_OWNED),
        "--price {price} is a cost of owning, and here --price is the rent: give reserved, a "
        "provider, or USD for a GPU-hour",
    )


def with_billed_share(rows: Rows) -> Rows:
    usable, pays = rows[Owned.usable_fraction], rows[Rent.provider_pays]
    healthy = np.maximum(1 - rows[SpareTerms.down_fraction], usable)
    share = np.select([pays.isin(SPARES), pays.isin(BROKEN)], [usable, healthy], 1.0)
    return rows.set({Terms.billed_share: share})


def _offers(rows: Rows, system: str) -> dict[str, Price]:
    return rows.catalog.prices_of(rows.catalog.system(system))


def _offer(rows: Rows, system: str, price: Value) -> Price:
    return _offers(rows, system).get(str(price).lower(), _NO_OFFER)


def _kind(offer: Price) -> str:
    return offer.kind.lower() or offer.name


def _with_cheapest_offer(rows: Rows) -> Rows:
    """A fleet that mostly stands idle would not be reserved. The offer that loses is kept, since
    it wins at some other utilization."""

    def cheapest_on_demand(system: str) -> Price:
        offers = (offer for offer in _offers(rows, system).values() if _kind(offer) == _ON_DEMAND)
        return min(offers, key=lambda offer: offer.usd_per_gpu_hour, default=_NO_OFFER)

    systems = rows[Hardware.system]
    reserved_usd = systems.numbers(lambda name: _offer(rows, name, _RESERVED).usd_per_gpu_hour)
    hourly_usd = systems.numbers(lambda name: cheapest_on_demand(name).usd_per_gpu_hour)
    hourly = systems.map(lambda name: cheapest_on_demand(name).name)
    is_open = rows.blank(Rent.price) & rows.blank(Rent.billed_hours)
    by_hour = is_open & ~np.isnan(hourly_usd)
    by_hour &= ~(reserved_usd <= hourly_usd * rows[Work.utilization])
    rows[Terms.other_price] = hourly.where(by_hour, _RESERVED)
    other_usd = np.where(by_hour, reserved_usd, hourly_usd)
    rows[Terms.other_usd_per_gpu_hour] = np.where(is_open, other_usd, np.nan)
    chosen = hourly.where(~by_hour, _RESERVED)
    listable = chosen.map(lambda name: name if re.fullmatch("[a-z][a-z0-9]*", name) else "")
    return fill_and_list(rows, {Rent.price: listable}).fill({Rent.price: chosen})
