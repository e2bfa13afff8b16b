"""``serve``: tokens a GPU and their price, at a batch, at a speed, or along the frontier."""

from __future__ import annotations

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import forget_filled
from rackcost.engine.hardware import of_chip, with_price, with_system
from rackcost.engine.models import shape_of, with_model
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import or_else
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import with_fabric
from rackcost.network.placements import check_placement, domain_nodes
from rackcost.reliability.rates import with_repairs
from rackcost.serving.answers import with_answers
from rackcost.serving.choice import with_choices
from rackcost.serving.columns import ANSWERS, OPTIONS
from rackcost.serving.prefill import with_prefill
from rackcost.serving.replica import AGGREGATED, with_precisions
from rackcost.serving.search import CHOSEN


def _compute(rows: Rows) -> Rows:
    rows = with_model(with_fabric(with_system(forget_filled(rows, *CHOSEN))))
    rows = _check_pins(_with_software(with_repairs(with_price(rows))))
    return with_answers(with_choices(with_prefill(rows)))


def _with_software(rows: Rows) -> Rows:
    """The defaults that depend on the row."""
    is_amd = of_chip(rows, lambda chip: chip.family.startswith("cdna")) > 0
    rows.fill(
        engine=Labels(is_amd, ("trtllm", "sglang")),
        kv_precision=Labels(rows.labels("precision").isin("fp8", "fp4"), ("bf16", "fp8")),
        mode=Labels(rows.blank("batch"), (AGGREGATED, "")),
    )
    rows.note(
        "trtllm does not run on AMD chips, so those rows are a what-if: use vllm or sglang.",
        is_amd & rows.labels("engine").isin("trtllm"),
    )
    return with_precisions(rows)


def _check_pins(rows: Rows) -> Rows:
    heads = shape_of(rows).heads
    rows = rows.refuse(
        heads % rows["tp"] > 0,
        "--tp {tp} does not divide the model's {heads} attention heads: give one that does",
        heads=heads,
    )
    rows = rows.refuse(
        (shape_of(rows).experts == 0) & (rows["ep"] > 1),
        "--ep {ep} needs experts, and this model is dense: give 1, or leave it out",
    )
    experts = shape_of(rows).experts
    rows = rows.refuse(
        rows["ep"] > np.maximum(experts, 1),
        "--ep {ep} is more than the model's {experts} experts: give at most that",
        experts=experts,
    )
    gpus = rows["tp"] * rows["attention_dp"]
    rows = rows.refuse(
        gpus % rows["ep"] > 0,
        "--ep {ep} does not divide the replica's {gpus} GPUs (--tp {tp} x --attention-dp "
        "{attention_dp}): make the three agree",
        gpus=gpus,
    )
    split_nodes = rows.labels("placement").numbers(
        lambda label: sum(domain_nodes(label)) if "+" in label else None
    )
    gpus = rows["tp"] * rows["attention_dp"]
    rows.set(
        split_nodes=split_nodes,
        pinned_gpus=or_else(gpus, split_nodes * rows["gpus_per_node"]),
    )
    return check_placement(rows, "pinned_gpus")


CALCULATOR = Calculator(OPTIONS, ANSWERS, _compute, block_rows=4096)
