"""Time that one GPU computes for one micro-batch, forward and backward.

Arithmetic and memory traffic add up, since they are separate kernels. A lower precision speeds up
only the matrix multiplies. The constants are fitted: docs/training.md gives their range.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import layout as grid
from rackcost.formulas import memory, transformer
from rackcost.formulas.arrays import Floats
from rackcost.formulas.layout import FULL, SELECTIVE, Job, Layout

PASSES = 3.0  # backward costs two forward passes
_FLASH_PASSES = 3.5  # flash attention computes the scores again on the way back


class Rates(NamedTuple):
    """What a chip sustains under a software stack."""

    matmul_flops_s: Floats  # in the job's precision
    bf16_flops_s: Floats
    attention_flops_s: Floats
    hbm_bytes_s: Floats
    activation_traffic: Floats  # bytes moved for each activation value of a layer
    routed_traffic: Floats  # the same for a token's copies at its experts
    weight_traffic: Floats  # bytes moved for each weight in each micro-batch
    score_traffic: Floats  # bytes moved for each attention score, without flash attention
    shard_traffic: Floats
    attention_half_tokens: Floats
    attention_half_dim: Floats
    launch_s: Floats  # the host's time to issue one layer
    moe_launch_s: Floats


class Work(NamedTuple):
    """Seconds for one micro-batch."""

    layer_s: Floats  # the GPU's time in a mean layer
    attention_s: Floats  # the attention kernel's part of it
    host_wait_s: Floats  # the GPU's idle time in a layer, waiting for launches
    head_s: Floats


def matmul_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """A layer's matrix multiplies: 6 FLOPs for each weight that a token meets."""
    shape = job.shape
    dense = transformer.attention_params(shape)
    dense = dense + transformer.mlp_params(shape, memory.dense_width(shape))
    routed = memory.moe_share(shape) * shape.top_k * transformer.mlp_params(shape, shape.expert_ffn)
    weights = dense + routed * grid.expert_load(job, layout)
    return 2 * PASSES * grid.gpu_tokens(job, layout) * weights / rates.matmul_flops_s


def attention_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """Scores and weighted values."""
    shape, tokens = job.shape, grid.gpu_tokens(job, layout)
    flops_per_key = transformer.attention_flops_per_key(shape)
    keys = transformer.attended_keys(shape, job.seq_len) + rates.attention_half_tokens * layout.cp
    narrow = 1 + rates.attention_half_dim / (shape.head_dim + shape.rope_head_dim / 2)
    flash_s = _FLASH_PASSES * keys * flops_per_key * narrow / rates.attention_flops_s
    score_s = PASSES * flops_per_key / rates.bf16_flops_s
    score_s = score_s + shape.heads * rates.score_traffic / rates.hbm_bytes_s
    return tokens * np.where(job.flash_attention > 0, flash_s, job.seq_len * score_s)


def traffic_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """Memory traffic that arithmetic does not hide."""
    shape = job.shape
    values = 4 * shape.hidden + memory.qkv_values(shape) + shape.heads * shape.head_dim
    values = values + memory.dense_width(shape) * (2 + shape.gated)
    copies = memory.moe_share(shape) * shape.top_k * grid.expert_load(job, layout)
    routed = copies * (2 * shape.hidden * layout.etp + shape.expert_ffn * (2 + shape.gated))
    token_bytes = values * rates.activation_traffic + routed * rates.routed_traffic
    token_bytes = token_bytes + 4 * shape.hidden * (layout.tp - 1) * rates.shard_traffic
    weight_bytes = sum(memory.layer_params(job, layout)) * rates.weight_traffic
    return (grid.gpu_tokens(job, layout) * token_bytes + weight_bytes) / rates.hbm_bytes_s


def head_s(job: Job, layout: Layout, rates: Rates) -> Floats:
    """The output head and the loss, once more for each MTP layer. They stay in 16 bits."""
    per_logit_s = 2 * PASSES * job.shape.hidden / rates.bf16_flops_s
    per_logit_s = per_logit_s + rates.activation_traffic / rates.hbm_bytes_s
    return grid.gpu_tokens(job, layout) * job.shape.vocab * per_logit_s * (1 + job.mtp_layers)


def forward_repeats(layout: Layout) -> Floats:
    """Full recompute adds a forward pass to the three passes' worth of work."""
    return 1 + (layout.recompute == FULL) / PASSES


def work(job: Job, layout: Layout, rates: Rates) -> Work:
    """A layer's time with recompute, and the wait when the host cannot keep ahead of the GPU."""
    shape, repeats = job.shape, forward_repeats(layout)
    attention = attention_s(job, layout, rates)
    up_projections = (shape.q_lora_rank + shape.kv_lora_rank) * memory.qkv_values(shape) / 2
    rebuilt_s = grid.gpu_tokens(job, layout) * 2 * up_projections / rates.matmul_flops_s
    rebuilt_s = rebuilt_s + (1 - job.flash_attention) * attention / PASSES
    layer = repeats * (matmul_s(job, layout, rates) + attention + traffic_s(job, layout, rates))
    layer = layer + (layout.recompute == SELECTIVE) * rebuilt_s
    launch = repeats * (rates.launch_s + memory.moe_share(shape) * rates.moe_launch_s)
    wait = np.sqrt(layer**2 + launch**2) - layer
    return Work(layer, repeats * attention, wait, head_s(job, layout, rates))
