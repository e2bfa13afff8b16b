"""The weights that one GPU computes with in training, and the share whose state it keeps.

These are counts, valid wherever the layout divides the GPUs. peak_memory.py turns them into bytes.
"""

from typing import NamedTuple

from rackcost.formulas import layout as grid
from rackcost.formulas import transformer
from rackcost.formulas.arrays import Floats, where
from rackcost.formulas.layout import Job, Layout
from rackcost.formulas.transformer import Shape, layer_mean


class LocalParams(NamedTuple):
    """Weights that one GPU of the first pipeline stage computes with."""

    dense: Floats
    expert: Floats

    @property
    def total(self) -> Floats:
        return self.dense + self.expert


def moe_share(shape: Shape) -> Floats:
    """MoE layers / layers.

    >>> float(moe_share(transformer.toy_shape(moe=True, dense_layers=2)))  # 8 of 10
    0.8
    """
    return shape.moe_layers / shape.layers


def dense_width(shape: Shape) -> Floats:
    """MLP width that every token passes, as a mean over layers: dense MLPs and shared experts.

    >>> half = transformer.toy_shape(moe=True, dense_layers=5, shared_experts=1)
    >>> float(dense_width(half))  # (3000 + 1000) / 2
    2000.0
    """
    shared = shape.shared_experts * shape.expert_ffn
    return (shape.dense_layers * shape.ffn + shape.moe_layers * shared) / shape.layers


def layer_params(job: Job, layout: Layout) -> LocalParams:
    """One GPU's weights in a mean layer. TP does not split latents or the router.

    >>> job = grid.example_job(transformer.example_shape())
    >>> float(layer_params(job, grid.example_layout(tp=8)).dense)
    27262976.0
    """
    shape = job.shape
    routing = transformer.router_params(shape) + transformer.latent_moe_params(shape)
    whole = layer_mean(shape, lambda kind: kind.replicated_params) + moe_share(shape) * routing
    split = layer_mean(shape, lambda kind: kind.params - kind.replicated_params)
    split = split + transformer.mlp_params(shape, dense_width(shape))
    expert = moe_share(shape) * transformer.expert_params(shape)
    return LocalParams(
        whole + split / layout.tp, expert * grid.local_experts(job, layout) / layout.etp
    )


def local_params(job: Job, layout: Layout) -> LocalParams:
    """A stage's layers and an embedding table; both tables and MTP when there is one stage.

    ceil(layers / pp) x a layer's share + tables / tp.

    >>> job = grid.example_job(transformer.toy_shape())
    >>> float(local_params(job, grid.example_layout(tp=2, pp=2)).dense)  # 5 x 1e7 / 2 + 1e7 / 2
    30000000.0
    """
    shape, alone = job.shape, layout.pp == 1
    layer = layer_params(job, layout)
    layers = grid.stage_layers(job, layout) + where(alone, job.mtp_layers, 0.0)
    first_tables = shape.vocab * shape.hidden + shape.table_params
    tables = where(alone, transformer.embedding_params(shape), first_tables)
    return LocalParams(layers * layer.dense + tables / layout.tp, layers * layer.expert)


def owned_params(job: Job, layout: Layout, params: LocalParams) -> Floats:
    """Weights whose optimizer state this GPU keeps: all with ddp, else its share of the copies.

    That share is dense / (dp cp) + expert / expert dp.

    >>> job = grid.example_job(transformer.toy_shape(moe=True), gpus=8)
    >>> float(owned_params(job, grid.example_layout(ep=4), LocalParams(80.0, 40.0)))  # 80/8 + 40/2
    30.0
    """
    dense_gpus, expert_gpus = grid.weight_shards(job, layout)
    return params.dense / dense_gpus + params.expert / expert_gpus


def attention_values(shape: Shape) -> Floats:
    """What the attention kernel of a mean layer takes and gives, for one token.

    >>> float(attention_values(transformer.example_shape()))  # (32 + 8 + 8 + 32) heads x 128
    10240.0
    """
    return layer_mean(shape, lambda kind: kind.input_values + kind.output_values)
