"""The closed forms of the what-if, against exact arithmetic and a seeded simulation."""

import heapq
from math import comb

import numpy as np
import pytest

import rackcost

RACK_NODES = 18
WARM_UP_LIFETIMES = 5


def simulate(racks, slice_nodes, occupancy, mix, scheduler, lifetimes=30, seed=1):
    """Mean occupancy, free slices and stranded nodes, as jobs come and go at random.

    Arrivals are Poisson, lifetimes exponential with mean 1, and a job that cannot start is lost.
    """
    random = np.random.default_rng(seed)
    sizes = np.array(list(mix))
    rates = occupancy * racks * RACK_NODES * np.array(list(mix.values())) / sizes
    count = int(rates.sum() * lifetimes)
    arrivals = np.cumsum(random.exponential(1 / rates.sum(), count))
    free, segments = np.full(racks, RACK_NODES), np.zeros(racks, int)
    running, seen, work = [], [], 0
    for now, size in zip(arrivals, random.choice(sizes, count, p=rates / rates.sum()), strict=True):
        while running and running[0][0] < now:
            _, ended, part, places = heapq.heappop(running)
            np.add.at(free, places, part)
            np.add.at(segments, places, -int(part == slice_nodes))
            work -= ended
        if now > WARM_UP_LIFETIMES:
            slices, left = np.divmod(free, slice_nodes)
            spare = np.minimum(left, RACK_NODES % slice_nodes)[slices + segments > 0].sum()
            unused = racks * RACK_NODES - work - slices.sum() * slice_nodes
            seen.append((work / racks / RACK_NODES, slices.sum(), unused - spare))
        part = min(size, slice_nodes) if scheduler == "packing" else 1
        if (free // part).sum() * part < size:
            continue
        places = []
        for _ in range(-(-size // part)):
            if scheduler == "packing":
                places.append(np.where(free >= part, free, 99).argmin())
            else:
                places.append(np.searchsorted(free.cumsum(), random.integers(free.sum()), "right"))
            free[places[-1]] -= part
        np.add.at(segments, places, int(part == slice_nodes))
        work += size
        heapq.heappush(running, (now + random.exponential(), size, part, places))
    return np.mean(seen, axis=0)


def predict(folder, racks, slice_nodes, occupancy, mix, scheduler):
    path = folder / "mix.csv"
    path.write_text("nodes,share\n" + "".join(f"{k},{share}\n" for k, share in mix.items()))
    return rackcost.fragmentation(
        racks=racks, slice=slice_nodes, occupancy=occupancy, job_mix=path, scheduler=scheduler
    ).iloc[0]


@pytest.mark.parametrize(
    ("racks", "slice_nodes", "occupancy", "mix", "scheduler"),
    [
        (48, 16, 0.15, {1: 0.5, 4: 0.5}, "blind"),
        (48, 9, 0.45, {2: 0.5, 8: 0.5}, "blind"),
        (48, 16, 0.5, {2: 0.3, 8: 0.3, 16: 0.4}, "packing"),
        (96, 16, 0.7, {1: 0.05, 4: 0.25, 32: 0.7}, "packing"),
        (96, 9, 0.6, {4: 0.4, 16: 0.6}, "packing"),
        (96, 18, 0.5, {6: 0.5, 32: 0.5}, "packing"),
    ],
)
def test_closed_form_follows_a_simulation(tmp_path, racks, slice_nodes, occupancy, mix, scheduler):
    reached, slices, stranded = simulate(racks, slice_nodes, occupancy, mix, scheduler)
    row = predict(tmp_path, racks, slice_nodes, reached, mix, scheduler)
    nodes = racks * RACK_NODES
    assert row.free_slices * slice_nodes == pytest.approx(slices * slice_nodes, abs=0.025 * nodes)
    assert row.stranded_nodes == pytest.approx(stranded, abs=0.03 * nodes)


def test_packing_is_optimistic_for_sizes_that_fit_together_badly(tmp_path):
    mix = {3: 0.25, 7: 0.25, 11: 0.25, 20: 0.25}
    reached, slices, _ = simulate(128, 16, 0.6, mix, "packing")
    excess = predict(tmp_path, 128, 16, reached, mix, "packing").free_slices - slices
    assert 0.025 < excess * 16 / (128 * RACK_NODES) < 0.08


@pytest.mark.parametrize("slice_nodes", [1, 8, 16, 18])
@pytest.mark.parametrize("busy", [0, 0.1, 1])
def test_blind_is_the_binomial_sum(slice_nodes, busy):
    expected = sum(
        comb(18, free) * (1 - busy) ** free * busy ** (18 - free) * (free // slice_nodes)
        for free in range(19)
    )
    row = rackcost.fragmentation(racks=10, occupancy=busy, slice=slice_nodes, scheduler="blind")
    assert row.free_slices[0] == pytest.approx(10 * expected, abs=1e-8)


@pytest.mark.parametrize(
    ("job_nodes", "slice_nodes", "jobs", "slices", "rounding"),
    [
        (16, 16, 9, 11, 0),
        (12, 16, 9, 11, 9 * 6),  # a rack each
        (20, 16, 9, 2, 9 * 12),  # two slices each
        (32, 18, 9, 2, 9 * 4),
    ],
)
def test_rounding_by_counting(job_nodes, slice_nodes, jobs, slices, rounding):
    row = rackcost.fragmentation(
        racks=20,
        occupancy=jobs * job_nodes / 360,
        job_mix=job_nodes,
        slice=slice_nodes,
        scheduler="packing",
    ).iloc[0]
    assert (row.free_slices, row.rounding_nodes) == pytest.approx((slices, rounding))
    assert row.stranded_usd_per_day == pytest.approx(rounding * 4 * row.usd_per_gpu_hour * 24)


def test_every_free_node_is_counted_once():
    table = rackcost.fragmentation(
        racks=[1, 128, 1_000_000],
        occupancy="0..1+0.05",
        slice="1..18",
        job_mix=["acme_seren", "acme_kalos", "helios", "philly", "microsoft_itp", "5", "1000000"],
    )
    parts = table[["free_slices", "spare_nodes", "stranded_nodes", "rounding_nodes"]]
    assert (parts >= 0).all(axis=None)
    counted = table.free_slices * table["slice"] + table.spare_nodes + table.stranded_nodes
    assert counted.to_numpy(float) == pytest.approx(table.free_nodes.to_numpy(), abs=1e-5)
    assert (table.rounding_nodes <= table.stranded_nodes + 1e-6).all()
    assert (table.stranded_nodes[table.occupancy == 0] == 0).all()
