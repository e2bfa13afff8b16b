"""The throughput that a placement loses, and the slice that it takes."""

import numpy as np

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import or_else
from rackcost.formulas.dollars import throughput_loss
from rackcost.inputs.labels import Labels
from rackcost.network.placements import PACKED, Placement, check_placement, domain_nodes
from rackcost.planning.columns import MEASURED, NONE, PREDICTED, STATED, Cost, Job, LedgerTerms
from rackcost.planning.racks import job_nodes
from rackcost.planning.requests import slice_without_a_model, with_idle_racks
from rackcost.reliability.spares.columns import has_pool
from rackcost.training.calculator import CALCULATOR as STEP_TIME
from rackcost.training.columns import PACKED_STEP_S, StepTime
from rackcost.training.measured_step import refuse_unpriced_steps_over_peak
from rackcost.training.traffic import describes_traffic

_ROUNDING = 0.001  # lets a loss that is written as 12.6% agree with 0.12579


def with_loss(rows: Rows) -> Rows:
    """Set throughput_loss and loss_source. Two measured steps win over a prediction."""
    rows = forget_filled(rows, Job.throughput_loss, Job.slice)
    described = ~rows.blank(MODEL) | ~rows.blank(ShapeFlags.layers) | describes_traffic(rows)
    rows[LedgerTerms.stated_loss] = rows[Job.throughput_loss]
    rows = rows.branch(described & rows.blank(Job.placed_step_s), _predicted, _as_given)
    rows = _without_an_earlier_prediction(rows)
    rows = rows.refuse(
        np.abs(rows[LedgerTerms.stated_loss] - rows[LedgerTerms.found_loss]) > _ROUNDING,
        "--throughput-loss is {stated_loss}, but the {loss_source} steps, {packed_step_time_s} s "
        "packed and {step_time_s} s placed, give {found_loss:.4g}: leave one or the other out",
    )
    # A stated loss that agrees gives way to the exact one, so that every command has one tax.
    stands = rows[Cost.loss_source].isin(STATED)
    rows[Job.throughput_loss] = np.where(stands, rows[LedgerTerms.stated_loss], np.nan)
    loss = np.minimum(rows[LedgerTerms.found_loss], Job.throughput_loss.high)
    return fill_and_list(rows, {Job.throughput_loss: loss})


def _without_an_earlier_prediction(rows: Rows) -> Rows:
    """In step-time's output the loss is an answer, which another release or input may change."""
    context, stated = rows.context, rows[LedgerTerms.stated_loss]
    if StepTime.packed_step_time_s.name not in context.passed or (
        Job.throughput_loss.name in context.typed
    ):
        return rows
    predicted = rows[Cost.loss_source].isin(PREDICTED)
    rows.note(
        "The sheet's throughput_loss is an earlier answer of step-time, so it was predicted again.",
        predicted & (np.abs(stated - rows[LedgerTerms.found_loss]) > _ROUNDING),
    )
    return rows.set({LedgerTerms.stated_loss: np.where(predicted, np.nan, stated)})


def with_slice(rows: Rows) -> Rows:
    """Fill a blank slice: the one that the placement stands for, or else the recommended one."""
    rows[LedgerTerms.packed_slice] = 1
    rows = rows.branch(has_pool(rows), lambda pools: pools, _with_packed_slice)
    asked, nodes = rows[Placement.placement].numbers(_asked_nodes), job_nodes(rows)
    rows.note(
        "--slice is smaller than the nodes that --placement puts in a rack, so the ledger counts "
        "too few idle spares: leave --slice out.",
        rows[Job.slice] < np.minimum(asked, nodes),
    )
    matching = or_else(asked, rows[LedgerTerms.packed_slice])
    return fill_and_list(rows, {Job.slice: np.minimum(matching, nodes)})


def _asked_nodes(placement: str) -> float | None:
    """A job that asks for no segment takes any healthy node, and so strands none."""
    if placement in (PACKED, ""):
        return None
    counts = domain_nodes(placement)
    return counts[0] if len(counts) == 1 else 1


def _with_packed_slice(rows: Rows) -> Rows:
    fullest, nodes = rows.get(StepTime.packed_nodes_per_domain), job_nodes(rows)
    usual = ~(nodes % fullest == 0) & rows[Placement.placement].isin(PACKED, "")
    sizes = np.array(fullest)
    if usual.any():
        sizes[usual] = slice_without_a_model(rows.take(usual))
    return rows.set({LedgerTerms.packed_slice: sizes})


def with_placement(rows: Rows) -> Rows:
    """A slice that is given alone is a request for it."""
    follows = ~rows.given(Placement.placement) & ~has_pool(rows) & (rows[Job.racks] != 1)
    if (follows := follows & (rows[Job.slice] <= rows[Hardware.nodes_per_domain])).any():
        segments = rows.sentences("{slice}")
        rows[Placement.placement] = rows[Placement.placement].where(follows, segments)
    return rows


def _predicted(rows: Rows) -> Rows:
    rows = check_placement(with_placement(rows))
    rows = STEP_TIME.evaluate(with_idle_racks(rows))
    rows[LedgerTerms.found_loss] = rows[StepTime.throughput_loss]
    return rows.set({Cost.loss_source: PREDICTED})


def _as_given(rows: Rows) -> Rows:
    rows = check_placement(rows)
    rows = rows.refuse(
        rows.blank(PACKED_STEP_S) != rows.blank(Job.placed_step_s),
        "one step time gives no loss: give both --packed-step-s and --placed-step-s, or the "
        "packed one with --model or the step's traffic (--all-reduce-bytes and the like)",
    )
    rows = rows.refuse(
        rows[Job.placed_step_s] < rows[PACKED_STEP_S],
        "--placed-step-s {placed_step_s} is faster than --packed-step-s {packed_step_s}, but "
        "nothing beats packed: swap the two",
    )
    is_segment = rows[Placement.placement].numbers(str.isdigit) == 1
    unknown = rows.blank(Job.placed_step_s) & rows.blank(LedgerTerms.stated_loss)
    rows = rows.refuse(
        unknown & ~rows[Placement.placement].isin(PACKED) & ~is_segment,
        "--placement {placement} cannot be priced without a workload: give --model, or "
        "--packed-step-s and --placed-step-s, or --throughput-loss",
    )
    rows = refuse_unpriced_steps_over_peak(rows)
    _drop_unused_defaults(rows)
    rows[StepTime.packed_step_time_s] = packed_s = rows[PACKED_STEP_S]
    rows[Cost.step_time_s] = placed_s = rows[Job.placed_step_s]
    measured, stated = throughput_loss(packed_s, placed_s), rows[LedgerTerms.stated_loss]
    source = np.select([~np.isnan(measured), ~np.isnan(stated)], [0, 1], 2)
    rows[LedgerTerms.found_loss] = or_else(measured, stated, 0.0)
    return rows.set({Cost.loss_source: Labels(source, (MEASURED, STATED, NONE))})


def _drop_unused_defaults(rows: Rows) -> None:
    """No step is predicted, so the output must not name a stack or a placement that nobody gave."""
    for option in STEP_TIME.options:
        if option.default is not None and option not in Hardware:
            old, unused = rows[option], ~rows.given(option)
            rows[option] = (
                np.where(unused, np.nan, old) if option.is_numeric else old.where(unused, "")
            )
