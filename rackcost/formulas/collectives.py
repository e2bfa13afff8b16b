"""The time of a collective, inside and across NVLink domains. docs/collectives.md derives it.

Sizes are those of nccl-tests: the whole buffer. Each algorithm gives a ``Route``: its latency, and
the time that its bytes need on each kind of link. No term falls when a group loses local GPUs or
gains domains, so one domain is never slower than several.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats, Numbers
from rackcost.formulas.placement import Span

_SWITCH_SHARDS = 8.0  # no larger group was measured to reduce any faster in the switch


class Fabric(NamedTuple):
    """The links of one GPU, in one direction, and how well software uses them.

    The defaults are ideal links. data/constants/collectives.csv explains and fits the real values.
    """

    scale_up_bytes_s: Numbers
    nic_bytes_s: Numbers
    mesh_peers: Numbers = 0.0  # the direct links that share the scale-up rate; 0 with a switch
    scale_up_efficiency: Numbers = 1.0
    switch_efficiency: Numbers = 0.0
    all_to_all_efficiency: Numbers = 1.0
    dispatch_efficiency: Numbers = 1.0
    low_latency_efficiency: Numbers = 1.0
    nic_efficiency: Numbers = 1.0
    peer_nic_efficiency: Numbers = 1.0
    dispatch_nic_efficiency: Numbers = 1.0
    launch_s: Numbers = 0.0
    hop_s: Numbers = 0.0
    tree_level_s: Numbers = 0.0
    peer_s: Numbers = 0.0
    nic_hop_s: Numbers = 0.0
    nic_ring_hop_s: Numbers = 0.0
    nic_peer_s: Numbers = 0.0
    dispatch_launch_s: Numbers = 0.0
    low_latency_launch_s: Numbers = 0.0
    ramp_s: Numbers = 0.0
    tree_ramp: Numbers = 0.0
    tree_relay: Numbers = 0.0
    send_recv_gpus: Numbers = np.inf
    send_recv_floor: Numbers = 1.0
    combine_slowdown: Numbers = 1.0


class Route(NamedTuple):
    """What one algorithm needs."""

    latency_s: Numbers
    scale_up_s: Floats
    nic_s: Numbers
    ramp_s: Numbers

    def time_s(self) -> Floats:
        """latency + wire + sqrt(ramp x wire), where wire is the time on the slower link."""
        wire_s = slower_link_s(self.scale_up_s, self.nic_s)
        time_s: Floats = self.latency_s + wire_s + np.sqrt(self.ramp_s * wire_s)
        return time_s * (wire_s > 0)


def slower_link_s(scale_up_s: Floats, nic_s: Numbers) -> Floats:
    """Both links work at once, so the slower sets the pace: (a^8 + b^8)^(1/8)."""
    if not np.ndim(nic_s) and not nic_s:
        return scale_up_s
    powers = np.square(np.square(np.square(scale_up_s))) + np.square(np.square(np.square(nic_s)))
    slower_s: Floats = np.sqrt(np.sqrt(np.sqrt(powers)))
    return slower_s


def scale_up_rate(span: Span, fabric: Fabric) -> Numbers:
    """Bytes a second that a member can send inside its domain."""
    if not np.any(fabric.mesh_peers):
        return fabric.scale_up_bytes_s
    links = np.clip(span.gpus - 1, 1, fabric.mesh_peers + 1)
    share = np.where(fabric.mesh_peers > 0, links / np.maximum(fabric.mesh_peers, 1), 1.0)
    return fabric.scale_up_bytes_s * share


def crosses(span: Span) -> bool:
    return bool(np.any(span.domains > 1))


def ring(size_bytes: Numbers, span: Span, fabric: Fabric, passes: float = 1.0) -> Route:
    steps = passes * (span.gpus - 1)
    sent = size_bytes * steps / span.gpus
    latency_s = fabric.launch_s + steps * fabric.hop_s
    scale_up_s = sent / (scale_up_rate(span, fabric) * fabric.scale_up_efficiency)
    if not crosses(span):
        return Route(latency_s, scale_up_s, 0.0, fabric.ramp_s)
    leaves = span.domains > 1
    nic_s = sent * leaves / (span.local_gpus * fabric.nic_bytes_s * fabric.nic_efficiency)
    hops_s = leaves * fabric.nic_hop_s + (span.domains - 1) * fabric.nic_ring_hop_s
    return Route(latency_s + passes * hops_s, scale_up_s, nic_s, fabric.ramp_s)


def tree(size_bytes: Numbers, span: Span, fabric: Fabric) -> Route:
    in_switch = fabric.switch_efficiency / (1 + 1 / np.minimum(span.gpus, _SWITCH_SHARDS))
    efficiency = np.maximum(in_switch, fabric.scale_up_efficiency / 2)
    scale_up_s = size_bytes * (span.gpus > 1) / (scale_up_rate(span, fabric) * efficiency)
    latency_s = fabric.launch_s + 2 * fabric.tree_level_s * np.log2(span.gpus)
    if not crosses(span):
        return Route(latency_s, scale_up_s, 0.0, fabric.tree_ramp * latency_s)
    levels = np.log2(span.domains)
    sent = size_bytes * np.minimum(span.domains - 1, 2)
    nic_s = sent / (span.local_gpus * fabric.nic_bytes_s * fabric.nic_efficiency)
    latency_s = latency_s + 2 * fabric.nic_hop_s * levels
    scale_up_s = scale_up_s * (1 + fabric.tree_relay * levels)
    return Route(latency_s, scale_up_s, nic_s, fabric.tree_ramp * latency_s)


def exchange(size_bytes: Numbers, span: Span, fabric: Fabric) -> Route:
    peers, share_bytes = span.gpus - 1, size_bytes / span.gpus
    latency_s = fabric.launch_s + peers * fabric.peer_s
    scale_up_s = share_bytes * peers / (scale_up_rate(span, fabric) * fabric.all_to_all_efficiency)
    if not crosses(span):
        return Route(latency_s, scale_up_s, 0.0, fabric.ramp_s)
    remote = span.gpus - span.local_gpus
    nic_s = share_bytes * remote / (fabric.nic_bytes_s * fabric.peer_nic_efficiency)
    latency_s = latency_s + (remote > 0) * fabric.nic_hop_s + remote * fabric.nic_peer_s
    return Route(latency_s, scale_up_s, nic_s, fabric.ramp_s)


def shift(size_bytes: Numbers, span: Span, fabric: Fabric) -> Route:
    pair = Span(np.minimum(span.gpus, 2), span.local_gpus, span.domains)
    rate = scale_up_rate(pair, fabric) * fabric.scale_up_efficiency
    scale_up_s = size_bytes * (span.gpus > 1) / rate
    latency_s = fabric.launch_s + fabric.hop_s
    if not crosses(span):
        return Route(latency_s, scale_up_s, 0.0, fabric.ramp_s)
    leaves = span.domains > 1
    channels = np.clip(fabric.send_recv_gpus / span.gpus, fabric.send_recv_floor, 1)
    nic_s = size_bytes * leaves / (fabric.nic_bytes_s * fabric.peer_nic_efficiency * channels)
    return Route(latency_s + leaves * fabric.nic_hop_s, scale_up_s, nic_s, fabric.ramp_s)


def alone(span: Span) -> bool:
    return not np.any(span.gpus > 1)


def no_time(size_bytes: Numbers, span: Span) -> Floats:
    return np.zeros(np.broadcast(size_bytes, span.gpus).shape)


def all_reduce_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    if alone(span):
        return no_time(size_bytes, span)
    by_ring, by_tree = ring(size_bytes, span, fabric, passes=2), tree(size_bytes, span, fabric)
    return np.minimum(by_ring.time_s(), by_tree.time_s())


def all_gather_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    return no_time(size_bytes, span) if alone(span) else ring(size_bytes, span, fabric).time_s()


def reduce_scatter_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    return all_gather_s(size_bytes, span, fabric)


def all_to_all_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    return no_time(size_bytes, span) if alone(span) else exchange(size_bytes, span, fabric).time_s()


def send_recv_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    return no_time(size_bytes, span) if alone(span) else shift(size_bytes, span, fabric).time_s()
