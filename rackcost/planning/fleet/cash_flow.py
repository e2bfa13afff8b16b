"""The cash that owning and renting take, year by year."""

import numpy as np

from rackcost.catalog.ownership import Own
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats, ragged_range
from rackcost.formulas.ownership import (
    HOURS_PER_MONTH,
    MONTHS_PER_YEAR,
    annuity,
    discount,
    monthly_costs,
)
from rackcost.planning.fleet.columns import Bought, CashFlow, Rent, Terms
from rackcost.planning.fleet.costs import owning_of


def cash_flow(scenarios: Rows) -> Rows:
    """The purchase, each year of the life, and the sale if there is one."""
    lines = np.ceil(scenarios[Own.years]) + 1 + (scenarios[Own.residual_value] > 0)
    scenario, year = ragged_range(lines.astype(np.intp))
    rows = scenarios.take(scenario)
    own, gpus, capex = owning_of(rows), rows[Bought.fleet_gpus], rows[Bought.capex_usd]
    monthly, decline = monthly_costs(own), rows[Rent.rent_decline]
    rent = rows[Terms.first_rent_usd_per_gpu_hour] * HOURS_PER_MONTH * gpus
    start, end = (np.clip(at * MONTHS_PER_YEAR, 0, own.months) for at in (year - 1, year))
    sale = np.where(year > np.ceil(own.years), own.residual_value * capex, 0)

    def spent(rate: Floats) -> tuple[Floats, Floats]:
        owned = capex + monthly.running * gpus * annuity(end, rate) - sale * discount(end, rate)
        return owned, rent * annuity(end, rate, decline)

    rows[CashFlow.scenario], rows[CashFlow.year] = rows.origin + 1, end / MONTHS_PER_YEAR
    rows[CashFlow.capital_usd] = capital = np.where(year == 0, capex, 0) - sale
    rows[CashFlow.electricity_usd] = monthly.electricity * gpus * (end - start)
    rows[CashFlow.colocation_usd] = monthly.colocation * gpus * (end - start)
    rows[CashFlow.support_usd] = monthly.support * gpus * (end - start)
    rows[CashFlow.owned_usd] = capital + monthly.running * gpus * (end - start)
    rows[CashFlow.rented_usd] = rent * (annuity(end, 0, decline) - annuity(start, 0, decline))
    rows[CashFlow.saving_usd] = rows[CashFlow.rented_usd] - rows[CashFlow.owned_usd]
    cash, discounted = spent(np.zeros(rows.size)), spent(own.cost_of_capital)
    rows[CashFlow.cumulative_owned_usd], rows[CashFlow.cumulative_rented_usd] = cash
    rows[CashFlow.discounted_owned_usd], rows[CashFlow.discounted_rented_usd] = discounted
    return rows
