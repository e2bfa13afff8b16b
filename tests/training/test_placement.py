"""Spans against an enumeration of ranks, and packed against every possible split."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rackcost
from rackcost.formulas import layout as grid
from rackcost.formulas.placement import Group, balanced, group_span, split_span, uniform
from rackcost.formulas.transformer import example_shape


def enumerated(gpus, stride, size, domain_of):
    """The fewest members in one domain, and the most domains, over every group."""
    firsts = [rank for rank in range(gpus) if rank // stride % size == 0]
    groups = [Counter(domain_of(first + stride * i) for i in range(size)) for first in firsts]
    return min(min(group.values()) for group in groups), max(map(len, groups))


def spanned(gpus, stride, size, arrangement):
    span = group_span(np.array([gpus]), Group(np.array([stride]), np.array([size])), arrangement)
    return span.local_gpus[0], span.domains[0]


@settings(max_examples=300)
@given(st.integers(1, 40), st.integers(1, 24), st.integers(1, 9), st.integers(1, 18))
def test_even_fills_agree_with_enumeration(stride, size, blocks, nodes):
    gpus, domain = stride * size * blocks, 4 * nodes
    expected = enumerated(gpus, stride, size, lambda rank: rank // domain)
    assert spanned(gpus, stride, size, uniform(np.array([domain]))) == expected


@settings(max_examples=200)
@given(st.integers(1, 8), st.integers(2, 40), st.integers(1, 4), st.sampled_from([8, 16, 24]))
def test_balanced_fills_agree_with_enumeration(stride, size, blocks, unit):
    gpus = stride * size * blocks
    spread = balanced(np.array([unit]), np.array([gpus]), np.array([72]))
    ends = [int(spread.first_rank(domain)[0]) for domain in range(1, int(spread.parts[0]) + 1)]
    assert max(np.diff([0, *ends])) <= 72
    expected = enumerated(gpus, stride, size, lambda rank: sum(rank >= end for end in ends))
    assert spanned(gpus, stride, size, spread) == expected


@given(st.lists(st.integers(1, 18), min_size=2, max_size=5), st.data())
def test_splits_agree_with_enumeration(nodes, data):
    gpus = 4 * sum(nodes)
    pairs = [(s, n) for s, n in product(range(1, 17), range(1, gpus + 1)) if gpus % (s * n) == 0]
    stride, size = data.draw(st.sampled_from(pairs))
    ends = np.cumsum(nodes) * 4
    expected = enumerated(gpus, stride, size, lambda rank: int((rank >= ends).sum()))
    assert split_span(gpus, stride, size, [4 * count for count in nodes]) == expected


@pytest.mark.parametrize("order", ["tp-cp-ep-dp-pp", "tp-cp-ep-pp-dp", "tp-pp-cp-ep-dp"])
def test_strides_follow_the_rank_order(order):
    names = order.split("-")
    job = grid.example_job(example_shape(), 120)
    job = job._replace(order=grid.RankOrder(*map(names.index, grid.RankOrder._fields)))
    groups = grid.strides_and_sizes(job, grid.example_layout(tp=2, cp=3, pp=4))
    sizes = {"tp": 2, "cp": 3, "ep": 1, "dp": 5, "pp": 4}
    ranks = np.arange(120).reshape([sizes[name] for name in reversed(names)])
    for name in ("tp", "cp", "pp"):
        first_group = np.moveaxis(ranks, 4 - names.index(name), 0).reshape(sizes[name], -1)[:, 0]
        stride, size = getattr(groups, name)
        assert (stride * np.arange(size)).tolist() == first_group.tolist()


def splits(nodes, parts):
    if parts == 1:
        return [[nodes]] if 1 <= nodes <= 18 else []
    return [[n, *rest] for n in range(1, 19) for rest in splits(nodes - n, parts - 1)]


@pytest.mark.parametrize(
    "job",
    [
        {"model": "deepseek-v3", "gpus": 128, "tp": 1, "cp": 1, "pp": 2, "ep": 32},
        {"model": "qwen3-235b", "gpus": 96, "tp": 8, "cp": 4, "pp": 1, "ep": 48},
        {"model": "llama3-70b", "gpus": 160, "tp": 8, "cp": 2, "pp": 1},
        {"model": "llama3-8b", "gpus": 104, "tp": 1, "cp": 1, "pp": 2},
    ],
)
def test_no_split_over_two_or_three_racks_beats_packed(job):
    nodes = job["gpus"] // 4
    every = ["+".join(map(str, split)) for parts in (2, 3) for split in splits(nodes, parts)]
    fixed = {"etp": 1, "vpp": 1, "micro_batch": 1, "global_batch": 1200}
    steps = rackcost.step_time(**job, **fixed, placement=["packed", *every]).step_time_s
    assert steps[0] == pytest.approx(steps[1:].min(), rel=1e-9)


def test_stages_that_end_inside_a_node_leave_packed_within_a_hair_and_no_loss_negative():
    every = ["+".join(map(str, split)) for split in splits(25, 2) + splits(25, 3)]
    job = {"model": "llama3-8b", "gpus": 100, "tp": 1, "cp": 1, "pp": 2, "global_batch": 1200}
    frame = rackcost.step_time(**job, vpp=1, micro_batch=1, placement=["packed", *every])
    assert frame.step_time_s[0] == pytest.approx(frame.step_time_s.min(), rel=1e-4)
    assert frame.throughput_loss.min() == 0


def test_an_uneven_split_cuts_the_expert_group_that_an_even_one_keeps():
    frame = rackcost.step_time(model="deepseek-v3", gpus=128, ep=32, placement=["16+16", "18+14"])
    assert ["ep" in groups.split() for groups in frame.off_nvlink] == [False, True]
    assert frame.throughput_loss[0] == 0
    assert frame.ep_s[1] > 3 * frame.ep_s[0]


def test_on_eight_gpu_nodes_only_oversubscription_separates_placements(cli):
    job = {"model": "llama3-70b", "gpus": 64, "system": "hgx-b200"}
    assert set(rackcost.step_time(**job).throughput_loss) == {0}
    assert (rackcost.step_time(**job, oversubscription=4).throughput_loss > 0).tolist() == [0, 0, 1]
    page = cli("step-time --model llama3-70b --gpus 64 --system hgx-b200").words
    assert "the node is the NVLink domain" in page
