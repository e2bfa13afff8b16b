"""What a workbook's first sheet holds, for a reader who wants the conclusion."""

from collections.abc import Sequence
from typing import NamedTuple

from rackcost.inputs.labels import Value
from rackcost.output.answers import Output
from rackcost.output.assumptions import Section


class Heading(NamedTuple):
    text: str


class Figures(NamedTuple):
    """A table with a column for each case, and a line for each figure."""

    title: str
    cases: Sequence[Value]
    lines: Sequence[Output]


class Summary(NamedTuple):
    title: str
    conclusions: Sequence[str]
    parts: Sequence[str | Heading | Figures]  # a string is a paragraph; an empty one is dropped
    sources: Section  # for the sheet of assumptions
