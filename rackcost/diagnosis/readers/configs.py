"""Dotted keys from a config file, from one that a log prints, and from a command line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rackcost.errors import InputError

Pairs = Iterator[tuple[str, Any]]

# The top-level sections that hold a run's settings. The others hold decoys, such as `dataset`.
SECTIONS = (
    *("model", "train", "trainer", "data", "ddp", "dist", "optimizer", "optim", "tokenizer"),
    *("mixed_precision", "comm_overlap", "profiling"),
    *("training", "parallelism", "activation_checkpoint", "float8", "experimental", "model_spec"),
)
_SUBSECTIONS = ("config", "optim", "data", "strategy", "plugins", "ddp", "nsys_profile")
_MOST_LINES = 5000  # from a section's heading to its end, with other ranks' lines between

_CLOCK = re.compile(r"\d\d:\d\d:\d\d(?:[.,]\d+)?")
_ENTRY = re.compile(r"( *)\"?(\w+)\"?:(?: +|$)(.*)")
_ITEM = re.compile(r"( *)(?:- +(.*)|(\"[^\"]*\"|\d+),?$)")
_FLAG = re.compile(r"(?<!\S)--([\w.-]+)(?:[= ]+(?!--)('[^']*'|\"[^\"]*\"|\S+))?")
_OVERRIDE = re.compile(rf"(?<!\S)\+*(?:training\.)?((?:{'|'.join(SECTIONS)})\.[\w.]+)=(\S+)")


def read_config(text: str, name: str) -> dict[str, Any]:
    """A whole TOML, YAML or JSON file; empty if it is none of them, as a log is not."""
    import tomllib

    text = re.sub(r"(?m)^```.*", "", text)  # around one that was pasted from a chat
    is_toml = name.lower().endswith(".toml") or re.search(r"^\[(model|training)\]", text, re.M)
    try:
        tree = tomllib.loads(text) if is_toml else parse_yaml(text)
    except ValueError as error:
        if name.lower().endswith((".toml", ".yaml", ".yml", ".json")):
            raise InputError(f"{name} is not a whole, valid config ({error}): correct it") from None
        return {}
    return dict(flattened(tree))


def parse_yaml(text: str) -> Any:
    """Strings, lists and dicts alone: this loader builds no object, whatever a tag says."""
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"at line {mark.line + 1}" if mark else "not YAML") from None


def flattened(tree: Any, prefix: str = "") -> Pairs:
    """
    >>> dict(flattened({"model": {"num_layers": 2, "optim": {"name": "adam"}}, "other": {"a": 1}}))
    {'model': '', 'model.num_layers': '2', 'model.optim': '', 'model.optim.name': 'adam'}
    """
    for key, value in _merged(tree).items():
        if not isinstance(value, dict):
            yield f"{prefix}{key}", value if isinstance(value, list) else str(value)
        elif prefix.count(".") < 3 and key in (_SUBSECTIONS if prefix else SECTIONS):
            yield prefix + key, ""
            yield from flattened(value, f"{prefix}{key}.")
        elif prefix:
            yield f"{prefix}{key}", _scalar_or_nothing(value.get("_target_"))


def _merged(tree: Any) -> Mapping[Any, Any]:
    if not isinstance(tree, dict):
        return {}
    inherited = tree.get("<<")
    return (inherited if isinstance(inherited, dict) else {}) | tree


def _scalar_or_nothing(value: Any) -> str:
    return value if isinstance(value, str) else ""


def printed_section(prefix: str, section: str, following: str) -> Pairs:
    """A section of YAML or indented JSON in a log. Lines without its heading's prefix are another
    rank's, and torn ones are passed over, which a YAML parser would not do.

    >>> dict(printed_section("0: ", "model", "0:   a: 1 # why\\n1: b: 2\\n0:   c:\\n0:   - x\\n"))
    {'model': '', 'model.a': '1', 'model.c': ['x']}
    """
    margin = len(prefix) - len(prefix.rstrip(" "))
    own = re.compile(_CLOCK.pattern.join(map(re.escape, _CLOCK.split(prefix.rstrip(" ")))))
    found: dict[str, Any] = {section: ""}
    path, last = [(margin, section)], ""
    for line in following.split("\n", _MOST_LINES)[:-1]:
        if not (start := own.match(line)):
            continue
        line = line[start.end() :].partition(" #")[0].rstrip()
        if entry := _ENTRY.fullmatch(line):
            indent, key, value = len(entry[1]), entry[2], entry[3].rstrip(",{[").strip("'\"")
            if indent <= margin:
                if key.islower():
                    break
                continue
            path = [*(step for step in path if step[0] < indent), (indent, key)]
            last = ".".join(name for _, name in path)
            found[last] = value
            if key == "_target_" and len(path) > 2:
                found[last.removesuffix("._target_")] = value
        elif last and (item := _ITEM.fullmatch(line)):
            if not isinstance(found[last], list):
                found[last], item_indent = [], len(item[1])
            if len(item[1]) == item_indent:
                found[last].append((item[2] or item[3] or "").strip("'\""))
    yield from found.items() if len(found) > 1 else ()  # or it was a sentence that ends so


def command_line(line: str) -> Pairs:
    """Flags and Hydra overrides, as a shell's trace shows them.

    >>> dict(command_line("+ python x.py --seq-length 8 --swiglu --training.seq_len=4 model.a=1"))
    {'seq_length': '8', 'swiglu': 'true', 'training.seq_len': '4', 'model.a': '1'}
    """
    for flag, value in _FLAG.findall(line):
        yield flag.replace("-", "_"), value.strip("'\"") or "true"
    yield from _OVERRIDE.findall(line)
