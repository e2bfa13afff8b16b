"""The page of ``audit``: a paragraph a claim."""

from collections import Counter

from rackcost.calibration.audit.columns import Audit
from rackcost.engine.calculator import Result
from rackcost.engine.rows import Row
from rackcost.errors import listing
from rackcost.output.terminal import WIDTH, Block, Lines, wrap


def report(result: Result[None]) -> list[Block]:
    rows = result.rows
    verdicts = Counter(rows[Audit.verdict].tolist())
    tally = listing(f'{count} "{verdict}"' for verdict, count in verdicts.most_common())
    return [
        *(_claim(index + 1, rows.row(index)) for index in range(rows.size)),
        f"Of {rows.size} claims: {tally}. Nothing was tuned toward them. "
        "--explain gives the sources.",
    ]


def _claim(place: int, row: Row) -> Lines:
    indent = " " * 4
    figures = row.format("Claimed {claimed} ({evidence}); computed {computed}.")
    return Lines(
        [
            *wrap(f"{place:>2}. {row[Audit.claim]}", "", indent),
            *wrap(figures, indent, indent),
            *wrap(f"{row[Audit.verdict].upper()}: {row[Audit.conditions]}", indent, indent),
            *_wrapped_command(row[Audit.command], indent),
        ]
    )


def _wrapped_command(command: str, indent: str) -> list[str]:
    """Broken before flags, with backslashes, so that a shell still reads one command."""
    first, *flags = command.replace(" --", "\n--").splitlines()
    lines = [indent + first]
    for flag in flags:
        if len(f"{lines[-1]} {flag} \\") > WIDTH:
            lines[-1] += " \\"
            lines.append(indent + " ")
        lines[-1] += f" {flag}"
    return lines
