"""Owned against rented, once the fleet and its useful share are known."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.catalog.ownership import Own
from rackcost.engine.hardware import Priced
from rackcost.engine.rows import Rows
from rackcost.formulas import ownership
from rackcost.formulas.arrays import GIGA, HOURS_PER_DAY, Floats
from rackcost.formulas.ownership import HOURS_PER_MONTH, HOURS_PER_YEAR, Owning
from rackcost.planning.fleet.columns import Bought, Owned, Rent, Rented, Terms, Tokens, Work

_PARTS = (
    Owned.capital_usd_per_gpu_hour,
    Owned.electricity_usd_per_gpu_hour,
    Owned.colocation_usd_per_gpu_hour,
    Owned.support_usd_per_gpu_hour,
)


class Renting(NamedTuple):
    usd_per_gpu_hour: Floats
    other_usd_per_gpu_hour: Floats
    bills_all_hours: Floats
    billed_share: Floats
    rent_decline: Floats
    utilization: Floats

    @property
    def first_usd_per_gpu_hour(self) -> Floats:
        """For every hour of the calendar, at the start."""
        hours = np.where(self.bills_all_hours == 1, 1.0, self.utilization)
        return self.usd_per_gpu_hour * self.billed_share * hours

    def level_usd_per_gpu_hour(self, own: Owning) -> Floats:
        return ownership.level_rent(self.first_usd_per_gpu_hour, self.rent_decline, own)

    def other_offer(self) -> Renting:
        return self._replace(
            usd_per_gpu_hour=self.other_usd_per_gpu_hour, bills_all_hours=1 - self.bills_all_hours
        )


def owning_of(rows: Rows) -> Owning:
    return rows.load(Own, Owning)


def renting_of(rows: Rows) -> Renting:
    terms = (Terms.other_usd_per_gpu_hour, Terms.bills_all_hours, Terms.billed_share)
    return rows.load(
        (Priced.usd_per_gpu_hour, *terms, Rent.rent_decline, Work.utilization), Renting
    )


def with_costs(rows: Rows) -> Rows:
    own, rent, gpus = owning_of(rows), renting_of(rows), rows[Bought.fleet_gpus]
    monthly = ownership.monthly_costs(own)
    owned, rented = monthly.usd_per_gpu_hour, rent.level_usd_per_gpu_hour(own)
    useful = rent.utilization * rows[Owned.usable_fraction] * rows[Owned.goodput]
    rows.set({part: usd / HOURS_PER_MONTH for part, usd in zip(_PARTS, monthly, strict=True)})
    rows[Owned.owned_usd_per_gpu_hour], rows[Rented.rented_usd_per_gpu_hour] = owned, rented
    rows[Owned.owned_usd_per_useful_gpu_hour] = owned / useful
    rows[Rented.rented_usd_per_useful_gpu_hour] = rented / useful
    rows[Owned.owned_usd_per_year] = owned * gpus * HOURS_PER_YEAR
    rows[Rented.rented_usd_per_year] = rented * gpus * HOURS_PER_YEAR
    rows[Rented.saving_usd_per_year] = (rented - owned) * gpus * HOURS_PER_YEAR
    months = ownership.annuity(own.months, own.cost_of_capital)
    rows[Rented.npv_usd] = (rented - owned) * gpus * HOURS_PER_MONTH * months
    always_busy = rent._replace(utilization=np.ones(rows.size))
    rows[Rented.break_even_utilization] = owned / always_busy.level_usd_per_gpu_hour(own)
    rows[Terms.first_rent_usd_per_gpu_hour] = first = rent.first_usd_per_gpu_hour
    flows = (own.capex_usd_per_gpu, monthly.running, first * HOURS_PER_MONTH, rent.rent_decline)
    rows[Rented.payback_months] = ownership.payback_months(*flows)
    rows[Rented.discounted_payback_months] = ownership.payback_months(*flows, own.cost_of_capital)
    return _with_token_prices(rows)


def _with_token_prices(rows: Rows) -> Rows:
    per_gpu_hour = rows.get(Terms.tokens_per_gpu_hour) * rows[Work.utilization]
    per_day = per_gpu_hour * HOURS_PER_DAY * rows[Bought.fleet_gpus]
    rows[Tokens.useful_tokens_per_day] = per_day
    rows[Tokens.useful_tokens_per_day_per_mw] = per_day / rows[Bought.facility_mw]
    rows[Tokens.tokens_low_per_day] = per_day * rows.get(Terms.slow_factor)
    rows[Tokens.tokens_high_per_day] = per_day * rows.get(Terms.fast_factor)
    gpu_hours = GIGA / per_gpu_hour
    rows[Tokens.usd_per_billion_tokens] = rows[Owned.owned_usd_per_gpu_hour] * gpu_hours
    rows[Tokens.rented_usd_per_billion_tokens] = rows[Rented.rented_usd_per_gpu_hour] * gpu_hours
    return rows.with_blanks(Tokens)
