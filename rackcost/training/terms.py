"""The formulas' intermediate terms, kept as columns for ``--explain``."""

from rackcost.engine.rows import Rows
from rackcost.formulas import compute, memory, step, transfers
from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import BF16_BYTES, Floats
from rackcost.formulas.peak_memory import Peak, Stage
from rackcost.formulas.placement import Span
from rackcost.inputs.columns import Column, Columns
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import spine_slowdown
from rackcost.training.columns import WORKLOAD_COLLECTIVES
from rackcost.training.placed import PlacedStep, ResolvedLayout

GROUPS = step.Exchanges._fields


def _record(prefix: str, fields: tuple[str, ...]) -> list[Column[Floats]]:
    return [Column("number", name=f"{prefix}:{field}") for field in fields]


KERNELS = _record("kernels", compute.Kernels._fields)
PREDICTED = _record("predicted", step.Step._fields)  # before --packed-step-s scales it
SCALED = _record("scaled", step.Step._fields)  # by a stack that the user calibrated
SPANS = {name: _record(name, Span._fields) for name in (*GROUPS, *WORKLOAD_COLLECTIVES)}
EXCHANGES = {name: _record(name, step.Exchange._fields) for name in GROUPS}
STAGE = _record("stage", Stage._fields)
PEAK = _record("peak", Peak._fields[1:])
COLLECTIVE_S = {op: Column("number", name=f"{op}:time_s") for op in WORKLOAD_COLLECTIVES}


class Terms(Columns, prefix="step:"):
    gpu_tokens = Column("number")
    multiplied_weights = Column("number")
    matmul_flops_s = Column("number")
    layer_s = Column("number")
    head_s = Column("number")
    launch_s = Column("number")
    layers = Column("count")
    micro_batches = Column("number")
    gradient_rounds = Column("count")
    weight_bytes = Column("number")
    scale_up_bytes_s = Column("number")
    nic_bytes_s = Column("number")
    predicted_packed_s = Column("number")


def keep_model_terms(
    rows: Rows, resolved: ResolvedLayout, placed: PlacedStep, packed_s: Floats
) -> None:
    setup, layout, work = resolved.setup, resolved.layout, resolved.work
    job, fabric = setup.job, fabric_of(rows, spine_slowdown(rows))
    rows.store(KERNELS, compute.kernels(job, layout, setup.rates))
    unscaled = step.step(job, layout, work, placed.spans, fabric, setup.stack)
    rows.store(PREDICTED, unscaled).store(SCALED, placed.step)
    exchanges = step.exchanges(job, layout, work, placed.spans, fabric, setup.stack)
    spans = placed.spans._replace(dp=transfers.gradient_span(job, layout, placed.spans))
    for name, exchange in exchanges._asdict().items():
        rows.store(EXCHANGES[name], exchange).store(SPANS[name], getattr(spans, name))
    rows[Terms.gpu_tokens] = grid.gpu_tokens(job, layout)
    rows[Terms.multiplied_weights] = compute.multiplied_weights(job, layout)
    rows[Terms.matmul_flops_s] = setup.rates.matmul_flops_s
    rows[Terms.layer_s], rows[Terms.head_s] = work.layer_s, work.head_s
    rows[Terms.launch_s] = work.launch_s
    rows[Terms.layers] = job.shape.layers + job.mtp_layers
    rows[Terms.micro_batches] = grid.micro_batches(job, layout)
    rows[Terms.gradient_rounds] = step.gradient_rounds(job, layout)
    rows[Terms.weight_bytes] = memory.local_params(job, layout).total * BF16_BYTES
    rows[Terms.scale_up_bytes_s] = fabric.scale_up_bytes_s
    rows[Terms.nic_bytes_s] = fabric.nic_bytes_s
    rows[Terms.predicted_packed_s] = packed_s


def keep_memory_terms(rows: Rows, peak: Peak) -> None:
    rows.store(STAGE, peak.stage).store(PEAK, peak)
