"""For ``step-time``: each placement as a job in a shared fleet, with the default failure rates."""

import numpy as np

from rackcost.engine.calculator import FEW_SCENARIOS, Advice
from rackcost.engine.rows import Rows
from rackcost.network.placements import PACKED, Placement
from rackcost.planning.columns import OPTIONS, PREDICTED, Cost
from rackcost.planning.conditions import conditions_table, note_a_better_layout
from rackcost.planning.ledger import with_ledger
from rackcost.planning.placement import with_slice
from rackcost.planning.pricing import with_inputs
from rackcost.planning.segments import with_advice
from rackcost.training.columns import Advised, StepTime, Where
from rackcost.training.nodes import with_nodes_in_racks


def _with_ledger(rows: Rows) -> Rows:
    rows = with_inputs(rows.with_defaults(OPTIONS)).set({Cost.loss_source: PREDICTED})
    return with_ledger(with_slice(rows))


def _advise(rows: Rows) -> Rows:
    is_packed = rows[Placement.placement].isin(PACKED)
    if is_packed.all():
        return with_nodes_in_racks(rows.set(dict.fromkeys(Advised, np.nan)))
    placed = rows.trial().take(~is_packed).attempt(lambda some: with_advice(_with_ledger(some)))
    for column in Advised:
        values = np.full(rows.size, np.nan)
        values[placed.origin] = placed.get(column)
        rows[column] = values
    return with_nodes_in_racks(rows)


def _losing_most(rows: Rows) -> Rows:
    """The advised rows that conditions are for, with their ledgers."""
    placed = rows.take(~rows.blank(Advised.advised_slice))
    if placed.size > FEW_SCENARIOS:
        placed = placed.take(np.argmax(placed[StepTime.throughput_loss], keepdims=True))
    return _with_ledger(placed.trial()).with_origin(placed.origin) if placed.size else placed


def _remark(rows: Rows) -> None:
    placed = _losing_most(rows)
    placed.context = rows.context  # the trial is over: notes count
    note_a_better_layout(placed)


ADVICE = Advice((*Where, *Advised), _advise, (conditions_table(_losing_most),), remark=_remark)
