"""For ``cost``: the throughput that a placement loses, and the slice that it takes."""

import numpy as np

from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import or_else
from rackcost.formulas.dollars import throughput_loss
from rackcost.inputs.labels import Labels
from rackcost.network.placements import PACKED, check_placement, domain_nodes
from rackcost.reliability.spares import racks as spares_racks
from rackcost.reliability.spares.columns import has_pool
from rackcost.training import calculator as step_time

PREDICTED, MEASURED, STATED, NONE = "predicted", "measured", "stated", "none"
MOST_LOSS = 0.999999

_ROUNDING = 0.001  # lets a loss that is written as 12.6% agree with 0.12579


def with_loss(rows: Rows) -> Rows:
    """Set throughput_loss and loss_source. Two measured steps win over a prediction."""
    rows = forget_filled(rows, "throughput_loss", "slice")
    described = ~rows.blank("model") | ~rows.blank("layers") | step_time.describes_traffic(rows)
    rows.set(stated_loss=rows["throughput_loss"])
    rows = rows.branch(described & rows.blank("placed_step_s"), _predicted, _as_given)
    rows = rows.refuse(
        np.abs(rows["stated_loss"] - rows["found_loss"]) > _ROUNDING,
        "--throughput-loss is {stated_loss}, but the {loss_source} steps, {packed_step_time_s} s "
        "packed and {step_time_s} s placed, give {found_loss:.4g}: leave one or the other out",
    )
    # A stated loss that agrees gives way to the exact one, so that every command has one tax.
    agrees = ~rows.blank("stated_loss") & ~rows.labels("loss_source").isin(STATED)
    rows.set(throughput_loss=np.where(agrees, np.nan, rows["stated_loss"]))
    return fill_and_list(rows, throughput_loss=np.minimum(rows["found_loss"], MOST_LOSS))


def with_slice(rows: Rows) -> Rows:
    """Fill a blank slice: the one that the placement stands for, or else the recommended one."""
    nodes = np.ceil(rows["gpus"] / rows["gpus_per_node"])
    rows = rows.set(job_nodes=nodes).branch(has_pool(rows), _one_node, _with_packed_slice)
    asked = rows.labels("placement").numbers(_asked_nodes)
    rows.note(
        "--slice is smaller than the nodes that --placement puts in a rack, so the ledger counts "
        "too few idle spares: leave --slice out.",
        rows["slice"] < np.minimum(asked, rows["job_nodes"]),
    )
    matching = or_else(asked, rows["packed_slice"])
    return fill_and_list(rows, slice=np.minimum(matching, rows["job_nodes"]))


def _asked_nodes(placement: str) -> float | None:
    """A job that asks for no segment takes any healthy node, and so strands none."""
    if placement in (PACKED, ""):
        return None
    counts = domain_nodes(placement)
    return counts[0] if len(counts) == 1 else 1


def _one_node(rows: Rows) -> Rows:
    return rows.set(packed_slice=1)


def _with_packed_slice(rows: Rows) -> Rows:
    fullest, nodes = rows["packed_nodes_per_domain"], rows["job_nodes"]
    recommended = np.minimum(spares_racks.recommended_slice(rows), nodes)
    return rows.set(packed_slice=np.where(nodes % fullest == 0, fullest, recommended))


def _predicted(rows: Rows) -> Rows:
    follows_slice = ~rows.given("placement") & (rows["slice"] <= rows["nodes_per_domain"])
    follows_slice &= ~has_pool(rows)
    if follows_slice.any():
        segments = rows.sentences("{slice}")
        rows.set(placement=rows.labels("placement").where(follows_slice, segments))
    rows = step_time.CALCULATOR.evaluate(rows)
    job_usd = rows["job_usd_per_day"]
    return rows.set(
        found_loss=rows["throughput_loss"],
        low_loss=rows["placement_tax_low_usd_per_day"] / job_usd,
        high_loss=rows["placement_tax_high_usd_per_day"] / job_usd,
        loss_source=PREDICTED,
    )


def _as_given(rows: Rows) -> Rows:
    rows = check_placement(rows)
    rows = rows.refuse(
        rows.blank("packed_step_s") != rows.blank("placed_step_s"),
        "one step time gives no loss: give both --packed-step-s and --placed-step-s, or the "
        "packed one with --model or the step's traffic (--all-reduce-bytes and the like)",
    )
    rows = rows.refuse(
        rows["placed_step_s"] < rows["packed_step_s"],
        "--placed-step-s {placed_step_s} is faster than --packed-step-s {packed_step_s}, but "
        "nothing beats packed: swap the two",
    )
    rows = rows.refuse(
        rows.blank("placed_step_s")
        & rows.blank("stated_loss")
        & ~rows.labels("placement").isin(PACKED),
        "--placement {placement} cannot be priced without a workload: give --model, or "
        "--packed-step-s and --placed-step-s, or --throughput-loss",
    )
    _drop_unused_defaults(rows)
    measured = throughput_loss(rows["packed_step_s"], rows["placed_step_s"])
    source = np.select([~np.isnan(measured), ~rows.blank("stated_loss")], [0, 1], 2)
    return rows.set(
        found_loss=np.choose(source, [measured, rows["stated_loss"], 0.0]),
        loss_source=Labels(source, (MEASURED, STATED, NONE)),
        step_time_s=rows["placed_step_s"],
        packed_step_time_s=rows["packed_step_s"],
    )


def _drop_unused_defaults(rows: Rows) -> None:
    """No step is predicted, so the output must not name a stack or a placement that nobody gave."""
    for option in step_time.CALCULATOR.options:
        if option.default is not None and option not in (Hardware.system, Hardware.price):
            name, unused = option.name, ~rows.given(option.name)
            if option.is_numeric:
                rows.set(**{name: np.where(unused, np.nan, rows[name])})
            else:
                rows.set(**{name: rows.labels(name).where(unused, "")})
