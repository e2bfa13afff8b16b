"""The options and answers of ``checkpoint``."""

from rackcost.engine.hardware import MOST_GPUS, Hardware, Priced
from rackcost.engine.models import MODEL_OPTIONS
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.reliability.columns import CASE, REPAIR_OPTIONS, Rates, Soft

_SHORTEST_S, _LONGEST_S = 0.001, 1e9

GPUS = Option("count", "The GPUs of one job.", name="gpus", low=1, high=MOST_GPUS, required=True)


class Saves(Columns):
    checkpoint_s = Option(
        "seconds",
        "Time to write one checkpoint.",
        low=_SHORTEST_S,
        high=_LONGEST_S,
        why_default="from the model's state if --storage-gb-s is given; else 60 s, between one "
        "provider's 17 s for an asynchronous save and 129 s for a synchronous one",
    )
    storage_gb_s = Option(
        "gb_s",
        "The whole job's write rate to storage: with --model, it gives the write time.",
        low=0.001,
        high=1e6,
    )
    async_stall_s = Option(
        "seconds",
        "Makes saves asynchronous: training stops for this long, and the write goes on behind it.",
        low=_SHORTEST_S,
        high=_LONGEST_S,
    )
    restart_s = Option(
        "seconds",
        "Time from a failure until training runs again, with a healthy node at hand.",
        default=600.0,
        high=_LONGEST_S,
        why_default="Meta reports 5 to 20 minutes",
    )
    wait_s = Option(
        "seconds",
        "Mean wait for a free node or slice after each failure, before the restart.",
        default=0.0,
        high=_LONGEST_S,
        why_default="a hot spare is ready",
    )
    interval_s = Option(
        "seconds",
        "Training time between checkpoints. The best if left out.",
        low=_SHORTEST_S,
        high=_LONGEST_S,
    )


class Goodput(Columns):
    job_mtbf_s = Column("number", "Mean time between the job's failures.")
    best_interval_s = Column("number", "The training time between saves that loses least.")
    goodput = Column("share", "Share of the time that is kept work, at interval_s or the best.")


class Losses(Columns):
    best_goodput = Column("share", "Goodput at the best interval.")
    goodput_without_spares = Column("share", "Goodput if the job waits for every repair.")
    checkpoint_share = Column("share", "Share of the time spent on saves that were kept.")
    rework_share = Column("share", "Share of the time lost since the last whole save.")
    restart_share = Column("share", "Share of the time spent waiting and restarting.")
    lost_usd_per_day = Column("usd", "The job's cost times 1 - goodput.")


class GoodputTerms(Columns):
    job_nodes = Column("count")
    job_racks = Column("count")
    job_usd_per_day = Column("usd")
    state_params = Column("count", "The parameters whose state is written.")
    state_write_s = Column("number", "The time to write them.")
    stall_s = Column("number", "The part of a save that stops training.")
    lag_s = Column("number", "The part that runs behind it.")
    used_interval_s = Column("number", "interval_s, or else the best.")
    young_interval_s = Column("number", "The first-order interval, which --explain compares.")
    hot_spare_goodput = Column("share", "Goodput with no wait after a failure.")


class Advised(Columns, release=2):
    best_interval_saves_usd_per_day = Column(
        "usd", "The gain from best_interval_s over interval_s."
    )


class Recovery(Columns):
    case = CASE
    waits_for = Column(
        "text", "After a failure: nothing (a hot spare), a free slice, or the repair."
    )
    wait_s = Column("number", "The mean wait. For a slice it is --wait-s, or else one hour.")
    goodput = Column("share", "Share of the time that is kept work.")
    lost_usd_per_day = Losses.lost_usd_per_day


OPTIONS = (
    Hardware.system,
    GPUS,
    *REPAIR_OPTIONS,
    Rates.rack_mtbf_days,
    *Saves,
    *Soft,
    *MODEL_OPTIONS,
    Hardware.price,
)
ANSWERS = (*Goodput, *Losses, Rates.mtbf_days, *Priced)
