"""One operating point of each row: speed, throughput, and the hardware that is paid for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas import serving, serving_fleet
from rackcost.formulas.arrays import Bools, Floats, or_else
from rackcost.formulas.serving import Decoding
from rackcost.formulas.serving_fleet import Pool
from rackcost.formulas.serving_pass import Replica
from rackcost.formulas.spares import usable_fraction
from rackcost.reliability.columns import Rates
from rackcost.serving.columns import AGGREGATED, MIN_SPEED, Choice, Demand, Prefill, Serving, Target

_SAME = 1e-9  # a limit that was copied from an answer still admits that answer


class Point(NamedTuple):
    """A replica at a batch, with the prefill GPUs that keep it fed."""

    decoding: Decoding
    ttft_s: Floats
    prefill_gpus: Floats
    output_tokens_per_s_per_gpu: Floats

    @property
    def tokens_per_s_per_user(self) -> Floats:
        return 1 / self.decoding.tpot_s


def operating_point(rows: Rows, replica: Replica, batch: Floats) -> Point:
    """``replica`` is that of the rows; a search builds it once and tries many batches."""
    aggregated = rows[Choice.mode].isin(AGGREGATED)
    decoding = serving.decode(replica, batch, aggregated)
    prompt_tokens_per_s = decoding.requests_per_s * rows[Serving.input_len]
    prefill_gpus = np.where(aggregated, 0, prompt_tokens_per_s / rows[Prefill.tokens_per_s_per_gpu])
    own_ttft_s = decoding.step.time_s + decoding.prompt_step_s
    ttft_s = np.where(aggregated, own_ttft_s, rows[Prefill.ttft_s])
    rate = decoding.requests_per_s * rows[Serving.output_len] / (replica.layout.gpus + prefill_gpus)
    return Point(decoding, ttft_s, prefill_gpus, rate)


def too_slow(rows: Rows, tokens_per_s_per_user: Floats) -> Bools:
    return tokens_per_s_per_user < rows[MIN_SPEED] * (1 - _SAME)


def too_late(rows: Rows, ttft_s: Floats) -> Bools:
    return ttft_s > rows[Target.max_ttft_s] * (1 + _SAME)


def racks_paid(rows: Rows, replica: Replica, point: Point) -> tuple[Floats, Floats]:
    """The racks that the all-in price pays for, and the decode replicas in them, not rounded.

    Without a demand both are for one request a second of an endless fleet, in which whole
    replicas and racks cost nothing extra.
    """
    replicas = or_else(rows[Demand.requests_per_s], 1.0) / point.decoding.requests_per_s
    decode = _pool(rows, replicas, replica.layout.gpus, replica.span.domains)
    gpus = or_else(rows[Prefill.tp] * rows[Prefill.attention_dp], 1)
    domains = or_else(rows[Prefill.domains], 1)
    prefill = _pool(rows, replicas * point.prefill_gpus / gpus, gpus, domains)
    endless, whole = (
        decode.paid_racks + prefill.paid_racks,
        serving_fleet.racks_needed(decode, prefill),
    )
    return np.where(rows.blank(Demand.requests_per_s), endless, whole), replicas


def _pool(rows: Rows, replicas: Floats, gpus: Floats, domains: Floats) -> Pool:
    nodes, rack = (
        serving_fleet.nodes_taken(gpus, rows[Hardware.gpus_per_node]),
        rows[Hardware.nodes_per_domain],
    )
    slice_nodes = np.ceil(nodes / domains)
    usable = usable_fraction(rack, slice_nodes, rows[Rates.unavailability], rows[Rates.correlation])
    return Pool(
        replicas, serving_fleet.racks_taken(nodes, slice_nodes, rack), nodes / rack / usable
    )
