"""What follows from ``fleet``'s answers: the verdicts, the cash flow and the sensitivities."""

from rackcost.engine.calculator import Advice, SecondTable
from rackcost.planning.fleet.cash_flow import cash_flow
from rackcost.planning.fleet.columns import CashFlow, Sensitivity, Verdict
from rackcost.planning.fleet.sensitivity import sensitivity
from rackcost.planning.fleet.verdicts import with_verdicts

ADVICE = Advice(
    tuple(Verdict),
    with_verdicts,
    tables=(
        SecondTable("cash-flow", "Owned and rented, year by year.", CashFlow, cash_flow),
        SecondTable(
            "sensitivity",
            "The value of each input that reverses the advice.",
            Sensitivity,
            sensitivity,
        ),
    ),
    compares=lambda rows: True,
)
