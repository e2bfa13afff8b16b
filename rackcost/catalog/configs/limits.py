"""The kinds of model that the formulas do not cover, and the signs of each in a config.json."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from rackcost.catalog.configs.keys import Keys
from rackcost.catalog.records import Model
from rackcost.errors import InputError, listing, quote


class _Kind(NamedTuple):
    name: str
    types: str  # a pattern for the model_type,
    keys: str  # and one for a key that is switched on


_NEVER = "(?!)"
_KINDS = (
    _Kind(
        "an encoder-decoder",
        r"^(m|um|long)?t5|^[mp]?l?bart$|whisper|marian|pegasus",
        r"is_encoder_decoder|add_cross_attention|(num_)?(en|de)coder_layers",
    ),
    _Kind(
        "a Mamba-1, convolutional or purely recurrent model, or a hybrid of one",
        r"[mjz]amba|rwkv|xlstm|recurrent|hyena",
        r"(.*_)?lru_.*|attn_layer_period|conv_l_cache",
    ),
    _Kind("a model of audio codes", r"^moshi|musicgen", r"num_codebooks|depth_decoder_config"),
    _Kind("a model that captions images", r"^git$", r"num_image_with_embedding"),
    _Kind("a model with block-sparse attention", _NEVER, r"blocksparse_.*"),
    _Kind("a model with cross-attention layers", "mllama", r"cross_attention_layers"),
    _Kind(
        "a model whose layers differ in shape",
        r"nemotron.nas|openelm|gemma3n",
        r"block_configs|ffn_multipliers|use_cla",
    ),
    _Kind(
        "a model with looped layers or unusual experts",
        r"jetmoe|arctic",
        r"total_ut_steps|.*_(loops|cycles)|loop_num.*",
    ),
    _Kind(
        "an encoder-only model",
        r"bert|electra|mpnet",
        r"type_vocab_size|use_bidirectional_attention",
    ),
)


def _words(text: str) -> re.Pattern[str]:
    """Any of these patterns, as whole words of a key."""
    return re.compile(f"(^|_)({'|'.join(text.split())})(_|$)")


# A count, a list or a section whose key has one of these words sizes a part of the model.
_PARTS = _words(
    "att attn attention q k v kv qk qkv query key value heads? layers? blocks? hidden intermediate "
    "ffn mlp experts? moe router window swa sliding chunked sparse index(er)? topk linear mamba "
    "compress(ion|or)? ssm state conv kda delta lightning recurrent hybrid lora latent lowrank mla "
    "hc gate gated gating shared? emb embed(ding)? ngram engram streams?"
)
# A switch or a name with one of these adds, removes or replaces a part.
_FEATURES = _words(
    "gate gated gating shared? sharing sparse sparsity linear hybrid latent lora lowrank mamba ssm "
    "kda compress(ed|ion|or)? index(er)? recurrent conv eq mfa ngram engram reuse"
)
# These words mark a key as being about something else, whatever else it names.
_ELSEWHERE = _words(
    "mtp nextn eagle medusa vision visual vit image img audio speech video mm patch projector "
    "tokens? top_k repeat rope rotary nope theta positions? pos dropout pdrop eps epsilon "
    "init(ializer)? loss aux coef(ficient)? scal(e|es|er|ar|ing) multipliers? temperature "
    "softcap(ping)? clip clamp limits? bound max min capacity alpha beta dt time_step sinkhorn "
    "hash norm layernorm ln (re)?normalize bias(es)? sinks? act activation fn func dtype fp32 "
    "quantization flash fused? kernels impl implementation parallel world "
    "output_(attentions|hidden|router)"
)
# Published keys that do name a part, but repeat another key or change next to nothing.
_SLIGHT = _words(
    "attention_types attn_res_block_size ^block_size cla_share_factor ^compression_config "
    "dual_chunk_attention_config embd_layer full_attn_mod index_local_blocks kda_safe_gate "
    "linear_(silu|allow_neg_eigval) mamba_chunk_size ^mlp_intermediate_size moe_gate$ "
    "moe_shared_expert_overlap output_gate_type prefix_dense_sliding_window_pattern qk_head_dim "
    "shared_expert_combination_strategy shared_moe_mode sliding_windows sparse_local_block "
    "sparse_score_type true_head_dim use_embedding_sharing word_embed_proj_dim keep_window_size"
)
_RATIOS = _words("ratio fraction")
_SIZES = re.compile(r"_(rank|dim|width)s?$")
_OF_EXPERTS = _words(
    "experts? moe router topk shared? dense sparse mlp_layer_types mlp_only_layers"
)
_OF_STATES, _OF_INDEXERS = _words("mamba ssm conv"), _words("index")
_MOST_KEYS_LISTED = 8


def refuse_uncovered(config: Mapping[str, Any]) -> None:
    """Raise for a model that is not a decoder, or has layers of a known kind with no formula."""
    model_type = str(config.get("model_type", "")).lower()
    switched_on = [key for key, value in config.items() if value]
    if config.get("use_bidirectional_attention") == "vision":  # text stays causal
        switched_on.remove("use_bidirectional_attention")
    for kind in _KINDS:
        signs = [quote(key) for key in switched_on if re.fullmatch(kind.keys, key.lower())]
        if signs or re.search(kind.types, model_type):
            raise _uncovered(model_type, kind.name, signs)
    if config.get("word_embed_proj_dim") not in (config.get("hidden_size"), None):
        raise _uncovered(model_type, "a model with a narrow embedding", ["word_embed_proj_dim"])


def refuse_unread(model: Model, keys: Keys) -> None:
    """Raise for keys that change the shape, but that nothing asked for."""
    unread = [key for key, value in keys.unread().items() if _changes_shape(key.lower(), value)]
    of_experts = [key for key in unread if re.search("expert|moe", key)]
    if of_experts and not keys.spellings("num_experts"):
        raise InputError(
            f"it has {quote(of_experts[0])} but no count of experts under a known key: "
            "add num_experts and num_experts_per_tok to a copy of it"
        )
    # Hybrid and MoE families write these sizes even where no layer uses them.
    if keys.spellings("num_experts") and not model.experts:
        unread = [key for key in unread if not _OF_EXPERTS.search(key)]
    if keys.spellings("layer_types") and not model.state_heads:
        unread = [key for key in unread if not _OF_STATES.search(key)]
    if keys.spellings("layer_types") and not model.sparse_layers:
        unread = [key for key in unread if not _OF_INDEXERS.search(key)]
    if unread:
        names, them = (
            listing(map(quote, unread[:_MOST_KEYS_LISTED])),
            ("it", "them")[len(unread) > 1],
        )
        raise InputError(
            f"{names} may change the model's shape in a way that the formulas do not cover: "
            f"describe the model with --data, or remove {them} from a copy to have {them} ignored"
        )


def _changes_shape(key: str, value: Any) -> bool:
    if _is_harmless(key) or (isinstance(value, float) and (value == 1 or not _RATIOS.search(key))):
        return False
    return bool((_FEATURES if isinstance(value, bool | str) else _PARTS).search(key))


def _is_harmless(key: str) -> bool:
    return bool(_ELSEWHERE.search(key) or _SLIGHT.search(key))


def unread_sizes(keys: Keys) -> str:
    """A list of the keys that look like sizes, though of no part that is known."""
    sizes = [key for key, value in keys.unread().items() if isinstance(value, int | list)]
    sizes = [key for key in sizes if _SIZES.search(key) and not _is_harmless(key)]
    return listing(map(quote, sizes[:_MOST_KEYS_LISTED])) if sizes else ""


def _uncovered(model_type: str, kind: str, signs: list[str]) -> InputError:
    return InputError(
        f"{quote(model_type) if model_type else 'this'} is {kind}"
        f"{f' (it has {signs[0]})' if signs else ''}, which the formulas do not cover: "
        "describe the nearest decoder-only transformer with --layers, --hidden and --heads"
    )
