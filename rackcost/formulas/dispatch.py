"""MoE dispatch and combine: each GPU's tokens go to their experts, and the results come back.

The kernels are those of DeepEP and its peers, with balanced routing. They were checked for 8 to
256 GPUs and 1 to 8,192 tokens a GPU, all at top 8. n is the group's GPUs, and g the fewest of them
in a domain.
"""

from __future__ import annotations

import numpy as np

from rackcost.formulas.arrays import Floats, Numbers, once_each
from rackcost.formulas.collectives import (
    Fabric,
    Load,
    Route,
    crosses,
    is_alone,
    load,
    no_time,
    scale_up_rate,
)
from rackcost.formulas.placement import Span

_EXPERT_GROUPS = 8.0  # as in DeepSeek-V2 and V3; it matters only when reach is under 1


def dispatch_s(
    tokens: Numbers,
    token_bytes: Numbers,
    top_k: Numbers,
    span: Span,
    fabric: Fabric,
    *,
    reach: Numbers = 1.0,
    low_latency: bool = False,
) -> Floats:
    """Sending each GPU's ``tokens`` to ``top_k`` experts, chosen among a share ``reach`` of all.

    >>> links = Fabric(900e9, 50e9)
    >>> round(float(dispatch_s(1000, 5000, 8, Span(32, 8, 4), links, low_latency=True)), 6)
    0.0006
    """
    size_bytes = tokens * token_bytes
    if is_alone(span):
        return no_time(size_bytes, span)
    if low_latency:
        return low_latency_kernel(size_bytes, top_k, span, fabric).time_s()
    return throughput_kernel(size_bytes, top_k, span, fabric, reach).time_s()


def combine_s(
    tokens: Numbers,
    token_bytes: Numbers,
    top_k: Numbers,
    span: Span,
    fabric: Fabric,
    *,
    reach: Numbers = 1.0,
    low_latency: bool = False,
) -> Floats:
    """A dispatch run backwards, a little slower because the copies are summed on the way.

    >>> links = Fabric(1e9, 1e9, combine_slowdown=1.2)
    >>> round(float(combine_s(1000, 1000, 1, Span(2, 2, 1), links)), 6)  # 1.2 x half of 1 MB
    0.0006
    """
    slowed = token_bytes * fabric.combine_slowdown
    return dispatch_s(tokens, slowed, top_k, span, fabric, reach=reach, low_latency=low_latency)


def round_trip_s(
    tokens: Numbers,
    out_bytes: Numbers,
    back_bytes: Numbers,
    top_k: Numbers,
    span: Span,
    fabric: Fabric,
    reach: Numbers = 1.0,
) -> Floats:
    """A dispatch and its combine. They take the same routes, so those are worked out once.

    >>> links = Fabric(1e9, 1e9, combine_slowdown=1.2)
    >>> round(float(round_trip_s(1000, 500, 1000, 1, Span(2, 2, 1), links)), 6)  # 0.25 + 0.6 ms
    0.00085
    """
    copies = _copies(top_k, span, reach)
    out_s, back_s = (
        _throughput_route(tokens * token_bytes, copies, span, fabric).time_s()
        for token_bytes in (out_bytes, back_bytes * fabric.combine_slowdown)
    )
    return out_s + back_s


def throughput_kernel(
    size_bytes: Numbers, top_k: Numbers, span: Span, fabric: Fabric, reach: Numbers = 1.0
) -> Route:
    """A throughput kernel: a token crosses to a domain once, and goes on to each GPU once.

    The smallest domain sets the pace, as it has the fewest NICs to receive through.

    >>> route = throughput_kernel(1e9, 2, Span(16, 8, 2), Fabric(900e9, 50e9))
    >>> float(route.nic.time_s)  # (1 - 1/2^2) / 50
    0.015
    """
    return _throughput_route(size_bytes, _copies(top_k, span, reach), span, fabric)


def _copies(top_k: Numbers, span: Span, reach: Numbers) -> tuple[Numbers, Numbers]:
    """That a GPU receives over the scale-up link, and over its NIC."""

    def copies(gpus: Floats, local_gpus: Floats, *routing: Numbers) -> tuple[Numbers, Numbers]:
        by_nic = copies_received(local_gpus / gpus, *routing) if crosses(span) else 0.0
        return copies_received(1 / gpus, *routing), by_nic

    return once_each(copies, span.gpus, span.local_gpus, top_k, reach)


def _throughput_route(
    size_bytes: Numbers, copies: tuple[Numbers, Numbers], span: Span, fabric: Fabric
) -> Route:
    scale_up = load(size_bytes * copies[0], scale_up_rate(span, fabric), fabric.dispatch_efficiency)
    if not crosses(span):
        return Route(fabric.dispatch_launch_s, scale_up)
    return _across(fabric.dispatch_launch_s, scale_up, size_bytes * copies[1], span, fabric)


def low_latency_kernel(size_bytes: Numbers, top_k: Numbers, span: Span, fabric: Fabric) -> Route:
    """A low-latency kernel: top_k copies of each token, of which (n-g)/n leave the domain.

    >>> route = low_latency_kernel(1e9, 2, Span(16, 8, 2), Fabric(900e9, 50e9))
    >>> float(route.nic.time_s)  # 2 x 8/16 / 50
    0.02
    """
    share_bytes = size_bytes * top_k / span.gpus
    sent = share_bytes * (span.gpus - 1)
    scale_up = load(sent, scale_up_rate(span, fabric), fabric.low_latency_efficiency)
    if not crosses(span):
        return Route(fabric.low_latency_launch_s, scale_up)
    nic_bytes = share_bytes * (span.gpus - span.local_gpus)
    return _across(fabric.low_latency_launch_s, scale_up, nic_bytes, span, fabric)


def copies_received(share: Floats, top_k: Numbers, reach: Numbers = 1.0) -> Floats:
    """Tokens that each GPU of a place receives from outside, for each token that a GPU routes.

    A place (a GPU or a domain) holds ``share`` f of the group. For each of its GPUs there are
    (1-f)/f outside, and a token of theirs wants it with chance r x (1 - (1 - f/r)^top_k), where r
    is the chance that the place is within the token's reach. At top 8, each of two even domains
    receives about one copy, not four; but the small side of 8+24 GPUs receives 2.7.

    >>> copies_received(np.array([16 / 32, 8 / 32]), 8).round(2).tolist()
    [1.0, 2.7]
    """
    in_reach: Numbers = 1.0
    if np.any(reach < 1):
        in_reach = 1 - (1 - reach) ** np.maximum(_EXPERT_GROUPS * share, 1)
    one_choice = np.minimum(share / in_reach, 1)
    copies: Floats = (1 - share) * (1 - (1 - one_choice) ** top_k) / one_choice
    return copies


def _across(
    launch_s: Numbers, scale_up: Load, nic_bytes: Numbers, span: Span, fabric: Fabric
) -> Route:
    nic = load(nic_bytes, fabric.nic_bytes_s, fabric.dispatch_nic_efficiency)
    return Route(launch_s + (span.domains > 1) * fabric.dispatch_nic_hop_s, scale_up, nic)
