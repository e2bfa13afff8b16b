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
from rackcost.formulas.layout import SELECTIVE, Job, Layout
from rackcost.formulas.transformer import layer_mean

PASSES = 3.0  # backward costs two forward passes
_FLASH_PASSES = 3.5  # flash attention computes the scores again on the way back
_TILE = 256.0  # tensor-core kernels work in tiles this wide, and a part tile costs a whole one
_LARGE_EXPERT_WIDTH = 8192.0  # from about here an expert runs like a dense MLP
_EXPERTS_THAT_DOUBLE_LAUNCHES = 16.0  # without graphs, each local expert has launches of its own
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
    shard_bytes: Numbers = 0.0
    weight_bytes: Numbers = 0.0
    logit_bytes: Numbers = 0.0
    score_bytes: Numbers = 0.0
    attention_edge_keys: Numbers = 0.0
    attention_edge_dim: Numbers = 0.0
    layer_floor_s: Numbers = 0.0
    launch_s: Numbers = 0.0
    moe_launch_s: Numbers = 0.0


class Kernels(NamedTuple):
    """The terms of one layer's time. ``Work.layer_s`` is repeats x the next four + selective_s."""

    repeats: Floats
    matmul_s: Floats
    attention_s: Floats
    traffic_s: Floats
    floor_s: Numbers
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
    Small experts go through grouped kernels that move far more than a dense MLP does.

    >>> job, rates = grid.example_job(transformer.example_shape()), Rates(*[1e12] * 4, 1.0)
    >>> round(float(traffic_s(job, grid.example_layout(), rates)) * 1e12 / 4096)
    69632
    """
    shape = job.shape
    residual = _RESIDUAL_READS * shape.blocks / shape.layers * shape.residual
    values = residual + memory.attention_values(shape)
    values = values + memory.dense_width(shape) * (2 + shape.gated)
    token_bytes = values * rates.activation_bytes + (layout.tp - 1) * (residual * rates.shard_bytes)
    if np.any(shape.experts > 0):
        smallness = 1 / (1 + (shape.expert_ffn / _LARGE_EXPERT_WIDTH) ** 4)
        inner_bytes = rates.activation_bytes + smallness * rates.small_expert_bytes
        copy_bytes = shape.expert_ffn * (2 + shape.gated) * inner_bytes
        copy_bytes = copy_bytes + layout.etp * (2 * shape.routed_hidden * rates.activation_bytes)
        copies = memory.moe_share(shape) * shape.routed_top_k * grid.expert_load(job, layout)
        token_bytes = token_bytes + copies * copy_bytes
    weight_bytes = memory.layer_params(job, layout).total * rates.weight_bytes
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
        floor_s=job.shape.blocks / (2 * job.shape.layers) * rates.layer_floor_s,
        selective_s=selective * selective_s(job, layout, rates, attention),
    )


def work(job: Job, layout: Layout, rates: Rates) -> Work:
    """A layer takes repeats x (matmul + attention + traffic + floor) + selective recompute.

    >>> job = grid.example_job(transformer.toy_shape(), seq_len=1000)
    >>> full = work(job, grid.example_layout(recompute=grid.FULL), Rates(*[1e9] * 4))
    >>> round(float(full.layer_s), 2)  # 4/3 x 1000 x (6 x 1e7 + 3.5 x 500 x 4000) / 1e9
    89.33
    """
    repeats, matmul, attention, traffic, floor, selective = kernels(job, layout, rates)
    layer = repeats * (matmul + attention + traffic + floor) + selective
    experts = 1 + grid.local_experts(job, layout) / _EXPERTS_THAT_DOUBLE_LAUNCHES
    launch = job.shape.blocks / (2 * job.shape.layers) * rates.launch_s
    launch = launch + memory.moe_share(job.shape) * rates.moe_launch_s * experts
    return Work(layer, repeats * attention, repeats * launch, head_s(job, layout, rates))
