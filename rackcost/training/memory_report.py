"""Memory on the pages: the parts, the warnings, and the working for ``--explain``."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rackcost.engine.rows import Row, Rows
from rackcost.formulas.arrays import GIB, GIGA
from rackcost.formulas.peak_memory import Peak, Stage
from rackcost.output.terminal import count, number, percent, size
from rackcost.training.columns import MEMORY_MARGIN, MEMORY_PARTS, Memory, Parallel, StepTime
from rackcost.training.terms import PEAK, STAGE, Terms


def leaves_margin(row: Row) -> bool:
    return bool(row[StepTime.fits] and not row[Memory.memory_is_tight])


def _margin(row: Row) -> str:
    return f"{row[MEMORY_MARGIN] * 100:g}%"


def memory_sentence(row: Row) -> str:
    parts = [f"{part.name.removesuffix('_gib')} {row[part]:,.1f}" for part in MEMORY_PARTS]
    used = row.format("Memory: {memory_gib:,.1f} of {usable_gib:,.1f} GiB a GPU")
    return f"{used}: {', '.join(parts)}."


def memory_verdicts(rows: Rows, counts_rows: bool = True) -> Iterator[str]:
    """The margin that a search left, and a warning each for rows that do not fit or are tight."""
    has_room = (rows.get(StepTime.fits) == 1) & (rows.get(Memory.memory_is_tight) == 0)
    if (roomy := rows.take(has_room & ~rows.blank(StepTime.searched))).size:
        least = roomy.row(int(np.argmin(roomy[Memory.headroom_gib])))
        more = " or more" * bool(np.ptp(roomy[Memory.headroom_gib]))
        left = f"{number(least[Memory.headroom_gib])} GiB{more} of memory stays free"
        yield f"{left}; the search keeps at least {_margin(least)} free (--memory-margin)."
    if (short := rows.take(rows.get(StepTime.fits) == 0)).size:
        row, many = short.row(), counts_rows and short.size > 1
        which = f"{short.size:,} rows DO NOT FIT. The first" if many else "DOES NOT FIT: it"
        lacking = number(row[StepTime.memory_shortfall_gib])
        yield f"{which} needs {lacking} GiB more on each GPU. {_remedy(row)}"
    if (tight := rows.take(rows.get(Memory.memory_is_tight) == 1)).size:
        row, many = tight.row(), counts_rows and tight.size > 1
        which = f"{tight.size:,} rows MAY RUN OUT OF MEMORY. The first"
        free = row[Memory.headroom_gib]
        yield (
            f"{which if many else 'MAY RUN OUT OF MEMORY: it'} leaves only {number(free)} GiB "
            f"free ({percent(free / row[Memory.usable_gib])}), inside the margin of "
            f"{_margin(row)}. {_remedy(row)}"
        )


def _remedy(row: Row) -> str:
    """More GPUs where no layout would do; or else recompute, or what shrinks the largest part."""
    roomy = row.format("{gpus_to_leave_margin:,.0f}")
    if row.has(StepTime.gpus_to_fit):
        fix = row.format("No layout fits on {gpus:,.0f} GPUs; {gpus_to_fit:,.0f} would do")
        is_more = row[Memory.gpus_to_leave_margin] > row[StepTime.gpus_to_fit]
        return f"{fix}, and {roomy} would leave {_margin(row)} free." if is_more else f"{fix}."
    if row.has(Memory.gpus_to_leave_margin):
        return row.format("No layout leaves more on {gpus:,.0f} GPUs; ") + f"{roomy} would do."
    if row.has(Memory.recompute_layers_to_leave_margin):
        layers = row[Memory.recompute_layers_to_leave_margin]
        level = f"full --recompute-layers {layers:.0f}" if layers else "selective"
        return f"--recompute {level} would leave {_margin(row)} free."
    states = sum(row[part] for part in MEMORY_PARTS[:3])
    if states > row[Memory.activations_gib] + row[Memory.logits_gib]:
        more = {"ddp": "--dp-mode zero1", "zero1": "--dp-mode fsdp", "fsdp": "more GPUs"}
        wider = "tp, pp or ep" if row[Parallel.ep] > 1 else "tp or pp"
        return f"It needs less with more {wider}, or with {more[row[Parallel.dp_mode]]}."
    smaller = "a smaller micro-batch, or " * (row[Parallel.micro_batch] > 1)
    return f"It needs less with {smaller}more tp or cp."


def memory_steps(row: Row) -> Iterator[tuple[str, str]]:
    stage = Stage._make(row[column] for column in STAGE)
    peak = Peak._make([stage, *(row[column] for column in PEAK)])

    def gib(*sizes: float) -> str:
        return " + ".join(number(float(each) / GIB) for each in sizes)

    local, owned = (f"{number(float(params) / GIGA)}B" for params in stage[:2])
    states = [float(each) for each in stage[2:5]]
    where = f" of the {'last' if stage.logits_bytes else 'first'} stage" * (row[Parallel.pp] > 1)
    yield (
        f"states = weights + gradients + optimizer, for {local} weights on a GPU{where}, of which "
        f"it updates {owned}",
        f"{gib(*states)} = {gib(sum(states))} GiB",
    )
    tokens = count(row[Terms.gpu_tokens])
    yield (
        "activations = tokens x layers x micro-batches held x what a layer keeps of a token + "
        "the layers being worked on",
        f"{tokens} x {count(float(stage.layers))} x {number(float(stage.micro_batches))} x "
        f"{size(float(peak.token_bytes))} + {gib(float(peak.working_bytes))} GiB = "
        f"{number(row[Memory.activations_gib])} GiB",
    )
    if logits := float(stage.logits_bytes):
        yield (
            "logits = tokens x the copies of a token's logits that the loss keeps",
            f"{tokens} x {size(logits / row[Terms.gpu_tokens])} = {gib(logits)} GiB",
        )
    overheads = peak.runtime_bytes, peak.dispatch_bytes, peak.graph_bytes, peak.slack_bytes
    yield (
        "overhead = context and NCCL + dispatch buffers + CUDA graphs + allocator slack",
        f"{gib(*map(float, overheads))} = {number(row[Memory.overhead_gib])} GiB",
    )
    yield (
        "headroom = usable memory - (states + activations + logits + overhead)",
        row.format("{usable_gib:,.1f} - {memory_gib:,.1f} = {headroom_gib:,.1f} GiB"),
    )
