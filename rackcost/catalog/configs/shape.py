"""A decoder's dimensions, from the keys of its config.json."""

from rackcost.catalog.configs.attention import with_attention
from rackcost.catalog.configs.families import Family
from rackcost.catalog.configs.keys import Keys
from rackcost.catalog.configs.layer_kinds import Layer, layer_kinds
from rackcost.catalog.records import Model
from rackcost.catalog.shape_options import PLAIN_MLP_RATIO


def read_shape(keys: Keys, family: Family) -> Model:
    """Everything that the formulas need. The family's own keys must be restated already."""
    layers, hidden = keys.layers(), keys.size("hidden_size")
    gated = keys.switch("gated_mlp", family.gated)
    usual_ffn = keys.count("moe_intermediate_size") or None if gated else PLAIN_MLP_RATIO * hidden
    model = Model(
        layers=layers,
        hidden=hidden,
        heads=keys.size("num_attention_heads"),
        ffn=keys.size("intermediate_size", usual_ffn),
        gated=gated,
        vocab=keys.size("vocab_size"),
        tied=keys.switch("tie_word_embeddings", family.tied),
    )
    kinds = layer_kinds(keys, layers)
    model = _with_mlps(with_attention(model, keys, kinds), keys, kinds)
    positions = keys.count("max_position_embeddings") if family.learned_positions else 0
    model = model._replace(extra_params=positions * hidden + _biases(model, keys))
    return _with_streams(_with_layer_embeddings(model, keys), keys)


def _with_mlps(model: Model, keys: Keys, kinds: list[Layer]) -> Model:
    """Where some layers are an MLP alone, the others have none."""
    experts = keys.count("num_experts") if keys.switch("is_moe", True) else 0
    moe_layers = _moe_layers(keys, len(kinds)) if experts else 0
    if alone := kinds.count(Layer.MLP) + kinds.count(Layer.MOE):
        model = model._replace(no_attention_layers=alone, no_mlp_layers=len(kinds) - alone)
        moe_layers = kinds.count(Layer.MOE)
    elif keys.switch("mamba_beside_attention"):
        model = model._replace(no_mlp_layers=model.mamba_layers)
    model = model._replace(dense_layers=model.layers - model.no_mlp_layers - moe_layers)
    if keys.switch("use_double_wide_mlp"):  # in the layers that share a cache; this is the mean
        doubled = model.shared_kv_layers + model.shared_kv_sliding_layers
        model = model._replace(ffn=round(model.ffn * (1 + doubled / model.layers)))
    return _with_experts(model, keys) if moe_layers else model


def _with_experts(model: Model, keys: Keys) -> Model:
    width = keys.size("moe_intermediate_size", int(model.ffn))
    shared_width = keys.count("shared_expert_intermediate_size")
    shared = keys.count("n_shared_experts", int(shared_width > 0)) * (shared_width or width)
    groups, top_groups = keys.count("n_group"), keys.count("topk_group")
    limited = 0 < top_groups < groups and keys.get("topk_method") != "greedy"
    keys.choice("zero_expert_type", (None, "identity"))
    return model._replace(
        ffn=keys.size("dense_intermediate_size", int(model.ffn)),
        experts=keys.size("num_experts"),
        top_k=keys.size("num_experts_per_tok"),
        expert_ffn=width,
        shared_experts=shared / width,
        expert_groups=groups * limited,
        top_groups=top_groups * limited,
        expert_hidden=keys.count("moe_latent_size"),
        zero_experts=keys.count("zero_expert_num"),
    )


def _moe_layers(keys: Keys, layers: int) -> int:
    """A list in the file decides; otherwise each rule that the file has strikes layers out."""
    keys.skip("moe_layers", "moe_layer_freq", "moe_layer_end_index")
    if keys.get("mlp_layer_types") or keys.get("moe_layers"):
        keys.skip("moe_layer_offset")
    keys.skip("decoder_sparse_step", "mlp_only_layers", "first_k_dense_replace")
    if kinds := keys.items("mlp_layer_types", layers):
        if any(kind not in ("dense", "sparse", "moe", "hash_moe") for kind in kinds):
            raise keys.wrong("mlp_layer_types", "only dense and sparse layers")
        return layers - kinds.count("dense")
    if isinstance(text := keys.get("moe_layers"), str):
        return len({*map(str.strip, text.split(","))} & {*map(str, range(layers))})
    if listed := keys.items("moe_layers"):
        return sum(layer in listed for layer in range(layers))
    if isinstance(keys.get("moe_layer_freq"), list):
        return sum(map(bool, keys.items("moe_layer_freq", layers)))
    last = keys.get("moe_layer_end_index")
    end = layers if last in (None, -1) else min(layers, keys.count("moe_layer_end_index") + 1)
    every, step = keys.size("moe_layer_freq", 1), keys.size("decoder_sparse_step", 1)
    dense = keys.items("mlp_only_layers")
    return sum(
        layer % every == 0 and (layer + 1) % step == 0 and layer not in dense
        for layer in range(keys.count("first_k_dense_replace"), end)
    )


def _biases(model: Model, keys: Keys) -> float:
    """Extra weights count as active, so those of the experts that a token skips are left out."""
    on_output = keys.switch("attention_bias")
    on_qkv = keys.switch("qkv_bias") or on_output
    attention = on_qkv * (model.heads + 2 * model.kv_heads) * model.head_dim
    mlps = model.dense_layers * ((1 + model.gated) * model.ffn + model.hidden)
    expert = (1 + model.gated) * model.expert_ffn + model.hidden
    mlps += (model.layers - model.dense_layers - model.no_mlp_layers) * model.top_k * expert
    return model.layers * (attention + on_output * model.hidden) + keys.switch("mlp_bias") * mlps


def _with_layer_embeddings(model: Model, keys: Keys) -> Model:
    """Gemma 4 looks a token up once for each layer, and has three small matrices to mix it in."""
    width = model.layers * keys.count("hidden_size_per_layer_input")
    return model._replace(
        table_params=width * keys.size("vocab_size_per_layer_input", int(model.vocab)),
        extra_params=model.extra_params + 3 * model.hidden * width,
    )


def _with_streams(model: Model, keys: Keys) -> Model:
    """Hyper-connections (Xie et al., arXiv 2512.24880): each block weighs n streams of h values
    in, out and into each other, with n h x n (n + 2) weights."""
    streams = keys.count("hc_mult")
    mixing = 2 * model.layers * streams * model.hidden * streams * (streams + 2)
    return model._replace(residual_streams=streams, extra_params=model.extra_params + mixing)
