"""Every answer of ``fragmentation``, against counting and exact arithmetic."""

from itertools import product
from math import sqrt

import pytest

import rackcost

# With slices of 8: a has two and 2 spares; b runs one, and a broken node has used up a spare;
# c has none, so its 5 free nodes are stranded. Job 2 would fit in one rack, and job 3 would not.
CLUSTER = """node,rack,state,job
a[01-18],a,idle,
b[01-08],b,alloc,1
b[09-10],b,alloc,2
b11,b,down,
b[12-18],b,idle,
c[01-04],c,alloc,2
c[05-11],c,alloc,3
c[12-13],c,resv,
c[14-18],c,idle,
d[01-18],d,alloc,3
"""


@pytest.fixture
def topology(tmp_path):
    (path := tmp_path / "cluster.csv").write_text(CLUSTER)
    return path


def answers(frame, expected):
    (row,) = frame.to_dict("records")
    return {name: row[name] for name in expected}


def test_a_snapshot_is_counted_node_by_node(topology):
    expected = {
        "total_racks": 4,
        "total_nodes": 72,
        "busy_nodes": 8 + 6 + 25,
        "down_nodes": 1 + 2,
        "free_nodes": 18 + 7 + 5,
        "free_slices": 2,
        "spare_nodes": 2 + 1,
        "stranded_nodes": 6 + 5,
        "straddling_jobs": 1,
        "stranded_usd_per_day": 11 * 4 * 2.5 * 24,
        "usd_per_gpu_hour": 2.5,
    }
    assert (
        answers(rackcost.fragmentation(topology=topology, slice=8, price=2.5), expected) == expected
    )


def test_a_blind_scheduler_against_every_state_of_a_rack():
    """A rack of 9 nodes holds two slices of 4, and one spare."""
    slices = spare = stranded = 0.0
    for nodes in product((0, 1), repeat=9):
        free = sum(nodes)
        racks = 10 * 0.7**free * 0.3 ** (9 - free)
        stands_by = free >= 4 and free % 4 > 0
        slices += racks * (free // 4)
        spare += racks * stands_by
        stranded += racks * (free % 4 - stands_by)
    expected = {
        "total_nodes": 90,
        "busy_nodes": 27,
        "free_nodes": 63,
        "free_slices": slices,
        "spare_nodes": spare,
        "stranded_nodes": stranded,
        "rounding_nodes": 0,
        "stranded_usd_per_day": stranded * 4 * 3 * 24,
    }
    frame = rackcost.fragmentation(
        system="gb200-nvl36", racks=10, occupancy=0.3, slice=4, scheduler="blind", price=3
    )
    assert answers(frame, expected) == pytest.approx(expected)


def test_a_packing_scheduler_against_the_documented_equations(tmp_path):
    """900 nodes of work: 18 jobs of 20 nodes, and 90 jobs of 6."""
    (path := tmp_path / "mix.csv").write_text("nodes,share\n20,0.4\n6,0.6\n")
    empty_racks = 100 - 18 * 2 - 90 / 3
    slices = empty_racks - sqrt(90 * 6**2) / 18
    spare = 2 * (18 * 2 + slices)
    expected = {
        "total_nodes": 1800,
        "busy_nodes": 900,
        "free_nodes": 900,
        "free_slices": slices,
        "spare_nodes": spare,
        "stranded_nodes": 900 - 16 * slices - spare,
        "rounding_nodes": 18 * (32 - 20),
    }
    frame = rackcost.fragmentation(racks=100, occupancy=0.5, job_mix=path, scheduler="packing")
    assert answers(frame, expected) == pytest.approx(expected)


def test_the_rack_that_is_nearest_to_a_slice(topology):
    frame = rackcost.fragmentation(topology=topology, slice=[8, 16])
    names = ["leftover_nodes", "nearest_rack", "nodes_short"]
    assert frame[names].to_numpy().tolist() == [[2 + 7 + 5, "b", 1], [2 + 7 + 5, "b", 9]]
    topology.write_text("node,rack,state\nn[1-9],a,idle\n")
    row = rackcost.fragmentation(topology=topology, slice=4)[names]
    assert (row.leftover_nodes[0], row.nearest_rack[0], row.nodes_short.isna()[0]) == (1, "", True)


def test_the_table_of_racks(topology):
    frame = rackcost.fragmentation(topology=topology, slice=8, price=[1, 2], table="racks")
    assert frame.loc[:, "rack":"stranded_nodes"].to_dict("list") == {
        "rack": ["a", "b", "c", "d"],
        "total_nodes": [18, 18, 18, 18],
        "busy_nodes": [0, 10, 11, 18],
        "down_nodes": [0, 1, 2, 0],
        "free_nodes": [18, 7, 5, 0],
        "free_slices": [2, 0, 0, 0],
        "spare_nodes": [2, 1, 0, 0],
        "stranded_nodes": [0, 6, 5, 0],
    }


def test_the_table_of_jobs(topology):
    frame = rackcost.fragmentation(topology=topology, slice=8, table="jobs")
    names = ["job_id", "nodes", "job_racks", "racks_spanned", "straddling"]
    assert frame[names].to_numpy().tolist() == [
        ["2", 6, "b c", 2, True],
        ["3", 25, "c d", 2, False],
        ["1", 8, "b", 1, False],
    ]


def test_the_curves():
    """A whole rack of 18 is free only if each of its nodes is."""
    frame = rackcost.fragmentation(racks=[5, 10], occupancy=[0.1, 0.2], slice=18, table="curves")
    assert len(frame) == 2 * 2 * 101
    curve = frame[(frame.racks == 10) & (frame.scheduler == "blind")]
    expected = [10 * (1 - percent / 100) ** 18 for percent in range(101)]
    assert curve.free_slices.tolist() == pytest.approx(expected, abs=1e-8)


def test_a_table_that_does_not_apply_has_no_rows(topology):
    assert rackcost.fragmentation(table="racks").empty
    assert rackcost.fragmentation(table="jobs").empty
    assert rackcost.fragmentation(topology=topology, table="curves").empty


def test_explain_gives_the_terms_before_they_are_capped(cli):
    """27 jobs of 32 nodes want 54 racks of the 50, so 108 spares where 36 nodes are free."""
    page = cli("fragmentation --racks 50 --occupancy 0.96 --job-mix 32 --explain")
    assert "min(0 + 108; 36.0) = 36.0" in page.words


def test_stranded_nodes_lose_money_only_as_far_as_slices_are_wanted(topology):
    """Two slices of 8 are free, and 11 nodes are stranded."""
    frame = rackcost.fragmentation(topology=topology, slice=8, price=2, waiting_slices=[2, 3, 4])
    assert frame.wanted_nodes.tolist() == [0, 8, 11]
    assert frame.lost_usd_per_day.tolist() == [0, 8 * 4 * 2 * 24, 11 * 4 * 2 * 24]


def test_the_wanted_slices_are_those_of_the_pending_jobs(topology, tmp_path):
    assert rackcost.fragmentation(topology=topology, slice=8).wanted_slices[0] == 1
    (jobs := tmp_path / "squeue").write_text(
        "JOBID|STATE|NODES|NODELIST\n1|PENDING|20|\n2|PENDING|7|\n3|PENDING|8|\n4|FAILED|8|\n"
    )
    assert rackcost.fragmentation(topology=topology, jobs=jobs, slice=8).wanted_slices[0] == 3 + 1


def test_a_what_if_has_its_largest_job_wait(cli):
    frame = rackcost.fragmentation(racks=32, occupancy=[0.1, 0.8], job_mix=40, scheduler="blind")
    assert frame.wanted_slices.tolist() == [3, 3]
    assert frame.wanted_nodes.tolist() == pytest.approx([0, 3 * 16])
    assert rackcost.fragmentation(job_mix=4).lost_usd_per_day.tolist() == [0, 0]
    assert "at no loss" in cli("fragmentation --racks 32 --occupancy 0.1").words
