"""Which records of a log are planned work, and so no failures."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from rackcost.errors import quote
from rackcost.formulas.arrays import Bools
from rackcost.reliability.outages.columns import Log
from rackcost.reliability.outages.readers.log import Record

_MOST_REASONS = 5
_NEGATION = r"(?:un|non|not|no|never)[\W_]*"
_NOT_PLANNED = rf"{_NEGATION}(?:planned|scheduled|expected)|emergency|urgent|corrective"
_FAULT = (
    "fail|fails|failed|failing|failures?|faults?|faulty|errors?|crash|crashed|hang|hung|stuck|"
    "broke|broken|bad|dead|died|aborted|panic|timeout|timed out|xid|ecc"
)


def is_planned(records: Sequence[Record], words: str, note: Callable[[str], None]) -> Bools:
    """A ``planned`` cell decides; else one of ``words`` must begin a word of the reason.

    A reason that also denies a plan is a fault. So is one that also reports a fault, unless the
    user chose the words. No list knows every wording, so notes name what the words decided.
    """
    wanted = "|".join(re.escape(word.strip()) for word in words.split(",") if word.strip())
    if not wanted or words.strip().lower() == "none":
        return np.zeros(len(records), bool)
    marks = re.compile(rf"(?i)(?<![a-z])(?:{wanted})")
    against = rf"{_NOT_PLANNED}|{_NEGATION}(?:{wanted})[a-z]*"
    against += f"|{_FAULT}" if words == Log.planned.default else ""
    denials = re.compile(rf"(?i)(?<![a-z])(?:{against})(?![a-z])")
    marked = set(filter(marks.search, {r.reason for r in records if r.planned is None}))
    faults = {
        reason
        for reason in marked
        if any(not marks.match(denial) for denial in denials.findall(reason))
    }
    if faults:
        note(
            f"Counted as faults, though they name planned work: {_some(faults)}. "
            "A `planned` column of yes or no overrules this."
        )
    planned = marked - faults
    if planned:
        note(
            f"Taken as planned work, and so as no faults: {_some(planned)}. "
            "If one was a fault, change --planned, or add a `planned` column of yes or no."
        )
    return np.array([r.reason in planned if r.planned is None else r.planned for r in records])


def _some(reasons: set[str]) -> str:
    """The wordiest come first, since they say the most besides the word that matched."""
    ordered = sorted(reasons, key=lambda reason: (-len(reason.split()), reason))
    more = len(ordered) - _MOST_REASONS
    return ", ".join(map(quote, ordered[:_MOST_REASONS])) + f" and {more:,} more" * (more > 0)
