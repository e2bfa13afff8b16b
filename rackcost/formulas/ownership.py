"""What a GPU costs to own and to rent, by the method of SemiAnalysis's cloud TCO model.

There is no tax. Capital is spent at the start, and all else at the end of each month. A residual
value and a falling rent are additions; at 0 they leave the published method. Valid for a positive
life, and rates from 0 to under 1.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Bools, Floats, Numbers

MONTHS_PER_YEAR = 12.0
HOURS_PER_MONTH = 730.0
HOURS_PER_YEAR = HOURS_PER_MONTH * MONTHS_PER_YEAR
KW_PER_MW = 1000.0
_LONGEST_PAYBACK_MONTHS = 1200.0  # any later is never
_HALVINGS = 48


class Owning(NamedTuple):
    """For one GPU."""

    capex_usd_per_gpu: Floats
    kw_per_gpu: Floats
    years: Floats
    cost_of_capital: Floats
    residual_value: Floats
    usd_per_kwh: Floats
    pue: Floats
    load_factor: Floats
    colocation_usd_per_kw_month: Floats
    support_usd_per_gpu_month: Floats

    @property
    def months(self) -> Floats:
        return self.years * MONTHS_PER_YEAR


class Monthly(NamedTuple):
    """Dollars a GPU-month."""

    capital: Floats
    electricity: Floats
    colocation: Floats
    support: Floats

    @property
    def running(self) -> Floats:
        return self.electricity + self.colocation + self.support

    @property
    def usd_per_gpu_hour(self) -> Floats:
        return (self.capital + self.running) / HOURS_PER_MONTH


def discount(months: Floats, cost_of_capital: Floats) -> Floats:
    """Today's worth of a dollar that is paid later: (1 + i)^-months, i = cost of capital / 12.

    >>> round(float(discount(12.0, 0.12)), 4)
    0.8874
    """
    return np.asarray((1 + cost_of_capital / MONTHS_PER_YEAR) ** -months)


def annuity(months: Floats, cost_of_capital: Numbers, decline: Numbers = 0) -> Floats:
    """Today's worth of a dollar a month that falls by ``decline`` a year: a geometric series.
    With no decline it is (1 - (1 + i)^-months) / i.

    >>> round(float(annuity(12.0, 0.12)), 3), float(annuity(12.0, 0.0))
    (11.255, 12.0)
    """
    rate = cost_of_capital / MONTHS_PER_YEAR
    log_ratio = np.log1p(-decline) / MONTHS_PER_YEAR - np.log1p(rate)
    is_flat = log_ratio == 0
    series = np.expm1(months * log_ratio) / np.where(is_flat, 1, np.expm1(log_ratio))
    return np.asarray(np.where(is_flat, months, series) / (1 + rate))


def monthly_costs(own: Owning) -> Monthly:
    """The level payment that repays the capital, less its residual, and the running costs.

    >>> h200 = Owning(361_255 / 8, 10.93 / 8, 6, 0.1025, 0, 0.087, 1.35, 0.8, 150, 21.25)
    >>> round(float(monthly_costs(h200).usd_per_gpu_hour), 2)
    1.59
    """
    residual = own.residual_value * discount(own.months, own.cost_of_capital)
    return Monthly(
        own.capex_usd_per_gpu * (1 - residual) / annuity(own.months, own.cost_of_capital),
        own.kw_per_gpu * own.load_factor * own.pue * own.usd_per_kwh * HOURS_PER_MONTH,
        own.kw_per_gpu * own.colocation_usd_per_kw_month,
        own.support_usd_per_gpu_month,
    )


def level_rent(first_rent: Floats, decline: Floats, own: Owning) -> Floats:
    """The flat rent that is worth as much, over the life, as one that falls.

    >>> float(level_rent(4.0, 0.0, Owning(*[1.0] * 10)))
    4.0
    """
    falling = annuity(own.months, own.cost_of_capital, decline)
    return first_rent * (falling / annuity(own.months, own.cost_of_capital))


def payback_months(
    capex_usd: Floats,
    running_usd_per_month: Floats,
    rent_usd_per_month: Floats,
    decline: Floats,
    cost_of_capital: Numbers = 0,
) -> Floats:
    """When the rent that is saved, less the running costs, first adds up to the capital; infinite
    if it never does. With a flat rent and no interest: capital / (rent - running).

    >>> round(float(payback_months(1200.0, 20.0, 120.0, 0.0)), 6)
    12.0
    """

    def is_repaid(months: Floats) -> Bools:
        rent = rent_usd_per_month * annuity(months, cost_of_capital, decline)
        return rent - running_usd_per_month * annuity(months, cost_of_capital) >= capex_usd

    # The savings peak in the month in which the rent has fallen to the running costs.
    with np.errstate(divide="ignore", invalid="ignore"):
        years = np.log(rent_usd_per_month / running_usd_per_month) / np.abs(np.log1p(-decline))
    late = np.fmax(np.fmin(years * MONTHS_PER_YEAR + 1, _LONGEST_PAYBACK_MONTHS), 0)
    early, ever = np.zeros_like(late), is_repaid(late)
    for _ in range(_HALVINGS):
        middle = (early + late) / 2
        repaid = is_repaid(middle)
        early, late = np.where(repaid, early, middle), np.where(repaid, middle, late)
    return np.where(ever, late, np.where(np.isnan(rent_usd_per_month), np.nan, np.inf))


def facility_mw(gpus: Floats, kw_per_gpu: Floats, pue: Floats) -> Floats:
    """Provisioned power at the meter: gpus x kW x PUE / 1000.

    >>> facility_mw(1000, 2.0, 1.25)
    2.5
    """
    return gpus * kw_per_gpu * pue / KW_PER_MW
