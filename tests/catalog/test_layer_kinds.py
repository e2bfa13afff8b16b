"""Configs with each kind of layer. Weights are as transformers 5.27 builds them on the meta device;
caches and states are arithmetic on the same layers."""

import pytest

SIZES = {"num_hidden_layers": 12, "hidden_size": 1024, "num_attention_heads": 16}
SIZES |= {"intermediate_size": 3000, "vocab_size": 9000}
GQA = {"num_key_value_heads": 4, "head_dim": 96}
MLA = {"kv_lora_rank": 256, "q_lora_rank": 384, "qk_rope_head_dim": 32, "num_key_value_heads": 16}
MLA |= {"qk_nope_head_dim": 64, "v_head_dim": 96}
MOE = {"n_routed_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 512}
EXPERTS = {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 512}
INDEXER = {"index_topk": 256, "index_n_heads": 8, "index_head_dim": 64}
DELTA = {"linear_num_key_heads": 4, "linear_key_head_dim": 64, "linear_conv_kernel_dim": 3}
DELTA |= {"linear_num_value_heads": 12, "linear_value_head_dim": 128}
MAMBA = {"mamba_n_heads": 32, "mamba_d_head": 64, "mamba_d_state": 96, "mamba_n_groups": 2}
KDA = {"head_dim": 128, "num_heads": 8, "short_conv_kernel_size": 4}
KDA |= {"full_attn_layers": [4, 8, 12], "kda_layers": [1, 2, 3, 5, 6, 7, 9, 10, 11]}
EVERY_THIRD = ["sliding_attention", "sliding_attention", "full_attention"] * 4
GEMMA = GQA | {"global_head_dim": 192, "layer_types": EVERY_THIRD, "sliding_window": 256}

GQA_BYTES, MLA_BYTES = 2 * 2 * 4 * 96, 2 * (256 + 32)
DELTA_STATE = 4 * 12 * 128 * 64 + 2 * 2 * (2 * 4 * 64 + 12 * 128)
MAMBA_STATE = 4 * 32 * 64 * 96 + 2 * 3 * (32 * 64 + 2 * 2 * 96)

# model_type: its keys, the bytes that a token adds, and the bytes of state
CONFIGS = {
    "qwen3_next": (
        GQA
        | DELTA
        | EXPERTS
        | {"full_attention_interval": 3}
        | {"shared_expert_intermediate_size": 256},
        4 * GQA_BYTES,
        8 * DELTA_STATE,
    ),
    "qwen3_5_text": (GQA | DELTA, 3 * GQA_BYTES, 9 * DELTA_STATE),
    "kimi_linear": (
        MLA | EXPERTS | {"linear_attn_config": KDA},
        3 * MLA_BYTES,
        9 * (4 * 8 * 128 * 128 + 2 * 3 * 3 * 8 * 128),
    ),
    "bailing_hybrid": (
        MLA
        | EXPERTS
        | {"layer_group_size": 4, "short_conv_kernel_size": 4, "head_dim": 48}
        | {"num_shared_experts": 1, "first_k_dense_replace": 2},
        3 * MLA_BYTES,
        9 * (4 * 16 * 48 * 48 + 2 * 3 * 3 * 16 * 48),
    ),
    "minimax": (
        GQA
        | {"num_local_experts": 4, "num_experts_per_tok": 2}
        | {"layer_types": ["linear_attention", "full_attention"] * 6},
        6 * GQA_BYTES,
        6 * 4 * 16 * 96 * 96,
    ),
    "nemotron_h": (
        GQA
        | MOE
        | {"hybrid_override_pattern": "M-ME*EM-MME*", "moe_latent_size": 256}
        | {"mamba_num_heads": 32, "mamba_head_dim": 64, "ssm_state_size": 96, "n_groups": 2}
        | {"moe_shared_expert_intermediate_size": 700},
        2 * GQA_BYTES,
        5 * MAMBA_STATE,
    ),
    "granitemoehybrid": (
        MAMBA
        | {"layer_types": ["mamba"] * 10 + ["attention"] * 2, "num_key_value_heads": 4}
        | {"num_local_experts": 0, "shared_intermediate_size": 2000},
        2 * 2 * 2 * 4 * 64,
        10 * MAMBA_STATE,
    ),
    "bamba": (MAMBA | {"attn_layer_indices": [0, 7]}, 2 * 2 * 2 * 8 * 64, 10 * MAMBA_STATE),
    "falcon_h1": (GQA | MAMBA | {"mamba_d_ssm": 2048}, 12 * GQA_BYTES, 12 * MAMBA_STATE),
    "deepseek_v32": (MLA | MOE | INDEXER, 12 * (MLA_BYTES + 2 * 64), 0),
    "glm_moe_dsa": (MLA | MOE | INDEXER | {"index_topk_freq": 4}, 12 * MLA_BYTES + 4 * 2 * 64, 0),
    "deepseek_v4": (
        MOE
        | INDEXER
        | {"compress_ratios": [0, 0, *[4, 128] * 5, 0], "head_dim": 256}
        | {"q_lora_rank": 384, "o_lora_rank": 128, "o_groups": 4, "intermediate_size": 512},
        5 * 2 * ((256 + 64) // 4 + 256 // 128),
        0,
    ),
    "minimax_m3_vl_text": (
        GQA
        | {"num_local_experts": 8, "num_experts_per_tok": 2, "dense_intermediate_size": 5000}
        | {"shared_intermediate_size": 900, "moe_layer_freq": [0, 0] + [1] * 10}
        | {
            "sparse_attention_config": {
                "sparse_index_dim": 64,
                "sparse_num_index_heads": 4,
                "sparse_topk_blocks": 8,
                "sparse_block_size": 32,
                "sparse_attention_freq": [0] * 3 + [1] * 9,
            }
        },
        12 * GQA_BYTES + 9 * 2 * 64,
        0,
    ),
    "gemma4_text": (
        GEMMA
        | {"num_kv_shared_layers": 6, "use_double_wide_mlp": True}
        | {"hidden_size_per_layer_input": 64, "vocab_size_per_layer_input": 9000},
        2 * 2 * 2 * 4 * 192,
        0,
    ),
    "gemma4_unified_text": (
        GEMMA | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
        4 * 2 * 2 * 192,
        0,
    ),
    "mimo_v2_flash": (
        GQA
        | MOE
        | {"v_head_dim": 64, "layer_types": EVERY_THIRD, "sliding_window": 128}
        | {"mlp_layer_types": ["dense"] + ["sparse"] * 11},
        4 * 2 * 4 * (96 + 64),
        0,
    ),
    "longcat_flash": (
        MLA
        | {"num_layers": 6, "ffn_hidden_size": 3000, "expert_ffn_hidden_size": 512}
        | {"n_routed_experts": 16, "zero_expert_num": 8, "moe_topk": 6},
        12 * MLA_BYTES,
        0,
    ),
}
PARAMS = {
    "qwen3_next": 394_304_448,
    "qwen3_5_text": 193_029_016,
    "kimi_linear": 375_161_928,
    "bailing_hybrid": 357_715_136,
    "minimax": 531_662_848,
    "nemotron_h": 90_762_080,
    "granitemoehybrid": 164_745_920,
    "bamba": 202_658_496,
    "falcon_h1": 256_991_872,
    "deepseek_v32": 332_228_608,
    "glm_moe_dsa": 330_064_896,
    "deepseek_v4": 391_602_829,
    "minimax_m3_vl_text": 864_326_016,
    "gemma4_text": 241_063_232,
    "gemma4_unified_text": 177_270_784,
    "mimo_v2_flash": 349_242_496,
    "longcat_flash": 322_273_792,
}


def config_of(model_type, **changes):
    return {"model_type": model_type} | SIZES | CONFIGS[model_type][0] | changes


@pytest.mark.parametrize("model_type", CONFIGS)
def test_weights_cache_and_state(shown, model_type):
    row, (_, growing, state) = shown(config_of(model_type)), CONFIGS[model_type]
    assert int(row["params"]) == pytest.approx(PARAMS[model_type], rel=1e-3)
    assert int(row["growing_kv_bytes_per_token"]) == growing
    assert int(row["state_bytes_per_sequence"]) == state
    assert "not read" not in row["notes"].lower()


def test_zero_compute_experts_take_their_share_of_the_picks(shown):
    row = shown(config_of("longcat_flash"))  # 6 picks among 16 + 8 are 4 real ones
    assert int(row["params"]) - int(row["active_params"]) == 6 * (16 - 4) * 3 * 1024 * 512


def test_ling_without_a_convolution_has_lightning_attention(shown):
    config = config_of("bailing_hybrid")
    del config["short_conv_kernel_size"]
    row = shown(config)
    assert row["layer_kinds"] == "3 full MLA and 9 lightning"
    assert int(row["state_bytes_per_sequence"]) == 9 * 4 * 16 * 48 * 48


def test_gates_and_heads_of_sliding_layers(shown):
    plain = {"model_type": "llama", "layer_types": EVERY_THIRD, "sliding_window": 64} | SIZES | GQA

    def added(**keys):
        return int(shown(plain | keys)["params"]) - int(shown(plain)["params"])

    assert added(use_head_wise_attn_gate=True) == 12 * 1024 * 16
    assert added(attn_output_gate=True) == 12 * 1024 * 16 * 96
    assert added(attention_other_setting={"num_attention_heads": 24}) == 8 * 2 * 1024 * 8 * 96
    assert added(swa_v_head_dim=64) == -8 * 1024 * (16 + 4) * 32
    own = {f"{at:02}": {"num_key_value_heads": 2} for at in (2, 5, 8, 11)}
    assert added(per_layer_config=own) == -4 * 2 * 1024 * 2 * 96


def test_mistrals_own_format_in_a_folder(cli, shown, write, tmp_path):
    same = shown({"model_type": "deepseek_v3"} | SIZES | MLA | MOE)
    (tmp_path / "config.json").unlink()
    experts = {"num_experts": 16, "num_experts_per_tok": 4, "expert_hidden_dim": 512}
    experts |= {"num_shared_experts": 1, "first_k_dense_replace": 3, "route_every_n": 1}
    sizes = {"dim": 1024, "n_layers": 12, "n_heads": 16, "hidden_dim": 3000, "vocab_size": 9000}
    write(sizes | MLA | {"moe": experts}, "params.json")
    assert cli(f"show models {tmp_path} --csv").rows[0]["params"] == same["params"]


@pytest.mark.parametrize(
    ("model_type", "keys", "named"),
    [
        ("qwen3_next", {"num_memory_layers": 2}, "'num_memory_layers'"),
        ("qwen3_next", {"kv_compression_ratio": 0.5}, "'kv_compression_ratio'"),
        ("deepseek_v32", {"share_experts_across_layers": True}, "'share_experts_across_layers'"),
        ("kimi_linear", {"linear_attn_config": KDA | {"num_v_heads": 16}}, "num_v_heads"),
        ("kimi_linear", {"linear_attn_config": KDA | {"kda_layers": [1, 2]}}, "kda_layers"),
        ("longcat_flash", {"ngram_vocab_size_ratio": 78}, "'ngram_vocab_size_ratio'"),
        ("longcat_flash", {"zero_expert_type": "constant"}, "zero_expert_type"),
        ("deepseek_v4", {"compress_ratios": [8] * 12}, "compress_ratios has unusual layers, '8'"),
        ("nemotron_h", {"hybrid_override_pattern": "MX" * 6}, "unusual layers, 'X'"),
        ("gemma4_text", {"per_layer_config": {"2": {"head_dim": 64}}}, "per_layer_config"),
        ("glm_moe_dsa", {"indexer_types": ["half"] * 12}, "indexer_types"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(refused, write, model_type, keys, named):
    assert named in refused(f"show models {write(config_of(model_type, **keys))}")


def test_published_keys_that_size_nothing_are_passed_over(shown):
    keys = {"top_k": 50, "num_nextn_predict_layers": 1, "attention_dropout": 0.1, "ep_size": 1}
    keys |= {"moe_router_enable_expert_bias": True, "_sliding_window_pattern": 6, "qk_head_dim": 96}
    keys |= {"query_pre_attn_scalar": 256, "moe_normalize_expert_weights": 1, "moe_gate": "topk"}
    assert shown(config_of("deepseek_v32", **keys)) == shown(config_of("deepseek_v32"))


def _groups(bits, kind):
    return {"config_groups": {"group_0": {"weights": {"num_bits": bits, "type": kind}}}}


@pytest.mark.parametrize(
    ("section", "precision", "attention"),
    [
        ({"quant_method": "fp8", "ignored_layers": ["layers.0.self_attn.o_proj"]}, "fp8", ""),
        ({"quant_method": "fp8", "expert_dtype": "fp4"}, "fp4", "fp8"),
        ({"quant_method": "mxfp4", "modules_to_not_convert": ["*.self_attn"]}, "fp4", "bf16"),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "fp4", ""),
        ({"quant_algo": "MIXED", "quantized_layers": {"a": {"quant_algo": "FP8"}}}, "fp8", ""),
        (_groups(4, "float") | {"ignore": ["re:.*self_attn.*"]}, "fp4", "bf16"),
        (_groups(4, "int"), "int4", ""),
        (_groups(8, "int"), "fp8", ""),
        ({"quant_method": "awq", "bits": 4}, "int4", ""),
        ({"load_in_4bit": True, "bnb_4bit_quant_type": "fp4"}, "int4", ""),
        ({"global_quant_config": {"weight": {"dtype": "fp8_e4m3"}}}, "fp8", ""),
        ({"quant_method": "gptq", "bits": 3}, "", ""),
    ],
)
def test_the_format_of_quantised_weights(shown, section, precision, attention):
    row = shown({"text_config": config_of("qwen3_5_text"), "quantization_config": section})
    assert (row["stored_precision"], row["stored_attention_precision"]) == (precision, attention)
    assert ("give serve --precision" in row["notes"]) == (not precision)


def test_the_format_may_stand_in_a_file_beside_the_config(shown, write):
    write({"quantization": {"quant_algo": "FP8"}}, "hf_quant_config.json")
    assert shown(config_of("nemotron_h"))["stored_precision"] == "fp8"


def test_serve_defaults_to_the_format_of_the_checkpoint(cli, write):
    llama = {"model_type": "llama", "hidden_size": 8192, "num_hidden_layers": 80}
    llama |= {"num_attention_heads": 64, "num_key_value_heads": 8, "intermediate_size": 28672}
    path = write(llama | {"vocab_size": 128256, "quantization_config": {"quant_method": "fp8"}})
    line = "serve --system dgx-h100 --tp 4 --batch 8 --placement packed --csv --model"
    own, other = cli(f"{line} {path},llama3-70b").rows
    assert (own["precision"], other["precision"]) == ("fp8", "bf16")
    assert own["memory_gib"] == cli(f"{line} llama3-70b --precision fp8").rows[0]["memory_gib"]
    assert other["memory_gib"] == cli(f"{line} {path} --precision bf16").rows[0]["memory_gib"]
