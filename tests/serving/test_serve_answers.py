"""The answer columns of ``serve``, against their arithmetic written out."""

import csv
import math
from pathlib import Path

import pytest
from pytest import approx

import rackcost

CONSTANTS = Path(__file__).parents[2] / "data" / "constants"

# Llama 3 8B, from its config.json, and an H100, from its datasheet.
LAYERS, HIDDEN, FFN, VOCAB, KV_WIDTH = 32, 4096, 14336, 128256, 8 * 128
MATRICES = LAYERS * (2 * HIDDEN * HIDDEN + 2 * HIDDEN * KV_WIDTH + 3 * HIDDEN * FFN)
KV_BYTES_PER_TOKEN = LAYERS * 2 * KV_WIDTH * 2
FLOPS_PER_KEY = LAYERS * 4 * HIDDEN
HBM_BYTES_S, FLOPS = 3350e9, 989e12
INPUT, OUTPUT, BATCH = 3000, 500, 40
CONTEXT = INPUT + OUTPUT / 2


def _rows(table):
    with (CONSTANTS / f"{table}.csv").open() as file:
        return list(csv.DictReader(file))


def fitted(name, study="serving"):
    values = {row["owner"]: float(row["value"]) for row in _rows(study) if row["name"] == name}
    return next(values[owner] for owner in ("vllm", "hopper", "all") if owner in values)


def serve(**changes):
    scenario = {
        "model": "llama3-8b",
        "system": "dgx-h100",
        "engine": "vllm",
        "input_len": INPUT,
        "output_len": OUTPUT,
        "tp": 1,
        "batch": BATCH,
        "mode": "disaggregated",
        "placement": "packed",
    }
    (row,) = rackcost.serve(**scenario | changes).to_dict("records")
    return row


def pass_s(requests, prompts=0, tp=1):
    """One pass of the model above, without its all-reduces."""
    tokens = requests + prompts * INPUT
    read_rate = HBM_BYTES_S * fitted("hbm_efficiency")
    matmul_rate = FLOPS * fitted("matmul_efficiency")
    attention_rate = FLOPS * fitted("attention_efficiency")
    weights_s = MATRICES * math.hypot(2 / read_rate, 2 * tokens / matmul_rate)
    head_s = VOCAB * HIDDEN * math.hypot(2 / read_rate, 2 * (requests + prompts) / matmul_rate)
    cache_s = math.hypot(
        CONTEXT * KV_BYTES_PER_TOKEN / (HBM_BYTES_S * fitted("kv_efficiency")),
        CONTEXT * FLOPS_PER_KEY / attention_rate,
    )
    attention_s = requests * cache_s + prompts * INPUT**2 / 2 * FLOPS_PER_KEY / attention_rate
    values = tokens * LAYERS * (2 * HIDDEN + (HIDDEN + FFN) / tp)
    activations_s = values * 2 * fitted("activation_passes") / read_rate
    floor_us = LAYERS * fitted("layer_us") * fitted("latency_factor")
    latency_s = (floor_us + requests * fitted("request_us")) / 1e6
    return (weights_s + head_s + attention_s) / tp + activations_s + latency_s


def test_a_decode_step_is_the_sum_of_its_kernels():
    row, step_s = serve(), pass_s(BATCH)
    assert row["tpot_s"] == approx(step_s)
    assert row["tokens_per_s_per_user"] == approx(1 / step_s)
    assert row["output_tokens_per_s_per_decode_gpu"] == approx(BATCH / step_s)
    assert (row["tokens_per_step"], row["comm_share"], row["replica_gpus"]) == (1, 0, 1)


def test_the_prefill_pool_reads_two_prompts_a_pass_and_keeps_the_replica_fed():
    row = serve()
    rate = 2 * INPUT / pass_s(0, prompts=2)  # a third would pass 8,192 tokens
    assert (row["prefill_tp"], row["prefill_attention_dp"], row["prefill_ep"]) == (1, 1, 1)
    assert row["input_tokens_per_s_per_prefill_gpu"] == approx(rate)
    assert row["prefill_gpus"] == approx(BATCH / (OUTPUT * pass_s(BATCH)) * INPUT / rate)


@pytest.mark.parametrize(("given", "gbps"), [({}, 400), ({"nic_gbps": 100}, 100)])
def test_a_disaggregated_first_token_waits_for_a_pass_and_the_caches_trip(given, gbps):
    row = serve(**given)
    nic_bytes_s = gbps * 1e9 / 8 * fitted("nic_efficiency", "collectives")
    assert row["effective_nic_gbps"] == gbps
    assert row["ttft_s"] == approx(pass_s(0, prompts=1) + INPUT * KV_BYTES_PER_TOKEN / nic_bytes_s)


def test_an_aggregated_replica_mixes_plain_steps_with_steps_that_read_prompts():
    row = serve(mode="aggregated")
    arrivals = (BATCH - 1) / OUTPUT
    plain_s, mixed_s = pass_s(BATCH), pass_s(BATCH, prompts=1 + arrivals)
    tpot_s = (plain_s + arrivals * mixed_s) / (1 + arrivals)
    assert row["tpot_s"] == approx(tpot_s)
    assert row["ttft_s"] == approx(plain_s + mixed_s)
    life_s = mixed_s + (OUTPUT - 1) * tpot_s
    assert row["output_tokens_per_s_per_gpu"] == approx(BATCH * OUTPUT / life_s)
    assert row["prefill_gpus"] == 0
    assert math.isnan(row["input_tokens_per_s_per_prefill_gpu"])


def test_comm_share_is_two_all_reduces_a_layer_over_the_step():
    sizes = [BATCH * HIDDEN * 2, 1]
    timings = rackcost.collective(
        op="all-reduce", size=sizes, gpus=4, system="dgx-h100", placement="packed"
    )
    nccl_s, fixed_s = timings["time_s"]
    comm_s = 2 * LAYERS * (nccl_s - (1 - fitted("all_reduce_latency")) * fixed_s)
    row = serve(tp=4)
    assert row["tpot_s"] == approx(pass_s(BATCH, tp=4) + comm_s)
    assert row["comm_share"] == approx(comm_s / row["tpot_s"])


def test_comm_share_counts_what_scattering_adds_to_dispatch_and_combine():
    wide = {"model": "deepseek-v3", "system": "gb200-nvl72", "attention_dp": 32, "ep": 32}
    packed, scattered = (serve(**wide, placement=name) for name in ("packed", "scattered"))
    packed_s, scattered_s = (row["comm_share"] * row["tpot_s"] for row in (packed, scattered))
    assert packed_s > 0
    assert scattered_s - packed_s == approx(scattered["tpot_s"] - packed["tpot_s"])


def test_drafts_add_a_geometric_series_of_tokens():
    assert serve(mtp=3, draft_acceptance=0.5)["tokens_per_step"] == 1 + 1 / 2 + 1 / 4 + 1 / 8
    assert serve(mtp=1)["tokens_per_step"] == approx(1 + fitted("draft_acceptance"))


def test_memory_is_the_weights_one_full_request_and_the_others_half_done():
    cached_tokens = INPUT + OUTPUT + (BATCH - 1) * CONTEXT
    held_bytes = 8.03e9 * 2 + cached_tokens * KV_BYTES_PER_TOKEN
    row = serve(tp=2)
    assert row["memory_gib"] == approx(held_bytes / 2 / 2**30, rel=1e-3)
    assert (row["fits"], row["memory_shortfall_gib"]) == (True, 0)


@pytest.mark.parametrize(
    ("changes", "power", "is_newer"),
    [({}, 1, False), ({"mtp": 1}, 2, False), ({"prefix_hit": 0.5}, 1, True)],
)
def test_the_band_is_the_held_out_one_and_wider_when_extrapolated(changes, power, is_newer):
    bands = {row["class"]: row for row in _rows("serving_bands")}
    band = bands[
        "time per token, new layers and long prompts" if is_newer else "time per output token"
    ]
    row = serve(batch=4, **changes)
    assert row["extrapolated"] == (power == 2)
    assert row["tpot_low_s"] == approx(row["tpot_s"] * float(band["low"]) ** power)
    assert row["tpot_high_s"] == approx(row["tpot_s"] * float(band["high"]) ** power)


def test_a_demand_buys_nodes_for_both_pools_at_the_named_price():
    row = serve(requests_per_s=200, unavailability=0, price="lambda")
    decode_gpus = math.ceil(200 * OUTPUT * pass_s(BATCH) / BATCH)
    prefill_gpus = math.ceil(200 * pass_s(0, prompts=2) / 2)
    nodes = math.ceil((decode_gpus + prefill_gpus) / 8)
    assert (row["replicas_needed"], row["racks_needed"]) == (decode_gpus, nodes)
    assert row["power_kw"] == approx(nodes * 10.2)
    assert (row["usd_per_gpu_hour"], row["price_source"]) == (3.99, "Lambda")
    assert row["price_as_of"] == "2026-10-18"
    assert row["total_usd_per_day"] == approx(nodes * 8 * 3.99 * 24)
