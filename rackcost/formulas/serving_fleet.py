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
