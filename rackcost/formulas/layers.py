"""A model's dimensions, and the kinds of layer that they describe.

Each builder counts the matrices of one layer, without norms and biases, so the counts are exact.
Below, h is the hidden size, H the heads, G the KV heads, d a key's size and v a value's.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import BF16_BYTES, Floats, Numbers
from rackcost.formulas.attention import Attention

_NONE = np.zeros(())
_STATE_BYTES = 4.0  # a recurrence adds up its rounding errors, so engines keep it in fp32
_INDEX_KEY_BYTES = 1.0  # DeepSeek's indexer is built for FP8 keys
_CHUNK_TOKENS = 64.0  # a chunked recurrence writes its state, and reads it back, this often
_SCAN_PASSES = 3.0  # over its inputs and outputs: the convolution, each chunk, and across chunks


class Dimensions(NamedTuple):
    """The sizes in a row of models.csv, which docs/data.md explains. A 0 means none, or for a
    size that has a sibling, the same as that. Layers that no count claims are full attention."""

    layers: Floats
    hidden: Floats
    heads: Floats
    kv_heads: Floats
    head_dim: Floats  # the mean of a key's size, less MLA's rope part, and a value's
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
    value_dim: Floats = _NONE
    gate_dim: Floats = _NONE
    keys_are_values: Floats = _NONE
    sliding_heads: Floats = _NONE
    sliding_kv_heads: Floats = _NONE
    sliding_head_dim: Floats = _NONE
    shared_kv_layers: Floats = _NONE
    shared_kv_sliding_layers: Floats = _NONE
    sparse_layers: Floats = _NONE
    sparse_top_k: Floats = _NONE
    index_layers: Floats = _NONE
    index_heads: Floats = _NONE
    index_head_dim: Floats = _NONE
    o_lora_rank: Floats = _NONE
    o_groups: Floats = _NONE
    sparse_compression: Floats = _NONE
    compressed_layers: Floats = _NONE
    compression: Floats = _NONE
    delta_layers: Floats = _NONE
    kda_layers: Floats = _NONE
    lightning_layers: Floats = _NONE
    mamba_layers: Floats = _NONE
    state_heads: Floats = _NONE
    state_head_dim: Floats = _NONE
    state_key_heads: Floats = _NONE
    state_key_dim: Floats = _NONE
    conv_kernel: Floats = _NONE
    kda_full_gates: Floats = _NONE
    no_attention_layers: Floats = _NONE
    no_mlp_layers: Floats = _NONE
    expert_hidden: Floats = _NONE
    zero_experts: Floats = _NONE
    residual_streams: Floats = _NONE
    table_params: Floats = _NONE


def example_dimensions(**changes: float) -> Dimensions:
    """Llama 3 8B, for the worked examples."""
    zeros = dict.fromkeys(Dimensions._fields, 0.0)
    llama = {"layers": 32, "dense_layers": 32, "hidden": 4096, "heads": 32, "kv_heads": 8}
    llama |= {"head_dim": 128, "ffn": 14336, "vocab": 128256, "gated": 1}
    return Dimensions(**{name: np.array(float(v)) for name, v in (zeros | llama | changes).items()})


def or_same(size: Floats, sibling: Numbers) -> Floats:
    """A size, or its sibling where it is 0.

    >>> or_same(np.array([0.0, 64.0]), 128).tolist()
    [128.0, 64.0]
    """
    return np.where(size > 0, size, sibling)


def grouped_query(size: Dimensions) -> Attention:
    """GQA (Ainslie et al., arXiv 2305.13245): h (d + v) (H + G) weights, and a cache of G (d + v).

    A gate adds h H gate_dim. Where keys are values too, one matrix makes both, and both are cached.

    >>> layer = grouped_query(example_dimensions())
    >>> float(layer.params), float(layer.kv_values_per_token), float(layer.flops_per_key)
    (41943040.0, 2048.0, 16384.0)
    """
    value_dim = or_same(size.value_dim, size.head_dim)
    width = 2 * size.head_dim
    cached = size.kv_heads * width
    kv_params = size.hidden * (cached - size.keys_are_values * size.kv_heads * value_dim)
    return Attention(
        "grouped",
        params=size.hidden * size.heads * (width + size.gate_dim) + kv_params,
        kv_params=kv_params,
        kv_values_per_token=cached,
        kv_shards=size.kv_heads,
        heads=size.heads,
        head_dim=size.head_dim,
        flops_per_key=2 * size.heads * width,
        decode_flops_per_key=2 * size.heads * width,
        input_values=size.heads * (width - value_dim + size.gate_dim) + cached,
        output_values=size.heads * value_dim,
        ring_values=cached,
        ring_shards=size.kv_heads,
    )


def latent(size: Dimensions) -> Attention:
    """MLA (DeepSeek-V2, arXiv 2405.04434), with ranks q and c and a rope key of r.

    h (q + c + r) + q H (d + r) + c H (d + v) + H v h weights, where h stands in for a q of 0.
    The cache is c + r. A key costs 2 H (d + r + v) FLOPs, and 2 H (2 c + r) in decoding, which
    works in the latent space.

    >>> layer = latent(example_dimensions(q_lora_rank=1536, kv_lora_rank=512, rope_head_dim=64))
    >>> float(layer.replicated_params), float(layer.kv_values_per_token)
    (8650752.0, 576.0)
    """
    value_dim = or_same(size.value_dim, size.head_dim)
    key_dim = 2 * size.head_dim - value_dim + size.rope_head_dim
    cached = size.kv_lora_rank + size.rope_head_dim
    down = size.hidden * (size.q_lora_rank + cached)
    queries, keys_and_values = size.heads * key_dim, size.heads * (key_dim + value_dim)
    kv_up = size.kv_lora_rank * size.heads * 2 * size.head_dim
    output = size.hidden * size.heads * (value_dim + size.gate_dim)
    return Attention(
        "latent",
        params=down + or_same(size.q_lora_rank, size.hidden) * queries + kv_up + output,
        replicated_params=down,
        kv_values_per_token=cached,
        heads=size.heads,
        head_dim=(key_dim + value_dim) / 2,
        flops_per_key=2 * keys_and_values,
        decode_flops_per_key=2 * size.heads * (size.kv_lora_rank + cached),
        input_values=queries + keys_and_values + size.heads * size.gate_dim,
        output_values=size.heads * value_dim,
        latent_values=size.q_lora_rank + size.kv_lora_rank,
        rebuilt_values=queries + keys_and_values,
        rebuilt_params=size.q_lora_rank * queries + kv_up,
        ring_values=keys_and_values,
        ring_shards=size.heads,
    )


def reusing_kv(layer: Attention) -> Attention:
    """A layer that reads an earlier one's cache (Brandon et al., arXiv 2405.12981): no key or
    value weights and no cache, but the same reading.

    >>> float(reusing_kv(grouped_query(example_dimensions())).params)  # 2 x 4096 x 4096
    33554432.0
    """
    return layer._replace(
        params=layer.params - layer.kv_params,
        kv_params=0.0,
        window=0.0,
        input_values=layer.input_values - layer.kv_values_per_token,
    )


def single_vector(size: Dimensions) -> Attention:
    """DeepSeek-V4's projections and window: one vector of d is every head's key and value.

    h q + q H d + h d + H d o + g o h weights, for g groups of outputs of rank o.

    >>> size = example_dimensions(heads=64, head_dim=512, q_lora_rank=1024, o_lora_rank=1024)
    >>> float(single_vector(size._replace(o_groups=8)).params) / 2**20  # 4 + 32 + 2 + 32 + 32
    102.0
    """
    queries, outputs = size.heads * size.head_dim, size.o_groups * size.o_lora_rank
    down = size.hidden * (size.q_lora_rank + size.head_dim)
    up = or_same(size.q_lora_rank, size.hidden) * queries
    return _pooled(size, 1.0, matrices=0)._replace(
        kind="latent",
        params=down + up + queries * size.o_lora_rank + outputs * size.hidden,
        replicated_params=down,
        window=size.sliding_window,
        reach=size.sliding_window,
        input_values=queries + size.head_dim,
        output_values=queries,
        latent_values=size.q_lora_rank + outputs,
        rebuilt_values=queries,
        rebuilt_params=up,
    )


def compressed(size: Dimensions) -> Attention:
    """Beside its window, a layer attends to one vector for every m tokens: a cache of d / m.

    The compressor has a matrix of h d for the vectors, and one for their weights.

    >>> float(compressed(example_dimensions(head_dim=512, compression=128)).kv_values_per_token)
    4.0
    """
    return _pooled(size, size.compression, matrices=2)


def compressed_sparse(size: Dimensions) -> Attention:
    """The same, but only the indexer's top k vectors are read. Groups overlap, which doubles
    the compressor.

    >>> size = example_dimensions(head_dim=512, sparse_compression=4, sparse_top_k=512)
    >>> float(compressed_sparse(size).kv_values_per_token), float(compressed_sparse(size).reach)
    (128.0, 2048.0)
    """
    ratio = np.maximum(size.sparse_compression, 1)
    return _pooled(size, ratio, matrices=4)._replace(reach=size.sparse_top_k * ratio)


def _pooled(size: Dimensions, ratio: Numbers, matrices: int) -> Attention:
    cached, params = size.head_dim / np.maximum(ratio, 1), matrices * size.hidden * size.head_dim
    return Attention(
        "compressed",
        params=params,
        replicated_params=params,
        kv_values_per_token=cached,
        heads=size.heads / np.maximum(ratio, 1),
        head_dim=size.head_dim,
        flops_per_key=4 * size.heads * cached,
        decode_flops_per_key=4 * size.heads * cached,
        input_values=matrices * size.head_dim,
        ring_values=cached,
    )


def indexer(size: Dimensions) -> Attention:
    """What picks a sparse layer's keys (DeepSeek-V3.2, arXiv 2512.02556): I heads score one cached
    key of e for every token, at 2 I e FLOPs.

    On a query latent it has q I e + h e + h I weights, and every GPU of a TP group runs all of it.
    Without one it has h e (I + 1), and is split by head. Compressed keys take 4 h e.

    >>> layer = indexer(example_dimensions(q_lora_rank=1024, index_heads=64, index_head_dim=128))
    >>> float(layer.params) / 2**20, float(layer.flops_per_key)  # 8 + 0.5 + 0.25
    (8.75, 16384.0)
    """
    on_latent, ratio = size.q_lora_rank > 0, np.maximum(size.sparse_compression, 1)
    queries, cached = size.index_heads * size.index_head_dim, size.index_head_dim / ratio
    keys = size.hidden * size.index_head_dim * np.where(ratio > 1, 4, 1)
    params = keys + or_same(size.q_lora_rank, size.hidden) * queries
    params = params + on_latent * size.hidden * size.index_heads
    return Attention(
        "indexer",
        params=params,
        replicated_params=np.where(on_latent, params, keys),
        kv_values_per_token=cached,
        most_kv_bytes=np.where(on_latent, _INDEX_KEY_BYTES, np.inf),
        head_dim=np.maximum(size.index_head_dim, 1),
        query_shards=np.where(on_latent, 1, np.maximum(size.index_heads, 1)),
        flops_per_key=2 * size.index_heads * cached,
        decode_flops_per_key=2 * size.index_heads * cached,
        input_values=queries + size.index_head_dim,
        ring_values=cached,
    )


def _recurrent(size: Dimensions, gate_params: Numbers, flops_per_value: float) -> Attention:
    """J heads of values, V wide in all, and keys and queries of K each. Beside its gates a layer
    has h (2 K + 2 V) weights, and a convolution of t (2 K + V). The state is S = V x a key's size,
    and the convolution's last t - 1 inputs."""
    values = size.state_heads * size.state_head_dim
    key_dim = or_same(size.state_key_dim, size.state_head_dim)
    inputs = 2 * or_same(size.state_key_heads, size.state_heads) * key_dim + values
    state, convolved = values * key_dim, np.maximum(size.conv_kernel - 1, 0) * inputs
    return Attention(
        "recurrent",
        params=size.hidden * (inputs + values) + size.conv_kernel * inputs + gate_params,
        state_bytes=state * _STATE_BYTES + convolved * BF16_BYTES,
        flops_per_token=flops_per_value * state,
        scan_values=2 * state / _CHUNK_TOKENS + _SCAN_PASSES * (inputs + values),
        input_values=inputs + values,
        output_values=values,
        latent_values=(size.conv_kernel > 0) * inputs,  # as they were before the convolution
        swapped_values=inputs + 2 * values,
    )


def gated_delta(size: Dimensions) -> Attention:
    """Gated DeltaNet (Yang et al., arXiv 2412.06464): gates of h (V + 2 J), and 7 S FLOPs.

    >>> size = example_dimensions(state_heads=32, state_head_dim=128, state_key_heads=16)
    >>> float(gated_delta(size._replace(conv_kernel=4)).state_bytes) / 1024  # 2048 + 3 x 8 x 2
    2096.0
    """
    return _recurrent(size, size.hidden * size.state_heads * (size.state_head_dim + 2), 7)


def kda(size: Dimensions) -> Attention:
    """Kimi Delta Attention (arXiv 2510.26692): h J, two gates, and 7 S FLOPs. A gate has a
    head's rank, d (h + V), or is a full h V.

    >>> size = example_dimensions(state_heads=32, state_head_dim=128, kda_full_gates=1)
    >>> float(kda(size).params) / 2**20  # 4 x 16 + 0.125 + 16 + 1
    81.125
    """
    values = size.state_heads * size.state_head_dim
    gates = size.kda_full_gates * size.hidden * values
    gates = gates + (2 - size.kda_full_gates) * size.state_head_dim * (size.hidden + values)
    return _recurrent(size, gates + size.hidden * size.state_heads, 7)


def lightning(size: Dimensions) -> Attention:
    """Lightning attention (Qin et al., arXiv 2401.04658): a gate of h V, and 5 S FLOPs.

    >>> float(lightning(example_dimensions(state_heads=32, state_head_dim=128)).params) / 4096**2
    5.0
    """
    return _recurrent(size, size.hidden * size.state_heads * size.state_head_dim, 5)


def mamba(size: Dimensions) -> Attention:
    """Mamba-2 (Dao and Gu, arXiv 2405.21060): gates of h (V + J), and 5 S FLOPs. Its groups are
    the key heads, and its state size is a key's.

    >>> size = example_dimensions(state_heads=128, state_head_dim=64, state_key_dim=128)
    >>> float(mamba(size).flops_per_token) / 2**20
    5.0
    """
    return _recurrent(size, size.hidden * size.state_heads * (size.state_head_dim + 1), 5)


def recurrent_layers(size: Dimensions) -> Floats:
    """Layers with a state in place of a cache.

    >>> float(recurrent_layers(example_dimensions(mamba_layers=24)))
    24.0
    """
    return size.delta_layers + size.kda_layers + size.lightning_layers + size.mamba_layers


def full_layers(size: Dimensions) -> Floats:
    """Layers that attend to every token: those that no other count claims.

    >>> float(full_layers(example_dimensions(sliding_layers=8, mamba_layers=20)))
    4.0
    """
    limited = size.sliding_layers + size.sparse_layers + size.compressed_layers
    return size.layers - size.no_attention_layers - recurrent_layers(size) - limited


_Build = Callable[[Dimensions], Attention]


def _sliding(build: _Build, size: Dimensions) -> Attention:
    own = size._replace(
        heads=or_same(size.sliding_heads, size.heads),
        kv_heads=or_same(size.sliding_kv_heads, size.kv_heads),
        head_dim=or_same(size.sliding_head_dim, size.head_dim),
        keys_are_values=_NONE,
    )
    return build(own)._replace(window=size.sliding_window, reach=size.sliding_window)


def _variants(build: _Build, size: Dimensions) -> Iterator[tuple[Floats, _Build]]:
    """The full, sliding and sparse layers of GQA or MLA, with or without a cache of their own."""
    shared_sliding = size.shared_kv_sliding_layers
    yield full_layers(size) - size.shared_kv_layers, build
    yield size.shared_kv_layers, lambda size: reusing_kv(build(size))
    yield size.sliding_layers - shared_sliding, lambda size: _sliding(build, size)
    yield shared_sliding, lambda size: reusing_kv(_sliding(build, size))
    yield size.sparse_layers, lambda size: build(size)._replace(reach=size.sparse_top_k)


def _counts(size: Dimensions) -> Iterator[tuple[Floats, _Build]]:
    is_latent, is_compressed = size.kv_lora_rank > 0, size.o_lora_rank > 0
    for has, build in ((~is_latent & ~is_compressed, grouped_query), (is_latent, latent)):
        if has.any():
            yield from ((has * layers, variant) for layers, variant in _variants(build, size))
    if is_compressed.any():
        windowed = size.sliding_layers + size.sparse_layers + size.compressed_layers
        yield is_compressed * windowed, single_vector
        yield is_compressed * size.sparse_layers, compressed_sparse
        yield size.compressed_layers, compressed
    yield size.index_layers, indexer
    yield size.delta_layers, gated_delta
    yield size.kda_layers, kda
    yield size.lightning_layers, lightning
    yield size.mamba_layers, mamba


def kinds_of(size: Dimensions) -> tuple[Attention, ...]:
    """A record for each kind that some row has, with 0 layers in the rows that lack it.

    >>> size = example_dimensions(delta_layers=24, state_heads=32, state_head_dim=128)
    >>> [(kind.kind, float(kind.layers)) for kind in kinds_of(size)]
    [('grouped', 8.0), ('recurrent', 24.0)]
    """
    return tuple(build(size)._replace(layers=n) for n, build in _counts(size) if n.any())
