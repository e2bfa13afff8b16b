"""``checkpoint``: the best interval, its goodput, and the dollars that failures take."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import Priced, with_price, with_system
from rackcost.engine.models import MODEL, with_model
from rackcost.engine.rows import Rows
from rackcost.formulas import checkpoints
from rackcost.formulas.dollars import usd_per_day
from rackcost.reliability.checkpoint.columns import (
    ANSWERS,
    GPUS,
    OPTIONS,
    Goodput,
    GoodputTerms,
    Losses,
    Saves,
)
from rackcost.reliability.checkpoint.goodput import shares_at, with_goodput
from rackcost.reliability.columns import Rates
from rackcost.reliability.rates import with_repairs


def _compute(rows: Rows) -> Rows:
    rows = rows.branch(rows.blank(MODEL), lambda unnamed: unnamed, with_model)
    rows.note(
        "--model gives the write time only together with --storage-gb-s.",
        ~rows.blank(MODEL) & rows.blank(Saves.storage_gb_s) & rows.blank(Saves.checkpoint_s),
    )
    rows = with_goodput(with_repairs(with_price(with_system(rows))))
    hot_spare = shares_at(rows, rows[GoodputTerms.used_interval_s], np.zeros(rows.size)).useful
    all_up = checkpoints.p_all_up(rows[GoodputTerms.job_nodes], rows[Rates.unavailability])
    job_usd = usd_per_day(rows[GPUS], rows[Priced.usd_per_gpu_hour])
    rows[GoodputTerms.hot_spare_goodput] = hot_spare
    rows[GoodputTerms.job_usd_per_day] = job_usd
    rows[Losses.best_goodput] = shares_at(
        rows, rows[Goodput.best_interval_s], rows[Saves.wait_s]
    ).useful
    rows[Losses.goodput_without_spares] = hot_spare * all_up
    rows[Losses.lost_usd_per_day] = job_usd * (1 - rows[Goodput.goodput])
    return rows


CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute)
