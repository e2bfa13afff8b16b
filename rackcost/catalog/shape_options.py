"""A model's dimensions as options, and the rules that make a partial shape whole and sound.

Shape flags and the rows of a user's models table follow the same rules.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from rackcost.catalog.records import Model
from rackcost.formulas.arrays import Bools, Floats, Numbers, or_else
from rackcost.formulas.layers import full_layers, or_same, recurrent_layers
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


def _layers(help: str) -> Option[Floats]:
    return _option(help, 0, 10_000)


def _size(help: str) -> Option[Floats]:
    return _option(help, 0, _LARGEST_WIDTH)


class LayerSizes(Columns, release=2):
    """The rest of a shape, which only a models table or a config.json gives."""

    value_dim = _size("Size of a head's value; 0 if it is head_dim, the mean of key and value.")
    gate_dim = _size("Outputs of the attention's gate for each head: 0, 1, or a value's size.")
    keys_are_values = _option("1 if one matrix makes the keys and values of full layers.", 0, 1)
    sliding_heads = _size("Heads of a sliding layer; 0 if they are heads.")
    sliding_kv_heads = _size("Its key-value heads; 0 if they are kv_heads.")
    sliding_head_dim = _size("Its head size; 0 if it is head_dim.")
    shared_kv_layers = _layers("Full layers that read an earlier layer's cache.")
    shared_kv_sliding_layers = _layers("Sliding layers that do so.")
    sparse_layers = _layers("Layers that attend only to the keys that an indexer picks.")
    sparse_top_k = _size("Keys that it picks.")
    index_layers = _layers("Sparse layers with an indexer of their own. If unknown: all.")
    index_heads = _size("Heads of the indexer.")
    index_head_dim = _size("Size of its key.")
    o_lora_rank = _size("Output rank of compressed attention; 0 for GQA or MLA.")
    o_groups = _size("Groups of heads that have such an output.")
    sparse_compression = _size("Tokens that a sparse layer then compresses into one key.")
    compressed_layers = _layers("Layers that attend to all of their compressed keys.")
    compression = _size("Tokens that they compress into one key.")
    delta_layers = _layers("Gated DeltaNet layers.")
    kda_layers = _layers("Kimi Delta Attention layers.")
    lightning_layers = _layers("Lightning attention layers.")
    mamba_layers = _layers("Mamba-2 layers.")
    state_heads = _size("Value heads of those four kinds.")
    state_head_dim = _size("Size of such a head.")
    state_key_heads = _size("Their key heads, or Mamba's groups; 0 if they are state_heads.")
    state_key_dim = _size("Size of a key, or Mamba's state size; 0 if it is state_head_dim.")
    conv_kernel = _size("Length of their convolution; 0 for none.")
    kda_full_gates = _option("KDA's gates that have full rank.", 0, 2)
    no_attention_layers = _layers("Layers that are an MLP or experts alone.")
    no_mlp_layers = _layers("Layers that have no MLP and no experts.")
    expert_hidden = _size("Size of the latent that routed experts work on; 0 if it is hidden.")
    zero_experts = _size("Zero-compute experts, which top_k may pick beside the real ones.")
    residual_streams = _option("Residual streams, with hyper-connections; 0 for one.", 0, 1000)
    table_params = _option("Weights of further embedding tables, which cost no FLOPs.", 0, 1e15)


SHAPE_COLUMNS = (*ShapeFlags, *LayerSizes)
# No layer is in two of these. When the depth changes, each keeps its share.
_KIND_COUNTS = (
    ShapeFlags.sliding_layers,
    LayerSizes.sparse_layers,
    LayerSizes.compressed_layers,
    LayerSizes.delta_layers,
    LayerSizes.kda_layers,
    LayerSizes.lightning_layers,
    LayerSizes.mamba_layers,
    LayerSizes.no_attention_layers,
)


def model_shape(model: Model) -> Shape:
    return Shape(*(np.array(float(getattr(model, field))) for field in Shape._fields))


def complete_shape(base: Shape, given: Mapping[str, Floats]) -> Shape:
    """``base`` with the ``given`` values in it (NaN is not given), and the rest derived."""

    def unless_given(name: str, derived: Floats | float) -> Floats:
        return or_else(given[name], derived) if name in given else np.asarray(derived)

    new = Shape(*(unless_given(name, old) for name, old in base._asdict().items()))
    ratio = PLAIN_MLP_RATIO * 2 / (2 + new.gated)
    ffn = or_else(new.ffn, np.round(ratio * new.hidden))
    is_moe, was_moe = new.experts > 0, base.experts > 0
    depth = or_else(new.layers / base.layers, 1.0)
    new = _with_layer_counts(base, new, depth, unless_given)
    with_mlp = new.layers - new.no_mlp_layers
    dense_layers = unless_given("dense_layers", np.minimum(was_moe * base.dense_layers, with_mlp))
    one_kv_a_head = np.isnan(base.kv_heads) | (base.kv_heads == base.heads)
    return new._replace(
        kv_heads=unless_given("kv_heads", np.where(one_kv_a_head, new.heads, base.kv_heads)),
        head_dim=or_else(new.head_dim, np.ceil(new.hidden / new.heads)),
        ffn=ffn,
        vocab=or_else(new.vocab, _DEFAULT_VOCAB),
        top_k=unless_given("top_k", is_moe * base.top_k),
        expert_ffn=np.where(is_moe, np.where(new.expert_ffn > 0, new.expert_ffn, ffn), 0.0),
        dense_layers=np.where(is_moe, dense_layers, with_mlp),
        expert_hidden=is_moe * new.expert_hidden,
        zero_experts=is_moe * new.zero_experts,
        table_params=unless_given("table_params", np.round(base.table_params * depth)),
        expert_groups=np.where(new.experts >= new.expert_groups, new.expert_groups, 0.0),
        extra_params=np.round(new.extra_params * or_else(new.hidden / base.hidden, 1.0)),
    )


def _with_layer_counts(
    base: Shape, new: Shape, depth: Floats, unless_given: Callable[[str, Numbers], Floats]
) -> Shape:
    """Counts that are not given keep their share of the layers, at ``depth`` times as many."""
    counts: dict[str, Floats] = {}
    so_far = np.zeros(())
    for column in _KIND_COUNTS:  # rounded as running totals, so that they never exceed the layers
        before, so_far = so_far, so_far + getattr(base, column.name)
        share = np.round(so_far * depth) - np.round(before * depth) if so_far.any() else so_far
        counts[column.name] = unless_given(column.name, share)
    new = new._replace(**counts)
    unclaimed = np.maximum(full_layers(new) + new.sliding_layers, 0)
    sliding = np.where(base.sliding_layers > 0, new.sliding_layers, unclaimed)
    new = new._replace(
        sliding_layers=(new.sliding_window > 0) * unless_given("sliding_layers", sliding)
    )

    def part(name: str, old_whole: Floats, whole: Floats) -> Floats:
        return unless_given(name, np.floor(getattr(base, name) * whole / np.fmax(old_whole, 1)))

    own_indexers = (
        or_same(base.index_layers, 1) * new.sparse_layers / or_same(base.sparse_layers, 1)
    )
    no_mlp = np.minimum(np.round(base.no_mlp_layers * depth), new.layers - new.no_attention_layers)
    return new._replace(
        index_layers=unless_given("index_layers", np.ceil(own_indexers)),
        shared_kv_layers=part("shared_kv_layers", full_layers(base), full_layers(new)),
        shared_kv_sliding_layers=part(
            "shared_kv_sliding_layers", base.sliding_layers, new.sliding_layers
        ),
        no_mlp_layers=unless_given("no_mlp_layers", np.maximum(no_mlp, 0)),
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
            lambda shape: shape.top_k > shape.experts + shape.zero_experts,
            "top_k {top_k} is more than the {experts} experts: lower it, or give experts",
        ),
        (
            lambda shape: np.maximum(shape.dense_layers, shape.sliding_layers) > shape.layers,
            "dense_layers {dense_layers} or sliding_layers {sliding_layers} is more than the "
            "{layers} layers: lower it",
        ),
        (
            lambda shape: (
                (shape.kv_lora_rank + shape.o_lora_rank == 0)
                & (shape.q_lora_rank + shape.rope_head_dim > 0)
            ),
            "q_lora_rank and rope_head_dim belong to MLA: give kv_lora_rank too, or set them to 0",
        ),
        (
            lambda shape: shape.value_dim >= 2 * shape.head_dim,
            "head_dim is the mean of key and value: give over half of value_dim {value_dim}",
        ),
        (
            lambda shape: (full_layers(shape) < 0) | (shape.no_attention_layers >= shape.layers),
            "layers {layers} is too few for the counts of its kinds of layer: lower those",
        ),
        (
            lambda shape: (
                shape.no_mlp_layers + np.maximum(shape.dense_layers, shape.no_attention_layers)
                > shape.layers
            ),
            "no_mlp_layers {no_mlp_layers} leaves too few of the {layers} layers for dense_layers "
            "{dense_layers} or no_attention_layers {no_attention_layers}: lower one",
        ),
        (
            lambda shape: (
                (shape.sliding_heads + shape.sliding_kv_heads > 0)
                & (
                    or_same(shape.sliding_heads, shape.heads)
                    % or_same(shape.sliding_kv_heads, shape.kv_heads)
                    != 0
                )
            ),
            "sliding_kv_heads does not divide the heads of a sliding layer: give one that does",
        ),
        (
            lambda shape: (
                (recurrent_layers(shape) > 0) & (shape.state_heads * shape.state_head_dim == 0)
            ),
            "state_heads and state_head_dim size linear-attention and Mamba layers: give both",
        ),
        (
            lambda shape: (
                (shape.sparse_layers > 0)
                & (
                    shape.sparse_top_k
                    * shape.index_layers
                    * shape.index_heads
                    * shape.index_head_dim
                    == 0
                )
            ),
            "sparse_layers need sparse_top_k, index_layers, index_heads and index_head_dim: give "
            "each above 0",
        ),
        (
            lambda shape: shape.index_layers > shape.sparse_layers,
            "index_layers {index_layers} is more than the {sparse_layers} sparse_layers: lower it",
        ),
        (
            lambda shape: (
                (shape.shared_kv_layers >= np.maximum(full_layers(shape), 1))
                | (shape.shared_kv_sliding_layers >= np.maximum(shape.sliding_layers, 1))
            ),
            "shared_kv_layers or shared_kv_sliding_layers leaves no layer of its kind with a cache "
            "to share: lower it",
        ),
        (
            lambda shape: (
                (shape.shared_kv_layers + shape.shared_kv_sliding_layers > 0)
                & (shape.kv_lora_rank + shape.o_lora_rank > 0)
            ),
            "shared_kv_layers are covered only with GQA: set them to 0, or the ranks",
        ),
        (
            lambda shape: (
                (shape.compressed_layers > 0) & (shape.o_lora_rank * shape.compression == 0)
                | (shape.sparse_compression > 1) & (shape.o_lora_rank == 0)
            ),
            "compressed_layers need compression, and any compression needs o_lora_rank: give them",
        ),
        (
            lambda shape: (
                (shape.o_lora_rank > 0)
                & (
                    (shape.o_groups * shape.sliding_window == 0)
                    | (shape.kv_lora_rank + full_layers(shape) > 0)
                )
            ),
            "o_lora_rank means compressed attention: give o_groups and a sliding_window, no "
            "kv_lora_rank, and only sliding, sparse and compressed layers",
        ),
    ]


def fault_of(shape: Shape) -> str:
    """What is wrong with one model's shape, or ""."""
    sizes = {name: plain(float(size)) for name, size in shape._asdict().items()}
    faults = (message for is_faulty, message in shape_faults() if is_faulty(shape))
    return next(faults, "").format_map(sizes)
