"""The seven parts of what is paid, once the loss and the slice are known."""

import numpy as np

from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import Rows
from rackcost.formulas import dollars, ledger
from rackcost.formulas.ledger import Ledger
from rackcost.inputs.labels import Labels
from rackcost.network.placements import SCATTERED, Placement
from rackcost.planning.columns import PARTS, Breakdown, Cost, Job, LedgerTerms
from rackcost.planning.racks import time_shares, with_gpus_beside, with_running_share
from rackcost.reliability.checkpoint.goodput import with_goodput
from rackcost.reliability.spares.columns import Spares
from rackcost.training.columns import GPUS


def with_shares(rows: Rows) -> Rows:
    """What is paid for beside the job, and how much of its time is kept: all but its speed."""
    rows = with_gpus_beside(rows)
    per_rack, scattered = rows[Hardware.nodes_per_domain], rows[Placement.placement].isin(SCATTERED)
    rows[LedgerTerms.job_rack_nodes] = np.where(scattered, 1, per_rack - per_rack % rows[Job.slice])
    return with_running_share(with_goodput(rows, LedgerTerms.job_rack_nodes))


def with_ledger(rows: Rows) -> Rows:
    rows = with_shares(rows)
    parts = ledger.split_gpus(
        rows[GPUS],
        rows[Job.throughput_loss],
        ledger.with_waits(time_shares(rows), rows[Cost.running_share]),
        rows[LedgerTerms.held_gpus],
        rows[LedgerTerms.idle_per_held],
        rows[LedgerTerms.down_per_held],
    )
    return _with_dollars(rows, parts)


def _with_dollars(rows: Rows, parts: Ledger) -> Rows:
    price, backfill = rows[Priced.usd_per_gpu_hour], rows[Spares.backfill]
    rows[LedgerTerms.paid_gpus] = paid = np.sum(parts, axis=0)
    rows[LedgerTerms.billed_gpus] = billed = np.fmax(rows[GPUS], rows[Job.fleet_gpus])
    rows[LedgerTerms.jobs] = jobs = billed / rows[GPUS]
    rows[Cost.job_usd_per_day] = job_usd = dollars.usd_per_day(billed, price)
    loss = rows[Job.throughput_loss]
    usd = Ledger(*(dollars.usd_per_day(gpus * jobs, price) for gpus in parts))
    usd = usd._replace(placement_tax=job_usd * loss)  # to the digit as in step-time
    for part, gpus, usd_per_day in zip(PARTS.values(), parts, usd, strict=True):
        rows.set({part.usd_per_day: usd_per_day, part.fraction: gpus / paid})
    rows[Cost.total_usd_per_day] = job_usd + usd.idle + usd.down
    rows[Cost.backfill_usd_per_day] = usd.idle * backfill
    rows[Cost.catch_up_usd_per_day] = job_usd * dollars.catch_up_share(loss)
    rows[Breakdown.backfill_fraction_paid] = parts.idle / paid * backfill
    rows[Breakdown.failures_usd_per_day] = usd.checkpoint + usd.rework + usd.restart
    avoidable = parts._replace(idle=parts.idle * (1 - backfill))[1:]
    rows[Cost.largest_avoidable] = Labels(np.argmax(avoidable, axis=0), Ledger._fields[1:])
    return rows
