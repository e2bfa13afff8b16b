"""What one GPU of a serving replica holds: its share of the weights, and its requests' KV cache.

These are counts, valid for any layout in which ``tp`` divides the heads. The cache is paged
(Kwon et al., arXiv 2309.06180), so a request holds only the tokens that it has so far.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import transformer
from rackcost.formulas.arrays import BF16_BYTES, Floats
from rackcost.formulas.transformer import Shape

USABLE_HBM_SHARE = 0.9  # what engines give to weights and cache; activations take the rest


class Workload(NamedTuple):
    """A model as it is stored, and the requests that it gets."""

    shape: Shape
    mlp_bytes: Floats  # for a weight, with its share of the scales
    attention_bytes: Floats
    kv_bytes: Floats
    input_len: Floats
    output_len: Floats
    mtp: Floats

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
    return Workload(transformer.example_shape(**shape), *np.array([2.0, 2, 2, 1000, 1000, 0]))


def example_layout(tp: float = 1, attention_dp: float = 1, ep: float = 1) -> Layout:
    return Layout(*np.array([tp, attention_dp, ep], float))


def kv_share(shape: Shape, tp: Floats) -> Floats:
    """A GPU's share of a token's cache: whole KV heads with GQA, and all of MLA's latent.

    >>> float(kv_share(transformer.example_shape(), 16.0))  # 8 KV heads
    0.125
    """
    return np.where(shape.kv_lora_rank > 0, 1.0, np.ceil(shape.kv_heads / tp) / shape.kv_heads)


def attention_weights(shape: Shape, tp: Floats) -> Floats:
    """A GPU's projections in one layer. TP repeats MLA's latents, and KV heads beyond their count.

    >>> float(attention_weights(transformer.example_shape(), 8.0)) * 8
    41943040.0
    """
    latent = transformer.latent_params(shape)
    key_value = (shape.kv_lora_rank == 0) * 2 * shape.hidden * shape.kv_heads * shape.head_dim
    split = transformer.attention_params(shape) - latent - key_value
    return np.asarray(latent + key_value * kv_share(shape, tp) + split / tp)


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
    routed_width = shape.moe_layers * local_experts(shape, layout) * shape.expert_ffn
    width = unrouted_width(shape) / layout.tp + routed_width / layout.expert_tp
    layers = (
        shape.layers * attention_weights(shape, layout.tp) * work.attention_bytes
        + transformer.mlp_params(shape, width) * work.mlp_bytes
        + shape.moe_layers * shape.hidden * shape.experts * BF16_BYTES
    )
    ends = (transformer.embedding_params(shape) + shape.extra_params) / layout.tp * BF16_BYTES
    return np.asarray(layers * (1 + (work.mtp > 0) / shape.layers) + ends)


def cached_tokens(shape: Shape, context_len: Floats) -> Floats:
    """A request's cached tokens, summed over the layers. A sliding layer keeps only its window.

    >>> half = transformer.example_shape(sliding_window=128, sliding_layers=16)
    >>> float(cached_tokens(half, 1000.0))
    18048.0
    """
    window = np.minimum(shape.sliding_window, context_len)
    return (shape.layers - shape.sliding_layers) * context_len + shape.sliding_layers * window


def request_kv_bytes(work: Workload, tp: Floats, context_len: Floats) -> Floats:
    """One request's cache on one GPU.

    >>> float(request_kv_bytes(example_workload(), 1.0, 1.0)) / 1024
    128.0
    """
    values = transformer.kv_values_per_layer(work.shape) * kv_share(work.shape, tp)
    return cached_tokens(work.shape, context_len) * values * work.kv_bytes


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


def largest_rank_batch(work: Workload, layout: Layout, usable_bytes: Floats) -> Floats:
    """The most requests that an attention rank holds; 0 if not even one fits.

    >>> float(largest_rank_batch(example_workload(), example_layout(), 0.9 * 80 * 2**30))
    311.0
    """
    free = usable_bytes - memory_bytes(work, layout, np.ones(()))
    others = np.floor(free / request_kv_bytes(work, layout.tp, work.context_len))
    return np.asarray(np.maximum(1 + others, 0))
