"""The page of ``plan``: the ranked slices, the winner, its savings and its sensitivity."""

from collections.abc import Callable, Iterator

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Row, Rows
from rackcost.formulas.arrays import GIGA, TERA, lowest_in_group
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.output.pages import Field, table, yes_no
from rackcost.output.terminal import (
    Block,
    Grid,
    Lines,
    count,
    counted,
    duration,
    number,
    percent,
    short_usd,
    usd,
)
from rackcost.planning.columns import BUSY, IDLE, Breakdown, Cost, Job, LedgerTerms
from rackcost.planning.cost.report import assumptions, own_racks
from rackcost.planning.objective import TIE
from rackcost.planning.plan.columns import (
    BASELINES,
    OPTIONS,
    Comparison,
    Goal,
    Plan,
    Saving,
    Sensitivity,
)
from rackcost.planning.schedulers import JobRequest, kueue_lines, slurm_lines
from rackcost.reliability.checkpoint.columns import Goodput
from rackcost.reliability.report import is_common
from rackcost.training.advice_report import default_batch_words, request, that_matters
from rackcost.training.columns import BATCH, CLUSTER, GPUS, Condition, Memory, StepTime, Training
from rackcost.training.memory_report import memory_verdicts
from rackcost.training.report import layout_sentence, layout_words

_MOST_PLANS = 8
_IF_CLUSTER = {
    BUSY: "other jobs share the racks",
    IDLE: "the job gets its nodes in order, on racks that stand free",
}
_LAYOUT = Column("text", name="layout")
_INPUTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "node_mtbf_days": ("node MTBF", lambda days: f"{number(days, 2)} d"),
    "repair_days": ("repair time", lambda days: f"{number(days, 2)} d"),
    "nic_gbps": ("NIC rate", lambda gbps: f"{count(gbps)} Gb/s"),
    "price": ("price", usd),
    "model_error": ("model error", lambda x: percent(x - 1, int(abs(x - 1) < 0.1), signed=True)),
}


def report(result: Result[None]) -> list[Block]:
    rows, ran = result.rows, result.rows.ok()
    winners = ran.take(ran[Plan.rank] == 1)
    if not ran.blank(Goal.emit).all():
        return [_to_paste(winners, index) for index in range(winners.size)]
    memory = list(memory_verdicts(winners))
    if winners.size > 1:
        grid = _table(rows.take((rows[Plan.rank] == 1) | rows.blank(Plan.rank)))
        return [
            "The best plan for each case; --csv has every slice.",
            *grid,
            *memory,
            assumptions(ran),
        ]
    plans = ran.take(np.argsort(ran[Plan.rank]))
    best = plans.row()
    return [
        _decision(best),
        _savings(best),
        _heading(plans),
        *_table(_shortlist(rows)),
        _left_out(plans),
        *_conditions(best, result.table(Condition)),
        *memory,
        *_sensitivity(plans.take(plans[Plan.meets_limits] == 1), result.table(Sensitivity)),
        assumptions(ran),
    ]


def _shortlist(rows: Rows) -> Rows:
    """The best plan of every system, then the next best; and the rows that could not run."""
    rank = rows[Plan.rank]
    leads = np.isin(
        np.arange(rows.size), lowest_in_group(rows[Hardware.system].compact().codes, rank)
    )
    shown = np.lexsort((rank, ~(leads | np.isnan(rank))))[: max(_MOST_PLANS, leads.sum())]
    return rows.take(np.sort(shown))


def _left_out(plans: Rows) -> str:
    more = plans.size - _MOST_PLANS
    text = f"--csv has the other {more}. " * (more > 0)
    cheaper = plans.take((plans[Comparison.premium_vs_best] < 0) & (plans[Plan.meets_limits] == 1))
    if not cheaper.size:
        return text.strip()
    row = cheaper.row()
    why = "leaves no margin of memory"
    if not row[Memory.memory_is_tight]:
        why = "rests on links that no published run has measured, and its error is larger than that"
    gap = percent(-row[Comparison.premium_vs_best])
    return f"{text}On paper {rival_name(row, plans.row())} is {gap} cheaper, but it {why}."


def _conditions(best: Row, conditions: Rows) -> Iterator[str]:
    def then(other: Row) -> str:
        change = other[Condition.price_change]
        price = f"{percent(abs(change))} {'more' if change > 0 else 'less'}"
        if best[Plan.usd_per_billion_tokens] > 0:
            price = f"{usd(best[Plan.usd_per_billion_tokens] * (1 + change))} a billion, {price}"
        asked = f"with {request(other[Condition.advised_slice])}, "
        return asked * (best[Hardware.nodes_per_domain] > 1) + f"a token costs {price}"

    if other := that_matters(conditions, CLUSTER):
        yield (
            f"If {_IF_CLUSTER[other[Condition.cluster]]} (--cluster {other[Condition.cluster]}), "
            f"the best for a job of this size is: {then(other)}."
        )
    if other := that_matters(conditions, BATCH):
        yield (
            f"This depends on {default_batch_words(best)}. At --global-batch "
            f"{other[Condition.global_batch]:.0f} the best for a job of this size is: "
            f"{then(other)}. Give your own batch."
        )


def price_field(rows: Rows) -> Field:
    """Dollars or, where no system has a price, GPU-hours."""
    if (rows[Plan.usd_per_billion_tokens] > 0).any():
        return Field(Plan.usd_per_billion_tokens, "a billion\ntokens", usd)
    return Field(Plan.gpu_hours_per_billion_tokens, "GPU-hours\na billion", number)


def run_tokens(row: Row) -> str:
    tokens = row[Goal.tokens]
    return f"{tokens / TERA:,.4g}T" if tokens >= TERA else f"{tokens / GIGA:,.4g}B"


def rival_name(rival: Row, winner: Row) -> str:
    """A plan, by what tells it from the winner."""
    if rival[Hardware.system] != winner[Hardware.system]:
        return rival[Hardware.system]
    same_slice = rival[Job.slice] == winner[Job.slice]
    return layout_words(rival) if same_slice else f"slice {rival[Job.slice]:.0f}"


def _to_paste(winners: Rows, index: int) -> Lines:
    row = winners.row(index)
    lines = slurm_lines if row[Goal.emit] == "slurm" else kueue_lines
    system = winners.catalog.system(row[Hardware.system])
    sizes = int(row[GPUS]), int(system.gpus_per_node), int(row[Job.slice])
    job = JobRequest(row[MODEL], system.accelerator, *sizes, system.nodes_per_domain > 1)
    every = duration(row[Breakdown.used_interval_s])
    advice = f"# Run with {layout_words(row)}, and save every {every}."
    return Lines([*lines(job), advice])


def _heading(plans: Rows) -> str:
    row, one_system = plans.row(), is_common(plans, Hardware.system)
    size = f"{count(row[GPUS])} GPUs in a shared fleet"
    if row.has(Job.racks):
        paid = count(round(row[LedgerTerms.paid_gpus]))
        size = own_racks(row) if one_system else f"{paid} GPUs of its own"
    size += f" of {row[Hardware.system]}" * one_system
    tokens = f", {run_tokens(row)} tokens" if row.has(Goal.tokens) else ""
    return (
        f"{row[MODEL] or 'Your model'} on {size}{tokens}, in {row[Training.precision]}. A slice is "
        "the nodes that the job takes from each rack (--segment); 1 means no segment."
    )


def _table(rows: Rows) -> list[Block]:
    each = map(rows.row, range(rows.size))
    layouts = Labels.of(layout_words(row) if row.has(Plan.rank) else "" for row in each)
    fields = [
        Field(Job.slice, "slice"),
        Field(GPUS, "GPUs", count),
        price_field(rows),
        *[Field(Plan.days, "days", number)] * (not rows.blank(Plan.days).all()),
        *[Field(Plan.meets_limits, "in\nlimits", yes_no)] * (0 in rows[Plan.meets_limits]),
        Field(_LAYOUT, "layout"),
        Field(StepTime.tokens_per_s_per_gpu, "tokens/s\na GPU", count),
        Field(Cost.usable_fraction, "usable\nshare", percent),
        Field(Goodput.goodput, "goodput", percent),
    ]
    return table(rows.set({_LAYOUT: layouts}), OPTIONS, fields)


def _decision(row: Row) -> str:
    ask = f"{counted(row[Plan.nodes], 'node')} of {row[Hardware.system]}"
    if row[Hardware.nodes_per_domain] > 1:
        ask += f" with {request(row[Job.slice])}"
    price = f"{number(row[Plan.gpu_hours_per_billion_tokens])} GPU-hours"
    if row[Plan.usd_per_billion_tokens] > 0:
        price = usd(row[Plan.usd_per_billion_tokens])
    step = duration(row[Cost.step_time_s]) + ", extrapolated" * bool(row[Cost.extrapolated])
    batch = count(row[Training.global_batch])
    lines = [
        f"Ask for {ask}: {price} for a billion useful tokens.",
        f"Layout: {layout_sentence(row)}; {batch} sequences a step, in {step}. "
        f"Save every {duration(row[Breakdown.used_interval_s])}.",
    ]
    if row.has(Plan.days):
        days = (number(row[end]) for end in (Plan.days, Plan.days_low, Plan.days_high))
        totals = (Plan.total_usd, Plan.total_low_usd, Plan.total_high_usd)
        takes = "{} days ({} to {})".format(*days)
        if row.has(Plan.total_usd):
            takes += " and {} ({} to {})".format(*(short_usd(row[end], 3) for end in totals))
        lines.append(f"It takes {takes}, with 80% bands from the step's error.")
    return "\n".join(lines)


def _savings(row: Row) -> str:
    def outcome(saving: Saving) -> str:
        share, dollars = row[saving.share], row[saving.usd]
        if abs(share) < TIE:
            return "saves nothing"
        amount = f" ({short_usd(abs(dollars), 3)})" if abs(dollars) > 0 else ""
        return f"{'saves' if share > 0 else 'costs an extra'} {percent(abs(share))}{amount}"

    others = {
        "no_topology": ("asking for no segment", 1),
        "full_racks": ("taking only whole racks", row[Hardware.nodes_per_domain]),
    }
    outcomes = [
        f"{outcome(BASELINES[name])} against {words}"
        for name, (words, size) in others.items()
        if row.has(BASELINES[name].share) and row[Job.slice] != size
    ]
    return f"That {', and '.join(outcomes)}." if outcomes else ""


def _sensitivity(plans: Rows, inputs: Rows) -> list[Block]:
    cells = [_sensitivity_cells(inputs.row(at)) for at in range(inputs.size)]
    verdict = f"Sensitivity: {cells[0][0]} moves the cost of a token most, then {cells[1][0]}."
    plans = plans.take(~(plans[Comparison.premium_vs_best] < 0))
    if plans.size > 1:
        margin = plans.row(1)[Comparison.premium_vs_best]
        gap = f"is {percent(margin)} dearer" if margin >= TIE else "is a tie"
        gap = "has no price" if np.isnan(margin) else gap
        verdict += f" The runner-up, {rival_name(plans.row(1), plans.row())}, {gap}."
    return [
        verdict,
        Grid(
            ("input", "likely range", "a token's cost", "the best plan changes"), cells, (0, 1, 3)
        ),
    ]


def _sensitivity_cells(row: Row) -> tuple[str, ...]:
    label, show = _INPUTS[row[Sensitivity.input]]
    changes = (row[Sensitivity.change_at_low], row[Sensitivity.change_at_high])
    sides = (
        ("below", row[Sensitivity.break_even_below], row[Sensitivity.winner_below]),
        ("above", row[Sensitivity.break_even_above], row[Sensitivity.winner_above]),
    )
    return (
        label,
        f"{show(row[Sensitivity.low])} to {show(row[Sensitivity.high])}",
        " to ".join(percent(change, 0, signed=True) for change in changes),
        "\n".join(f"{side} {show(value)}: {plan}" for side, value, plan in sides if plan)
        or "never",
    )
