"""The page of ``serve``."""

from __future__ import annotations

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.network.placements import PACKED, PLACEMENT
from rackcost.output.pages import Field, input_field, price_line, table, varying, yes_no
from rackcost.output.terminal import Block, Grid, count, duration, number, percent, usd
from rackcost.serving.columns import OPTIONS
from rackcost.serving.explain import explain
from rackcost.serving.layouts import misfit_sentences
from rackcost.serving.lines import ALL_IN, RATE, SPEED, folds_placements, is_frontier, page_of
from rackcost.serving.peak import Peak
from rackcost.serving.replica import DISAGGREGATED

__all__ = ["explain", "report"]

_HAVE_OWN_FIELD = ("tp", "attention_dp", "ep", "mode", "batch", "system", SPEED)
_MOST_KEYS = 3
_NOTICEABLE_LOSS = 0.005
_MOST_LISTED = 5
_ALL_IN = Field(ALL_IN, "all-in", usd)
_BARE = Field("usd_per_million_output_tokens", "$ per\n1M\noutput", usd)
_RATE = Field(RATE, "output\ntok/s\na GPU", number)
_SETTINGS = (
    ("model", "{}"),
    ("system", "on {}"),
    ("engine", "with {}"),
    ("precision", "{} weights"),
    ("kv_precision", "{} KV cache"),
    ("input_len", "{} tokens in"),
    ("output_len", "{} out"),
    ("mtp", "{} drafts a step"),
)


def report(rows: Rows) -> list[Block]:
    lines, better_buys, peak = page_of(rows)
    keys = _keys(lines, better_buys)
    ran = lines.ok()
    main, buying = table(lines, keys, _fields(lines)), _purchase(ran, keys)
    conclusion = [_reach(rows), _comparison(ran, peak) or _summary(ran), _misfits(ran)]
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
    keys = [option for option in varying(lines, OPTIONS) if option.name not in _HAVE_OWN_FIELD]
    if len(keys) <= _MOST_KEYS:
        return keys
    rows_a_scenario = len(PLACEMENT.flag_default) if folds_placements(lines) else 1
    for shown in (lines, better_buys):
        shown.set(row=shown.origin // rows_a_scenario + 1)
    return [option for option in keys if option.name == "model"]


def _heading(rows: Rows) -> str:
    """The settings that all lines share, and the defaults that differ between them."""
    shown = {option.name for option in varying(rows, OPTIONS)}
    parts = []
    for name, words in _SETTINGS:
        values = list(dict.fromkeys(map(plain, rows.columns[name].tolist())))
        if name not in shown and values != [""]:
            parts.append(words.format(listing(values, "or")) + " by default" * (len(values) > 1))
    text = ", ".join(parts).replace(", on ", " on ").replace(", with ", " with ")
    return f"Serving {text}." if text else ""


def _leading_fields(lines: Rows) -> list[Field]:
    speed = [] if lines.blank(SPEED).all() else [Field(SPEED, "min\ntok/s\na user")]
    several = len(lines.labels("system").compact().values) > 1
    row = [] if lines.blank("row").all() else [Field("row", "row", count)]
    return [*row, *speed, *([Field("system", "system")] if several else [])]


def _fields(lines: Rows) -> list[Field]:
    has_target, has_ratio = not lines.blank(SPEED).all(), not lines.blank("ratio").all()
    folded, one_system = folds_placements(lines), not has_ratio
    has_loss = (lines["throughput_loss"] > 0).any()
    is_crowded = has_target and has_ratio and has_loss and not lines.given("batch").any()
    wanted = [
        (Field("replica", "replica"), True),
        (Field("batch", "batch", count), not is_crowded),
        (Field("fits", "fits", yes_no), (lines["fits"] == 0).any()),
        (
            Field("tokens_per_s_per_user", "tok/s\na user", number),
            not has_target or one_system,
        ),
        (_RATE, True),
        (Field("ratio", "ratio", lambda ratio: f"{ratio:.2f}x"), has_ratio),
        (Field("throughput_loss", "loss", _whole_percent), has_loss),
        (_BARE, True),
        (_ALL_IN, lines.blank("requests_per_s").any()),
        (Field("scattered_throughput_loss", "scatter\nloss", _whole_percent), folded),
        (Field("ttft_s", "first\ntoken", duration), one_system),
        (Field("memory_gib", "GiB a\nGPU", count), one_system),
    ]
    return [*_leading_fields(lines), *(field for field, is_wanted in wanted if is_wanted)]


def _whole_percent(share: float) -> str:
    return percent(share, 0)


def _has_all_in(blocks: list[Block]) -> bool:
    """A table that would be too wide drops columns."""
    return any(_ALL_IN.header in block.headers for block in blocks if isinstance(block, Grid))


def _legend(rows: Rows, *, has_all_in: bool) -> str:
    down = rows["unavailability"]
    shares = " to ".join(dict.fromkeys(map(percent, (down.min(), down.max()))))
    all_in = f"All-in adds the GPUs left over and the nodes that are down ({shares})."
    prefill = "+P: with prefill GPUs, which the figures count."
    has_prefill = rows.labels("mode").isin(DISAGGREGATED).any()
    return " ".join([all_in] * has_all_in + [prefill] * bool(has_prefill))


def _better_buys(buys: Rows, lines: Rows, keys: list[Option]) -> list[Block]:
    if not buys.size:
        return []
    fields = [
        *map(input_field, keys),  # named here, since they may not vary among so few rows
        *_leading_fields(lines),
        Field("replica", "replica"),
        _ALL_IN,
        _BARE,
        _RATE,
        Field("batch", "batch", count),
    ]
    these = "These replicas leave" if buys.size > 1 else "This replica leaves"
    return [
        f"The better buy is not the one above, which has the most tokens a GPU. {these} fewer "
        "GPUs idle, for the lowest all-in price:",
        *table(buys, [], fields),
    ]


def _purchase(rows: Rows, keys: list[Option]) -> list[Block]:
    buying = rows.take(~rows.blank("requests_per_s"))
    if not buying.size:
        return []
    in_racks = set((buying["nodes_per_domain"] > 1).tolist())
    unit = "racks or\nnodes" if len(in_racks) > 1 else "racks" if True in in_racks else "nodes"
    fields = [
        *_leading_fields(buying),
        Field("racks_needed", unit, count),
        Field("gpus_needed", "GPUs", count),
        Field("power_kw", "kW", count),
        _ALL_IN._replace(header="all-in\n$ per 1M"),
        Field("total_usd_per_day", "$ a day", usd),
        Field("replicas_needed", "replicas", count),
    ]
    demands = np.unique(buying["requests_per_s"])
    demand = f"{plain(float(demands[0]))} requests/s" if len(demands) == 1 else "the demand"
    return [f"To serve {demand}:", *table(buying, keys, fields)]


def _reach(rows: Rows) -> str:
    """For a frontier: how fast it gets."""
    if not is_frontier(rows):
        return ""
    ran = rows.ok()
    systems, speed = ran.labels("system"), ran["tokens_per_s_per_user"]
    fastest = [
        f"{number(speed[systems.isin(name)].max())} on {name}" for name in systems.compact().values
    ]
    return (
        f"The frontier ends at {listing(fastest).replace(' on ', ' tokens/s a user on ', 1)}; "
        "--csv lists more of its points, and --plot draws it."
    )


def _comparison(rows: Rows, peak: Peak | None) -> str:
    compared = rows.take(~rows.blank("ratio"))
    if not compared.size:
        return ""
    row = compared.row(int(compared["ratio"].argmax()))
    best, scope = Peak(row["ratio"], row[SPEED], row["system"]), ""
    for_demand = not compared.blank("requests_per_s").all()
    if peak:  # a demand picks other replicas than the frontier's, so its lines may miss the peak
        best = peak if for_demand else best
        scope = f"At its peak over all speeds{', whatever the demand' * for_demand}, "
    elif compared.size > 1:
        listed = "speeds" if len(np.unique(compared[SPEED])) > 1 else "cases"
        scope = f"At best among the {listed} listed, "
    where = f" at {plain(best.speed)} tokens/s a user" if best.speed == best.speed else ""
    bought = ", in the replicas that this demand buys" * (for_demand and not peak)
    own = compared.take(compared.labels("system").isin(best.system))
    return (
        f"{scope}{best.system} delivers {best.ratio:.2f}x the tokens a GPU of {row['against']}"
        f"{where}{bought}.{_cheaper(rows, own)}"
    )


def _cheaper(rows: Rows, own: Rows) -> str:
    """Where the system of ``own`` beats the last one, each at its lowest all-in price."""
    against = rows.take(rows.labels("system").isin(own.row()["against"]))
    prices = dict(zip(against["scenario"].tolist(), against["lowest_all_in"].tolist(), strict=True))
    saving = np.array([prices[each] for each in own["scenario"].tolist()]) - own["lowest_all_in"]
    if np.isnan(saving).any():
        return ""
    wins, speeds = saving > 0, own[SPEED]
    if wins.all() or not wins.any():
        verdict = f"{'cheaper' if wins.all() else 'dearer'}{' throughout' * (own.size > 1)}"
    elif len(np.unique(speeds)) == own.size and wins.sum() <= _MOST_LISTED:
        verdict = f"cheaper at {listing(map(plain, speeds[wins].tolist()))} tokens/s"
    else:
        verdict = f"cheaper in {wins.sum()} of {own.size} cases"
    below = ", with the better buys below" * bool((rows["lowest_all_in"] < rows[ALL_IN]).any())
    return f" All-in{below}, it is {verdict}."


def _summary(rows: Rows) -> str:
    """The only line, or the cheapest, in words."""
    fitting = rows.take((rows["fits"] == 1) & (rows["meets_targets"] == 1))
    if not fitting.size:
        return ""
    prices = fitting["usd_per_million_output_tokens"]
    row = fitting.row(int(np.lexsort((-fitting[RATE], prices))[0]))
    gpus = f"{count(row['replica_gpus'])} GPU{'s' * (row['replica_gpus'] > 1)}"
    if row["prefill_gpus"]:
        gpus += f", fed by {number(row['prefill_gpus'], 2)} prefill GPUs,"
    price = row["usd_per_million_output_tokens"]
    dollars = f", for {usd(price)} a million output tokens ({usd(row[ALL_IN])} all-in)"
    return (
        f"{'On the cheapest line, a' if rows.size > 1 else 'A'} replica of {gpus} gives each user "
        f"a token every {duration(row['tpot_s'])}, the first after {duration(row['ttft_s'])}"
        f"{dollars if price == price else ''}."
    )


def _misfits(rows: Rows) -> str:
    first = rows.take(np.flatnonzero(rows["fits"] == 0)[:1])
    if not first.size:
        return ""
    which = "Lines that do not fit are a what-if. First," if rows.size > 1 else "This cannot run:"
    return f"{which} {misfit_sentences(first).at(0)}."


def _placement(rows: Rows) -> str:
    folded = folds_placements(rows)
    if folded and (rows["replica_gpus"] <= rows["gpus_per_node"]).all():
        return "A replica sits in one node, so placement costs it nothing."
    sentences = [_worst_loss(rows, "scattered_" if folded else "")]
    if (rows["meets_targets"] == 0).any():
        sentences.append(
            "The targets are met when packed, and that layout is held, so some lines miss them: "
            "--retune searches again."
        )
    one_node = rows["nodes_per_domain"] == 1
    if one_node.any() and (folded or not rows.context.from_sheet):
        systems = listing(map(str, rows.labels("system")[one_node].compact().values))
        sentences.append(
            f"On {systems} the node is the NVLink domain, so only --oversubscription separates "
            "placements."
        )
    return " ".join(sentences).strip()


def _worst_loss(rows: Rows, prefix: str) -> str:
    loss = np.nan_to_num(rows[f"{prefix}throughput_loss"])
    if loss.max() < _NOTICEABLE_LOSS:
        return ""
    row = rows.row(int(loss.argmax()))
    how = "Scattered a node a rack" if prefix else f"With --placement {row['placement']}"
    tax, speed = row[f"{prefix}placement_tax_usd_per_day"], row[f"{prefix}tokens_per_s_per_user"]
    dollars = f", or {usd(tax)} a day," if tax == tax else ""
    lost = f"{'up to ' if (loss > 0).sum() > 1 else ''}{_whole_percent(loss.max())}"
    if row["retune"]:
        return f"{how}, the best layout gives {lost} fewer tokens a decode GPU than packed."
    return (
        f"{how}, a replica of {row['replica_gpus']:.0f} GPUs loses {lost} of its throughput"
        f"{dollars} and users get {number(speed)} tokens/s. That is extrapolated."
    )


def _trust(rows: Rows) -> str:
    shown = rows.take(rows.labels("placement").isin(PACKED)) if folds_placements(rows) else rows
    row = shown.row(int(shown["extrapolated"].argmin()))
    factors = (round(row[f"tpot_{end}_s"] / row["tpot_s"], 6) for end in ("low", "high"))
    low, high = (percent(factor - 1, 0, signed=True) for factor in factors)
    reasons = [str(why) for why in shown.labels("unmeasured").compact().values if why]
    beyond = f" Extrapolated in part: no published run has {listing(reasons, 'or')}."
    if shown["extrapolated"].all():
        beyond = beyond.replace(" in part", "")
    return f"Time per token: {low} to {high} (80% band).{beyond * bool(reasons)}"
