"""The serving formulas against published sizes, exact arithmetic and simulation."""

import numpy as np
import pytest

from rackcost.catalog.tables import Catalog
from rackcost.formulas import serving, serving_experts, serving_fleet, serving_memory
from rackcost.formulas.serving_fleet import Pool
from rackcost.formulas.serving_memory import Workload, example_layout
from rackcost.formulas.transformer import Shape


def workload(name, weight_bytes=2.0, kv_bytes=2.0):
    model = Catalog().model(name)
    shape = Shape(*(np.array(getattr(model, field)) for field in Shape._fields))
    return Workload(shape, *np.array([weight_bytes, weight_bytes, kv_bytes, 1000, 1000, 0, 0]))


@pytest.mark.parametrize(
    ("name", "published_params"),
    [("llama3-70b", 70.55e9), ("deepseek-v3", 671.0e9), ("qwen3-235b-a22b", 235.1e9)],
)
def test_one_gpu_holds_two_bytes_for_each_published_parameter(name, published_params):
    held = serving_memory.weights_bytes(workload(name), example_layout())
    assert held == pytest.approx(2 * published_params, rel=1e-3)


def test_attention_dp_splits_only_the_routed_experts():
    routed = 58 * 256 * 3 * 7168 * 2048 * 2
    whole, split = (
        serving_memory.weights_bytes(workload("deepseek-v3"), example_layout(1, n, n))
        for n in (1, 32)
    )
    assert whole - split == pytest.approx(routed * 31 / 32)


@pytest.mark.parametrize(
    ("name", "tp", "tokens", "expected_bytes"),
    [
        ("deepseek-v3", 1, 1, 70_272),  # Zhao et al., arXiv 2505.09343, table 1
        ("deepseek-v3", 8, 1, 70_272),
        ("llama3.1-405b", 1, 1, 516_096),  # the same table
        ("llama3.1-405b", 8, 1, 516_096 / 8),
        ("llama3.1-405b", 32, 1, 516_096 / 8),
        ("gpt-oss-120b", 1, 1000, (18 * 1000 + 18 * 128) * 2 * 8 * 64 * 2),
    ],
)
def test_kv_cache_of_mla_gqa_and_sliding_windows(name, tp, tokens, expected_bytes):
    assert serving_memory.request_kv_bytes(workload(name), tp, tokens) == expected_bytes


def test_the_largest_batch_fits_and_one_more_does_not():
    work, layout, usable = workload("llama3-70b"), example_layout(4), 72 * 2**30
    most = serving_memory.largest_rank_batch(work, layout, usable)
    held, overfull = (serving_memory.memory_bytes(work, layout, most + more) for more in (0, 1))
    assert held <= usable < overfull


@pytest.mark.parametrize("skew", [1e-4, 0.6])
@pytest.mark.parametrize(("tokens", "ep"), [(1, 8), (8, 1), (32, 8), (64, 32), (512, 8)])
def test_the_busiest_gpu_matches_simulated_routing(tokens, ep, skew):
    experts, top_k, rng = 256, 8, np.random.default_rng(0)
    hits, copies = [], []
    for _ in range(60):
        popularity = rng.gamma(1 / skew, skew, experts)
        keys = rng.exponential(size=(tokens, experts)) / popularity
        chosen = np.argpartition(keys, top_k, axis=1)[:, :top_k]
        loads = np.bincount(chosen.ravel(), minlength=experts).reshape(ep, -1)
        hits.append((loads > 0).sum(axis=1).max())
        copies.append(loads.sum(axis=1).max())
    share = serving_experts.hit_share(tokens, top_k / experts, skew)
    local = experts / ep
    assert serving_experts.busiest_hits(local, share, ep) == pytest.approx(np.mean(hits), rel=0.12)
    predicted = serving_experts.busiest_copies(tokens * top_k, local, ep, np.sqrt(skew))
    assert predicted == pytest.approx(np.mean(copies), rel=0.12)


def test_tokens_a_step_match_simulated_drafts():
    kept = np.random.default_rng(0).random((200_000, 3)) < 0.7
    simulated = 1 + np.cumprod(kept, axis=1).sum(axis=1).mean()
    assert serving.tokens_per_step(3, 0.7) == pytest.approx(simulated, rel=0.005)


def test_three_thirds_of_a_rack_are_one_rack():
    assert serving_fleet.racks_needed(Pool(2.0, 1 / 3, 1 / 3), Pool(1.0, 1 / 3, 1 / 3)) == 1


def test_a_part_of_a_replica_still_takes_a_whole_one():
    assert serving_fleet.racks_needed(Pool(0.1, 2.0, 2.02)) == 2
