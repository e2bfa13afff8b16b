"""Peak memory of the fullest GPU in training, part by part.

Model states follow ZeRO (Rajbhandari et al., arXiv 1910.02054), for mixed-precision Adam.
Offloading to the host and optimizers with 16-bit moments are left out; both would need less.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import activations, memory, transformer
from rackcost.formulas import layout as grid
from rackcost.formulas.activations import LayerBytes
from rackcost.formulas.arrays import BF16_BYTES, GIB, Floats, Numbers
from rackcost.formulas.layout import FSDP, HYBRIDEP, NO_RECOMPUTE, Job, Layout
from rackcost.formulas.memory import LocalParams

_FP32_BYTES = 4.0
_MOMENT_BYTES = 8.0  # Adam's two, in fp32
LEAST_STATE_BYTES = _FP32_BYTES + _MOMENT_BYTES + BF16_BYTES  # of a weight, however it is sharded
_FSDP_GATHERED_LAYERS = 2  # the one in use, and the one being fetched
_DISPATCHED_COPIES = 2  # of the tokens at a GPU's experts: as they arrive, and sorted by expert


class MemoryConstants(NamedTuple):
    """How a stack uses memory; data/constants/memory.csv explains each. The defaults add nothing
    but fp32 logits, for the worked examples."""

    context_gib: Numbers = 0.0
    communicator_gib: Numbers = 0.0
    slack_share: Numbers = 0.0
    unfused_share: Numbers = 0.0
    working_layers: Numbers = 0.0
    logit_bytes: Numbers = _FP32_BYTES
    gradient_copy_bytes: Numbers = 0.0
    optimizer_copy_bytes: Numbers = 0.0
    graph_share: Numbers = 0.0
    expert_capacity: Numbers = 1.0
    activation_scale: Numbers = 1.0  # not in that table: only a calibration moves it


class Unsharded(NamedTuple):
    """The weights that FSDP has gathered at one time, and the gradients not yet scattered."""

    weights: Numbers
    gradients: Numbers


class Stage(NamedTuple):
    """What a GPU of one pipeline stage holds, whatever is recomputed."""

    params: Floats
    owned_params: Floats
    weights_bytes: Floats
    gradients_bytes: Floats
    optimizer_bytes: Floats
    logits_bytes: Floats
    layers: Floats
    micro_batches: Floats


class Footprint(NamedTuple):
    """A layout's memory up to the choice of recompute, so that a search can try each cheaply."""

    stages: tuple[Stage, ...]  # the last and, in a pipeline, the first
    layer: LayerBytes
    tokens: Floats
    runtime_bytes: Floats
    dispatch_bytes: Floats
    constants: MemoryConstants


class Peak(NamedTuple):
    """One stage with its activations and overheads."""

    stage: Stage
    token_bytes: Floats  # that a mean layer keeps
    saved_bytes: Floats
    working_bytes: Floats  # beyond the logits, whose memory it reuses
    runtime_bytes: Floats
    dispatch_bytes: Floats
    graph_bytes: Floats
    slack_bytes: Floats
    total_bytes: Floats

    @property
    def activations_bytes(self) -> Floats:
        return self.saved_bytes + self.working_bytes

    @property
    def overhead_bytes(self) -> Floats:
        return self.runtime_bytes + self.dispatch_bytes + self.graph_bytes + self.slack_bytes


def state_bytes(
    job: Job, layout: Layout, params: LocalParams, whole: Unsharded, constants: MemoryConstants
) -> tuple[Floats, Floats, Floats]:
    """Weights, gradients and optimizer, for P local weights in d shards and g-byte gradients.

    zero1: 2 P, g P and 12 P / d; ddp is the same with d = 1. fsdp keeps its shard of the weights in
    fp32: 4 P / d, g P / d and 8 P / d, beside those that are ``whole`` for a time. An FP8 weight
    also takes 2 bytes: one for each way through the multiply.

    >>> job = grid.example_job(transformer.toy_shape())
    >>> rest = Unsharded(10, 10), MemoryConstants()
    >>> layout, params = grid.example_layout(), LocalParams(80.0, 0.0)  # on 8 GPUs
    >>> [float(x) for x in state_bytes(job, layout, params, *rest)]
    [160.0, 320.0, 120.0]
    >>> [float(x) for x in state_bytes(job._replace(dp_mode=FSDP), layout, params, *rest)]
    [60.0, 80.0, 80.0]
    """
    local, owned = params.total, memory.owned_params(job, layout, params)
    summed = job.gradient_bytes
    gradient = summed + constants.gradient_copy_bytes * (summed > BF16_BYTES)
    state = _FP32_BYTES + _MOMENT_BYTES + constants.optimizer_copy_bytes * (summed == BF16_BYTES)
    if not np.any(sharded := job.dp_mode == FSDP):
        return BF16_BYTES * local, gradient * local, state * owned
    return (
        np.where(sharded, _FP32_BYTES * owned + BF16_BYTES * whole.weights, BF16_BYTES * local),
        np.where(sharded, summed * (owned + whole.gradients), gradient * local),
        np.where(sharded, _MOMENT_BYTES, state) * owned,
    )


def stages(job: Job, layout: Layout, constants: MemoryConstants) -> tuple[Stage, ...]:
    """The last stage, with the head and the logits, and the first, with the embedding and the most
    micro-batches. No stage between them holds more.

    FSDP gathers the tables and two layers at a time, and has the gradients of those layers or of
    one table; in a pipeline it keeps the whole stage.

    >>> job, layout = grid.example_job(transformer.toy_shape()), grid.example_layout(pp=4)
    >>> [float(stage.params) for stage in stages(job, layout, MemoryConstants())]  # 1 and 3 layers
    [20000000.0, 40000000.0]
    """
    shape, alone = job.shape, layout.pp == 1
    layer, table = memory.layer_params(job, layout), shape.vocab * shape.hidden
    moe_share = memory.moe_share(shape)

    def stage(layers: Floats, tables: Floats, logits: Numbers, micro_batches: Floats) -> Stage:
        expert = layers * layer.expert
        if np.any((moe_share > 0) & (moe_share < 1)):  # a stage has whole MoE layers
            whole = np.ceil(np.round(layers * moe_share, 6))
            expert = whole * layer.expert / np.where(moe_share > 0, moe_share, 1)
        params = LocalParams(layers * layer.dense + tables / layout.tp, expert)
        unsharded = Unsharded(params.total, params.total)
        if np.any(job.dp_mode == FSDP):
            in_use = _FSDP_GATHERED_LAYERS * layer.total
            at_once = in_use + tables / layout.tp, np.maximum(in_use, table / layout.tp)
            unsharded = Unsharded(*(np.where(alone, each, params.total) for each in at_once))
        states = state_bytes(job, layout, params, unsharded, constants)
        owned = memory.owned_params(job, layout, params)
        logits_bytes = grid.gpu_tokens(job, layout) * (logits * constants.logit_bytes)
        return Stage(params.total, owned, *states, logits_bytes, layers, micro_batches)

    first_held, last_held = activations.micro_batches_in_flight(job, layout)
    # An MTP layer looks tokens up too.
    head = np.where(alone | (job.mtp_layers > 0), transformer.embedding_params(shape), table)
    logits = shape.vocab * (1 + job.mtp_layers)
    last = stage(grid.last_stage_layers(job, layout), head, logits, last_held)
    if np.all(alone):
        return (last,)
    return last, stage(grid.stage_layers(job, layout), table + shape.table_params, 0.0, first_held)


def runtime_bytes(job: Job, layout: Layout, constants: MemoryConstants) -> Floats:
    """The CUDA context, and NCCL's buffers for each kind of group that the layout has.

    >>> job, costs = grid.example_job(transformer.toy_shape()), MemoryConstants(1.0, 0.5)
    >>> float(runtime_bytes(job, grid.example_layout(tp=2), costs)) / GIB  # tp and dp
    2.0
    """
    sizes = (layout.tp, layout.cp, layout.pp, layout.ep, grid.data_parallel(job, layout))
    groups = sum(size > 1 for size in sizes)
    return np.asarray(GIB * (constants.context_gib + constants.communicator_gib * groups))


def dispatch_bytes(job: Job, layout: Layout, expert_load: Numbers) -> Floats:
    """The tokens on their way to a GPU's experts: 2 copies of t x top_k x h values. HybridEP also
    sets aside room for every token of the group, t x ep x h values.

    >>> job = grid.example_job(transformer.toy_shape(moe=True), seq_len=1000, dispatcher=HYBRIDEP)
    >>> float(dispatch_bytes(job, grid.example_layout(ep=4), 1.0))  # (2 x 2 + 4) x 2 MB
    16000000.0
    """
    shape = job.shape
    copies = _DISPATCHED_COPIES * shape.routed_top_k * expert_load * layout.etp
    copies = copies + (job.dispatcher == HYBRIDEP) * (layout.ep > 1) * layout.ep
    return np.asarray(copies * grid.gpu_tokens(job, layout) * (BF16_BYTES * shape.routed_hidden))


def footprint(job: Job, layout: Layout, constants: MemoryConstants) -> Footprint:
    """A CUDA graph cannot follow the routing, so experts inside one are sized for their capacity.
    Only HybridEP lets them inside: the other dispatchers stop for the host.

    >>> job, layout = grid.example_job(transformer.toy_shape()), grid.example_layout(tp=2)
    >>> float(footprint(job, layout, MemoryConstants()).tokens)
    2048.0
    """
    load, dispatched = np.ones(()), np.zeros(())
    if np.any(job.shape.experts > 0):
        in_graph = job.cuda_graphs * (job.dispatcher == HYBRIDEP)
        capacity = constants.expert_capacity * in_graph * (layout.ep > 1)
        load = np.maximum(grid.expert_load(job, layout), capacity)
        dispatched = dispatch_bytes(job, layout, load)
    return Footprint(
        stages(job, layout, constants),
        activations.layer_bytes(job, layout, constants.unfused_share, load),
        grid.gpu_tokens(job, layout),
        runtime_bytes(job, layout, constants),
        dispatched,
        constants,
    )


def stage_peaks(job: Job, layout: Layout, held: Footprint) -> list[Peak]:
    """Each stage under the layout's recompute.

    saved = t x layers x micro-batches x a layer's bytes. The backward pass works on a few layers'
    worth more, and on one that it rebuilds; it reuses what the logits took. CUDA graphs have a pool
    of their own, which holds those passing tensors again, and part of the MoE layers' saved ones.

    >>> job, layout = grid.example_job(transformer.example_shape()), grid.example_layout()
    >>> (peak,) = stage_peaks(job, layout, footprint(job, layout, MemoryConstants()))
    >>> float(peak.saved_bytes) / GIB  # 4096 x 32 x 136 KiB
    17.0
    """
    layer, constants, share = held.layer, held.constants, grid.recomputed_share(job, layout)
    kept = np.where(layout.recompute == NO_RECOMPUTE, layer.none, layer.selective)
    kept = kept + share * (layer.full - kept)
    tokens = held.tokens * constants.activation_scale
    working = tokens * layer.none * (constants.working_layers + (share > 0))
    idle_share = constants.graph_share * memory.moe_share(job.shape)
    peaks = []
    for stage in _in_flight(job, layout, held.stages):
        saved = tokens * stage.layers * stage.micro_batches * kept
        passing = np.maximum(working, stage.logits_bytes)
        graphs = job.cuda_graphs * (passing + idle_share * saved)
        states = stage.weights_bytes + stage.gradients_bytes + stage.optimizer_bytes
        tensors, beyond = states + saved + passing, passing - stage.logits_bytes
        slack = constants.slack_share * tensors
        overheads = held.runtime_bytes, held.dispatch_bytes, graphs, slack
        peaks.append(Peak(stage, kept, saved, beyond, *overheads, sum(overheads, tensors)))
    return peaks


def _in_flight(job: Job, layout: Layout, stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    """Full recompute may end EP overlap, which frees the further chunk that it holds."""
    if not (np.any(job.ep_overlap == grid.WHERE_ALLOWED) and np.any(layout.recompute == grid.FULL)):
        return stages
    counts = reversed(activations.micro_batches_in_flight(job, layout))
    return tuple(s._replace(micro_batches=n) for s, n in zip(stages, counts, strict=False))


def fullest(peaks: list[Peak]) -> Peak:
    """The stage that holds the most.

    >>> job, layout = grid.example_job(transformer.toy_shape()), grid.example_layout(pp=4)
    >>> peaks = stage_peaks(job, layout, footprint(job, layout, MemoryConstants()))
    >>> float(fullest(peaks).stage.layers)
    3.0
    """
    if len(peaks) == 1:
        return peaks[0]
    last, first = peaks
    is_first = first.total_bytes > last.total_bytes
    stage = Stage(
        *(np.where(is_first, *pair) for pair in zip(first.stage, last.stage, strict=True))
    )
    rest = (np.where(is_first, *pair) for pair in zip(first[1:], last[1:], strict=True))
    return Peak(stage, *rest)
