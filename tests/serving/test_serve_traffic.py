"""``serve`` for real traffic: the engine's cache, prefix hits, the queue and the three prices."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import rackcost
from rackcost.catalog.files import builtin_rows, data_path

AGENTS = (
    "serve --model glm-5 --system gb200-nvl72,gb300-nvl72,dgx-b200 --precision fp8 "
    "--input-len 100k --output-len 600 --prefix-hit 90% --requests-per-s 300 "
    "--min-tokens-per-s-per-user 50 --max-ttft-p99-s 5"
)
LLAMA = {"model": "llama3-8b", "system": "dgx-h100", "engine": "vllm", "placement": "packed"}
VLLM = {"engine": "vllm", "precision": "fp8", "kv_precision": "bf16"}
LONG = {"input_len": 8192, "output_len": 1024}
MODES = ["aggregated", "disaggregated"]
KINDS = ("uncached", "cached", "generated")
TOKEN_BYTES = 32 * 2 * 8 * 128 * 2  # of Llama 3 8B's cache
GIB = 2**30


def serve(**changes):
    (row,) = rackcost.serve(**LLAMA | changes).to_dict("records")
    return row


def test_a_batch_beyond_vllms_cache_does_not_fit():
    row = serve(**VLLM, **LONG, model="qwen3-235b-a22b", tp=4, attention_dp=1, ep=1, batch=32)
    assert not row["fits"]
    assert row["kv_tokens"] == approx(178_880, rel=0.3)  # from vLLM's log


def test_a_model_on_which_vllm_cannot_start_does_not_fit():
    row = serve(**VLLM, model="llama3-70b", tp=1, batch=1)
    assert (row["fits"], row["kv_tokens"], row["gpus_to_fit"]) == (False, 0, 2)


def test_38_requests_a_rank_do_not_fit_where_vllm_holds_29():
    replica = {"system": "dgx-b200", "tp": 1, "attention_dp": 4, "ep": 4, "mode": "disaggregated"}
    assert not serve(**LONG, **replica, model="kimi-k2", precision="fp4", batch=152)["fits"]


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
def test_each_engine_means_its_own_thing_by_the_fraction(engine):
    low, high = (serve(engine=engine, tp=1, batch=1, memory_fraction=f) for f in (0.4, 0.8))
    if engine == "trtllm":  # of what is free
        assert high["kv_tokens"] == approx(2 * low["kv_tokens"], abs=2)
    else:  # of the GPU
        added = 0.4 * 79.19 * GIB / TOKEN_BYTES
        assert high["kv_tokens"] - low["kv_tokens"] == approx(added, abs=2)
    assert high["usable_memory_gib"] * GIB == approx(
        8.03e9 * 2 + high["kv_tokens"] * TOKEN_BYTES, rel=1e-3
    )


def test_the_default_fraction_follows_an_edited_engine():
    sheet = rackcost.serve(**LLAMA, tp=1, batch=1)
    assert sheet["memory_fraction"].tolist() == [0.9]
    assert rackcost.serve(sheet.assign(engine="sglang"))["memory_fraction"].tolist() == [0.88]


def test_tp_copies_a_latent_cache_and_attention_dp_multiplies_it():
    asked = {"model": "deepseek-v2-lite", "batch": 1, "ep": 4}
    with_tp, with_dp = (serve(**asked, tp=tp, attention_dp=4 // tp)["kv_tokens"] for tp in (4, 1))
    assert with_dp / with_tp == approx(4, rel=0.05)


@pytest.mark.parametrize("mode", MODES)
def test_hits_cut_prefill_but_not_the_cache_held_or_read(mode):
    cold, warm = (
        serve(mode=mode, tp=1, batch=1, input_len=100_000, prefix_hit=hit, nic_gbps=100_000)
        for hit in (0, 0.9)
    )
    for name in ("memory_gib", "kv_tokens", "tpot_s"):
        assert warm[name] == cold[name]
    assert 0.10 < warm["ttft_s"] / cold["ttft_s"] < 0.19  # of the multiplies, and of the pairs
    assert warm["ttft_miss_s"] == approx(cold["ttft_mean_s"], rel=0.02)


def test_the_whole_cache_is_sent_and_a_slow_nic_limits_prefill():
    row = serve(
        mode="disaggregated", tp=1, batch=1, input_len=100_000, prefix_hit=0.99, nic_gbps=25
    )
    assert row["input_tokens_per_s_per_prefill_gpu"] == approx(25e9 / 8 / TOKEN_BYTES, rel=0.15)


@pytest.mark.parametrize("demand", [None, 40])
def test_three_prices_add_up_to_the_bill(demand):
    rows = rackcost.serve(
        **LLAMA | {"model": ["llama3-8b", "nemotron-3-nano-30b-a3b", "deepseek-v2-lite"]},
        mode=MODES,
        tp=1,
        attention_dp=1,
        batch=[1, 16],
        input_len=[100, 20_000],
        output_len=[1, 500],
        prefix_hit=[0, 0.5, 0.99],
        requests_per_s=demand,
    )
    cached = rows.input_len * rows.prefix_hit
    tokens = np.array([rows.input_len - cached, cached, rows.output_len], float)
    prices = np.array([rows[f"usd_per_million_{kind}_tokens"] for kind in KINDS], float)
    bill = (prices * tokens).sum(axis=0)
    assert (prices >= 0).all()
    assert bill == approx(list(rows.all_in_usd_per_million_output_tokens * rows.output_len))
    if demand:
        assert bill * demand * 86_400 / 1e6 == approx(list(rows.total_usd_per_day))


@pytest.mark.parametrize("mode", MODES)
def test_cached_input_is_cheapest_and_long_contexts_raise_the_output_price(mode):
    short, long = (
        serve(mode=mode, input_len=length, prefix_hit=0.9, min_tokens_per_s_per_user=30)
        for length in (8_000, 64_000)
    )
    uncached, cached, generated = (long[f"usd_per_million_{kind}_tokens"] for kind in KINDS)
    assert 0 < 2 * cached < uncached < generated
    assert generated > 3 * short["usd_per_million_generated_tokens"]


def test_the_working_set_is_every_live_conversations_context():
    asked = {"tp": 1, "batch": 4, "input_len": 30_000, "output_len": 200, "prefix_hit": 0.9}
    brief, idle = (serve(**asked, requests_per_s=10, pause_s=pause) for pause in (1, 61))
    assert idle["working_set_tokens"] - brief["working_set_tokens"] == approx(600 * 30_100, abs=1)
    assert idle["prefix_cache_tokens"] == idle["replicas_needed"] * idle["kv_tokens"]
    assert (brief["working_set_fits"], idle["working_set_fits"]) == (True, False)
    overflow = idle["working_set_tokens"] - idle["prefix_cache_tokens"]
    assert idle["offload_gib"] == approx(overflow * TOKEN_BYTES / GIB)
    assert serve(**asked, requests_per_s=1000, pause_s=0)["working_set_fits"]


@pytest.mark.parametrize("variation", [0, 1])
def test_one_replica_queues_as_pollaczek_and_khinchine_say(variation):
    asked = {"tp": 1, "batch": 12, "input_len": 20_000, "output_len": 20}
    idle, busy = (
        serve(**asked, requests_per_s=rate, prefill_variation=variation) for rate in (1e-6, 0.7)
    )
    load = busy["prefill_utilization"]
    wait_s = load / 0.7 * load * (1 + variation**2) / (2 * (1 - load))
    assert (busy["replicas_needed"], busy["ttft_s"]) == (1, idle["ttft_s"])
    assert 0.4 < load < 0.9
    assert busy["ttft_mean_s"] - idle["ttft_mean_s"] == approx(wait_s, rel=0.01)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("limit", "column"), [("p99_s", "ttft_p99_s"), ("s", "ttft_mean_s")])
def test_a_tighter_target_is_met_with_more_gpus(mode, limit, column):
    limits = [60, 12, 6, 3.5] if limit == "p99_s" else [60, 3, 1.5, 0.9]
    rows = rackcost.serve(
        **LLAMA,
        mode=mode,
        input_len=16_000,
        output_len=100,
        requests_per_s=200,
        min_tokens_per_s_per_user=5,
        routing="sticky",
        **{f"max_ttft_{limit}": limits},
    )
    assert (rows[column] <= limits).all()
    assert rows["meets_targets"].all()
    assert rows["gpus_needed"].is_monotonic_increasing
    assert rows["gpus_needed"].iloc[-1] > 1.2 * rows["gpus_needed"].iloc[0]
    assert (rows["ttft_s"] < rows["ttft_mean_s"]).all()
    assert (rows["ttft_mean_s"] < rows["ttft_p99_s"]).all()


def test_the_search_under_a_tail_target_finds_what_brute_force_does():
    asked = LLAMA | {"input_len": 8000, "output_len": 200, "requests_per_s": 150}
    asked |= {"max_ttft_p99_s": 1.5, "min_tokens_per_s_per_user": 20, "routing": "sticky"}
    for mode in MODES:
        every = rackcost.serve(**asked, mode=mode, tp=[1, 2, 4, 8], batch=range(1, 200))
        able = every[every["fits"].fillna(False) & every["meets_targets"].fillna(False)]
        assert serve(**asked, mode=mode)["gpus_needed"] == able["gpus_needed"].min()


def test_requests_beyond_the_batch_wait_for_a_place():
    full, twice = (serve(tp=1, batch=4, input_len=16, concurrency=count) for count in (4, 8))
    assert twice["ttft_mean_s"] - full["ttft_mean_s"] == approx(1024 * full["tpot_s"], rel=0.001)


def test_a_full_cache_makes_requests_wait_unless_a_target_buys_places():
    asked = {"tp": 1, "input_len": 100, "output_len": 100_000, "min_tokens_per_s_per_user": 1}
    asked |= {"mode": "disaggregated"}
    rate = 7.9 * serve(**asked)["output_tokens_per_s_per_decode_gpu"] / 100_000
    full, spacious = (serve(**asked, requests_per_s=rate, max_ttft_s=limit) for limit in (None, 1))
    assert full["ttft_mean_s"] > 100
    assert spacious["ttft_mean_s"] < 1
    assert spacious["replicas_needed"] > full["replicas_needed"] == 8


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--max-ttft-p99-s 5", "needs --requests-per-s"),
        ("--requests-per-s 5 --max-ttft-p99-s 0.01", "even with no queue"),
        ("--requests-per-s 5 --max-ttft-s 0.01", "the quickest first token takes"),
        ("--requests-per-s 5 --batch 2 --concurrency 4", "give only one"),
        ("--batch 8 --concurrency 4", "a --batch of at most that"),
        ("--prefix-hit 100%", "out of range"),
        ("--tp 1 --engine vllm --memory-fraction 0.1", "at --memory-fraction 0.1"),
    ],
)
def test_impossible_traffic_is_refused_by_name(refused, more, words):
    assert words in refused(f"serve --model llama3-8b --system dgx-h100 {more}")


def test_the_page_for_agents_leads_with_the_purchase(cli, tmp_path):
    page, rows = cli(f"{AGENTS} --explain"), cli(f"{AGENTS} --placement packed --csv").rows
    best = min(rows, key=lambda row: float(row["total_usd_per_day"]))
    assert [row for row in rows if row["recommended"] == "true"] == [best]
    lead = re.match(r"Buy (\d+) \w+ of (\S+): ([\d,]+) GPUs.*? for \$([\d,]+) a day", page.words)
    assert [part.replace(",", "") for part in lead.groups()] == [
        best["racks_needed"],
        best["system"],
        best["gpus_needed"],
        f"{float(best['total_usd_per_day']):.0f}",
    ]
    assert all(float(row["ttft_p99_s"]) <= 5 for row in rows)
    assert "not validated" in page.words
    assert ("cannot fit" in page.words) == (best["working_set_fits"] == "false")
    assert max(map(len, page.out.splitlines())) <= 80
    assert cli(f"{AGENTS} --placement packed -o {tmp_path}/out.csv").code == 0
    assert cli(f"serve --from {tmp_path}/out.csv --csv").rows == rows


def test_the_published_first_tokens_lie_in_their_bands():
    runs = rackcost.serve(data_path("measurements/serving_more"))
    assert (runs["status"] == "ok").sum() == len(builtin_rows("measurements/serving_more"))
    measured = pd.to_numeric(runs["measured_ttft_s"]).dropna()
    runs = runs.loc[measured.index]
    assert measured.between(runs["ttft_low_s"], runs["ttft_high_s"]).mean() >= 0.7


def test_a_quantised_checkpoint_is_served_in_its_own_format(tmp_path):
    shape = {"hidden_size": 8192, "num_hidden_layers": 80, "intermediate_size": 28672}
    shape |= {"num_attention_heads": 64, "num_key_value_heads": 8, "vocab_size": 128256}
    stored = {"model_type": "llama", "quantization_config": {"quant_method": "fp8"}}
    (tmp_path / "config.json").write_text(json.dumps(shape | stored))
    row = serve(model=str(tmp_path / "config.json"), tp=2, batch=1)
    assert row["precision"] == "fp8"
    assert row["memory_gib"] == approx(33.88, rel=0.01)  # the weights in vLLM's log


def test_the_verdict_says_when_a_cache_miss_would_break_the_target(cli):
    line = (
        "serve --model kimi-k2 --precision fp8 --input-len 60k --output-len 800 --prefix-hit 95% "
        "--requests-per-s 40 --min-tokens-per-s-per-user 40 --placement packed --max-ttft-p99-s"
    )
    for target_s in (4, 30):
        (row,) = cli(f"{line} {target_s} --csv").rows
        verdict = " ".join(cli(f"{line} {target_s}").out.split("\n\n")[0].split())
        assert ("misses the cache" in verdict) == (float(row["ttft_miss_s"]) > target_s)
        assert ("misses the cache" in verdict) == (target_s == 4)


def test_a_sweep_of_demands_leads_with_what_its_rows_buy(cli):
    line = "serve --model llama3-70b --min-tokens-per-s-per-user 40 --requests-per-s 100,2000"
    few, many = (int(row["gpus_needed"]) for row in cli(f"{line} --placement packed --csv").rows)
    assert cli(line).words.startswith(f"These cases take {few:,} to {many:,} GPUs")
