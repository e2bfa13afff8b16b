"""``cost``: the day's ledger, whose seven parts add up to what is paid."""

import numpy as np

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.engine.calculator import Calculator
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import lowest_in_group
from rackcost.planning.columns import ANSWERS, OPTIONS, Job, Request
from rackcost.planning.placement import with_placement, with_slice
from rackcost.planning.pricing import with_cost, with_inputs, with_own_pool
from rackcost.planning.requests import in_order_on_idle_racks
from rackcost.training.columns import DEGREE_OPTIONS, GPUS, Search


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
    rows = with_own_pool(with_inputs(rows))
    has_model = (~rows.blank(MODEL) | ~rows.blank(ShapeFlags.layers)) & rows.blank(
        Job.placed_step_s
    )
    if (retuned := has_model & (rows[Search.retune] == 1)).any():
        _tune_to_idle_racks(rows, with_placement(rows.trial().take(retuned)))
    return with_cost(rows)


def _tune_to_idle_racks(rows: Rows, retuned: Rows) -> None:
    """Fill in the layouts that do best over the cuts, which step-time's own search knows not of."""
    from rackcost.planning.choices import with_best_layouts

    requests = retuned.take(in_order_on_idle_racks(retuned))
    if not requests.size:
        return
    requests.set({Request.job: requests.origin, Request.rivals: requests.origin})
    requests.set({Request.rounds_batch: 0.0, Request.for_speed: 0.0})
    found = requests.attempt(lambda some: with_best_layouts(with_slice(some)))
    if not found.size:
        return
    found = found.take(lowest_in_group(found.origin, found[Request.price]))
    place = np.minimum(np.searchsorted(found.origin, np.arange(rows.size)), found.size - 1)
    found, missing = found.take(place), found.origin[place] != np.arange(rows.size)
    rows.fill({Search.searched: found[Search.searched].where(missing, "")})
    rows.fill({option: np.where(missing, np.nan, found[option]) for option in DEGREE_OPTIONS})


CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute)
