"""The sentences with which the page of ``serve`` closes: what its answer rests on."""

from __future__ import annotations

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.formulas.arrays import GIB
from rackcost.network.placements import Placement
from rackcost.output.terminal import count, duration, number, percent, size, usd
from rackcost.serving.columns import (
    STICKY,
    Choice,
    Demand,
    Deployment,
    FirstToken,
    Fleet,
    Latency,
    Memory,
    Range,
    Serving,
    Target,
    Traffic,
    WorkingSet,
)
from rackcost.serving.groups import folds_placements, leading_placements
from rackcost.serving.lines import LOSSES, Scattered
from rackcost.serving.memory import misfit_sentences

_NOTICEABLE_LOSS = 0.005


def first_token(row: Row, scope: str) -> str:
    """``scope`` says which line this is, if there are several."""
    mean, p99, floor = (
        duration(row[c]) for c in (FirstToken.ttft_mean_s, FirstToken.ttft_p99_s, Latency.ttft_s)
    )
    band = f"{duration(row[FirstToken.ttft_low_s])} to {duration(row[FirstToken.ttft_high_s])}"
    typical = f"First token{scope}: {mean} on average (80% band: {band})"
    if not row.has(Demand.requests_per_s):
        limit = " --max-ttft-s limits only the latter until you give --requests-per-s."
        return (
            f"{typical} with the batch kept full, and {floor} with no queue or front end."
            + limit * row.has(Target.max_ttft_s)
        )
    busy = percent(row[FirstToken.prefill_utilization], 0)
    text = (
        f"{typical} and {p99} at the 99th percentile, with prefill {busy} busy and "
        f"--prefill-variation {row[Traffic.prefill_variation]:g} (0 is for equal prompts)."
    )
    if not (row.has(Target.max_ttft_s) or row.has(Target.max_ttft_p99_s)):
        text += " No headroom was bought: --max-ttft-s or --max-ttft-p99-s buys it."
    if row[Traffic.prefix_hit] > 0:
        miss = duration(row[FirstToken.ttft_miss_s])
        text += (
            " No published run has such a percentile at a high hit rate, so it is not validated. "
            f"If over 1% of requests miss the cache, it is at least {miss}."
        )
    return text


def margin(row: Row) -> str:
    if not row.has(Fleet.racks_needed):
        return ""
    alone = " One replica decodes, so a failure in it stops the service until it restarts."
    return (
        "The purchase is enough with the mean share of nodes down; `rackcost spares` sizes a "
        "margin for bad days."
    ) + alone * (row[Fleet.replicas_needed] == 1)


def precision(rows: Rows) -> str:
    if rows.given(Serving.precision).any() or not rows[Serving.precision].isin("bf16").all():
        return ""
    return "If you serve a quantised checkpoint, give --precision: it may take far fewer GPUs."


def working_set(row: Row, scope: str) -> str:
    if not row.has(WorkingSet.working_set_fits):
        return ""
    needed, room = (
        _tokens(row[c]) for c in (WorkingSet.working_set_tokens, WorkingSet.prefix_cache_tokens)
    )
    text = f"Prefix cache{scope}: the working set of {needed} tokens "
    if row[WorkingSet.working_set_fits]:
        text += f"fits in the {room} that the GPUs hold."
    else:
        text += (
            f"cannot fit in the {room} that the GPUs hold. Keep at least "
            f"{size(row[WorkingSet.offload_gib] * GIB)} in host memory, over all nodes, or the hit "
            "rate collapses."
        )
    if pause_s := row[Traffic.pause_s]:
        text += f" That is for a pause of {duration(pause_s)} between turns (--pause-s)."
    shared = " If prefill GPUs cannot fetch each other's prefixes, give --routing sticky."
    return text + shared * (row.has(Demand.requests_per_s) and row[Traffic.routing] != STICKY)


def _tokens(tokens: float) -> str:
    return f"{number(tokens / 1e6)} million" if tokens >= 1e6 else count(tokens)


def misfits(rows: Rows) -> str:
    first = rows.take(np.flatnonzero(rows[Memory.fits] == 0)[:1])
    if not first.size:
        return ""
    which = "Lines that do not fit are a what-if. First," if rows.size > 1 else "This cannot run:"
    return f"{which} {misfit_sentences(first).at(0)}."


def placement(rows: Rows) -> str:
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
    how = (
        "Scattered, with one node in each rack"
        if folded
        else f"With --placement {row[Placement.placement]}"
    )
    tax, speed = row[tax_column], row[speed_column]
    dollars = f", or {usd(tax)} a day," if tax == tax else ""
    lost = f"{'up to ' if (loss > 0).sum() > 1 else ''}{percent(loss.max(), 0)}"
    if row[Choice.retune]:
        return f"{how}, the best layout gives {lost} fewer tokens a decode GPU than packed."
    return (
        f"{how}, a replica of {row[Deployment.replica_gpus]:.0f} GPUs loses {lost} of its "
        f"throughput{dollars} and users get {number(speed)} tokens/s. That is extrapolated."
    )


def trust(rows: Rows) -> str:
    shown = leading_placements(rows)
    row = shown.row(int(shown[Range.extrapolated].argmin()))
    tpot_s, ends_s = row[Latency.tpot_s], (row[Latency.tpot_low_s], row[Latency.tpot_high_s])
    low, high = (percent(round(end_s / tpot_s, 6) - 1, 0, signed=True) for end_s in ends_s)
    reasons = [str(why) for why in shown[Range.unmeasured].compact().values if why]
    beyond = f" Extrapolated in part: too few published runs have {listing(reasons, 'or')}."
    if shown[Range.extrapolated].all():
        beyond = beyond.replace(" in part", "")
    return f"The 80% band of the time per token is {low} to {high}.{beyond * bool(reasons)}"
