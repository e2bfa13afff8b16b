"""Every answer of `collective`, worked from its equations."""

import csv
from math import log2, sqrt
from pathlib import Path

import pytest

import rackcost

CONSTANTS = Path(__file__).parents[2] / "data" / "constants" / "collectives.csv"
NVLINK, NIC = 900e9, 50e9  # of a GB200, in bytes a second
SIZE = 1e9


def fitted(name):
    """Blackwell's value, or else everyone's; a time comes in seconds."""
    rows = csv.DictReader(CONSTANTS.read_text(encoding="utf-8").splitlines())
    values = {row["owner"]: float(row["value"]) for row in rows if row["name"] == name}
    return values.get("blackwell", values["all"]) * (1e-6 if name.endswith("_us") else 1)


def total_s(latency_s, scale_up_s, nic_s, ramp_s):
    wire_s = (scale_up_s**8 + nic_s**8) ** (1 / 8)
    return latency_s + wire_s + sqrt(ramp_s * wire_s)


def ring_s(n, g, d, passes=1, size=SIZE, nic=NIC):
    sent = passes * size * (n - 1) / n
    hops_s = (d > 1) * (
        fitted("nic_hop_us") + (n - 1) * fitted("nic_step_us") * min(size / n / 65536, 1)
    )
    return total_s(
        fitted("launch_us") + passes * ((n - 1) * fitted("hop_us") + hops_s),
        sent / (NVLINK * fitted("scale_up_efficiency")),
        (d > 1) * sent / (g * nic * fitted("nic_efficiency")),
        fitted("ramp_us"),
    )


def answer(**options):
    (row,) = rackcost.collective(system="gb200-nvl72", **options).itertuples()
    return row


@pytest.mark.parametrize(
    ("where", "domains", "local_gpus"),
    [
        ({"placement": "packed"}, 2, 48),  # 25 nodes as 12 + 13
        ({"placement": "in-order"}, 2, 28),  # 18 + 7
        ({"placement": "scattered"}, 25, 4),
        ({"placement": "10"}, 3, 20),  # 10 + 10 + 5
        ({"placement": "16+9"}, 2, 36),
        ({"gpus_per_domain": 30}, 4, 10),
    ],
)
def test_where_100_gpus_lie(where, domains, local_gpus):
    row = answer(op="all-gather", gpus=100, size=SIZE, **where)
    assert (row.domains, row.local_gpus) == (domains, local_gpus)
    assert row.time_s == pytest.approx(ring_s(100, local_gpus, domains))
    assert row.slowdown == pytest.approx(ring_s(100, local_gpus, domains) / ring_s(100, 48, 2))


def test_a_scattered_all_reduce_is_two_passes_of_a_ring():
    row = answer(gpus=64, size=SIZE, placement="scattered")
    time_s = ring_s(64, 4, 16, passes=2)
    assert (row.algorithm, row.limited_by, row.buffer_bytes) == ("ring", "network", SIZE)
    assert (row.time_s, row.algbw_gb_s) == pytest.approx((time_s, 1 / time_s))
    assert row.busbw_gb_s == pytest.approx(2 * 63 / 64 / time_s)


@pytest.mark.parametrize("size", [2**15, 2**20, 2**21, 2**25])
def test_every_step_of_a_ring_across_the_network_waits_unless_it_is_tiny(size):
    row = answer(op="all-gather", gpus=32, size=size, gpus_per_domain=4)
    assert row.time_s == pytest.approx(ring_s(32, 4, 8, size=size))


def test_a_saved_network_latency_and_step_each_move_their_own_term(tmp_path):
    twice_us, step_us = 2e6 * fitted("nic_hop_us"), 2e6 * fitted("nic_step_us")
    (tmp_path / "systems.csv").write_text(
        f"name,base,nic_latency_us,nic_step_us\na,gb200,{twice_us},\nb,gb200,{twice_us},{step_us}\n"
    )
    times = rackcost.collective(
        system=["a", "b"], data=tmp_path, op="all-gather", gpus=32, size=SIZE, gpus_per_domain=4
    ).time_s
    hop_more_s = ring_s(32, 4, 8) + fitted("nic_hop_us")
    assert list(times) == pytest.approx([hop_more_s, hop_more_s + 31 * fitted("nic_step_us")])


def test_a_call_through_pytorch_takes_at_least_the_hosts_floor():
    small = answer(op="all-gather", gpus=8, size=8192, gpus_per_domain=4, timed_with="torch")
    assert (small.time_s, small.slowdown) == pytest.approx((95e-6, 1))
    assert (small.limited_by, small.algbw_gb_s) == ("host", pytest.approx(8192 / 95e3))
    large = answer(op="all-gather", gpus=8, size=SIZE, gpus_per_domain=4, timed_with="pytorch")
    assert (large.limited_by, large.time_s) == ("network", pytest.approx(ring_s(8, 4, 2)))


@pytest.mark.parametrize(("domains", "nic_passes"), [(1, 0), (2, 1), (4, 2)])
def test_a_small_all_reduce_is_a_tree(domains, nic_passes):
    row = answer(gpus=64, size=1e5, gpus_per_domain=64 // domains)
    latency_s = (
        fitted("launch_us")
        + 2 * 6 * fitted("tree_level_us")
        + 2 * log2(domains) * fitted("nic_hop_us")
    )
    relay = 1 + (domains > 1) * fitted("tree_relay") + (domains > 2) * fitted("tree_fork")
    time_s = total_s(
        latency_s,
        1e5 * (1 + 1 / 8) * relay / (NVLINK * fitted("switch_efficiency")),
        1e5 * nic_passes / (64 / domains * NIC * fitted("nic_efficiency")),
        fitted("tree_ramp") * 6 * latency_s,
    )
    assert (row.algorithm, row.limited_by) == ("tree", "latency")
    assert row.time_s == pytest.approx(time_s)


def test_an_all_to_all_sends_each_remote_share_through_its_own_nic():
    row = answer(op="all-to-all", gpus=32, size=SIZE, placement="2")
    remote_s = fitted("nic_hop_us") + 24 * fitted("nic_peer_us")
    time_s = total_s(
        fitted("launch_us") + 31 * fitted("peer_us") + remote_s,
        SIZE * 31 / 32 / (NVLINK * fitted("all_to_all_efficiency")),
        SIZE * 24 / 32 / (NIC * fitted("peer_nic_efficiency")),
        fitted("ramp_us"),
    )
    assert (row.algorithm, row.time_s) == ("direct", pytest.approx(time_s))


@pytest.mark.parametrize("gpus", [8, 48, 1024])
def test_a_send_recv_fills_less_of_a_nic_in_a_large_group(gpus):
    filled = min(max(fitted("send_recv_gpus") / gpus, fitted("send_recv_floor")), 1)
    time_s = total_s(
        fitted("launch_us") + fitted("hop_us") + fitted("nic_hop_us"),
        SIZE / (NVLINK * fitted("scale_up_efficiency")),
        SIZE / (NIC * fitted("peer_nic_efficiency") * filled),
        fitted("ramp_us"),
    )
    row = answer(op="send-recv", gpus=gpus, size=SIZE, placement="scattered")
    assert row.time_s == pytest.approx(time_s)


def test_a_throughput_dispatch_sends_a_token_once_to_each_place():
    row = answer(op="dispatch", gpus=32, placement="2")
    size = 4096 * (7168 + 7168 / 128 * 4)  # fp8, with a 32-bit scale for 128 values
    time_s = total_s(
        fitted("dispatch_launch_us") + fitted("dispatch_nic_hop_us"),
        size * 31 * (1 - (31 / 32) ** 8) / (NVLINK * fitted("dispatch_efficiency")),
        size * 3 * (1 - (3 / 4) ** 8) / (NIC * fitted("dispatch_nic_efficiency")),
        0,
    )
    assert (row.algorithm, row.buffer_bytes) == ("throughput", size)
    assert row.time_s == pytest.approx(time_s)


def test_a_low_latency_combine_sends_every_copy():
    row = answer(op="combine", gpus=32, placement="2", tokens_per_gpu=128, low_latency=True)
    copies = 128 * 7168 * 2 * 8 * fitted("combine_slowdown")
    time_s = total_s(
        fitted("low_latency_launch_us") + fitted("dispatch_nic_hop_us"),
        copies * 31 / 32 / (NVLINK * fitted("low_latency_efficiency")),
        copies * 24 / 32 / (NIC * fitted("dispatch_nic_efficiency")),
        0,
    )
    assert (row.algorithm, row.time_s) == ("low-latency", pytest.approx(time_s))


def test_the_nic_rate_is_the_given_one_and_the_spine_divides_it():
    ring = {"op": "all-gather", "gpus": 16, "size": SIZE, "placement": "scattered"}
    assert answer(**ring).effective_nic_gbps == 400
    row = answer(**ring, nic_gbps=200, oversubscription=4)
    assert row.effective_nic_gbps == 200
    assert row.time_s == pytest.approx(ring_s(16, 4, 4, nic=25e9 / 4))


@pytest.mark.parametrize(
    ("low_latency", "copies", "kernel"),
    [(False, 31 * (1 - (31 / 32) ** 8), "dispatch"), (True, 8 * 31 / 32, "low_latency")],
)
def test_a_dispatch_inside_one_domain(low_latency, copies, kernel):
    row = answer(op="dispatch", gpus=32, size=SIZE, placement="packed", low_latency=low_latency)
    wire_s = SIZE * copies / (NVLINK * fitted(f"{kernel}_efficiency"))
    assert row.time_s == pytest.approx(fitted(f"{kernel}_launch_us") + wire_s)


@pytest.mark.parametrize(
    ("op", "size", "measurements"),
    [
        ("all-reduce", 2**28, "256 MiB and up"),
        ("all-reduce", 2**28 - 1, "all sizes"),
        ("combine", 2**28, "dispatch and combine"),
    ],
)
def test_the_band_is_that_of_like_measurements(op, size, measurements):
    bands = csv.DictReader(CONSTANTS.with_stem("collectives_bands").read_text().splitlines())
    band = next(band for band in bands if band["class"] == measurements)
    row = answer(op=op, gpus=8, size=size, placement="packed")
    expected = [float(band[end]) - 1 for end in ("low", "high")]
    assert [row.band_low, row.band_high] == pytest.approx(expected)


def test_rows_beyond_the_measurements_say_so():
    frame = rackcost.collective(system=["h100", "mi300x"], gpus=[1440, 1448], placement="packed")
    assert list(frame.unmeasured) == ["", "over 1,440 GPUs", "AMD", "AMD; over 1,440 GPUs"]


def test_explain_prints_the_bytes_and_rates_of_each_link(cli):
    words = cli("collective --gpus 64 --size 1GiB --placement scattered --explain").words
    assert f"= 1.97 GiB / (900 GB/s x {fitted('scale_up_efficiency'):.3f})" in words  # 2 x 63/64
    assert f"= 1.97 GiB / (200 GB/s x {fitted('nic_efficiency'):.3f})" in words  # four NICs
