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

_FAMILIES = {
    "llama baichuan exaone granite internlm internlm2 yi": Family(_NO_WINDOW),
    "olmo olmo2 olmoe stablelm stablelm_epoch deepseek dots1": Family(_NO_WINDOW),
    "granitemoe granitemoeshared hunyuan_v1_dense phi3 phi4mm phi4_multimodal": Family(),
    "granitemoehybrid": Family(restate=_granite4),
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


def family_name(model_type: str) -> str:
    """The family of a model_type, which for a multimodal model is that of its text model.

    >>> family_name("qwen3_vl_moe_text"), family_name("glm4v_moe_text"), family_name("RefinedWeb")
    ('qwen3_moe', 'glm4_moe', 'refinedweb')
    """
    name = model_type.lower().removesuffix("_text")
    return name.replace("_vl", "").replace("glm4v", "glm4").replace("phi3_v", "phi3")
