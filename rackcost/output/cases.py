"""For pictures that draw a curve or a panel for each case: which cases, and their names."""

from collections.abc import Iterable

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.inputs.options import Option
from rackcost.reliability.report import case_names


def distinct_cases(
    rows: Rows, options: Iterable[Option], most: int, ignored: tuple[str, ...] = ()
) -> list[tuple[str, Rows]]:
    """The rows grouped by the inputs that vary, each group under a name for a legend.

    Of more than ``most`` groups an even spread is kept, and a note says so.
    """
    groups: dict[str, list[int]] = {}
    for at, name in enumerate(case_names(rows, (o for o in options if o.name not in ignored))):
        groups.setdefault(name, []).append(at)
    names = list(groups)
    if len(names) > most:
        rows.note(f"The picture shows {most} of the {len(names):,} cases, evenly spread.")
        names = [names[round(at)] for at in np.linspace(0, len(names) - 1, most).tolist()]
    return [(name, rows.take(np.array(groups[name]))) for name in names]
