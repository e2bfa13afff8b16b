"""The name that a header stands for, however it is spelt, and the unit that it states."""

import re
from collections.abc import Iterable
from contextlib import suppress

from rackcost.errors import InputError, quote
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import Unit, parse_quantity

_TIME_ENDINGS = ("s", "hours", "days")
_RATE_ENDING = re.compile(r"_(?:gbps|gb_s)$")
# In a rate, only the case of the b tells bits from bytes. GBPS and Gb_S have lost theirs.
_RATE_IN_HEADER = re.compile(r"(.*?)[\s_(\[-]*([MGT])([Bb])(its?|ytes?)?(?:ps|[/_ ]s)[)\]]?")
_MULTIPLES = {"thousands": "k", "millions": "M", "billions": "B", "trillions": "T"}
# Words in brackets that only repeat what an option's bare number means.
_REDUNDANT_UNITS = {
    "count": ("count", "number", "n", "#"),
    "share": ("fraction", "share", "0-1"),
    "len": ("tokens",),
    "window": ("tokens",),
    "batch": ("sequences", "seqs", "samples", "requests"),
    "slice": ("nodes",),
    "tflops": ("tflop/s",),
}
PER_GPU_HOUR = r"(?i) ?(?:/|per\b)\s*(?:gpu(?:\W|per){0,3})?(?:h|hr|hour)(?:/gpu)?$"


def column_name(header: str) -> str:
    """The option that a header would name.

    >>> column_name(" Seq Len"), column_name("--seq-len")
    ('seq_len', 'seq_len')
    """
    return re.sub(r"[\s_-]+", "_", header.strip().lower()).strip("_")


def squashed(header: str) -> str:
    """Only the letters and digits, so that SeqLen, seq.len and seq_len are one."""
    return re.sub(r"[\W_]+", "", header.lower())


def split_unit(header: str) -> tuple[str, str]:
    """
    >>> split_unit("Repair (h)"), split_unit("Occupancy %"), split_unit("gpus")
    (('Repair', 'h'), ('Occupancy', '%'), ('gpus', ''))
    """
    stem, *unit = re.split(r"[(\[]|(?=[%$]$)|, | in ", header.strip(), maxsplit=1)
    return stem.strip(), "".join(unit).rstrip(")]").strip()


class Vocabulary:
    """Column names, to find among headers."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {squashed(name): name for name in sorted(names)}
        parted = [name.rpartition("_") for name in self._names.values()]
        self._times = {squashed(a): a + b + c for a, b, c in parted if a and c in _TIME_ENDINGS}
        rates = (name for name in self._names.values() if _RATE_ENDING.search(name))
        self._rates = {squashed(_RATE_ENDING.sub("", name)): name for name in rates}

    def __bool__(self) -> bool:
        return bool(self._names)

    def find(self, header: object) -> tuple[str, str]:
        """The name, or "", and the unit that the header gives beside it.

        >>> known = Vocabulary(["seq_len", "repair_days"])
        >>> known.find("Seq Len"), known.find("repair_hours"), known.find("team")
        (('seq_len', ''), ('repair_days', 'hours'), ('', ''))
        >>> Vocabulary(["nic_gbps"]).find("NIC GBps")
        ('nic_gbps', 'GB/s')
        """
        if not isinstance(header, str):
            return "", ""
        rate = _RATE_IN_HEADER.fullmatch(header.strip()) if self._rates else None
        if rate and (name := self._rates.get(squashed(rate[1]))):
            letter = {"i": "b", "y": "B"}[rate[4][0]] if rate[4] else rate[3]
            return name, f"{rate[2]}{letter}/s"
        stem, unit = split_unit(header)
        if name := self._names.get(squashed(header)) or self._names.get(squashed(stem)):
            return name, unit
        if not unit:
            stem, _, unit = column_name(stem).rpartition("_")
        name = self._times.get(squashed(stem).removesuffix("time"))
        return (name, unit) if name and _converts(unit, "seconds") else ("", "")


def header_suffix(option: Option, header: str) -> str:
    """The suffix that a header lends to the bare numbers under it: "h" for "Repair (h)"."""
    unit = Vocabulary((option.name, *option.aliases)).find(header)[1]
    if option.unit == "usd":
        unit = re.sub(PER_GPU_HOUR, "", unit).removeprefix("US$")
    if not unit or option.unit is None:
        return ""
    suffix = (_MULTIPLES | {"percent": "%"}).get(unit.lower(), unit)
    words = option.name.split("_")
    redundant = [word for key in (option.kind, *words) for word in _REDUNDANT_UNITS.get(key, ())]
    if unit.lower() in (*words, *redundant) and option.kind not in ("gbps", "gb_s"):
        return ""
    if _converts(suffix, option.unit):
        return suffix
    if unit.lower() == words[-1]:
        return ""
    raise InputError(
        f"column {quote(header)} names {option.name}, but {quote(unit)} is not a unit for it: "
        f"call it {option.name} if that is what it holds"
    )


def _converts(suffix: str, unit: Unit) -> bool:
    with suppress(InputError):
        return suffix[:1] not in "0123456789." and parse_quantity(f"1 {suffix}", unit) > 0
    return False
