"""Time, memory and traffic follow from the kinds of layer. Expected values are arithmetic."""

import numpy as np
import pytest

import rackcost
from rackcost.catalog.shape_options import complete_shape, fault_of, model_shape
from rackcost.catalog.tables import Catalog
from rackcost.formulas import attention, step, transfers, transformer
from rackcost.formulas import layout as grid

LISTED = [name for name, model in Catalog().models.items() if model.listed]
UNLIKE = ["llama3-8b", "glm-5.2", "deepseek-v4-flash", "gemma-4-e4b", "nemotron-3-super"]


def shape_of(name):
    return model_shape(Catalog().model(name))


def summed(name, formula, *arguments):
    return attention.total(shape_of(name).attention, lambda kind: formula(kind, *arguments))


def test_a_sparse_layer_keeps_every_token_and_reads_few():
    tokens, latent, index_key = 100_000, 576 * 2, 128  # the indexer's keys stay in FP8
    held = summed("deepseek-v3.2", attention.held_bytes, tokens, 2, 8)
    read = summed("deepseek-v3.2", attention.read_bytes, tokens, 2, 8)
    assert held == 61 * tokens * (latent + index_key)
    assert read == 61 * (2048 * latent + tokens * index_key)


def test_compressed_layers_mix_a_window_and_their_compressed_keys():
    tokens, key_flops = 2**17, 4 * 64 * 512
    keys = 43 * 128 + 21 * 512 + 20 * tokens / 128
    indexer = 21 * 2 * 64 * 128 * tokens / 4
    assert summed("deepseek-v4-flash", attention.decode_flops, tokens) == keys * key_flops + indexer
    assert summed("deepseek-v4-flash", attention.held_bytes, tokens, 1, 1) == (
        43 * 128 * 512 + tokens * 6880 / 2
    )


def test_layers_that_share_a_cache_read_it_but_do_not_hold_it():
    full, sliding = 10_000 * 2 * 2 * 512, 512 * 2 * 2 * 256
    assert summed("gemma-4-e4b", attention.held_bytes, 10_000, 1, 1) == 4 * full + 20 * sliding
    assert summed("gemma-4-e4b", attention.read_bytes, 10_000, 1, 1) == 7 * full + 35 * sliding


def test_tp_splits_a_state_and_decoding_moves_it_twice():
    cache, state = 15 * 1000 * 2 * 256 * 2, 192_061_440 / 8  # each GPU holds one of 2 KV heads
    assert summed("qwen3.5-397b", attention.held_bytes, 1000, 2, 8) == cache + state
    assert summed("qwen3.5-397b", attention.read_bytes, 1000, 2, 8) == cache + 2 * state


@pytest.mark.parametrize("reach", [1, 300, 1000, np.inf])
def test_attended_keys_against_counting(reach):
    counted = np.mean(np.minimum(np.arange(1000) + 0.5, reach))
    kind = attention.Attention("grouped", reach=reach)
    assert attention.attended_keys(kind, 1000.0) == pytest.approx(counted)


def test_a_recurrence_costs_the_same_at_any_length_and_tables_cost_nothing():
    sizes = {"lightning_layers": 10, "state_heads": 10, "state_head_dim": 100}
    shape = transformer.toy_shape(**sizes, table_params=1e9)
    forward = 2 * (10 * (5e6 + 6e6) + 21_000 + 1e7) + 10 * 5 * 1e5
    for seq_len in (1000, 100_000):
        job = grid.example_job(shape, gpus=1, seq_len=seq_len)
        assert step.model_flops(job) == pytest.approx(3 * forward * seq_len)


def test_dispatch_sends_only_the_latent_and_only_to_real_experts():
    job, layout, spans, fabric = transfers.example_links(moe=True, ep=2)

    def sent_s(**changes):
        shape = transformer.toy_shape(moe=True, **changes)
        return transfers.ep_layer_s(job._replace(shape=shape), layout, spans.ep, fabric)

    assert sent_s(expert_hidden=250) == pytest.approx(sent_s() / 4)
    assert sent_s(zero_experts=4) == pytest.approx(sent_s(top_k=1))


@pytest.mark.parametrize("name", LISTED)
def test_a_model_stays_sound_at_any_depth(name):
    shape = shape_of(name)
    same = complete_shape(shape, {"layers": shape.layers})
    assert (fault_of(same), same) == ("", shape)
    for layers in (2.0, 7.0, 200.0):
        assert fault_of(complete_shape(shape, {"layers": np.array(layers)})) == ""


@pytest.mark.parametrize(
    ("run", "options", "columns"),
    [
        (rackcost.step_time, {"gpus": 512, "pp": 2}, ["step_time_s", "memory_gib", "mfu"]),
        (rackcost.serve, {"tp": 8, "batch": 16}, ["tpot_s", "ttft_s", "memory_gib"]),
    ],
)
def test_unlike_models_in_one_table_get_their_own_answers(run, options, columns):
    together = run(model=UNLIKE, placement="packed", **options)[columns].to_numpy()
    alone = [run(model=name, placement="packed", **options)[columns].iloc[0] for name in UNLIKE]
    assert together == pytest.approx(np.array(alone))


def test_training_of_the_newer_kinds_is_marked_and_has_a_wider_band(cli):
    line = "step-time --gpus 64 --placement packed --csv --model"
    hybrid, plain = cli(f"{line} qwen3.5-27b"), cli(f"{line} qwen3-32b")
    assert "training is not measured" in hybrid.err
    assert (hybrid.rows[0]["extrapolated"], plain.rows[0]["extrapolated"]) == ("true", "false")
    wide, usual = (
        float(outcome.rows[0]["step_time_high_s"]) / float(outcome.rows[0]["step_time_low_s"])
        for outcome in (hybrid, plain)
    )
    assert wide > 1.1 * usual
