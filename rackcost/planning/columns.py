"""The options and answers of ``cost``, on which ``plan`` builds."""

from typing import NamedTuple

from rackcost.engine.filled import FILLED_IN
from rackcost.engine.hardware import MOST_GPUS, Priced
from rackcost.formulas.arrays import Floats
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.network.placements import Placement
from rackcost.reliability.checkpoint.columns import Goodput, GoodputTerms, Saves
from rackcost.reliability.columns import Rates, Soft
from rackcost.reliability.spares.columns import SPARE_OPTIONS, Fleet
from rackcost.training import columns as step_time

PREDICTED, MEASURED, STATED, NONE = "predicted", "measured", "stated", "none"
BUSY, IDLE = "busy", "idle"


class Job(Columns):
    fleet_gpus = Option(
        "count",
        "All the GPUs that run such jobs; every dollar figure grows in proportion.",
        low=1,
        high=MOST_GPUS,
    )
    racks = Fleet.racks.replace(
        help="Racks that are paid for, with this job alone on them. It waits when too few slices "
        "are whole. Where the NVLink domain is one node, nodes.",
        why_default="the job pays for its share of a fleet that other jobs fill",
    )
    placed_step_s = step_time.PACKED_STEP_S.replace(
        help="A step measured as the job is placed. With --packed-step-s it gives the loss."
    )
    throughput_loss = Option(
        "share",
        "1 - packed step / placed step, in place of a model or two measured steps.",
        high=0.999999,
    )
    slice = Fleet.slice.replace(
        help="Nodes that the job needs in one rack, which sets the idle spares.",
        why_default="that of the placement: its segment, or 1 for a job that asks for none. "
        "When packed, the packed racks' own, or else the one that `spares` recommends",
    )


class Scheduling(Columns, release=2):
    cluster = Option(
        "name",
        "What a request gets. busy: only the guarantee, each slice in a rack of its own. idle: the "
        "healthy nodes in order, so slices share racks and the step is a mean over where they end.",
        choices=(BUSY, IDLE),
        why_default="idle with --racks, else busy",
    )
    elastic = Option(
        "switch",
        "With --racks: when slices are short, drop data-parallel replicas rather than wait.",
        default=0.0,
    )


class Assumed(Columns, release=2):
    assumed_group_gpus = Column(
        "count", "Without a model: a slice that holds groups of this many runs at full speed."
    )
    already_packed = Column(
        "switch", "Without a model: the job has such a slice, so no request removes its loss."
    )


class Request(Columns, prefix="request:"):
    """For the search, which takes a row for each slice of a job."""

    job = Column("count", "Rows with the same one have the same layouts to choose from.")
    rivals = Column("count", "Only the best of the rows with the same one is wanted.")
    ranking = Column("count", "Rivals with the same one are ranked together; blank if alone.")
    even_batch = Column("switch", "Even a given micro-batch must divide a replica's sequences.")
    rounds_batch = Column("switch", "The batch is a default, and shrinks to divide evenly.")
    for_speed = Column("switch", "The fastest is wanted, rather than the cheapest.")
    is_baseline = Column(
        "switch", "Savings are counted against it, so any cheaper layout is wanted."
    )
    number = Column("count", "Rows with the same one are sizes of one request.")
    any_size = Column("switch", "Only racks are given.")
    step_gpus = Column("count", "Sizes from this one up are multiples of this.")
    price = Column("number", "What is compared.")


class Cost(Columns):
    total_usd_per_day = Column("usd", "All that is paid: the sum of the next seven.")
    useful_usd_per_day = Column("usd", "Work that is kept, at the packed speed.")
    placement_tax_usd_per_day = Column("usd", "The job's dollars x throughput_loss.")
    checkpoint_usd_per_day = Column("usd", "Stops for saves.")
    rework_usd_per_day = Column("usd", "Work that is lost since the last save.")
    restart_usd_per_day = Column("usd", "Waiting and restarting after failures.")
    idle_usd_per_day = Column("usd", "Healthy spare and rounded-up GPUs beside the job.")
    down_usd_per_day = Column("usd", "Broken nodes beside the job.")
    job_usd_per_day = Column("usd", "gpus x price x 24: the first five parts.")
    backfill_usd_per_day = Column("usd", "A credit outside the sum: idle GPUs x backfill.")
    catch_up_usd_per_day = Column("usd", "Extra GPUs that would restore the packed throughput.")
    placement_tax_low_usd_per_day = Column("usd", "Low end of a predicted tax's 80% band.")
    placement_tax_high_usd_per_day = Column("usd", "High end of that band.")
    useful_fraction = Column("share", "Useful work over the total.")
    largest_avoidable = Column("text", "The largest part but useful work, net of backfill.")
    loss_source = Column("text", "predicted, measured, stated or none.")
    step_time_s = Column("number", "The placed step, predicted or measured.")
    fits = Column("switch", "Whether a model's layout fits in memory.")
    extrapolated = Column("switch", "True for a prediction outside the measured range.")
    usable_fraction = Column("share", "Share of the paid nodes that sit in whole slices.")
    running_share = Column(
        "share",
        "Share of the time with enough whole slices, or an elastic job's mean size; 1 without "
        "--racks.",
    )


class Breakdown(Columns, release=2):
    placement_tax_fraction_paid = Column("share", "The placement tax over the total.")
    checkpoint_fraction_paid = Column("share", "Stops for saves over the total.")
    rework_fraction_paid = Column("share", "Lost work over the total.")
    restart_fraction_paid = Column("share", "Waits and restarts over the total.")
    idle_fraction_paid = Column("share", "Idle GPUs over the total.")
    down_fraction_paid = Column("share", "Broken nodes over the total.")
    backfill_fraction_paid = Column("share", "The backfill credit over the total.")
    failures_usd_per_day = Column("usd", "Saves, rework and restarts together.")
    rounded_up_gpus = Column("count", "Idle GPUs that fill up the job's last slice.")
    used_interval_s = GoodputTerms.used_interval_s


class LedgerTerms(Columns):
    own_pool = Column("switch", "The job keeps spare nodes of its own, sized for availability.")
    found_loss = Column("share", "The loss that two steps give, or else the stated one.")
    stated_loss = Column("share", "throughput_loss as it was given.")
    packed_slice = Column("count", "The slice that a packed job takes.")
    job_rack_nodes = Column("count", "The nodes that the job uses in a rack.")
    billed_gpus = Column("count", "fleet_gpus, or else gpus.")
    jobs = Column("number", "billed_gpus over gpus.")
    held_gpus = Column("count", "The job, rounded up to whole slices.")
    idle_per_held = Column("number", "Idle GPUs beside each one that is held.")
    down_per_held = Column("number", "Broken GPUs beside each one that is held.")
    paid_gpus = Column("number", "The job's GPUs, with the idle and broken ones beside it.")


class Case(Columns, release=2):
    """What ties a row of a second table to the answers."""

    scenario = Column("count", "The scenario's number, from 1, in the order given.")
    case = Column("text", "The inputs that tell it from the others.")


class Remedy(Columns, release=2):
    scenario = Case.scenario
    case = Case.case
    largest_avoidable = Cost.largest_avoidable
    avoidable_usd_per_day = Column("usd", "That part, net of backfill.")
    remedy = Column(
        "text",
        "change_slice, pack, profile, accept, best_interval, faster_saves, hot_spare, "
        "faster_restarts, resize_job, backfill or faster_repairs.",
    )
    new_value = Column("number", "The value of the option that the remedy changes.")
    affects = Column("text", "The parts of the ledger that the next four columns add up.")
    before_usd_per_day = Column("usd", "Those parts now.")
    after_usd_per_day = Column("usd", "Those parts after the change.")
    before_fraction_paid = Column("share", "Those parts over the total, now.")
    after_fraction_paid = Column("share", "The same after the change.")


class Part(NamedTuple):
    label: str
    usd_per_day: Column[Floats]
    fraction: Column[Floats]


# By the names, and in the order, of the fields of formulas.ledger.Ledger.
PARTS = {
    "useful": Part("useful work", Cost.useful_usd_per_day, Cost.useful_fraction),
    "placement_tax": Part(
        "placement tax", Cost.placement_tax_usd_per_day, Breakdown.placement_tax_fraction_paid
    ),
    "checkpoint": Part(
        "checkpoints", Cost.checkpoint_usd_per_day, Breakdown.checkpoint_fraction_paid
    ),
    "rework": Part("rework", Cost.rework_usd_per_day, Breakdown.rework_fraction_paid),
    "restart": Part("restarts", Cost.restart_usd_per_day, Breakdown.restart_fraction_paid),
    "idle": Part("idle spares", Cost.idle_usd_per_day, Breakdown.idle_fraction_paid),
    "down": Part("broken nodes", Cost.down_usd_per_day, Breakdown.down_fraction_paid),
}

_ONE_PLACEMENT = Placement.placement.replace(
    flag_default=(), why_default="as many nodes a rack as --slice if that is given; else packed"
)
OPTIONS: tuple[Option, ...] = (
    *(_ONE_PLACEMENT if o == _ONE_PLACEMENT else o for o in step_time.OPTIONS if o != FILLED_IN),
    *Job,
    *Scheduling,
    *(option.replace(panel="Failures and spares") for option in SPARE_OPTIONS),
    *(option.replace(panel="Checkpoints") for option in Saves),
    Soft.soft_mtbf_days.replace(panel="Failures and spares"),
)
HEADROOM = (
    step_time.Memory.headroom_gib,
    step_time.Memory.memory_is_tight,
    step_time.Memory.recompute_layers_to_leave_margin,
    step_time.Memory.gpus_to_leave_margin,
)
_GPUS_TO_FIT = step_time.StepTime.gpus_to_fit.replace(release=2, passes_through=True)
ANSWERS = (*Cost, *Goodput, Rates.mtbf_days, *Priced, *Breakdown, *HEADROOM, _GPUS_TO_FIT)
