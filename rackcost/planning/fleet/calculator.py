"""``fleet``: what a fleet costs to own and to rent, and what it gets done."""

from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import with_system
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.planning.fleet.columns import ANSWERS, OPTIONS
from rackcost.planning.fleet.costs import with_costs
from rackcost.planning.fleet.rent import with_billed_share, with_rent
from rackcost.planning.fleet.sizing import with_ownership_inputs, with_size
from rackcost.planning.fleet.work import with_work

_MOST_SCENARIOS = 20_000


def _compute(rows: Rows) -> Rows:
    if rows.size > _MOST_SCENARIOS:
        raise InputError(f"fleet takes at most {_MOST_SCENARIOS:,} scenarios: shorten the lists")
    rows = with_rent(with_size(with_ownership_inputs(with_system(rows))))
    return with_costs(with_billed_share(with_work(rows)))


# Systems are sized and ranked together, so they must all be in the first block.
CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute, block_rows=_MOST_SCENARIOS + 1)
