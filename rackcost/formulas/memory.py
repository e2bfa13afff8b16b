"""Memory of the fullest GPU in training: model states, saved activations and logits.

States follow ZeRO (Rajbhandari et al., arXiv 1910.02054). Activations follow Korthikanti et al.
(arXiv 2205.05198), counted tensor by tensor so that GQA, MLA, gated MLPs and experts are covered.
Valid for mixed-precision Adam with sequence parallelism. Offloading to the host and optimizers with
16-bit moments are left out; both would need less.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import layout as grid
from rackcost.formulas import transformer
from rackcost.formulas.arrays import BF16_BYTES, GIB, Floats
from rackcost.formulas.layout import FSDP, FULL, NO_RECOMPUTE, SELECTIVE, Job, Layout
from rackcost.formulas.transformer import Shape, layer_mean

OPTIMIZER_BYTES = 12.0  # an fp32 copy of the weight, and Adam's two moments
RUNTIME_BYTES = 2 * GIB  # the CUDA context and communication buffers
_LOGIT_BYTES = 4.0  # the loss is taken in fp32
_SCORE_BYTES = 5.0  # without flash attention: the softmax, its dropout mask and the result
_FSDP_GATHERED_LAYERS = 2  # the one in use, and the one being fetched


class LocalParams(NamedTuple):
    """Weights that one GPU of the first pipeline stage computes with."""

    dense: Floats
    expert: Floats

    @property
    def total(self) -> Floats:
        return self.dense + self.expert


def moe_share(shape: Shape) -> Floats:
    """MoE layers / layers.

    >>> float(moe_share(transformer.toy_shape(moe=True, dense_layers=2)))  # 8 of 10
    0.8
    """
    return shape.moe_layers / shape.layers


def dense_width(shape: Shape) -> Floats:
    """MLP width that every token passes, as a mean over layers: dense MLPs and shared experts.

    >>> half = transformer.toy_shape(moe=True, dense_layers=5, shared_experts=1)
    >>> float(dense_width(half))  # (3000 + 1000) / 2
    2000.0
    """
    shared = shape.shared_experts * shape.expert_ffn
    return (shape.dense_layers * shape.ffn + shape.moe_layers * shared) / shape.layers


def layer_params(job: Job, layout: Layout) -> LocalParams:
    """One GPU's weights in a mean layer. TP does not split latents or the router.

    >>> job = grid.example_job(transformer.example_shape())
    >>> float(layer_params(job, grid.example_layout(tp=8)).dense)
    27262976.0
    """
    shape = job.shape
    routing = transformer.router_params(shape) + transformer.latent_moe_params(shape)
    whole = layer_mean(shape, lambda kind: kind.replicated_params) + moe_share(shape) * routing
    split = layer_mean(shape, lambda kind: kind.params - kind.replicated_params)
    split = split + transformer.mlp_params(shape, dense_width(shape))
    expert = moe_share(shape) * transformer.expert_params(shape)
    return LocalParams(
        whole + split / layout.tp, expert * grid.local_experts(job, layout) / layout.etp
    )


def local_params(job: Job, layout: Layout) -> LocalParams:
    """A stage's layers and an embedding table; both tables and MTP when there is one stage.

    ceil(layers / pp) x a layer's share + tables / tp.

    >>> job = grid.example_job(transformer.toy_shape())
    >>> float(local_params(job, grid.example_layout(tp=2, pp=2)).dense)  # 5 x 1e7 / 2 + 1e7 / 2
    30000000.0
    """
    shape, alone = job.shape, layout.pp == 1
    layer = layer_params(job, layout)
    layers = grid.stage_layers(job, layout) + alone * job.mtp_layers
    first_tables = shape.vocab * shape.hidden + shape.table_params
    tables = np.where(alone, transformer.embedding_params(shape), first_tables)
    return LocalParams(layers * layer.dense + tables / layout.tp, layers * layer.expert)


def owned_params(job: Job, layout: Layout, params: LocalParams) -> Floats:
    """Weights whose optimizer state this GPU keeps: all with ddp, else its share of the copies.

    That share is dense / (dp cp) + expert / expert dp.

    >>> job = grid.example_job(transformer.toy_shape(moe=True), gpus=8)
    >>> float(owned_params(job, grid.example_layout(ep=4), LocalParams(80.0, 40.0)))  # 80/8 + 40/2
    30.0
    """
    dense_gpus, expert_gpus = grid.weight_shards(job, layout)
    return params.dense / dense_gpus + params.expert / expert_gpus


def state_bytes(job: Job, layout: Layout) -> Floats:
    """Weights and gradients (2 + 2 bytes) and optimizer state (12 bytes).

    ddp: 16 P. zero1: 4 P + 12 P / d. fsdp: 16 P / d, and the layers that are gathered; under a
    pipeline it keeps the stage's weights gathered through the step.

    >>> job = grid.example_job(transformer.example_shape())  # 8.03e9 x (4 + 12 / 8)
    >>> round(float(state_bytes(job, grid.example_layout())) / 1e9, 1)
    44.2
    """
    params = local_params(job, layout)
    local, owned = params.total, owned_params(job, layout, params)
    replicated = 2 * BF16_BYTES * local + OPTIMIZER_BYTES * owned
    if not np.any(job.dp_mode == FSDP):
        return replicated
    in_use = _FSDP_GATHERED_LAYERS * layer_params(job, layout).total
    gathered = BF16_BYTES * np.where(layout.pp > 1, local, in_use)
    sharded = np.minimum((2 * BF16_BYTES + OPTIMIZER_BYTES) * owned + gathered, replicated)
    return np.where(job.dp_mode == FSDP, sharded, replicated)


def attention_values(shape: Shape) -> Floats:
    """What the attention kernel of a mean layer takes and gives, for one token.

    >>> float(attention_values(transformer.example_shape()))  # (32 + 8 + 8 + 32) heads x 128
    10240.0
    """
    return layer_mean(shape, lambda kind: kind.input_values + kind.output_values)


def saved_bytes_per_token(job: Job, layout: Layout, recompute: Floats) -> Floats:
    """What one layer keeps for the backward pass, for each token.

    For a GPT layer this is 34 h + 5 heads s; 34 h with selective recompute; 2 h with full.
    Selective also rebuilds MLA's up-projections and the experts' activations, which is cheap.

    >>> gpt = transformer.example_shape(gated=0, ffn=4 * 4096, kv_heads=32)
    >>> job, layout = grid.example_job(gpt), grid.example_layout()
    >>> float(saved_bytes_per_token(job, layout, grid.SELECTIVE)) / 4096
    34.0
    """
    shape, stored = job.shape, np.maximum(job.matmul_bytes, 1)  # FP4 keeps a copy for each way
    load = grid.expert_load(job, layout) if np.any(shape.experts > 0) else 1.0
    routed = moe_share(shape) * shape.routed_top_k * load
    dropout_masks = shape.hidden * (1 - shape.gated)  # GPT-style models train with dropout
    latent_qkv = BF16_BYTES * layer_mean(shape, lambda kind: kind.rebuilt_values)
    block = BF16_BYTES * shape.residual + stored * shape.hidden + dropout_masks
    norms_and_inputs = shape.blocks / shape.layers * block
    latents = layer_mean(shape, lambda kind: kind.latent_values)
    attention = BF16_BYTES * (attention_values(shape) + latents)
    mlp_bytes_per_width = BF16_BYTES * (1 + shape.gated) + stored
    mlp = dense_width(shape) * mlp_bytes_per_width
    experts = routed * (stored * shape.routed_hidden + shape.expert_ffn * mlp_bytes_per_width)
    heads = layer_mean(shape, lambda kind: kind.heads)
    scores = (1 - job.flash_attention) * _SCORE_BYTES * heads * job.seq_len
    selective = norms_and_inputs + attention + mlp + experts
    selective = selective - latent_qkv - routed * shape.expert_ffn * stored
    everything = norms_and_inputs + attention + mlp + experts + scores
    partial = np.where(recompute == NO_RECOMPUTE, everything, selective)
    return np.where(recompute == FULL, BF16_BYTES * shape.residual, partial)


def micro_batches_in_flight(job: Job, layout: Layout) -> Floats:
    """Micro-batches that the first stage holds: pp, and (pp - 1) / vpp more when interleaved.

    >>> job = grid.example_job(transformer.example_shape(), global_batch=64)
    >>> float(micro_batches_in_flight(job, grid.example_layout(pp=8, vpp=2)))
    11.5
    """
    chunks = grid.chunks(job, layout)
    started = layout.pp + np.where(chunks > 1, (layout.pp - 1) / chunks, 0.0)
    return np.minimum(started, np.ceil(grid.micro_batches(job, layout)))


def activation_bytes(job: Job, layout: Layout) -> Floats:
    """Saved activations of the first stage or, if more, of the last with its logits.

    Under full recompute, one layer at a time is rebuilt on top.

    >>> job = grid.example_job(transformer.example_shape())
    >>> round(float(activation_bytes(job, grid.example_layout())) / GIB, 1)
    19.0
    """
    saved = saved_bytes_per_token(job, layout, np.minimum(layout.recompute, SELECTIVE))
    share = grid.recomputed_share(job, layout)
    rebuilt = (share > 0) * saved_bytes_per_token(job, layout, np.array(NO_RECOMPUTE))
    saved = saved + share * (saved_bytes_per_token(job, layout, np.array(FULL)) - saved)
    first = grid.stage_layers(job, layout) * micro_batches_in_flight(job, layout) * saved
    logits = _LOGIT_BYTES * job.shape.vocab * (1 + job.mtp_layers)
    last = grid.last_stage_layers(job, layout) * saved + logits
    peak: Floats = grid.gpu_tokens(job, layout) * (np.maximum(first, last) + rebuilt)
    return peak
