"""The kind of each layer, from whichever list, pattern or interval a config.json has."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from rackcost.catalog.configs.keys import Keys
from rackcost.errors import InputError, listing, quote


class Layer(Enum):
    FULL = auto()
    SLIDING = auto()
    SPARSE = auto()
    COMPRESSED = auto()
    RECURRENT = auto()
    MLP = auto()  # these two have no attention
    MOE = auto()


_NAMES = {
    Layer.FULL: "full_attention attention global",
    Layer.SLIDING: "sliding_attention chunked_attention local",
    Layer.SPARSE: (
        "indexed_attention deepseek_sparse_attention minimax_m3_sparse compressed_sparse_attention"
    ),
    Layer.COMPRESSED: "heavily_compressed_attention",
    Layer.RECURRENT: "linear_attention mamba",
    Layer.MLP: "mlp",
    Layer.MOE: "moe",
}
# Each key that has an entry for every layer, and what its entries mean.
_LISTS: dict[str, Mapping[Any, Layer]] = {
    "layer_types": {name: kind for kind, names in _NAMES.items() for name in names.split()},
    "hybrid_override_pattern": {
        "M": Layer.RECURRENT,
        "*": Layer.FULL,
        "-": Layer.MLP,
        "E": Layer.MOE,
    },
    "compress_ratios": {0: Layer.SLIDING, 4: Layer.SPARSE, 128: Layer.COMPRESSED},
    "hybrid_layer_pattern": {0: Layer.FULL, 1: Layer.SLIDING},
    "attn_type_list": {0: Layer.RECURRENT, 1: Layer.FULL},
    "sparse_attention_freq": {0: Layer.FULL, 1: Layer.SPARSE},
}


def layer_kinds(keys: Keys, layers: int) -> list[Layer]:
    """A list in the file decides. Every rule is read, since files often say one thing twice."""
    rules = [_listed(keys, key, layers) for key in _LISTS]
    rules += [_numbered(keys, layers), _by_interval(keys, layers), _by_window(keys, layers)]
    kinds = next(filter(None, rules))
    if not _window(keys):
        kinds = [Layer.FULL if kind is Layer.SLIDING else kind for kind in kinds]
    if keys.count("index_topk") and {Layer.SPARSE, Layer.COMPRESSED}.isdisjoint(kinds):
        kinds = [Layer.SPARSE if kind is Layer.FULL else kind for kind in kinds]
    return kinds


def _listed(keys: Keys, key: str, layers: int) -> list[Layer]:
    meanings, entries = _LISTS[key], keys.items(key, layers, letters=True)
    for entry in entries:
        if not isinstance(entry, str | int) or entry not in meanings:
            raise InputError(
                f"{keys.spelt(key)} has unusual layers, {quote(str(entry))}, which the formulas "
                f"do not cover: they know {listing(map(str, meanings))}"
            )
    return [meanings[entry] for entry in entries]


def _numbered(keys: Keys, layers: int) -> list[Layer]:
    """Lists of the layers that attend. Kimi's count from 1, and Bamba's from 0."""
    numbers, indices = keys.items("full_attn_layers"), keys.items("attn_layer_indices")
    recurrent = keys.items("kda_layers")
    if not (numbers or indices or recurrent):
        return []
    attends = [at + 1 in numbers or at in indices for at in range(layers)]
    if recurrent and any(full == (at + 1 in recurrent) for at, full in enumerate(attends)):
        raise keys.wrong("kda_layers", f"the layers from 1 to {layers} that full_attn_layers lacks")
    return [Layer.FULL if full else Layer.RECURRENT for full in attends]


def _by_interval(keys: Keys, layers: int) -> list[Layer]:
    every = keys.count("full_attention_interval")
    return _last_is_full(Layer.RECURRENT, every, layers) if every else []


def _last_is_full(other: Layer, every: int, layers: int) -> list[Layer]:
    return [other if (at + 1) % every else Layer.FULL for at in range(layers)]


def _window(keys: Keys) -> int:
    return 0 if keys.get("sliding_window") == -1 else keys.count("sliding_window")


def _by_window(keys: Keys, layers: int) -> list[Layer]:
    pattern, first = keys.get("sliding_window_pattern"), keys.count("max_window_layers")
    if not (keys.switch("use_sliding_window", True) and _window(keys)):
        return [Layer.FULL] * layers
    if isinstance(pattern, str) and pattern:  # such as LLLG, for local and global
        return [Layer.SLIDING if at == "L" else Layer.FULL for at in (pattern * layers)[:layers]]
    if full_every := keys.count("sliding_window_pattern"):
        return _last_is_full(Layer.SLIDING, full_every, layers)
    return [Layer.FULL if at < first else Layer.SLIDING for at in range(layers)]
