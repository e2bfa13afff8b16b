"""What advice minimises: all that is paid, less backfill, for the work that is kept."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import Floats
from rackcost.planning.columns import Cost, Job, LedgerTerms
from rackcost.reliability.checkpoint.columns import Goodput
from rackcost.reliability.rates import what_if_each
from rackcost.reliability.spares.columns import Spares
from rackcost.training.columns import GPUS


def net_paid_gpus(rows: Rows) -> Floats:
    """The job with the idle and broken GPUs beside it, less what backfill wins back."""
    gpus, held = rows[GPUS], rows[LedgerTerms.held_gpus]
    idle = held * (1 + rows[LedgerTerms.idle_per_held]) - gpus
    return gpus + idle * (1 - rows[Spares.backfill]) + held * rows[LedgerTerms.down_per_held]


def paid_per_useful_gpu(rows: Rows) -> Floats:
    """Net GPUs for each one whose work is kept, at the packed speed."""
    kept = (1 - rows[Job.throughput_loss]) * rows[Goodput.goodput] * rows[Cost.running_share]
    return net_paid_gpus(rows) / (rows[GPUS] * kept)


def reevaluate(rows: Rows, calculate: Callable[[Rows], Rows], changes: Mapping[Any, Any]) -> Rows:
    """Answered rows again, in order, with some inputs changed. One that cannot run is blank."""
    done = what_if_each(Calculator((), (), calculate), rows, changes)
    refused = np.setdiff1d(np.arange(rows.size), done.origin, assume_unique=True)
    return join([done, Rows(done.context, refused, {})]) if len(refused) else done
