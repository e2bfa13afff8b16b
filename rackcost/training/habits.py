"""Switches that follow the training stack unless they are given."""

from __future__ import annotations

from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.rows import Rows
from rackcost.inputs.columns import Values
from rackcost.inputs.options import Option
from rackcost.training.columns import Habits, Training


def with_habits(rows: Rows) -> Rows:
    """Fill each from the stack's field of that name. A fed-back sheet follows an edited stack."""

    def habit(option: Option) -> Values:
        stacks = rows[Training.stack]
        each = stacks.numbers if option.is_numeric else stacks.map
        return each(lambda name: getattr(rows.catalog.stack(name), option.name))

    rows = forget_filled(rows, *Habits)
    return fill_and_list(rows, {option: habit(option) for option in Habits})
