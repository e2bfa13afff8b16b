"""For pictures that draw a curve or a panel for each case: which cases, and their names."""

from collections.abc import Iterable

import numpy as np

from rackcost.estimates.rows import Rows
from rackcost.reports.common import input_field, varying
from rackcost.scenarios.options import Option


def distinct_cases(
    rows: Rows, options: Iterable[Option], most: int, ignored: tuple[str, ...] = ()
) -> list[tuple[str, Rows]]:
    """The rows grouped by the inputs that vary, each group under a name for a legend.

    Of more than ``most`` groups an even spread is kept, and a note says so.
    """
    fields = [input_field(o) for o in varying(rows, options) if o.name not in ignored]
    cells = [
        [
            value if isinstance(value, str) else f"{field.name} {field.show(value)}"
            for value in rows.columns[field.name].tolist()
        ]
        for field in fields
    ]
    groups: dict[str, list[int]] = {}
    for at in range(rows.size):
        groups.setdefault(", ".join(filter(None, (cell[at] for cell in cells))), []).append(at)
    names = list(groups)
    if len(names) > most:
        rows.note(f"The picture shows {most} of the {len(names):,} cases, evenly spread.")
        names = [names[round(at)] for at in np.linspace(0, len(names) - 1, most).tolist()]
    return [(name, rows.take(np.array(groups[name]))) for name in names]
