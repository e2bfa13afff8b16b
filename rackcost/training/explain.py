"""``step-time --explain``: the formulas, with the numbers of the first job's slowest placement."""

from __future__ import annotations

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import compute, memory, step, transfers
from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import BF16_BYTES, GIB, GIGA, TERA, Numbers
from rackcost.formulas.collectives import Fabric
from rackcost.formulas.placement import Span
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import PACKED, spine_slowdown
from rackcost.output.pages import Row, Steps, time_of, varying, working
from rackcost.output.terminal import Block, count, duration, number, percent, size, usd
from rackcost.training import traffic
from rackcost.training.calculator import CALCULATOR
from rackcost.training.placed import Laid, Placed, lay_out, packed
from rackcost.training.report import is_workload, job_title
from rackcost.training.setup import given_layout, setup_of


def explain_step(rows: Rows) -> list[Block]:
    one_job = {option.name for option in varying(rows, CALCULATOR.options)} <= {"placement"}
    one = rows.take(np.array([np.argmax(rows["step_time_s"]) if one_job else 0]))
    row = one.row()
    sections = _workload(one, row) if is_workload(row) else _model(one, row)
    sections["Dollars"] = _dollars(row)
    title = f"Working for {job_title(row)}, placement {row['placement']}:"
    return [title, *(block for name, steps in sections.items() for block in working(name, steps))]


def _value(values: Numbers) -> float:
    return float(np.ravel(values)[0])


def _where(span: Span) -> str:
    gpus, local, domains = map(_value, span)
    if domains == 1:
        return f"{count(gpus)} GPUs in one domain"
    return f"{count(gpus)} GPUs over {count(domains)} domains, at worst {count(local)} together"


def _model(one: Rows, row: Row) -> dict[str, Steps]:
    laid = lay_out(setup_of(one), given_layout(one))
    fabric = fabric_of(one, spine_slowdown(one))
    is_packed = row["placement"] == PACKED
    placed = packed(laid)[0] if is_packed else laid.under(one.labels("placement"), fabric)
    return {
        "One layer, for one micro-batch on one GPU": _layer(laid),
        "Traffic. exposed(t, cover) = t - overlap x min(t, cover)": _traffic(laid, placed, fabric),
        "The step": _step(laid, placed, row),
        "Memory of the fullest GPU": _memory(laid, row),
    }


def _layer(laid: Laid) -> Steps:
    job, layout, rates = laid.setup.job, laid.layout, laid.setup.rates
    tokens = count(_value(grid.gpu_tokens(job, layout)))
    matmul, attention, moved = (
        _value(part(job, layout, rates))
        for part in (compute.matmul_s, compute.attention_s, compute.traffic_s)
    )
    rate = _value(rates.matmul_flops_s)
    weights = matmul * rate / (2 * compute.PASSES * _value(grid.gpu_tokens(job, layout)))
    rest = _value(laid.work.layer_s) - matmul - attention - moved
    return [
        (
            "tokens = micro_batch x seq_len / (cp x tp)",
            f"{count(_value(layout.micro_batch))} x {count(_value(job.seq_len))} / "
            f"({count(_value(layout.cp))} x {count(_value(layout.tp))}) = {tokens}",
        ),
        (
            "multiplies = 6 x tokens x active weights / sustained rate",
            f"6 x {tokens} x {count(weights)} / {count(rate / TERA)} TFLOPS = {duration(matmul)}",
        ),
        (
            "layer = multiplies + attention + memory traffic + kernel tails and recompute",
            " + ".join(map(duration, (matmul, attention, moved, rest)))
            + f" = {time_of(laid.work.layer_s)}",
        ),
    ]


def _traffic(laid: Laid, placed: Placed, fabric: Fabric) -> Steps:
    job, habits, work, spans = laid.setup.job, laid.setup.habits, laid.work, placed.spans
    links = (job, laid.layout, spans, fabric)
    in_layer = (
        (
            "tp",
            "all-gathers and reduce-scatters",
            transfers.tp_layer_s,
            work.layer_s - work.attention_s,
            habits.tp_overlap,
        ),
        ("etp", "the same around the experts", transfers.etp_layer_s, work.layer_s, np.zeros(1)),
        (
            "cp",
            "keys and values round the ring",
            transfers.cp_layer_s,
            work.attention_s,
            habits.cp_overlap,
        ),
        ("ep", "dispatches and combines", transfers.ep_layer_s, work.layer_s, habits.ep_overlap),
    )
    steps = [
        (
            f"{name} in a layer = exposed({what}, compute); {_where(getattr(spans, name))}",
            f"exposed({time_of(seconds(*links))}, {time_of(cover)}) "
            f"at overlap {_value(overlap):.2f} = "
            + time_of(step.exposed_s(seconds(*links), cover, overlap)),
        )
        for name, what, seconds, cover, overlap in in_layer
        if _value(getattr(spans, name).gpus) > 1
    ]
    if _value(spans.pp.gpus) > 1:
        steps.append(
            (
                f"pp hop = send-recv of the activations; {_where(spans.pp)}",
                time_of(transfers.pp_hop_s(*links)),
            )
        )
    weights = size(_value(memory.local_params(job, laid.layout).total) * BF16_BYTES)
    steps.append(
        (
            f"dp pass = all-gather of this GPU's {weights} of weights; "
            + _where(transfers.gradient_span(job, laid.layout, spans)),
            f"{time_of(transfers.dp_pass_s(*links))}; "
            f"in all, {time_of(placed.step.dp_s)} is exposed",
        )
    )
    rates = (
        f"NVLink {count(_value(fabric.scale_up_bytes_s) / GIGA)} GB/s, "
        f"NIC {number(_value(fabric.nic_bytes_s) / GIGA)} GB/s"
    )
    return [
        ("links of one GPU, one way (`rackcost collective` prices each transfer)", rates),
        *steps,
    ]


def _step(laid: Laid, placed: Placed, row: Row) -> Steps:
    job, layout, parts = laid.setup.job, laid.layout, placed.step
    micro_batches = number(_value(grid.micro_batches(job, layout)))
    layers = count(_value(job.shape.layers + job.mtp_layers))
    steps = [
        (
            "compute_s = micro-batches x (layers x layer + head) / pp",
            f"{micro_batches} x ({layers} x {time_of(laid.work.layer_s)} + "
            f"{time_of(laid.work.head_s)})"
            f" / {count(row['pp'])} = {time_of(parts.compute_s)}",
        ),
        (
            "pp_s = bubble of (pp - 1) chunks and uneven stages + exposed hops",
            f"{time_of(parts.bubble_s)} + {time_of(parts.pp_s - parts.bubble_s)} "
            f"= {time_of(parts.pp_s)}",
        ),
        (
            "step = compute_s + tp_s + cp_s + ep_s + pp_s + dp_s + other_s",
            f"{' + '.join(number(_value(part)) for part in parts[:-1])} = {time_of(parts.total_s)}",
        ),
    ]
    if np.isfinite(row.get("packed_step_s", np.nan)):
        delay = duration(row["step_time_s"] - row["packed_step_s"])
        numbers = f"{duration(row['packed_step_s'])} + {delay} = {duration(row['step_time_s'])}"
        steps.append(("anchored step = your packed step + the predicted delay", numbers))
    return steps


def _memory(laid: Laid, row: Row) -> Steps:
    job, layout = laid.setup.job, laid.layout
    states, saved = memory.state_bytes(job, layout), memory.activation_bytes(job, layout)
    held = number(_value(memory.micro_batches_in_flight(job, layout)))
    parts = " + ".join(number(_value(part) / GIB) for part in (states, saved, memory.RUNTIME_BYTES))
    return [
        (
            f"weights, gradients and optimizer + activations of {held} micro-batches + runtime",
            f"{parts} = {number(row['memory_gib'])} GiB",
        )
    ]


def _workload(one: Rows, row: Row) -> dict[str, Steps]:
    seconds, spans = traffic.transfers(one, one.labels("arrangement"))
    transfers = [
        (
            f"{op.replace('_', '-')} of {size(row[f'{op}_bytes'])}; {_where(spans[op])}",
            time_of(seconds[op]),
        )
        for op in traffic.OPS
        if row[f"{op}_bytes"]
    ]
    compute_s, traffic_s = duration(row["compute_s"]), duration(row["traffic_s"])
    steps = [
        (
            "compute = packed step - the packed traffic that is exposed",
            f"{duration(row['packed_step_s'])} - "
            f"{duration(row['packed_step_s'] - row['compute_s'])} = {compute_s}",
        ),
        (
            "step = compute + traffic - overlap x min(traffic, compute)",
            f"{compute_s} + {traffic_s} - {row['overlap']:g} x min({traffic_s}, {compute_s}) = "
            + duration(row["step_time_s"]),
        ),
    ]
    return {"Traffic": transfers, "The step": steps}


def _dollars(row: Row) -> Steps:
    loss = percent(row["throughput_loss"], 2)
    steps = [
        (
            "throughput_loss = 1 - packed step / this step",
            f"1 - {duration(row['packed_step_time_s'])} / {duration(row['step_time_s'])} = {loss}",
        ),
        (
            "placement tax = gpus x price x 24 x loss",
            f"{count(row['gpus'])} x {usd(row['usd_per_gpu_hour'])} x 24 x {loss} = "
            f"{usd(row['placement_tax_usd_per_day'])} a day",
        ),
    ]
    return steps if np.isfinite(row["usd_per_gpu_hour"]) else steps[:1]
