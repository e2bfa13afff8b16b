"""Every answer of step-time, against the equations written out in full.

Fitted constants are read from their files, and one transfer's time from `collective`.
"""

import csv
from math import exp, hypot, log
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import rackcost

CONSTANTS = Path(__file__).parents[2] / "data" / "constants"

# Llama 3 8B on H100s, which run the default stack as megatron-26.04.
LLAMA = {"model": "llama3-8b", "system": "dgx-h100", "seq_len": 4096, "global_batch": 64}
LLAMA |= {"gpus": 8, "tp": 1, "cp": 1, "pp": 1, "vpp": 1, "micro_batch": 1}
LLAMA |= {"recompute": "none", "placement": "packed", "cuda_graphs": False}
LAYERS, HIDDEN, FFN, VOCAB, SEQ = 32, 4096, 14336, 128256, 4096
LAYER_WEIGHTS = 2 * HIDDEN * 128 * (32 + 8) + 3 * HIDDEN * FFN
TABLE = VOCAB * HIDDEN
HBM_BYTES_S = 3350e9

DEEPSEEK = {"model": "deepseek-v3", "system": "gb200-nvl72", "gpus": 256, "global_batch": 4096}
DEEPSEEK |= {"tp": 2, "cp": 1, "pp": 2, "ep": 64, "etp": 1, "vpp": 8, "micro_batch": 2}
DEEPSEEK |= {"recompute": "none", "price": 3}
LLAMA_IN_RACKS = LLAMA | {"system": "gb200-nvl72", "gpus": 64, "tp": 2, "price": 3}


def records(name):
    with open(CONSTANTS / f"{name}.csv", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fitted(name):
    values = {
        row["owner"]: float(row["value"]) for row in records("training") if row["name"] == name
    }
    return next(values[owner] for owner in ("hopper", "megatron-26.04", "all") if owner in values)


def band(study, name):
    (row,) = (row for row in records(f"{study}_bands") if row["class"] == name)
    return float(row["low"]), float(row["high"])


def answer(job, **changes):
    frame = rackcost.step_time(**job | changes)
    assert len(frame) == 1
    return frame.iloc[0]


def transfer_s(op, gpus, **sizes):
    options = {"system": "dgx-h100", "placement": "packed"} | sizes
    return rackcost.collective(op=op, gpus=gpus, **options).time_s[0]


def exposed(transfer, cover, overlap):
    return transfer - fitted(overlap) * min(transfer, cover)


def llama_kernels(tp=1, cp=1):
    """Seconds of a layer, of its attention and of the head, for one sequence on one GPU."""
    tokens, rate = SEQ / (tp * cp), 794.5e12 * fitted("sustained_share")
    keys = SEQ / 2 + cp * fitted("attention_edge_keys")
    flops = 3.5 * tokens * keys * 2 * 32 * (128 + 128) * (1 + fitted("attention_edge_dim") / 128)
    attention = flops / (rate * fitted("attention_efficiency"))
    values = 4 * HIDDEN + (32 + 8 + 8) * 128 + 32 * 128 + 3 * FFN
    moved = values * fitted("activation_bytes") + (tp - 1) * 4 * HIDDEN * fitted("shard_bytes")
    moved = tokens * moved + LAYER_WEIGHTS / tp * fitted("weight_bytes")
    layer = 6 * tokens * LAYER_WEIGHTS / rate + attention + moved / HBM_BYTES_S
    head = tokens * (6 * TABLE / rate + VOCAB * fitted("logit_bytes") / HBM_BYTES_S)
    summed = 4 * (HIDDEN + SEQ / cp) + LAYER_WEIGHTS / tp / HIDDEN
    rings_us = (tp - 1) * fitted("tp_floor_us") + (cp - 1) * fitted("cp_floor_us")
    tails = 2 * fitted("idle_outputs") * summed / rate + (fitted("layer_floor_us") + rings_us) / 1e6
    return layer + tails, attention, head


def host_wait(busy):
    return (busy**4 + (fitted("launch_us") / 1e6) ** 4) ** 0.25 - busy


@pytest.mark.parametrize(("precision", "peak"), [("bf16", 989e12), ("fp8", 1979e12)])
@pytest.mark.parametrize("mtp", [0, 1, 2])
def test_mfu_counts_model_flops_against_the_peak_of_the_precision(precision, peak, mtp):
    """An MTP layer is one more layer and one more head. Recompute is not counted."""
    row = answer(LLAMA, precision=precision, mtp_layers=mtp, recompute="full", packed_step_s=5)
    layer = 6 * (LAYER_WEIGHTS + 2 * HIDDEN) + 3 * SEQ / 2 * 4 * HIDDEN
    flops = 64 * SEQ * ((LAYERS + mtp) * layer + (1 + mtp) * 6 * TABLE)
    assert row.mfu == approx(flops / (5 * 8 * peak), rel=1e-6)


def test_mfu_of_a_moe_model_counts_only_the_experts_that_a_token_meets():
    row = answer(LLAMA, model="mixtral-8x7b", ep=8, packed_step_s=8)
    in_layers = 12_879_925_248 - 2 * 32000 * HIDDEN  # Mixtral's 12.9B active, less its two tables
    flops = 6 * (in_layers + 32000 * HIDDEN) + LAYERS * 3 * SEQ / 2 * 4 * HIDDEN
    assert row.mfu == approx(64 * SEQ * flops / (8 * 8 * 989e12))


def test_speeds_are_those_of_the_placed_step():
    packed, scattered = (answer(DEEPSEEK, placement=p) for p in ("packed", "scattered"))
    assert scattered.step_time_s > 1.2 * packed.step_time_s
    assert scattered.tokens_per_s_per_gpu == approx(4096 * 4096 / 256 / scattered.step_time_s)
    assert scattered.mfu * scattered.step_time_s == approx(packed.mfu * packed.step_time_s)
    assert answer(LLAMA, packed_step_s=4).tokens_per_s_per_gpu == approx(8192)  # 64 x 4096 / 32


def test_comm_share_has_every_exposed_transfer_and_not_the_bubble():
    row = answer(DEEPSEEK, cp=2, placement="scattered")
    traffic = [row.tp_s, row.cp_s, row.ep_s, row.pp_s - row.bubble_s, row.dp_s]
    assert min(*traffic, row.bubble_s) > 0
    assert row.comm_share == approx(sum(traffic) / row.step_time_s)


@pytest.mark.parametrize("mtp", [0, 1])
def test_compute_is_every_layer_and_head_of_every_micro_batch(mtp):
    layer, _, head = llama_kernels()
    expected = 64 / 8 * ((LAYERS + mtp) * layer + (1 + mtp) * head)
    assert answer(LLAMA, mtp_layers=mtp).compute_s == approx(expected)


def test_tensor_traffic_is_eight_ring_passes_a_layer():
    layer, attention, _ = llama_kernels(tp=4)
    passes = 8 * transfer_s("all-gather", 4, size=SEQ * HIDDEN * 2)
    row = answer(LLAMA, tp=4)
    assert row.dp == 2
    assert row.tp_s == approx(64 / 2 * LAYERS * exposed(passes, layer - attention, "tp_overlap"))


def test_context_traffic_is_three_passes_of_keys_and_values():
    _, attention, _ = llama_kernels(cp=4)
    passes = 3 * transfer_s("all-gather", 4, size=SEQ * 2 * 8 * 128 * 2)
    expected = 64 / 2 * LAYERS * exposed(passes, attention, "cp_overlap")
    assert answer(LLAMA, cp=4).cp_s == approx(expected)


def test_expert_traffic_is_a_dispatch_and_a_combine_each_way():
    """Mixtral's layer is far longer than its transfers, so all of them have cover. Seven of
    the eight micro-batches have another to hide behind."""
    sizes = {"tokens_per_gpu": SEQ, "hidden": HIDDEN, "top_k": 2, "dtype": "bf16"}
    both = sum(transfer_s(op, 8, **sizes) for op in ("dispatch", "combine"))
    row = answer(LLAMA, model="mixtral-8x7b", ep=8)
    assert row.ep_s == approx(64 / 8 * LAYERS * 2 * both * (1 - 7 / 8 * fitted("ep_overlap")))


def test_pipeline_time_is_the_bubble_and_the_exposed_hops():
    layer, _, head = llama_kernels()
    hop = transfer_s("send-recv", 2, size=SEQ * HIDDEN * 2)
    mean_stage = 8 * (layer + host_wait(layer)) + head / 4
    bubble = 3 * mean_stage / 2 + 32 * head * 3 / 4  # fill 3 chunks; wait for the head's stage
    hops = 32 * exposed(2 * 2 * hop, 8 * layer + head / 4, "pp_overlap") + 2 * 3 * hop
    row = answer(LLAMA, pp=4, vpp=2)
    assert (row.bubble_s, row.pp_s) == approx((bubble, bubble + hops))


@pytest.mark.parametrize(
    ("mode", "times", "gathers", "overlap"),
    [("zero1", 1, 1, "dp_overlap"), ("fsdp", 64 / 8, 2, "fsdp_overlap")],
)
def test_gradient_traffic_hides_behind_one_micro_batch(mode, times, gathers, overlap):
    layer, _, head = llama_kernels()
    one_pass = transfer_s("all-gather", 8, size=2 * (LAYERS * LAYER_WEIGHTS + 2 * TABLE))
    passes = (gathers + 4 / 2) * one_pass
    expected = times * exposed(passes, LAYERS * layer + head, overlap)
    assert answer(LLAMA, dp_mode=mode).dp_s == approx(expected)


def test_other_time_is_the_host_the_optimizer_and_stragglers():
    row, (layer, _, _) = answer(LLAMA), llama_kernels()
    optimizer = (LAYERS * LAYER_WEIGHTS + 2 * TABLE) / 8 * fitted("optimizer_bytes") / HBM_BYTES_S
    stragglers = row.compute_s * 3 * fitted("jitter_per_doubling")  # 8 replicas
    assert row.other_s == approx(64 / 8 * LAYERS * host_wait(layer) + optimizer + stragglers)
    assert row.step_time_s == approx(row.compute_s + row.dp_s + row.other_s)


def test_the_tax_is_the_lost_share_of_the_days_bill():
    packed, scattered = (answer(DEEPSEEK, placement=p) for p in ("packed", "scattered"))
    loss = 1 - packed.step_time_s / scattered.step_time_s
    assert scattered.packed_step_time_s == approx(packed.step_time_s)
    assert scattered.job_usd_per_day == 18_432  # 256 x $3 x 24
    assert scattered.placement_tax_usd_per_day == approx(18_432 * loss)
    assert packed.placement_tax_usd_per_day == packed.placement_tax_high_usd_per_day == 0


@pytest.mark.parametrize(
    ("job", "kind", "power"), [(LLAMA_IN_RACKS, "dense step", 1), (DEEPSEEK, "MoE step", 2)]
)
@pytest.mark.parametrize(("end", "side", "sign"), [("low", 0, -1), ("high", 1, 1)])
def test_each_end_of_the_bands(job, kind, power, end, side, sign):
    """The delay has the step's error and the collectives', squared where experts are cut."""
    row = answer(job, placement="scattered", dispatcher="deepep", ep_overlap=False)
    step_factor = band("training", kind)[side]
    link_factor = band("collectives", "placement pairs, 256 MiB and up")[side]
    factor = exp(sign * power * hypot(log(step_factor), log(link_factor)))
    packed_s = row.packed_step_time_s
    delay_s = factor * (row.step_time_s - packed_s)
    packed = answer(job, placement="packed", dispatcher="deepep", ep_overlap=False)
    overhead = packed.comm_share + packed.other_s / packed_s
    widened = step_factor ** (1 + overhead / (0.4, 0.08)[side])
    assert row.overhead_share == approx(overhead)
    assert delay_s > 0
    assert row.extrapolated == (power == 2)
    assert row[f"step_time_{end}_s"] == approx(widened * packed_s + delay_s)
    tax = job["gpus"] * 3 * 24 * delay_s / (packed_s + delay_s)
    assert row[f"placement_tax_{end}_usd_per_day"] == approx(tax)


def test_which_groups_leave_nvlink():
    """Two stages of 128 GPUs. Racks of 64 keep each expert group whole; racks of 72 or 4 do not."""
    frame = rackcost.step_time(**DEEPSEEK, placement=["packed", "in-order", "scattered"])
    assert frame.off_nvlink.tolist() == ["pp dp", "ep pp dp", "ep pp dp"]
    assert frame.packed_nodes_per_domain.tolist() == [16] * 3
    assert frame.dp.tolist() == [64] * 3
    assert answer(LLAMA).off_nvlink == "none"
    assert answer(LLAMA_IN_RACKS, tp=8, placement="scattered").off_nvlink == "tp dp"


def test_searched_names_what_was_left_out():
    job = {name: value for name, value in LLAMA.items() if name not in ("tp", "recompute")}
    assert answer(job).searched == "tp recompute"
    assert pd.isna(answer(LLAMA).gpus_to_fit)


def test_the_price_and_the_nic_are_the_systems_unless_given():
    (listed,) = (
        row
        for row in records("../prices")
        if (row["system"], row["name"]) == ("gb200-nvl72", "reserved")
    )
    row = answer(LLAMA_IN_RACKS, price="reserved")
    assert row.usd_per_gpu_hour == float(listed["usd_per_gpu_hour"])
    assert (row.price_source, row.price_as_of) == (listed["provider"], listed["as_of"])
    assert row.effective_nic_gbps == 400
    given = answer(LLAMA_IN_RACKS, nic_gbps=100)
    assert (given.usd_per_gpu_hour, given.effective_nic_gbps) == (3, 100)


def test_a_workload_splits_its_exposed_traffic_by_collective():
    def seconds(placement):
        where = {"system": "gb200-nvl72", "placement": placement}
        return [transfer_s(op, 64, size="4GB", **where) for op in ("all-to-all", "all-reduce")]

    job = {"gpus": 64, "all_to_all_bytes": "4GB", "all_reduce_bytes": "4GB", "overlap": 0.25}
    row = answer(job, packed_step_s=1, placement="scattered", price=3)
    compute_s = 1 - 0.75 * sum(seconds("packed"))
    ep_s, dp_s = (0.75 * each for each in seconds("scattered"))
    step_s = compute_s + ep_s + dp_s
    assert (row.compute_s, row.ep_s, row.dp_s) == approx((compute_s, ep_s, dp_s))
    assert row.comm_share == approx((ep_s + dp_s) / step_s)
    high = band("collectives", "placement pairs, 256 MiB and up")[1] ** 2
    assert row.step_time_high_s == approx(1 + high * (step_s - 1))
    assert row.placement_tax_high_usd_per_day == approx(4608 * (1 - 1 / row.step_time_high_s))
    assert (row.off_nvlink, row.packed_nodes_per_domain) == ("all-to-all all-reduce", 16)
