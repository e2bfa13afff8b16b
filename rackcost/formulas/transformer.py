"""What a decoder-only model holds: its weights and cache, counted from its shape.

These are exact counts of the matrices. layers.py has those of each kind of attention.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from rackcost.formulas import attention, layers
from rackcost.formulas.arrays import BF16_BYTES, Floats, Numbers, squeeze
from rackcost.formulas.attention import Attention
from rackcost.formulas.layers import Dimensions


class Shape(Dimensions):
    """A model's dimensions, and what follows from them. ``experts`` above 0 means MoE."""

    @cached_property
    def _sizes(self) -> Dimensions:
        """A size that all rows share is worked on once."""
        return squeeze(Dimensions(*map(np.asarray, self)))

    @cached_property
    def attention(self) -> tuple[Attention, ...]:
        return layers.kinds_of(self._sizes)

    @cached_property
    def moe_layers(self) -> Floats:
        return self.layers - (self._sizes.dense_layers + self._sizes.no_mlp_layers)

    @cached_property
    def blocks(self) -> Floats:
        """Attention and MLP blocks: two in most layers, each with a norm and a residual."""
        size = self._sizes
        return 2 * size.layers - size.no_attention_layers - size.no_mlp_layers

    @cached_property
    def residual(self) -> Floats:
        """Values that a token carries from layer to layer."""
        return self._sizes.hidden * np.maximum(self._sizes.residual_streams, 1)

    @cached_property
    def routed_hidden(self) -> Floats:
        """Values that a token takes to an expert; fewer than hidden in a latent MoE."""
        return layers.or_same(self._sizes.expert_hidden, self._sizes.hidden)

    @cached_property
    def routed_top_k(self) -> Floats:
        """Picks that go to real experts, if zero-compute ones get their share."""
        size = self._sizes
        return size.top_k * size.experts / np.maximum(size.experts + size.zero_experts, 1)


def example_shape(**changes: float) -> Shape:
    """Llama 3 8B, for the worked examples."""
    return Shape(*layers.example_dimensions(**changes))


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


def attention_params(shape: Shape) -> Floats:
    """Weights of attention, or of what stands in for it, in all layers.

    >>> float(attention_params(toy_shape()))
    40000000.0
    """
    return attention.total(shape.attention, lambda kind: kind.params)


def mlp_params(shape: Shape, width: Floats) -> Floats:
    """Weights of one dense MLP or shared expert: 2 h width, or 3 h width when gated.

    >>> float(mlp_params(example_shape(), 14336))
    176160768.0
    """
    return (2 + shape.gated) * shape.hidden * width


def expert_params(shape: Shape) -> Floats:
    """Weights of one routed expert: an MLP on the values that it gets.

    >>> float(expert_params(toy_shape(moe=True, expert_hidden=250)))  # 2 x 250 x 1000
    500000.0
    """
    return (2 + shape.gated) * shape.routed_hidden * shape.expert_ffn


def router_params(shape: Shape) -> Floats:
    """One MoE layer's router: h for each expert, zero-compute ones too.

    >>> float(router_params(toy_shape(moe=True, zero_experts=2)))
    6000.0
    """
    return shape.hidden * (shape.experts + shape.zero_experts)


def latent_moe_params(shape: Shape) -> Floats:
    """One MoE layer's projections to its experts' latent and back, if it has one: 2 h l.

    >>> float(latent_moe_params(toy_shape(moe=True, expert_hidden=250)))
    500000.0
    """
    return 2 * shape.hidden * shape.expert_hidden


def embedding_params(shape: Shape) -> Floats:
    """The input table, and the output head unless it is tied: vocab h (2 - tied), and any other
    tables that a token is looked up in.

    >>> float(embedding_params(example_shape()))
    1050673152.0
    """
    return shape.vocab * shape.hidden * (2 - shape.tied) + shape.table_params


def routed_params(shape: Shape) -> Floats:
    """Weights of all routed experts, in all layers.

    >>> float(routed_params(example_shape(dense_layers=31, experts=2, expert_ffn=1000)))
    24576000.0
    """
    return shape.moe_layers * shape.experts * expert_params(shape)


def unrouted_params(shape: Shape) -> Floats:
    """Weights that every token passes: attention, norms, dense MLPs, routers, shared experts
    and embeddings. MTP layers are not counted.

    >>> float(unrouted_params(example_shape()))
    8030261248.0
    """
    shared = shape.shared_experts * mlp_params(shape, shape.expert_ffn)
    return (
        attention_params(shape)
        + shape.blocks * shape.hidden
        + shape.dense_layers * mlp_params(shape, shape.ffn)
        + shape.moe_layers * (router_params(shape) + latent_moe_params(shape) + shared)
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
    return unrouted_params(shape) + shape.moe_layers * shape.routed_top_k * expert_params(shape)


def kv_bytes_per_token(shape: Shape, *, growing: bool = False) -> Floats:
    """A token's cache in bf16, in every layer that keeps one, or only in those that never drop it.

    >>> half = example_shape(sliding_window=128, sliding_layers=16)
    >>> float(kv_bytes_per_token(half)) / 1024, float(kv_bytes_per_token(half, growing=True)) / 1024
    (128.0, 64.0)
    """

    def values(kind: Attention) -> Floats:
        keeps = np.isinf(kind.window) if growing else np.greater(kind.window, 0)
        return np.asarray(keeps * kind.kv_values_per_token)

    return BF16_BYTES * attention.total(shape.attention, values)


def state_bytes_per_sequence(shape: Shape) -> Floats:
    """What the recurrent layers keep for a sequence of any length.

    >>> hybrid = toy_shape(lightning_layers=5, state_heads=10, state_head_dim=100)
    >>> float(state_bytes_per_sequence(hybrid))  # 5 x 10 x 100 x 100 in fp32
    2000000.0
    """
    return attention.total(shape.attention, lambda kind: kind.state_bytes)


def layer_mean(shape: Shape, each: Callable[[Attention], Numbers]) -> Floats:
    """What ``each`` gives for a layer's attention, as a mean over the layers.

    >>> float(layer_mean(toy_shape(no_attention_layers=5), lambda kind: kind.params))
    2000000.0
    """
    return attention.total(shape.attention, each) / shape.layers
