"""Numbers with units. Without a suffix, the option's own unit applies."""

import math
import re
from typing import Literal, TypeAlias

from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import (
    BITS_PER_BYTE,
    DAYS_PER_YEAR,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    SECONDS_PER_MINUTE,
)

Unit: TypeAlias = Literal[
    "count", "number", "share", "usd", "seconds", "hours", "days", "bytes", "gbps", "gb_s"
]

_SECONDS = {
    name: seconds
    for names, seconds in (
        ("us µs", 1e-6),
        ("ms", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", SECONDS_PER_MINUTE),
        ("h hr hrs hour hours", SECONDS_PER_HOUR),
        ("d day days", SECONDS_PER_DAY),
        ("w wk week weeks", 7 * SECONDS_PER_DAY),
        ("y yr year years", DAYS_PER_YEAR * SECONDS_PER_DAY),
    )
    for name in names.split()
}
_MULTIPLES = {"k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
# A bare K, M or G is binary, as in nccl-tests.
_BYTES = {"b": 1.0, "bytes": 1.0} | {
    prefix + ending: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for ending, base in (("", 1024.0), ("i", 1024.0), ("ib", 1024.0), ("b", 1000.0))
}
_SUFFIXES: dict[Unit, dict[str, float]] = {
    "count": _MULTIPLES,
    "number": _MULTIPLES | {":1": 1.0, "x": 1.0},
    "share": {"%": 0.01},
    "usd": _MULTIPLES | {"usd": 1.0, "$": 1.0},
    "seconds": _SECONDS,
    "hours": {name: seconds / SECONDS_PER_HOUR for name, seconds in _SECONDS.items()},
    "days": {name: seconds / SECONDS_PER_DAY for name, seconds in _SECONDS.items()},
    "bytes": _BYTES,
    "gbps": {"g": 1.0, "gbps": 1.0, "gbit/s": 1.0, "t": 1e3, "tbps": 1e3},
    "gb_s": {},
}
# Here the case of the b is the difference between bits and bytes.
_GIGABITS = {
    prefix + letter + ending: scale * bits
    for prefix, scale in (("M", 1e-3), ("G", 1.0), ("T", 1e3))
    for letter, bits in (("b", 1), ("B", BITS_PER_BYTE))
    for ending in ("/s", "ps")
}
_RATES: dict[Unit, dict[str, float]] = {
    "gbps": _GIGABITS,
    "gb_s": {suffix: gigabits / BITS_PER_BYTE for suffix, gigabits in _GIGABITS.items()},
}
EXAMPLES: dict[Unit, str] = {
    "count": "a whole number, such as 64",
    "number": "a number, such as 1.5 or 15T",
    "share": "a share, such as 0.02 or 2%",
    "usd": "dollars, such as 4.00 or 2M",
    "seconds": "seconds, or a time such as 10min",
    "hours": "hours, or a time such as 90min",
    "days": "days, or a time such as 36h",
    "bytes": "bytes, or a size such as 256MiB or 1GB",
    "gbps": "gigabits a second, such as 400",
    "gb_s": "gigabytes a second, such as 50",
}
_QUANTITY = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)\s*(\S*)", re.ASCII)


def parse_quantity(text: str, unit: Unit) -> float:
    """The finite number that ``text`` stands for, in ``unit``.

    >>> parse_quantity("36h", "days"), parse_quantity("2%", "share"), parse_quantity("1K", "bytes")
    (1.5, 0.02, 1024.0)
    """
    bare = text.strip()
    found = _QUANTITY.fullmatch(bare.removeprefix("$").strip() if unit == "usd" else bare)
    if not found:
        raise InputError(f"{quote(text)} is not a number: give {EXAMPLES[unit]}")
    digits, suffix = found.groups()
    factor = _RATES.get(unit, {}).get(suffix, _SUFFIXES[unit].get(suffix.lower()))
    if suffix and factor is None:
        raise InputError(f"{quote(text)} has an unknown unit: give {EXAMPLES[unit]}")
    # Rounding makes 2.3% the same float as 0.023.
    value = float(f"{float(digits) * factor:.15g}") if factor else float(digits)
    if not math.isfinite(value):
        raise InputError(f"{quote(text)} is too large: give {EXAMPLES[unit]}")
    return value


def plain(value: object) -> str:
    """A value as a message shows it, in a form that can be typed back.

    >>> plain(64.0), plain(0.1 + 0.2), plain(1e30)
    ('64', '0.3', '1e+30')
    """
    if not isinstance(value, float):
        return str(value)
    short = f"{value:.6g}"
    is_long_whole = value.is_integer() and (abs(value) < 1e12 or float(short) != value)
    return f"{value:.0f}" if is_long_whole and abs(value) < 1e16 else short
