"""From a replica's rate to prices and racks. Definitions and counts, valid for positive inputs."""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import SECONDS_PER_HOUR, Floats

_MILLION = 1e6
_ROUNDING = 1e-9  # keeps a sum of thirds from buying one more rack


class Pool(NamedTuple):
    """The replicas of one kind, decode or prefill, that a demand needs."""

    replicas: Floats  # not rounded
    racks_each: Floats  # with all nodes up
    paid_racks_each: Floats  # on average, with some nodes down

    @property
    def paid_racks(self) -> Floats:
        return self.replicas * self.paid_racks_each


def usd_per_million(usd_per_gpu_hour: Floats, tokens_per_s_per_gpu: Floats) -> Floats:
    """price / (3600 x rate) x 1,000,000.

    >>> usd_per_million(3.6, 1000.0)
    1.0
    """
    return usd_per_gpu_hour * _MILLION / (SECONDS_PER_HOUR * tokens_per_s_per_gpu)


def nodes_taken(gpus: Floats, node_gpus: Floats) -> Floats:
    """Whole nodes, or an even share of one for a replica that is smaller than a node.

    >>> float(nodes_taken(6.0, 4.0)), float(nodes_taken(3.0, 8.0))
    (2.0, 0.5)
    """
    return np.ceil(gpus / node_gpus) / np.maximum(np.floor(node_gpus / gpus), 1)


def racks_taken(nodes: Floats, slice_nodes: Floats, rack_nodes: Floats) -> Floats:
    """A replica's share of racks, with the nodes that its slices leave over.

    >>> float(racks_taken(16.0, 16.0, 18.0)), float(racks_taken(8.0, 8.0, 18.0))
    (1.0, 0.5)
    """
    return nodes / (slice_nodes * np.floor(rack_nodes / slice_nodes))


def whole_replicas(replicas: Floats) -> Floats:
    """
    >>> float(whole_replicas(2.1))
    3.0
    """
    return np.ceil(replicas * (1 - _ROUNDING))


def racks_needed(*pools: Pool) -> Floats:
    """Enough racks to hold whole replicas, and to meet the demand on average with nodes down.

    >>> float(racks_needed(Pool(99.5, 1.0, 1.02)))
    102.0
    """
    to_hold = sum(whole_replicas(pool.replicas) * pool.racks_each for pool in pools)
    to_serve = sum(pool.paid_racks for pool in pools)
    return np.asarray(np.ceil(np.maximum(to_hold, to_serve) * (1 - _ROUNDING)))


def replicas_in(racks: Floats, pool: Pool, *, beside: Pool) -> Floats:
    """The replicas of ``pool`` that run in ``racks``, when they also get the room left over.

    >>> float(replicas_in(2.0, Pool(1.5, 0.25, 0.26), beside=Pool(0.9, 1.0, 1.02)))
    4.0
    """
    held = (racks - whole_replicas(beside.replicas) * beside.racks_each) / pool.racks_each
    up = (racks - beside.paid_racks) / pool.paid_racks_each
    return np.maximum(np.floor(np.minimum(held, up) + _ROUNDING), whole_replicas(pool.replicas))


def three_prices(
    usd_per_million_output: Floats,
    prefill_share: Floats,
    prefix_share: Floats,
    new_len: Floats,
    cached_len: Floats,
    output_len: Floats,
) -> tuple[Floats, Floats, Floats]:
    """A bill that was all charged to output, split over uncached, cached and generated tokens.

    Prefill has ``prefill_share`` of the bill, and the cached prefix ``prefix_share`` of that.

    >>> [float(usd) for usd in three_prices(10.0, 0.5, 0.25, 100.0, 1000.0, 200.0)]
    [7.5, 0.25, 5.0]
    """
    input_usd = usd_per_million_output * output_len * prefill_share
    return (
        input_usd * (1 - prefix_share) / new_len,
        input_usd * prefix_share / np.where(cached_len > 0, cached_len, 1),
        usd_per_million_output * (1 - prefill_share),
    )
