"""Switches that follow the training stack unless they are given."""

from __future__ import annotations

import numpy as np

from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows
from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import Floats, unrepeated
from rackcost.inputs.columns import Values
from rackcost.inputs.options import Option
from rackcost.training.columns import Switches, Training


def with_switches(rows: Rows) -> Rows:
    """Fill each from the stack's field of that name. A fed-back sheet follows an edited stack."""

    def of_the_stack(option: Option) -> Values:
        stacks = rows[Training.stack]
        each = stacks.numbers if option.is_numeric else stacks.map
        return each(lambda name: getattr(rows.catalog.stack(name), option.name))

    rows = forget_filled(rows, *Switches)
    return fill_and_list(rows, {option: of_the_stack(option) for option in Switches})


def ep_overlap_of(rows: Rows) -> Floats:
    """As given; or the stack's default, which holds only on layouts that allow it."""
    usual = rows[Training.stack].numbers(lambda name: rows.catalog.stack(name).ep_overlap)
    usual = unrepeated(usual) * (unrepeated(shape_of(rows).experts) > 0) * grid.WHERE_ALLOWED
    is_given = rows.given(Switches.ep_overlap)
    return np.where(is_given, rows[Switches.ep_overlap], usual) if is_given.any() else usual


def with_ep_overlap(rows: Rows, job: grid.Job, layout: grid.Layout) -> Rows:
    """Once the layout is known: turn off a default that it rules out, and warn of a given one."""
    if not np.any(job.ep_overlap):
        return rows
    ruled_out = (layout.ep > 1) & ~grid.allows_ep_overlap(job, layout)
    rows.note(
        "Megatron refuses EP overlap with full recompute, or in a pipeline with --vpp 1. It is "
        "priced as you gave it; leave --ep-overlap out to have it only where Megatron allows it.",
        ruled_out & (job.ep_overlap == 1),
    )
    if not np.any(turned_off := ruled_out & (job.ep_overlap == grid.WHERE_ALLOWED)):
        return rows
    is_on = np.where(turned_off, 0.0, rows[Switches.ep_overlap])
    return fill_and_list(forget_filled(rows, Switches.ep_overlap), {Switches.ep_overlap: is_on})
