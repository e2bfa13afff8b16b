"""The page of ``serve``."""

from __future__ import annotations

import numpy as np

from rackcost.errors import listing
from rackcost.estimates.placements import PACKED, PLACEMENT
from rackcost.estimates.rows import Rows
from rackcost.estimates.serve_layouts import misfit_sentences
from rackcost.estimates.serve_options import OPTIONS
from rackcost.estimates.serve_replica import DISAGGREGATED
from rackcost.reports.common import Field, price_line, table, varying, yes_no
from rackcost.reports.serve_explain import explain
from rackcost.reports.serve_lines import RATE, SPEED, folds_placements, is_frontier, lines_of
from rackcost.scenarios.options import Option
from rackcost.scenarios.quantities import plain
from rackcost.writers.terminal import Block, count, duration, number, percent, usd

__all__ = ["explain", "report"]

_HAVE_OWN_FIELD = ("tp", "attention_dp", "ep", "mode", "batch", "system", SPEED)
_MOST_KEYS = 3
_NOTICEABLE_LOSS = 0.005
_MOST_LISTED = 5
_ALL_IN = Field("all_in_usd_per_million_output_tokens", "all-in", usd)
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
    lines = lines_of(rows)
    keys = _keys(lines)
    ran = lines.ok()
    return [
        _heading(ran),
        *table(lines, keys, _fields(lines)),
        _legend(ran),
        *_purchase(ran, keys),
        " ".join(filter(None, [_reach(rows), _comparison(ran) or _summary(ran), _misfits(ran)])),
        _placement(ran),
        " ".join(filter(None, [_trust(rows.ok()), price_line(ran)])),
    ]


def _keys(lines: Rows) -> list[Option]:
    """The inputs that tell the lines apart. Where they would crowd out the answers, as in a
    sheet of unrelated runs, the model stands for them and ``row`` numbers the scenarios."""
    keys = [option for option in varying(lines, OPTIONS) if option.name not in _HAVE_OWN_FIELD]
    if len(keys) <= _MOST_KEYS:
        return keys
    lines.set(
        row=lines.origin // (len(PLACEMENT.flag_default) if folds_placements(lines) else 1) + 1
    )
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
        (Field(RATE, "output\ntok/s\na GPU", number), True),
        (Field("ratio", "ratio", lambda ratio: f"{ratio:.2f}x"), has_ratio),
        (Field("throughput_loss", "loss", _whole_percent), has_loss),
        (Field("usd_per_million_output_tokens", "$ per\n1M\noutput", usd), True),
        (_ALL_IN, has_target and lines.blank("requests_per_s").all()),
        (Field("scattered_throughput_loss", "scatter\nloss", _whole_percent), folded),
        (Field("ttft_s", "first\ntoken", duration), one_system),
        (Field("memory_gib", "GiB a\nGPU", count), one_system),
    ]
    return [*_leading_fields(lines), *(field for field, is_wanted in wanted if is_wanted)]


def _whole_percent(share: float) -> str:
    return percent(share, 0)


def _legend(rows: Rows) -> str:
    down = rows["unavailability"]
    shares = " to ".join(dict.fromkeys(map(percent, (down.min(), down.max()))))
    prefill = " +P: with prefill GPUs, which the figures count."
    return f"All-in adds the GPUs left over and the nodes that are down ({shares})." + (
        prefill if rows.labels("mode").isin(DISAGGREGATED).any() else ""
    )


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
        "--csv lists all its points, and --plot draws it."
    )


def _comparison(rows: Rows) -> str:
    compared = rows.take(~rows.blank("ratio"))
    if not compared.size:
        return ""
    best = compared.row(int(compared["ratio"].argmax()))
    where = f" at {plain(best[SPEED])} tokens/s a user" if best[SPEED] == best[SPEED] else ""
    lead = f"{best['system']} delivers {best['ratio']:.2f}x the tokens a GPU of {best['against']}"
    if compared.size > 1:
        lead = f"At best, {lead}"
    own = compared.take(compared.labels("system").isin(best["system"]))
    return f"{lead}{where}.{_cheaper(rows, own)}"


def _cheaper(rows: Rows, own: Rows) -> str:
    """Where the system of ``own`` beats the last one on the all-in price."""
    against = rows.take(rows.labels("system").isin(own.row()["against"]))
    prices = dict(zip(against["scenario"].tolist(), against[_ALL_IN.name].tolist(), strict=True))
    saving = (
        np.array([prices[scenario] for scenario in own["scenario"].tolist()]) - own[_ALL_IN.name]
    )
    if np.isnan(saving).any():
        return ""
    wins, speeds = saving > 0, own[SPEED]
    if wins.all() or not wins.any():
        verdict = f"{'cheaper' if wins.all() else 'dearer'}{' throughout' * (own.size > 1)}"
    elif len(np.unique(speeds)) == own.size and wins.sum() <= _MOST_LISTED:
        verdict = f"cheaper at {listing(map(plain, speeds[wins].tolist()))} tokens/s"
    else:
        verdict = f"cheaper in {wins.sum()} of {own.size} cases"
    return f" All-in, it is {verdict}."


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
    dollars = f", for {usd(price)} a million output tokens ({usd(row[_ALL_IN.name])} all-in)"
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
