"""How one site's step differs from the model's: a factor on each kind of time, and a floor."""

from typing import NamedTuple

import numpy as np

from rackcost.formulas.arrays import Floats, Numbers
from rackcost.formulas.layout import ALLTOALL, ByGroup
from rackcost.formulas.placement import Span
from rackcost.formulas.step import Step


class SiteScales(NamedTuple):
    """The defaults change nothing."""

    compute_scale: Numbers = 1.0
    overhead_scale: Numbers = 1.0
    network_scale: Numbers = 1.0
    dispatch_scale: Numbers = 1.0  # DeepEP and HybridEP across the network, on top of that
    step_floor_s: Numbers = 0.0


def scaled(step: Step, spans: ByGroup[Span], dispatcher: Numbers, scales: SiteScales) -> Step:
    """Kernels and the bubble take compute_scale; other_s takes overhead_scale, and the floor;
    traffic that leaves NVLink takes network_scale. Traffic inside it follows the kernels, but is
    never slowed more than the network, so that leaving NVLink cannot become a gain.

    >>> inside, across = Span(*np.ones(3)), Span(*np.array([2.0, 1.0, 2.0]))
    >>> spans = ByGroup(*[inside] * len(ByGroup._fields))._replace(ep=across)
    >>> step = Step(8.0, 1.0, 0.0, 2.0, 0.0, 0.0, 1.0, 0.0)
    >>> parts = scaled(step, spans, ALLTOALL, SiteScales(1.5, 1.0, 2.0, 3.0, 0.5))
    >>> [float(x) for x in (parts.compute_s, parts.tp_s, parts.ep_s, parts.other_s)]
    [12.0, 1.5, 4.0, 1.5]
    """
    kernels, network = scales.compute_scale, scales.network_scale
    dispatch = network * np.where(np.equal(dispatcher, ALLTOALL), 1.0, scales.dispatch_scale)

    def traffic(across: Numbers, *groups: Span) -> Floats:
        leaves = sum(group.domains > 1 for group in groups)
        return np.where(leaves, across, np.minimum(kernels, across))

    bubble_s = step.bubble_s * kernels
    return Step(
        compute_s=step.compute_s * kernels,
        tp_s=step.tp_s * traffic(network, spans.tp, spans.etp),
        cp_s=step.cp_s * traffic(network, spans.cp),
        ep_s=step.ep_s * traffic(dispatch, spans.ep),
        pp_s=bubble_s + (step.pp_s - step.bubble_s) * traffic(network, spans.pp),
        dp_s=step.dp_s * traffic(network, spans.dp, spans.expert_dp, spans.replicas),
        other_s=step.other_s * scales.overhead_scale + scales.step_floor_s,
        bubble_s=bubble_s,
    )
