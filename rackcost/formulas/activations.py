"""What a layer keeps for the backward pass, and how many micro-batches a stage holds.

It follows Korthikanti et al. (arXiv 2205.05198), counted tensor by tensor so that GQA, MLA, gated
MLPs and experts are covered. Bytes are for each of a GPU's t = b s / (cp tp) tokens, so a tensor
that TP does not split counts tp times.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import layout as grid
from rackcost.formulas import memory
from rackcost.formulas.arrays import BF16_BYTES, Floats, Numbers
from rackcost.formulas.layout import Job, Layout
from rackcost.formulas.transformer import layer_mean

_SCORE_BYTES = 5.0  # without flash attention: the softmax, its dropout mask and the result


class LayerBytes(NamedTuple):
    """What a mean layer keeps for a token, at each level of recompute."""

    none: Floats
    selective: Floats
    full: Floats


def layer_bytes(
    job: Job, layout: Layout, unfused_share: Numbers = 0.0, expert_load: Numbers = 1.0
) -> LayerBytes:
    """For a GPT layer: 34 h + 5 heads s; 34 h with selective recompute; 2 h with full. Without
    sequence parallelism, 10 h of the 34 h and all of the 2 h are whole on every GPU.

    RMS norms, rotary embeddings and gates that are not fused keep ``unfused_share`` more. Selective
    recompute rebuilds those, MLA's up-projections and the experts' activations, which is cheap.

    >>> from rackcost.formulas.transformer import example_shape
    >>> gpt, layout = example_shape(gated=0, ffn=4 * 4096, kv_heads=32), grid.example_layout(tp=8)
    >>> [float(x) / 4096 for x in layer_bytes(grid.example_job(gpt, flash_attention=0), layout)]
    [194.0, 34.0, 2.0]
    >>> [float(x) / 4096 for x in layer_bytes(grid.example_job(gpt, sequence_parallel=0), layout)]
    [104.0, 104.0, 16.0]
    """
    shape, stored = job.shape, np.maximum(job.matmul_bytes, 1)  # FP4 keeps a copy for each way
    copies = 1.0 if np.all(job.sequence_parallel) else layout.tp ** (1 - job.sequence_parallel)
    dropout_masks = shape.hidden * (1 - shape.gated)  # GPT-style models train with dropout
    block = BF16_BYTES * shape.residual + stored * shape.hidden + dropout_masks
    latents = BF16_BYTES * layer_mean(shape, lambda kind: kind.latent_values)
    mlp_bytes_per_width = BF16_BYTES * (1 + shape.gated) + stored
    split = BF16_BYTES * memory.attention_values(shape)
    split = split + memory.dense_width(shape) * mlp_bytes_per_width
    dense = copies * (shape.blocks / shape.layers * block) + (latents + split)
    scores = (1 - job.flash_attention) * _SCORE_BYTES * job.seq_len
    scores = scores * layer_mean(shape, lambda kind: kind.heads)
    none = dense * (1 + unfused_share * shape.gated) + scores
    selective = dense - BF16_BYTES * layer_mean(shape, lambda kind: kind.rebuilt_values)
    if np.any(shape.experts > 0):
        routed = memory.moe_share(shape) * shape.routed_top_k * expert_load
        inputs = stored * shape.routed_hidden * layout.etp  # each shard of an expert gets them all
        experts = routed * (inputs + shape.expert_ffn * mlp_bytes_per_width)
        none, selective = none + experts, selective + experts - routed * shape.expert_ffn * stored
    return LayerBytes(none, selective, BF16_BYTES * shape.residual * copies)


def micro_batches_in_flight(job: Job, layout: Layout) -> tuple[Floats, Floats]:
    """Micro-batches that the first stage holds, pp, and the last, 1. Interleaving makes that
    pp + (pp - 1) / vpp and pp - (pp - 1) / vpp. EP overlap runs one chunk further ahead.

    >>> from rackcost.formulas.transformer import example_shape
    >>> job = grid.example_job(example_shape(), global_batch=64)
    >>> [float(x) for x in micro_batches_in_flight(job, grid.example_layout(pp=8, vpp=2))]
    [11.5, 4.5]
    """
    chunks, most = grid.chunks(job, layout), np.ceil(grid.micro_batches(job, layout))
    spread = (layout.pp - 1) / chunks
    held = layout.pp + grid.ep_overlap(job, layout) * ((layout.ep > 1) & (layout.pp > 1)) / chunks
    return np.minimum(held + spread * (chunks > 1), most), np.minimum(held - spread, most)
