"""``checkpoint``: the best interval, its goodput, and the dollars that failures take."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import (
    MOST_GPUS,
    Hardware,
    Priced,
    with_price,
    with_system,
)
from rackcost.engine.models import MODEL_OPTIONS, shape_of, with_model
from rackcost.engine.rows import Rows
from rackcost.formulas import checkpoints, transformer
from rackcost.formulas.arrays import SECONDS_PER_DAY, Floats
from rackcost.formulas.checkpoints import TimeShares
from rackcost.formulas.dollars import usd_per_day
from rackcost.inputs.columns import Column
from rackcost.inputs.options import Option
from rackcost.reliability.rates import (
    MTBF_COLUMN,
    RACK_MTBF,
    REPAIR_OPTIONS,
    rack_faults_per_day,
    with_repairs,
)

_DEFAULT_WRITE_S = 60.0
_SHORTEST_S, _LONGEST_S = 0.001, 1e9
_ROUNDING = 0.025  # between a write time that is given and one that is worked out

CHECKPOINT_S = Option(
    "seconds",
    "Time to write one checkpoint.",
    name="checkpoint_s",
    low=_SHORTEST_S,
    high=_LONGEST_S,
    why_default="from the model's state if --storage-gb-s is given; else 60 s, between one "
    "provider's 17 s for an asynchronous save and 129 s for a synchronous one",
)
CHECKPOINT_OPTIONS = (
    CHECKPOINT_S,
    Option(
        "gb_s",
        "The whole job's write rate to storage: with --model, it gives the write time.",
        name="storage_gb_s",
        low=0.001,
        high=1e6,
    ),
    Option(
        "seconds",
        "Makes saves asynchronous: training stops for this long, and the write goes on behind it.",
        name="async_stall_s",
        low=_SHORTEST_S,
        high=_LONGEST_S,
    ),
    Option(
        "seconds",
        "Time from a failure until training runs again, with a healthy node at hand.",
        name="restart_s",
        default=600.0,
        high=_LONGEST_S,
        why_default="Meta reports 5 to 20 minutes",
    ),
    Option(
        "seconds",
        "Mean wait for a free node or slice after each failure, before the restart.",
        name="wait_s",
        default=0.0,
        high=_LONGEST_S,
        why_default="a hot spare is ready",
    ),
    Option(
        "seconds",
        "Training time between checkpoints. The best if left out.",
        name="interval_s",
        low=_SHORTEST_S,
        high=_LONGEST_S,
    ),
)
GOODPUT_COLUMNS = (
    Column("number", "Mean time between the job's failures.", name="job_mtbf_s"),
    Column("number", "The training time between saves that loses least.", name="best_interval_s"),
    Column(
        "share", "Share of the time that is kept work, at interval_s or the best.", name="goodput"
    ),
)

_GPUS = Option("count", "The GPUs of one job.", name="gpus", low=1, high=MOST_GPUS, required=True)
_ANSWERS = (
    *GOODPUT_COLUMNS,
    Column("share", "Goodput at the best interval.", name="best_goodput"),
    Column("share", "Goodput if the job waits for every repair.", name="goodput_without_spares"),
    Column("share", "Share of the time spent on saves that were kept.", name="checkpoint_share"),
    Column("share", "Share of the time lost since the last whole save.", name="rework_share"),
    Column("share", "Share of the time spent waiting and restarting.", name="restart_share"),
    Column("usd", "The job's cost times 1 - goodput.", name="lost_usd_per_day"),
    MTBF_COLUMN,
    *Priced,
)


def with_goodput(rows: Rows, rack_nodes: str = "nodes_per_domain") -> Rows:
    """After ``with_repairs``: the interval and the shares of the job's time.

    The column ``rack_nodes`` has the nodes that the job uses in a rack, for whole-rack faults.
    """
    rows = _with_save_times(rows)
    nodes = np.ceil(rows["gpus"] / rows["gpus_per_node"])
    racks = np.ceil(nodes / rows[rack_nodes])
    mtbf_s = SECONDS_PER_DAY / (nodes / rows["mtbf_days"] + racks * rack_faults_per_day(rows))
    # A save cannot start before the last one is written.
    best = np.maximum(checkpoints.best_interval_s(rows["stall_s"], mtbf_s), rows["lag_s"])
    interval = np.where(rows.blank("interval_s"), best, rows["interval_s"])
    rows.set(job_nodes=nodes, job_racks=racks, job_mtbf_s=mtbf_s)
    shares = shares_at(rows, interval, rows["wait_s"])
    return rows.set(
        best_interval_s=best,
        used_interval_s=interval,
        goodput=shares.useful,
        checkpoint_share=shares.checkpoint,
        rework_share=shares.rework,
        restart_share=shares.restart,
    )


def shares_at(rows: Rows, interval_s: Floats, wait_s: Floats) -> TimeShares:
    """After ``with_goodput``: the same job with another interval or wait."""
    stall_s, lag_s, restart_s = rows["stall_s"], rows["lag_s"], rows["restart_s"]
    return checkpoints.time_shares(
        interval_s, stall_s, lag_s, restart_s, wait_s, rows["job_mtbf_s"]
    )


def _with_save_times(rows: Rows) -> Rows:
    """Set checkpoint_s, and its two parts: stall_s stops the job, and lag_s runs behind it."""
    rows = forget_filled(rows, CHECKPOINT_S.name)
    rows = rows.branch(rows.blank("storage_gb_s"), _with_usual_write, _with_state_write)
    rows = rows.refuse(
        rows["async_stall_s"] > rows["checkpoint_s"],
        "--async-stall-s {async_stall_s} is longer than the whole write, --checkpoint-s "
        "{checkpoint_s}: give the part of it that stops training",
    )
    stall_s = np.fmin(rows["async_stall_s"], rows["checkpoint_s"])
    rows.set(stall_s=stall_s, lag_s=rows["checkpoint_s"] - stall_s)
    return rows.refuse(
        rows["interval_s"] < rows["lag_s"],
        "--interval-s {interval_s} starts a save before the last one is written: "
        "give at least {lag_s}",
    )


def _with_usual_write(rows: Rows) -> Rows:
    return fill_and_list(rows, checkpoint_s=_DEFAULT_WRITE_S)


def _with_state_write(rows: Rows) -> Rows:
    rows = with_model(rows)
    params = transformer.total_params(shape_of(rows))
    write_s = checkpoints.write_s(params, rows["storage_gb_s"])
    rows = rows.set(state_params=params, write_s=write_s).refuse(
        np.abs(rows["checkpoint_s"] - write_s) > _ROUNDING * write_s,
        "the model's state takes {write_s} s at --storage-gb-s {storage_gb_s}, but "
        "--checkpoint-s is {checkpoint_s}: keep one",
    )
    return fill_and_list(rows, checkpoint_s=np.clip(rows["write_s"], _SHORTEST_S, _LONGEST_S))


def _compute(rows: Rows) -> Rows:
    rows = rows.branch(rows.blank("model"), lambda unnamed: unnamed, with_model)
    rows.note(
        "--model gives the write time only together with --storage-gb-s.",
        ~rows.blank("model") & rows.blank("storage_gb_s") & rows.blank("checkpoint_s"),
    )
    rows = with_goodput(with_repairs(with_price(with_system(rows))))
    unhindered = shares_at(rows, rows["used_interval_s"], np.zeros(rows.size)).useful
    all_up = checkpoints.p_all_up(rows["job_nodes"], rows["unavailability"])
    job_usd = usd_per_day(rows["gpus"], rows["usd_per_gpu_hour"])
    return rows.set(
        best_goodput=shares_at(rows, rows["best_interval_s"], rows["wait_s"]).useful,
        goodput_without_spares=unhindered * all_up,
        job_usd_per_day=job_usd,
        lost_usd_per_day=job_usd * (1 - rows["goodput"]),
    )


CALCULATOR = Calculator(
    (
        Hardware.system,
        _GPUS,
        *REPAIR_OPTIONS,
        RACK_MTBF,
        *CHECKPOINT_OPTIONS,
        *MODEL_OPTIONS,
        Hardware.price,
    ),
    _ANSWERS,
    _compute,
)
