"""Many node lists as ranges of node numbers: expanded, a month of them would not fit in memory."""

import re
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from rackcost.cluster.history.readers.clock import BadCell
from rackcost.errors import InputError
from rackcost.formulas.arrays import Ints
from rackcost.inputs.hostlist import ITEM, MOST_HOSTS, expand_hostlist

_SIMPLE = re.compile(r"([^\s,\[\]]*)\[([0-9,-]+)\]")
_ENDS_IN_NUMBER = re.compile(r"(.*?)([0-9]{0,18})")
_NO_RACK = -1
_LISTS_A_REPORT = 20_000


class Racks(NamedTuple):
    """A topology's nodes, numbered in the order of their names."""

    names: list[str]
    nodes: list[str]
    rack_of: Ints  # for each node

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.rack_of)

    @property
    def numbers(self) -> dict[str, int]:
        return {node.lower(): number for number, node in enumerate(self.nodes)}


class NodeRanges(NamedTuple):
    """List i has the ranges from ``offsets[i]`` to ``offsets[i + 1]``."""

    offsets: Ints
    first: Ints
    nodes: Ints
    named: Ints  # for each list, all its nodes, those in no rack included


def number_nodes(racks: Mapping[str, Sequence[str]]) -> Racks:
    def order(node: str) -> tuple[str, int, str]:
        stem, digits = _ENDS_IN_NUMBER.fullmatch(node.lower()).groups()  # type: ignore[union-attr]
        return stem, len(digits), digits

    rack_of = {node: rack for rack, nodes in enumerate(racks.values()) for node in nodes}
    nodes = sorted(rack_of, key=order)
    return Racks(list(racks), nodes, np.array([rack_of[node] for node in nodes], np.intp))


def read_node_lists(
    lists: Sequence[str], numbers: Mapping[str, int], advance: Callable[[float], None]
) -> NodeRanges:
    """Each distinct part of a list is read once.

    >>> found = read_node_lists(["n[1-2,4],x"], {"n1": 0, "n2": 1, "n4": 2}, lambda share: None)
    >>> [part.tolist() for part in found]
    [[0, 2], [0, 2], [2, 1], [4]]
    """
    reader_of = cache(lambda stem: cache(partial(_read_part, numbers, stem)))
    ranges, ends = array("i"), [0]
    for at, text in enumerate(lists):
        try:
            for stem, parts in _items(text):
                ranges.frombytes(b"".join(map(reader_of(stem), parts)))
        except InputError as error:
            raise BadCell(text, str(error).rpartition(": ")[0]) from None
        ends.append(len(ranges) // 2)
        if not at % _LISTS_A_REPORT:
            advance(at / len(lists))
    first, nodes = np.frombuffer(ranges, ranges.typecode).reshape(-1, 2).T
    inside, offsets = first != _NO_RACK, np.array(ends)
    named = np.diff(np.append(0, np.cumsum(nodes))[offsets])
    return NodeRanges(np.append(0, np.cumsum(inside))[offsets], first[inside], nodes[inside], named)


def _items(text: str) -> list[tuple[str, list[str]]]:
    """A stem and the parts in its brackets; or, for any other form, the whole item and ""."""
    if simple := _SIMPLE.fullmatch(text):
        return [(simple[1], _parts(simple))]
    items = ITEM.findall(text)
    if ",".join(items) != text:
        return [(text, [""])]
    return [(s[1], _parts(s)) if (s := _SIMPLE.fullmatch(i)) else (i, [""]) for i in items]


def _parts(simple: re.Match[str]) -> list[str]:
    parts = simple[2].split(",")
    return [part or "-" for part in parts] if "" in parts else parts


def _read_part(numbers: Mapping[str, int], stem: str, part: str) -> bytes:
    """The first number and the nodes of each range, packed, so that lists join them quickly."""
    low, dash, high = part.partition("-")
    if low.isdecimal() and (high := high if dash else low).isdecimal() and len(part) < 20:
        size = int(high) - int(low) + 1
        first, last = (numbers.get(f"{stem}{end.zfill(len(low))}".lower()) for end in (low, high))
        if first is not None and last == first + size - 1 and size > 0:
            return array("i", (first, size)).tobytes()
        if not numbers and 0 < size <= MOST_HOSTS:
            return array("i", (_NO_RACK, size)).tobytes()
    hosts = expand_hostlist(f"{stem}[{part}]" if part else stem)
    found = [numbers[name] for host in hosts if (name := host.lower()) in numbers]
    inside = (each for number in found for each in (number, 1))
    return array("i", (*inside, _NO_RACK, len(hosts) - len(found))).tobytes()
