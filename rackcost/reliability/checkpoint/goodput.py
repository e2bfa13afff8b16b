"""A job's saves, and the shares of its time: for ``checkpoint``, ``cost`` and ``plan``."""

import numpy as np

from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import shape_of, with_model
from rackcost.engine.rows import Rows
from rackcost.formulas import checkpoints, transformer
from rackcost.formulas.arrays import SECONDS_PER_DAY, Floats
from rackcost.formulas.checkpoints import TimeShares
from rackcost.inputs.columns import Column
from rackcost.reliability.checkpoint.columns import GPUS, Goodput, GoodputTerms, Losses, Saves
from rackcost.reliability.rates import interruption_days, rack_faults_per_day

_DEFAULT_WRITE_S = 60.0
_ROUNDING = 0.025  # between a write time that is given and one that is worked out


def with_goodput(rows: Rows, rack_nodes: Column[Floats] = Hardware.nodes_per_domain) -> Rows:
    """After ``with_repairs``: the interval and the shares of the job's time.

    The column ``rack_nodes`` has the nodes that the job uses in a rack, for whole-rack faults.
    """
    rows = _with_save_times(rows)
    nodes = np.ceil(rows[GPUS] / rows[Hardware.gpus_per_node])
    racks = np.ceil(nodes / rows[rack_nodes])
    mtbf_s = SECONDS_PER_DAY / (nodes / interruption_days(rows) + racks * rack_faults_per_day(rows))
    # A save cannot start before the last one is written.
    best = np.maximum(
        checkpoints.best_interval_s(rows[GoodputTerms.stall_s], mtbf_s), rows[GoodputTerms.lag_s]
    )
    interval = np.where(rows.blank(Saves.interval_s), best, rows[Saves.interval_s])
    rows[GoodputTerms.job_nodes] = nodes
    rows[GoodputTerms.job_racks] = racks
    rows[Goodput.job_mtbf_s] = mtbf_s
    shares = shares_at(rows, interval, rows[Saves.wait_s])
    rows[Goodput.best_interval_s] = best
    rows[GoodputTerms.used_interval_s] = interval
    rows[GoodputTerms.young_interval_s] = checkpoints.young_interval_s(
        rows[GoodputTerms.stall_s], mtbf_s
    )
    rows[Goodput.goodput] = shares.useful
    rows[Losses.checkpoint_share] = shares.checkpoint
    rows[Losses.rework_share] = shares.rework
    rows[Losses.restart_share] = shares.restart
    return rows


def shares_at(rows: Rows, interval_s: Floats, wait_s: Floats) -> TimeShares:
    """After ``with_goodput``: the same job with another interval or wait."""
    stall_s, lag_s, restart_s = (
        rows[GoodputTerms.stall_s],
        rows[GoodputTerms.lag_s],
        rows[Saves.restart_s],
    )
    return checkpoints.time_shares(
        interval_s, stall_s, lag_s, restart_s, wait_s, rows[Goodput.job_mtbf_s]
    )


def _with_save_times(rows: Rows) -> Rows:
    """Set checkpoint_s, and its two parts: stall_s stops the job, and lag_s runs behind it."""
    rows = forget_filled(rows, Saves.checkpoint_s)
    rows = rows.branch(rows.blank(Saves.storage_gb_s), _with_usual_write, _with_state_write)
    rows = rows.refuse(
        rows[Saves.async_stall_s] > rows[Saves.checkpoint_s],
        "--async-stall-s {async_stall_s} is longer than the whole write, --checkpoint-s "
        "{checkpoint_s}: give the part of it that stops training",
    )
    stall_s = np.fmin(rows[Saves.async_stall_s], rows[Saves.checkpoint_s])
    rows[GoodputTerms.stall_s] = stall_s
    rows[GoodputTerms.lag_s] = rows[Saves.checkpoint_s] - stall_s
    return rows.refuse(
        rows[Saves.interval_s] < rows[GoodputTerms.lag_s],
        "--interval-s {interval_s} starts a save before the last one is written: "
        "give at least {lag_s}",
    )


def _with_usual_write(rows: Rows) -> Rows:
    return fill_and_list(rows, {Saves.checkpoint_s: _DEFAULT_WRITE_S})


def _with_state_write(rows: Rows) -> Rows:
    rows = with_model(rows)
    params = transformer.total_params(shape_of(rows))
    write_s = checkpoints.write_s(params, rows[Saves.storage_gb_s])
    rows[GoodputTerms.state_params] = params
    rows[GoodputTerms.state_write_s] = write_s
    write_s = np.clip(write_s, Saves.checkpoint_s.low, Saves.checkpoint_s.high)
    rows = fill_and_list(rows, {Saves.checkpoint_s: write_s})
    return rows.refuse(
        np.abs(rows[Saves.checkpoint_s] - write_s) > _ROUNDING * write_s,
        "the model's state takes {state_write_s} s at --storage-gb-s {storage_gb_s}, but "
        "--checkpoint-s is {checkpoint_s}: keep one",
    )
