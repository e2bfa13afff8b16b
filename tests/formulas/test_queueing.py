"""The queue's formulas, against Erlang's recursion and a simulation."""

import heapq

import numpy as np
import pytest
from pytest import approx

from rackcost.catalog.files import builtin_rows
from rackcost.formulas import queueing


def erlang_c(servers, load):
    blocked = 1.0
    for count in range(1, servers + 1):
        blocked = load * blocked / (count + load * blocked)
    return blocked / (1 - load / servers * (1 - blocked))


@pytest.mark.parametrize("servers", [1, 2, 7, 100, 20_000])
def test_the_chance_of_waiting_is_erlangs(servers):
    loads = servers * np.array([1e-9, 0.01, 0.5, 0.9, 0.99, 0.999])
    exact = [erlang_c(servers, load) for load in loads]
    assert queueing.wait_chance(np.full(6, float(servers)), loads) == approx(exact, rel=1e-3)


@pytest.mark.parametrize("run", builtin_rows("measurements/queue_waits")[:5])
def test_waits_are_within_a_fifth_of_the_simulated_table(run):
    servers, busy, variation = (np.array(float(run[n])) for n in list(run)[:3])
    simulated = float(run["measured_mean_wait"]), float(run["measured_p99_wait"])
    assert np.ravel(queueing.wait(servers, busy, 1, variation)) == approx(simulated, rel=0.2)


@pytest.mark.parametrize(("servers", "busy", "variation"), [(1, 0.4, 1), (4, 0.7, 0), (16, 0.8, 1)])
def test_wait_and_service_together_match_a_simulation(servers, busy, variation):
    random, count = np.random.default_rng(1), 60_000
    spread = np.sqrt(np.log1p(variation**2))
    services = random.lognormal(-(spread**2) / 2, spread, count)
    arrivals = np.cumsum(random.exponential(1 / (servers * busy), count))
    free, times = [0.0] * servers, []
    for arrival, service in zip(arrivals.tolist(), services.tolist(), strict=True):
        done = max(arrival, free[0]) + service
        heapq.heapreplace(free, done)
        times.append(done - arrival)
    waiting = queueing.wait(np.array(float(servers)), np.array(busy), 1, variation)
    added = queueing.with_service(waiting, 1, variation)
    assert 1 + added.mean_s == approx(np.mean(times), rel=0.05)
    assert 1 + added.p99_s == approx(np.quantile(times, 0.99), rel=0.15)
