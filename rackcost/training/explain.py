"""``step-time --explain``: the formulas, with the numbers of the first job's slowest placement."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Priced
from rackcost.engine.rows import Row
from rackcost.formulas.arrays import GIGA, TERA
from rackcost.formulas.step import Exchange, Step
from rackcost.network.placements import Placement
from rackcost.output.pages import time_of, varying, working
from rackcost.output.terminal import Block, count, duration, number, percent, size, usd
from rackcost.training.columns import (
    GPUS,
    OPTIONS,
    PACKED_STEP_S,
    WORKLOAD_COLLECTIVES,
    Parallel,
    StepDetail,
    StepTime,
    Traffic,
)
from rackcost.training.memory_report import memory_steps
from rackcost.training.report import is_workload, job_title
from rackcost.training.terms import (
    COLLECTIVE_S,
    EXCHANGES,
    KERNELS,
    PREDICTED,
    SCALED,
    SPANS,
    Terms,
)

_Steps = Iterator[tuple[str, str]]
_EXCHANGES = {
    "tp": "tp in a layer = exposed(all-gathers and reduce-scatters, compute)",
    "etp": "etp in a layer = exposed(the same around the experts, nothing)",
    "cp": "cp in a layer = exposed(keys and values round the ring, attention)",
    "ep": "ep in a layer = exposed(dispatches and combines, compute)",
    "pp": "pp in a micro-batch = exposed(hops of the activations, a stage)",
    "dp": "dp in a round = exposed(passes of this GPU's {weights} of weights, compute)",
    "replicas": "dp between replicas, in a step = exposed(all-reduce of a gradient shard, compute)",
}


def explain(result: Result[None]) -> list[Block]:
    rows = result.rows
    one_job = set(varying(rows, OPTIONS)) <= {Placement.placement}
    row = rows.row(int(np.argmax(rows[StepTime.step_time_s])) if one_job else 0)
    title = f"Working for {job_title(row)}, placement {row[Placement.placement]}:"
    if is_workload(row):
        sections = {"Traffic": _workload_traffic, "The step": _workload_step}
    else:
        sections = {
            "One layer, for one micro-batch on one GPU": _layer,
            "Traffic. exposed(t, cover) = t - overlap x min(t, cover)": _traffic,
            "The step": _step,
            "Memory of the fullest GPU": memory_steps,
        }
    sections["Dollars"] = _dollars
    return [title, *(block for name, of in sections.items() for block in working(name, of(row)))]


def _where(row: Row, group: str) -> str:
    gpus, local, domains = (count(row[column]) for column in SPANS[group])
    if domains == "1":
        return f"{gpus} GPUs in one domain"
    return f"{gpus} GPUs over {domains} domains, at worst {local} together"


def _exchange(row: Row, group: str) -> Exchange:
    return Exchange._make(row[column] for column in EXCHANGES[group])


def _layer(row: Row) -> _Steps:
    repeats, *kernels, selective_s = (row[column] for column in KERNELS)
    tokens, rate = count(row[Terms.gpu_tokens]), count(row[Terms.matmul_flops_s] / TERA)
    yield (
        "tokens = micro_batch x seq_len / (cp x tp)",
        row.format("{micro_batch:,.0f} x {seq_len:,.0f} / ({cp:,.0f} x {tp:,.0f}) = ") + tokens,
    )
    weights = count(row[Terms.multiplied_weights])
    yield (
        "multiplies = 6 x tokens x active weights / sustained rate",
        f"6 x {tokens} x {weights} / {rate} TFLOPS = {duration(kernels[0])}",
    )
    formula = "multiplies + attention + memory traffic + kernel tails"
    numbers = " + ".join(map(duration, kernels))
    if row[Parallel.recompute] != "none":
        formula = f"(1 + recomputed share / 3) x ({formula}) + selective recompute"
        numbers = f"{number(repeats)} x ({numbers}) + {duration(selective_s)}"
    yield f"layer = {formula}", f"{numbers} = {duration(row[Terms.layer_s])}"
    if row[Terms.launch_s] > 0:
        yield (
            "the host's time to issue it; any wait for the host is in other_s",
            duration(row[Terms.launch_s]),
        )


def _traffic(row: Row) -> _Steps:
    nvlink, nic = row[Terms.scale_up_bytes_s] / GIGA, row[Terms.nic_bytes_s] / GIGA
    yield (
        "links of one GPU, one way (`rackcost collective` prices each transfer)",
        f"NVLink {count(nvlink)} GB/s, NIC {number(nic)} GB/s",
    )
    for group, formula in _EXCHANGES.items():
        sent = _exchange(row, group)
        if sent.each_s > 0:
            times = f"{sent.times:g} x " * bool(sent.times != 1)
            yield (
                f"{formula.format(weights=size(row[Terms.weight_bytes]))}; {_where(row, group)}",
                f"exposed({times}{time_of(sent.each_s)}, {time_of(sent.cover_s)}) "
                f"at overlap {sent.overlap:.3f} = {time_of(sent.waiting_s)}",
            )


def _step(row: Row) -> _Steps:
    parts, hops = Step._make(row[column] for column in PREDICTED), _exchange(row, "pp")
    micro_batches, stages = number(row[Terms.micro_batches]), row[Parallel.pp]
    yield (
        "compute_s = micro-batches x (layers x layer + head) / pp",
        f"{micro_batches} x ({count(row[Terms.layers])} x {duration(row[Terms.layer_s])} + "
        f"{duration(row[Terms.head_s])}) / {count(stages)} = {time_of(parts.compute_s)}",
    )
    if stages > 1:
        yield (
            "pp_s = bubble of (pp - 1) chunks and uneven stages + micro-batches x pp in each + "
            "2 (pp - 1) hops",
            f"{time_of(parts.bubble_s)} + {micro_batches} x {time_of(hops.waiting_s)} + "
            f"{count(2 * (stages - 1))} x {time_of(hops.each_s)} = {time_of(parts.pp_s)}",
        )
    if (rounds := row[Terms.gradient_rounds]) > 1:
        each = time_of(_exchange(row, "dp").waiting_s)
        formula, numbers = "dp_s = a round a micro-batch", f"{count(rounds)} x {each}"
        if (replicas_s := _exchange(row, "replicas").waiting_s) > 0:
            formula, numbers = f"{formula} + replicas", f"{numbers} + {time_of(replicas_s)}"
        yield formula, f"{numbers} = {time_of(parts.dp_s)}"
    yield (
        "step = compute_s + tp_s + cp_s + ep_s + pp_s + dp_s + other_s",
        f"{' + '.join(number(float(part)) for part in parts[:-1])} = {time_of(parts.total_s)}",
    )
    if not np.allclose(scaled := Step._make(row[column] for column in SCALED), parts):
        parts = scaled
        yield (
            "calibrated step = the same parts, each times its scale in your stacks.csv",
            f"{' + '.join(number(float(part)) for part in parts[:-1])} = {time_of(parts.total_s)}",
        )
    if row.has(PACKED_STEP_S):
        yield (
            "anchored step = your packed step + this predicted step - the predicted packed step",
            f"{duration(row[PACKED_STEP_S])} + {time_of(parts.total_s)} - "
            f"{duration(row[Terms.predicted_packed_s])} = {duration(row[StepTime.step_time_s])}",
        )


def _workload_traffic(row: Row) -> _Steps:
    for op, (sent, _) in WORKLOAD_COLLECTIVES.items():
        if row[sent]:
            yield f"{op} of {size(row[sent])}; {_where(row, op)}", duration(row[COLLECTIVE_S[op]])


def _workload_step(row: Row) -> _Steps:
    compute, overlap = duration(row[StepTime.compute_s]), row[Traffic.overlap]
    for name, traffic_s, step_s in (
        ("packed step (yours, which fixes compute)", StepDetail.packed_traffic_s, PACKED_STEP_S),
        ("step", StepDetail.traffic_s, StepTime.step_time_s),
    ):
        traffic, step = duration(row[traffic_s]), duration(row[step_s])
        yield (
            f"{name} = compute + traffic - overlap x min(traffic, compute)",
            f"{compute} + {traffic} - {overlap:g} x min({traffic}, {compute}) = {step}",
        )


def _dollars(row: Row) -> _Steps:
    loss, step = percent(row[StepTime.throughput_loss], 2), duration(row[StepTime.step_time_s])
    yield (
        "throughput_loss = 1 - packed step / this step",
        f"1 - {duration(row[StepTime.packed_step_time_s])} / {step} = {loss}",
    )
    if row.has(Priced.usd_per_gpu_hour):
        yield (
            "placement tax = gpus x price x 24 x loss",
            f"{count(row[GPUS])} x {usd(row[Priced.usd_per_gpu_hour])} x 24 x {loss} = "
            f"{usd(row[StepTime.placement_tax_usd_per_day])} a day",
        )
