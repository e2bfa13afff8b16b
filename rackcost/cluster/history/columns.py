"""The options, answers and second tables of ``history``.

What is modelled has ``estimated_`` before its name, or stands in the tables of rates and advice.
"""

from rackcost.cluster.columns import RACK, RACK_LABEL, SLICE, Files
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.models import MODEL
from rackcost.errors import InputError, quote
from rackcost.formulas.outages import CONFIDENCE
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.planning.columns import Job
from rackcost.reliability.checkpoint.columns import Saves
from rackcost.reliability.outages.columns import Log
from rackcost.reliability.spares.columns import Spares
from rackcost.training.columns import DEGREE_OPTIONS, Training

OUTCOMES = (
    "completed",
    "failed",
    "node_fail",
    "preempted",
    "cancelled",
    "timeout",
    "running",
    "other",
)
UNUSED = ("idle", "down")
LEAST_FAILURES = 10  # with ten, the interval of an MTBF already runs from half to twice it


def _time_zone(name: str) -> str:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise InputError(f"{quote(name)} is not known: write it like Europe/Paris") from None


class Inputs(Columns):
    jobs = Option(
        "text",
        "Slurm's accounting, as text or JSON. The end of --help has the sacct command. Required.",
    )
    topology = Files.topology
    events = Option(
        "text",
        "When nodes were down: `sacctmgr -P show event Event=Node Start=DATE`, or another outage "
        "log. It needs --topology.",
    )
    start = Option(
        "text", "When the period begins: sacct's DATE.", why_default="the first run's start"
    )
    end = Option(
        "text",
        "When it ends; a date alone is the midnight that begins it.",
        why_default="the last time in the file",
    )
    by = Option(
        "name",
        "What a row adds up.",
        default="outcome",
        choices=("outcome", "account", "user", "partition", "job", "week"),
    )
    timezone = Option(
        "name",
        "The cluster's time zone, for Unix times such as those of sacct --json.",
        parser=_time_zone,
        why_default="UTC",
    )
    save = Log.save.replace(help="Save the failure rates and the job mix in this folder.")
    name = Log.name.replace(help="Their name, as a system and as a job mix.")


class Assumed(Columns, panel="Estimates"):
    throughput_loss = Job.throughput_loss.replace(
        help="What a split run loses of its speed, for an estimate of the tax. Or give --model."
    )
    interval_s = Saves.interval_s.replace(
        help="Time between checkpoints, for the work lost; 0 if jobs never save.",
        low=0.0,
        default=3600.0,
        why_default="an hour, an assumption: the accounting does not show checkpoints",
    )
    checkpoint_s = Saves.checkpoint_s.replace(default=60.0, why_default="as in `checkpoint`")
    restart_s = Saves.restart_s
    backfill = Spares.backfill


_MODEL_PANEL = "The model that split runs are taken to train"
WORKLOAD = (MODEL, *Training, *DEGREE_OPTIONS)
OPTIONS = tuple(
    option.replace(echo="never", release=2)
    for option in (
        *Inputs,
        Hardware.system,
        Hardware.price,
        SLICE.replace(help="The slice that a waiting job wants, if it asked for no segment."),
        RACK_LABEL,
        Log.planned,
        Log.date_order,
        *Assumed,
        MODEL.replace(panel=_MODEL_PANEL),
        *(
            option.replace(panel=_MODEL_PANEL, default=None, why_default="as in `step-time`")
            for option in WORKLOAD[1:]
        ),
    )
)


class Key(Columns, release=2):
    """The first column is the one that --by names. --by job also has the job's other names."""

    outcome = Column("text", "How the run ended; or idle or down.")
    job = Column("text", "The job's id, with its array task or component.")
    job_name = Column("text", "Its name.")
    account = Column("text", "The account.")
    user = Column("text", "The user.")
    partition = Column("text", "The partition.")
    week = Column("text", "The Monday that begins the week.")


class Hours(Columns, release=2):
    runs = Column("count", "Runs; by week, those that began in it. A requeued job has several.")
    node_hours = Column("number", "Nodes x hours. A shared node counts for each run on it.")
    gpu_hours = Column("number", "Allocated GPUs x hours.")
    usd = Column("usd", "gpu_hours at the price.")
    split_runs = Column("count", "Runs on more racks than their size needs.")
    split_node_hours = Column("number", "Their node-hours.")
    split_gpu_hours = Column("number", "Their GPU-hours.")
    spanning_runs = Column("count", "Runs on more than one rack, split or not.")
    share_of_gpu_hours = Column("share", "gpu_hours over that of all rows.")


class Estimated(Columns, release=2):
    estimated_tax_usd = Column("usd", "Split runs' dollars x the throughput that they lose.")
    estimated_lost_gpu_hours = Column(
        "number", "Work since the last checkpoint, in runs that a node failure or preemption ended."
    )
    estimated_lost_usd = Column("usd", "That work at the price.")


BY_OUTCOME = {
    outcome: Column(
        "number",
        f"GPU-hours under {outcome}; " + ("by week." if outcome in UNUSED else "not by outcome."),
        name=f"{outcome}_gpu_hours",
        release=2,
    )
    for outcome in (*OUTCOMES, *UNUSED)
}
PRICE = tuple(column.replace(release=2) for column in Priced)
ANSWERS = (*Key, *Hours, *Estimated, *BY_OUTCOME.values(), *PRICE)


class Summary(Columns):
    window_start = Column("text", "When the period begins.")
    window_end = Column("text", "When it ends.")
    window_hours = Column("number", "Its length.")
    total_racks = Column("count", "Racks in the topology.")
    total_nodes = Column("count", "Their nodes.")
    total_gpus = Column("count", "Their GPUs.")
    fleet_gpu_hours = Column("number", "total_gpus x window_hours.")
    fleet_usd = Column("usd", "Those at the price.")
    runs = Column("count", "Runs in the period.")
    gpu_hours = Hours.gpu_hours
    usd = Hours.usd
    allocated_share = Column("share", "gpu_hours over fleet_gpu_hours.")
    busy_node_hours = Column("number", "Node-hours with a job; a shared node counts once.")
    occupancy = Column("share", "Those over the fleet's node-hours.")
    idle_gpu_hours = BY_OUTCOME["idle"].replace(help="GPU-hours that were up, and not allocated.")
    down_gpu_hours = BY_OUTCOME["down"].replace(
        help="GPU-hours of nodes that were down or drained."
    )
    fault_gpu_hours = Column("number", "The part of those that was not planned.")
    split_runs = Hours.split_runs
    split_gpu_hours = Column("number", "Their GPU-hours.")
    split_usd = Column("usd", "Those at the price.")
    split_runs_without_segment = Column("count", "Split runs that asked for no segment.")
    estimated_split_runs = Column("count", "Split runs whose loss is stated or predicted.")
    estimated_throughput_loss = Column("share", "Their mean loss, by GPU-hours.")
    estimated_tax_usd = Estimated.estimated_tax_usd
    node_fail_runs = Column("count", "Runs that a node failure ended in the period.")
    preempted_runs = Column("count", "Runs that a preemption ended in it.")
    interval_s = Column("number", "The checkpoint interval that the estimates take.")
    estimated_node_fail_usd = Column("usd", "Work that node failures lost.")
    estimated_preempted_usd = Column("usd", "Work that preemption lost.")
    estimated_lost_gpu_hours = Estimated.estimated_lost_gpu_hours
    estimated_lost_usd = Estimated.estimated_lost_usd
    node_failures = Column("count", "Unplanned outages, and FailedNodes that no outage explains.")
    repeating_nodes = Column("count", "Nodes with more than one of them.")
    slice = Column("count", "The slice of a waiting job that asked for no segment.")
    stranded_jobs = Column("count", "Waits with enough idle nodes, but too few whole slices.")
    stranded_hours = Column("number", "The time in which at least one job waited so.")
    stranded_gpu_hours = Column("number", "Idle GPU-hours that the largest of them wanted.")
    stranded_usd = Column("usd", "Those at the price: a part of idle.")


class Split(Columns):
    job = Key.job
    job_name = Key.job_name
    account = Key.account
    user = Key.user
    run_start = Column("text", "When the run began.")
    outcome = Key.outcome
    nodes = Column("count", "Its nodes.")
    split = Column("text", "Its nodes in each rack, in the topology's order.")
    racks_spanned = Column("count", "The racks that it ran in.")
    fewest_racks = Column("count", "The fewest that could hold it.")
    asked_for_segment = Column("switch", "Blank if the file has no SegmentSize.")
    segment_size = Column("count", "The segment that it asked for.")
    hours = Column("number", "Its time in the period.")
    node_hours = Hours.node_hours
    gpu_hours = Hours.gpu_hours
    usd = Hours.usd
    estimated_throughput_loss = Column("share", "As stated, or predicted for this split.")
    estimated_tax_usd = Estimated.estimated_tax_usd


class Failing(Columns):
    node = Column("text", "A node that failed in the period.")
    rack = RACK
    failures = Column("count", "How often.")
    runs_ended = Column("count", "The runs that name it as FailedNode.")
    down_hours = Column("number", "Its time down, unplanned.")
    chance_if_alike = Column("share", "That some node fails this often, were all alike; at most.")
    suspect = Column("switch", "Whether that chance is under 5%.")
    estimated_lost_gpu_hours = Estimated.estimated_lost_gpu_hours


class Wait(Columns):
    job = Key.job
    job_name = Key.job_name
    account = Key.account
    user = Key.user
    wait_start = Column("text", "When it became eligible, or else was submitted.")
    nodes = Column("count", "The nodes that it wanted.")
    slice = Column("count", "In slices of this many.")
    wait_hours = Column("number", "Its whole wait in the period.")
    stranded_hours = Column("number", "The part with enough idle nodes, but too few whole slices.")


class Rate(Columns):
    rate = Column("text", "node_mtbf_days, repair_days, unavailability or correlation.")
    estimate = Column("number", f"Blank with fewer than {LEAST_FAILURES} observations.")
    low = Column("number", f"The low end of its {CONFIDENCE:.0%} confidence interval.")
    high = Column("number", "The high end.")
    observations = Column("count", "The failures, or finished repairs, behind it.")
    fitted_on = Column("text", "events, or jobs: node failures over the runs' node-days.")


class Mix(Columns):
    nodes = Column("count", "The size of a run.")
    runs = Column("count", "Runs of that size that held GPUs.")
    share_of_jobs = Column("share", "Their share of such runs.")
    share_of_gpu_time = Column("share", "Their share of the GPU-hours.")
    mean_hours = Column("number", "Their mean time in the period.")


class Change(Columns):
    change = Column(
        "text",
        "ask_for_segments, best_interval, faster_repairs, replace_nodes, pack_small_jobs, "
        "save_on_preemption or save_before_timeout.",
    )
    saves_usd = Column("usd", "What it would have saved on the same useful work, alone.")
    saves_gpu_hours = Column("number", "The same in GPU-hours.")
    applies_to = Column("count", "The runs, nodes, failures or waits that it concerns.")
    job_nodes = Column("count", "The size of run that gains most.")
    new_value = Column("number", "For that size: the segment, or the interval in seconds.")


class Period(Columns):
    period_start = Column("text", "When the period begins.")
    period_hours = Column("number", "Its length.")


TIMELINE = Columns.of(
    *Period, *(c.replace(help=f"GPU-hours under {name}.") for name, c in BY_OUTCOME.items())
)
