"""The cases of a sweep, named by the inputs that tell them apart."""

from collections.abc import Iterable

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.inputs.labels import Value
from rackcost.inputs.options import Option
from rackcost.output.pages import varying
from rackcost.output.terminal import figure, share


def case_names(rows: Rows, options: Iterable[Option], joint: str = ", ") -> list[str]:
    """What tells each row from the others: its values of the inputs that vary."""

    def named(option: Option, value: Value) -> str:
        if isinstance(value, str):
            return f"{option.name} {value}" if value[:1].isdigit() else value
        shown = share(value) if option.kind == "share" else figure(value, 6)
        return f"{option.name.replace('_', ' ')} {shown}" if value == value else ""

    columns = [
        [named(option, value) for value in rows[option].tolist()]
        for option in varying(rows, options)
    ]
    return [joint.join(filter(None, (cells[at] for cells in columns))) for at in range(rows.size)]


def distinct_cases(
    rows: Rows, options: Iterable[Option], most: int, ignored: tuple[Option, ...] = ()
) -> list[tuple[str, Rows]]:
    """The rows grouped by the inputs that vary, each group under a name for a legend.

    Of more than ``most`` groups an even spread is kept, and a note says so.
    """
    groups: dict[str, list[int]] = {}
    for at, name in enumerate(case_names(rows, (o for o in options if o not in ignored))):
        groups.setdefault(name, []).append(at)
    names = list(groups)
    if len(names) > most:
        rows.note(f"The picture shows {most} of the {len(names):,} cases, evenly spread.")
        names = [names[round(at)] for at in np.linspace(0, len(names) - 1, most).tolist()]
    return [(name, rows.take(np.array(groups[name]))) for name in names]
