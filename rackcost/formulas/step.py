"""The training step: compute, and the communication that it cannot hide.

The pipeline is the interleaved 1F1B schedule of Narayanan et al. (arXiv 2104.04473), and
transfers.py prices the traffic. The constants are fitted on 8 to 16,384 GPUs from A100 to GB300,
hidden sizes of 2,048 to 25,600 and sequences of 2,048 to 131,072 tokens.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import attention, compute, memory, transfers, transformer
from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import BF16_BYTES, Bools, Floats, Numbers, where
from rackcost.formulas.collectives import Fabric
from rackcost.formulas.compute import Work
from rackcost.formulas.layout import DDP, FSDP, ByGroup, Job, Layout
from rackcost.formulas.placement import Span


class StackConstants(NamedTuple):
    """How a software stack schedules a step. An overlap is the share of a transfer that hides."""

    tp_overlap: Floats
    cp_overlap: Floats
    ep_overlap: Floats
    pp_overlap: Floats
    dp_overlap: Floats
    fsdp_overlap: Floats
    optimizer_s_per_param: Floats
    jitter_per_doubling: Floats
    ep_slowdown_per_doubling: Floats
    moe_stage_wait: Floats
    stage_balance: Floats


class Step(NamedTuple):
    """Exposed seconds of one step. The first seven add up to it; the bubble is part of pp_s."""

    compute_s: Floats
    tp_s: Floats
    cp_s: Floats
    ep_s: Floats
    pp_s: Floats
    dp_s: Floats
    other_s: Floats
    bubble_s: Floats

    @property
    def communication_s(self) -> Floats:
        return self.tp_s + self.cp_s + self.ep_s + (self.pp_s - self.bubble_s) + self.dp_s

    @property
    def total_s(self) -> Floats:
        return sum(self[1:-1], self.compute_s)


class Exchange(NamedTuple):
    """Transfers in a row, the work that could hide them, and the share that does."""

    times: Numbers
    each_s: Numbers
    cover_s: Numbers
    overlap: Numbers

    @property
    def waiting_s(self) -> Floats:
        return exposed_s(self.times * self.each_s, self.cover_s, self.overlap)


class Exchanges(NamedTuple):
    """The first four are of one layer, pp of one micro-batch, dp of one gradient round, and
    replicas of one step."""

    tp: Exchange
    etp: Exchange
    cp: Exchange
    ep: Exchange
    pp: Exchange
    dp: Exchange
    replicas: Exchange


def example_stack(overlap: float = 0.0) -> StackConstants:
    """One overlap for every transfer and no overheads, for the examples."""
    return StackConstants(*np.array([*[overlap] * 6, *[0] * 5]))


def exposed_s(transfer_s: Numbers, cover_s: Numbers, overlap: Numbers) -> Floats:
    """A transfer hides only behind work that is there: t - overlap x min(t, cover).

    So a share that hides on NVLink does not go on hiding once the link is ten times slower.

    >>> float(exposed_s(1.0, 4.0, 0.75)), float(exposed_s(10.0, 4.0, 0.75))
    (0.25, 7.0)
    """
    waiting_s: Floats = transfer_s - overlap * np.minimum(transfer_s, cover_s)
    return waiting_s


def host_wait_s(busy_s: Floats, launch_s: Floats) -> Floats:
    """The GPU's idle time when the host cannot keep ahead. A layer takes the longer of the two,
    softened because some kernels are short and some long: (busy^4 + launch^4)^(1/4).

    >>> round(float(host_wait_s(1.0, 1.0)), 3), float(host_wait_s(1.0, 0.0))
    (0.189, 0.0)
    """
    stretch: Floats = np.sqrt(np.sqrt(1 + np.square(np.square(launch_s / busy_s))))
    return busy_s * (stretch - 1)


def gradient_rounds(job: Job, layout: Layout) -> Floats:
    """Gradients are exchanged once a step; FSDP without a pipeline does it in every micro-batch.

    >>> job = grid.example_job(transformer.toy_shape(), global_batch=32, dp_mode=FSDP)
    >>> float(gradient_rounds(job, grid.example_layout()))  # 32 sequences over 8 replicas
    4.0
    """
    if not np.any(always := _gathers_always(job, layout)):
        return np.ones(())
    return where(always, np.ceil(grid.micro_batches(job, layout)), 1.0)


def _gathers_always(job: Job, layout: Layout) -> Bools:
    is_fsdp: Bools = job.dp_mode == FSDP
    return is_fsdp & (layout.pp == 1) if np.any(is_fsdp) else is_fsdp


def gradient_exchange(
    job: Job, layout: Layout, pass_s: Floats, stage_s: Floats, stack: StackConstants
) -> Exchange:
    """A round scatters gradients and gathers weights, behind the first and last micro-batches:
    1 + gradient bytes / 2 passes. FSDP without a pipeline gathers twice, behind its micro-batch;
    ddp gathers the gradients in place of the weights.

    >>> job = grid.example_job(transformer.toy_shape(), gradient_bytes=2)
    >>> rest = grid.example_layout(), 1.0, 10.0, example_stack(overlap=0.5)
    >>> float(gradient_exchange(job, *rest).waiting_s)  # half of 2 passes
    1.0
    >>> float(gradient_exchange(job._replace(dp_mode=FSDP), *rest).waiting_s)  # half of 3
    1.5
    """
    always = _gathers_always(job, layout)
    covering = 1 + (layout.pp - 1) * (1 - 1 / grid.chunks(job, layout))
    covering = where(always, 1.0, np.minimum(covering, grid.micro_batches(job, layout)))
    scatter = job.gradient_bytes / BF16_BYTES
    passes = scatter + np.where(job.dp_mode == DDP, scatter, 1 + always)
    overlap = np.where(always, stack.fsdp_overlap, stack.dp_overlap)
    return Exchange(passes, pass_s, stage_s * covering, overlap)


def mean_stage_s(job: Job, layout: Layout, work: Work) -> Floats:
    """A stage's compute for one micro-batch: (layers x layer + head) / pp.

    >>> job = grid.example_job(transformer.toy_shape())  # 10 layers
    >>> float(mean_stage_s(job, grid.example_layout(pp=2), Work(1.0, 0.0, 0.0, 2.0)))
    6.0
    """
    return (job.shape.layers + job.mtp_layers) / layout.pp * work.layer_s + work.head_s / layout.pp


def layer_passes(job: Job, layout: Layout) -> Floats:
    """How often a mean stage runs a layer in a step: m x layers / pp.

    >>> job = grid.example_job(transformer.toy_shape())  # 10 layers, and m = 2
    >>> float(layer_passes(job, grid.example_layout(pp=2)))
    10.0
    """
    return grid.micro_batches(job, layout) * ((job.shape.layers + job.mtp_layers) / layout.pp)


def expert_exchange(
    job: Job, layout: Layout, work: Work, span: Span, fabric: Fabric, stack: StackConstants
) -> Exchange:
    """In a job a dispatch waits for its slowest peer, so it takes longer than in a benchmark: by a
    share for each doubling of the domains that it reaches.

    With EP overlap it hides behind another micro-batch's layer, which 1 - 1/m of them have.

    >>> job, layout, spans, fabric = transfers.example_links(moe=True, ep=2)  # 6 ms a layer
    >>> rest = layout, Work(0.1, 0.0, 0.0, 0.0), spans.ep, fabric, example_stack(0.5)
    >>> job = job._replace(ep_overlap=1, global_batch=12)  # m = 3
    >>> round(float(expert_exchange(job, *rest).waiting_s), 6)  # 6 ms x (1 - 0.5 x 2/3)
    0.004
    """
    span = transfers.dispatch_span(job, span)
    slowdown = 1 + stack.ep_slowdown_per_doubling * np.log2(span.domains)
    each_s = slowdown * transfers.ep_layer_s(job, layout, span, fabric)
    paired = np.maximum(1 - 1 / grid.micro_batches(job, layout), 0)
    cover_s = np.maximum(work.layer_s, work.launch_s)
    return Exchange(1.0, each_s, cover_s, grid.ep_overlap(job, layout) * stack.ep_overlap * paired)


def exchanges(
    job: Job,
    layout: Layout,
    work: Work,
    spans: ByGroup[Span],
    fabric: Fabric,
    stack: StackConstants,
) -> Exchanges:
    """Each group's traffic and its cover. A stage makes two hops for each of its chunks.

    >>> job, layout, spans, fabric = transfers.example_links(tp=2, pp=2)
    >>> found = exchanges(job, layout, Work(0.1, 0.0, 0.0, 0.0), spans, fabric, example_stack(0.5))
    >>> round(float(found.pp.waiting_s), 6)  # half of 2 hops of 1 ms
    0.001
    """
    links, stage_s = (job, layout, spans, fabric), mean_stage_s(job, layout, work)
    tp = etp = cp = ep = pp = replicas = Exchange(0.0, 0.0, 0.0, 0.0)
    if np.any(layout.tp > 1):
        cover_s = work.layer_s - work.attention_s
        overlap = stack.tp_overlap * job.sequence_parallel  # a lone all-reduce has no part to hide
        tp = Exchange(1.0, transfers.tp_layer_s(*links), cover_s, overlap)
    if np.any(layout.etp > 1):
        etp = Exchange(1.0, transfers.etp_layer_s(*links), 0.0, 0.0)
    if np.any(layout.cp > 1):
        cp = Exchange(1.0, transfers.cp_layer_s(*links), work.attention_s, stack.cp_overlap)
    if np.any(layout.ep > 1):
        ep = expert_exchange(job, layout, work, spans.ep, fabric, stack)
    if np.any(layout.pp > 1):
        hops = 2 * grid.chunks(job, layout)
        pp = Exchange(hops, transfers.pp_hop_s(*links), stage_s, stack.pp_overlap)
    dp = gradient_exchange(job, layout, transfers.dp_pass_s(*links), stage_s, stack)
    if np.any(spans.replicas.gpus > 1):
        replicas = Exchange(1.0, transfers.replicas_s(*links), dp.cover_s, dp.overlap)
    return Exchanges(tp, etp, cp, ep, pp, dp, replicas)


def pipeline_idle_s(
    job: Job, layout: Layout, layer_s: Floats, head_s: Floats, balance: Numbers = 0.0
) -> Floats:
    """Filling and draining, (pp - 1) chunks, and every micro-batch's wait for the slowest stage.

    A stack that moves layers off the head's stage wins back the share ``balance`` of what it can.

    >>> job = grid.example_job(transformer.example_shape(), global_batch=16)
    >>> float(pipeline_idle_s(job, grid.example_layout(pp=8, vpp=2), 1.0, 0.0))  # 7 x 2 layers
    14.0
    """
    layers = grid.stage_layers(job, layout)
    slowest_s = np.maximum(layers * layer_s, grid.last_stage_layers(job, layout) * layer_s + head_s)
    mean_s = ((job.shape.layers + job.mtp_layers) * layer_s + head_s) / layout.pp
    if np.any(balance):
        balanced_s = np.maximum(np.maximum(layers * layer_s, head_s), mean_s)
        slowest_s = slowest_s - balance * np.maximum(slowest_s - balanced_s, 0)
    micro_batches = grid.micro_batches(job, layout)
    # Interleaving shortens the bubble only as far as there are micro-batches to fill it.
    chunk_share = np.ceil(layers / grid.chunks(job, layout)) / layers
    unfilled = layout.pp - micro_batches * (1 - chunk_share) - chunk_share
    filling = np.maximum((layout.pp - 1) * chunk_share, unfilled)
    idle_s: Floats = filling * mean_s + micro_batches * np.maximum(slowest_s - mean_s, 0)
    return where(layout.pp > 1, idle_s, 0.0)


def moe_wait_s(job: Job, layout: Layout, layer_s: Floats, wait_layers: Floats) -> Floats:
    """Stages of MoE layers never take quite the same time, so in each micro-batch a stage waits
    for part of a layer: m x wait x (1 - 1 / pp). It weighs most where a stage has few layers.

    >>> job = grid.example_job(transformer.example_shape(dense_layers=0), global_batch=16)
    >>> float(moe_wait_s(job, grid.example_layout(pp=8), 1.0, 0.5))
    7.0
    """
    waits = grid.micro_batches(job, layout) * (1 - 1 / layout.pp)
    return waits * layer_s * (wait_layers * memory.moe_share(job.shape))


def step(
    job: Job,
    layout: Layout,
    work: Work,
    spans: ByGroup[Span],
    fabric: Fabric,
    stack: StackConstants,
) -> Step:
    """Every part of the step, for a mean stage.

    m x (stage + its exposed transfers) + bubble + 2 (pp - 1) hops + exposed gradients + other,
    where other is the wait for the host, the optimizer and stragglers.

    >>> job, layout, spans, fabric = transfers.example_links(tp=2, pp=2)  # m = 4, 5 layers a stage
    >>> parts = step(job, layout, Work(0.1, 0.0, 0.0, 0.0), spans, fabric, example_stack())
    >>> round(float(parts.bubble_s), 6)  # one stage: 5 x (0.1 s + 8 ms of TP)
    0.54
    >>> round(float(parts.total_s), 6)  # 4 x (0.54 + 2 hops of 1 ms) + 0.54 + 2 hops
    2.71
    """
    tp, etp, cp, ep, pp, dp, replicas = exchanges(job, layout, work, spans, fabric, stack)
    tp_s, cp_s, ep_s = tp.waiting_s + etp.waiting_s, cp.waiting_s, ep.waiting_s
    busy_s = work.layer_s + tp_s + cp_s
    # The host cannot run ahead of a dispatch, so expert traffic does not fill its wait.
    wait_s = host_wait_s(busy_s, work.launch_s)
    layer_s = busy_s + ep_s + wait_s
    bubble_s = pipeline_idle_s(job, layout, layer_s, work.head_s, stack.stage_balance)
    if np.any(job.shape.experts > 0):
        bubble_s = bubble_s + moe_wait_s(job, layout, layer_s, stack.moe_stage_wait)
    owned = memory.owned_params(job, layout, memory.local_params(job, layout))
    micro_batches = grid.micro_batches(job, layout)
    layer_runs = layer_passes(job, layout)
    compute_s = micro_batches * mean_stage_s(job, layout, work)
    return Step(
        compute_s=compute_s,
        tp_s=_times(layer_runs, tp_s),
        cp_s=_times(layer_runs, cp_s),
        ep_s=_times(layer_runs, ep_s),
        pp_s=bubble_s + micro_batches * pp.waiting_s + 2 * (layout.pp - 1) * pp.each_s,
        dp_s=gradient_rounds(job, layout) * dp.waiting_s + replicas.waiting_s,
        other_s=layer_runs * wait_s
        + owned * stack.optimizer_s_per_param
        + compute_s * stack.jitter_per_doubling * np.log2(grid.data_parallel(job, layout)),
        bubble_s=bubble_s,
    )


def _times(count: Floats, each_s: Floats) -> Floats:
    """Traffic that no row has stays a single 0."""
    return count * each_s if np.ndim(each_s) or each_s else each_s


def model_flops(job: Job) -> Floats:
    """FLOPs of one step without recompute: 6 for each active weight in a matrix multiply, and
    three passes of causal attention (Chowdhery et al., arXiv 2204.02311, halved for the mask).

    >>> round(float(model_flops(grid.example_job(transformer.example_shape(), 1))) / 4096e9, 1)
    48.3
    """
    shape = job.shape
    table = shape.vocab * shape.hidden
    in_layers = transformer.active_params(shape) - transformer.embedding_params(shape)
    mixing = attention.total(
        shape.attention, lambda kind: attention.causal_flops(kind, job.seq_len)
    )
    layers = 2 * in_layers + mixing
    per_token = layers * (1 + job.mtp_layers / shape.layers) + 2 * table * (1 + job.mtp_layers)
    return compute.PASSES * per_token * job.seq_len * job.global_batch


def anchored(packed: Step, placed: Step, measured_s: Floats) -> Step:
    """A placed step that starts from a measured packed one: measured + (placed - packed).

    The packed parts are scaled to the measurement. The seconds that the placement adds are kept,
    because they come from the links and not from how well the job is tuned.

    >>> packed = Step(8.0, 2.0, *[0.0] * 6)
    >>> parts = anchored(packed, packed._replace(tp_s=5.0), 20.0)
    >>> float(parts.compute_s), float(parts.tp_s)  # 2 x 8, and 2 x 2 + the 3 added
    (16.0, 7.0)
    """
    scale = measured_s / packed.total_s
    delay_s = placed.total_s - packed.total_s
    # A part may shrink, when the layout is retuned; it must not go below zero.
    parts = Step(
        *(np.maximum(new + (scale - 1) * old, 0) for old, new in zip(packed, placed, strict=True))
    )
    return Step(*(part * (measured_s + delay_s) / parts.total_s for part in parts))


def compute_behind_s(step_s: Floats, transfer_s: Floats, overlap: Floats) -> Floats:
    """The compute time c for which c + exposed_s(transfer, c, overlap) is the step. It needs
    transfer < step.

    >>> float(compute_behind_s(4.25, 1.0, 0.75)), float(compute_behind_s(11.0, 10.0, 0.75))
    (4.0, 4.0)
    """
    all_covered_s = step_s - (1 - overlap) * transfer_s
    partly_covered_s = (step_s - transfer_s) / np.where(overlap < 1, 1 - overlap, 1.0)
    return np.where(all_covered_s >= transfer_s, all_covered_s, partly_covered_s)
