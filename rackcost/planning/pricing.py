"""From a scenario's inputs to its ledger: what ``cost`` answers, and what every choice is given."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import FILLED_IN, fill_and_list, forget_filled
from rackcost.engine.hardware import with_price, with_system
from rackcost.engine.rows import Rows, join
from rackcost.planning.columns import OPTIONS, Cost, Job, LedgerTerms, Scheduling
from rackcost.planning.ledger import with_ledger
from rackcost.planning.placement import with_loss, with_slice
from rackcost.planning.requests import with_cluster
from rackcost.reliability.columns import Rates
from rackcost.reliability.rates import what_if_each
from rackcost.reliability.spares.capacity import with_spare_inputs
from rackcost.reliability.spares.columns import Spares, has_pool


def with_inputs(rows: Rows) -> Rows:
    """Resolve the system, the price, the failure rates and the cluster."""
    rows.note(
        "--elastic has no effect without --racks: in a shared fleet no job waits for a repair.",
        (rows[Scheduling.elastic] == 1) & rows.blank(Job.racks),
    )
    return with_cluster(with_spare_inputs(with_price(with_system(rows))))


def with_own_pool(rows: Rows) -> Rows:
    """After ``with_inputs``. Only an --availability that was given buys the job a pool of its own,
    so the default is listed in filled_in: a row that is fed back then costs the same."""
    availability = Spares.availability
    asked = forget_filled(rows, availability).given(availability)
    rows[availability] = np.where(asked, rows[availability], np.nan)
    rows[LedgerTerms.own_pool] = own = asked & has_pool(rows)
    rows.note(
        "Where the NVLink domain is one node, the job pays for spare nodes of its own, sized for "
        "--availability. Leave that out to pay a mean share of broken nodes, as racks do.",
        own,
    )
    return fill_and_list(rows, {availability: np.asarray(availability.default)})


def with_cost(rows: Rows) -> Rows:
    """After ``with_inputs``: the step, the slice and the ledger."""
    rows = with_ledger(with_slice(with_loss(rows)))
    for end in (Cost.placement_tax_low_usd_per_day, Cost.placement_tax_high_usd_per_day):
        rows[end] = rows.get(end) * rows[LedgerTerms.jobs]  # a predicted step's, for one job
    return rows


def inputs_of(answered: Rows) -> Rows:
    """Trial rows that ask the same again. What was worked out stays, but for the loss."""
    rows = answered.only([*OPTIONS, LedgerTerms.own_pool]).trial()
    rows = rows.without([Job.throughput_loss, Rates.unavailability])
    rows.set({FILLED_IN: "", Rates.node_mtbf_days: answered[Rates.mtbf_days]})
    return with_inputs(rows.with_defaults(o for o in OPTIONS if not o.required))


def reevaluate(rows: Rows, calculate: Callable[[Rows], Rows], changes: Mapping[Any, Any]) -> Rows:
    """Answered rows again, in order, with some inputs changed. One that cannot run is blank."""
    done = what_if_each(Calculator((), (), calculate), rows, changes)
    refused = np.setdiff1d(np.arange(rows.size), done.origin, assume_unique=True)
    return join([done, Rows(done.context, refused, {})]) if len(refused) else done
