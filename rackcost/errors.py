"""The one error that users see, and the wording that its messages share."""

from collections.abc import Iterable

_LONGEST_QUOTE = 60  # a pasted paragraph must not bury the advice that follows it
_MOST_NAMES_LISTED = 14


class InputError(ValueError):
    """Input that cannot be used. One line says what was wrong, and what to change."""


def quote(text: object) -> str:
    """The user's text, made safe for a one-line message.

    >>> print(quote("a\\nb"))
    'a\\nb'
    """
    shown = str(text)
    return repr(shown if len(shown) <= _LONGEST_QUOTE else shown[:_LONGEST_QUOTE] + "...")


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """The fix for an unknown name: the nearest known one, or else the whole list.

    >>> suggest("zero", ["ddp", "zero1"])
    'did you mean zero1?'
    >>> suggest("x", ["ddp", "zero1"])
    'use ddp or zero1'
    """
    from difflib import get_close_matches

    names = list(dict.fromkeys(known))
    typed = name.lower()[:_LONGEST_QUOTE]
    word, family = typed.lstrip("-"), typed.partition("-")[0]
    near = (
        [each for each in names if len(word) > 2 and word in each.lower()][:3]
        or get_close_matches(typed, names, n=1, cutoff=0.7)
        or [each for each in names if family and each.startswith(f"{family}-")][:3]
    )
    if near:
        return f"did you mean {listing(near, 'or')}?"
    if otherwise and (not names or len(names) > _MOST_NAMES_LISTED):
        return otherwise
    return f"use {listing(names, 'or')}"


def listing(words: Iterable[str], last: str = "and") -> str:
    """Words joined as in a sentence.

    >>> listing(["tp", "ep", "dp"])
    'tp, ep and dp'
    """
    items = list(words)
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)
