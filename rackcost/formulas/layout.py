"""A training job, its parallel layout, and the groups of ranks that follow from it.

The conventions are Megatron-Core's: attention runs on a grid of tp x cp x dp x pp ranks, and the
experts fold over the same ranks as etp x ep x expert-dp x pp (Liu et al., arXiv 2504.14960).
These are counts, valid wherever both grids divide the GPUs.
"""

from functools import reduce
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from rackcost.formulas import transformer
from rackcost.formulas.arrays import Bools, Floats, where

NO_RECOMPUTE, SELECTIVE, FULL = 0.0, 1.0, 2.0
DDP, ZERO1, FSDP = 0.0, 1.0, 2.0
ALLTOALL, DEEPEP, HYBRIDEP = 0.0, 1.0, 2.0
WHERE_ALLOWED = 2.0  # EP overlap that is neither off (0) nor on (1), but follows the layout

_Each = TypeVar("_Each")


class Layout(NamedTuple):
    """What a search may choose."""

    tp: Floats
    cp: Floats
    pp: Floats
    ep: Floats
    etp: Floats
    vpp: Floats
    micro_batch: Floats
    recompute: Floats
    recompute_layers: Floats  # of each stage, under full recompute; the others are selective


DEGREES = Layout._fields[:-2]  # what is searched for speed; recompute is then the least that fits


class RankOrder(NamedTuple):
    """Each dimension's place in the order, from the innermost."""

    tp: Floats
    cp: Floats
    ep: Floats
    dp: Floats
    pp: Floats


class Job(NamedTuple):
    """What a search may not choose."""

    shape: transformer.Shape
    gpus: Floats
    seq_len: Floats
    global_batch: Floats
    mtp_layers: Floats
    imbalance: Floats
    dp_mode: Floats
    matmul_bytes: Floats  # of one value that enters a matrix multiply
    flash_attention: Floats
    sequence_parallel: Floats
    gradient_bytes: Floats
    shard_gpus: Floats  # that share a copy of what dp_mode shards; infinite for all there are
    dispatcher: Floats
    ep_overlap: Floats
    cuda_graphs: Floats
    selective_share: Floats  # of a layer, that the stack's selective recompute runs again
    order: RankOrder


class ByGroup(NamedTuple, Generic[_Each]):
    """Something for each kind of group, in the order in which packing keeps them whole."""

    tp: _Each
    etp: _Each
    ep: _Each
    cp: _Each
    dp: _Each
    expert_dp: _Each
    replicas: _Each  # with shard_gpus: the holders of one shard, while dp is those of one copy
    pp: _Each


def example_job(shape: transformer.Shape, gpus: float = 8, **changes: float) -> Job:
    """bf16, ZeRO-1 and one 4,096-token sequence a GPU, for the worked examples."""
    values = {"gpus": gpus, "seq_len": 4096, "global_batch": gpus, "mtp_layers": 0, "imbalance": 1}
    values |= {
        "dp_mode": ZERO1,
        "matmul_bytes": 2,
        "flash_attention": 1,
        "sequence_parallel": 1,
        "gradient_bytes": 4,
        "shard_gpus": np.inf,
        "dispatcher": HYBRIDEP,
        "ep_overlap": 0,
        "cuda_graphs": 0,
        "selective_share": 0,
    } | changes
    arrays = {name: np.array(float(value)) for name, value in values.items()}
    return Job(shape=shape, order=RankOrder(*np.arange(5.0)), **arrays)


def example_layout(**changes: float) -> Layout:
    """Plain data parallelism, for the worked examples."""
    values = dict.fromkeys(Layout._fields, 1.0) | changes
    values |= {"recompute": NO_RECOMPUTE, "recompute_layers": np.inf} | changes
    return Layout(**{name: np.array(float(value)) for name, value in values.items()})


def data_parallel(job: Job, layout: Layout) -> Floats:
    """Replicas of the model: gpus / (tp cp pp).

    >>> job = example_job(transformer.example_shape(), 64)
    >>> float(data_parallel(job, example_layout(tp=4, pp=2)))
    8.0
    """
    return job.gpus / (layout.tp * layout.cp * layout.pp)


def expert_data_parallel(job: Job, layout: Layout) -> Floats:
    """Copies of each expert: gpus / (etp ep pp).

    >>> job = example_job(transformer.example_shape(), 64)
    >>> float(expert_data_parallel(job, example_layout(ep=8, pp=2)))
    4.0
    """
    return job.gpus / (layout.etp * layout.ep * layout.pp)


def weight_shards(job: Job, layout: Layout) -> tuple[Floats, Floats]:
    """The GPUs over which a dense weight's state is sharded, and an expert's: all that hold a
    copy, or those within a block of shard_gpus x tp ranks. With ddp nothing is.

    >>> job = example_job(transformer.example_shape(), 64, shard_gpus=16)
    >>> [float(gpus) for gpus in weight_shards(job, example_layout(ep=8))]
    [16.0, 2.0]
    """
    most = np.where(job.dp_mode == DDP, 0.0, job.shard_gpus)
    if np.all(most == np.inf):
        return job.gpus / (layout.tp * layout.pp), np.maximum(expert_data_parallel(job, layout), 1)
    block = np.minimum(job.gpus / layout.pp, most * layout.tp)
    return np.maximum(block / layout.tp, 1), np.maximum(block / (layout.ep * layout.etp), 1)


def micro_batches(job: Job, layout: Layout) -> Floats:
    """Micro-batches of the busiest replica in a step; a smaller last one counts as a fraction.

    >>> job = example_job(transformer.example_shape(), global_batch=20)
    >>> float(micro_batches(job, example_layout()))
    3.0
    """
    return np.ceil(job.global_batch / data_parallel(job, layout)) / layout.micro_batch


def gpu_tokens(job: Job, layout: Layout) -> Floats:
    """One GPU's share of a micro-batch, with sequence parallelism: b s / (cp tp).

    >>> job = example_job(transformer.example_shape())
    >>> float(gpu_tokens(job, example_layout(tp=4)))  # 4096 / 4
    1024.0
    """
    return layout.micro_batch * job.seq_len / (layout.cp * layout.tp)


def stage_layers(job: Job, layout: Layout) -> Floats:
    """Layers of the fullest pipeline stage: ceil(layers / pp).

    >>> job = example_job(transformer.example_shape(layers=126))
    >>> float(stage_layers(job, example_layout(pp=8)))
    16.0
    """
    return np.ceil(job.shape.layers / layout.pp)


def recomputed_share(job: Job, layout: Layout) -> Floats:
    """Share of the layers whose forward pass runs twice: recompute_layers / a stage's layers,
    and the stack's selective share of the others.

    >>> layout = example_layout(recompute=FULL, recompute_layers=8)
    >>> job = example_job(transformer.example_shape())
    >>> float(recomputed_share(job, layout))  # 8 of 32
    0.25
    """
    selective: Floats = (layout.recompute >= SELECTIVE) * job.selective_share
    if not np.any(layout.recompute == FULL):
        return selective
    share = np.ones(())
    if not np.all(layout.recompute_layers == np.inf):
        share = np.minimum(layout.recompute_layers / stage_layers(job, layout), 1)
    return where(layout.recompute == FULL, selective + (1 - selective) * share, selective)


def last_stage_layers(job: Job, layout: Layout) -> Floats:
    """The last stage also has the head, so it takes what the others leave, and the MTP layers.

    >>> job = example_job(transformer.example_shape(layers=126))
    >>> float(last_stage_layers(job, example_layout(pp=8)))
    14.0
    """
    left = job.shape.layers - (layout.pp - 1) * stage_layers(job, layout)
    return np.maximum(left, 0) + job.mtp_layers


def chunks(job: Job, layout: Layout) -> Floats:
    """Interleaved chunks of a stage that hold a layer: min(vpp, its layers); 1 without a pipeline.

    >>> job = example_job(transformer.example_shape())
    >>> float(chunks(job, example_layout(pp=8, vpp=6)))  # 32 / 8 layers
    4.0
    """
    if np.all(layout.vpp == 1):
        return np.ones(())
    return where(layout.pp > 1, np.minimum(layout.vpp, stage_layers(job, layout)), 1.0)


def allows_ep_overlap(job: Job, layout: Layout) -> Bools:
    """Megatron Core (0.16, TransformerConfig) refuses EP overlap under full recompute, and in a
    pipeline that is not interleaved.

    >>> job = example_job(transformer.example_shape())
    >>> [bool(allows_ep_overlap(job, example_layout(pp=4, vpp=vpp))) for vpp in (1, 2)]
    [False, True]
    """
    return np.asarray(((layout.pp == 1) | (chunks(job, layout) > 1)) & (layout.recompute != FULL))


def ep_overlap(job: Job, layout: Layout) -> Floats:
    """1 where expert traffic overlaps compute, else 0.

    >>> job = example_job(transformer.example_shape(), ep_overlap=WHERE_ALLOWED)
    >>> [float(ep_overlap(job, example_layout(recompute=level))) for level in (SELECTIVE, FULL)]
    [1.0, 0.0]
    """
    if not np.any(follows := job.ep_overlap == WHERE_ALLOWED):
        return job.ep_overlap
    return where(follows, allows_ep_overlap(job, layout).astype(float), job.ep_overlap)


def local_experts(job: Job, layout: Layout) -> Floats:
    """Experts of one layer on the fullest GPU: ceil(experts / ep).

    >>> job = example_job(transformer.example_shape(experts=256))
    >>> float(local_experts(job, example_layout(ep=48)))
    6.0
    """
    return np.ceil(job.shape.experts / layout.ep)


def expert_load(job: Job, layout: Layout) -> Floats:
    """Tokens at the busiest GPU's experts, over the mean. With ep = 1 every GPU has them all.

    >>> job = example_job(transformer.example_shape(experts=256))
    >>> float(expert_load(job, example_layout(ep=48)))
    1.125
    """
    uneven = local_experts(job, layout) * layout.ep / np.maximum(job.shape.experts, 1)
    return where(layout.ep > 1, uneven * job.imbalance, 1.0)


def cp_adjoins_dp(order: RankOrder, layout: Layout) -> Bools:
    """Gradients are reduced over dp and cp together. True if those ranks are evenly spaced.

    >>> bool(cp_adjoins_dp(RankOrder(tp=0, cp=1, ep=2, pp=3, dp=4), example_layout(pp=2)))
    False
    """
    low, high = np.minimum(order.cp, order.dp), np.maximum(order.cp, order.dp)
    adjoins: Bools = np.array(True)
    for place, size in ((order.pp, layout.pp), (order.tp, layout.tp)):
        if np.any(between := (low < place) & (place < high)):
            adjoins = adjoins & ~(between & (size > 1))
    return adjoins


def strides_and_sizes(job: Job, layout: Layout) -> ByGroup[tuple[Floats, Floats]]:
    """A group's stride is the product of the sizes that come before it in the rank order.

    >>> job = example_job(transformer.example_shape(), 64)
    >>> groups = strides_and_sizes(job, example_layout(tp=4, pp=2))
    >>> [float(x) for x in (*groups.dp, *groups.pp)]
    [4.0, 8.0, 32.0, 2.0]
    """
    order, dp = job.order, data_parallel(job, layout)
    expert_dp = where(job.shape.experts > 0, expert_data_parallel(job, layout), 1.0)
    dense = [(order.tp, layout.tp), (order.cp, layout.cp), (order.dp, dp), (order.pp, layout.pp)]
    expert = [(order.tp, layout.etp), (order.ep, layout.ep), (order.dp, expert_dp), dense[-1]]

    def stride(place: Floats, grid: list[tuple[Floats, Floats]]) -> Floats:
        sizes = [where(other_place < place, size, 1.0) for other_place, size in grid]
        return reduce(np.multiply, sorted(sizes, key=np.ndim))  # single numbers first

    merged = cp_adjoins_dp(order, layout)
    dp_stride, cp_stride = stride(order.dp, dense), stride(order.cp, dense)
    dp_stride = where(merged, np.minimum(dp_stride, cp_stride), dp_stride)
    dp, replicas = where(merged, dp * layout.cp, dp), np.ones(())
    if np.isfinite(job.shard_gpus).any():
        copies = np.minimum(job.gpus / (layout.tp * layout.pp * weight_shards(job, layout)[0]), dp)
        replicas = np.where(job.dp_mode == DDP, 1.0, copies)
        dp, expert_dp = np.ceil(dp / replicas), np.ceil(expert_dp / replicas)
    return ByGroup(
        tp=(stride(order.tp, dense), layout.tp),
        etp=(stride(order.tp, expert), layout.etp),
        ep=(stride(order.ep, expert), layout.ep),
        cp=(cp_stride, layout.cp),
        dp=(dp_stride, dp),
        expert_dp=(stride(order.dp, expert), expert_dp),
        replicas=(dp_stride * dp, replicas),
        pp=(stride(order.pp, dense), layout.pp),
    )
