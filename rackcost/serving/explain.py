"""``serve --explain``: the first row's formulas, with its numbers."""

from __future__ import annotations

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import serving, serving_memory, serving_pass
from rackcost.formulas.arrays import GIB, GIGA, TERA, take
from rackcost.formulas.serving import Decoding
from rackcost.formulas.serving_pass import Replica
from rackcost.output.pages import Steps, time_of, working
from rackcost.output.terminal import Block, count, duration, number, percent, size, usd
from rackcost.serving.lines import replica_words
from rackcost.serving.replica import AGGREGATED, replica_of, usable_bytes


def explain(rows: Rows) -> list[Block]:
    first = rows.take(np.arange(1))
    replica, aggregated = replica_of(first), first.labels("mode").isin(AGGREGATED)
    only = np.array(0)  # an index that leaves plain numbers
    decoding = take(serving.decode(replica, first["batch"], aggregated), only)
    row, replica = first.row(), take(replica, only)
    title = (
        f"{'First row: ' if rows.size > 1 else ''}{replica_words(first).at(0)} on {row['system']}, "
        f"batch {count(row['batch'])}, {row['placement']}"
    )
    return [
        *working(title, _memory(replica, row["batch"], float(usable_bytes(first)[0]))),
        *working("One decode step, on the busiest GPU", _step(replica, decoding, row["batch"])),
        *working("What users see", _latency(replica, decoding, row)),
        *working("Throughput and price", _dollars(decoding, row)),
    ]


def _gib(size_bytes: object) -> str:
    return f"{number(np.asarray(size_bytes).item() / GIB)} GiB"


def _memory(replica: Replica, batch: float, usable: float) -> Steps:
    work, layout = replica.work, replica.layout
    requests = serving.rank_batch(replica, np.array(batch))
    weights = serving_memory.weights_bytes(work, layout)
    needed = serving_memory.memory_bytes(work, layout, requests)
    return [
        (
            "memory = a GPU's weights + the KV cache of ceil(batch / attention_dp) requests",
            f"{_gib(weights)} + {_gib(needed - weights)} for {requests:,.0f} = {_gib(needed)}, "
            f"of {_gib(usable)} usable",
        )
    ]


def _step(replica: Replica, decoding: Decoding, batch: float) -> Steps:
    work, rates, step, shape = replica.work, replica.kernels, decoding.step, replica.work.shape
    requests = float(serving.rank_batch(replica, np.array(batch)))
    tokens = requests * (1 + work.mtp)
    hits, copies = serving_pass.busiest_experts(replica, batch * (1 + work.mtp))
    kv_bytes = serving_memory.request_kv_bytes(work, replica.layout.tp, work.context_len)
    local = serving_memory.local_experts(shape, replica.layout)
    floor_s = serving_pass.latency_s(replica) / shape.layers
    terms = [
        (
            "weights = unrouted matrices x hypot(bytes / bandwidth, 2 x tokens / FLOPS)",
            f"{tokens:,.0f} tokens at {rates.hbm_bytes_s / GIGA:,.0f} GB/s and "
            f"{rates.mlp_flops_s / TERA:,.0f} TFLOPS",
            step.weights_s,
        ),
        (
            "experts = MoE layers x the same, for the experts that are hit and their tokens",
            f"{shape.moe_layers:.0f} layers, {hits:.1f} of "
            f"{local:.0f} experts, {copies:,.0f} tokens",
            step.experts_s,
        ),
        (
            "attention = requests x hypot(KV bytes / bandwidth, FLOPs / FLOPS)",
            f"{requests:,.0f} x {size(float(kv_bytes))} at {rates.kv_bytes_s / GIGA:,.0f} GB/s "
            f"and {rates.attention_flops_s / TERA:,.0f} TFLOPS",
            step.attention_s,
        ),
        (
            "activations = tokens x values x 2 bytes x passes / bandwidth",
            f"{tokens:,.0f} tokens, {rates.activation_passes:.1f} passes",
            step.activations_s,
        ),
        (
            "latency = layers x a layer's floor + requests x host time + drafts x sampling",
            f"{shape.layers:.0f} x {time_of(floor_s)} + "
            f"{requests:,.0f} x {time_of(rates.request_s)} + {work.mtp:.0f} x "
            f"{time_of(rates.draft_s)}",
            step.latency_s,
        ),
        (
            "tp = 2 x layers x all-reduce(tokens x hidden x 2 bytes)",
            f"{replica.tp_span.gpus:.0f} GPUs, {replica.tp_span.local_gpus:.0f} to a domain",
            step.tp_s,
        ),
        (
            "ep = MoE layers x (dispatch + combine, or all-gather + reduce-scatter)",
            f"{replica.span.gpus:.0f} GPUs, {replica.span.local_gpus:.0f} to a domain",
            step.ep_s,
        ),
    ]
    total = " + ".join(f"{number(float(part) * 1e3)}" for part in step if part)
    return [
        *((formula, f"{numbers}: {time_of(part)}") for formula, numbers, part in terms if part),
        (
            "step = their sum; each draft counts as one more layer",
            f"{total} = {time_of(step.time_s)}",
        ),
    ]


def _latency(replica: Replica, decoding: Decoding, row: dict[str, float]) -> Steps:
    step, per_step = time_of(decoding.step.time_s), number(row["tokens_per_step"])
    steps = [
        (
            "tokens a step = 1 + a + ... + a^mtp, where a is the drafts' acceptance",
            f"{per_step}, with a = {replica.kernels.draft_acceptance:.3f}",
        )
    ][: int(row["mtp"])]
    tpot = f"{duration(row['tpot_s'])}, or {number(row['tokens_per_s_per_user'])} tokens/s a user"
    if row["prefill_gpus"]:
        pool = "tp {prefill_tp:.0f}, attention_dp {prefill_attention_dp:.0f}, ep {prefill_ep:.0f}"
        return [
            *steps,
            ("tpot = step / tokens a step", f"{step} / {per_step} = {tpot}"),
            (
                "ttft = a prefill pass + sending its KV cache",
                f"{duration(row['ttft_s'])}, on {pool.format_map(row)}",
            ),
        ]
    share, mixed = float(decoding.prompt_share), time_of(decoding.prompt_step_s)
    return [
        *steps,
        (
            "tpot = (plain steps + steps that also read prompts) / tokens a step",
            f"({percent(1 - share)} x {step} + {percent(share)} x {mixed}) / {per_step} = {tpot}",
        ),
        (
            "ttft = the step under way + a step with prompts",
            f"{step} + {mixed} = {duration(row['ttft_s'])}",
        ),
    ]


def _dollars(decoding: Decoding, row: dict[str, float]) -> Steps:
    requests, price = number(float(decoding.requests_per_s)), usd(row["usd_per_gpu_hour"])
    rate, plain_usd = (
        number(row["output_tokens_per_s_per_gpu"]),
        row["usd_per_million_output_tokens"],
    )
    steps = [
        (
            "requests/s = batch / the time that a request holds its place",
            f"{count(row['batch'])} / "
            f"{time_of(row['batch'] / decoding.requests_per_s)} = {requests}",
            True,
        ),
        (
            "prefill GPUs = requests/s x input_len / input tokens/s of a prefill GPU",
            f"{requests} x {count(row['input_len'])} / "
            f"{count(row['input_tokens_per_s_per_prefill_gpu'])} = {number(row['prefill_gpus'])}",
            row["prefill_gpus"] > 0,
        ),
        (
            "output tokens/s a GPU = requests/s x output_len / (replica + prefill GPUs)",
            f"{requests} x {count(row['output_len'])} / ({count(row['replica_gpus'])} + "
            f"{number(row['prefill_gpus'])}) = {rate}",
            True,
        ),
        (
            "$ a million output tokens = price / (3,600 x that) x 1,000,000",
            f"{price} / (3,600 x {rate}) x 1,000,000 = {usd(plain_usd)}",
            plain_usd == plain_usd,
        ),
        (
            "all-in = that x GPUs paid for / GPUs at work",
            f"{usd(plain_usd)} x {number(row['all_in_factor'], 4)} = "
            f"{usd(row['all_in_usd_per_million_output_tokens'])}",
            plain_usd == plain_usd,
        ),
        (
            "tax = replica GPUs x price x 24 x (1 - packed GPU time a token / placed)",
            f"{count(row['replica_gpus'])} x {price} x 24 x {percent(row['throughput_loss'])} = "
            f"{usd(row['placement_tax_usd_per_day'])} a day",
            row["placement_tax_usd_per_day"] > 0,
        ),
    ]
    return [(formula, numbers) for formula, numbers, applies in steps if applies]
