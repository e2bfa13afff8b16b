"""A model's dimensions as options, and the rules that make a partial shape whole and sound.

Shape flags and the rows of a user's models table follow the same rules.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from rackcost.catalog.records import Model
from rackcost.formulas.arrays import Bools, Floats, or_else
from rackcost.formulas.transformer import Shape
from rackcost.inputs.columns import Columns, NumberKind
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain

_LARGEST_WIDTH = 10_000_000
PLAIN_MLP_RATIO = 4  # Vaswani et al.; a gated MLP has the same weights at two thirds of it
_DEFAULT_VOCAB = 128_256  # Llama 3's


def _option(help: str, low: float, high: float, kind: NumberKind = "count") -> Option[Floats]:
    return Option(kind, help, low=low, high=high)


class ShapeFlags(Columns, echo="given", panel="Model shape"):
    layers = _option("Transformer layers.", 1, 10_000)
    hidden = _option("Hidden size.", 1, _LARGEST_WIDTH)
    heads = _option("Attention heads.", 1, 100_000)
    kv_heads = _option("Key-value heads. Without a model: as many as --heads.", 1, 100_000)
    head_dim = _option(
        "Size of a head, less MLA's rope part. Without a model: hidden / heads.", 1, 100_000
    )
    ffn = _option(
        "Width of a dense MLP. Without a model: 4 x hidden, or 8/3 x if gated.", 1, _LARGEST_WIDTH
    )
    gated = _option("1 for a gated MLP (SwiGLU), 0 for a plain one. Without a model: 1.", 0, 1)
    vocab = _option("Vocabulary size. Without a model: 128256.", 1, 100_000_000)
    tied = _option("1 if the output head shares the input embedding.", 0, 1)
    experts = _option("Routed experts in a MoE layer; 0 for a dense model.", 0, 1_000_000)
    top_k = _option("Routed experts that a token uses.", 0, 10_000)
    expert_ffn = _option(
        "Width of one expert. If unknown: that of the dense MLP.", 0, _LARGEST_WIDTH
    )
    shared_experts = _option("Shared experts, in widths of a routed one.", 0, 10_000, "number")
    dense_layers = _option("Layers of a MoE model that have a dense MLP.", 0, 10_000)
    q_lora_rank = _option("MLA's query rank; 0 for none.", 0, _LARGEST_WIDTH)
    kv_lora_rank = _option("MLA's key-value rank; 0 for GQA.", 0, _LARGEST_WIDTH)
    rope_head_dim = _option("MLA's rope dimension.", 0, 100_000)
    sliding_window = _option("Tokens in a sliding window; 0 for none.", 0, 1e9)
    sliding_layers = _option("Layers that use the window. If unknown: all.", 0, 10_000)


def model_shape(model: Model) -> Shape:
    return Shape(*(np.array(float(getattr(model, field))) for field in Shape._fields))


def complete_shape(base: Shape, given: Mapping[str, Floats]) -> Shape:
    """``base`` with the ``given`` values in it (NaN is not given), and the rest derived."""

    def unless_given(name: str, derived: Floats | float) -> Floats:
        return or_else(given[name], derived) if name in given else np.asarray(derived)

    new = Shape(*(unless_given(name, old) for name, old in base._asdict().items()))
    ratio = PLAIN_MLP_RATIO * 2 / (2 + new.gated)
    ffn = or_else(new.ffn, np.round(ratio * new.hidden))
    is_moe, was_moe, slides = new.experts > 0, base.experts > 0, new.sliding_window > 0
    sliding_share = np.where(base.sliding_layers > 0, base.sliding_layers / base.layers, 1)
    sliding_layers = unless_given("sliding_layers", np.round(sliding_share * new.layers))
    dense_layers = unless_given("dense_layers", np.minimum(was_moe * base.dense_layers, new.layers))
    one_kv_a_head = np.isnan(base.kv_heads) | (base.kv_heads == base.heads)
    return new._replace(
        kv_heads=unless_given("kv_heads", np.where(one_kv_a_head, new.heads, base.kv_heads)),
        head_dim=or_else(new.head_dim, np.ceil(new.hidden / new.heads)),
        ffn=ffn,
        vocab=or_else(new.vocab, _DEFAULT_VOCAB),
        top_k=unless_given("top_k", is_moe * base.top_k),
        expert_ffn=np.where(is_moe, np.where(new.expert_ffn > 0, new.expert_ffn, ffn), 0.0),
        dense_layers=np.where(is_moe, dense_layers, new.layers),
        sliding_layers=slides * sliding_layers,
        expert_groups=np.where(new.experts >= new.expert_groups, new.expert_groups, 0.0),
        extra_params=np.round(new.extra_params * or_else(new.hidden / base.hidden, 1.0)),
    )


def shape_faults() -> list[tuple[Callable[[Shape], Bools], str]]:
    """Each way in which a shape can contradict itself, with a message over its fields."""
    return [
        (
            lambda shape: shape.heads % shape.kv_heads != 0,
            "kv_heads {kv_heads} does not divide heads {heads}: give one that does",
        ),
        (
            lambda shape: (shape.experts > 0) & (shape.top_k == 0),
            "a model with {experts} experts needs top_k: give the experts that a token uses",
        ),
        (
            lambda shape: shape.top_k > shape.experts,
            "top_k {top_k} is more than the {experts} experts: lower it, or give experts",
        ),
        (
            lambda shape: np.maximum(shape.dense_layers, shape.sliding_layers) > shape.layers,
            "dense_layers {dense_layers} or sliding_layers {sliding_layers} is more than the "
            "{layers} layers: lower it",
        ),
        (
            lambda shape: (shape.kv_lora_rank == 0) & (shape.q_lora_rank + shape.rope_head_dim > 0),
            "q_lora_rank and rope_head_dim belong to MLA: give kv_lora_rank too, or set them to 0",
        ),
    ]


def fault_of(shape: Shape) -> str:
    """What is wrong with one model's shape, or ""."""
    sizes = {name: plain(float(size)) for name, size in shape._asdict().items()}
    faults = (message for is_faulty, message in shape_faults() if is_faulty(shape))
    return next(faults, "").format_map(sizes)
