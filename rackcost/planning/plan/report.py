"""The page of ``plan``: the ranked slices, the winner, its saving and how firm it is."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import GIGA, TERA
from rackcost.inputs.labels import Labels
from rackcost.output.pages import Field, Row, table, varying, working, yes_no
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
from rackcost.planning.cost.report import has_racks, rack_word
from rackcost.planning.plan.calculator import CALCULATOR, is_priced, price_of_token
from rackcost.planning.plan.sensitivity import Flip, Sensitivity, sensitivities
from rackcost.planning.schedulers import kueue_lines, slurm_lines
from rackcost.reliability.report import failure_facts, footer, rack_facts, save_facts
from rackcost.training.report import layout_sentence, layout_words

_TIE = 0.001
_INPUTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "mtbf": ("node MTBF", lambda days: f"{number(days, 2)} d"),
    "repair": ("repair time", lambda days: f"{number(days, 2)} d"),
    "nic": ("NIC rate", lambda gbps: f"{count(gbps)} Gb/s"),
    "price": ("price", usd),
    "error": (
        "model error",
        lambda factor: percent(factor - 1, int(abs(factor - 1) < 0.1), signed=True),
    ),
}


def report(rows: Rows) -> list[Block]:
    ran = rows.ok()
    winners = ran.take(ran["rank"] == 1)
    if not ran.blank("emit").all():
        return [_to_paste(winners.row(index)) for index in range(winners.size)]
    facts = footer(ran, failure_facts(ran) + rack_facts(ran) + save_facts(ran))
    if winners.size > 1:
        best = rows.take((rows["rank"] == 1) | rows.blank("rank"))
        return ["The best plan for each case; --csv has every slice.", *_table(best), facts]
    plans = ran.take(np.argsort(ran["rank"]))
    return [
        _heading(plans),
        *_table(rows),
        _decision(plans.row()),
        _savings(plans.row()),
        *_firmness(plans.take(plans["meets_limits"] == 1)),
        facts,
    ]


def explain(rows: Rows) -> list[Block]:
    row = rows.take(np.argmin(rows["rank"], keepdims=True)).row()
    tokens = f"{number(row['useful_tokens_per_day'] / GIGA, 4)} billion"
    paid = usd(row["total_usd_per_day"] - row["backfill_usd_per_day"])
    step_s, goodput, running = (
        number(row[n], 4) for n in ("step_time_s", "goodput", "running_share")
    )
    steps = [
        (
            "kept tokens a day = batch x seq_len / step x goodput x running share x 86,400",
            f"{count(row['global_batch'])} x {count(row['seq_len'])} / {step_s} x {goodput} x "
            f"{running} x 86,400 = {tokens}",
        ),
        (
            "price of a billion = (all that is paid a day - backfill) / kept tokens a day",
            f"{paid} / {tokens} = {usd(row['usd_per_billion_tokens'])}",
        ),
    ]
    if math.isfinite(row["days"]):
        numbers = f"{_tokens(row['tokens'])} / {tokens} = {number(row['days'])}"
        steps.append(("days = tokens / kept tokens a day", numbers))
    return [
        *working("The best plan:", steps),
        "`rackcost plan ... --csv | rackcost cost --from - --explain` works through its ledger, "
        "and the same with step-time through its step.",
    ]


def _to_paste(row: Row) -> Lines:
    lines = slurm_lines if row["emit"] == "slurm" else kueue_lines
    nodes, slice_nodes, node_gpus = (int(row[name]) for name in ("nodes", "slice", "gpus_per_node"))
    advice = f"# Run with {layout_words(row)}, and save every {duration(row['used_interval_s'])}."
    return Lines([*lines(nodes, slice_nodes, node_gpus, row["nodes_per_domain"] > 1), advice])


def _tokens(tokens: float) -> str:
    return f"{tokens / TERA:,.4g}T" if tokens >= TERA else f"{tokens / GIGA:,.4g}B"


def _is_one_system(rows: Rows) -> bool:
    return len(rows.labels("system").compact().values) == 1


def _heading(plans: Rows) -> str:
    row = plans.row()
    size = f"{count(row['gpus'])} GPUs in a shared fleet"
    if has_racks(row):
        size = counted(row["racks"], rack_word(row))
        if not _is_one_system(plans):
            size = f"{count(row['paid_gpus'])} GPUs of its own"
    system = f" of {row['system']}" * _is_one_system(plans)
    tokens = f", {_tokens(row['tokens'])} tokens" if math.isfinite(row["days"]) else ""
    resized = len(set(plans["global_batch"])) > 1
    batch = counted(row["global_batch"] / row["gpus"], "sequence")
    return (
        f"{row['model'] or 'Your model'} on {size}{system}{tokens}, in {row['precision']}. "
        "A slice is the nodes that the job takes in each rack; each has its own best layout"
        + (f", and {batch} a GPU in a step (--global-batch)." if resized else ".")
    )


def _table(rows: Rows) -> list[Block]:
    ran = rows.ok()
    layouts = Labels.of(
        layout_words(row) if row["status"] == "ok" else ""
        for row in map(rows.row, range(rows.size))
    )
    price = Field("usd_per_billion_tokens", "a billion\ntokens", usd)
    if not is_priced(ran):
        price = Field("gpu_hours_per_billion_tokens", "GPU-hours\na billion", number)
    fields = [
        Field("slice", "slice"),
        Field("gpus", "GPUs", count),
        price,
        *[Field("days", "days", number)] * (not ran.blank("days").all()),
        *[Field("meets_limits", "in\nlimits", yes_no)] * bool((ran["meets_limits"] == 0).any()),
        Field("layout", "layout"),
        Field("tokens_per_s_per_gpu", "tokens/s\na GPU", count),
        Field("usable_fraction", "usable\nshare", percent),
        Field("goodput", "good-\nput", percent),
    ]
    return table(rows.set(layout=layouts), varying(rows, CALCULATOR.options), fields)


def _decision(row: Row) -> str:
    ask = f"{count(row['nodes'])} nodes of {row['system']}"
    if row["nodes_per_domain"] > 1:
        spares = row["nodes_per_domain"] % row["slice"]
        ask = f"--segment {row['slice']:.0f}: {ask}" + f", with {spares:.0f} spare a rack" * (
            spares > 0
        )
    lines = [
        f"Use {ask}. Save every {duration(row['used_interval_s'])}.",
        f"Layout: {layout_sentence(row)}; {count(row['global_batch'])} sequences a step, in "
        f"{duration(row['step_time_s'])}{', extrapolated' * bool(row['extrapolated'])}.",
    ]
    if math.isfinite(row["days"]):
        days = (
            f"{number(row['days'])} days ({number(row['days_low'])} to {number(row['days_high'])})"
        )
        low, total, high = (short_usd(row[f"total{end}_usd"], 3) for end in ("_low", "", "_high"))
        cost = f" and {total} ({low} to {high})" * math.isfinite(row["total_usd"])
        lines.append(f"It takes {days}{cost}, with 80% bands from the step's error.")
    return "\n".join(lines)


def _savings(row: Row) -> str:
    def outcome(habit: str) -> str:
        saving = row[f"saving_vs_{habit}"]
        if abs(saving) < _TIE:
            return "saves nothing"
        dollars = abs(row["total_usd"] * saving / (1 - saving))
        amount = f" ({short_usd(dollars, 3)})" if dollars > 0 else ""
        return f"{'saves' if saving > 0 else 'costs an extra'} {percent(abs(saving))}{amount}"

    in_order = "- Against the luck of getting every healthy node in order, this plan {}."
    if has_racks(row):
        in_order = (
            "- A job alone on its racks is not scattered, but gets their healthy nodes in order. "
            "Against that, this plan {}. Small slices, too, then do better than the table's "
            "guarantee of one slice to a rack."
        )
    lines = {
        "full_racks": "- Against rigid whole racks, this plan {}.",
        "no_topology": "- Against no topology request, priced as a scattered job, it {}.",
        "in_order": in_order,
    }
    known = (habit for habit in lines if math.isfinite(row[f"saving_vs_{habit}"]))
    return "\n".join(lines[habit].format(outcome(habit)) for habit in known)


def _firmness(plans: Rows) -> list[Block]:
    found = sensitivities(plans)
    cells = [
        (
            _INPUTS[each.name][0],
            " to ".join(map(_INPUTS[each.name][1], each.ends)),
            " to ".join(percent(change, 0, signed=True) for change in each.changes),
            _flips(plans, each),
        )
        for each in found
    ]
    first, second = (_INPUTS[each.name][0] for each in found[:2])
    verdict = f"How firm: {first} moves the cost of a token most, then {second}."
    if plans.size > 1:
        prices = price_of_token(plans)
        margin = prices[1] / prices[0] - 1
        gap = f"{percent(margin)} dearer" if margin >= _TIE else "a tie"
        verdict += f" The runner-up, {_name(plans, 1)}, is {gap}."
    return [verdict, Grid(("", "likely range", "a token", "the winner changes"), cells, (0, 1, 3))]


def _flips(plans: Rows, sensitivity: Sensitivity) -> str:
    show = _INPUTS[sensitivity.name][1]
    flips: list[tuple[str, Flip | None]] = [
        ("below", sensitivity.below),
        ("above", sensitivity.above),
    ]
    found = [
        f"{side} {show(flip.value)}: {_name(plans, flip.winner)}" for side, flip in flips if flip
    ]
    return "\n".join(found) or "never"


def _name(plans: Rows, index: int) -> str:
    row, winner = plans.row(index), plans.row()
    if row["system"] != winner["system"]:
        return str(row["system"])
    return f"slice {row['slice']:.0f}" if row["slice"] != winner["slice"] else layout_words(row)
