"""The time of a collective, inside and across NVLink domains.

Sizes are those of nccl-tests: the whole buffer. Each algorithm gives a ``Route``: its latency, and
the ``Load`` that it puts on each kind of link. No term falls when a group loses local GPUs or
gains domains, so one domain is never slower than several. The form follows NCCL's own cost model;
it was checked from 2 to 1,440 GPUs and from 1 KiB to 16 GiB.

Below, n is the group's GPUs, g the fewest of them in a domain, and d its domains. The examples use
ideal links of 900 and 50 GB/s.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats, Numbers, where
from rackcost.formulas.placement import Span

_SWITCH_SHARDS = 8.0  # no larger group was measured to reduce any faster in the switch
FULL_STEP_BYTES = 2.0**16  # shorter steps move to NCCL's low-latency protocol, which needs no wait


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
    nic_step_s: Numbers = 0.0
    nic_peer_s: Numbers = 0.0
    dispatch_launch_s: Numbers = 0.0
    low_latency_launch_s: Numbers = 0.0
    dispatch_nic_hop_s: Numbers = 0.0
    ramp_s: Numbers = 0.0
    tree_ramp: Numbers = 0.0
    tree_relay: Numbers = 0.0
    tree_fork: Numbers = 0.0
    send_recv_gpus: Numbers = np.inf
    send_recv_floor: Numbers = 1.0
    combine_slowdown: Numbers = 1.0
    host_floor_s: Numbers = 0.0


class Load(NamedTuple):
    """Bytes on one kind of link: time = size / (rate x efficiency)."""

    time_s: Numbers
    size_bytes: Numbers = 0.0
    bytes_s: Numbers = 0.0
    efficiency: Numbers = 1.0


IDLE = Load(0.0)


def load(size_bytes: Numbers, bytes_s: Numbers, efficiency: Numbers) -> Load:
    return Load(size_bytes / (bytes_s * efficiency), size_bytes, bytes_s, efficiency)


class Route(NamedTuple):
    """What one algorithm needs."""

    latency_s: Numbers
    scale_up: Load
    nic: Load = IDLE
    ramp_s: Numbers = 0.0

    def wire_s(self) -> Numbers:
        """Both links work at once, so the slower sets the pace: (scale-up^8 + NIC^8)^(1/8).

        That is the larger of the two, and 9% more where they are equal and so wait for each other.

        >>> round(float(Route(0, Load(1.0), Load(1.0)).wire_s()), 2)
        1.09
        """
        scale_up_s, nic_s = self.scale_up.time_s, self.nic.time_s
        if not np.ndim(nic_s) and not nic_s:
            return scale_up_s
        powers = _eighth_power(scale_up_s) + _eighth_power(nic_s)
        # A row in one domain gets the same last digit whatever rows stand beside it.
        return where(nic_s > 0, np.sqrt(np.sqrt(np.sqrt(powers))), scale_up_s)

    def time_s(self) -> Floats:
        """latency + wire + sqrt(ramp x wire), and 0 if nothing is sent.

        The root is what it costs to fill and drain a pipeline whose chunks have the best size.

        >>> float(Route(latency_s=1.0, scale_up=Load(16.0), ramp_s=4.0).time_s())
        25.0
        """
        wire_s = self.wire_s()
        time_s: Floats = self.latency_s + wire_s + np.sqrt(self.ramp_s * wire_s)
        return time_s * (wire_s > 0)


def all_reduce_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    """The faster of two passes round a ring, and a tree.

    >>> round(float(all_reduce_s(8e9, Span(16, 4, 4), Fabric(900e9, 50e9))), 4)
    0.075
    """
    if is_alone(span):
        return no_time(size_bytes, span)
    by_ring, by_tree = ring(size_bytes, span, fabric, passes=2), tree(size_bytes, span, fabric)
    return np.minimum(by_ring.time_s(), by_tree.time_s())


def all_gather_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    """One pass round a ring: size x (n-1)/n / rate. The size is that of the gathered buffer.

    >>> round(float(all_gather_s(12e9, Span(4, 4, 1), Fabric(900e9, 50e9))), 6)  # 9 GB / 900
    0.01
    """
    return no_time(size_bytes, span) if is_alone(span) else ring(size_bytes, span, fabric).time_s()


def reduce_scatter_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    """An all-gather run backwards. The size is that of the buffer before it is scattered.

    >>> round(float(reduce_scatter_s(12e9, Span(4, 4, 1), Fabric(900e9, 50e9))), 6)  # 9 GB / 900
    0.01
    """
    return all_gather_s(size_bytes, span, fabric)


def all_to_all_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    """Each GPU sends 1/n of its buffer to each other one: across domains, size x (n-g)/n / NIC.

    >>> round(float(all_to_all_s(4e9, Span(16, 4, 4), Fabric(900e9, 50e9))), 6)  # 3 GB / 50
    0.06
    """
    if is_alone(span):
        return no_time(size_bytes, span)
    return all_to_all(size_bytes, span, fabric).time_s()


def send_recv_s(size_bytes: Numbers, span: Span, fabric: Fabric) -> Floats:
    """Each GPU sends its buffer to the next: size / the rate of the slowest link on the way.

    >>> round(float(send_recv_s(1e9, Span(2, 1, 2), Fabric(900e9, 50e9))), 6)  # 1 GB / 50
    0.02
    """
    return (
        no_time(size_bytes, span)
        if is_alone(span)
        else send_recv(size_bytes, span, fabric).time_s()
    )


def ring(size_bytes: Numbers, span: Span, fabric: Fabric, passes: float = 1.0) -> Route:
    """A pass sends size x (n-1)/n in n-1 steps. Parallel rings pool a domain's g NICs.

    A ring moves in lockstep, so once it crosses the network every step waits for a NIC. That adds
    nic_step x min(size/n / 64 KiB, 1) to each.

    >>> route = ring(3.2e9, Span(16, 4, 4), Fabric(900e9, 50e9))
    >>> round(float(route.scale_up.time_s), 5), float(route.nic.time_s)
    (0.00333, 0.015)
    >>> float(ring(3.2e9, Span(16, 4, 4), Fabric(900e9, 50e9, nic_step_s=6.0)).latency_s)
    90.0
    """
    steps = passes * (span.gpus - 1)
    sent = size_bytes * steps / span.gpus
    latency_s = fabric.launch_s + steps * fabric.hop_s
    scale_up = load(sent, scale_up_rate(span, fabric), fabric.scale_up_efficiency)
    if not crosses(span):
        return Route(latency_s, scale_up, IDLE, fabric.ramp_s)
    leaves = span.domains > 1
    nic = load(sent * leaves, span.local_gpus * fabric.nic_bytes_s, fabric.nic_efficiency)
    full_steps = np.minimum(sent / FULL_STEP_BYTES, steps)
    waits_s = passes * fabric.nic_hop_s + full_steps * fabric.nic_step_s
    return Route(latency_s + leaves * waits_s, scale_up, nic, fabric.ramp_s)


def tree(size_bytes: Numbers, span: Span, fabric: Fabric) -> Route:
    """An all-reduce up a tree and down again, in 2 log2(n) steps.

    A switch that reduces (NVLS) takes size x (1 + 1/n) from each GPU; without one, each sends the
    buffer twice. The g NICs of a domain send it once to one other domain, and twice among more.

    >>> float(tree(8e9, Span(16, 8, 2), Fabric(900e9, 50e9)).nic.time_s)
    0.02
    """
    in_switch = fabric.switch_efficiency / (1 + 1 / np.minimum(span.gpus, _SWITCH_SHARDS))
    efficiency = np.maximum(in_switch, fabric.scale_up_efficiency / 2)
    scale_up = load(
        np.where((span.gpus > 1), size_bytes, 0.0), scale_up_rate(span, fabric), efficiency
    )
    levels = np.log2(span.gpus)
    latency_s = fabric.launch_s + 2 * fabric.tree_level_s * levels
    nic = IDLE
    if crosses(span):
        sent = size_bytes * np.minimum(span.domains - 1, 2)
        nic = load(sent, span.local_gpus * fabric.nic_bytes_s, fabric.nic_efficiency)
        latency_s = latency_s + 2 * fabric.nic_hop_s * np.log2(span.domains)
        relay = 1 + (fabric.tree_relay * (span.domains > 1) + fabric.tree_fork * (span.domains > 2))
        scale_up = scale_up._replace(time_s=scale_up.time_s * relay, size_bytes=size_bytes * relay)
    return Route(latency_s, scale_up, nic, fabric.tree_ramp * levels * latency_s)


def all_to_all(size_bytes: Numbers, span: Span, fabric: Fabric) -> Route:
    """An all-to-all. Nothing can be pooled: size x (n-g)/n leaves through each GPU's own NIC.

    Those bytes also count on the scale-up link, as NCCL first hands them to the GPU on the
    receiver's rail.

    >>> float(all_to_all(1e9, Span(64, 32, 2), Fabric(900e9, 50e9)).nic.time_s)
    0.01
    """
    peers, share_bytes = span.gpus - 1, size_bytes / span.gpus
    latency_s = fabric.launch_s + peers * fabric.peer_s
    scale_up = load(share_bytes * peers, scale_up_rate(span, fabric), fabric.all_to_all_efficiency)
    if not crosses(span):
        return Route(latency_s, scale_up, IDLE, fabric.ramp_s)
    remote = span.gpus - span.local_gpus
    nic = load(share_bytes * remote, fabric.nic_bytes_s, fabric.peer_nic_efficiency)
    latency_s = latency_s + (remote > 0) * fabric.nic_hop_s + remote * fabric.nic_peer_s
    return Route(latency_s, scale_up, nic, fabric.ramp_s)


def send_recv(size_bytes: Numbers, span: Span, fabric: Fabric) -> Route:
    """A send-recv: the whole buffer on one link, which is one NIC where a domain ends.

    In a large group NCCL gives each peer too few channels to fill that NIC.

    >>> float(send_recv(1e9, Span(16, 8, 2), Fabric(900e9, 50e9)).nic.time_s)
    0.02
    """
    rate = scale_up_rate(span._replace(gpus=np.minimum(span.gpus, 2)), fabric)
    scale_up = load(np.multiply(size_bytes, span.gpus > 1), rate, fabric.scale_up_efficiency)
    latency_s = fabric.launch_s + fabric.hop_s
    if not crosses(span):
        return Route(latency_s, scale_up, IDLE, fabric.ramp_s)
    leaves = span.domains > 1
    filled = np.clip(fabric.send_recv_gpus / span.gpus, fabric.send_recv_floor, 1)
    nic_rate = fabric.nic_bytes_s * fabric.peer_nic_efficiency
    nic = load(np.multiply(size_bytes, leaves), nic_rate, filled)
    return Route(latency_s + leaves * fabric.nic_hop_s, scale_up, nic, fabric.ramp_s)


def scale_up_rate(span: Span, fabric: Fabric) -> Numbers:
    """Bytes a second inside a domain. In a mesh of 8, a group of n has only (n-1)/7 of the links.

    A group that is larger than the mesh gets 8/7, as one step in 8 leaves through a NIC instead.

    >>> float(scale_up_rate(Span(2, 2, 1), Fabric(448e9, 50e9, mesh_peers=7))) / 1e9
    64.0
    """
    if not np.any(fabric.mesh_peers):
        return fabric.scale_up_bytes_s
    links = np.clip(span.gpus - 1, 1, fabric.mesh_peers + 1)
    share = np.where(fabric.mesh_peers > 0, links / np.maximum(fabric.mesh_peers, 1), 1.0)
    return fabric.scale_up_bytes_s * share


def crosses(span: Span) -> bool:
    """Whether any row needs the network."""
    return bool(np.any(span.domains > 1))


def is_alone(span: Span) -> bool:
    """Whether every row is a group of one."""
    return not np.any(span.gpus > 1)


def no_time(size_bytes: Numbers, span: Span) -> Floats:
    return np.zeros(np.broadcast(size_bytes, span.gpus).shape)


def _eighth_power(values: Numbers) -> Floats:
    power: Floats = np.square(np.square(np.square(values)))  # several times quicker than ** 8
    return power
