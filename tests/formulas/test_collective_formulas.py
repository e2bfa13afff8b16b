"""The collectives' formulas against exact arithmetic, a simulated router and their own promises."""

import numpy as np
import pytest

from rackcost.catalog.tables import Catalog
from rackcost.formulas import collectives, dispatch
from rackcost.formulas.collectives import Fabric
from rackcost.formulas.placement import Span
from rackcost.network.fabric import system_fabric

ROWS = 4000
IDEAL = Fabric(900e9, 50e9)


def moe(function, **keywords):
    return lambda size, span, fabric: function(size, 1.0, 8.0, span, fabric, **keywords)


NCCL = {
    "all-reduce": collectives.all_reduce_s,
    "all-gather": collectives.all_gather_s,
    "reduce-scatter": collectives.reduce_scatter_s,
    "all-to-all": collectives.all_to_all_s,
    "send-recv": collectives.send_recv_s,
}
OPS = NCCL | {
    "dispatch": moe(dispatch.dispatch_s),
    "limited dispatch": moe(dispatch.dispatch_s, reach=0.375),
    "decode combine": moe(dispatch.combine_s, low_latency=True),
}
every_op = pytest.mark.parametrize("op", OPS)


@pytest.fixture(params=["gb200-nvl72", "dgx-a100", "dgx-h100", "mi300x"])
def cases(request):
    """Random sizes, spans and link rates, with one system's constants."""
    random, catalog = np.random.default_rng(0), Catalog()
    gpus = np.round(2 ** random.uniform(1, 12, ROWS))
    domains = np.minimum(np.floor(2 ** random.uniform(0, 7, ROWS)), gpus)
    local = np.where(domains == 1, gpus, np.ceil(random.random(ROWS) * (gpus // domains)))
    fabric = system_fabric(catalog.system(request.param), catalog)._replace(
        scale_up_bytes_s=10 ** random.uniform(10, 13, ROWS),
        nic_bytes_s=10 ** random.uniform(8, 13, ROWS),
    )
    return 2 ** random.uniform(0, 36, ROWS), Span(gpus, local, domains), fabric


def span(gpus, local, domains):
    return Span(*(np.array([float(each)]) for each in (gpus, local, domains)))


@pytest.mark.parametrize(
    ("op", "where", "expected_s"),
    [
        ("all-gather", (16, 16, 1), 15 / 16 / 900),
        ("all-reduce", (16, 16, 1), 2 * 15 / 16 / 900),
        ("reduce-scatter", (16, 2, 8), 15 / 16 / (2 * 50)),
        ("all-reduce", (16, 2, 8), 2 * 15 / 16 / (2 * 50)),
        ("all-reduce", (4, 2, 2), 1 / (2 * 50)),  # between two domains the buffer crosses once
        ("all-to-all", (16, 4, 4), 12 / 16 / 50),
        ("send-recv", (16, 4, 4), 1 / 50),
        ("decode combine", (16, 4, 4), 8 * 12 / 16 / 50),
    ],
)
def test_a_gigabyte_on_ideal_links(op, where, expected_s):
    assert OPS[op](1e9, span(*where), IDEAL) == pytest.approx(expected_s, rel=1e-4)


def test_a_mesh_gives_a_group_only_the_links_between_its_members():
    mesh = Fabric(7 * 64e9, 50e9, mesh_peers=7)
    assert collectives.all_gather_s(1e9, span(4, 4, 1), mesh) == pytest.approx(0.75 / (3 * 64))
    assert collectives.send_recv_s(1e9, span(8, 8, 1), mesh) == pytest.approx(1 / 64)


@every_op
def test_no_bytes_or_no_peer_take_no_time(op, cases):
    size, group, fabric = cases
    assert not OPS[op](0 * size, group, fabric).any()
    lone = np.arange(ROWS) % 2 == 0
    time_s = OPS[op](size, Span(*(np.where(lone, 1.0, each) for each in group)), fabric)
    assert not time_s[lone].any()
    assert time_s[~lone].all()
    assert not OPS[op](size, Span(*np.ones((3, ROWS))), fabric).any()


@every_op
def test_nothing_better_is_ever_slower(op, cases):
    size, group, fabric = cases
    gpus, local, domains = group
    ceiling_s, fewer = OPS[op](size, group, fabric) * (1 + 1e-12), np.maximum(domains - 1, 1)
    for better in (
        Span(gpus, np.minimum(local + 1, gpus // domains), domains),
        Span(gpus, np.where(fewer == 1, gpus, local), fewer),
        Span(gpus, gpus, np.ones(ROWS)),
    ):
        assert (OPS[op](size, better, fabric) <= ceiling_s).all()
    for link in ("scale_up_bytes_s", "nic_bytes_s"):
        faster = fabric._replace(**{link: getattr(fabric, link) * 1.3})
        assert (OPS[op](size, group, faster) <= ceiling_s).all()
    assert (OPS[op](size * 0.9, group, fabric) <= ceiling_s).all()


@pytest.mark.parametrize("op", NCCL)
def test_nothing_beats_the_links(op, cases):
    size, (gpus, local, domains), fabric = cases
    time_s = NCCL[op](size, Span(gpus, local, domains), fabric)
    whole = op in ("all-reduce", "send-recv")
    # What one GPU must receive, and what must enter the emptiest domain.
    into_gpu = size * (1 if whole else 1 - 1 / gpus)
    into_domain = size * (domains > 1) * (1 if whole else 1 - local / gpus)
    into_domain *= local if op == "all-to-all" else 1
    mesh_allowance = 8 / 7 if fabric.mesh_peers else 1  # a ring that leaves a mesh adds a NIC
    assert (time_s >= into_gpu / (fabric.scale_up_bytes_s * mesh_allowance)).all()
    assert (time_s >= into_domain / (local * fabric.nic_bytes_s)).all()


@pytest.mark.parametrize(
    ("place_gpus", "gpus", "top_groups"),
    [
        (1, 8, 8),
        (4, 64, 8),
        (8, 32, 8),
        (16, 32, 8),
        (8, 64, 4),
        (4, 64, 4),
        (8, 32, 4),
        (8, 16, 4),
    ],
)
def test_copies_agree_with_a_simulated_router(place_gpus, gpus, top_groups):
    random, tokens, experts = np.random.default_rng(1), 8000, 256
    allowed = random.random((tokens, 8)).argsort().argsort() < top_groups
    scores = random.random((tokens, experts)) * np.repeat(allowed, experts // 8, axis=1)
    chosen_gpus = scores.argsort()[:, -8:] * gpus // experts
    wanted = (chosen_gpus < place_gpus).any(axis=1).mean()
    received = wanted * (gpus - place_gpus) / place_gpus
    copies = dispatch.copies_received(np.array([place_gpus / gpus]), 8, top_groups / 8)
    assert copies == pytest.approx(received, rel=0.06)
