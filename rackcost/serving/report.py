"""The page of ``serve``."""

from __future__ import annotations

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.network.placements import Placement
from rackcost.output.pages import Field, input_field, price_line, table, varying, yes_no
from rackcost.output.terminal import Block, Grid, count, duration, number, percent, usd
from rackcost.reliability.columns import Rates
from rackcost.serving.columns import (
    ALL_IN,
    DISAGGREGATED,
    MIN_SPEED,
    MODE_AND_CHOSEN,
    OPTIONS,
    RATE,
    SPEED,
    Choice,
    Cost,
    Demand,
    Deployment,
    Fleet,
    Latency,
    Memory,
    Range,
    Serving,
    Tax,
)
from rackcost.serving.groups import (
    folds_placements,
    has_several_systems,
    is_frontier,
    leading_placements,
)
from rackcost.serving.lines import LOSSES, PLACEMENTS, Line, Scattered, lines_of
from rackcost.serving.memory import misfit_sentences
from rackcost.serving.tables import BetterBuy, Comparison, Verdict
from rackcost.serving.verdicts import comparison

_HAVE_OWN_FIELD = (*MODE_AND_CHOSEN, Hardware.system, MIN_SPEED)
_MOST_KEYS = 3
_NOTICEABLE_LOSS = 0.005
_ALL_IN = Field(ALL_IN, "all-in", usd)
_BARE = Field(Cost.usd_per_million_output_tokens, "$ per\n1M\noutput", usd)
_RATE = Field(RATE, "output\ntok/s\na GPU", number)
_SETTINGS: dict[Option, str] = {
    MODEL: "{}",
    Hardware.system: "on {}",
    Serving.engine: "with {}",
    Serving.precision: "{} weights",
    Serving.kv_precision: "{} KV cache",
    Serving.input_len: "{} tokens in",
    Serving.output_len: "{} out",
    Serving.mtp: "{} drafts a step",
}


def report(result: Result[None]) -> list[Block]:
    rows = result.rows
    lines, better_buys = lines_of(result.table(Comparison), result.table(BetterBuy), rows)
    better_buys = better_buys.take(better_buys.get(Verdict.recommended) == 1)
    keys = _keys(lines, better_buys)
    ran = lines.ok()
    main, buying = table(lines, keys, _fields(lines)), _purchase(ran, keys)
    conclusion = [_reach(rows), comparison(result, ran) or _summary(ran), _misfits(ran)]
    return [
        _heading(ran),
        *main,
        _legend(ran, has_all_in=bool(buying or better_buys.size) or _has_all_in(main)),
        *buying,
        " ".join(filter(None, conclusion)),
        *_better_buys(better_buys, lines, keys),
        _placement(ran),
        " ".join(filter(None, [_trust(rows.ok()), price_line(ran)])),
    ]


def _keys(lines: Rows, better_buys: Rows) -> list[Option]:
    """The inputs that tell the lines apart. Where they would crowd out the answers, as in a
    sheet of unrelated runs, the model stands for them and ``row`` numbers the scenarios."""
    keys = [option for option in varying(lines, OPTIONS) if option not in _HAVE_OWN_FIELD]
    if len(keys) <= _MOST_KEYS:
        return keys
    rows_a_scenario = PLACEMENTS if folds_placements(lines) else 1
    for shown in (lines, better_buys):
        shown[Line.row] = shown.origin // rows_a_scenario + 1
    return [option for option in keys if option == MODEL]


def _heading(rows: Rows) -> str:
    """The settings that all lines share, and the defaults that differ between them."""
    shown = varying(rows, OPTIONS)
    parts = []
    for option, words in _SETTINGS.items():
        values = list(dict.fromkeys(map(plain, rows[option].tolist())))
        if option not in shown and values != [""]:
            parts.append(words.format(listing(values, "or")) + " by default" * (len(values) > 1))
    text = ", ".join(parts).replace(", on ", " on ").replace(", with ", " with ")
    return f"Serving {text}." if text else ""


def _leading_fields(lines: Rows) -> list[Field]:
    wanted = [
        (Field(Line.row, "row", count), Line.row in lines),
        (Field(MIN_SPEED, "min\ntok/s\na user"), not lines.blank(MIN_SPEED).all()),
        (Field(Hardware.system, "system"), has_several_systems(lines)),
    ]
    return [field for field, is_wanted in wanted if is_wanted]


def _fields(lines: Rows) -> list[Field]:
    has_target = not lines.blank(MIN_SPEED).all()
    has_ratio = not lines.blank(Verdict.throughput_ratio).all()
    folded, one_system = folds_placements(lines), not has_ratio
    has_loss = (lines[Tax.throughput_loss] > 0).any()
    is_crowded = has_target and has_ratio and has_loss and not lines.given(Choice.batch).any()
    wanted = [
        (Field(Line.replica, "replica"), True),
        (Field(Choice.batch, "batch", count), not is_crowded),
        (Field(Memory.fits, "fits", yes_no), (lines[Memory.fits] == 0).any()),
        (Field(SPEED, "tok/s\na user", number), not has_target or one_system),
        (_RATE, True),
        (Field(Verdict.throughput_ratio, "ratio", lambda ratio: f"{ratio:.2f}x"), has_ratio),
        (Field(Tax.throughput_loss, "loss", _whole_percent), has_loss),
        (_BARE, True),
        (_ALL_IN, lines.blank(Demand.requests_per_s).any()),
        (Field(Scattered.loss, "scatter\nloss", _whole_percent), folded),
        (Field(Latency.ttft_s, "first\ntoken", duration), one_system),
        (Field(Memory.memory_gib, "GiB a\nGPU", count), one_system),
    ]
    return [*_leading_fields(lines), *(field for field, is_wanted in wanted if is_wanted)]


def _whole_percent(share: float) -> str:
    return percent(share, 0)


def _has_all_in(blocks: list[Block]) -> bool:
    """A table that would be too wide drops columns."""
    return any(_ALL_IN.header in block.headers for block in blocks if isinstance(block, Grid))


def _legend(rows: Rows, *, has_all_in: bool) -> str:
    down = rows[Rates.unavailability]
    shares = " to ".join(dict.fromkeys(map(percent, (down.min(), down.max()))))
    all_in = f"All-in adds the GPUs left over and the nodes that are down ({shares})."
    prefill = "+P: with prefill GPUs, which the figures count."
    has_prefill = rows[Choice.mode].isin(DISAGGREGATED).any()
    return " ".join([all_in] * has_all_in + [prefill] * bool(has_prefill))


def _better_buys(buys: Rows, lines: Rows, keys: list[Option]) -> list[Block]:
    if not buys.size:
        return []
    fields = [
        *map(input_field, keys),  # named here, since they may not vary among so few rows
        *_leading_fields(lines),
        Field(Line.replica, "replica"),
        _ALL_IN,
        _BARE,
        _RATE,
        Field(Choice.batch, "batch", count),
    ]
    these = "These replicas leave" if buys.size > 1 else "This replica leaves"
    return [
        f"The better buy is not the one above, which has the most tokens a GPU. {these} fewer "
        "GPUs idle, for the lowest all-in price:",
        *table(buys, [], fields),
    ]


def _purchase(rows: Rows, keys: list[Option]) -> list[Block]:
    buying = rows.take(~rows.blank(Demand.requests_per_s))
    if not buying.size:
        return []
    in_racks = set((buying[Hardware.nodes_per_domain] > 1).tolist())
    unit = "racks or\nnodes" if len(in_racks) > 1 else "racks" if True in in_racks else "nodes"
    fields = [
        *_leading_fields(buying),
        Field(Fleet.racks_needed, unit, count),
        Field(Fleet.gpus_needed, "GPUs", count),
        Field(Fleet.power_kw, "kW", count),
        _ALL_IN._replace(header="all-in\n$ per 1M"),
        Field(Fleet.total_usd_per_day, "$ a day", usd),
        Field(Fleet.replicas_needed, "replicas", count),
    ]
    demands = np.unique(buying[Demand.requests_per_s])
    demand = f"{plain(float(demands[0]))} requests/s" if len(demands) == 1 else "the demand"
    return [f"To serve {demand}:", *table(buying, keys, fields)]


def _reach(rows: Rows) -> str:
    """For a frontier: how fast it gets."""
    if not is_frontier(rows):
        return ""
    ran = rows.ok()
    systems, speed = ran[Hardware.system], ran[SPEED]
    fastest = [
        f"{number(speed[systems.isin(name)].max())} on {name}" for name in systems.compact().values
    ]
    return (
        f"The frontier ends at {listing(fastest).replace(' on ', ' tokens/s a user on ', 1)}; "
        "--csv lists more of its points, and --plot draws it."
    )


def _summary(rows: Rows) -> str:
    """The only line, or the cheapest, in words."""
    fitting = rows.take((rows[Memory.fits] == 1) & (rows[Latency.meets_targets] == 1))
    if not fitting.size:
        return ""
    prices = fitting[Cost.usd_per_million_output_tokens]
    row = fitting.row(int(np.lexsort((-fitting[RATE], prices))[0]))
    gpus = f"{count(row[Deployment.replica_gpus])} GPU{'s' * (row[Deployment.replica_gpus] > 1)}"
    if row[Deployment.prefill_gpus]:
        gpus += f", fed by {number(row[Deployment.prefill_gpus], 2)} prefill GPUs,"
    price = row[Cost.usd_per_million_output_tokens]
    dollars = f", for {usd(price)} a million output tokens ({usd(row[ALL_IN])} all-in)"
    return (
        f"{'On the cheapest line, a' if rows.size > 1 else 'A'} replica of {gpus} gives each user "
        f"a token every {duration(row[Latency.tpot_s])}, the first after "
        f"{duration(row[Latency.ttft_s])}{dollars * row.has(ALL_IN)}."
    )


def _misfits(rows: Rows) -> str:
    first = rows.take(np.flatnonzero(rows[Memory.fits] == 0)[:1])
    if not first.size:
        return ""
    which = "Lines that do not fit are a what-if. First," if rows.size > 1 else "This cannot run:"
    return f"{which} {misfit_sentences(first).at(0)}."


def _placement(rows: Rows) -> str:
    folded = folds_placements(rows)
    if folded and (rows[Deployment.replica_gpus] <= rows[Hardware.gpus_per_node]).all():
        return "A replica sits in one node, so placement costs it nothing."
    sentences = [_worst_loss(rows, folded=folded)]
    if (rows[Latency.meets_targets] == 0).any():
        sentences.append(
            "The targets are met when packed, and that layout is held, so some lines miss them: "
            "--retune searches again."
        )
    one_node = rows[Hardware.nodes_per_domain] == 1
    if one_node.any() and (folded or not rows.context.from_sheet):
        systems = listing(map(str, rows[Hardware.system][one_node].compact().values))
        sentences.append(
            f"On {systems} the node is the NVLink domain, so only --oversubscription separates "
            "placements."
        )
    return " ".join(sentences).strip()


def _worst_loss(rows: Rows, *, folded: bool) -> str:
    loss_column, tax_column, speed_column = Scattered if folded else LOSSES
    loss = np.nan_to_num(rows[loss_column])
    if loss.max() < _NOTICEABLE_LOSS:
        return ""
    row = rows.row(int(loss.argmax()))
    how = "Scattered a node a rack" if folded else f"With --placement {row[Placement.placement]}"
    tax, speed = row[tax_column], row[speed_column]
    dollars = f", or {usd(tax)} a day," if tax == tax else ""
    lost = f"{'up to ' if (loss > 0).sum() > 1 else ''}{_whole_percent(loss.max())}"
    if row[Choice.retune]:
        return f"{how}, the best layout gives {lost} fewer tokens a decode GPU than packed."
    return (
        f"{how}, a replica of {row[Deployment.replica_gpus]:.0f} GPUs loses {lost} of its "
        f"throughput{dollars} and users get {number(speed)} tokens/s. That is extrapolated."
    )


def _trust(rows: Rows) -> str:
    shown = leading_placements(rows)
    row = shown.row(int(shown[Range.extrapolated].argmin()))
    tpot_s, ends_s = row[Latency.tpot_s], (row[Latency.tpot_low_s], row[Latency.tpot_high_s])
    low, high = (percent(round(end_s / tpot_s, 6) - 1, 0, signed=True) for end_s in ends_s)
    reasons = [str(why) for why in shown[Range.unmeasured].compact().values if why]
    beyond = f" Extrapolated in part: no published run has {listing(reasons, 'or')}."
    if shown[Range.extrapolated].all():
        beyond = beyond.replace(" in part", "")
    return f"Time per token: {low} to {high} (80% band).{beyond * bool(reasons)}"
