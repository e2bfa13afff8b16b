"""MoE dispatch and combine: each GPU's tokens go to their experts, and the results come back."""

from __future__ import annotations

import numpy as np

from rackcost.formulas.arrays import Floats, Numbers
from rackcost.formulas.collectives import Fabric, Route, alone, crosses, no_time, scale_up_rate
from rackcost.formulas.placement import Span

_EXPERT_GROUPS = 8.0  # of DeepSeek-V2 and V3, whose routing the other group-limited models copy


def copies(share: Floats, top_k: Numbers, reach: Numbers = 1.0) -> Floats:
    in_reach: Numbers = 1.0
    if np.any(reach < 1):
        in_reach = 1 - (1 - reach) ** np.maximum(_EXPERT_GROUPS * share, 1)
    hit = np.minimum(share / in_reach, 1)
    arriving: Floats = (1 - share) * (1 - (1 - hit) ** top_k) / hit
    return arriving


def throughput_route(
    size_bytes: Numbers, top_k: Numbers, span: Span, fabric: Fabric, reach: Numbers = 1.0
) -> Route:
    rate = scale_up_rate(span, fabric) * fabric.dispatch_efficiency
    scale_up_s = size_bytes * copies(1 / span.gpus, top_k, reach) / rate
    if not crosses(span):
        return Route(fabric.dispatch_launch_s, scale_up_s, 0.0, 0.0)
    sent = size_bytes * copies(span.local_gpus / span.gpus, top_k, reach)
    nic_s = sent / (fabric.nic_bytes_s * fabric.dispatch_nic_efficiency)
    latency_s = fabric.dispatch_launch_s + (span.domains > 1) * fabric.nic_hop_s
    return Route(latency_s, scale_up_s, nic_s, 0.0)


def low_latency_route(size_bytes: Numbers, top_k: Numbers, span: Span, fabric: Fabric) -> Route:
    share_bytes = size_bytes * top_k / span.gpus
    rate = scale_up_rate(span, fabric) * fabric.low_latency_efficiency
    scale_up_s = share_bytes * (span.gpus - 1) / rate
    if not crosses(span):
        return Route(fabric.low_latency_launch_s, scale_up_s, 0.0, 0.0)
    sent = share_bytes * (span.gpus - span.local_gpus)
    nic_s = sent / (fabric.nic_bytes_s * fabric.dispatch_nic_efficiency)
    latency_s = fabric.low_latency_launch_s + (span.domains > 1) * fabric.nic_hop_s
    return Route(latency_s, scale_up_s, nic_s, 0.0)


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
    size_bytes = tokens * token_bytes
    if alone(span):
        return no_time(size_bytes, span)
    if low_latency:
        return low_latency_route(size_bytes, top_k, span, fabric).time_s()
    return throughput_route(size_bytes, top_k, span, fabric, reach).time_s()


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
    slowed = token_bytes * fabric.combine_slowdown
    return dispatch_s(tokens, slowed, top_k, span, fabric, reach=reach, low_latency=low_latency)
