"""The kinds of model that the formulas do not cover, and the signs of each in a config.json."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from rackcost.errors import InputError, quote

_LAYER_LISTS = ("layer_types", "layers_block_type", "block_types", "attention_layers")
_ATTENTION = ("full_attention", "attention", "global")
_NEVER = "(?!)"
WINDOWED = ("sliding_attention", "chunked_attention", "local")


class _Kind(NamedTuple):
    name: str
    types: str  # each of these three is a pattern: for the model_type,
    keys: str  # for a key that is switched on,
    layers: str = _NEVER  # and for an entry in the list of layers


_KINDS = (
    _Kind(
        "an encoder-decoder",
        r"^(m|um|long)?t5|^[mp]?l?bart$|whisper|marian|pegasus",
        r"is_encoder_decoder|add_cross_attention|(num_)?(en|de)coder_layers",
    ),
    _Kind(
        "a Mamba, linear-attention or recurrent model, or a hybrid of one",
        r"[mjzb]amba|rwkv|xlstm|recurrent|hyena|^minimax(_text_01|_m1)?$",
        r"hybrid_override_pattern|(.*_)?(mamba|ssm|lru)_.*|(full_attention|attn_layer)_"
        r"(interval|period)|linear_(attn_config|conv_.*|num_.*)|conv_(kernel|l_cache).*",
        r"mamba|linear|recurrent|conv",
    ),
    _Kind("a model with sparse attention", _NEVER, r"index(er)?_topk.*|blocksparse_.*", "indexed"),
    _Kind("a model with cross-attention layers", "mllama", r"cross_attention_layers"),
    _Kind(
        "a model whose layers differ in shape",
        r"nemotron.nas|openelm",
        r"block_configs|per_layer_config|.*_per_layer(_input)?|ffn_multipliers|global_head_dim"
        r"|swa_(num_.*|head_dim)|num_kv_shared_layers|use_cla",
    ),
    _Kind(
        "a model with looped layers or unusual experts",
        r"jetmoe|arctic|longcat",
        r"zero_expert_num|total_ut_steps|.*_(loops|cycles)|loop_num.*",
    ),
    _Kind(
        "an encoder-only model",
        r"bert|electra|mpnet",
        r"type_vocab_size|use_bidirectional_attention",
    ),
)


def refuse_uncovered(config: Mapping[str, Any]) -> None:
    """Raise for a model that is not a stack of like layers of attention and MLP."""
    model_type = str(config.get("model_type", "")).lower()
    layers = [
        str(e) for key in _LAYER_LISTS if isinstance(config.get(key), list) for e in config[key]
    ]
    odd_layers = [layer for layer in layers if layer not in _ATTENTION + WINDOWED]
    switched_on = [key for key, value in config.items() if value]
    if layers and not odd_layers:  # Granite 4's plain transformers carry unused Mamba keys
        switched_on = [key for key in switched_on if not key.startswith("mamba_")]
    for kind in _KINDS:
        signs = [f"{quote(layer)} layers" for layer in odd_layers if re.search(kind.layers, layer)]
        signs += [quote(key) for key in switched_on if re.fullmatch(kind.keys, key.lower())]
        if signs or re.search(kind.types, model_type):
            raise _uncovered(model_type, kind.name, signs)
    if odd_layers:
        raise _uncovered(model_type, "a model with unusual layers", [quote(odd_layers[0])])
    if config.get("word_embed_proj_dim") not in (config.get("hidden_size"), None):
        raise _uncovered(model_type, "a model with a narrow embedding", ["word_embed_proj_dim"])


def _uncovered(model_type: str, kind: str, signs: list[str]) -> InputError:
    return InputError(
        f"{quote(model_type) if model_type else 'this'} is {kind}"
        f"{f' (it has {signs[0]})' if signs else ''}, which the formulas do not cover: "
        "describe the nearest decoder-only transformer with --layers, --hidden and --heads"
    )
