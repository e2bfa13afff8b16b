"""What a decoder-only transformer holds: weights and KV cache, counted from its shape.

These are exact counts of the matrices, for GQA (Ainslie et al., arXiv 2305.13245) and MLA
(DeepSeek-V2, arXiv 2405.04434). They hold for any shape whose layers are all attention plus MLP.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats


class Shape(NamedTuple):
    """A model's dimensions. ``kv_lora_rank`` above 0 means MLA, ``experts`` above 0 means MoE."""

    layers: Floats
    hidden: Floats
    heads: Floats
    kv_heads: Floats
    head_dim: Floats
    ffn: Floats
    vocab: Floats
    gated: Floats
    tied: Floats
    experts: Floats
    top_k: Floats
    expert_ffn: Floats
    shared_experts: Floats
    dense_layers: Floats
    q_lora_rank: Floats
    kv_lora_rank: Floats
    rope_head_dim: Floats
    sliding_window: Floats
    sliding_layers: Floats
    expert_groups: Floats
    top_groups: Floats
    extra_params: Floats

    @property
    def moe_layers(self) -> Floats:
        return self.layers - self.dense_layers


def example_shape(**changes: float) -> Shape:
    """Llama 3 8B, for the worked examples."""
    zeros = dict.fromkeys(Shape._fields, 0.0)
    llama = {"layers": 32, "dense_layers": 32, "hidden": 4096, "heads": 32, "kv_heads": 8}
    llama |= {"head_dim": 128, "ffn": 14336, "vocab": 128256, "gated": 1}
    return Shape(**{name: np.array(float(v)) for name, v in (zeros | llama | changes).items()})


def toy_shape(*, moe: bool = False, **changes: float) -> Shape:
    """Round numbers, for the worked examples: 10 layers of hidden size 1,000.

    A layer has 4e6 weights in attention and 6e6 in its MLP, and each of the two tables has 1e7.
    With ``moe``, 4 experts of 2e6 weights replace each MLP, and a token picks 2.
    """
    toy: dict[str, float] = {"layers": 10, "dense_layers": 10, "hidden": 1000, "vocab": 10_000}
    toy |= {"heads": 10, "kv_heads": 10, "head_dim": 100, "ffn": 3000, "gated": 0}
    if moe:
        toy |= {"dense_layers": 0, "experts": 4, "top_k": 2, "expert_ffn": 1000}
    return example_shape(**(toy | changes))


def latent_params(shape: Shape) -> Floats:
    """MLA's down-projections in one layer, which TP does not split: h (q_rank + kv_rank + rope).

    >>> float(latent_params(example_shape(q_lora_rank=1536, kv_lora_rank=512, rope_head_dim=64)))
    8650752.0
    """
    return shape.hidden * (shape.q_lora_rank + shape.kv_lora_rank + shape.rope_head_dim)


def attention_params(shape: Shape) -> Floats:
    """Weights of the query, key, value and output projections in one layer.

    GQA: 2 h d (heads + kv_heads). MLA makes queries, keys and values from its latents instead.

    >>> float(attention_params(example_shape()))
    41943040.0
    """
    query_source = np.where(shape.q_lora_rank > 0, shape.q_lora_rank, shape.hidden)
    query = query_source * shape.heads * (shape.head_dim + shape.rope_head_dim)
    key_value_source = np.where(
        shape.kv_lora_rank > 0, shape.kv_lora_rank * shape.heads, shape.hidden * shape.kv_heads
    )
    output = shape.heads * shape.head_dim * shape.hidden
    key_value: Floats = 2 * key_value_source * shape.head_dim
    return np.asarray(latent_params(shape) + query + key_value + output)


def mlp_params(shape: Shape, width: Floats) -> Floats:
    """Weights of one MLP or expert: 2 h width, or 3 h width when gated.

    >>> float(mlp_params(example_shape(), 14336))
    176160768.0
    """
    return (2 + shape.gated) * shape.hidden * width


def embedding_params(shape: Shape) -> Floats:
    """The input table, and the output head unless it is tied: vocab h (2 - tied).

    >>> float(embedding_params(example_shape()))
    1050673152.0
    """
    return shape.vocab * shape.hidden * (2 - shape.tied)


def routed_params(shape: Shape) -> Floats:
    """Weights of all routed experts, in all layers.

    >>> float(routed_params(example_shape(dense_layers=31, experts=2, expert_ffn=1000)))
    24576000.0
    """
    return shape.moe_layers * shape.experts * mlp_params(shape, shape.expert_ffn)


def unrouted_params(shape: Shape) -> Floats:
    """Weights that every token passes: attention, norms, dense MLPs, routers, shared experts
    and embeddings. MTP layers are not counted.

    >>> float(unrouted_params(example_shape()))
    8030261248.0
    """
    shared = shape.shared_experts * mlp_params(shape, shape.expert_ffn)
    return (
        shape.layers * (attention_params(shape) + 2 * shape.hidden)
        + shape.dense_layers * mlp_params(shape, shape.ffn)
        + shape.moe_layers * (shape.hidden * shape.experts + shared)
        + embedding_params(shape)
        + shape.hidden
        + shape.extra_params
    )


def total_params(shape: Shape) -> Floats:
    """Every weight: unrouted + routed.

    >>> round(float(total_params(example_shape())) / 1e9, 2)
    8.03
    """
    return unrouted_params(shape) + routed_params(shape)


def active_params(shape: Shape) -> Floats:
    """Weights that one token uses: top_k of the routed experts, and everything else.

    >>> moe = example_shape(dense_layers=0, experts=8, top_k=2, expert_ffn=14336, vocab=32000)
    >>> float(active_params(moe))  # Mixtral 8x7B
    12879925248.0
    """
    return unrouted_params(shape) + routed_params(shape) * shape.top_k / np.maximum(
        shape.experts, 1
    )


def kv_values_per_layer(shape: Shape) -> Floats:
    """Cached values a token in one layer: 2 kv_heads d, or MLA's latent and rope key.

    >>> float(kv_values_per_layer(example_shape(kv_lora_rank=512, rope_head_dim=64)))
    576.0
    """
    latent = shape.kv_lora_rank + shape.rope_head_dim
    return np.where(shape.kv_lora_rank > 0, latent, 2 * shape.kv_heads * shape.head_dim)


def attended_keys(shape: Shape, seq_len: Floats) -> Floats:
    """Keys that a query meets in a causal pass, averaged over positions and layers.

    s / 2 in a full layer; w (1 - w / 2s) in one with a sliding window of w <= s.

    >>> float(attended_keys(example_shape(sliding_window=1024, sliding_layers=16), 4096.0))
    1472.0
    """
    window = np.minimum(shape.sliding_window, seq_len)
    sliding_share = shape.sliding_layers / shape.layers
    return (1 - sliding_share) * seq_len / 2 + sliding_share * window * (1 - window / (2 * seq_len))


def attention_flops_per_key(shape: Shape) -> Floats:
    """Forward FLOPs of scores and weighted values for one query and key: 2 heads (d_qk + d_v).

    >>> float(attention_flops_per_key(example_shape()))
    16384.0
    """
    return 2 * shape.heads * (2 * shape.head_dim + shape.rope_head_dim)
