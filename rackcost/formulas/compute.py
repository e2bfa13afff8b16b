"""Time that one GPU computes for one micro-batch, forward and backward.

Arithmetic and memory traffic add up, since they are separate kernels, and FP8 or FP4 changes the
matmul rate and no other. FLOP counts follow Narayanan et al. (arXiv 2104.04473). The rates
are fitted, on hidden sizes of 2,048 to 25,600 and sequences of 2,048 to 131,072 tokens.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import layout as grid
from rackcost.formulas import memory, transformer
from rackcost.formulas.arrays import BF16_BYTES, Floats, Numbers
from rackcost.formulas.attention import Attention, attended_keys
from rackcost.formulas.layout import HYBRIDEP, SELECTIVE, Job, Layout
from rackcost.formulas.transformer import layer_mean

PASSES = 3.0  # backward costs two forward passes
_FLASH_PASSES = 3.5  # flash attention computes the scores again on the way back
_TILE = 256.0  # tensor-core kernels work in tiles this wide, and a part tile costs a whole one
_LARGE_EXPERT_WIDTH = 8192.0  # from about here an expert runs like a dense MLP
_MATRICES_IN_A_BLOCK = 2  # into its inner width, and out of it
_FP32_BYTES = 4.0
_RESIDUAL_READS = 2  # hidden-size tensors in a block, attention or MLP: into it and out of it


class Rates(NamedTuple):
    """What a chip sustains under a software stack. The defaults are an ideal chip's overheads."""

    matmul_flops_s: Numbers  # in the job's precision
    bf16_flops_s: Numbers
    attention_flops_s: Numbers
    hbm_bytes_s: Numbers
    # Memory traffic that arithmetic does not hide, for each value of its kind:
    activation_bytes: Numbers = 0.0
    small_expert_bytes: Numbers = 0.0
    permute_bytes: Numbers = 0.0
    shard_bytes: Numbers = 0.0
    weight_bytes: Numbers = 0.0
    logit_bytes: Numbers = 0.0
    score_bytes: Numbers = 0.0
    attention_edge_keys: Numbers = 0.0
    attention_edge_dim: Numbers = 0.0
    idle_outputs: Numbers = 0.0
    layer_floor_s: Numbers = 0.0
    tp_floor_s: Numbers = 0.0
    cp_floor_s: Numbers = 0.0
    count_wait_s: Numbers = 0.0
    launch_s: Numbers = 0.0
    moe_launch_s: Numbers = 0.0
    expert_launch_s: Numbers = 0.0
    expert_cast_launch_s: Numbers = 0.0
    tp_launch_share: Numbers = 0.0
    graph_launch_share: Numbers = 0.0


class Kernels(NamedTuple):
    """The terms of one layer's time. ``Work.layer_s`` is repeats x the next four + selective_s."""

    repeats: Floats
    matmul_s: Floats
    attention_s: Floats
    traffic_s: Floats
    tails_s: Floats
    selective_s: Floats


class Work(NamedTuple):
    """Seconds for one micro-batch."""

    layer_s: Floats  # the GPU's time in a mean layer
    attention_s: Floats  # the attention kernel's part of it
    launch_s: Floats  # the host's time to issue that layer
    head_s: Floats


def tile_waste(rows: Floats, columns: Floats) -> Floats:
    """Work done over work needed, for a weight matrix. Of the three products, one is padded in
    its rows, one in its columns and one in both.

    >>> round(float(tile_waste(2880, 2880)), 3), float(tile_waste(4096, 14336))
    (1.09, 1.0)
    """
    down, across = (np.ceil(size / _TILE) * _TILE / np.maximum(size, 1) for size in (rows, columns))
    waste: Floats = (down + across + down * across) / PASSES
    return waste


def multiplied_weights(job: Job, layout: Layout) -> Floats:
    """Weights that a token meets in a mean layer, with the experts' padding and imbalance.

    >>> job = grid.example_job(transformer.toy_shape())  # 4e6 in attention and 6e6 in the MLP
    >>> float(multiplied_weights(job, grid.example_layout()))
    10000000.0
    """
    shape, moe_share = job.shape, memory.moe_share(job.shape)
    dense = layer_mean(shape, lambda kind: kind.params)
    dense = dense + transformer.mlp_params(shape, memory.dense_width(shape))
    dense = dense + moe_share * transformer.latent_moe_params(shape)
    routed = moe_share * shape.routed_top_k * transformer.expert_params(shape)
    routed = routed * tile_waste(shape.routed_hidden, shape.expert_ffn / layout.etp)
    return dense + routed * grid.expert_load(job, layout)


def matmul_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """A layer's matrix multiplies: 6 FLOPs for each weight that a token meets.

    >>> job = grid.example_job(transformer.example_shape())  # 6 x 4096 x 218,103,808 / 1e15
    >>> round(float(matmul_s(job, grid.example_layout(), Rates(*[1e15] * 4))), 6)
    0.00536
    """
    weights = multiplied_weights(job, layout)
    return 2 * PASSES * grid.gpu_tokens(job, layout) * weights / rates.matmul_flops_s


def tails_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """What a layer loses between and at the ends of its kernels.

    A multiply's last wave of tiles is part empty, which wastes 2 x idle outputs x the summed
    dimension. Over a matrix's three products that is its rows, its columns and its tokens. TP
    shortens only one of the three, so thin shards and small micro-batches lose the largest share.

    Fixed times come on top: one for the layer, one for each further GPU of a TP or CP ring, and
    one where the dispatcher stops to tell the host how many tokens each expert got.

    >>> job = grid.example_job(transformer.toy_shape(), seq_len=1000)  # 4 matrices, 1e7 weights
    >>> rates = Rates(*[1e9] * 4, idle_outputs=1e6)  # 2e6 x (4 x (1000 + 1000) + 1e7 / 1000) / 1e9
    >>> float(tails_s(job, grid.example_layout(), rates))
    36.0
    """
    shape, moe_share = job.shape, memory.moe_share(job.shape)
    blocks, tokens = shape.blocks / shape.layers, grid.gpu_tokens(job, layout) * layout.tp
    widths = memory.layer_params(job, layout).dense / shape.hidden
    summed = _MATRICES_IN_A_BLOCK * blocks * (shape.hidden + tokens) + widths
    fixed_s = blocks / 2 * (rates.layer_floor_s + (layout.tp - 1) * rates.tp_floor_s)
    fixed_s = fixed_s + (layout.cp - 1) * rates.cp_floor_s
    fixed_s = fixed_s + moe_share * (job.dispatcher != HYBRIDEP) * rates.count_wait_s
    waves_s: Floats = summed * (2 * rates.idle_outputs / rates.matmul_flops_s)
    return np.asarray(fixed_s + waves_s)


def launch_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """The host's time to issue a layer. Each local expert adds launches, and more where its input
    is cast to FP8 or FP4. TP adds a share, for its collectives.

    CUDA graphs leave only the share that the stack cannot capture. With all-to-all or DeepEP the
    host has to read the token counts, so the experts stay outside any graph.

    >>> job = grid.example_job(transformer.toy_shape(), cuda_graphs=1)
    >>> rates = Rates(*[1.0] * 4, launch_s=4.0, tp_launch_share=0.5, graph_launch_share=0.25)
    >>> float(launch_s(job, grid.example_layout(tp=2), rates))  # 4 x 1.5 x 0.25
    1.5
    """
    shape, eager = job.shape, np.where(job.cuda_graphs > 0, rates.graph_launch_share, 1.0)
    issue_s = shape.blocks / (2 * shape.layers) * rates.launch_s * eager
    if np.any(shape.experts > 0):
        each_s = (
            rates.expert_launch_s + (job.matmul_bytes < BF16_BYTES) * rates.expert_cast_launch_s
        )
        experts_s = rates.moe_launch_s + grid.local_experts(job, layout) * each_s
        experts_s = experts_s * np.where(job.dispatcher == HYBRIDEP, eager, 1.0)
        issue_s = issue_s + memory.moe_share(shape) * experts_s
    return issue_s * (1 + (layout.tp > 1) * rates.tp_launch_share)


def attention_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """Scores and weighted values.

    Flash attention: 3.5 passes over the causal half, slowed at the edges of short rows (once for
    each CP shard) and by narrow heads. Otherwise 3 passes over all scores, which go to memory.
    A recurrence takes 3 passes of its arithmetic and of its memory traffic.

    >>> job = grid.example_job(transformer.example_shape())  # 3.5 x 4096 x 2048 x 16,384 / 1e15
    >>> round(float(attention_s(job, grid.example_layout(), Rates(*[1e15] * 4))), 6)
    0.000481
    """

    def token_s(kind: Attention) -> Floats:
        if kind.kind == "recurrent":
            scan_s = BF16_BYTES * kind.scan_values / rates.hbm_bytes_s
            return np.asarray(PASSES * (kind.flops_per_token / rates.attention_flops_s + scan_s))
        keys = attended_keys(kind, job.seq_len) + rates.attention_edge_keys * layout.cp
        narrow = 1 + rates.attention_edge_dim / kind.head_dim
        flash_s = keys * (_FLASH_PASSES * kind.flops_per_key * narrow / rates.attention_flops_s)
        score_s = PASSES * kind.flops_per_key / rates.bf16_flops_s
        score_s = score_s + kind.heads * rates.score_bytes / rates.hbm_bytes_s
        return np.where(job.flash_attention > 0, flash_s, job.seq_len * score_s)

    return grid.gpu_tokens(job, layout) * layer_mean(job.shape, token_s)


def traffic_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """Norms, activations, casts, token permutation and gradient accumulation, as bytes moved.

    A TP shard still reads and writes whole hidden vectors, so it runs slower as it gets thinner.
    Without sequence parallelism it also repeats the whole of the norms and the residual stream.
    Small experts go through grouped kernels that move far more than a dense MLP does. Tokens are
    sorted by expert twice with all-to-all, once with DeepEP, and on their way with HybridEP.

    >>> job, rates = grid.example_job(transformer.example_shape()), Rates(*[1e12] * 4, 1.0)
    >>> round(float(traffic_s(job, grid.example_layout(), rates)) * 1e12 / 4096)
    69632
    """
    shape = job.shape
    residual = _RESIDUAL_READS * shape.blocks / shape.layers * shape.residual
    values = residual + memory.attention_values(shape)
    values = values + memory.dense_width(shape) * (2 + shape.gated)
    repeated_bytes = rates.shard_bytes + (1 - job.sequence_parallel) * rates.activation_bytes
    token_bytes = values * rates.activation_bytes + (layout.tp - 1) * (residual * repeated_bytes)
    if np.any(shape.experts > 0):
        smallness = 1 / (1 + (shape.expert_ffn / _LARGE_EXPERT_WIDTH) ** 4)
        inner_bytes = rates.activation_bytes + smallness * rates.small_expert_bytes
        copy_bytes = shape.expert_ffn * (2 + shape.gated) * inner_bytes
        moved_bytes = 2 * rates.activation_bytes + (HYBRIDEP - job.dispatcher) * rates.permute_bytes
        copy_bytes = copy_bytes + layout.etp * (shape.routed_hidden * moved_bytes)
        copies = memory.moe_share(shape) * shape.routed_top_k * grid.expert_load(job, layout)
        token_bytes = token_bytes + copies * copy_bytes
    of_fp32 = (BF16_BYTES + job.gradient_bytes) / (BF16_BYTES + _FP32_BYTES)
    weight_bytes = memory.layer_params(job, layout).total * (rates.weight_bytes * of_fp32)
    return (grid.gpu_tokens(job, layout) * token_bytes + weight_bytes) / rates.hbm_bytes_s


def head_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """The output head and the loss, in 16 bits, and once more for each MTP layer.

    >>> job = grid.example_job(transformer.example_shape())  # 6 x 4096 x 4096 x 128,256 / 1e15
    >>> round(float(head_s(job, grid.example_layout(), Rates(*[1e15] * 4))), 4)
    0.0129
    """
    logit_s = 2 * PASSES * job.shape.hidden / rates.bf16_flops_s
    logit_s = logit_s + rates.logit_bytes / rates.hbm_bytes_s
    return grid.gpu_tokens(job, layout) * (job.shape.vocab * logit_s * (1 + job.mtp_layers))


def selective_s(job: Job, layout: Layout, rates: Rates, attention: Floats) -> Floats:
    """Selective recompute: MLA's up-projections again, and stored attention's forward pass.

    2 x tokens x heads x (q_rank x d_qk + kv_rank x 2 d) / rate, and attention / 3 without flash
    attention.

    >>> mla = transformer.toy_shape(q_lora_rank=100, kv_lora_rank=100)
    >>> job = grid.example_job(mla, seq_len=1000, flash_attention=0)
    >>> seconds = selective_s(job, grid.example_layout(), Rates(*[1e9] * 4), 3.0)
    >>> round(float(seconds), 6)  # 2 x 1000 tokens x 100 x 3000 / 1e9 + 3 / 3
    1.6
    """
    flops = 2 * layer_mean(job.shape, lambda kind: kind.rebuilt_params)
    up_s = grid.gpu_tokens(job, layout) * (flops / rates.matmul_flops_s)
    return up_s + (1 - job.flash_attention) / PASSES * attention


def kernels(job: Job, layout: Layout, rates: Rates) -> Kernels:
    """A layer's terms. Full recompute adds a forward pass to the three passes' worth of work, so
    repeats = 1 + recomputed share / 3. ``selective_s`` counts in the layers that have it.

    >>> job = grid.example_job(transformer.toy_shape(), seq_len=1000)
    >>> terms = kernels(job, grid.example_layout(recompute=grid.FULL), Rates(*[1e9] * 4))
    >>> round(float(terms.repeats), 2), float(terms.matmul_s)  # 4/3, and 6 x 1000 x 1e7 / 1e9
    (1.33, 60.0)
    """
    recomputed, attention = grid.recomputed_share(job, layout), attention_s(job, layout, rates)
    selective = (layout.recompute >= SELECTIVE) * (1 - recomputed)
    return Kernels(
        repeats=1 + recomputed / PASSES,
        matmul_s=matmul_s(job, layout, rates),
        attention_s=attention,
        traffic_s=traffic_s(job, layout, rates),
        tails_s=tails_s(job, layout, rates),
        selective_s=selective * selective_s(job, layout, rates, attention),
    )


def work(job: Job, layout: Layout, rates: Rates) -> Work:
    """A layer takes repeats x (matmul + attention + traffic + tails) + selective recompute.

    >>> job = grid.example_job(transformer.toy_shape(), seq_len=1000)
    >>> full = work(job, grid.example_layout(recompute=grid.FULL), Rates(*[1e9] * 4))
    >>> round(float(full.layer_s), 2)  # 4/3 x 1000 x (6 x 1e7 + 3.5 x 500 x 4000) / 1e9
    89.33
    """
    repeats, matmul, attention, traffic, tails, selective = kernels(job, layout, rates)
    layer = repeats * (matmul + attention + traffic + tails) + selective
    launch = repeats * launch_s(job, layout, rates)
    return Work(layer, repeats * attention, launch, head_s(job, layout, rates))
