"""What one GPU of a serving replica holds: its share of the weights, and its requests' KV cache.

These are counts, valid for any layout in which ``tp`` divides the heads. The cache is paged
(Kwon et al., arXiv 2309.06180), so a request holds only the tokens that it has so far.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import attention, transformer
from rackcost.formulas.arrays import BF16_BYTES, Floats
from rackcost.formulas.attention import Attention
from rackcost.formulas.transformer import Shape


class Workload(NamedTuple):
    """A model as it is stored, and the requests that it gets."""

    shape: Shape
    mlp_bytes: Floats  # for a weight, with its share of the scales
    attention_bytes: Floats
    kv_bytes: Floats
    input_len: Floats
    output_len: Floats
    mtp: Floats
    prefix_hit: Floats

    @property
    def cached_len(self) -> Floats:
        return self.input_len * self.prefix_hit

    @property
    def new_len(self) -> Floats:
        """The tokens of a prompt that prefill has to compute."""
        return self.input_len - self.cached_len

    @property
    def context_len(self) -> Floats:
        """A decoding request's tokens, averaged over its life."""
        return self.input_len + self.output_len / 2


class Layout(NamedTuple):
    """``attention_dp`` ranks of ``tp`` GPUs. Experts form ``ep`` groups over all the GPUs."""

    tp: Floats
    attention_dp: Floats
    ep: Floats

    @property
    def gpus(self) -> Floats:
        return self.tp * self.attention_dp

    @property
    def expert_tp(self) -> Floats:
        return self.gpus / self.ep


def example_workload(**shape: float) -> Workload:
    """Llama 3 8B in bf16 with 1,000 tokens in and out, for the worked examples."""
    return Workload(transformer.example_shape(**shape), *np.array([2.0, 2, 2, 1000, 1000, 0, 0]))


def example_layout(tp: float = 1, attention_dp: float = 1, ep: float = 1) -> Layout:
    return Layout(*np.array([tp, attention_dp, ep], float))


def projection_weights(shape: Shape, tp: Floats) -> Floats:
    """A GPU's projections, in all layers. TP repeats latents, and KV heads beyond their count.

    >>> float(projection_weights(transformer.toy_shape(), 2.0))
    20000000.0
    """

    def weights(kind: Attention) -> Floats:
        split = kind.params - kind.replicated_params - kind.kv_params
        return kind.replicated_params + kind.kv_params * attention.kv_share(kind, tp) + split / tp

    latent_moe = shape.moe_layers * transformer.latent_moe_params(shape)
    return attention.total(shape.attention, weights) + latent_moe


def unrouted_width(shape: Shape) -> Floats:
    """Width of the MLPs that every token passes, dense or shared, summed over the layers.

    >>> float(unrouted_width(transformer.example_shape()))
    458752.0
    """
    shared = shape.shared_experts * shape.expert_ffn
    return shape.dense_layers * shape.ffn + shape.moe_layers * shared


def local_experts(shape: Shape, layout: Layout) -> Floats:
    """Experts in a group: ceil(experts / ep). Engines fill an uneven split with copies.

    >>> float(local_experts(transformer.example_shape(experts=256), example_layout(1, 48, 48)))
    6.0
    """
    return np.ceil(shape.experts / layout.ep)


def weights_bytes(work: Workload, layout: Layout) -> Floats:
    """A GPU's weights. Embeddings and routers stay in 16 bits; a drafter adds one mean layer.

    >>> round(float(weights_bytes(example_workload(), example_layout())) / 1e9, 2)
    16.06
    """
    shape = work.shape
    experts = shape.moe_layers * local_experts(shape, layout) / layout.expert_tp
    mlps = transformer.mlp_params(shape, unrouted_width(shape)) / layout.tp
    layers = (
        projection_weights(shape, layout.tp) * work.attention_bytes
        + (mlps + experts * transformer.expert_params(shape)) * work.mlp_bytes
        + shape.moe_layers * transformer.router_params(shape) * BF16_BYTES
    )
    ends = (transformer.embedding_params(shape) + shape.extra_params) / layout.tp * BF16_BYTES
    return np.asarray(layers * (1 + (work.mtp > 0) / shape.layers) + ends)


def request_kv_bytes(work: Workload, tp: Floats, context_len: Floats) -> Floats:
    """One request's cache and state on one GPU. A sliding layer keeps only its window.

    >>> float(request_kv_bytes(example_workload(), 1.0, 1.0)) / 1024
    128.0
    """
    return attention.total(
        work.shape.attention,
        lambda kind: attention.held_bytes(kind, context_len, work.kv_bytes, tp),
    )


def cache_bytes(work: Workload, tp: Floats, rank_batch: Floats) -> Floats:
    """One request at its full length, and the rank's others at their mean length.

    >>> float(cache_bytes(example_workload(), 1.0, 3.0)) / 2**17  # 2000 + 2 x 1500 tokens
    5000.0
    """
    longest = request_kv_bytes(work, tp, work.input_len + work.output_len)
    return longest + (rank_batch - 1) * request_kv_bytes(work, tp, work.context_len)


def memory_bytes(work: Workload, layout: Layout, rank_batch: Floats) -> Floats:
    """Weights and cache.

    >>> round(float(memory_bytes(example_workload(), example_layout(), 3.0)) / 1e9, 2)
    16.72
    """
    return weights_bytes(work, layout) + cache_bytes(work, layout.tp, rank_batch)


class Budget(NamedTuple):
    """A GPU's memory, and what an engine keeps of it for other things than weights and cache."""

    gpu_bytes: Floats
    fraction: Floats
    activation_bytes: Floats  # with CUDA graphs and the sampler's buffers
    communicator_bytes: Floats


def within_fraction_bytes(budget: Budget) -> Floats:
    """For weights and cache, where the fraction covers everything, as vLLM's does.

    >>> float(within_fraction_bytes(Budget(80, 0.9, 4, 2)))
    66.0
    """
    reserved = budget.activation_bytes + budget.communicator_bytes
    return np.asarray(np.maximum(budget.fraction * budget.gpu_bytes - reserved, 0))


def static_fraction_bytes(budget: Budget) -> Floats:
    """The same where activations must fit outside the fraction, as with SGLang's.

    >>> [float(static_fraction_bytes(Budget(80, fraction, 4, 2))) for fraction in (0.9, 1)]
    [70.0, 74.0]
    """
    static = np.minimum(
        budget.fraction * budget.gpu_bytes, budget.gpu_bytes - budget.activation_bytes
    )
    return np.asarray(np.maximum(static - budget.communicator_bytes, 0))


def free_fraction_bytes(budget: Budget, weights_bytes: Floats) -> Floats:
    """The same where the cache gets a fraction of what is free, as in TensorRT-LLM.

    >>> float(free_fraction_bytes(Budget(80, 0.9, 4, 2), 24))  # 24 + 0.9 x 50
    69.0
    """
    most = within_fraction_bytes(budget._replace(fraction=np.ones(())))
    return np.asarray(np.minimum(weights_bytes + budget.fraction * (most - weights_bytes), most))


def cache_tokens(work: Workload, layout: Layout, usable_bytes: Floats) -> Floats:
    """What a replica's cache holds, in requests of this length: TP shares a cache, DP has several.

    >>> usable = weights_bytes(example_workload(), example_layout()) + 2**30
    >>> float(cache_tokens(example_workload(), example_layout(), usable))  # 1 GiB / 128 KiB
    8192.0
    """
    free = np.maximum(usable_bytes - weights_bytes(work, layout), 0)
    token_bytes = request_kv_bytes(work, layout.tp, work.context_len) / work.context_len
    return np.asarray(free / token_bytes * layout.attention_dp)


def largest_rank_batch(work: Workload, layout: Layout, usable_bytes: Floats) -> Floats:
    """The most requests that an attention rank holds; 0 if not even one fits.

    >>> float(largest_rank_batch(example_workload(), example_layout(), 0.9 * 80 * 2**30))
    311.0
    """
    free = usable_bytes - memory_bytes(work, layout, np.ones(()))
    others = np.floor(free / request_kv_bytes(work, layout.tp, work.context_len))
    return np.asarray(np.maximum(1 + others, 0))
