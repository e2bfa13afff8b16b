"""Slurm's host lists: ``gb[001-004,007],login``."""

import itertools
import math
import re
from collections.abc import Sequence

from rackcost.errors import InputError, quote

MOST_HOSTS = 200_000  # several times the largest cluster, and still expanded in a blink

_LONGEST_NAME = 253  # what DNS allows
_NO_HOSTS = ("", "none assigned", "none", "(null)", "n/a")
ITEM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_SEPARATORS = re.compile(r"[\s,]*")
_GROUP = re.compile(r"\[([^\]]*)\]")
_NAME = re.compile(r"(?!.*\.\.)\w[\w.:-]*")
_RANGE = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")
# Two numbers after one stem, with a dash, dots or any word between: gb01-gb18, n1-ib to n8-ib.
_TYPED_RANGE = re.compile(
    r"(?<![^\s,])([^\s,\[\]]{0,63}[^\s,\[\]\d])(\d{1,18})"
    r"(?P<ending>[.-][a-z][^\s,\[\]]{0,63}?|[a-z]{1,9}|)"
    r"(?:[^\w\s,\[\]]{1,3}\1|(?:\.\.+|[\u2010-\u2015\u2026~]| +[^\s,\d]{1,9} +| -|- )\1?)"
    r"(?P<last>\d{1,18})(?P=ending)(?![^\s,])",
    re.I,
)
_ADDRESS = re.compile(r"\d+([.-])\d+\1\d+\1\d+")  # 10.0.10.5 repeats its stem too
_SHORT_RANGE = re.compile(r"(\D*|.*[^\W\d])(\d{1,18})[-:](?P<last>\d{1,18})(?P<ending>)")

_Run = tuple[range, int]  # numbers, and the digits to which they are padded


def expand_hostlist(text: str) -> list[str]:
    """Every host, in order and with duplicates, as ``scontrol show hostnames`` gives them.

    >>> expand_hostlist("r[1-2]-n[09-10],login")
    ['r1-n09', 'r1-n10', 'r2-n09', 'r2-n10', 'login']
    >>> expand_hostlist("None assigned")
    []
    """
    if text.strip().lower() in _NO_HOSTS:
        return []
    refuse_typed_range(text)
    try:
        items = [_parse_item(item) for item in _split(text)]
        hosts = sum(math.prod(map(_size, groups)) for _, groups in items)
        if hosts > MOST_HOSTS:
            raise InputError(f"names more than {MOST_HOSTS:,} hosts: correct its ranges")
    except InputError as error:
        raise InputError(f"the host list {quote(text.strip())} {error}") from None
    return [host for words, groups in items for host in _hosts(words, groups)]


def refuse_typed_range(text: str) -> None:
    """A range as people type it would pass for one host, or for three."""
    for found in _TYPED_RANGE.finditer(text):
        if int(found[2]) < int(found["last"]) and not _ADDRESS.fullmatch(found[0]):
            raise _without_brackets(found)


def refuse_short_ranges(lists: Sequence[str]) -> None:
    """gb01-18 may be a range, or node 18 of rack 1. Given all the host lists of a cluster, it
    is taken for a name only if some such name counts down, or has a neighbour like gb01-17."""
    bare = (item for text in lists for item in ITEM.findall(text) if "[" not in item)
    if doubtful := next(filter(None, map(_SHORT_RANGE.fullmatch, bare)), None):
        hosts = (host for text in lists for host in expand_hostlist(text))
        alike = filter(None, map(_SHORT_RANGE.fullmatch, hosts))
        ends = {(each[1], int(each[2]), int(each[3])) for each in alike}
        if not any(high < low or (stem, low, high + 1) in ends for stem, low, high in ends):
            raise _without_brackets(doubtful)


def _without_brackets(found: re.Match[str]) -> InputError:
    return InputError(
        f"the host list {quote(found[0])} looks like a range: write {found[1]}[{found[2]}-"
        f"{found['last']}]{found['ending']}, or, if it is one host, put its last number in brackets"
    )


def _split(text: str) -> list[str]:
    if not _SEPARATORS.fullmatch(ITEM.sub("", text)):
        raise InputError("has a bracket without its partner: capture it again, uncut")
    items: list[str] = ITEM.findall(text)
    if len({item.isdecimal() for item in items}) > 1:
        raise InputError("has a number without its name: write it like gb[01,02]")
    return items


def _parse_item(item: str) -> tuple[list[str], list[list[_Run]]]:
    """The text around the brackets, and the runs of numbers inside each pair."""
    parts = _GROUP.split(item)
    words, groups = parts[::2], parts[1::2]
    name = "0".join(words)
    if name.endswith("+"):
        raise InputError("is cut off at the +: capture it again with a wider field")
    if re.match(r"(?:block|blockwith|switch|switchwith|feature)\{", name):
        raise InputError("needs Slurm's controller: give the output of `scontrol show topology`")
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise InputError("holds something that is no host name: write it like gb[001-018]")
    return words, [[_parse_run(run) for run in group.split(",")] for group in groups]


def _parse_run(text: str) -> _Run:
    match = _RANGE.fullmatch(text)
    if not match:
        raise InputError(f"has {quote(text)} in brackets: write numbers and ranges, like [1-4,7]")
    low, high = match[1], match[2] or match[1]
    if int(high) < int(low):
        raise InputError(f"counts down from {low} to {high}: put the lower number first")
    return range(int(low), int(high) + 1), len(low)


def _size(group: list[_Run]) -> int:
    return sum(len(numbers) for numbers, _ in group)


def _hosts(words: list[str], groups: list[list[_Run]]) -> list[str]:
    endings = [
        [f"{number:0{digits}}{word}" for numbers, digits in group for number in numbers]
        for group, word in zip(groups, words[1:], strict=True)
    ]
    return ["".join(parts) for parts in itertools.product(words[:1], *endings)]
