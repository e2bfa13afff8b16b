"""The options and answers of ``fleet``."""

from rackcost.catalog.ownership import Own
from rackcost.engine.filled import FILLED_IN
from rackcost.engine.hardware import MOST_GPUS, Hardware, Priced
from rackcost.engine.models import MODEL_OPTIONS
from rackcost.engine.rows import Rows
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.network.fabric import Nic
from rackcost.network.placements import Placement
from rackcost.planning.columns import Case, Scheduling
from rackcost.reliability.checkpoint.columns import Saves
from rackcost.reliability.columns import Rates, Soft
from rackcost.reliability.spares.columns import Fleet
from rackcost.serving.columns import Serving, Target, Traffic
from rackcost.training.columns import Switches, Training

TRAIN, SERVE = "train", "serve"
ALL_HOURS, USED_HOURS = "all", "used"
NOTHING, BROKEN, SPARES = "nothing", "broken", "spares"
BUY, RENT, TOO_CLOSE, NO_RENT = "buy", "rent", "too close to call", "no rent to compare"
CHEAPEST, DEARER = "cheapest", "dearer"
USUAL_JOB_GPUS = 2048.0  # DeepSeek-V3's, and well inside the measured range
USUAL_TOKENS_PER_S_PER_USER = 50.0


class Size(Columns, echo="given", panel="Size (give one)"):
    gpus = Option("count", "GPUs, rounded up to whole racks or nodes.", low=1, high=MOST_GPUS)
    racks = Fleet.racks.replace(
        help="Racks; nodes where the NVLink domain is one node. In a list of systems it counts the "
        "largest racks, and the others get as many GPUs.",
        why_default="",
    )
    power_mw = Option(
        "number", "A cap in megawatts at the meter, cooling included.", low=1e-4, high=100_000
    )
    budget_usd = Option("usd", "A cap on the capital, such as 500M.", low=1, high=1e13)


class Rent(Columns, panel="Renting"):
    price = Hardware.price.replace(
        help="The rent: USD for a GPU-hour, or a name from `rackcost show prices`.",
        default=None,
        why_default="reserved, or a listed on-demand price if that costs less for the hours used",
    )
    billed_hours = Option(
        "name",
        "The hours that the rent is paid for.",
        choices=(ALL_HOURS, USED_HOURS),
        synonyms={"reserved": ALL_HOURS, "on-demand": USED_HOURS},
        why_default="all for a reserved price; used for an on-demand price or a number",
    )
    provider_pays = Option(
        "name",
        "What the provider does not bill: nothing, broken nodes, or spares and broken nodes.",
        default=NOTHING,
        choices=(NOTHING, BROKEN, SPARES),
        why_default="the renter takes the same whole racks or nodes, as in cost and plan",
    )
    rent_decline = Option(
        "share",
        "How much the rent falls in a year.",
        default=0.0,
        high=0.9,
        why_default="today's rent holds for the whole life",
    )


class Work(Columns, panel="The work"):
    utilization = Option(
        "share",
        "Share of the hours in which the fleet has work.",
        default=1.0,
        low=0.001,
        high=1,
        aliases=("utilisation",),
        why_default="always busy; clouds report 70% to 85%",
    )
    workload = Option(
        "name",
        "With a model: each system's best plan from plan, or its best replica from serve.",
        default=TRAIN,
        choices=(TRAIN, SERVE),
        synonyms={"training": TRAIN, "serving": SERVE, "inference": SERVE},
    )
    job_gpus = Option(
        "count",
        "The GPUs of one training job. The fleet is filled with such jobs.",
        low=1,
        high=MOST_GPUS,
        why_default=f"{USUAL_JOB_GPUS:,.0f}; on a small fleet, one job that takes what it can",
    )
    slice = Fleet.slice.replace(
        help="Nodes that a training job takes in each rack.",
        why_default="that of the best plan; without a model, the one that `spares` recommends",
    )
    precision = Option(
        "name",
        "As plan or serve takes it.",
        choices=tuple(dict.fromkeys(Training.precision.choices + Serving.precision.choices)),
        synonyms={"fp16": "bf16", "bfloat16": "bf16", "mxfp4": "fp4", "w4a16": "int4"},
        why_default="bf16, or for serving the format of a quantised checkpoint",
        echo="given",
    )


def _handed_on(panel: str, *options: Option) -> tuple[Option, ...]:
    """Options of plan or serve, which fill in their own defaults."""
    return tuple(
        option.replace(
            default=None,
            why_default=option.description.partition(" Default: ")[2].removesuffix("."),
            echo="given",
            panel=panel,
        )
        for option in options
    )


TRAINING_OPTIONS = _handed_on("Training, with a model", *Training, *Switches, Scheduling.cluster)
TRAINING_OPTIONS = tuple(option for option in TRAINING_OPTIONS if option != Work.precision)
SPEED = Target.min_tokens_per_s_per_user.replace(
    help="The speed that users need.", why_default=f"{USUAL_TOKENS_PER_S_PER_USER:.0f}"
)
SERVING_OPTIONS = _handed_on(
    "Serving, with --workload serve",
    *(option for option in Serving if option != Work.precision),
    SPEED,
    Target.max_ttft_s.replace(help="Limit on the time to the first token, with no queue."),
    Traffic.prefix_hit,
)
NETWORK_OPTIONS = _handed_on("The work", Nic.nic_gbps, Placement.oversubscription)
RATE_OPTIONS = (*(rate for rate in Rates if isinstance(rate, Option)), Soft.soft_mtbf_days)


class Bought(Columns):
    fleet_gpus = Column("count", "The GPUs in whole racks or nodes.")
    fleet_racks = Column("count", "Racks; nodes where the NVLink domain is one node.")
    facility_mw = Column("number", "Their provisioned power at the meter.")
    capex_usd = Column("usd", "Their capital cost.")
    capex_source = Column("text", "given, the source in your own table, or shipped estimate.")


class Owned(Columns):
    owned_usd_per_gpu_hour = Column("usd", "For every hour of the calendar: the next four.")
    capital_usd_per_gpu_hour = Column("usd", "The capital and its cost, less the residual value.")
    electricity_usd_per_gpu_hour = Column("usd", "Electricity, cooling included.")
    colocation_usd_per_gpu_hour = Column("usd", "The building.")
    support_usd_per_gpu_hour = Column("usd", "Staff and maintenance.")
    usable_fraction = Column("share", "GPUs that jobs or replicas hold: not spare, not broken.")
    goodput = Column("share", "Share of a training job's time that is kept work; 1 for serving.")
    owned_usd_per_useful_gpu_hour = Column(
        "usd", "Over utilization, usable_fraction and goodput. It does not compare unlike chips."
    )
    owned_usd_per_year = Column("usd", "The whole fleet, with the capital as a level payment.")


class Rented(Columns):
    rented_usd_per_gpu_hour = Column(
        "usd", "What is billed for the same work, as a level sum for every hour of the calendar."
    )
    rented_usd_per_useful_gpu_hour = Column("usd", "Over utilization, usable_fraction and goodput.")
    rented_usd_per_year = Column("usd", "The whole fleet.")
    break_even_utilization = Column(
        "share",
        "Owning wins above this, if the rent is billed for the hours used. Where all hours are "
        "billed, owning wins at any utilization if this is under 1.",
    )
    payback_months = Column("number", "Until the rent saved repays the capital; blank if never.")
    discounted_payback_months = Column("number", "The same with the cost of capital.")
    saving_usd_per_year = Column("usd", "Rented less owned: below 0, renting is cheaper.")
    npv_usd = Column("usd", "Today's worth of that saving over the life.")


class Tokens(Columns):
    useful_tokens_per_day = Column("number", "Tokens trained and kept, or output tokens served.")
    useful_tokens_per_day_per_mw = Column("number", "The same over facility_mw.")
    usd_per_billion_tokens = Column("usd", "When owned.")
    rented_usd_per_billion_tokens = Column("usd", "When rented.")
    tokens_low_per_day = Column("number", "Low end of the 80% band of useful_tokens_per_day.")
    tokens_high_per_day = Column("number", "High end of that band.")
    extrapolated = Column("switch", "True outside the measured range, where the band is wider.")
    layout = Column("text", "The best plan's job, or the best replica.")
    work = Column("text", "The precision, lengths and speed that the tokens are for.")


class Verdict(Columns):
    recommended = Column(
        "switch", "Whether to buy this fleet: it beats renting and, with a model, every rival."
    )
    choice = Column("text", "buy or rent: the cheaper way to have this system.")
    margin = Column("share", "What that choice saves, of the other's cost.")
    margin_error = Column("share", "The margin that the error of the prices could explain.")
    verdict = Column("text", f"choice, or: {TOO_CLOSE}, {NO_RENT}.")
    comparison = Column("count", "Rows with the same one compete. Without a model none do.")
    rank = Column("count", "With a model: 1 is the cheapest token, each bought or rented.")
    premium_vs_best = Column("share", "How much more a token costs than at rank 1.")
    premium_error = Column("share", "The premium that errors of speed and prices could explain.")
    system_verdict = Column("text", f"Among rivals: {CHEAPEST}, {DEARER} or {TOO_CLOSE}.")
    extra_usd_per_billion_tokens = Column(
        "usd",
        "Under a cap, for a rival that makes more tokens than rank 1: the price of those. If a "
        "token is worth more than this, the rival earns more.",
    )


class Terms(Columns):
    billed_share = Column("share", "Of the fleet's GPUs, those that the renter pays for.")
    bills_all_hours = Column("switch")
    other_price = Column("text", "Where no price was given: the best that is billed the other way.")
    other_usd_per_gpu_hour = Column("usd")
    first_rent_usd_per_gpu_hour = Column("usd", "rented_usd_per_gpu_hour, before any decline.")
    capex_is_shipped = Column("switch")
    rent_is_shipped = Column("switch")
    tokens_per_gpu_hour = Column("number", "Of a busy fleet, over all its GPUs.")
    slow_factor = Column("number", "On the tokens, at the low end of their band.")
    fast_factor = Column("number", "The same at the high end.")
    case = Case.case
    rival = Column("text", "The system; with its scenario's number if it competes with itself.")


class CashFlow(Columns):
    scenario = Case.scenario
    case = Case.case
    year = Column("number", "Years from the purchase to the end of the period; 0 is the purchase.")
    capital_usd = Column("usd", "The purchase; or below 0 the sale, on a last line of its own.")
    electricity_usd = Column("usd", "In the period.")
    colocation_usd = Column("usd", "In the period.")
    support_usd = Column("usd", "In the period.")
    owned_usd = Column("usd", "The sum of those four.")
    rented_usd = Column("usd", "The rent for the same work.")
    saving_usd = Column("usd", "Rented less owned.")
    cumulative_owned_usd = Column("usd", "Cash spent on owning so far.")
    cumulative_rented_usd = Column("usd", "Cash spent on renting so far.")
    discounted_owned_usd = Column("usd", "cumulative_owned_usd, at today's worth.")
    discounted_rented_usd = Column("usd", "cumulative_rented_usd, at today's worth.")


class Sensitivity(Columns):
    comparison = Verdict.comparison
    case = Column("text", "The inputs that tell its cheapest row from the others.")
    advice = Column("text", "The comparison's cheapest choice.")
    input = Column("text", "An option, or speed: a factor on the tokens.")
    input_of = Column("text", "The system whose input it is; blank if it moves for all.")
    value = Column("number", "Its value now.")
    low = Column("number", "The low end of its likely range.")
    high = Column("number", "The high end.")
    change_at_low = Column("share", "The change at low in what the advice pays for useful work.")
    change_at_high = Column("share", "The same at high.")
    break_even_below = Column("number", "Below this value another choice wins; blank if none does.")
    winner_below = Column("text", "That choice.")
    break_even_above = Column("number", "Above this value another choice wins; blank if none does.")
    winner_above = Column("text", "That choice.")
    reverses_in_range = Column("switch", "Whether either lies within the likely range.")


# No part of this command was released before the rest, so its columns keep the order given here.
OPTIONS: tuple[Option, ...] = tuple(
    option.replace(release=1)
    for option in (
        Hardware.system,
        *Size,
        *Own,
        *Rent,
        *MODEL_OPTIONS,
        *Work,
        *NETWORK_OPTIONS,
        *TRAINING_OPTIONS,
        *SERVING_OPTIONS,
        *(option.replace(panel="Failures", echo="last") for option in RATE_OPTIONS),
        *(option.replace(panel="Checkpoints", echo="last") for option in Saves),
        FILLED_IN,
    )
)
ANSWERS = (*Bought, *Owned, *Priced, *Rented, *Tokens)


def telling_options(rows: Rows) -> list[Option]:
    """The inputs that may name a row. One --racks differs by system, but tells nothing more."""
    return [o for o in OPTIONS if o.name in rows.context.swept and o != FILLED_IN]
