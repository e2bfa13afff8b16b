"""Models with the newer kinds of layer in a --data folder, and folders from before them."""

import pytest


@pytest.fixture
def folder(tmp_path):
    def folder(text):
        (tmp_path / "models.csv").write_text(text)
        return f"--data {tmp_path}"

    return folder


def test_a_hybrid_is_described_by_its_counts_and_sizes(cli, folder):
    data = folder(
        "name,layers,hidden,heads,kv_heads,ffn,vocab,delta_layers,state_heads,state_head_dim,"
        "conv_kernel,stored_precision\nmine,8,512,8,2,1000,100,6,4,32,4,FP8\n"
    )
    (row,) = cli(f"show models mine {data} --csv").rows
    full, delta = 2 * 512 * 64 * (8 + 2), 512 * (5 * 128 + 2 * 4) + 4 * 3 * 128
    rest = 8 * (3 * 512 * 1000 + 2 * 512) + 512 + 2 * 100 * 512
    assert int(row["params"]) == 2 * full + 6 * delta + rest
    assert int(row["growing_kv_bytes_per_token"]) == 2 * (2 * 2 * 64) * 2
    assert int(row["state_bytes_per_sequence"]) == 6 * (128 * 32 * 4 + 3 * 3 * 128 * 2)
    assert cli(f"serve --model mine {data} --batch 1 --csv").rows[0]["precision"] == "fp8"


def test_every_shown_model_reads_back_under_a_new_name(cli, folder):
    shown = cli("show models --csv")
    header, *lines = shown.out.replace("aliases", "run_aliases").splitlines()
    data = folder("\n".join([header, *(f"my-{line}" for line in lines)]))
    again = cli(f"show models {data} --csv").rows[len(lines) :]
    unnamed = {"name": "", "aliases": ""}
    assert [row | unnamed for row in again] == [row | unnamed for row in shown.rows]


@pytest.mark.parametrize(
    "table",
    [
        "name,layers,hidden,heads\n{},78,6144,64\n",
        "name,base,layers\n{},llama3-70b,78\n",
        "name,base,aliases\nours,llama3-70b,{}\n",
        "name,layers,hidden,heads,compressed,sparse_layer\n{},78,6144,64,yes,no\n",
    ],
)
@pytest.mark.parametrize("name", ["glm-5", "kimi-linear"])
def test_a_folder_keeps_a_name_that_the_catalog_took_later(cli, folder, table, name):
    def shown(name):
        (row,) = cli(f"show models {name} {folder(table.format(name))} --csv").rows
        return row | {"name": "", "aliases": ""}

    assert shown(name) == shown("never-built-in")


def test_a_partial_row_adjusts_a_later_model(cli, folder):
    data = folder("name,layers\nqwen3.5-27b,32\n")
    (row,) = cli(f"show models qwen3.5-27b {data} --csv").rows
    assert row["layer_kinds"] == "8 full and 24 gated delta"


@pytest.mark.parametrize(
    ("columns", "cells", "words"),
    [
        ("mamba_layers", "4", "state_heads and state_head_dim"),
        ("mamba_layers,kda_layers", "5,5", "too few for the counts"),
        ("sparse_layers", "4", "need sparse_top_k"),
        ("index_layers", "4", "more than the 0 sparse_layers"),
        ("shared_kv_layers", "8", "no layer of its kind with a cache"),
        ("compressed_layers,compression", "8,128", "needs o_lora_rank"),
        ("o_lora_rank", "64", "give o_groups"),
        ("no_mlp_layers,no_attention_layers", "5,5", "no_mlp_layers 5"),
        ("sliding_kv_heads", "3", "does not divide"),
        ("stored_precision", "fp6", "fp6"),
        ("state_heads,mamba_layer", "4,4", "misspelling of mamba_layers"),
    ],
)
def test_a_model_that_contradicts_itself_is_refused(refused, folder, columns, cells, words):
    data = folder(f"name,layers,hidden,heads,{columns}\nmine,8,512,8,{cells}\n")
    assert words in refused(f"show models {data}")
