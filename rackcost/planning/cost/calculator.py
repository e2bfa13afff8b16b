"""``cost``: the day's ledger, whose seven parts add up to what is paid."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import MOST_GPUS, Priced, with_price, with_system
from rackcost.engine.rows import Rows
from rackcost.formulas import dollars, ledger
from rackcost.formulas.checkpoints import TimeShares
from rackcost.formulas.ledger import Ledger
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.network.placements import PLACEMENT, SCATTERED
from rackcost.planning.cost.placement import MOST_LOSS, with_loss, with_slice
from rackcost.planning.cost.racks import OWN_RACKS, in_own_racks, in_shared_fleet
from rackcost.reliability.checkpoint.columns import Goodput, Saves
from rackcost.reliability.checkpoint.goodput import with_goodput
from rackcost.reliability.columns import Rates
from rackcost.reliability.spares import pool as spares_pool
from rackcost.reliability.spares import racks as spares_racks
from rackcost.reliability.spares.calculator import with_spare_inputs
from rackcost.reliability.spares.columns import SPARE_OPTIONS, Fleet, has_pool
from rackcost.training import calculator as step_time
from rackcost.training.columns import PACKED_STEP_S

AVOIDABLE_PARTS = Ledger._fields[1:]

_ONE_PLACEMENT = PLACEMENT.replace(
    flag_default=(), why_default="as many nodes a rack as --slice if that is given; else packed"
)
_LEDGER_OPTIONS = (
    Option(
        "count",
        "All the GPUs that run such jobs; every dollar figure grows in proportion.",
        name="fleet_gpus",
        low=1,
        high=MOST_GPUS,
    ),
    OWN_RACKS,
    PACKED_STEP_S.replace(
        name="placed_step_s",
        help="A step measured as the job is placed. With --packed-step-s it gives the loss.",
    ),
    Option(
        "share",
        "1 - packed step / placed step, in place of a model or two measured steps.",
        name="throughput_loss",
        high=MOST_LOSS,
    ),
    Fleet.slice.replace(
        help="Nodes that the job needs in one rack, which sets the idle spares.",
        why_default="that of the placement: its segment, or 1 for a job that asks for none. "
        "When packed, the packed racks' own, or else the one that `spares` recommends",
    ),
)
_ANSWERS = (
    Column("usd", "All that is paid: the sum of the next seven.", name="total_usd_per_day"),
    Column("usd", "Work that is kept, at the packed speed.", name="useful_usd_per_day"),
    Column("usd", "The job's dollars x throughput_loss.", name="placement_tax_usd_per_day"),
    Column("usd", "Stops for saves.", name="checkpoint_usd_per_day"),
    Column("usd", "Work that is lost since the last save.", name="rework_usd_per_day"),
    Column("usd", "Waiting and restarting after failures.", name="restart_usd_per_day"),
    Column("usd", "Healthy spare and rounded-up GPUs beside the job.", name="idle_usd_per_day"),
    Column("usd", "Broken nodes beside the job.", name="down_usd_per_day"),
    Column("usd", "gpus x price x 24: the first five parts.", name="job_usd_per_day"),
    Column("usd", "A credit outside the sum: idle GPUs x backfill.", name="backfill_usd_per_day"),
    Column(
        "usd", "Extra GPUs that would restore the packed throughput.", name="catch_up_usd_per_day"
    ),
    Column("usd", "Low end of a predicted tax's 80% band.", name="placement_tax_low_usd_per_day"),
    Column("usd", "High end of that band.", name="placement_tax_high_usd_per_day"),
    Column("share", "Useful work over the total.", name="useful_fraction"),
    Column("text", "The largest part but useful work, net of backfill.", name="largest_avoidable"),
    Column("text", "predicted, measured, stated or none.", name="loss_source"),
    Column("number", "The placed step, predicted or measured.", name="step_time_s"),
    Column("switch", "Whether a model's layout fits in memory.", name="fits"),
    Column("switch", "True for a prediction outside the measured range.", name="extrapolated"),
    Column("share", "Share of the paid nodes that sit in whole slices.", name="usable_fraction"),
    Column(
        "share",
        "Share of the time with enough whole slices; 1 without --racks.",
        name="running_share",
    ),
    *Goodput,
    Rates.mtbf_days,
    *Priced,
)


def with_ledger(rows: Rows) -> Rows:
    """Once throughput_loss and slice are known: the seven parts, and what follows from them."""
    rows = rows.branch(has_pool(rows), _with_pool, spares_racks.with_rack_shares)
    held = ledger.held_gpus(rows["gpus"], rows["slice"] * rows["gpus_per_node"])
    rows = rows.set(held_gpus=held).branch(rows.blank("racks"), in_shared_fleet, in_own_racks)
    in_slices = rows["nodes_per_domain"] - rows["nodes_per_domain"] % rows["slice"]
    rows.set(job_rack_nodes=np.where(rows.labels("placement").isin(SCATTERED), 1, in_slices))
    rows = with_goodput(rows, "job_rack_nodes")
    names = ("goodput", "checkpoint_share", "rework_share", "restart_share")
    parts = ledger.split_gpus(
        rows["gpus"],
        rows["throughput_loss"],
        ledger.with_waits(TimeShares(*(rows[name] for name in names)), rows["running_share"]),
        rows["held_gpus"],
        rows["idle_per_held"],
        rows["down_per_held"],
    )
    return _with_dollars(rows, parts)


def _with_pool(rows: Rows) -> Rows:
    """The job and its own pool are all that is paid for, so the job counts as wholly usable."""
    rows = spares_pool.with_nodes_needed(rows, rows["gpus"])
    usable = rows["working_nodes"] / rows["racks_needed"]
    down = np.minimum(rows["unavailability"], 1 - usable)
    return rows.set(usable_fraction=usable, down_fraction=down, idle_fraction=1 - usable - down)


def _with_dollars(rows: Rows, parts: Ledger) -> Rows:
    gpus, total_gpus = rows["gpus"], np.sum(parts, axis=0)
    jobs = np.where(rows.blank("fleet_gpus"), 1, rows["fleet_gpus"] / gpus)
    usd = Ledger(*(dollars.usd_per_day(part * jobs, rows["usd_per_gpu_hour"]) for part in parts))
    job_usd = dollars.usd_per_day(np.fmax(gpus, rows["fleet_gpus"]), rows["usd_per_gpu_hour"])
    usd = usd._replace(placement_tax=job_usd * rows["throughput_loss"])  # to the digit as elsewhere
    avoidable = parts._replace(idle=parts.idle * (1 - rows["backfill"]))[1:]
    return rows.set(
        **{f"{name}_usd_per_day": part for name, part in usd._asdict().items()},
        **{f"{name}_fraction_paid": part / total_gpus for name, part in parts._asdict().items()},
        job_usd_per_day=job_usd,
        total_usd_per_day=job_usd + usd.idle + usd.down,
        backfill_usd_per_day=usd.idle * rows["backfill"],
        catch_up_usd_per_day=job_usd * dollars.catch_up_share(rows["throughput_loss"]),
        placement_tax_low_usd_per_day=job_usd * rows["low_loss"],
        placement_tax_high_usd_per_day=job_usd * rows["high_loss"],
        useful_fraction=parts.useful / total_gpus,
        largest_avoidable=Labels(np.argmax(avoidable, axis=0), AVOIDABLE_PARTS),
    )


def _compute(rows: Rows) -> Rows:
    rows = rows.refuse(
        rows["fleet_gpus"] < rows["gpus"],
        "--fleet-gpus {fleet_gpus} is fewer than one job's --gpus {gpus}: give at least that",
    )
    rows = rows.refuse(
        ~rows.blank("fleet_gpus") & ~rows.blank("racks"),
        "--racks gives one job the whole cluster, and --fleet-gpus fills one with such jobs: "
        "keep one of the two",
    )
    rows = with_loss(with_price(with_system(rows)))
    return with_ledger(with_slice(with_spare_inputs(rows)))


def _in_panel(panel: str, options: tuple[Option, ...]) -> list[Option]:
    return [option.replace(panel=panel) for option in options]


CALCULATOR = Calculator(
    (
        *(_ONE_PLACEMENT if o is PLACEMENT else o for o in step_time.CALCULATOR.options),
        *_LEDGER_OPTIONS,
        *_in_panel("Failures and spares", SPARE_OPTIONS),
        *_in_panel("Checkpoints", Saves),
    ),
    _ANSWERS,
    _compute,
)
