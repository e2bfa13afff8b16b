"""The page of ``audit``: a paragraph a claim."""

from collections import Counter

from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.output.terminal import WIDTH, Block, Lines, wrap


def report(rows: Rows) -> list[Block]:
    verdicts = Counter(rows.labels("verdict").tolist())
    tally = listing(f'{count} "{verdict}"' for verdict, count in verdicts.most_common())
    return [
        *(_claim(index + 1, rows.row(index)) for index in range(rows.size)),
        f"Of {rows.size} claims: {tally}. Nothing was tuned toward them. "
        "--explain gives the sources.",
    ]


def explain(rows: Rows) -> list[Block]:
    sources = rows.labels("source").tolist()
    return ["\n".join(f"- {place + 1}: {source}" for place, source in enumerate(sources))]


def _claim(place: int, row: dict[str, str]) -> Lines:
    indent = " " * 4
    figures = f"Claimed {row['claimed']} ({row['evidence']}); computed {row['computed']}."
    return Lines(
        [
            *wrap(f"{place:>2}. {row['claim']}", "", indent),
            *wrap(figures, indent, indent),
            *wrap(f"{row['verdict'].upper()}: {row['conditions']}", indent, indent),
            *_pasteable(row["command"], indent),
        ]
    )


def _pasteable(command: str, indent: str) -> list[str]:
    """Broken before flags, with backslashes, so that a shell still reads one command."""
    first, *flags = command.replace(" --", "\n--").splitlines()
    lines = [indent + first]
    for flag in flags:
        if len(f"{lines[-1]} {flag} \\") > WIDTH:
            lines[-1] += " \\"
            lines.append(indent + " ")
        lines[-1] += f" {flag}"
    return lines
