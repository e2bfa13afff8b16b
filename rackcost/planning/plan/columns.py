"""The options and answers of ``plan``."""

from typing import NamedTuple

from rackcost.engine.filled import FILLED_IN
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.models import MODEL
from rackcost.formulas.arrays import Floats
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.network.placements import Placement
from rackcost.planning import columns as cost
from rackcost.planning.columns import Breakdown, Case, Cost, Job, LedgerTerms
from rackcost.reliability.checkpoint.columns import Goodput, Saves
from rackcost.reliability.columns import Rates
from rackcost.reliability.spares.columns import Capacity, Fleet, Spares
from rackcost.training.columns import (
    GPUS,
    PACKED_STEP_S,
    Parallel,
    Search,
    StepFacts,
    StepTime,
    Traffic,
)


class Goal(Columns):
    tokens = Option(
        "number",
        "Tokens to train on, such as 15T: adds days and total dollars.",
        low=1e6,
        high=1e20,
    )
    deadline_days = Option("days", "The longest that the run may take.", low=0.001, high=1e6)
    budget_usd = Option("usd", "The most that the run may cost.", low=1, high=1e15)
    emit = Option(
        "name",
        "Print only the lines that ask this scheduler for the best plan.",
        choices=("slurm", "kueue"),
        echo="never",
    )


class Plan(Columns):
    rank = Column(
        "count", "1 is the cheapest plan within the limits, unless that rests on extrapolation."
    )
    usd_per_billion_tokens = Column("usd", "All that is paid, less backfill, over kept tokens.")
    gpu_hours_per_billion_tokens = Column("number", "The same in paid GPU-hours.")
    useful_tokens_per_day = Column("number", "Tokens that are kept, after failures and waits.")
    days = Column("number", "The time to train on the tokens.")
    days_low = Column("number", "Low end of its 80% band, from the step's error alone.")
    days_high = Column("number", "High end of that band.")
    total_usd = Column("usd", "What is paid in those days, less backfill.")
    total_low_usd = Column("usd", "Low end of its 80% band.")
    total_high_usd = Column("usd", "High end of that band.")
    meets_limits = Column("switch", "Whether it is within the deadline and the budget.")
    saving_vs_no_topology = Column(
        "share", "Against no request, which is slice 1, in this --cluster."
    )
    saving_vs_in_order = Column(
        "share", "The same if both get their nodes in order (--cluster idle)."
    )
    saving_vs_full_racks = Column("share", "Against a job that takes only whole racks.")
    placement = Column("text", "The placement that the slice stands for, as step-time takes it.")
    nodes = Column("count", "The nodes to ask the scheduler for.")


class Comparison(Columns, release=2):
    premium_vs_best = Column("share", "How much more a token costs than in the plan of rank 1.")
    saving_vs_no_topology_usd = Column("usd", "saving_vs_no_topology, over the whole run.")
    saving_vs_in_order_usd = Column("usd", "saving_vs_in_order, over the whole run.")
    saving_vs_full_racks_usd = Column("usd", "saving_vs_full_racks, over the whole run.")


class PlanTerms(Columns):
    question = Column("count", "Rows with the same one are ranked together.")
    baseline = Column("text", "The baseline that the row prices; blank for a plan.")
    net_paid_gpus = Column("number", "paid_gpus, less what backfill wins back.")


class Sensitivity(Columns, release=2):
    scenario = Case.scenario
    case = Case.case
    input = Column("text", "node_mtbf_days, repair_days, nic_gbps, price or model_error.")
    value = Column("number", "Its value in the best plan. model_error is a factor on the step.")
    low = Column("number", "The low end of its likely range.")
    high = Column("number", "The high end.")
    change_at_low = Column("share", "The change in the best plan's price of a token at low.")
    change_at_high = Column("share", "The same at high.")
    break_even_below = Column("number", "Below this value another plan wins; blank if none does.")
    winner_below = Column("text", "That plan: its system, slice or layout, whichever differs.")
    break_even_above = Column("number", "Above this value another plan wins; blank if none does.")
    winner_above = Column("text", "That plan.")


class Saving(NamedTuple):
    share: Column[Floats]
    usd: Column[Floats]


BASELINES = {
    "full_racks": Saving(Plan.saving_vs_full_racks, Comparison.saving_vs_full_racks_usd),
    "no_topology": Saving(Plan.saving_vs_no_topology, Comparison.saving_vs_no_topology_usd),
    "in_order": Saving(Plan.saving_vs_in_order, Comparison.saving_vs_in_order_usd),
}

_FIRST = (
    MODEL,
    Hardware.system,
    Job.racks,
    GPUS.replace(
        required=False,
        help="The GPUs of the job, in a fleet that it shares.",
        why_default="for each slice, the size that gets the most out of --racks",
    ),
    Fleet.slice.replace(
        aliases=("segment",),
        help="Only this slice size, where 1 asks for none; else every legal one.",
    ),
)
_NOT_PLANNED = (
    Placement.placement,
    Search.retune,
    PACKED_STEP_S,
    Spares.group_gpus,
    *Job,
    *Traffic,
)
OPTIONS: tuple[Option, ...] = (
    *_FIRST,
    *Goal,
    *(o for o in cost.OPTIONS if o not in (*_FIRST, *_NOT_PLANNED)),
)
# Rows that differ only in these are answers to one question, and are ranked together.
_CHOSEN = (Hardware.system, Job.slice, Saves.interval_s, FILLED_IN, Search.searched, *Parallel)
QUESTION_OPTIONS = tuple(option for option in OPTIONS if option not in _CHOSEN)

ANSWERS = (
    *Plan,
    *(StepTime.step_time_s, StepTime.step_time_low_s, StepTime.step_time_high_s),
    *(StepTime.tokens_per_s_per_gpu, StepTime.memory_gib, StepTime.off_nvlink, StepTime.searched),
    *(StepTime.extrapolated, Cost.usable_fraction, Goodput.best_interval_s, Goodput.goodput),
    *(Cost.running_share, Cost.total_usd_per_day, Rates.mtbf_days, *Priced),
    *Comparison,
    Breakdown.used_interval_s,
    Capacity.spares.replace(help="Nodes of a healthy rack that fill no slice.", release=2),
    *(column.replace(release=2) for column in (StepTime.dp, LedgerTerms.paid_gpus)),
    *cost.HEADROOM,
    StepFacts.extrapolated_links,
)
