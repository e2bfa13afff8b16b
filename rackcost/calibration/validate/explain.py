"""``validate --explain``."""

from rackcost.engine.calculator import Result
from rackcost.output.terminal import Block


def explain(result: Result[object]) -> list[Block]:
    return [
        "error = |predicted / measured - 1|. A family is one publisher or one curve. For each "
        "family the constants were fitted again without it, and its rows are predicted with those. "
        "Where a family is a stack's only source of dense or of MoE runs, one model on one system "
        "is held out at a time. `python -m rackcost.calibration.refit` repeats the fits."
    ]
