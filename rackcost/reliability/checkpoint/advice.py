"""What ``checkpoint`` concludes: the worth of the best interval, and of a quick recovery."""

import numpy as np

from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import SECONDS_PER_DAY, SECONDS_PER_HOUR
from rackcost.reliability.cases import is_short, one_row_a_case
from rackcost.reliability.checkpoint.columns import (
    OPTIONS,
    Advised,
    Goodput,
    GoodputTerms,
    Losses,
    Recovery,
    Saves,
)
from rackcost.reliability.checkpoint.goodput import shares_at
from rackcost.reliability.columns import Rates

_EXAMPLE_WAIT_S = SECONDS_PER_HOUR  # for the comparison, when no wait is given


def _advise(rows: Rows) -> Rows:
    gain = np.maximum(rows[Losses.best_goodput] - rows[Goodput.goodput], 0)
    return rows.set(
        {Advised.best_interval_saves_usd_per_day: rows[GoodputTerms.job_usd_per_day] * gain}
    )


def _recovery(rows: Rows) -> Rows:
    cases = one_row_a_case(rows, OPTIONS)
    slice_wait_s = np.where(cases[Saves.wait_s] > 0, cases[Saves.wait_s], _EXAMPLE_WAIT_S)
    ways = (
        ("nothing", 0, cases[GoodputTerms.hot_spare_goodput]),
        (
            "slice",
            slice_wait_s,
            shares_at(cases, cases[GoodputTerms.used_interval_s], slice_wait_s).useful,
        ),
        (
            "repair",
            cases[Rates.repair_days] * SECONDS_PER_DAY,
            cases[Losses.goodput_without_spares],
        ),
    )
    columns = (Recovery.waits_for, Recovery.wait_s, Recovery.goodput)
    table = join([cases.copy().set(dict(zip(columns, way, strict=True))) for way in ways])
    table[Recovery.lost_usd_per_day] = table[GoodputTerms.job_usd_per_day] * (
        1 - table[Recovery.goodput]
    )
    return table


_RECOVERY = SecondTable(
    "recovery",
    "Goodput with a hot spare, a wait for a slice, and no spares.",
    Recovery,
    _recovery,
    is_short,
)
ADVICE = Advice(tuple(Advised), _advise, (_RECOVERY,))
