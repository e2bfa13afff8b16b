"""config.json files. Expected counts are those of transformers 5.27, built on the meta device."""

import json
import math
import sys
from unittest import mock

import huggingface_hub
import pytest
from huggingface_hub import errors
from hypothesis import given, settings
from hypothesis import strategies as st

from rackcost.catalog.configs.families import FAMILIES
from rackcost.catalog.configs.reader import read_model
from rackcost.errors import InputError

SIZES = {
    "num_hidden_layers": 14,
    "hidden_size": 2560,
    "num_attention_heads": 32,
    "intermediate_size": 6000,
    "vocab_size": 300000,
}
LLAMA = {"model_type": "llama", **SIZES}
MOE = {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 640}
MLA = {"qk_nope_head_dim": 96, "v_head_dim": 96}
WINDOW = {"use_sliding_window": True, "sliding_window": 1024, "max_window_layers": 4}


@pytest.mark.parametrize(
    ("model_type", "keys", "params"),
    [
        ("llama", {}, 2_548_195_840),
        ("mistral", {}, 2_410_570_240),
        ("gemma", {}, 2_293_998_080),
        ("gemma2", {}, 2_073_868_800),
        ("gemma3_text", {}, 2_073_875_968),
        ("qwen2", {}, 2_548_303_360),
        ("qwen3", {}, 2_768_400_384),
        ("phi", {}, 2_333_721_600),
        ("phi3", {}, 2_548_195_840),
        ("olmo2", {}, 2_548_267_520),
        ("cohere", {}, 1_780_160_000),
        ("granite", {}, 2_548_195_840),
        ("gpt_neox", {}, 2_333_493_280),
        ("starcoder2", {}, 1_393_394_080),
        ("glm4", {}, 2_493_281_792),
        ("arcee", {}, 2_333_155_840),
        ("qwen2_moe", MOE, 3_518_563_840),
        ("qwen3_moe", MOE, 2_844_093_120),
        ("glm4_moe", MOE, 2_898_321_920),
        ("mixtral", MOE | {"moe_intermediate_size": None}, 12_087_943_680),
        ("olmoe", MOE | {"moe_intermediate_size": None}, 12_225_640_960),
        ("gpt_oss", MOE | {"moe_intermediate_size": None}, 12_045_409_440),
        ("minimax_m2", MOE | {"moe_intermediate_size": None}, 12_225_640_960),
        ("granitemoe", MOE | {"moe_intermediate_size": None}, 12_225_569_280),
        ("deepseek_v2", MOE | MLA, 3_115_241_984),
        ("deepseek_v3", MOE | MLA, 2_933_871_104),
        ("opt", {"max_position_embeddings": 2048}, 1_570_741_280),
        ("bloom", {"intermediate_size": None}, 1_869_480_960),
        ("mpt", {"intermediate_size": None, "max_seq_len": 2048}, 1_869_079_040),
        ("qwen3_moe", MOE | {"decoder_sparse_step": 2, "mlp_only_layers": [1, 2]}, 2_583_259_840),
        (
            "llama4_text",
            MOE | {"intermediate_size_mlp": 9000, "interleave_moe_layer_step": 3},
            5_727_879_680,
        ),
        (
            "ernie4_5_moe",
            MOE
            | {"moe_layer_start_index": 3, "moe_layer_interval": 2}
            | {"moe_layer_end_index": 10, "moe_num_shared_experts": 0},
            1_750_049_344,
        ),
    ],
)
def test_counts_match_the_library(shown, model_type, keys, params):
    row = shown({"model_type": model_type} | SIZES | keys)
    assert float(row["params"]) == pytest.approx(params, rel=3e-4)
    assert "not known" not in row["notes"]


@pytest.mark.parametrize(
    ("config", "params"),
    [
        (
            {"model_type": "falcon", "hidden_size": 8192, "num_attention_heads": 128}
            | {"num_hidden_layers": 60, "num_kv_heads": 8, "multi_query": True}
            | {"new_decoder_architecture": True, "vocab_size": 65024},
            41_303_293_952,
        ),
        (
            {"model_type": "dbrx", "d_model": 6144, "n_heads": 48, "n_layers": 40}
            | {"vocab_size": 100352, "attn_config": {"kv_n_heads": 8, "model_type": ""}}
            | {"ffn_config": {"ffn_hidden_size": 10752, "moe_num_experts": 16, "moe_top_k": 4}},
            131_596_523_520,
        ),
        (
            {"model_type": "gpt_bigcode", "n_embd": 6144, "n_head": 48, "n_inner": 24576}
            | {"n_layer": 40, "n_positions": 8192, "multi_query": True, "vocab_size": 49152},
            15_517_456_384,
        ),
        (
            {"model_type": "granitemoehybrid", "hidden_size": 2560, "intermediate_size": 1}
            | {"shared_intermediate_size": 8192, "num_attention_heads": 40, "vocab_size": 100352}
            | {"num_key_value_heads": 8, "num_hidden_layers": 40, "num_local_experts": 0}
            | {"layer_types": ["attention"] * 40, "mamba_n_heads": 128}
            | {"tie_word_embeddings": True},
            3_402_836_480,
        ),
        (
            {"model_type": "glm4_moe_lite", "num_hidden_layers": 47, "hidden_size": 2048}
            | {"num_attention_heads": 20, "intermediate_size": 10240, "vocab_size": 154880}
            | {"n_routed_experts": 64, "num_experts_per_tok": 4, "moe_intermediate_size": 1536}
            | {"qk_nope_head_dim": 192, "v_head_dim": 256},
            29_943_390_976,
        ),
    ],
)
def test_families_with_their_own_keys(shown, config, params):
    assert float(shown(config)["params"]) == pytest.approx(params, rel=3e-4)


def test_head_dim_is_the_mean_of_key_and_value_as_in_the_first_release(shown):
    row = shown(LLAMA | {"head_dim": 192, "v_head_dim": 128, "num_key_value_heads": 4})
    assert (float(row["head_dim"]), float(row["value_dim"])) == (160, 128)


def test_the_japanese_neox_states_its_mlp_as_a_multiple(shown):
    config = SIZES | {"model_type": "gpt_neox_japanese", "intermediate_multiple_size": 3}
    assert float(shown(config)["ffn"]) == 3 * 2560


def test_active_weights_leave_out_the_biases_of_idle_experts(shown):
    config = SIZES | {"model_type": "gpt_oss", "num_local_experts": 64, "num_experts_per_tok": 1}
    one, two = (shown(config | {"num_experts_per_tok": top_k}) for top_k in (1, 2))
    expert = 3 * 2560 * 6000 + 2 * 6000 + 2560
    assert int(two["active_params"]) - int(one["active_params"]) == 14 * expert


@pytest.mark.parametrize(
    ("keys", "window", "layers"),
    [
        ({"model_type": "mistral"}, 4096, 14),
        ({"model_type": "mistral", "sliding_window": None}, 0, 0),
        ({"model_type": "qwen2", "sliding_window": 1024}, 0, 0),
        ({"model_type": "qwen2", **WINDOW}, 1024, 10),
        ({"model_type": "qwen3_moe", **MOE, **WINDOW}, 1024, 14),
        ({"model_type": "gemma2"}, 4096, 7),
        ({"model_type": "gemma3_text", "sliding_window": 512}, 512, 12),
        ({"model_type": "exaone4", "sliding_window_pattern": "LLLG"}, 4096, 11),
        ({"model_type": "olmo3", "layer_types": ["full_attention"] * 14}, 0, 0),
    ],
)
def test_sliding_windows(shown, keys, window, layers):
    row = shown(SIZES | keys)
    assert (int(row["sliding_window"]), int(row["sliding_layers"])) == (window, layers)


def test_latent_attention_and_expert_groups(shown):
    config = SIZES | MOE | MLA | {"model_type": "deepseek_v3", "n_group": 8, "topk_group": 4}
    row = shown(config)
    assert int(row["kv_bytes_per_token"]) == 14 * (512 + 64) * 2
    assert (row["expert_groups"], row["top_groups"], row["dense_layers"]) == ("8", "4", "3")
    assert shown(config | {"topk_method": "greedy"})["expert_groups"] == "0"


def test_a_vision_tower_is_dropped_with_a_warning(shown):
    row = shown(
        {"model_type": "llava", "text_config": {"model_type": "llama"}}
        | {"vision_config": {"a": 1}}
    )
    assert int(row["params"]) == 6_738_415_616  # Llama 2 7B, the library's default
    assert "vision tower is left out" in row["notes"]
    assert "defaults fill in num_hidden_layers 32" in row["notes"]


def test_an_unknown_type_says_what_was_assumed(shown):
    row = shown(LLAMA | {"model_type": "novel", "hidden_act": "relu2", "side_rank": 8})
    assert (row["gated"], row["tied"]) == ("0", "1")
    for words in ("'novel' is not known", "plain MLP", "tied embeddings", "Not read: 'side_rank'"):
        assert words in row["notes"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model_type": "jamba"}, "'jamba' is a Mamba"),
        ({"model_type": "new", "hybrid_override_pattern": "M*" * 7, "x": math.inf}, "has Mamba"),
        ({"model_type": "qwen3_next", "full_attention_interval": 4}, "linear-attention"),
        ({"layer_types": ["linear_attention", "full_attention"] * 7}, "linear-attention"),
        ({"model_type": "minimax_text_01"}, "linear-attention"),
        ({"text_config": LLAMA | {"mamba_d_state": 16}}, "'mamba_d_state' may change"),
        ({"model_type": "lfm2", "conv_L_cache": 3}, "'conv_L_cache'"),
        ({"model_type": "t5"}, "encoder-decoder"),
        ({"model_type": "moshi"}, "audio codes"),
        ({"model_type": "git"}, "captions images"),
        ({"model_type": "roberta"}, "encoder-only"),
        ({"model_type": "vit", "architectures": ["ViTModel"]}, "not a model that generates"),
        ({"layer_types": ["indexed_attention"] * 14, "indexer_budget": 64}, "'indexer_budget'"),
        ({"cross_attention_layers": [3]}, "cross-attention"),
        ({"block_configs": [{}]}, "layers differ in shape"),
        ({"intermediate_size": [1, 2]}, "intermediate_size differs from layer to layer"),
        ({"layer_types": ["novel"] * 14}, "unusual layers"),
        ({"model_type": "opt", "word_embed_proj_dim": 512}, "narrow embedding"),
        ({"expert_count": 8}, "'expert_count' but no count of experts"),
        ({"num_experts": 8}, "no num_experts_per_tok"),
        (MOE | {"num_experts_per_tok": 17}, "top_k 17 is more than the 16 experts"),
        ({"num_key_value_heads": 5}, "kv_heads 5 does not divide heads 32"),
        ({"hidden_size": None}, "no hidden_size"),
        ({"hidden_size": 0}, "hidden_size is 0"),
        ({"hidden_size": -1}, "hidden_size is -1"),
        ({"hidden_size": math.nan}, "hidden_size is NaN"),
        ({"hidden_size": "wide"}, 'hidden_size is "wide"'),
        ({"hidden_size": 10**8}, "hidden 100000000 is out of range"),
        ({"num_hidden_layers": 10**9}, "at most 10000"),
        ({"tie_word_embeddings": "false"}, "true or false"),
        ({"layer_types": ["full_attention"]}, "each of the 14 layers"),
    ],
)
def test_refusals_name_the_cause(refused, write, keys, words):
    assert words in refused(f"show models {write(LLAMA | keys)}")


def test_a_folder_and_any_encoding_give_the_same_model(write, tmp_path):
    clean = read_model(write(LLAMA, "clean.json"), print)
    (tmp_path / "config.json").write_text(
        json.dumps(LLAMA | {"hidden_size": "2560"}), encoding="utf-16"
    )
    assert read_model(str(tmp_path), print)[:23] == clean[:23]


@pytest.fixture
def download(monkeypatch, tmp_path, write):
    monkeypatch.chdir(tmp_path)
    download = mock.Mock(return_value=write(LLAMA, "fetched.json"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return download


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        ("lab/model-7b", None),
        ("lab/model-7b@v2", "v2"),
        ("hf://lab/model-7b", None),
        ("https://huggingface.co/lab/model-7b/blob/main/config.json", "main"),
        ("https://huggingface.co/lab/model-7b/resolve/main/config.json?download=true", "main"),
        ("huggingface.co/lab/model-7b/raw/v2/config.json#L3", "v2"),
        ("https://www.HuggingFace.co/lab/model-7b/?library=transformers", None),
        ("hf.co/lab/model-7b/tree/main", "main"),
        ("hf.co/lab/model-7b/blame/refs%2Fpr%2F1/README.md", "refs/pr/1"),
        ("hf.co/lab/model-7b/commit/0a1b2c3", "0a1b2c3"),
        ("hf.co/lab/model-7b/discussions/4", None),
        ("https://huggingface.co/lab/model-7b.git", None),
        ("hf://lab/model-7b/config.json", None),
        ("hf://models/lab/model-7b@refs/pr/1/config.json", "refs/pr/1"),
        ("lab/model-7b@refs/pr/1", "refs/pr/1"),
    ],
)
def test_a_hub_id_fetches_only_the_config(cli, download, name, revision):
    assert cli(f"show models {name} --csv").rows[0]["hidden"] == "2560"
    download.assert_called_once_with("lab/model-7b", "config.json", revision=revision)


@pytest.mark.parametrize(
    ("name", "repo", "path"),
    [
        ("hf.co/lab/m/tree/main/v1.b", "lab/m", "v1.b/config.json"),
        ("hf.co/lab/m/blob/main/text/config.json", "lab/m", "text/config.json"),
        ("hf.co/lab/m/blob/main/params.json", "lab/m", "params.json"),
        ("hf.co/old-model/blob/main/config.json", "old-model", "config.json"),
    ],
)
def test_an_address_may_name_a_folder_or_have_no_owner(cli, download, name, repo, path):
    cli(f"show models {name} --csv")
    download.assert_called_once_with(repo, path, revision="main")


@pytest.mark.parametrize(
    ("status", "words"), [(401, "HF_TOKEN"), (403, "HF_TOKEN"), (429, "rate limit"), (503, "later")]
)
def test_the_hubs_refusal_is_named(refused, download, status, words):
    answer = OSError()
    answer.response = mock.Mock(status_code=status)
    wrapped = errors.LocalEntryNotFoundError("not in the cache")
    wrapped.__cause__ = answer
    for download.side_effect in (answer, wrapped):
        assert words in refused("show models hf://lab/model")


def test_offline_mode_is_named(refused, download):
    download.side_effect = errors.LocalEntryNotFoundError("not in the cache")
    download.side_effect.__cause__ = errors.OfflineModeIsEnabled()
    assert "HF_HUB_OFFLINE" in refused("show models hf://lab/model")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("https://huggingface.co/datasets/lab/text", "names no model"),
        ("hf://lab/model/../other", "names no model"),
        ("lab/config.json", "no file or folder"),
        ("./lab", "no file or folder"),
        ("a/b/c", "no file or folder"),
        ("runs/my-modle", "did you mean my-model?"),
        ("runs/my-model", "has no config.json"),
    ],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(refused, download, tmp_path, name, words):
    (tmp_path / "runs/my-model").mkdir(parents=True)
    assert words in refused(f"show models {name}")
    download.assert_not_called()


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (errors.GatedRepoError, "HF_TOKEN"),
        (errors.RepositoryNotFoundError, "not on the hub"),
        (errors.LocalEntryNotFoundError, "network"),
        (errors.EntryNotFoundError, "has no config.json"),
        (TimeoutError, "try again"),
    ],
)
def test_hub_failures_take_one_line(refused, download, error, words):
    download.side_effect = error.__new__(error)  # their constructors differ between releases
    message = refused("show models lab/model")
    assert "no file or folder here" in message
    assert words in message


def test_without_the_hub_extra(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "pip install huggingface_hub" in refused("show models lab/model")


KEYS = [*SIZES, *MOE, *MLA, *WINDOW, "text_config", "attn_config", "architectures", "layer_types"]
KEYS += ["kv_lora_rank", "moe_layer_freq", "mlp_only_layers", "sliding_window_pattern", "head_dim"]
KEYS += ["expansion_ratio", "moe_layers", "mlp_layer_types", "n_group", "model_type", "bias"]
KEYS += ["hybrid_override_pattern", "compress_ratios", "linear_attn_config", "per_layer_config"]
KEYS += ["index_topk", "indexer_types", "num_kv_shared_layers", "quantization_config", "bits"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 40) | st.integers() | st.floats() | st.text("LG\n"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=120)
@given(
    st.sampled_from([*FAMILIES, "novel"]),
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2),
)
def test_any_values_give_a_model_or_one_line(tmp_path_factory, model_type, changes):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text(json.dumps(SIZES | MOE | MLA | {"model_type": model_type} | changes))
    try:
        model = read_model(str(path), lambda note: None)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert all(map(math.isfinite, model[1:23]))
        assert 0 <= model.dense_layers <= model.layers
