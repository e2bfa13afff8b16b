"""The published worked examples, and the closed forms against a month-by-month ledger."""

import numpy as np
import pytest

from rackcost.formulas.ownership import Owning, level_rent, monthly_costs, payback_months

USUAL = {
    "years": 6,
    "cost_of_capital": 0.1025,
    "residual_value": 0,
    "usd_per_kwh": 0.087,
    "pue": 1.35,
    "load_factor": 0.8,
    "colocation_usd_per_kw_month": 150,
    "support_usd_per_gpu_month": 21.25,
}


def owning(gpus, capex_usd, kw, **changes):
    return Owning(capex_usd / gpus, kw / gpus, **USUAL | changes)


@pytest.mark.parametrize(("years", "usd"), [(6, 1.59), (5, 1.76), (4, 2.01), (3, 2.44)])
def test_semianalysis_h200(years, usd):
    monthly = monthly_costs(owning(8, 361_255, 10.93, years=years))
    assert monthly.usd_per_gpu_hour == pytest.approx(usd, abs=0.005)
    assert monthly.running * 8 == pytest.approx(2559.20, abs=0.01)
    assert years < 6 or monthly.capital * 8 == pytest.approx(6738.18, abs=0.01)


def test_semianalysis_b300_in_its_own_building():
    building = monthly_costs(owning(1, 382_000, 0, years=15)).capital
    assert building == pytest.approx(4164, abs=0.5)
    own = owning(16, 986_158, 30.5, years=5, colocation_usd_per_kw_month=building / 30.5)
    monthly = monthly_costs(own)
    assert np.array(monthly) * 16 == pytest.approx([21_074, 2092, 4164, 340], abs=0.6)
    assert monthly.usd_per_gpu_hour == pytest.approx(2.37, abs=0.005)


@pytest.mark.parametrize(
    ("price", "power_usd_per_hour", "usd"),
    [(250_141.80, 0.87, 1.51), (277_897.75, 2.91, 1.89), (461_567.50, 4.20, 2.89)],
)
def test_lenovo(price, power_usd_per_hour, usd):
    own = Owning(price / 8, 1 / 8, 5, 0, 0, power_usd_per_hour, 1, 1, 2.08 * 730, price / 800)
    assert monthly_costs(own).usd_per_gpu_hour == pytest.approx(usd, abs=0.005)


def test_lenovo_payback():
    hours = payback_months(250_141.80, 6.37 * 730, 98.32 * 730, 0.0) * 730
    assert hours == pytest.approx(2720, abs=0.5)


def test_the_payment_leaves_a_debt_of_the_residual_value():
    payment = monthly_costs(owning(1, 50_000, 1, years=4, residual_value=0.3)).capital
    debt = 50_000
    for _ in range(48):
        debt = debt * (1 + 0.1025 / 12) - payment
    assert debt == pytest.approx(15_000)


@pytest.mark.parametrize("decline", [0, 0.1, 0.3, 0.6])
@pytest.mark.parametrize("rate", [0, 0.1025])
def test_a_falling_rent_month_by_month(decline, rate):
    month = np.arange(1, 1201)
    rent, worth = 3000 * (1 - decline) ** ((month - 1) / 12), (1 + rate / 12) ** -month
    level = level_rent(3000, decline, owning(1, 1, 1, cost_of_capital=rate))
    assert level == pytest.approx((rent * worth)[:72].sum() / worth[:72].sum())
    repaid = month[np.cumsum((rent - 400) * worth) >= 50_000]
    months = payback_months(50_000, 400, 3000, decline, rate)
    assert np.ceil(months) == (repaid[0] if len(repaid) else np.inf)
