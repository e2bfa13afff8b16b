"""One operating point of each row: speed, throughput, and the hardware that is paid for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import serving, serving_fleet
from rackcost.formulas.arrays import Bools, Floats
from rackcost.formulas.serving import Decoding
from rackcost.formulas.serving_fleet import Pool
from rackcost.formulas.serving_pass import Replica
from rackcost.formulas.spares import usable_fraction
from rackcost.serving.replica import AGGREGATED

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


def operate(rows: Rows, replica: Replica, batch: Floats) -> Point:
    """``replica`` is that of the rows; a search builds it once and tries many batches."""
    aggregated = rows.labels("mode").isin(AGGREGATED)
    decoding = serving.decode(replica, batch, aggregated)
    input_tokens_per_s = decoding.requests_per_s * rows["input_len"]
    prefill_gpus = np.where(
        aggregated, 0.0, input_tokens_per_s / rows["input_tokens_per_s_per_prefill_gpu"]
    )
    return Point(
        decoding,
        np.where(aggregated, decoding.step.time_s + decoding.prompt_step_s, rows["prefill_ttft_s"]),
        prefill_gpus,
        decoding.requests_per_s * rows["output_len"] / (replica.layout.gpus + prefill_gpus),
    )


def too_slow(rows: Rows, tokens_per_s_per_user: Floats) -> Bools:
    return tokens_per_s_per_user < rows["min_tokens_per_s_per_user"] * (1 - _SAME)


def too_late(rows: Rows, ttft_s: Floats) -> Bools:
    return ttft_s > rows["max_ttft_s"] * (1 + _SAME)


def pools(rows: Rows, replica: Replica, point: Point, requests_per_s: Floats) -> tuple[Pool, Pool]:
    """The decode and the prefill replicas that serve a demand. Aggregated needs no prefill."""
    replicas = requests_per_s / point.decoding.requests_per_s
    prefill_replica_gpus = np.nan_to_num(rows["prefill_tp"] * rows["prefill_attention_dp"], nan=1)
    return (
        _pool(rows, replicas, replica.layout.gpus, replica.span.domains),
        _pool(
            rows,
            replicas * point.prefill_gpus / prefill_replica_gpus,
            prefill_replica_gpus,
            np.nan_to_num(rows["prefill_domains"], nan=1),
        ),
    )


def _pool(rows: Rows, replicas: Floats, gpus: Floats, domains: Floats) -> Pool:
    nodes, rack = serving_fleet.nodes_taken(gpus, rows["gpus_per_node"]), rows["nodes_per_domain"]
    slice_nodes = np.ceil(nodes / domains)
    usable = usable_fraction(rack, slice_nodes, rows["unavailability"], rows["correlation"])
    return Pool(
        replicas, serving_fleet.racks_taken(nodes, slice_nodes, rack), nodes / rack / usable
    )
