"""Peak memory of the fullest GPU in training, part by part.

Model states follow ZeRO (Rajbhandari et al., arXiv 1910.02054), for mixed-precision Adam.
Offloading to the host and optimizers with 16-bit moments are left out; both would need less.
"""

from itertools import repeat
from typing import NamedTuple

import numpy as np

from rackcost.formulas import activations, memory, transformer
from rackcost.formulas import layout as grid
from rackcost.formulas.activations import LayerBytes
from rackcost.formulas.arrays import BF16_BYTES, GIB, Floats, Numbers, where
from rackcost.formulas.layout import FSDP, FULL, HYBRIDEP, NO_RECOMPUTE, Job, Layout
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
    freed_micro_batches: Floats  # of those, by a full recompute that ends EP overlap

    @property
    def states_bytes(self) -> Floats:
        return self.weights_bytes + self.gradients_bytes + self.optimizer_bytes


class Footprint(NamedTuple):
    """A layout's memory up to the choice of recompute, so that a search can try each cheaply."""

    stages: tuple[Stage, ...]  # the last and, in a pipeline, the first
    fixed_bytes: tuple[Floats, ...]  # of each: its states with their slack, runtime and dispatch
    layer: LayerBytes
    tokens: Floats
    runtime_bytes: Floats
    dispatch_bytes: Floats
    constants: MemoryConstants


class _Load(NamedTuple):
    """What a choice of recompute makes of one stage."""

    micro_batches: Floats
    saved_bytes: Floats
    passing_bytes: Floats  # the layers being worked on, or the logits if they take more
    total_bytes: Floats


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
    job: Job, local: Floats, owned: Floats, whole: Unsharded, constants: MemoryConstants
) -> tuple[Floats, Floats, Floats]:
    """Weights, gradients and optimizer, for P local weights, P / d owned, and g-byte gradients.

    zero1: 2 P, g P and 12 P / d; ddp is the same with d = 1. fsdp keeps its shard of the weights in
    fp32: 4 P / d, g P / d and 8 P / d, beside those that are ``whole`` for a time. An FP8 weight
    also takes 2 bytes: one for each way through the multiply.

    >>> job = grid.example_job(transformer.toy_shape())
    >>> rest = 80.0, 10.0, Unsharded(10, 10), MemoryConstants()  # on 8 GPUs
    >>> [float(x) for x in state_bytes(job, *rest)]
    [160.0, 320.0, 120.0]
    >>> [float(x) for x in state_bytes(job._replace(dp_mode=FSDP), *rest)]
    [60.0, 80.0, 80.0]
    """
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
    moe_share, tokens = memory.moe_share(shape), grid.gpu_tokens(job, layout)

    def stage(layers: Floats, tables: Floats, logits: Numbers, *micro_batches: Floats) -> Stage:
        expert = layers * layer.expert
        if np.any((moe_share > 0) & (moe_share < 1)):  # a stage has whole MoE layers
            whole = np.ceil(np.round(layers * moe_share, 6))
            expert = whole * layer.expert / np.where(moe_share > 0, moe_share, 1)
        params = LocalParams(layers * layer.dense + tables / layout.tp, expert)
        local, owned = params.total, memory.owned_params(job, layout, params)
        unsharded = Unsharded(local, local)
        if np.any(job.dp_mode == FSDP):
            in_use = _FSDP_GATHERED_LAYERS * layer.total
            at_once = in_use + tables / layout.tp, np.maximum(in_use, table / layout.tp)
            unsharded = Unsharded(*(np.where(alone, each, local) for each in at_once))
        states = state_bytes(job, local, owned, unsharded, constants)
        logits_bytes = tokens * (logits * constants.logit_bytes) if np.any(logits) else np.zeros(())
        return Stage(local, owned, *states, logits_bytes, layers, *micro_batches)

    held, freed = activations.micro_batches_in_flight(job, layout), [np.zeros(())] * 2
    if np.any(job.ep_overlap == grid.WHERE_ALLOWED) and np.any(layout.vpp > 1):
        least = activations.micro_batches_in_flight(job, layout._replace(recompute=np.array(FULL)))
        freed = [more - fewer for more, fewer in zip(held, least, strict=True)]
    # An MTP layer looks tokens up too.
    head = np.where(alone | (job.mtp_layers > 0), transformer.embedding_params(shape), table)
    logits = shape.vocab * (1 + job.mtp_layers)
    last = stage(grid.last_stage_layers(job, layout), head, logits, held[1], freed[1])
    if np.all(alone):
        return (last,)
    tables = table + shape.table_params
    return last, stage(grid.stage_layers(job, layout), tables, 0.0, held[0], freed[0])


def runtime_bytes(job: Job, layout: Layout, constants: MemoryConstants) -> Floats:
    """The CUDA context, and NCCL's buffers for each kind of group that the layout has.

    >>> job, costs = grid.example_job(transformer.toy_shape()), MemoryConstants(1.0, 0.5)
    >>> float(runtime_bytes(job, grid.example_layout(tp=2), costs)) / GIB  # tp and dp
    2.0
    """
    sizes = (layout.tp, layout.cp, layout.pp, layout.ep, grid.data_parallel(job, layout))
    groups = sum((size > 1 for size in sizes), np.uint8(0))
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
    each, runtime = stages(job, layout, constants), runtime_bytes(job, layout, constants)
    buffers = runtime + dispatched
    return Footprint(
        each,
        tuple((1 + constants.slack_share) * stage.states_bytes + buffers for stage in each),
        activations.layer_bytes(job, layout, constants.unfused_share, load),
        grid.gpu_tokens(job, layout),
        runtime,
        dispatched,
        constants,
    )


def stage_bytes(job: Job, layout: Layout, held: Footprint) -> list[Floats]:
    """Each stage's peak under the layout's recompute, without the parts that ``peak`` adds.

    >>> job, layout = grid.example_job(transformer.example_shape()), grid.example_layout(pp=2)
    >>> held = footprint(job, layout, MemoryConstants())
    >>> bool(max(stage_bytes(job, layout, held)) == peak(job, layout, held).total_bytes)
    True
    """
    return [load.total_bytes for load in _loads(job, layout, held)[1]]


def _loads(job: Job, layout: Layout, held: Footprint) -> tuple[Floats, list[_Load]]:
    """What a mean layer keeps of a token, and each stage's load."""
    layer, constants, share = held.layer, held.constants, grid.recomputed_share(job, layout)
    kept = where(layout.recompute == NO_RECOMPUTE, layer.none, layer.selective)
    kept = kept + share * (layer.full - kept)
    scale, is_full = constants.activation_scale, layout.recompute == FULL
    layer_bytes = held.tokens * (scale * kept)
    working = held.tokens * (scale * layer.none * (constants.working_layers + (share > 0)))
    for_saved, for_passing = (1 + constants.slack_share + s for s in _graph_shares(job, constants))
    loads = []
    for stage, fixed in zip(held.stages, held.fixed_bytes, strict=True):
        count = stage.micro_batches
        if np.any(stage.freed_micro_batches):
            count = count - is_full * stage.freed_micro_batches
        saved, passing = layer_bytes * stage.layers * count, np.maximum(working, stage.logits_bytes)
        loads.append(
            _Load(count, saved, passing, fixed + for_saved * saved + for_passing * passing)
        )
    return kept, loads


def _graph_shares(job: Job, constants: MemoryConstants) -> tuple[Floats, Floats]:
    """Of the saved tensors, and of the passing ones, that CUDA graphs hold again."""
    return job.cuda_graphs * constants.graph_share * memory.moe_share(job.shape), job.cuda_graphs


def peak(job: Job, layout: Layout, held: Footprint) -> Peak:
    """The stage that holds the most, part by part.

    saved = t x layers x micro-batches x a layer's bytes. The backward pass works on a few layers'
    worth more, and on one that it rebuilds; it reuses what the logits took. CUDA graphs have a pool
    of their own, which holds those passing tensors again, and part of the MoE layers' saved ones.
    The allocator's slack is a share of all tensors.

    >>> job, layout = grid.example_job(transformer.example_shape()), grid.example_layout()
    >>> found = peak(job, layout, footprint(job, layout, MemoryConstants()))
    >>> float(found.saved_bytes) / GIB  # 4096 x 32 x 136 KiB
    17.0
    """
    kept, loads = _loads(job, layout, held)
    is_first = loads[-1].total_bytes > loads[0].total_bytes
    count, saved, passing, total = map(where, repeat(is_first), loads[-1], loads[0])
    stage = Stage(*map(where, repeat(is_first), held.stages[-1], held.stages[0]))
    of_saved, of_passing = _graph_shares(job, held.constants)
    return Peak(
        stage._replace(micro_batches=count),
        token_bytes=kept,
        saved_bytes=saved,
        working_bytes=passing - stage.logits_bytes,
        runtime_bytes=held.runtime_bytes,
        dispatch_bytes=held.dispatch_bytes,
        graph_bytes=of_saved * saved + of_passing * passing,
        slack_bytes=held.constants.slack_share * (stage.states_bytes + saved + passing),
        total_bytes=total,
    )
