"""The closed forms against a job that is followed from event to event, node by node."""

import numpy as np
import pytest

import rackcost
from rackcost.formulas import cuts, elastic, fleet

DAY_S, RACK, SAVE_S, RESTART_S = 86_400, 18, 60, 600


def place(up, size, slices, replica):
    """The first healthy nodes of each rack, in whole slices and whole replicas."""
    order = np.cumsum(up, axis=1)
    nodes = np.flatnonzero(up & (order <= order[:, -1:] // size * size))
    return nodes[: min(slices, len(nodes) // size // replica * replica) * size]


def simulate(
    racks, size, slices, days, interval_s=3600, replica=None, soft_days=np.inf, group=1, struck=0
):
    """Kept work, the running share, and stops for lack of slices a year.

    A job whose groups are cut runs at 0.7. With ``struck``, half of the faults come in waves
    that each take this share of the nodes.
    """
    rng, up = np.random.default_rng(13), np.ones((racks, RACK), bool)
    job = place(up, size, slices, replica or slices)
    now = began = kept = running = stops = 0.0
    lone = 1 / 490 / (2 if struck else 1)
    while now < days:
        healthy = np.flatnonzero(up)
        rates = np.cumsum(
            [
                len(healthy) * lone,
                (up.size - len(healthy)) / 10,
                len(job) / soft_days,
                lone / struck if struck else 0,
            ]
        )
        wait = rng.exponential(1 / rates[-1])
        now, running = now + wait, running + wait * (len(job) > 0)
        event = ("fault", "repair", "soft", "wave")[
            np.searchsorted(rates, rng.random() * rates[-1])
        ]
        if event == "fault":
            up.flat[healthy[rng.integers(len(healthy))]] = False
        elif event == "wave":
            up &= rng.random(up.shape) > struck
        elif event == "repair":
            up.flat[np.flatnonzero(~up)[rng.integers(up.size - len(healthy))]] = True
        failed = event == "soft" or not up.flat[job].all()
        if not failed and len(job) == slices * size:
            continue
        moved = place(up, size, slices, replica or slices)
        if failed or len(moved) > len(job):
            saves = max((now - began) * DAY_S - RESTART_S, 0) / (interval_s + SAVE_S)
            homes = (job // RACK).reshape(-1, group)
            speed = 1 if (homes == homes[:, :1]).all() else 0.7
            # A job that grows saves first, so it loses no work.
            kept += (saves // 1 if failed else saves) * interval_s * speed * len(job)
            job, began, stops = moved, now, stops + (len(moved) == 0)
    return kept / (now * DAY_S * slices * size), running / now, stops / now * 365.25


def closed_form(racks, size, slices, interval_s=3600, replica=None, soft_days=None, group=1):
    rack = fleet.Rack(*np.array([[RACK], [size], [0.02], [0], [1]]))
    job = np.array([[racks], [slices]], float)
    (mtbf_s,) = rackcost.checkpoint(gpus=4 * size * slices, soft_mtbf_days=soft_days).job_mtbf_s
    sizes = elastic.running_sizes(rack, *job, np.array([replica or slices]))
    shares, _ = elastic.kept_shares(*sizes, mtbf_s, interval_s, SAVE_S, 0, RESTART_S, 0)
    hard_share = mtbf_s * size * slices / (490 * DAY_S)
    uncut = cuts.smallest_piece_law(rack, *job, np.array([group]), hard_share)[0, 0]
    return shares.useful[0] * (0.7 + 0.3 * uncut)


@pytest.mark.parametrize(
    ("case", "options", "days", "error"),
    [
        ((32, 16, 28), {"interval_s": 1700, "soft_days": 185}, 800, 0.003),
        ((32, 16, 32), {"interval_s": 3200, "replica": 1}, 2000, 0.003),
        ((32, 16, 32), {"interval_s": 3200, "replica": 4}, 2000, 0.008),
        ((4, 1, 64), {"group": 2}, 20_000, 0.01),
        ((4, 1, 64), {"group": 2, "soft_days": 185}, 10_000, 0.012),
        ((32, 8, 60), {"group": 16}, 3000, 0.02),
    ],
)
def test_kept_work(case, options, days, error):
    kept, _, _ = simulate(*case, days, **options)
    assert closed_form(*case, **options) == pytest.approx(kept, abs=error)


def test_a_rigid_job_waits_and_stops_as_often_as_spares_says():
    _, running, stops = simulate(3, 9, 5, 30_000)
    (row,) = rackcost.spares(need_gpus=5 * 36, slice=9, availability=0.7).itertuples()
    assert row.racks_needed == 3
    assert row.shortfalls_per_year == pytest.approx(stops, rel=0.1)
    rack = fleet.Rack(*np.array([[RACK], [9], [0.02], [0], [1]]))
    assert fleet.p_enough_slices(rack, *np.array([[3], [5]])) == pytest.approx(running, abs=0.02)


def test_racks_for_independent_failures_fall_short_in_waves_as_spares_says():
    (row,) = rackcost.spares(need_gpus=2048, slice=16).itertuples()
    _, running, _ = simulate(row.racks_needed, 16, 32, 6000, struck=0.05)
    assert running < 0.98
    assert row.availability_in_waves == pytest.approx(running, abs=0.025)
