"""``serve --explain``: the first row's formulas, with its numbers."""

from __future__ import annotations

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Priced
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Row
from rackcost.formulas.arrays import GIGA, TERA
from rackcost.formulas.transformer import Shape
from rackcost.output.pages import Steps, working
from rackcost.output.terminal import Block, count, duration, number, percent, size, usd
from rackcost.serving.columns import (
    ALL_IN,
    RATE,
    SPEED,
    STICKY,
    Choice,
    Cost,
    Demand,
    Deployment,
    FirstToken,
    Internal,
    Latency,
    Memory,
    Prices,
    Rate,
    Serving,
    Tax,
    Traffic,
    WorkingSet,
)
from rackcost.serving.lines import replica_words
from rackcost.serving.terms import Chip, Decode, Step, Terms

_USABLE = {
    "vllm": ("fraction x GPU - activations - communicators", "{f:g} x {gpu} - {a} - {c}"),
    "sglang": (
        "min(fraction x GPU, GPU - activations) - communicators",
        "min({f:g} x {gpu}, {gpu} - {a}) - {c}",
    ),
    "trtllm": (
        "weights + fraction x (GPU - weights - activations - communicators), if that is positive",
        "{w} + {f:g} x ({gpu} - {w} - {a} - {c})",
    ),
}


def explain(result: Result[None]) -> list[Block]:
    first = result.rows.take(np.arange(1))
    row = first.row()
    title = row.format(" on {system}, batch {batch:,.0f}, {mode}, {placement}")
    title = f"{'First row: ' * (result.rows.size > 1)}{replica_words(first).at(0)}{title}"
    return [
        *working(title, _memory(row)),
        *working("One decode step, on the busiest GPU", _step(row, shape_of(first))),
        *working("What users see", _latency(row)),
        *working("The first token under load", _queue(row)),
        *working("Throughput and price", [*_dollars(row), *_prices(row), *_working_set(row)]),
    ]


def _memory(row: Row) -> Steps:
    sizes = (Terms.weights_gib, Terms.cache_gib, Memory.memory_gib, Memory.usable_memory_gib)
    weights, cache, needed, usable = (f"{number(row[column])} GiB" for column in sizes)
    formula = "memory = a GPU's weights + the KV cache of ceil(batch / attention_dp) requests"
    requests = count(row[Terms.requests])
    fraction, gpu = row[Serving.memory_fraction], number(row[Terms.gpu_gib], 4)
    activations, links = number(row[Terms.activations_gib]), number(row[Terms.communicator_gib])
    rule, numbers = _USABLE.get(row[Serving.engine], _USABLE["vllm"])
    numbers = numbers.format(f=fraction, gpu=gpu, a=activations, c=links, w=number(row[sizes[0]]))
    return [
        (f"usable = {rule}", f"{numbers} = {usable}"),
        (formula, f"{weights} + {cache} for {requests} = {needed}, of {usable} usable"),
        (
            "kv_tokens = attention_dp x (usable - weights) / a token's bytes on a GPU",
            count(row[Memory.kv_tokens]),
        ),
    ]


def _queue(row: Row) -> Steps:
    unloaded, mean = duration(row[Terms.unloaded_s]), duration(row[FirstToken.ttft_mean_s])
    front_end = duration(row[Terms.unloaded_s] - row[Latency.ttft_s])
    wait, place = duration(row[Terms.prefill_wait_s]), duration(row[Terms.place_wait_s])
    prompt, ranks = duration(row[Internal.prompt_s]), count(row[Terms.prefill_ranks])
    if row.has(Demand.requests_per_s):
        busy, variation = (
            percent(row[FirstToken.prefill_utilization]),
            row[Traffic.prefill_variation],
        )
        servers = "1" if row[Traffic.routing] == STICKY else ranks
        waiting = (
            "wait = S x Erlang's C x (1 + v^2) / (2 c (1 - u))",
            f"{wait}, with S = {prompt}, v = {variation:g}, c = {servers} and u = {busy}",
        )
    else:
        waiting = (
            "wait = a fitted share x the other requests x a prompt's time / ranks",
            f"{wait}, at {prompt} a prompt on {ranks} ranks",
        )
    return [
        (
            "unloaded = ttft + the front end",
            f"{duration(row[Latency.ttft_s])} + {front_end} = {unloaded}",
        ),
        waiting,
        (
            "mean = unloaded + wait + the wait for a place",
            f"{unloaded} + {wait} + {place} = {mean}",
        ),
        (
            "p99 = mean + hypot(the waits' p99 - their mean, a prompt's p99 - its mean)",
            f"{duration(row[FirstToken.ttft_p99_s])}; the wait's p99 is "
            f"{duration(row[Terms.prefill_wait_p99_s])}",
        ),
    ]


def _prices(row: Row) -> Steps:
    prefill, prefix = percent(row[Terms.prefill_share]), percent(row[Terms.prefix_share])
    uncached, cached, generated = (usd(row[column]) for column in Prices)
    formula = "three prices = all-in, split by the GPU time of each kind of token"
    numbers = (
        f"{uncached} uncached, {cached} cached and {generated} generated: prefill takes {prefill} "
        f"of the time, and the prefix {prefix} of that"
    )
    return [(formula, numbers)] * row.has(ALL_IN)


def _working_set(row: Row) -> Steps:
    if not (row[Traffic.prefix_hit] and row[Traffic.pause_s]):
        return []
    formula = "working set = requests/s x (a request's life + the pause) x its context"
    tokens = count(row[WorkingSet.working_set_tokens])
    return [(formula, f"{count(row[Terms.conversations])} conversations, {tokens} tokens")]


def _step(row: Row, shape: Shape) -> Steps:
    requests, tokens = count(row[Terms.requests]), count(row[Terms.tokens])
    terms = [
        (
            "weights = unrouted matrices x hypot(bytes / bandwidth, 2 x tokens / FLOPS)",
            f"{tokens} tokens at {row[Chip.hbm_bytes_s] / GIGA:,.0f} GB/s and "
            f"{row[Chip.mlp_flops_s] / TERA:,.0f} TFLOPS",
            row[Step.weights_s],
        ),
        (
            "experts = MoE layers x the same, for the experts that are hit and their tokens",
            f"{shape.moe_layers[0]:.0f} layers, {row[Step.experts_hit]:.1f} of "
            f"{row[Terms.local_experts]:.0f} experts, {row[Step.expert_tokens]:,.0f} tokens",
            row[Step.experts_s],
        ),
        (
            "attention = requests x hypot(KV bytes / bandwidth, FLOPs / FLOPS)",
            f"{requests} x {size(row[Terms.request_kv_bytes])} at "
            f"{row[Chip.kv_bytes_s] / GIGA:,.0f} GB/s and "
            f"{row[Chip.attention_flops_s] / TERA:,.0f} TFLOPS",
            row[Step.attention_s],
        ),
        (
            "activations = tokens x values x 2 bytes x passes / bandwidth",
            f"{tokens} tokens, {row[Chip.activation_passes]:.1f} passes",
            row[Step.activations_s],
        ),
        (
            "latency = the layers' floors + requests x host time + drafts x sampling",
            f"{duration(row[Step.floor_s])} for {shape.layers[0]:.0f} layers + "
            f"{requests} x {duration(row[Chip.request_s])} + {row[Serving.mtp]:.0f} x "
            f"{duration(row[Chip.draft_s])}",
            row[Step.latency_s],
        ),
        (
            "tp = 2 x layers x all-reduce(tokens x hidden x 2 bytes)",
            f"{row[Choice.tp]:.0f} GPUs, {row[Terms.tp_local_gpus]:.0f} to a domain",
            row[Step.tp_s],
        ),
        (
            "ep = MoE layers x (dispatch + combine, or all-gather + reduce-scatter)",
            f"{row[Deployment.replica_gpus]:.0f} GPUs, {row[Terms.local_gpus]:.0f} to a domain",
            row[Step.ep_s],
        ),
    ]
    total = " + ".join(number(part * 1e3) for *_, part in terms if part)
    total += f" = {duration(row[Step.time_s])}"
    return [
        *((formula, f"{numbers}: {duration(part)}") for formula, numbers, part in terms if part),
        ("step = their sum; each draft counts as one more layer", total),
    ]


def _latency(row: Row) -> Steps:
    step, per_step = duration(row[Step.time_s]), number(row[Deployment.tokens_per_step])
    steps = [
        (
            "tokens a step = 1 + a + ... + a^mtp, where a is the drafts' acceptance",
            f"{per_step}, with a = {row[Chip.draft_acceptance]:.3f}",
        )
    ][: int(row[Serving.mtp])]
    tpot = f"{duration(row[Latency.tpot_s])}, or {number(row[SPEED])} tokens/s a user"
    if row[Deployment.prefill_gpus]:
        pool = "tp {prefill_tp:.0f}, attention_dp {prefill_attention_dp:.0f}, ep {prefill_ep:.0f}"
        return [
            *steps,
            ("tpot = step / tokens a step", f"{step} / {per_step} = {tpot}"),
            (
                "ttft = a prefill pass + sending its KV cache",
                f"{duration(row[Latency.ttft_s])}, on {row.format(pool)}",
            ),
        ]
    share, mixed = row[Decode.prompt_share], duration(row[Decode.prompt_step_s])
    return [
        *steps,
        (
            "tpot = (plain steps + steps that also read prompts) / tokens a step",
            f"({percent(1 - share)} x {step} + {percent(share)} x {mixed}) / {per_step} = {tpot}",
        ),
        (
            "ttft = the step under way + a step with prompts",
            f"{step} + {mixed} = {duration(row[Latency.ttft_s])}",
        ),
    ]


def _dollars(row: Row) -> Steps:
    requests, rate = number(row[Decode.requests_per_s]), number(row[RATE])
    price, bare = usd(row[Priced.usd_per_gpu_hour]), usd(row[Cost.usd_per_million_output_tokens])
    gpus, prefill_gpus = count(row[Deployment.replica_gpus]), number(row[Deployment.prefill_gpus])
    steps = [
        (
            "requests/s = batch / the time that a request holds its place",
            f"{count(row[Choice.batch])} / {duration(row[Decode.life_s])} = {requests}",
            True,
        ),
        (
            "prefill GPUs = requests/s x input_len / input tokens/s of a prefill GPU",
            f"{requests} x {count(row[Serving.input_len])} / "
            f"{count(row[Rate.input_tokens_per_s_per_prefill_gpu])} = {prefill_gpus}",
            row[Deployment.prefill_gpus] > 0,
        ),
        (
            "output tokens/s a GPU = requests/s x output_len / (replica + prefill GPUs)",
            f"{requests} x {count(row[Serving.output_len])} / ({gpus} + {prefill_gpus}) = {rate}",
            True,
        ),
        (
            "$ a million output tokens = price / (3,600 x that) x 1,000,000",
            f"{price} / (3,600 x {rate}) x 1,000,000 = {bare}",
            row.has(ALL_IN),
        ),
        (
            "all-in = that x GPUs paid for / GPUs at work",
            f"{bare} x {number(row[Terms.all_in_factor], 4)} = {usd(row[ALL_IN])}",
            row.has(ALL_IN),
        ),
        (
            "tax = replica GPUs x price x 24 x (1 - packed GPU time a token / placed)",
            f"{gpus} x {price} x 24 x {percent(row[Tax.throughput_loss])} = "
            f"{usd(row[Tax.placement_tax_usd_per_day])} a day",
            row[Tax.placement_tax_usd_per_day] > 0,
        ),
    ]
    return [(formula, numbers) for formula, numbers, applies in steps if applies]
