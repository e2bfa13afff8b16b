"""Slurm's blocks: topology.conf, topology.yaml and ``scontrol show topology``."""

import re
from collections.abc import Iterator
from typing import Any

from rackcost.cluster.readers.scheduler_file import Hosts, Racks, SchedulerFile
from rackcost.errors import InputError, quote

BLOCK_LINES = re.compile(
    r"^[ \t]*(?:block(?:name|sizes|levels)|switchname|ringname) *=", re.I | re.M
)
YAML_LINES = re.compile(r"^[ \t-]*+\{?[\"']?topology[\"']? *:", re.M)

_SETTING = re.compile(r"(?<!\S)(\w+)\s*=\s*(\"[^\"]*\"|(?!\w+=)\S*(?:(?<=,)\s+(?!\w+=)\S+)*)")
_OTHER_LINES = ("aggregatedblock", "switchname", "ringname")
_NO_BLOCKS = (
    "{name} has no blocks, and a tree of switches does not say which nodes share NVLink: "
    "give the block topology, or a sheet of node and rack"
)


def read_blocks(text: str, name: str) -> SchedulerFile:
    """topology.conf, or what ``scontrol show topology`` prints, with or without its prompt."""
    racks, hosts = Racks(), Hosts()
    block_nodes, sized_lines = 0, False
    for number, line in _logical_lines(text):
        where = f"{name}, line {number}"
        settings = {key.lower(): value.strip('"') for key, value in _SETTING.findall(line)}
        first = next(iter(settings), "") if _SETTING.match(line) else ""
        if first == "blockname":
            if _SETTING.sub("", line).strip() or (sized_lines and "blocksize" not in settings):
                raise _unreadable(line, where)
            _add_block(racks, hosts, settings["blockname"], settings.get("nodes", ""), where)
            sized_lines = "blocksize" in settings
            block_nodes = _first_size(settings.get("blocksize", "")) or block_nodes
        elif first in ("blocksizes", "blocklevels"):
            block_nodes = _first_size(settings.get("blocksizes", ""))
        elif line.lower().startswith("include "):
            raise InputError(f"{where}: Include is not followed: give `scontrol show topology`")
        elif first not in _OTHER_LINES and _may_hold_nodes(line, bool(racks.nodes)):
            raise _unreadable(line, where)
    if not racks.nodes:
        raise InputError(_NO_BLOCKS.format(name=name))
    hosts.check_typed(name)
    return SchedulerFile("a Slurm topology", racks=racks.nodes, block_nodes=block_nodes)


def read_topology_yaml(text: str, name: str) -> SchedulerFile:
    """The default topology if it has blocks, and else the first that has."""
    entries = [entry for entry in _items(_compose(text, name)) if _child(entry, "block")]
    if not entries:
        raise InputError(_NO_BLOCKS.format(name=name))
    chosen = max(entries, key=lambda entry: _scalar(entry, "cluster_default").lower() == "true")
    racks, hosts = Racks(), Hosts()
    for block in _items(_child(_child(chosen, "block"), "blocks")):
        where = f"{name}, line {block.start_mark.line + 1}"
        _add_block(racks, hosts, _scalar(block, "block"), _scalar(block, "nodes"), where)
    hosts.check_typed(name)
    used = (
        f"{name} has {len(entries)} block topologies: {quote(_scalar(chosen, 'topology'))} is used."
    )
    return SchedulerFile(
        "a Slurm topology",
        racks=racks.nodes,
        block_nodes=_first_size(_scalar(_child(chosen, "block"), "block_sizes")),
        notes=(used,) if len(entries) > 1 else (),
    )


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines without comments, joined where one ends in a backslash, with their numbers."""
    held: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        bare = line.partition("#")[0].strip()
        held.append(bare.removesuffix("\\"))
        if not bare.endswith("\\"):
            yield number - len(held) + 1, "".join(held).strip()
            held = []


def _may_hold_nodes(line: str, after_a_block: bool) -> bool:
    """A prompt or a title may be passed over, but not the rest of a line that was broken."""
    is_prompt = "scontrol" in line or line.endswith(("$", ">", "%")) or line.startswith("[")
    return "nodes=" in line.lower() or (after_a_block and bool(line) and not is_prompt)


def _unreadable(line: str, where: str) -> InputError:
    return InputError(
        f"{where}: {quote(line)} is cut off, or is not like `BlockName=rack1 Nodes=gb[001-018]`: "
        "capture it again, with SLURM_TOPO_LEN unset"
    )


def _add_block(racks: Racks, hosts: Hosts, rack: str, nodes: str, where: str) -> None:
    if not rack or "=" in rack or rack in racks.nodes:
        raise InputError(f"{where}: the block {quote(rack)} needs a name of its own: give it one")
    racks.add(rack, hosts.expand(nodes, where), where)


def _first_size(sizes: str) -> int:
    found = re.match(r"[0-9]{1,9}", sizes)
    return int(found[0]) if found else 0


def _compose(text: str, name: str) -> Any:
    """YAML's own tree: it knows the line of each value, and leaves names such as 010 as text."""
    import yaml

    try:
        return yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{name}, line {mark.line + 1}" if mark else name
        raise InputError(f"{where}: this is not whole, valid YAML: correct it there") from None


def _items(node: Any) -> list[Any]:
    return [] if node is None else node.value if node.id == "sequence" else [node]


def _child(node: Any, key: str) -> Any:
    pairs = node.value if node is not None and node.id == "mapping" else []
    return next((value for name, value in pairs if name.value == key), None)


def _scalar(node: Any, key: str) -> str:
    """The text under ``key``; a list comes with commas between."""
    return ",".join(item.value for item in _items(_child(node, key)) if item.id == "scalar")
