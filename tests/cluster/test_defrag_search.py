"""The search for the cheapest jobs, against brute force over nodes."""

import itertools

import numpy as np
import pytest

from rackcost.cluster.defrag import search as defrag_search
from rackcost.cluster.defrag.plan import Request, make_plan
from rackcost.cluster.readers.scheduler_file import Job, State
from rackcost.cluster.readers.snapshot import Snapshot
from rackcost.cluster.snapshot import count_racks
from rackcost.errors import InputError


def random_case(seed):
    """Three small racks with jobs that span racks, share nodes, drain or are protected."""
    random = np.random.default_rng(seed)
    racks = {rack: [f"{rack}{at}" for at in range(random.integers(4, 8))] for rack in "abc"}
    nodes = [node for rack in racks.values() for node in rack]
    jobs = [
        Job(
            str(number),
            tuple(random.choice(nodes, random.integers(1, 5), replace=False).tolist()),
            "",
            checkpoint_age_s=float(random.choice([0, 60, 500, 3000, 100_000])),
            protected=random.random() < 0.1,
        )
        for number in range(8)
    ]
    busy = {node for job in jobs for node in job.nodes}
    states = {node: State.BUSY if node in busy else State.FREE for node in nodes}
    states[str(random.choice(nodes))] = State.DOWN
    request = Request(int(random.integers(2, 5)), int(random.integers(1, 5)), 0, seed % 2 * 600, "")
    return Snapshot(racks, states, jobs), request


def is_enough(snapshot, request, gone):
    held = {node for job in snapshot.jobs if job not in gone for node in job.nodes}
    usable = {node for node, state in snapshot.states.items() if state != State.DOWN} - held
    slices = [len(usable & set(rack)) // request.slice_nodes for rack in snapshot.racks.values()]
    return sum(slices) >= request.want


def node_seconds(jobs, request):
    return sum(len(job.nodes) * (job.checkpoint_age_s + request.restart_s) for job in jobs)


def brute_force(snapshot, request):
    jobs = [job for job in snapshot.jobs if not job.protected]
    subsets = (c for size in range(len(jobs) + 1) for c in itertools.combinations(jobs, size))
    costs = [node_seconds(gone, request) for gone in subsets if is_enough(snapshot, request, gone)]
    return min(costs, default=None)


@pytest.mark.parametrize("out_of_time", [False, True])
def test_against_brute_force(monkeypatch, out_of_time):
    if out_of_time:
        monkeypatch.setattr(defrag_search, "SEARCH_S", 0.0)
    impossible = gaps = 0
    for seed in range(80):
        snapshot, request = random_case(seed)
        best = brute_force(snapshot, request)
        if best is None:
            impossible += 1
            with pytest.raises(InputError, match="cannot be met"):
                make_plan(count_racks(snapshot), request, print)
            continue
        plan = make_plan(count_racks(snapshot), request, print)
        gone = [each.job for each in plan.preemptions]
        cost = node_seconds(gone, request)
        assert is_enough(snapshot, request, gone)
        assert not any(job.protected for job in gone)
        assert not any(is_enough(snapshot, request, set(gone) - {job}) for job in gone)
        assert cost * (1 - plan.gap) - 1e-6 <= best <= cost
        gaps += plan.gap > 0
    assert 5 < impossible < 40
    assert bool(gaps) == out_of_time
