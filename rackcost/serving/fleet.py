"""The replicas and racks that a demand takes, and the first token that they give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas import queueing, serving_fleet
from rackcost.formulas.arrays import Floats, or_else, take
from rackcost.formulas.queueing import Wait
from rackcost.formulas.serving_fleet import Pool, whole_replicas
from rackcost.formulas.serving_pass import Replica
from rackcost.formulas.spares import usable_fraction
from rackcost.reliability.columns import Rates
from rackcost.serving.columns import AGGREGATED, Choice, Demand, Internal, Prefill, Serving, Traffic
from rackcost.serving.first_token import Queue, has_load_target, queue_of
from rackcost.serving.operating_point import Point
from rackcost.serving.replica import of_engine

# Places beyond the mean, in standard deviations, at which under 1% of requests wait for one.
_SPARE_PLACES = 2.5


class Purchase(NamedTuple):
    """Without a demand it is for one request a second of an endless fleet, in which whole
    replicas and racks cost nothing extra."""

    decode: Pool
    prefill: Pool
    racks: Floats


class Loaded(NamedTuple):
    """The first token under load."""

    queue: Queue
    replicas: Floats  # that read prompts
    utilization: Floats
    prefill_wait: Wait
    place_wait_s: Floats  # for a place in the decode batch
    first_token: Wait


def pool_of(rows: Rows, replicas: Floats, gpus: Floats, domains: Floats) -> Pool:
    nodes = serving_fleet.nodes_taken(gpus, rows[Hardware.gpus_per_node])
    rack, slice_nodes = rows[Hardware.nodes_per_domain], np.ceil(nodes / domains)
    usable = usable_fraction(rack, slice_nodes, rows[Rates.unavailability], rows[Rates.correlation])
    return Pool(
        replicas, serving_fleet.racks_taken(nodes, slice_nodes, rack), nodes / rack / usable
    )


def prefill_queue(rows: Rows, ttft_s: Floats) -> Queue:
    """At the replica itself or at its prefill pool, by the row's mode."""
    own = rows[Choice.mode].isin(AGGREGATED)
    ranks = np.where(own, rows[Choice.attention_dp], rows[Prefill.attention_dp])
    return queue_of(rows, ttft_s, rows[Internal.prompt_s], ranks, ~own)


def purchase(rows: Rows, replica: Replica, point: Point) -> Purchase:
    """A target for the first token buys headroom; without one, replicas are full."""
    demand = or_else(rows[Demand.requests_per_s], 1.0)
    replicas = demand / point.decoding.requests_per_s
    gpus = or_else(rows[Prefill.tp] * rows[Prefill.attention_dp], 1)
    feeders = replicas * point.prefill_gpus / gpus
    if (targeted := has_load_target(rows)).any():
        own, decoding = rows[Choice.mode].isin(AGGREGATED), demand * point.decoding.life_s
        spacious = (decoding + _SPARE_PLACES * np.sqrt(decoding)) / rows[Internal.places]
        replicas = np.where(targeted, np.maximum(replicas, spacious), replicas)
        replicas[own] = take(prefill_queue(rows, point.ttft_s), own).replicas_for_targets(
            replicas[own]
        )
        feeders = np.where(targeted & ~own, rows[Prefill.replicas], feeders)
    decode = pool_of(rows, replicas, replica.layout.gpus, replica.span.domains)
    prefill = pool_of(rows, feeders, gpus, or_else(rows[Prefill.domains], 1))
    endless = decode.paid_racks + prefill.paid_racks
    whole = serving_fleet.racks_needed(decode, prefill)
    return Purchase(decode, prefill, np.where(rows.blank(Demand.requests_per_s), endless, whole))


def under_load(rows: Rows, point: Point, bought: Purchase) -> Loaded:
    """With a demand, requests arrive at random. Without one, it is a benchmark's closed loop."""
    queue, own = prefill_queue(rows, point.ttft_s), rows[Choice.mode].isin(AGGREGATED)
    buys, decoders = ~rows.blank(Demand.requests_per_s), whole_replicas(bought.decode.replicas)
    feeders = point.prefill_gpus / (rows[Prefill.tp] * rows[Prefill.attention_dp])
    replicas = np.where(own, 1, whole_replicas(feeders))
    requests = np.fmax(rows[Traffic.concurrency], rows[Choice.batch])
    burst_s = (requests - 1) * queue.prompt_s / (replicas * queue.ranks)
    prefill_wait = Wait(of_engine(rows, "burst_share") * burst_s, burst_s)  # all start together
    decode_s = rows[Serving.output_len] * point.decoding.tpot_s
    place_wait = Wait(*np.tile(decode_s * (requests / rows[Choice.batch] - 1), (2, 1)))
    if buys.any():
        filled = serving_fleet.replicas_in(bought.racks, bought.prefill, beside=bought.decode)
        replicas = np.where(buys, np.where(own, decoders, filled), replicas)
        prefill_wait = Wait(*np.where(buys, queue.wait(replicas), prefill_wait))
        place_wait = Wait(*np.where(buys, _place_wait(rows, point, decoders), place_wait))
    rate = or_else(queue.requests_per_s, point.decoding.requests_per_s)
    utilization = np.minimum(rate * queue.prompt_s / (replicas * queue.ranks), 1)
    first_token = queue.first_token(Wait(*np.add(prefill_wait, place_wait)))
    return Loaded(queue, replicas, utilization, prefill_wait, place_wait.mean_s, first_token)


def _place_wait(rows: Rows, point: Point, replicas: Floats) -> Wait:
    """Where memory is full, a request also waits for another to end. A target buys that away."""
    places, life_s = replicas * rows[Internal.places], point.decoding.life_s
    waiting = queueing.wait(places, rows[Demand.requests_per_s] * life_s / places, life_s, 1.0)
    return Wait(*np.where(has_load_target(rows), 0, waiting))
