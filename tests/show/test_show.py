"""The catalog as `show` lists it, and the flags that describe or vary a model."""

import json

import pytest

from rackcost.catalog.tables import Catalog
from rackcost.engine.calculator import Calculator
from rackcost.engine.call import Call
from rackcost.engine.models import MODEL, MODEL_OPTIONS, shape_of, with_model
from rackcost.errors import InputError
from rackcost.formulas.transformer import total_params


@pytest.mark.parametrize(
    ("name", "params", "active"),
    [  # as the transformers library counts them
        ("llama-3.1-8b", 8_030_261_248, 8_030_261_248),
        ("Llama3.3-70B", 70_553_706_496, 70_553_706_496),
        ("llama3.1-405b", 405_853_388_800, 405_853_388_800),
        ("llama-3.2-1b", 1_235_814_400, 1_235_814_400),
        ("llama-4-maverick", 400_711_848_960, 17_184_691_200),
        ("mixtral-8x7b", 46_702_792_704, 12_879_925_248),
        ("qwen2.5-7b", 7_615_616_512, 7_615_616_512),
        ("qwen1.5-moe", 14_315_784_192, 2_689_173_504),
        ("qwen3-235b", 235_093_634_560, 22_190_763_520),
        ("deepseek-v2-lite", 15_706_484_224, 2_661_150_208),
        ("deepseek-r1", 671_026_404_352, 37_552_282_624),
        ("gpt-oss-120b", 116_829_156_672, 5_711_982_912),
        ("gemma-3-4b", 3_880_263_168, 3_880_263_168),
        ("gpt-2", 124_439_808, 124_439_808),
        ("falcon-7b", 6_921_720_704, 6_921_720_704),
        ("deepseek-v3.2", 671_877_929_216, 38_403_807_488),
        ("deepseek-v4-pro", 1_572_997_179_491, 49_779_058_787),
        ("glm-5", 743_911_199_232, 41_784_709_632),
        ("qwen3-next-80b-a3b", 79_674_391_296, 3_874_929_408),
        ("qwen3.5-397b-a17b", 396_346_350_336, 17_349_040_896),
        ("nemotron-3-nano-30b-a3b", 31_577_937_344, 3_580_073_408),
        ("gemma-4-26b-a4b", 25_233_141_760, 3_822_530_560),
        ("longcat-flash", 560_664_958_976, 27_954_796_544),
        ("minimax-m3", 426_174_565_632, 25_962_466_560),
        ("step-3.5-flash", 196_956_118_272, 11_987_311_872),
    ],
)
def test_catalog_counts(cli, name, params, active):
    (row,) = cli(f"show models {name} --csv").rows
    assert float(row["params"]) == pytest.approx(params, rel=5e-4)
    assert float(row["active_params"]) == pytest.approx(active, rel=5e-4)


def test_kv_cache_in_bf16(cli):
    rows = cli("show models llama3-70b deepseek-v3 --csv").rows
    assert [int(r["kv_bytes_per_token"]) for r in rows] == [80 * 2 * 8 * 128 * 2, 61 * 576 * 2]


@pytest.mark.parametrize(
    ("name", "params", "growing", "state"),
    [  # params as the transformers library counts them; the rest is arithmetic on its layers
        ("nemotron-3-super-120b-a12b", 120_668_687_360, 8192, 170_229_760),
        ("qwen3.5-27b", 26_895_998_464, 65_536, 153_944_064),
        ("kimi-linear-48b-a3b", 49_122_675_072, 8064, 43_417_600),
        ("deepseek-v4-flash", 284_332_230_231, 6880, 0),
        ("glm-5.2", 743_377_000_704, 95_232, 0),
        ("gemma-4-e4b", 7_463_013_376, 16_384, 0),
        ("mimo-v2-flash", 308_778_768_832, 23_040, 0),
        ("gpt-oss-120b", 116_829_156_672, 36_864, 0),
    ],
)
def test_the_cache_that_grows_and_the_state(cli, name, params, growing, state):
    (row,) = cli(f"show models {name} --csv").rows
    assert float(row["params"]) == pytest.approx(params, rel=5e-4)
    assert int(row["growing_kv_bytes_per_token"]) == growing
    assert int(row["state_bytes_per_sequence"]) == state


def test_a_named_model_is_shown_with_its_kinds_of_layer(cli):
    page = cli("show models nemotron-3-nano").words
    assert "6 full, 23 Mamba-2 and 23 without attention" in page


def test_benchmark_shapes_are_not_listed_but_can_be_named(cli):
    assert "megatron-gpt-1t" not in cli("show models").out
    assert "megatron-gpt-1t" in cli("show models megatron-gpt-1t").out


def test_every_model_has_a_source_and_no_name_stands_twice():
    models = Catalog().models.values()
    names = [name for model in models for name in (model.name, *model.aliases.split())]
    assert len(names) == len(set(names))
    assert all(model.source.startswith("https://") for model in models)


@pytest.mark.parametrize("table", ["systems", "models", "prices", "stacks"])
def test_pages_fit_the_terminal(cli, table):
    outcome = cli(f"show {table}")
    assert outcome.code == 0
    assert max(map(len, outcome.out.splitlines())) <= 80


def test_a_near_miss_gets_a_suggestion(refused):
    assert "did you mean deepseek-v3?" in refused("show models depseek-v3")
    assert "did you mean gb200-nvl72?" in refused("show systems gb200-nlv72")
    assert "neither a system nor a price" in refused("show prices nothing")


def test_prices_by_system_or_by_name(cli):
    assert {row["system"] for row in cli("show prices hgx-b200 --csv").rows} == {"dgx-b200"}
    assert {row["name"] for row in cli("show prices reserved --csv").rows} == {"reserved"}


def resolved(**flags):
    calculator = Calculator(MODEL_OPTIONS, (), with_model)
    return Call(calculator, flags, None, Catalog()).all_rows()


def shape(**flags):
    found = shape_of(resolved(**flags))
    return type(found)(*(field[0] for field in found))


def test_flags_alone_describe_a_model():
    llama = shape(layers=32, hidden=4096, heads=32, kv_heads=8, ffn=14336)
    assert total_params(llama) == 8_030_261_248


def test_what_flags_leave_out_is_derived():
    plain = shape(layers=2, hidden=768, heads=12, gated=0)
    assert (plain.kv_heads, plain.head_dim, plain.ffn) == (12, 64, 3072)
    assert shape(layers=2, hidden=768, heads=12).ffn == 2048


def test_flags_vary_a_model():
    shorter = shape(model="gpt-oss-120b", layers=12)
    assert (shorter.layers, shorter.sliding_layers, shorter.dense_layers) == (12, 6, 0)
    upcycled = shape(model="llama3-8b", vocab=32000, experts=8, top_k=2)
    assert total_params(upcycled) == 46_702_792_704  # Mixtral 8x7B
    dense = shape(model="mixtral-8x7b", vocab=128256, experts=0)
    assert total_params(dense) == 8_030_261_248


def test_flags_vary_a_file_and_its_path_stays_in_the_answer(tmp_path):
    path = tmp_path / "config.json"
    sizes = {"n_layer": 2, "n_embd": 64, "n_head": 4, "vocab_size": 100}
    path.write_text(json.dumps({"model_type": "gpt2", **sizes}))
    rows = resolved(model=str(path), layers=[2, 6])
    assert shape_of(rows).dense_layers.tolist() == [2, 6]
    assert rows[MODEL].tolist() == [str(path)] * 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"layers": 2}, "--model is missing"),
        ({"model": "llama3-8b", "kv_heads": 5}, "does not divide"),
        ({"model": "llama3-8b", "experts": 8}, "needs top_k"),
        ({"model": "mixtral-8x7b", "top_k": 9}, "more than the 8 experts"),
        ({"model": "deepseek-v3", "dense_layers": 62}, "more than the 61 layers"),
        ({"model": "llama3-8b", "rope_head_dim": 64}, "belong to MLA"),
        ({"model": "llama3-8b", "hidden": 0}, "out of range"),
    ],
)
def test_contradictory_shapes_are_refused(flags, words):
    with pytest.raises(InputError, match=words):
        resolved(**flags)
