"""What the stack's switches do to the step, the bands that follow, and impossible input."""

from collections import Counter
from itertools import product
from math import log2

import pytest
from pytest import approx

import rackcost
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog

LLAMA = {"model": "llama3-8b", "system": "dgx-h100", "gpus": 16, "seq_len": 4096}
LLAMA |= {"global_batch": 128, "tp": 1, "cp": 1, "pp": 1, "vpp": 1, "micro_batch": 1}
LLAMA |= {"recompute": "none", "placement": "packed"}
DEEPSEEK = {"model": "deepseek-v3", "gpus": 256, "tp": 1, "cp": 1, "pp": 4, "ep": 32, "vpp": 4}
DEEPSEEK |= {"micro_batch": 1, "recompute": "selective", "placement": "in-order", "price": 4}
DISPATCHERS = ["alltoall", "deepep", "hybridep"]
LLAMA_WEIGHTS = 32 * (2 * 4096 * 128 * 40 + 3 * 4096 * 14336) + 2 * 128256 * 4096


def answer(job, **changes):
    return rackcost.step_time(**job | changes).iloc[0]


def width(row):
    return row.step_time_high_s / row.step_time_low_s


def fitted(name):
    return Catalog().constants("training").get(name)


def transfer_s(op, gpus, size, **where):
    options = {"system": "dgx-h100"} | (where or {"placement": "packed"})
    return rackcost.collective(op=op, gpus=gpus, size=size, **options).time_s[0]


def test_a_plain_all_to_all_sends_every_copy_in_16_bits_and_waits_across_nodes():
    job = LLAMA | {"model": "qwen3-30b-a3b", "ep": 16, "precision": "fp8"}
    row = answer(job, dispatcher="alltoall", ep_overlap=False)
    each_s = transfer_s("all-to-all", 16, 4096 * 8 * 2048 * 2)
    slowdown = 1 + fitted("ep_slowdown_per_doubling") * log2(2)
    assert row.ep_s == approx(128 / 16 * 48 * 4 * each_s * slowdown)


def test_the_tax_follows_the_switches_and_its_band_covers_those_left_out():
    tax = {
        (dispatcher, overlap): answer(DEEPSEEK, dispatcher=dispatcher, ep_overlap=overlap)
        for dispatcher, overlap in product(DISPATCHERS, (True, False))
    }
    loss = {switches: row.throughput_loss for switches, row in tax.items()}
    assert all(loss[name, True] < loss[name, False] - 0.03 for name in DISPATCHERS)
    assert loss["alltoall", False] > 0.5 > loss["deepep", False]
    unsaid = answer(DEEPSEEK)
    low, high = unsaid.placement_tax_low_usd_per_day, unsaid.placement_tax_high_usd_per_day
    assert all(low < row.placement_tax_usd_per_day < high for row in tax.values())
    said = tax["hybridep", True]
    assert said.step_time_s == unsaid.step_time_s
    assert said.placement_tax_high_usd_per_day < 0.7 * high


def test_a_fed_back_sheet_keeps_the_band_of_its_unsaid_switches():
    first = rackcost.step_time(**DEEPSEEK)
    bands = [name for name in first if "_low_" in name or "_high_" in name]
    assert rackcost.step_time(first)[bands].values == approx(first[bands].values)


def test_overlap_needs_a_second_micro_batch():
    job = DEEPSEEK | {"global_batch": 64, "placement": "packed"}
    assert answer(job, ep_overlap=True).ep_s == answer(job, ep_overlap=False).ep_s


@pytest.mark.parametrize(("split", "block"), [("18+14", 8), ("17+15", 4), ("16+16", None)])
def test_hybridep_runs_an_uneven_cut_as_equal_blocks(cli, split, block):
    """The third group of 32 is cut 8+24, 4+28, or not at all."""
    line = f"step-time --model deepseek-v3 --gpus 128 --ep 32 --tp 1 --pp 4 --placement {split}"
    outcome = cli(f"{line} --dispatcher hybridep,deepep --csv")
    assert [row["hybridep_block_gpus"] for row in outcome.rows] == [str(block or ""), ""]
    assert ("divide the group evenly" in outcome.err) == bool(block)
    assert ("HybridEP needs" in cli(line).out) == bool(block)


def test_hybridep_sends_more_over_the_network_when_its_blocks_are_smaller_than_the_pieces():
    job = DEEPSEEK | {"gpus": 32, "pp": 1, "vpp": 1, "placement": "5+3", "ep_overlap": False}
    assert answer(job, dispatcher="hybridep").ep_s > 1.5 * answer(job, dispatcher="deepep").ep_s


@pytest.mark.parametrize("stack", ["megatron-25", "megatron-26.06", "pytorch"])
def test_cuda_graphs_matter_most_where_a_gpu_has_little_work(stack):
    def gain(**changes):
        job = LLAMA | {"system": "gb200-nvl72", "stack": stack} | changes
        return (
            answer(job, cuda_graphs=False).step_time_s / answer(job, cuda_graphs=True).step_time_s
        )

    assert gain(tp=8) > 1.2 > 1.02 > gain(micro_batch=4) >= 1


def test_only_hybridep_lets_a_graph_hold_the_experts():
    job = DEEPSEEK | {"model": "qwen3-30b-a3b", "placement": "packed", "cuda_graphs": True}
    assert answer(job, dispatcher="deepep").other_s > 2 * answer(job, dispatcher="hybridep").other_s


def test_without_sequence_parallelism_tp_is_four_exposed_all_reduces():
    row = answer(LLAMA, tp=4, sequence_parallel=False)
    assert row.tp_s == approx(128 / 4 * 32 * 4 * transfer_s("all-reduce", 4, 4096 * 4096 * 2))
    assert row.compute_s > answer(LLAMA, tp=4).compute_s


def test_stored_scores_cost_more_the_longer_the_sequence():
    def cost(seq_len):
        off, on = (answer(LLAMA, seq_len=seq_len, flash_attention=flag) for flag in (False, True))
        return off.step_time_s / on.step_time_s

    assert cost(8192) > cost(2048) > 1.1


def test_16_bit_gradients_halve_the_traffic_of_ddp():
    wide, narrow = (answer(LLAMA, dp_mode="ddp", grad_precision=p) for p in ("fp32", "bf16"))
    assert wide.dp_s == approx(2 * narrow.dp_s)


def test_hsdp_gathers_inside_a_node_and_sums_shards_across_the_network():
    job = LLAMA | {"dp_mode": "fsdp", "nic_gbps": 100}
    row = answer(job, shard_gpus=8)
    gathers_s = 128 / 16 * 4 * transfer_s("all-gather", 8, 2 * LLAMA_WEIGHTS)
    across_s = transfer_s("all-reduce", 2, LLAMA_WEIGHTS / 2, gpus_per_domain=1, nic_gbps=100)
    hidden_s = fitted("fsdp_overlap") * (gathers_s + min(across_s, row.compute_s / 8))
    assert row.dp_s == approx(gathers_s + across_s - hidden_s)
    assert row.off_nvlink == "replicas"
    assert answer(job, shard_gpus=16).step_time_s == answer(job).step_time_s > row.step_time_s


def test_thin_shards_lose_speed_even_on_free_links():
    seconds = [answer(LLAMA, tp=tp).compute_s for tp in (1, 2, 4, 8)]
    assert seconds == sorted(seconds)
    assert seconds[-1] > 1.2 * answer(LLAMA, tp=8, micro_batch=8).compute_s


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"tp": 8, "seq_len": 1024}, "layout"),
        ({"nic_gbps": 390}, "fabric"),
        ({"stack": "megatron-22", "flash_attention": True}, "stack"),
    ],
)
def test_the_band_widens_with_the_distance_from_what_was_measured(changes, reason):
    usual, far = answer(LLAMA), answer(LLAMA, **changes)
    assert far.band_widened_by == reason != usual.band_widened_by
    assert width(far) > 1.05 * width(usual)
    assert not far.extrapolated


def test_the_nic_of_a_job_in_one_node_widens_nothing():
    assert width(answer(LLAMA, gpus=8, nic_gbps=50)) == width(answer(LLAMA, gpus=8))


def test_what_each_stack_is_known_by_is_what_the_tables_hold():
    catalog, counts, chips = Catalog(), Counter(), {}
    for run in (
        *builtin_rows("measurements/training"),
        *builtin_rows("measurements/training_sweeps"),
    ):
        if run["measured_step_time_s"]:
            counts[run["stack"], catalog.model(run["model"]).experts > 0] += 1
            family = catalog.chip(catalog.system(run["system"])).family
            chips.setdefault(run["stack"], set()).add(family)
    for name, stack in catalog.stacks.items():
        assert (stack.dense_runs, stack.moe_runs) == (counts[name, False], counts[name, True])
        assert set(stack.chips.split()) == chips[name]


@pytest.mark.parametrize(
    ("command", "more"),
    [(rackcost.step_time, {}), (rackcost.cost, {}), (rackcost.cost, {"placed_step_s": 9})],
)
def test_a_measured_step_cannot_beat_the_peak(command, more):
    """128 x 4096 tokens of 48.3 GFLOP take 1.60 s at 16 x 989 TFLOPS, and half that in FP8."""
    with pytest.raises(rackcost.InputError, match=r"beats the GPUs' peak.*at least 1.6 s"):
        command(**LLAMA, packed_step_s=1.59, **more)
    assert command(**LLAMA, packed_step_s=1.61, **more).status[0] == "ok"
    assert command(**LLAMA, packed_step_s=0.81, precision="fp8", **more).status[0] == "ok"


def test_mxfp8_is_priced_as_fp8_on_a_chip_without_it_and_says_so(cli):
    line = "step-time --model llama3-8b --gpus 8 --placement packed --precision mxfp8,fp8 --csv"
    hopper, blackwell = cli(f"{line} --system dgx-h100"), cli(f"{line} --system dgx-b200")
    assert "priced as fp8" in hopper.err
    assert "priced as" not in blackwell.err
    assert len({(row["step_time_s"], row["priced_precision"]) for row in hopper.rows}) == 1
    assert [row["priced_precision"] for row in blackwell.rows] == ["mxfp8", "fp8"]
    assert "has no mxfp8 units" in cli(f"{line} --system dgx-a100").err
    assert "own FP4" in cli(f"{line} --system mi355x".replace("mxfp8,fp8", "nvfp4")).err


@pytest.mark.parametrize("command", ["cost", "plan"])
def test_the_other_commands_say_so_too(cli, command):
    outcome = cli(f"{command} --model llama3-8b --gpus 8 --system dgx-h100 --precision mxfp8")
    assert (outcome.code, "priced as fp8" in outcome.err) == (0, True)


@pytest.mark.parametrize(
    ("system", "stack", "nearest"),
    [("gb300", "mlperf", "megatron-26.06"), ("dgx-h100", "mlperf", "megatron-26.04")],
)
def test_a_stack_without_moe_runs_takes_the_experts_of_its_nearest(system, stack, nearest):
    job = DEEPSEEK | {"system": system, "grad_precision": "bf16", "cuda_graphs": True}
    own, other = answer(job, stack=stack), answer(job, stack=nearest)
    assert own.compute_s == approx(other.compute_s, rel=0.05)
    assert own.memory_gib == approx(other.memory_gib)


@pytest.mark.parametrize("dispatcher", ["alltoall", "deepep"])
def test_experts_outside_a_graph_are_not_sized_for_its_capacity(dispatcher):
    job = DEEPSEEK | {"dispatcher": dispatcher}
    graphed, eager = answer(job, cuda_graphs=True), answer(job, cuda_graphs=False)
    assert graphed.activations_gib == approx(eager.activations_gib)


@pytest.mark.parametrize(
    ("flags", "is_assumed", "names_bf16"),
    [
        ("", True, True),
        ("--grad-precision fp32", True, False),
        ("--recompute full", False, False),
        ("--recompute-layers 9", False, False),
        ("--seq-len 2k", False, False),
    ],
)
def test_the_page_says_when_a_pinned_layout_was_given_recompute(cli, flags, is_assumed, names_bf16):
    job = "--model llama3-70b --system gb300 --gpus 64 --tp 1 --cp 1 --pp 4 --vpp 5 --micro-batch 1"
    page = cli(f"step-time {job} {flags}").words
    assert ("Full recompute is assumed" in page) == is_assumed
    assert ("--grad-precision bf16 needs less" in page) == names_bf16
    assert ("Full recompute is assumed" in cli(f"cost {job} {flags}").words) == is_assumed


@pytest.mark.parametrize("change", [{"vpp": 1}, {"recompute": "full"}])
def test_ep_overlap_is_off_by_default_where_megatron_refuses_it(change):
    job = DEEPSEEK | {"pp": 4, "vpp": 4, "recompute": "selective"}
    assert answer(job).ep_overlap
    usual, off, on = (answer(job | change, **s) for s in ({}, {"ep_overlap": 0}, {"ep_overlap": 1}))
    assert not usual.ep_overlap
    assert (usual.step_time_s, usual.memory_gib) == (off.step_time_s, off.memory_gib)
    assert on.step_time_s < off.step_time_s
    notes = rackcost.step_time(**job | change, ep_overlap=True).attrs["notes"]
    assert any("Megatron refuses" in note for note in notes)


def test_no_searched_layout_counts_on_an_overlap_that_megatron_refuses():
    found = rackcost.step_time(
        model=["qwen3-235b-a22b", "kimi-k2"], gpus=[128, 256], system=["gb200-nvl72", "dgx-h100"]
    )
    refused = (found.recompute == "full") | ((found.pp > 1) & (found.vpp == 1))
    assert refused.any()
    assert (found.ep_overlap == ~refused).all()
    edited = rackcost.step_time(found[refused].assign(vpp=2, recompute="selective"))
    assert edited.ep_overlap.all()
