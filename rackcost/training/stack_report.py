"""What the page of ``step-time`` says of the stack's switches, and of why a band is wide."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.network.placements import Placement
from rackcost.output.terminal import count
from rackcost.training.columns import (
    FABRIC,
    LAYOUT,
    PACKED_STEP_S,
    SHARD_GPUS,
    STACK,
    Parallel,
    Search,
    StepFacts,
    StepTime,
    Switches,
    Training,
)

_DISPATCHERS = {"alltoall": "all-to-all dispatch", "deepep": "DeepEP", "hybridep": "HybridEP"}
_REASONS = {
    LAYOUT: "launches and exposed traffic take much of the step",
    FABRIC: "the network is not the system's usual one",
    STACK: "few published runs have this stack with such a model and chip",
}


def switch_sentence(row: Row) -> str:
    """The switches that bear on this layout, whether given or the stack's default."""

    def on(is_on: float, words: str) -> str:
        return f"{words} {'on' if is_on else 'off'}"

    switches = [on(row[Switches.cuda_graphs], "CUDA graphs")]
    if row[Parallel.ep] > 1:
        switches += [
            _DISPATCHERS[row[Switches.dispatcher]],
            on(row[Switches.ep_overlap], "EP overlap"),
        ]
    if row[Parallel.tp] > 1:
        switches.append(on(row[Switches.sequence_parallel], "sequence parallelism"))
    if not row[Switches.flash_attention]:
        switches.append("flash attention off")
    switches.append(f"{row[Switches.grad_precision]} gradients")
    if row.has(SHARD_GPUS) and row[Parallel.dp_mode] != "ddp":
        switches.append(f"shards over {count(row[SHARD_GPUS])} GPUs")
    return f"Switches: {', '.join(switches)}."


def assumed_recompute(rows: Rows) -> Iterator[str]:
    """A pinned layout may be a real run that fits some other way, and so is faster."""
    assumed = rows[Search.searched].isin("recompute") & rows[Parallel.recompute].isin("full")
    assumed &= ~rows.given(Parallel.recompute_layers) & (rows[StepTime.fits] == 1)
    if assumed.any():
        unsaid = rows[Switches.grad_precision].isin("fp32") & ~rows.given(Switches.grad_precision)
        leaner = "; --grad-precision bf16 needs less" * bool(np.any(assumed & unsaid))
        yield f"Full recompute is assumed, to fit{leaner}. Give --recompute if you know your run's."


def stack_caveats(rows: Rows) -> Iterator[str]:
    rows = rows.take(~rows.blank(StepFacts.overhead_share))
    if not rows.size:
        return
    if np.any(
        rows[Training.precision].isin("mxfp8") & rows[StepFacts.priced_precision].isin("fp8")
    ):
        yield "A GPU without MXFP8 units is priced in fp8."
    if (uneven := rows.take(~rows.blank(StepFacts.hybridep_block_gpus))).size:
        row = uneven.row()
        yield (
            f"Placement {row[Placement.placement]} splits an expert group unevenly, but HybridEP "
            "needs equal parts. It is priced as, and must be set up with, blocks of "
            f"{count(row[StepFacts.hybridep_block_gpus])} GPUs."
        )
    yield from assumed_recompute(rows)
    slowed = rows[StepFacts.slowed_part].isin(StepTime.ep_s.name)
    switches = (Switches.dispatcher, Switches.ep_overlap)
    if left_out := [option.flag for option in switches if np.any(slowed & ~rows.given(option))]:
        yield f"The loss's band covers any {listing(left_out)}; give yours to narrow it."
    predicted = rows[StepFacts.band_widened_by][~rows.given(PACKED_STEP_S)]
    found = " ".join(map(str, predicted.compact().values)).split()
    if reasons := [words for reason, words in _REASONS.items() if reason in found]:
        yield (
            f"The step's band is wide because {listing(reasons)}. Give a measured step "
            "(--packed-step-s) to narrow it."
        )
