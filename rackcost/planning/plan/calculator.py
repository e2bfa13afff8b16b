"""``plan``: layout, slice, spares and checkpoints chosen together, for the cheapest token."""

from __future__ import annotations

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import forget_filled
from rackcost.engine.hardware import with_price, with_system
from rackcost.engine.models import with_model
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.arrays import Floats, Ints, distinct_rows, lowest_in_group
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.network.placements import whole
from rackcost.planning.cost import calculator as cost
from rackcost.planning.plan.choices import CHOICE, HABITS, best_plans
from rackcost.planning.plan.limits import within_limits
from rackcost.reliability.spares.calculator import with_spare_inputs
from rackcost.reliability.spares.columns import Fleet
from rackcost.training import calculator as step_time
from rackcost.training.columns import GPUS, Parallel, Traffic

_MOST_SCENARIOS = 2_000
_GOAL = (
    Option(
        "number",
        "Tokens to train on, such as 15T: adds days and total dollars.",
        name="tokens",
        low=1e6,
        high=1e20,
    ),
    Option("days", "The longest that the run may take.", name="deadline_days", low=0.001, high=1e6),
    Option("usd", "The most that the run may cost.", name="budget_usd", low=1, high=1e15),
    Option(
        "name",
        "Print only the lines that ask this scheduler for the best plan.",
        name="emit",
        choices=("slurm", "kueue"),
        echo="never",
    ),
)
_REPLACED = {
    "gpus": GPUS.replace(
        required=False,
        help="The GPUs of the job, in a fleet that it shares.",
        why_default="for each slice, the size that gets the most out of --racks",
    ),
    "slice": Fleet.slice.replace(
        aliases=("segment",), help="Only this slice size; every legal one if left out."
    ),
}
_NOT_PLANNED = (
    *("placement", "retune", "packed_step_s", "placed_step_s", "throughput_loss"),
    *("fleet_gpus", "group_gpus", *(option.name for option in Traffic)),
)
_INPUTS = [_REPLACED.get(o.name, o) for o in cost.CALCULATOR.options if o.name not in _NOT_PLANNED]
_FIRST = ("model", "system", "racks", "gpus", "slice")
_OPTIONS = (
    *(option for name in _FIRST for option in _INPUTS if option.name == name),
    *_GOAL,
    *(option for option in _INPUTS if option.name not in _FIRST),
)
# Rows that differ only in these are answers to one question, and are ranked together.
_CHOSEN = (
    "system",
    "slice",
    "interval_s",
    "filled_in",
    "searched",
    *(o.name for o in Parallel),
)

_BORROWED = (
    *("step_time_s", "step_time_low_s", "step_time_high_s", "tokens_per_s_per_gpu", "memory_gib"),
    *("off_nvlink", "searched", "extrapolated", "usable_fraction", "best_interval_s", "goodput"),
    *("running_share", "total_usd_per_day", "mtbf_days"),
    *("usd_per_gpu_hour", "price_source", "price_as_of"),
)
_KNOWN = {c.name: c for c in (*cost.CALCULATOR.answers, *step_time.CALCULATOR.answers)}
_ANSWERS = (
    Column("count", "1 is the cheapest plan that meets the deadline and the budget.", name="rank"),
    Column(
        "usd", "All that is paid, less backfill, over kept tokens.", name="usd_per_billion_tokens"
    ),
    Column("number", "The same in paid GPU-hours.", name="gpu_hours_per_billion_tokens"),
    Column(
        "number", "Tokens that are kept, after failures and waits.", name="useful_tokens_per_day"
    ),
    Column("number", "The time to train on the tokens.", name="days"),
    Column("number", "Low end of its 80% band, from the step's error alone.", name="days_low"),
    Column("number", "High end of that band.", name="days_high"),
    Column("usd", "What is paid in those days, less backfill.", name="total_usd"),
    Column("usd", "Low end of its 80% band.", name="total_low_usd"),
    Column("usd", "High end of that band.", name="total_high_usd"),
    Column("switch", "Whether it is within the deadline and the budget.", name="meets_limits"),
    Column("share", "Against no request, which may scatter the job.", name="saving_vs_no_topology"),
    Column(
        "share", "Against no request, if it gets the nodes in order.", name="saving_vs_in_order"
    ),
    Column("share", "Against a job that takes only whole racks.", name="saving_vs_full_racks"),
    Column(
        "text", "The placement that the slice stands for, as step-time takes it.", name="placement"
    ),
    Column("count", "The nodes to ask the scheduler for.", name="nodes"),
    *(_KNOWN[name] for name in _BORROWED),
)


def is_priced(rows: Rows) -> bool:
    return bool(np.any(rows["usd_per_billion_tokens"] > 0))


def price_of_token(rows: Rows) -> Floats:
    """Dollars or, where no system has a price, GPU-hours."""
    return rows["usd_per_billion_tokens" if is_priced(rows) else "gpu_hours_per_billion_tokens"]


def _compute(rows: Rows) -> Rows:
    if rows.size > _MOST_SCENARIOS:
        raise InputError(f"plan takes at most {_MOST_SCENARIOS:,} scenarios: shorten the lists")
    rows = _checked(forget_filled(rows, "gpus", "global_batch"))
    rows = with_spare_inputs(with_model(with_price(with_system(rows))))
    rows = rows.refuse(
        ~rows.blank("budget_usd") & rows.blank("usd_per_gpu_hour"),
        "--budget-usd needs a price, and {system} has none: give --price in USD for a GPU-hour",
    )
    rows = _with_equal_clusters(rows.set(question=_questions(rows)))
    rows = rows.refuse(
        np.ceil(rows["gpus"] / rows["gpus_per_node"]) % rows["slice"] > 0,
        "--slice {slice} does not divide the nodes of --gpus {gpus}, so the scheduler would "
        "reject the job: use a divisor, or leave it out",
    )
    return _ranked(within_limits(_with_savings(best_plans(rows)), rows))


def _with_equal_clusters(rows: Rows) -> Rows:
    """A rack is not the same size everywhere. In a list of systems, --racks counts the largest."""
    if "racks" not in rows.context.typed:
        return rows
    rack_gpus, question = rows["nodes_per_domain"] * rows["gpus_per_node"], whole(rows["question"])
    largest = rack_gpus[lowest_in_group(question, -rack_gpus)][question]
    rows.note(
        "--racks counts the largest racks in the list; the other systems get as many GPUs.",
        largest > rack_gpus,
    )
    return rows.set(racks=np.ceil(rows["racks"] * largest / rack_gpus))


def _checked(rows: Rows) -> Rows:
    rows = rows.refuse(
        rows.blank("gpus") & rows.blank("racks"),
        "the size is missing: give --racks for a cluster of the job's own, or --gpus for a job "
        "in a shared one",
    )
    return rows.refuse(
        rows.blank("tokens") & ~(rows.blank("deadline_days") & rows.blank("budget_usd")),
        "--deadline-days and --budget-usd need the length of the run: give --tokens, such as 15T",
    )


def _questions(rows: Rows) -> Ints:
    keys = []
    for option in _OPTIONS:
        if option.name not in _CHOSEN and option.name in rows.context.supplied:
            values = rows.columns[option.name]
            key = values.compact().codes if isinstance(values, Labels) else values
            if option.name == "racks" and option.name not in rows.context.typed:
                key = key * rows["nodes_per_domain"] * rows["gpus_per_node"]
            keys.append(np.where(rows.given(option.name), key, -1.0))
    return distinct_rows(np.zeros(rows.size), *keys)[1]


def _with_savings(best: Rows) -> Rows:
    """The choices, each against the habits on its own system."""
    choices = best.take(best["habit"] == CHOICE)
    for name, habit in HABITS.items():
        theirs = best.take(best["habit"] == habit)
        hours = dict(
            zip(theirs.origin.tolist(), theirs["gpu_hours_per_billion_tokens"], strict=True)
        )
        habitual = np.array([hours.get(origin, np.nan) for origin in choices.origin.tolist()])
        choices.set(**{f"saving_vs_{name}": 1 - choices["gpu_hours_per_billion_tokens"] / habitual})
    return choices


def _ranked(rows: Rows) -> Rows:
    """Best first within each question. The rows of a sheet keep their places."""
    keys = (rows["gpu_hours_per_billion_tokens"], price_of_token(rows), rows["meets_limits"] == 0)
    order = np.lexsort((*keys, rows["question"]))
    questions = rows["question"][order]
    rank = np.empty(rows.size)
    rank[order] = np.arange(rows.size) - np.searchsorted(questions, questions) + 1
    rows.set(rank=rank)
    if not rows.context.from_sheet:
        first = dict(zip(rows["question"][::-1], rows.origin[::-1], strict=True))
        rows.origin = np.array([first[question] for question in rows["question"]])
    return rows.take(np.lexsort((rank, rows.origin)))


# Plans are ranked together, so they must all be in the first block.
CALCULATOR = Calculator(_OPTIONS, _ANSWERS, _compute, block_rows=_MOST_SCENARIOS + 1)
