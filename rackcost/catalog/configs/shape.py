"""A decoder's dimensions, from the keys of its config.json."""

from rackcost.catalog.configs.families import Family
from rackcost.catalog.configs.keys import Keys
from rackcost.catalog.configs.limits import WINDOWED
from rackcost.catalog.records import Model
from rackcost.catalog.shape_options import PLAIN_MLP_RATIO, ShapeFlags

_MOST_LAYERS = ShapeFlags.layers.high


def read_shape(keys: Keys, family: Family) -> Model:
    """Everything that the formulas need. The family's own keys must be restated already."""
    layers, hidden = keys.size("num_hidden_layers"), keys.size("hidden_size")
    if layers > _MOST_LAYERS:
        raise keys.wrong("num_hidden_layers", f"at most {_MOST_LAYERS}")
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
        dense_layers=layers,
    )
    model = _with_window(_with_experts(_with_attention(model, keys), keys), keys)
    positions = keys.count("max_position_embeddings") if family.learned_positions else 0
    extra = model.extra_params + positions * hidden + _biases(model, keys)
    return model._replace(extra_params=extra)


def _with_attention(model: Model, keys: Keys) -> Model:
    """Where keys and values differ in size, their mean keeps the FLOPs and the cache exact."""
    heads = int(model.heads)
    if not (kv_rank := keys.count("kv_lora_rank")):
        key_dim = keys.size("head_dim", int(model.hidden) // heads)
        return model._replace(
            kv_heads=keys.size("num_key_value_heads", heads),
            head_dim=(key_dim + keys.size("v_head_dim", key_dim)) / 2,
        )
    key_dim, q_rank = keys.size("qk_nope_head_dim"), keys.count("q_lora_rank")
    value_dim = keys.size("v_head_dim", key_dim)
    # The mean moves this many weights from the output projection to that of the queries.
    moved = heads * (value_dim - key_dim) / 2 * (model.hidden - (q_rank or model.hidden))
    return model._replace(
        kv_heads=heads,
        head_dim=(key_dim + value_dim) / 2,
        q_lora_rank=q_rank,
        kv_lora_rank=kv_rank,
        rope_head_dim=keys.count("qk_rope_head_dim"),
        extra_params=model.layers * moved,
    )


def _with_experts(model: Model, keys: Keys) -> Model:
    experts = keys.count("num_experts") if keys.switch("is_moe", True) else 0
    moe_layers = _moe_layers(keys, int(model.layers)) if experts else 0
    if not moe_layers:
        return model
    width = keys.size("moe_intermediate_size", int(model.ffn))
    shared_width = keys.count("shared_expert_intermediate_size")
    shared = keys.count("n_shared_experts", int(shared_width > 0)) * (shared_width or width)
    groups, top_groups = keys.count("n_group"), keys.count("topk_group")
    limited = 0 < top_groups < groups and keys.get("topk_method") != "greedy"
    return model._replace(
        experts=experts,
        top_k=keys.size("num_experts_per_tok"),
        expert_ffn=width,
        shared_experts=shared / width,
        dense_layers=model.layers - moe_layers,
        expert_groups=groups * limited,
        top_groups=top_groups * limited,
    )


def _moe_layers(keys: Keys, layers: int) -> int:
    """A list in the file decides; otherwise each rule that the file has strikes layers out."""
    if kinds := keys.items("mlp_layer_types", layers):
        if any(kind not in ("dense", "sparse", "moe") for kind in kinds):
            raise keys.wrong("mlp_layer_types", "only dense and sparse layers")
        return layers - kinds.count("dense")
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


def _with_window(model: Model, keys: Keys) -> Model:
    layers = int(model.layers)
    window = 0 if keys.get("sliding_window") == -1 else keys.count("sliding_window")
    pattern = keys.get("sliding_window_pattern")
    if kinds := keys.items("layer_types", layers):
        sliding = sum(kind in WINDOWED for kind in kinds)
    elif not (window and keys.switch("use_sliding_window", True)):
        sliding = 0
    elif isinstance(pattern, str) and pattern:  # such as LLLG, for local and global
        sliding = (pattern * layers)[:layers].count("L")
    elif full_every := keys.count("sliding_window_pattern"):
        sliding = layers - layers // full_every
    else:
        sliding = max(0, layers - keys.count("max_window_layers"))
    if not (window and sliding):
        return model
    return model._replace(sliding_window=window, sliding_layers=sliding)


def _biases(model: Model, keys: Keys) -> float:
    """Extra weights count as active, so those of the experts that a token skips are left out."""
    on_output = keys.switch("attention_bias")
    on_qkv = on_output or keys.switch("qkv_bias")
    attention = on_qkv * (model.heads + 2 * model.kv_heads) * model.head_dim
    mlps = model.dense_layers * ((1 + model.gated) * model.ffn + model.hidden)
    expert = (1 + model.gated) * model.expert_ffn + model.hidden
    mlps += (model.layers - model.dense_layers) * model.top_k * expert
    return model.layers * (attention + on_output * model.hidden) + keys.switch("mlp_bias") * mlps
