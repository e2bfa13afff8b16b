"""Text that a spreadsheet would run as a formula: an apostrophe in front keeps it text."""

import re

_FORMULA = re.compile(r"['\s]*[=+\-@]")
_HARMLESS = re.compile(r"-+|-\$?[\d.,]+(?:[eE][+-]?\d+)?%?")  # a dash, or a negative number


def guard(text: str) -> str:
    """
    >>> guard("=1+1"), guard("-5"), guard("18+14")
    ("'=1+1", '-5', '18+14')
    """
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def unguard(cell: str) -> str:
    """The text that ``guard`` was given.

    >>> unguard("'=1+1"), unguard("'tis")
    ('=1+1', "'tis")
    """
    return cell[1:] if cell.startswith("'") and guard(cell[1:]) == cell else cell
