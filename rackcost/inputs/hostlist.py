"""Slurm's host lists: ``gb[001-004,007],login``."""

import itertools
import math
import re

from rackcost.errors import InputError, quote

MOST_HOSTS = 200_000  # several times the largest cluster, and still expanded in a blink

_LONGEST_NAME = 253  # what DNS allows
_NO_HOSTS = ("", "none assigned", "none", "(null)", "n/a")
_ITEM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_SEPARATORS = re.compile(r"[\s,]*")
_GROUP = re.compile(r"\[([^\]]*)\]")
_NAME = re.compile(r"[\w.:-]*")
_RANGE = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")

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
    try:
        items = [_parse_item(item) for item in _split(text)]
        hosts = sum(math.prod(map(_size, groups)) for _, groups in items)
        if hosts > MOST_HOSTS:
            raise InputError(f"names more than {MOST_HOSTS:,} hosts: correct its ranges")
    except InputError as error:
        raise InputError(f"the host list {quote(text.strip())} {error}") from None
    return [host for words, groups in items for host in _hosts(words, groups)]


def _split(text: str) -> list[str]:
    if not _SEPARATORS.fullmatch(_ITEM.sub("", text)):
        raise InputError("has a bracket without its partner: capture it again, uncut")
    return _ITEM.findall(text)


def _parse_item(item: str) -> tuple[list[str], list[list[_Run]]]:
    """The text around the brackets, and the runs of numbers inside each pair."""
    parts = _GROUP.split(item)
    words, groups = parts[::2], parts[1::2]
    name = "0".join(words)
    if name.endswith("+"):
        raise InputError("is cut off at the +: capture it again with a wider field")
    if "{" in name:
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
