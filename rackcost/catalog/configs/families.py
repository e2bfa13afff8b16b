"""What each model_type implies that its config.json does not say.

The facts are those of the transformers library's configuration and modelling classes.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rackcost.catalog.configs.keys import Keys
from rackcost.catalog.shape_options import PLAIN_MLP_RATIO


class Family(NamedTuple):
    """One model_type."""

    defaults: Mapping[str, Any] = {}  # for keys that a file may leave out
    gated: bool = True
    tied: bool = False
    learned_positions: bool = False
    restate: Callable[[Keys], dict[str, Any]] = lambda keys: {}  # its own keys, in the usual ones


def _multi_query(keys: Keys) -> dict[str, Any]:
    """num_kv_heads is in force only in the layout of Falcon-40B."""
    if keys.switch("new_decoder_architecture", "n_head_kv" in keys.values):
        return {}
    multi_query = keys.switch("multi_query", True)
    return {"num_key_value_heads": 1 if multi_query else keys.size("num_attention_heads")}


def _chatglm(keys: Keys) -> dict[str, Any]:
    keys.skip("multi_query_group_num")
    grouped = keys.switch("multi_query_attention")
    return {"num_key_value_heads": keys.size("multi_query_group_num")} if grouped else {}


def _mpt(keys: Keys) -> dict[str, Any]:
    ratio = keys.get("expansion_ratio") or PLAIN_MLP_RATIO
    if not (isinstance(ratio, int | float) and 0 < ratio < 1000):
        raise keys.wrong("expansion_ratio", "a ratio such as 4")
    restated = {
        "intermediate_size": keys.size("intermediate_size", int(ratio * keys.size("hidden_size"))),
        "gated_mlp": keys.get("ffn_type") == "mptglu",
    }
    if keys.get("attn_type") == "multiquery_attention":
        restated["num_key_value_heads"] = 1
    if keys.switch("alibi", True) or keys.switch("rope"):
        restated["max_position_embeddings"] = 0  # no table of positions
    return restated


def _first_qwen(keys: Keys) -> dict[str, Any]:
    """Its intermediate_size is that of the gate and the up-projection together."""
    return {"intermediate_size": keys.size("intermediate_size") // 2}


def _japanese_neox(keys: Keys) -> dict[str, Any]:
    ratio = keys.size("intermediate_multiple_size", int(PLAIN_MLP_RATIO))
    return {"intermediate_size": ratio * keys.size("hidden_size")}


def _llama4(keys: Keys) -> dict[str, Any]:
    return {
        "moe_intermediate_size": keys.size("intermediate_size"),
        "intermediate_size": keys.size("intermediate_size_mlp"),
    }


def _granite4(keys: Keys) -> dict[str, Any]:
    """Without experts, its MLP is the shared one."""
    if keys.count("num_experts"):
        return {}
    return {"intermediate_size": keys.size("shared_expert_intermediate_size")}


def _qwen3_moe(keys: Keys) -> dict[str, Any]:
    """When its window is on, every layer has it."""
    return {"max_window_layers": 0}


def _gemma4(keys: Keys) -> dict[str, Any]:
    """Its dense MLP runs beside the experts, as a shared one does."""
    restated: dict[str, Any] = {"shared_expert_intermediate_size": keys.size("intermediate_size")}
    if not keys.switch("attention_k_eq_v"):
        restated["num_global_key_value_heads"] = None
    if "per_layer_config" not in keys.values:
        restated["global_head_dim"] = keys.size("global_head_dim", 512)
    layers, every = keys.layers(), keys.size("sliding_window_pattern")
    usual = ["sliding_attention" if (at + 1) % every else "full_attention" for at in range(layers)]
    kinds = keys.items("layer_types", layers) or usual
    return restated | {"layer_types": [*kinds[:-1], "full_attention"]}


def _nemotron_h(keys: Keys) -> dict[str, Any]:
    """The list of layers gives their count, and the shared experts' width is that of them all."""
    listed = keys.items("layer_types") or keys.items("hybrid_override_pattern", letters=True)
    if not listed:
        raise keys.wrong("hybrid_override_pattern", "a letter for each layer, such as M-M*")
    return {"num_hidden_layers": len(listed), "n_shared_experts": 1}


def _falcon_h1(keys: Keys) -> dict[str, Any]:
    """Mamba runs beside attention in every layer, so it counts as a layer with no MLP."""
    layers = keys.layers()
    kinds = ["mamba", "attention"] * layers
    return {"num_hidden_layers": 2 * layers, "layer_types": kinds, "mamba_beside_attention": True}


def _longcat(keys: Keys) -> dict[str, Any]:
    """A layer is two of attention and MLP, and beside the second MLP run the experts."""
    return {
        "num_hidden_layers": 2 * keys.size("num_layers"),
        "decoder_sparse_step": 2,
        "shared_expert_intermediate_size": keys.size("intermediate_size"),
    }


def _mimo(keys: Keys) -> dict[str, Any]:
    doubled = 2 * keys.size("num_key_value_heads")
    return {"swa_num_key_value_heads": keys.size("swa_num_key_value_heads", doubled)}


def _ling(keys: Keys) -> dict[str, Any]:
    """Ling 2.5 has lightning attention, and Ling 3 KDA, under one model_type."""
    head_dim = {"linear_head_dim": keys.size("linear_head_dim", keys.size("head_dim", 128))}
    is_third = "V3" in str(keys.get("architectures")) or "kda_safe_gate" in keys.values
    if not (is_third or keys.spellings("linear_conv_kernel_dim")):
        return head_dim | {"lightning_attention": True}
    usual = {"linear_conv_kernel_dim": 4, "no_kda_lora": True}
    usual_gate = {"gated_attention_proj_granularity_type": "head_wise"}
    return head_dim | {k: v for k, v in (usual | usual_gate).items() if not keys.spellings(k)}


def _first_minimax(keys: Keys) -> dict[str, Any]:
    if not (keys.get("layer_types") or keys.get("attn_type_list")):
        raise keys.wrong("attn_type_list", "a 0 for each linear-attention layer, else a 1")
    return {"lightning_attention": True}


def _mistral_params(keys: Keys) -> dict[str, Any]:
    """Mistral's own params.json."""
    return {"hidden_size": keys.size("dim"), "intermediate_size": keys.size("hidden_dim")}


def _sizes(layers: int, hidden: int, heads: int, ffn: int, vocab: int) -> dict[str, int]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "intermediate_size": ffn,
        "vocab_size": vocab,
    }


def _window(tokens: int, full_every: int) -> dict[str, int]:
    return {"sliding_window": tokens, "sliding_window_pattern": full_every}


def _heads(kv_heads: int, head_dim: int = 0) -> dict[str, int]:
    return {"num_key_value_heads": kv_heads} | ({"head_dim": head_dim} if head_dim else {})


def _experts(shared: int, dense_layers: int) -> dict[str, int]:
    return {"n_shared_experts": shared, "first_k_dense_replace": dense_layers}


_BIASED = {"attention_bias": True, "mlp_bias": True}
_NO_WINDOW = {"use_sliding_window": False}
_QWEN3 = _NO_WINDOW | {"max_window_layers": 28}
_QWEN2 = _QWEN3 | {"qkv_bias": True}
_MLA = {"kv_lora_rank": 512, "q_lora_rank": 1536, "qk_rope_head_dim": 64}
_INDEXER = {"index_topk": 2048, "index_head_dim": 128}
_QWEN3_NEXT = _NO_WINDOW | {"head_dim": 256, "attn_output_gate": True, "full_attention_interval": 4}
_MAMBA = {"mamba_num_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256}
_GEMMA4 = _heads(4, 256) | _window(512, 6) | {"is_moe": False}
MISTRAL_PARAMS = "mistral_params"  # such a file has no model_type

_FAMILIES = {
    "llama baichuan exaone granite internlm internlm2 yi": Family(_NO_WINDOW),
    "olmo olmo2 olmoe stablelm stablelm_epoch deepseek dots1": Family(_NO_WINDOW),
    "granitemoe granitemoeshared hunyuan_v1_dense phi3 phi4mm phi4_multimodal": Family(),
    "granitemoehybrid": Family(_MAMBA, restate=_granite4),
    "bamba": Family(_MAMBA | _heads(8)),
    "falcon_h1": Family(_MAMBA | _heads(8), restate=_falcon_h1),
    "nemotron_h": Family(
        _heads(8, 128) | {"mamba_n_groups": 8, "mamba_d_state": 128},
        gated=False,
        restate=_nemotron_h,
    ),
    "qwen3_next qwen3_5_moe": Family(_QWEN3_NEXT | _heads(2)),
    "qwen3_5": Family(_QWEN3_NEXT | _heads(4)),
    "olmo_hybrid": Family({"full_attention_interval": 4}),
    "kimi_linear": Family(_MLA | {"q_lora_rank": None} | _experts(1, 1)),
    "bailing_hybrid bailing_moe_linear": Family(restate=_ling),
    "bailing_moe sarvam_moe sarvam_mla solar_open exaone_moe hy_v3 mellum": Family(),
    "minimax minimax_text_01 minimax_m1": Family(_heads(8), restate=_first_minimax),
    "minimax_m3": Family(_heads(4, 128)),
    "deepseek_v32": Family(_MLA | _INDEXER | _experts(1, 3) | {"index_n_heads": 64}),
    "glm_moe_dsa": Family(_MLA | _INDEXER | _experts(1, 3) | {"index_n_heads": 32}),
    "deepseek_v4": Family(_experts(1, 0) | {"sliding_window": 128, "hc_mult": 4}),
    "gemma4": Family(_GEMMA4 | {"hidden_size_per_layer_input": 256}, tied=True, restate=_gemma4),
    "gemma4_unified": Family(_GEMMA4, tied=True, restate=_gemma4),
    "mimo_v2_flash mimo_v2": Family(_heads(4, 192), restate=_mimo),
    "step3p5 step3p7": Family(_heads(8, 128) | {"use_head_wise_attn_gate": True}),
    "longcat_flash": Family(_MLA, restate=_longcat),
    "afmoe": Family(_window(1024, 4) | {"attn_output_gate": True}),
    "axk2 hy_v4 minicpm5_moe": Family({"attn_output_gate": True}),
    "mistral4": Family(_experts(1, 0)),
    MISTRAL_PARAMS: Family(restate=_mistral_params),
    "mistral ministral": Family(_heads(8) | {"sliding_window": 4096}),
    "mixtral phimoe": Family(_heads(8)),
    "minimax_m2 ministral3 seed_oss": Family(_heads(8, 128)),
    "apertus arcee nemotron": Family(gated=False),
    "bitnet": Family(_heads(5)),
    "qwen": Family({"qkv_bias": True}, restate=_first_qwen),
    "qwen2 qwen2_5": Family(_QWEN2 | _heads(32)),
    "qwen2_moe": Family(_QWEN2 | _heads(16) | {"shared_expert_intermediate_size": 5632}),
    "qwen3": Family(_QWEN3 | _heads(32, 128)),
    "qwen3_moe": Family(_QWEN3 | _heads(4), restate=_qwen3_moe),
    "gemma": Family(_heads(16, 256), tied=True),
    "gemma2 vaultgemma": Family(_heads(4, 256) | _window(4096, 2), tied=True),
    "gemma3": Family(_heads(4, 256) | _window(4096, 6), tied=True),
    "cohere minicpm": Family(tied=True),
    "cohere2": Family(_window(4096, 4), tied=True),
    "olmo3 exaone4": Family(_window(4096, 4)),
    "smollm3": Family(_NO_WINDOW | _heads(4), tied=True),
    "deepseek_v2": Family(_MLA | _experts(2, 0)),
    "deepseek_v3 kimi_k2": Family(_MLA | _experts(1, 3)),
    "glm glm4 internlm3": Family(_heads(2, 128)),
    "glm4_moe": Family(_heads(8) | _experts(1, 1)),
    "glm4_moe_lite": Family(_MLA | {"q_lora_rank": 768} | _experts(1, 1)),
    "chatglm": Family(restate=_chatglm),
    "ernie4_5": Family(_heads(2, 128), tied=True),
    "ernie4_5_moe": Family(_heads(4) | _experts(2, 1), tied=True),
    "hunyuan_v1_moe": Family(_experts(1, 0)),
    "llama4": Family(_heads(8, 128) | _experts(1, 0) | _window(8192, 4), restate=_llama4),
    "gpt_oss": Family(_BIASED | _heads(8, 64) | _window(128, 2)),
    "dbrx": Family(_heads(1)),
    "gpt2 gpt_neo opt": Family(_BIASED, gated=False, tied=True, learned_positions=True),
    "gpt_bigcode": Family(
        _BIASED, gated=False, tied=True, learned_positions=True, restate=_multi_query
    ),
    "bloom": Family(_BIASED, gated=False, tied=True),
    "starcoder2": Family(_BIASED | _heads(2), gated=False, tied=True),
    "gpt_neox persimmon phi": Family(_BIASED, gated=False),
    "gpt_neox_japanese": Family(gated=False, tied=True, restate=_japanese_neox),
    "gptj codegen": Family({"mlp_bias": True}, gated=False),
    "falcon refinedweb refinedwebmodel": Family(gated=False, tied=True, restate=_multi_query),
    "mpt": Family(gated=False, tied=True, learned_positions=True, restate=_mpt),
}
FAMILIES = {name: family for names, family in _FAMILIES.items() for name in names.split()}

# Inside a multimodal config, the library writes only the sizes that differ from these.
NESTED_SIZES = {
    "llama": _sizes(32, 4096, 32, 11008, 32000),
    "mistral": _sizes(32, 4096, 32, 14336, 32000),
    "qwen2": _sizes(32, 4096, 32, 22016, 151936),
    "gemma": _sizes(28, 3072, 16, 24576, 256000),
    "gemma2": _sizes(26, 2304, 8, 9216, 256000),
    "gemma3": _sizes(26, 2304, 8, 9216, 262208),
    "cohere2": _sizes(40, 8192, 64, 22528, 256000),
}


def family_name(config: Mapping[str, Any]) -> str:
    """The family of a model_type, which for a multimodal model is that of its text model.

    >>> [family_name({"model_type": name}) for name in ("qwen3_vl_moe_text", "RefinedWeb")]
    ['qwen3_moe', 'refinedweb']
    """
    if "model_type" not in config and "dim" in config:
        return MISTRAL_PARAMS
    if config.get("architectures") == ["LongcatFlashForCausalLM"]:  # some have no model_type
        return "longcat_flash"
    name = str(config.get("model_type", "")).lower().removesuffix("_text")
    return name.replace("_vl", "").replace("glm4v", "glm4").replace("phi3_v", "phi3")
