"""What attention holds and does, as sums over a model's kinds of layer.

Every kind, from GQA to Mamba-2, is one ``Attention`` record, which layers.py builds. Training and
serving read only the record. These are counts, valid wherever TP divides the heads.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats, Numbers

Kind = Literal["grouped", "latent", "compressed", "indexer", "recurrent"]


class Attention(NamedTuple):
    """All layers of one kind, or one part of them, such as their indexer.

    Sizes are for one layer and the forward pass. A key is one token of context, so a layer that
    compresses four tokens into one has a quarter of the values and FLOPs for each.
    """

    kind: Kind
    layers: Numbers = 1.0
    params: Numbers = 0.0
    replicated_params: Numbers = 0.0  # of those, the ones that TP does not split
    kv_params: Numbers = 0.0  # and the ones that it splits only as far as the cache
    # What a request keeps:
    kv_values_per_token: Numbers = 0.0
    kv_shards: Numbers = 1.0  # the most GPUs that can share a token's cache
    most_kv_bytes: Numbers = np.inf  # of a cached value, however wide the rest of the cache is
    window: Numbers = np.inf  # tokens that are kept; 0 where another layer's cache is used
    state_bytes: Numbers = 0.0  # whatever its length
    # What a query does:
    reach: Numbers = np.inf  # tokens that it reads
    heads: Numbers = 0.0  # that score keys
    head_dim: Numbers = 1.0  # the mean of a key's size and a value's
    query_shards: Numbers = np.inf  # the most GPUs of a serving replica that can share the work
    flops_per_key: Numbers = 0.0
    decode_flops_per_key: Numbers = 0.0
    flops_per_token: Numbers = 0.0  # of a recurrence
    scan_values: Numbers = 0.0  # that a recurrence moves for a token, when it has many at once
    # A token's activations:
    input_values: Numbers = 0.0  # queries, keys, values and gates, as the kernel gets them
    output_values: Numbers = 0.0
    latent_values: Numbers = 0.0
    rebuilt_values: Numbers = 0.0  # inputs that selective recompute makes from the latents again
    rebuilt_params: Numbers = 0.0  # and the weights that it takes
    ring_values: Numbers = 0.0  # that context parallelism passes round
    ring_shards: Numbers = 1.0
    swapped_values: Numbers = 0.0  # that it sends all to all instead


def total(kinds: Sequence[Attention], each: Callable[[Attention], Numbers]) -> Floats:
    """The sum over all layers of what ``each`` gives for one.

    >>> kinds = Attention("grouped", 3, params=10), Attention("recurrent", 2, params=1)
    >>> float(total(kinds, lambda kind: kind.params))
    32.0
    """
    terms = [kind.layers * each(kind) for kind in kinds]
    return np.asarray(sum(terms[1:], terms[0]) if terms else 0.0, float)


def layers_of(kinds: Sequence[Attention], *wanted: Kind) -> Floats:
    """Layers that have one of these kinds.

    >>> float(layers_of([Attention("grouped", 3), Attention("recurrent", 2)], "recurrent"))
    2.0
    """
    return total([kind for kind in kinds if kind.kind in wanted], lambda kind: 1.0)


def kv_share(kind: Attention, tp: Numbers) -> Floats:
    """A GPU's share of a token's cache: whole KV heads, and all of a latent.

    >>> float(kv_share(Attention("grouped", kv_shards=8), 16.0))
    0.125
    """
    return np.asarray(np.ceil(kind.kv_shards / tp) / kind.kv_shards)


def kv_bytes(kind: Attention, tokens: Numbers, value_bytes: Numbers, tp: Numbers) -> Floats:
    """One layer's cache of so many tokens, on one GPU.

    >>> float(kv_bytes(Attention("grouped", kv_values_per_token=2048, kv_shards=8), 10, 2, 4))
    10240.0
    """
    token_bytes = kind.kv_values_per_token * np.minimum(value_bytes, kind.most_kv_bytes)
    return np.asarray(tokens * token_bytes * kv_share(kind, tp))


def held_bytes(kind: Attention, context_len: Numbers, value_bytes: Numbers, tp: Numbers) -> Floats:
    """What a request keeps in one layer on one GPU: min(window, context) tokens, and its state.

    >>> float(held_bytes(Attention("grouped", kv_values_per_token=100, window=128), 1000, 2, 1))
    25600.0
    """
    cache = kv_bytes(kind, np.minimum(kind.window, context_len), value_bytes, tp)
    return cache + kind.state_bytes / tp if np.any(kind.state_bytes) else cache


def read_bytes(kind: Attention, context_len: Numbers, value_bytes: Numbers, tp: Numbers) -> Floats:
    """What decoding moves in one layer: min(reach, context) tokens, and the state in and out.

    >>> float(read_bytes(Attention("recurrent", state_bytes=100), 1000, 2, 4))
    50.0
    """
    cache = kv_bytes(kind, np.minimum(kind.reach, context_len), value_bytes, tp)
    return cache + 2 * kind.state_bytes / tp if np.any(kind.state_bytes) else cache


def decode_flops(kind: Attention, context_len: Numbers) -> Floats:
    """One new token in one layer: min(reach, context) keys, and the recurrence.

    >>> float(decode_flops(Attention("latent", decode_flops_per_key=3, reach=100), 1000))
    300.0
    """
    keys = np.minimum(kind.reach, context_len)
    return np.asarray(keys * kind.decode_flops_per_key + kind.flops_per_token)


def attended_keys(kind: Attention, seq_len: Numbers) -> Floats:
    """Keys that a query meets in a causal pass, averaged over positions.

    w (1 - w / 2s) for a reach of w <= s, which is s / 2 in a full layer.

    >>> float(attended_keys(Attention("grouped", reach=1024), 4096))
    896.0
    """
    reach = np.minimum(kind.reach, seq_len)
    return np.asarray(reach * (1 - reach / (2 * seq_len)))


def causal_flops(kind: Attention, seq_len: Numbers) -> Floats:
    """A mean token of a causal pass, in one layer: its keys, and the recurrence.

    >>> float(causal_flops(Attention("grouped", flops_per_key=4), 1000))
    2000.0
    """
    return attended_keys(kind, seq_len) * kind.flops_per_key + kind.flops_per_token
