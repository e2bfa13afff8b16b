"""The intermediate terms of an answer, kept for ``--explain``."""

from __future__ import annotations

from rackcost.engine.rows import Rows
from rackcost.formulas import attention
from rackcost.formulas.arrays import GIB
from rackcost.formulas.serving import Decoding
from rackcost.formulas.serving_memory import local_experts
from rackcost.formulas.serving_pass import Replica
from rackcost.inputs.columns import Column, Columns
from rackcost.serving.fleet import Loaded
from rackcost.serving.replica import budget_of

_NUMBER = Column("number")


class Step(Columns, prefix="step:"):
    """Fields of ``Pass``."""

    weights_s = experts_s = attention_s = activations_s = latency_s = tp_s = ep_s = _NUMBER
    time_s = experts_hit = expert_tokens = floor_s = _NUMBER


class Decode(Columns, prefix="decode:"):
    """Fields of ``Decoding``."""

    prompt_share = prompt_step_s = life_s = requests_per_s = _NUMBER


class Chip(Columns, prefix="chip:"):
    """Fields of ``Kernels``."""

    hbm_bytes_s = kv_bytes_s = mlp_flops_s = attention_flops_s = activation_passes = _NUMBER
    request_s = draft_s = draft_acceptance = _NUMBER


class Terms(Columns, prefix="term:"):
    weights_gib = cache_gib = request_kv_bytes = local_experts = all_in_factor = _NUMBER
    gpu_gib = activations_gib = communicator_gib = _NUMBER
    unloaded_s = prefill_wait_s = prefill_wait_p99_s = place_wait_s = prefill_ranks = _NUMBER
    prefill_share = prefix_share = conversations = _NUMBER
    requests = tokens = _NUMBER  # on the busiest attention rank
    tp_local_gpus = local_gpus = _NUMBER  # in one domain: of a TP group, and of the replica


def keep_terms(rows: Rows, replica: Replica, decoding: Decoding, loaded: Loaded) -> None:
    work, layout, load = replica.work, replica.layout, decoding.step.load
    rows.store(Step, decoding.step).store(Decode, decoding).store(Chip, replica.kernels)
    rows[Terms.requests], rows[Terms.tokens] = load.requests, load.tokens
    rows[Terms.request_kv_bytes] = attention.total(
        work.shape.attention,
        lambda kind: attention.read_bytes(kind, work.context_len, work.kv_bytes, layout.tp),
    )
    rows[Terms.local_experts] = local_experts(work.shape, layout)
    rows[Terms.tp_local_gpus] = replica.tp_span.local_gpus
    rows[Terms.local_gpus] = replica.span.local_gpus
    budget = budget_of(rows)
    rows[Terms.gpu_gib] = budget.gpu_bytes / GIB
    rows[Terms.activations_gib] = budget.activation_bytes / GIB
    rows[Terms.communicator_gib] = budget.communicator_bytes / GIB
    rows[Terms.unloaded_s], rows[Terms.place_wait_s] = loaded.queue.unloaded_s, loaded.place_wait_s
    rows[Terms.prefill_wait_s], rows[Terms.prefill_wait_p99_s] = loaded.prefill_wait
    rows[Terms.prefill_ranks] = loaded.replicas * loaded.queue.ranks
