"""``cost``: the day's ledger, whose seven parts add up to what is paid."""

from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import with_price, with_system
from rackcost.engine.rows import Rows
from rackcost.planning.columns import ANSWERS, OPTIONS, Cost, Job, LedgerTerms
from rackcost.planning.ledger import with_ledger
from rackcost.planning.placement import with_loss, with_slice
from rackcost.reliability.spares.calculator import with_spare_inputs
from rackcost.training.columns import GPUS


def _compute(rows: Rows) -> Rows:
    rows = rows.refuse(
        rows[Job.fleet_gpus] < rows[GPUS],
        "--fleet-gpus {fleet_gpus} is fewer than one job's --gpus {gpus}: give at least that",
    )
    rows = rows.refuse(
        ~rows.blank(Job.fleet_gpus) & ~rows.blank(Job.racks),
        "--racks gives one job the whole cluster, and --fleet-gpus fills one with such jobs: "
        "keep one of the two",
    )
    rows = with_loss(with_price(with_system(rows)))
    rows = with_ledger(with_slice(with_spare_inputs(rows)))
    for end in (Cost.placement_tax_low_usd_per_day, Cost.placement_tax_high_usd_per_day):
        rows[end] = rows.get(end) * rows[LedgerTerms.jobs]  # a predicted step's, for one job
    return rows


CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute)
