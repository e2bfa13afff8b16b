"""What each parallel group sends in training, and how long that takes if none of it hides.

Sizes follow Megatron's sequence parallelism (Korthikanti et al., arXiv 2205.05198). They are exact
counts, priced as in ``rackcost collective``, so the ranges of collectives.py and dispatch.py apply.

Below, b is the micro-batch, s the sequence, h the hidden size and t = b s / (cp tp) a GPU's tokens.
``ways`` is 2, forward and backward, and up to 3 under full recompute. Times are for a mean layer,
so what only MoE layers send is multiplied by their share.
"""

import numpy as np

from rackcost.formulas import collectives, dispatch, memory, transformer
from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import BF16_BYTES, Bools, Floats, Ints, once_each
from rackcost.formulas.attention import Attention
from rackcost.formulas.collectives import Fabric
from rackcost.formulas.layout import ALLTOALL, HYBRIDEP, ByGroup, Job, Layout
from rackcost.formulas.placement import Span


def example_links(
    *, moe: bool = False, **degrees: float
) -> tuple[Job, Layout, ByGroup[Span], Fabric]:
    """The toy shape on 4 GPUs of one domain, with 1,000-token sequences and 1 MB a millisecond."""
    job = grid.example_job(transformer.toy_shape(moe=moe), gpus=4, seq_len=1000)
    layout = grid.example_layout(**degrees)
    spans = (Span(size, size, np.ones(())) for _, size in grid.strides_and_sizes(job, layout))
    return job, layout, ByGroup(*spans), Fabric(1e9, 1e9)


def _gather_and_scatter_s(size_bytes: Floats, span: Span, fabric: Fabric) -> Floats:
    """A reduce-scatter is an all-gather run backwards."""
    return 2 * collectives.all_gather_s(size_bytes, span, fabric)


def _both_ways(job: Job, layout: Layout) -> Floats:
    """Forward and backward, and forward again under full recompute."""
    return 2.0 + grid.recomputed_share(job, layout)


def tp_layer_s(job: Job, layout: Layout, spans: ByGroup[Span], fabric: Fabric) -> Floats:
    """An all-gather and a reduce-scatter around attention and around the MLP:
    ways x 2 blocks x 2 all_gather(t tp h values). An MLP of only routed experts is no such block.
    Without sequence parallelism each pair is one all-reduce.

    >>> round(float(tp_layer_s(*example_links(tp=2))), 6)  # 2 x 2 x 2 x half of 2 MB
    0.008
    """
    shape = job.shape
    size_bytes = grid.gpu_tokens(job, layout) * layout.tp * shape.hidden * BF16_BYTES
    blocks: Floats = shape.blocks / shape.layers - memory.moe_share(shape) * (
        shape.shared_experts == 0
    )
    pair_s = _gather_and_scatter_s(size_bytes, spans.tp, fabric)
    if not np.all(job.sequence_parallel):
        reduce_s = collectives.all_reduce_s(size_bytes, spans.tp, fabric)
        pair_s = np.where(job.sequence_parallel > 0, pair_s, reduce_s)
    return _both_ways(job, layout) * blocks * pair_s


def etp_layer_s(job: Job, layout: Layout, spans: ByGroup[Span], fabric: Fabric) -> Floats:
    """The same pair around experts that are split: ways x 2 all_gather(t etp top_k h values).

    >>> links = example_links(moe=True, tp=2, etp=2)  # 500 x 2 x 2 x 1000 values are 4 MB
    >>> round(float(etp_layer_s(*links)), 6)  # 2 x 2 x half of 4 MB
    0.008
    """
    shape = job.shape
    token_bytes = shape.routed_top_k * shape.routed_hidden * BF16_BYTES
    size_bytes = grid.gpu_tokens(job, layout) * layout.etp * token_bytes
    pair_s = _gather_and_scatter_s(size_bytes, spans.etp, fabric)
    return _both_ways(job, layout) * memory.moe_share(shape) * pair_s


def cp_layer_s(job: Job, layout: Layout, spans: ByGroup[Span], fabric: Fabric) -> Floats:
    """Keys and values go round the ring each way, and their gradients come back once.

    (ways + 1) x all_gather(b s x the key and value widths of a TP shard). A recurrence trades its
    tokens for heads instead, which moves 1 / cp as much for each value.

    >>> round(float(cp_layer_s(*example_links(cp=2))), 6)  # 3 x half of 1000 x 2000 x 2 bytes
    0.006
    """

    def sent_values(kind: Attention) -> Floats:
        if kind.kind == "recurrent":
            return kind.swapped_values / (layout.tp * layout.cp)
        return np.asarray(kind.ring_values / np.minimum(layout.tp, kind.ring_shards))

    values = transformer.layer_mean(job.shape, sent_values)
    size_bytes = layout.micro_batch * job.seq_len * values * BF16_BYTES
    return (_both_ways(job, layout) + 1) * collectives.all_gather_s(size_bytes, spans.cp, fabric)


def is_cut_unevenly(span: Span) -> Bools:
    """Whether the domains hold different numbers of a group's GPUs.

    >>> bool(is_cut_unevenly(Span(32, 8, 2))), bool(is_cut_unevenly(Span(32, 8, 4)))
    (True, False)
    """
    return np.asarray(span.local_gpus * span.domains != span.gpus)


def dispatch_span(job: Job, span: Span) -> Span:
    """HybridEP needs as many of a group's GPUs in every domain. An uneven cut can run only as
    equal blocks that divide its pieces, and blocks in one domain then meet over the network.

    >>> job = grid.example_job(transformer.toy_shape(moe=True), dispatcher=HYBRIDEP)
    >>> [float(x) for x in dispatch_span(job, Span(*np.array([32.0, 12, 2])))]  # 12+20 is 8 x 4
    [32.0, 4.0, 8.0]
    """
    uneven = (job.dispatcher == HYBRIDEP) & is_cut_unevenly(span)
    if not uneven.any():
        return span
    return once_each(_in_equal_blocks, *span, uneven * 1)


def _in_equal_blocks(gpus: Floats, local_gpus: Floats, domains: Floats, uneven: Ints) -> Span:
    block = np.gcd(gpus.astype(int), local_gpus.astype(int))
    return Span(gpus, np.where(uneven, block, local_gpus), np.where(uneven, gpus / block, domains))


def ep_layer_s(job: Job, layout: Layout, span: Span, fabric: Fabric) -> Floats:
    """ways x (dispatch + combine) of the busiest GPU's tokens: h values each, or a latent MoE's.

    DeepEP and HybridEP send a token once to each domain and GPU, in FP8 when the job's precision
    allows. A plain all-to-all sends it once for each of its experts, in 16 bits. ``span`` is the
    one that ``dispatch_span`` gives.

    >>> job, layout, spans, fabric = example_links(moe=True, ep=2)
    >>> links = layout, spans.ep, fabric  # at top 2, 1 - 1/2^2 of the tokens cross
    >>> round(float(ep_layer_s(job, *links)), 6)  # 2 x 2 x 3/4 of 2 MB
    0.006
    >>> round(float(ep_layer_s(job._replace(dispatcher=ALLTOALL), *links)), 6)  # half of 4 MB
    0.008
    """
    shape, plain = job.shape, job.dispatcher == ALLTOALL
    tokens = grid.gpu_tokens(job, layout) * grid.expert_load(job, layout)
    reach = np.where(
        shape.expert_groups > 0, shape.top_groups / np.maximum(shape.expert_groups, 1), 1.0
    )
    top_k, out_bytes = shape.routed_top_k, shape.routed_hidden * np.maximum(job.matmul_bytes, 1)
    back_bytes = shape.routed_hidden * BF16_BYTES
    pair_s = dispatch.round_trip_s(tokens, out_bytes, back_bytes, top_k, span, fabric, reach)
    if np.any(plain):
        each_s = collectives.all_to_all_s(tokens * top_k * back_bytes, span, fabric)
        pair_s = np.where(plain, 2 * each_s, pair_s)
    return _both_ways(job, layout) * memory.moe_share(shape) * pair_s


def pp_hop_s(job: Job, layout: Layout, spans: ByGroup[Span], fabric: Fabric) -> Floats:
    """One micro-batch's activations, from a stage to the next: send_recv(t h values).

    >>> float(pp_hop_s(*example_links(pp=2)))  # 1000 x 1000 x 2 bytes
    0.002
    """
    size_bytes = grid.gpu_tokens(job, layout) * job.shape.residual * BF16_BYTES
    neighbours = spans.pp._replace(gpus=np.minimum(layout.pp, 2))
    return collectives.send_recv_s(size_bytes, neighbours, fabric)


def gradient_span(job: Job, layout: Layout, spans: ByGroup[Span]) -> Span:
    """The dp and cp ranks together, where the rank order does not already join them.

    >>> float(gradient_span(*example_links(cp=2)[:3]).gpus)  # dp 2 x cp 2
    4.0
    """
    apart = ~grid.cp_adjoins_dp(job.order, layout)
    if not apart.any():
        return spans.dp
    return Span(*(dp * np.where(apart, cp, 1.0) for dp, cp in zip(spans.dp, spans.cp, strict=True)))


def dp_pass_s(job: Job, layout: Layout, spans: ByGroup[Span], fabric: Fabric) -> Floats:
    """All of a GPU's weights, or its gradients, once round their copies.

    all_gather(dense weights, over dp x cp) + all_gather(expert weights, over expert dp).

    >>> round(float(dp_pass_s(*example_links())), 6)  # 3/4 of 1.2e8 x 2 bytes
    0.18
    """
    params = memory.local_params(job, layout)
    dense_s = collectives.all_gather_s(
        params.dense * BF16_BYTES, gradient_span(job, layout, spans), fabric
    )
    if collectives.is_alone(spans.expert_dp):
        return dense_s
    return dense_s + collectives.all_gather_s(params.expert * BF16_BYTES, spans.expert_dp, fabric)


def replicas_s(job: Job, layout: Layout, spans: ByGroup[Span], fabric: Fabric) -> Floats:
    """With shard_gpus, each GPU's shard of the gradients is then summed with its replicas'.

    >>> job, layout, spans, fabric = example_links()
    >>> hybrid = job._replace(shard_gpus=2), layout, spans._replace(replicas=Span(2, 2, 1))
    >>> round(float(replicas_s(*hybrid, fabric)), 6)  # 2 x half of 1.2e8 / 2 x 4 bytes
    0.24
    """
    params, (dense, expert) = memory.local_params(job, layout), grid.weight_shards(job, layout)
    size_bytes = (params.dense / dense + params.expert / expert) * job.gradient_bytes
    return collectives.all_reduce_s(size_bytes, spans.replicas, fabric)
