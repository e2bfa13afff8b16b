"""For ``step-time``: what would win the loss back, each tried as a what-if."""

from __future__ import annotations

import math

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.inputs.labels import Labels
from rackcost.output.terminal import percent
from rackcost.training.calculator import CALCULATOR
from rackcost.training.model_step import without_searched

NEGLIGIBLE_LOSS = 0.0005
_WORTH_SAYING = 0.02  # of the throughput


def remedies(rows: Rows) -> list[str]:
    """For the placement that loses most."""
    worst = rows.take(np.argmax(rows["throughput_loss"], keepdims=True))
    if worst["throughput_loss"][0] < NEGLIGIBLE_LOSS or worst["nodes_per_domain"][0] == 1:
        return []
    return [*_segment(worst), *_retuned(worst)]


def _segment(worst: Rows) -> list[str]:
    nodes = math.ceil(worst["gpus"][0] / worst["gpus_per_node"][0])
    sizes = [size for size in range(int(worst["nodes_per_domain"][0]), 0, -1) if nodes % size == 0]
    cases = worst.take(np.zeros(len(sizes), np.intp)).set(placement=Labels.of(map(str, sizes)))
    if worst["retune"][0]:
        cases = without_searched(cases)
    losses = CALCULATOR.evaluate(cases.trial())["throughput_loss"]
    best = int(np.argmin(np.maximum(losses, NEGLIGIBLE_LOSS)))
    if losses[best] < NEGLIGIBLE_LOSS:
        return [f"For the packed speed, ask the scheduler for --segment {sizes[best]}."]
    if losses[best] < worst["throughput_loss"][0] - _WORTH_SAYING:
        return [f"Asking for --segment {sizes[best]} cuts that to {percent(losses[best])}."]
    return []


def _retuned(worst: Rows) -> list[str]:
    if worst["retune"][0] or worst.blank("searched")[0] or worst["fits"][0] == 0:
        return []
    case = without_searched(worst.trial()).set(retune=1.0)
    loss = CALCULATOR.evaluate(case)["throughput_loss"][0]
    if loss > worst["throughput_loss"][0] - _WORTH_SAYING:
        return []
    return [f"With a layout tuned to where it landed (--retune), it would lose {percent(loss)}."]
