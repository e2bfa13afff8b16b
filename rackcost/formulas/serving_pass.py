"""The time of one forward pass of a serving replica, on its busiest GPU.

A pass carries decoding requests, new prompts, or both. Each kernel is bound by the bytes that it
reads or by its arithmetic (Williams et al., "Roofline", CACM 2009), and kernels run one after
another. The constants are fitted on Hopper, Blackwell and CDNA 3, and hold to 16,384 tokens of
context, TP 16 and 3 drafts; docs/serving.md lists what else counts as extrapolated.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import attention, collectives, dispatch, serving_experts, transformer
from rackcost.formulas import serving_memory as memory
from rackcost.formulas.arrays import BF16_BYTES, Floats, Numbers
from rackcost.formulas.attention import Attention
from rackcost.formulas.collectives import Fabric
from rackcost.formulas.placement import Span
from rackcost.formulas.serving_memory import Layout, Workload

_CUSTOM_ALL_REDUCE_GPUS = 8.0  # the saving was measured up to here, so it grows no further


class Kernels(NamedTuple):
    """What a chip sustains under an engine. data/constants/serving.csv explains each."""

    hbm_bytes_s: Floats
    kv_bytes_s: Floats
    bf16_flops_s: Floats
    projection_flops_s: Floats
    mlp_flops_s: Floats
    expert_flops_s: Floats
    attention_flops_s: Floats
    dispatch_bytes: Floats  # for a value of a token on its way to an expert
    activation_passes: Floats
    layer_s: Floats
    moe_layer_s: Floats
    mla_layer_s: Floats
    indexer_layer_s: Floats
    compressed_layer_s: Floats
    recurrent_layer_s: Floats
    draft_s: Floats
    request_s: Floats
    launch_s: Floats
    all_reduce_latency: Floats
    four_bit_read_efficiency: Floats
    exchange_overlap: Floats
    routing_skew: Floats
    load_spread: Floats
    prompt_stagger: Floats
    draft_acceptance: Floats


class Replica(NamedTuple):
    """One copy of a model, on its GPUs."""

    work: Workload
    kernels: Kernels
    fabric: Fabric
    layout: Layout
    tp_span: Span
    span: Span  # of all its GPUs


class Load(NamedTuple):
    """What one pass carries."""

    requests: Floats  # decoding on the busiest attention rank
    prompts: Numbers  # being read on that rank
    tokens: Floats  # on that rank
    replica_tokens: Floats


class Pass(NamedTuple):
    """Seconds of one pass, by cause, and the terms behind them."""

    weights_s: Floats
    experts_s: Floats
    attention_s: Floats
    activations_s: Floats
    latency_s: Floats
    tp_s: Floats
    ep_s: Floats
    load: Load
    experts_hit: Floats  # in a layer of the busiest group
    expert_tokens: Floats
    floor_s: Floats  # of all the layers

    @property
    def time_s(self) -> Floats:
        kernels_s = self.weights_s + self.experts_s + self.attention_s + self.activations_s
        return np.asarray(kernels_s + self.latency_s + self.tp_s + self.ep_s)


def example_replica(*, moe: bool = False, tp: int = 1, ep: int = 1, **kernels: float) -> Replica:
    """The toy shape in bf16, with 1,000 tokens in and out, on ``ep`` attention ranks in one domain.

    The chip is ideal, at 1e12 bytes/s and 1e14 FLOPS. Links carry 1 GB/s, and NICs 0.1.
    """
    rates = {name: 1e14 if "flops" in name else 0.0 for name in Kernels._fields}
    rates |= {"hbm_bytes_s": 1e12, "kv_bytes_s": 1e12, "dispatch_bytes": BF16_BYTES}
    rates |= {"activation_passes": 1, "routing_skew": 1} | kernels
    chip = Kernels(**{name: np.array(float(rate)) for name, rate in rates.items()})
    work = memory.example_workload()._replace(shape=transformer.toy_shape(moe=moe))
    layout = memory.example_layout(tp, ep, ep)
    spans = _one_domain(layout.tp), _one_domain(layout.gpus)
    return Replica(work, chip, Fabric(1e9, 1e8), layout, *spans)


def example_load() -> Load:
    """75 decoding requests, at which a weight of the example takes roofline(2, 1.5) = 2.5 ps."""
    return Load(*np.array([75.0, 0, 75, 75]))


def roofline_s(read_s: Floats, arithmetic_s: Floats) -> Floats:
    """sqrt(read^2 + arithmetic^2): the larger of the two, rounded off where they meet.

    >>> float(roofline_s(3.0, 4.0))
    5.0
    """
    return np.sqrt(read_s * read_s + arithmetic_s * arithmetic_s)


def matmul_s(
    weights: Floats, weight_bytes: Numbers, tokens: Floats, hbm_bytes_s: Floats, flops_s: Floats
) -> Floats:
    """Each weight is read once, and costs 2 FLOPs a token.

    >>> float(matmul_s(1e9, 2, 0, 4e12, 1e15))
    0.0005
    """
    return weights * roofline_s(weight_bytes / hbm_bytes_s, 2 * tokens / flops_s)


def weights_s(replica: Replica, load: Load) -> Floats:
    """The matrices that every token passes: matmul(projections) + matmul(dense or shared MLPs).

    >>> round(float(weights_s(example_replica(), example_load())), 6)  # 1e8 x 2.5 ps
    0.00025
    """
    work, rates, tp = replica.work, replica.kernels, replica.layout.tp
    projections = memory.projection_weights(work.shape, tp)
    mlps = transformer.mlp_params(work.shape, memory.unrouted_width(work.shape)) / tp

    def multiply_s(weights: Floats, weight_bytes: Floats, flops_s: Floats) -> Floats:
        read_rate = rates.hbm_bytes_s * np.where(
            weight_bytes < 1, rates.four_bit_read_efficiency, 1
        )
        return matmul_s(weights, weight_bytes, load.tokens, read_rate, flops_s)

    projections_s = multiply_s(projections, work.attention_bytes, rates.projection_flops_s)
    return projections_s + multiply_s(mlps, work.mlp_bytes, rates.mlp_flops_s)


def head_s(replica: Replica, load: Load) -> Floats:
    """The output head in 16 bits, for the pass and each draft: (1 + mtp) matmul(vocab h / tp).

    >>> round(float(head_s(example_replica(), example_load())), 6)  # 1e7 x 2.5 ps
    2.5e-05
    """
    work, rates = replica.work, replica.kernels
    head = work.shape.vocab * work.shape.hidden / replica.layout.tp
    rows = load.requests + load.prompts
    return (1 + work.mtp) * matmul_s(head, BF16_BYTES, rows, rates.hbm_bytes_s, rates.bf16_flops_s)


def busiest_experts(replica: Replica, tokens: Floats) -> tuple[Floats, Floats]:
    """The experts that the busiest group reads in a layer, and the token copies that it gets.

    >>> hits, copies = busiest_experts(example_replica(moe=True), 3.0)
    >>> float(hits), float(copies)  # 4 x (1 - 0.5 / (1 + 0.5 x 2)), and 3 tokens x top 2
    (3.0, 6.0)
    """
    shape, rates, ep = replica.work.shape, replica.kernels, replica.layout.ep
    local = memory.local_experts(shape, replica.layout)
    chance = shape.routed_top_k / np.maximum(shape.experts, 1)
    share = serving_experts.hit_share(tokens, chance, rates.routing_skew)
    return (
        serving_experts.busiest_hits(local, share, ep),
        serving_experts.busiest_copies(tokens * shape.routed_top_k, local, ep, rates.load_spread),
    )


def experts_s(replica: Replica, hits: Floats, copies: Floats) -> Floats:
    """Routed experts: only those that get a token are read, so wide EP leaves few to each GPU.

    MoE layers x an expert's weights x roofline(hits x bytes / HBM rate, 2 copies / FLOPS).

    >>> round(float(experts_s(example_replica(moe=True), 2, 150)), 6)  # 2e7 x roofline(4, 3) ps
    0.0001
    """
    work, rates = replica.work, replica.kernels
    expert = transformer.expert_params(work.shape) / replica.layout.expert_tp
    read_s = hits * work.mlp_bytes / rates.hbm_bytes_s
    return work.shape.moe_layers * expert * roofline_s(read_s, 2 * copies / rates.expert_flops_s)


def _attention_flops_s(replica: Replica, kind: Attention) -> Floats:
    gpus = np.minimum(replica.layout.tp, kind.query_shards)
    return np.asarray(gpus * replica.kernels.attention_flops_s)


def gathered_s(replica: Replica, kind: Attention, keys: Numbers) -> Floats:
    """One query of a sparse layer. It has keys of its own, so it shares no reading with the other
    queries of its prompt, and works as in decoding: roofline(their bytes / rate, FLOPs / rate).

    >>> kind = Attention("latent", kv_values_per_token=150, decode_flops_per_key=4e4)
    >>> round(float(gathered_s(example_replica(), kind, 1e4)), 9)  # roofline(3, 4) us
    5e-06
    """
    size_bytes = attention.kv_bytes(kind, keys, replica.work.kv_bytes, replica.layout.tp)
    read_s = size_bytes / replica.kernels.kv_bytes_s
    return roofline_s(read_s, keys * kind.decode_flops_per_key / _attention_flops_s(replica, kind))


def causal_s(replica: Replica, tokens: Floats) -> Floats:
    """Attention over a prompt's first ``tokens``: FLOPs / rate + a recurrence's traffic / rate.

    >>> round(float(causal_s(example_replica(), 1000.0)), 6)  # 10 x 1000 x 500 keys x 4000 FLOPs
    0.0002
    """

    def token_s(kind: Attention) -> Floats:
        scan_s = BF16_BYTES * kind.scan_values / replica.kernels.hbm_bytes_s / replica.layout.tp
        length, is_sparse = np.maximum(tokens, 1), kind.reach < kind.window
        dense_s = attention.causal_flops(kind, length) / _attention_flops_s(replica, kind) + scan_s
        if not np.any(is_sparse):
            return dense_s
        sparse_s = gathered_s(replica, kind, attention.attended_keys(kind, length))
        return np.where(is_sparse, sparse_s, dense_s)

    return tokens * attention.total(replica.work.shape.attention, token_s)


def prefix_s(replica: Replica) -> Floats:
    """What a cached prefix adds to the prefill of the new tokens: they read it, and attend to it.

    With hit share h, full attention meets n^2 (1 - h^2) / 2 pairs: n^2 h (1 - h) here.

    >>> replica = example_replica()
    >>> hit = replica._replace(work=replica.work._replace(prefix_hit=0.9))
    >>> round(float(prefix_s(hit)), 7)  # 200 us x 2 x 0.9 x 0.1, and 36 MB at 1e12 bytes/s
    7.2e-05
    """
    work = replica.work
    if not np.any(work.prefix_hit):
        return np.zeros_like(work.input_len)
    whole_s, cached_s, new_s = (
        causal_s(replica, tokens) for tokens in (work.input_len, work.cached_len, work.new_len)
    )
    size_bytes = memory.request_kv_bytes(work, replica.layout.tp, work.cached_len)
    read_s = (work.prefix_hit > 0) * size_bytes / replica.kernels.kv_bytes_s
    return np.asarray(np.maximum(whole_s - cached_s - new_s, 0) + read_s)


def attention_s(replica: Replica, load: Load) -> Floats:
    """Decoding reads each request's cache once, drafts included; a prompt meets its own keys.

    In each layer, requests x roofline(cache and state / rate, FLOPs / rate); and for each prompt,
    causal attention over its new tokens and what its prefix adds.

    >>> load = Load(1, 1, 1001, 1001)  # a cache of 60 MB, and a prompt
    >>> round(float(attention_s(example_replica(), load)), 6)  # 60 + 200 us
    0.00026
    """
    work, rates, tp = replica.work, replica.kernels, replica.layout.tp

    def request_s(kind: Attention) -> Floats:
        size_bytes = attention.read_bytes(kind, work.context_len, work.kv_bytes, tp)
        flops = attention.decode_flops(kind, work.context_len) * (1 + work.mtp)
        return roofline_s(size_bytes / rates.kv_bytes_s, flops / _attention_flops_s(replica, kind))

    decoding_s = load.requests * attention.total(work.shape.attention, request_s)
    if not np.any(load.prompts):
        return decoding_s
    return decoding_s + load.prompts * (causal_s(replica, work.new_len) + prefix_s(replica))


def activations_s(replica: Replica, load: Load, copies: Floats) -> Floats:
    """Norms, rotations, quantisation and sorting: memory traffic that grows with the tokens.

    2 bytes x passes / HBM rate for each value. In a layer a token has 2 h values and its shard of
    the heads and the MLP; a routed copy has h and its shard of the expert.

    >>> seconds = activations_s(example_replica(), example_load(), 0)
    >>> round(float(seconds), 7)  # 75 x 10 x (2000 + 1000 + 3000) x 2 bytes / 1e12
    9e-06
    """
    shape, layout, rates = replica.work.shape, replica.layout, replica.kernels
    split = attention.total(shape.attention, lambda kind: kind.output_values)
    split = split + memory.unrouted_width(shape)
    values = load.tokens * (shape.blocks * shape.residual + split / layout.tp)
    routed = copies * shape.moe_layers * (shape.routed_hidden + shape.expert_ffn / layout.expert_tp)
    return (values + routed) * BF16_BYTES * rates.activation_passes / rates.hbm_bytes_s


def latency_s(replica: Replica) -> Floats:
    """The floor: a layer is a chain of small kernels, longer with a router, MLA and the like.

    >>> float(latency_s(example_replica(moe=True, layer_s=2, moe_layer_s=1)))  # 10 x (2 + 1)
    30.0
    """
    shape, rates = replica.work.shape, replica.kernels
    chains_s = shape.blocks / 2 * rates.layer_s + shape.moe_layers * rates.moe_layer_s
    added_s = {
        "latent": rates.mla_layer_s,
        "indexer": rates.indexer_layer_s,
        "compressed": rates.compressed_layer_s,
        "recurrent": rates.recurrent_layer_s,
    }
    return chains_s + attention.total(shape.attention, lambda kind: added_s.get(kind.kind, 0.0))


def tp_s(replica: Replica, load: Load) -> Floats:
    """Two all-reduces a layer. Inside a domain, engines' own kernels cut NCCL's fixed latency.

    2 x layers x (all_reduce(tokens x h values) - the latency saved).

    >>> replica = example_replica(tp=2, all_reduce_latency=1)  # nothing is saved
    >>> round(float(tp_s(replica, example_load())), 6)  # 2 x 10 x (2 x half of 150 kB)
    0.003
    """
    shape, span, fabric = replica.work.shape, replica.tp_span, replica.fabric
    nccl_s = collectives.all_reduce_s(load.tokens * shape.hidden * BF16_BYTES, span, fabric)
    gpus = np.minimum(span.gpus, _CUSTOM_ALL_REDUCE_GPUS)
    fixed_s = collectives.all_reduce_s(1.0, _one_domain(gpus), fabric)
    saved_s = (span.domains == 1) * (1 - replica.kernels.all_reduce_latency) * fixed_s
    return np.asarray(shape.blocks * (nccl_s - saved_s))


def exchange_s(replica: Replica, load: Load, *, low_latency: bool) -> Floats:
    """With attention DP, tokens travel to their experts and back in each MoE layer.

    The quicker of two ways: dispatch and combine, which need whole experts; or an all-gather of
    every token and a reduce-scatter.

    >>> seconds = exchange_s(example_replica(moe=True, ep=2), example_load(), low_latency=False)
    >>> round(float(seconds), 6)  # 10 x 2 x min(3/4 of 150 kB, half of 300 kB)
    0.00225
    """
    shape, layout = replica.work.shape, replica.layout
    links = replica.span, replica.fabric
    out_bytes = shape.routed_hidden * replica.kernels.dispatch_bytes
    back_bytes = shape.routed_hidden * BF16_BYTES
    all_tokens = load.tokens * layout.attention_dp
    gathered_s = collectives.all_gather_s(all_tokens * out_bytes, *links)
    gathered_s = gathered_s + collectives.reduce_scatter_s(all_tokens * back_bytes, *links)
    reach = np.where(shape.top_groups > 0, shape.top_groups / np.maximum(shape.expert_groups, 1), 1)
    tokens, top_k = load.tokens / layout.tp, np.maximum(shape.routed_top_k, 1)
    routed_s = dispatch.dispatch_s(
        tokens, out_bytes, top_k, *links, reach=reach, low_latency=low_latency
    ) + dispatch.combine_s(tokens, back_bytes, top_k, *links, reach=reach, low_latency=low_latency)
    layer_s = np.where(layout.expert_tp == 1, np.minimum(routed_s, gathered_s), gathered_s)
    return np.asarray((layout.attention_dp > 1) * shape.moe_layers * layer_s)


def ep_s(replica: Replica, load: Load, *, low_latency: bool) -> Floats:
    """The exposed exchange. Some engines hide part of what leaving the domain adds to it, behind
    the arithmetic of another half batch: placed - overlap x (placed - in one domain).

    >>> replica = example_replica(moe=True, ep=2, exchange_overlap=0.5)._replace(span=Span(2, 1, 2))
    >>> round(float(ep_s(replica, example_load(), low_latency=False)), 6)  # (22.5 + 2.25) / 2 ms
    0.012375
    """
    placed_s = exchange_s(replica, load, low_latency=low_latency)
    overlap = replica.kernels.exchange_overlap * (replica.span.domains > 1)
    if not overlap.any():
        return placed_s
    together = replica._replace(span=_one_domain(replica.span.gpus))
    return placed_s - overlap * (placed_s - exchange_s(together, load, low_latency=low_latency))


def _one_domain(gpus: Floats) -> Span:
    return Span(gpus, gpus, np.ones_like(gpus))


def forward_pass(replica: Replica, load: Load, *, decoding: bool) -> Pass:
    """All the terms. Each draft of a decoding pass costs one more mean layer.

    >>> parts = forward_pass(example_replica(), example_load(), decoding=True)
    >>> round(float(parts.time_s), 6)  # weights 250 + head 25 + caches 75 x 60 + activations 9 us
    0.004784
    """
    work, rates = replica.work, replica.kernels
    depth = 1 + (work.mtp if decoding else work.mtp > 0) / work.shape.layers
    hits, copies = busiest_experts(replica, load.replica_tokens)
    floor_s = latency_s(replica)
    host_s = load.requests * rates.request_s + work.mtp * rates.draft_s
    return Pass(
        weights_s=depth * weights_s(replica, load) + head_s(replica, load),
        experts_s=depth * experts_s(replica, hits, copies),
        attention_s=depth * attention_s(replica, load),
        activations_s=depth * activations_s(replica, load, copies),
        latency_s=depth * floor_s + host_s,
        tp_s=depth * tp_s(replica, load),
        ep_s=depth * ep_s(replica, load, low_latency=decoding),
        load=load,
        experts_hit=hits,
        expert_tokens=copies,
        floor_s=floor_s,
    )
