"""The sizes of a model's attention, or of what stands in for it, from its config.json."""

import re
from typing import NamedTuple

from rackcost.catalog.configs.keys import Keys
from rackcost.catalog.configs.layer_kinds import Layer
from rackcost.catalog.records import Model
from rackcost.errors import InputError, listing, quote

_USUAL_KERNEL = 4
_USUAL_COMPRESSION = {"compressed_sparse_attention": 4, "heavily_compressed_attention": 128}
_LAYER_KEYS = ("num_attention_heads", "num_key_value_heads", "head_dim")


class _Heads(NamedTuple):
    heads: int
    kv_heads: int
    key_dim: int
    value_dim: int


def with_attention(model: Model, keys: Keys, kinds: list[Layer]) -> Model:
    """``kinds`` has an entry for each layer."""
    if sliding := kinds.count(Layer.SLIDING):
        model = model._replace(sliding_layers=sliding, sliding_window=keys.count("sliding_window"))
    if keys.count("o_lora_rank") or Layer.COMPRESSED in kinds:
        model = _compressed(model, keys, kinds)
    elif keys.count("kv_lora_rank"):
        model = _latent(model, keys)
    else:
        model = _grouped(model, keys, kinds)
    model = model._replace(gate_dim=_gate_dim(keys, model.value_dim or model.head_dim))
    if Layer.SPARSE in kinds:
        model = _with_indexer(model, keys, kinds)
    if Layer.RECURRENT in kinds:
        model = _with_state(model, keys, kinds.count(Layer.RECURRENT))
    return model


def _grouped(model: Model, keys: Keys, kinds: list[Layer]) -> Model:
    heads = int(model.heads)
    key_dim = keys.size("head_dim", int(model.hidden) // heads)
    usual = _Heads(
        heads, keys.size("num_key_value_heads", heads), key_dim, keys.count("v_head_dim")
    )
    full = _overridden(_with_prefix(usual, keys, "global_"), keys, kinds, Layer.FULL)
    sliding = _overridden(_with_prefix(usual, keys, "swa_"), keys, kinds, Layer.SLIDING)
    value_dim = full.value_dim if full.value_dim != full.key_dim else 0
    head_dim, sliding_dim = (
        (heads.key_dim + (heads.value_dim or heads.key_dim)) / 2 for heads in (full, sliding)
    )
    shared = kinds[max(len(kinds) - keys.count("num_kv_shared_layers"), 0) :]
    slides = Layer.SLIDING in kinds
    return model._replace(
        heads=full.heads,
        kv_heads=full.kv_heads,
        head_dim=head_dim,
        value_dim=value_dim,
        keys_are_values=keys.switch("attention_k_eq_v"),
        sliding_heads=sliding.heads * (slides and sliding.heads != full.heads),
        sliding_kv_heads=sliding.kv_heads * (slides and sliding.kv_heads != full.kv_heads),
        sliding_head_dim=sliding_dim * (slides and sliding_dim != head_dim),
        shared_kv_layers=shared.count(Layer.FULL),
        shared_kv_sliding_layers=shared.count(Layer.SLIDING),
    )


def _with_prefix(usual: _Heads, keys: Keys, prefix: str) -> _Heads:
    names = (*_LAYER_KEYS, "v_head_dim")
    return _Heads(
        *(keys.size(prefix + name, size) for name, size in zip(names, usual, strict=True))
    )


def _overridden(usual: _Heads, keys: Keys, kinds: list[Layer], kind: Layer) -> _Heads:
    """With what per_layer_config says, which must be the same for all layers of a kind."""
    listed = {str(at).lstrip("0"): own for at, own in keys.section("per_layer_config").items()}
    each = [listed.get(str(at or "")) or {} for at in range(len(kinds)) if kinds[at] is kind]
    if not any(each):
        return usual
    if not all(
        isinstance(own, dict) and own == each[0] and {*own} <= {*_LAYER_KEYS} for own in each
    ):
        raise InputError(
            "per_layer_config makes its layers differ in shape, which the formulas cover only "
            "between the heads of full and sliding layers: describe an average layer with --data"
        )
    return _with_prefix(usual, Keys(each[0], {}), "")


def _latent(model: Model, keys: Keys) -> Model:
    keys.skip("num_key_value_heads", "head_dim", "qk_head_dim")  # they size nothing under MLA
    key_dim = keys.size("qk_nope_head_dim")
    value_dim = keys.size("v_head_dim", key_dim)
    return model._replace(
        kv_heads=model.heads,
        head_dim=(key_dim + value_dim) / 2,
        value_dim=value_dim * (value_dim != key_dim),
        q_lora_rank=keys.count("q_lora_rank"),
        kv_lora_rank=keys.count("kv_lora_rank"),
        rope_head_dim=keys.count("qk_rope_head_dim"),
    )


def _compressed(model: Model, keys: Keys, kinds: list[Layer]) -> Model:
    """DeepSeek-V4. Its rope part lies within head_dim."""
    keys.skip("qk_rope_head_dim")
    if keys.size("num_key_value_heads", 1) != 1:
        raise keys.wrong("num_key_value_heads", "1, as compressed attention has")
    rates = Keys(keys.section("compress_rates"), _USUAL_COMPRESSION)
    sparse, heavy = map(rates.size, _USUAL_COMPRESSION)
    return model._replace(
        kv_heads=1,
        head_dim=keys.size("head_dim"),
        q_lora_rank=keys.count("q_lora_rank"),
        o_lora_rank=keys.size("o_lora_rank"),
        o_groups=keys.size("o_groups"),
        sliding_window=keys.size("sliding_window"),
        sparse_compression=keys.size("compress_rate_csa", sparse),
        compressed_layers=kinds.count(Layer.COMPRESSED),
        compression=keys.size("compress_rate_hca", heavy),
    )


def _gate_dim(keys: Keys, value_dim: float) -> float:
    sizes = {None: 0, "head_wise": 1, "element_wise": value_dim}
    granularity = keys.choice("gated_attention_proj_granularity_type", sizes)
    by_head, by_value = keys.switch("use_head_wise_attn_gate"), keys.switch("attn_output_gate")
    return sizes[granularity] or (1 if by_head else by_value * value_dim)


def _with_indexer(model: Model, keys: Keys, kinds: list[Layer]) -> Model:
    blocks = keys.count("index_topk_blocks")
    if not (blocks or keys.count("index_topk")):
        own = listing(quote(key) for key in keys.unread() if re.search("index|sparse", key))
        raise InputError(
            "it has sparse attention of a kind that the formulas do not cover "
            f"({own or 'no sizes'}): they know those with index_topk or sparse_topk_blocks"
        )
    owners = _indexer_owners(keys, len(kinds))
    no_values = keys.items("sparse_disable_index_value", len(kinds)) or [1] * len(kinds)
    sparse = [at for at, kind in enumerate(kinds) if kind is Layer.SPARSE]
    if not all(no_values[at] for at in sparse):
        raise keys.wrong("sparse_disable_index_value", "1 for each sparse layer, as in MiniMax M3")
    return model._replace(
        sparse_layers=len(sparse),
        sparse_top_k=blocks * keys.size("index_block_size") if blocks else keys.size("index_topk"),
        index_layers=sum(owners[at] for at in sparse),
        index_heads=keys.size("index_n_heads"),
        index_head_dim=keys.size("index_head_dim"),
    )


def _indexer_owners(keys: Keys, layers: int) -> list[bool]:
    """Whether each layer has an indexer, or reuses an earlier one's choice."""
    every, offset = keys.count("index_topk_freq") or 1, keys.count("index_skip_topk_offset", 2)
    listed = keys.items("indexer_types", layers, letters=True)
    if any(entry not in ("full", "shared", "F", "S") for entry in listed):
        raise keys.wrong("indexer_types", "only full and shared layers")
    periodic = [max(at - offset + 1, 0) % every == 0 for at in range(layers)]
    return [entry in ("full", "F") for entry in listed] or periodic


def _with_state(model: Model, keys: Keys, layers: int) -> Model:
    """The keys that size the recurrent layers also tell their kind."""
    if heads := keys.count("mamba_num_heads"):
        return _mamba(model._replace(mamba_layers=layers, state_heads=heads), keys)
    if heads := keys.count("linear_num_value_heads"):
        return model._replace(
            delta_layers=layers,
            state_heads=heads,
            state_head_dim=keys.size("linear_value_head_dim"),
            state_key_heads=keys.size("linear_num_key_heads"),
            state_key_dim=keys.size("linear_key_head_dim"),
            conv_kernel=keys.count("linear_conv_kernel_dim", _USUAL_KERNEL),
        )
    heads = keys.size("linear_num_heads", int(model.heads))
    head_dim = keys.size("linear_head_dim", int(model.head_dim))
    key_heads = keys.count("num_kv_heads_for_linear_attn")
    model = model._replace(state_heads=heads, state_head_dim=head_dim, state_key_heads=key_heads)
    if keys.switch("lightning_attention"):
        return model._replace(lightning_layers=layers)
    if not (keys.spellings("linear_head_dim") and keys.spellings("linear_conv_kernel_dim")):
        raise InputError(
            "it has Mamba or linear-attention layers of a kind that the formulas do not cover: "
            "they know those with mamba_num_heads, linear_num_value_heads or linear_attn_config"
        )
    output_gate, both = keys.switch("use_full_rank_gate"), keys.switch("no_kda_lora")
    return model._replace(
        kda_layers=layers,
        conv_kernel=keys.count("linear_conv_kernel_dim"),
        kda_full_gates=2 if both else output_gate,
    )


def _mamba(model: Model, keys: Keys) -> Model:
    width = keys.size("mamba_d_ssm", keys.size("mamba_expand", 2) * int(model.hidden))
    head_dim = width // int(model.state_heads)
    if keys.get("mamba_head_dim") != "auto":
        head_dim = keys.size("mamba_head_dim", head_dim)
    return model._replace(
        state_head_dim=head_dim,
        state_key_heads=keys.size("mamba_n_groups"),
        state_key_dim=keys.size("mamba_d_state"),
        conv_kernel=keys.count("mamba_d_conv", _USUAL_KERNEL),
    )
