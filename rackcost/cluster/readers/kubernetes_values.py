"""The names, labels and quantities of Kubernetes objects."""

import re
from typing import Any, NamedTuple

from rackcost.cluster.readers.json_values import as_text, dig

GPU_RESOURCES = ("nvidia.com/gpu", "amd.com/gpu")

Placed = tuple[Any, str]  # an object, and where it is in its file

_QUANTITY = re.compile(r"([0-9]{0,20}\.?[0-9]{1,20}(?:[eE][-+]?[0-9]{1,2})?)(m|[kKMGTP]i?)?")
_PREFIXES = "KMGTP"


class Size(NamedTuple):
    cpus: float
    memory_bytes: float


def name_of(item: Any) -> str:
    return as_text(dig(item, "metadata", "name"))


def label_of(item: Any, *keys: str) -> str:
    """The first of these that the object has, as a label or as an annotation."""
    found = (dig(item, "metadata", part, key) for key in keys for part in ("labels", "annotations"))
    return next(filter(None, map(as_text, found)), "")


def quantity(value: Any) -> float:
    """
    >>> quantity("500m"), quantity("2Ki"), quantity("1.5k"), quantity(4), quantity(None)
    (0.5, 2048.0, 1500.0, 4.0, 0.0)
    """
    found = _QUANTITY.fullmatch(str(value))
    if not found or not found[2]:
        return float(found[1]) if found else 0.0
    power = -1 if found[2] == "m" else _PREFIXES.index(found[2][0].upper()) + 1
    return float(found[1]) * float((1024 if found[2].endswith("i") else 1000) ** power)


def size_of(resources: Any) -> Size:
    return Size(quantity(dig(resources, "cpu")), quantity(dig(resources, "memory")))


def gpus_in(resources: Any) -> int:
    return int(sum(quantity(dig(resources, key)) for key in GPU_RESOURCES))


def gpu_parts_in(resources: Any) -> float:
    """Parts of GPUs: MIG devices, and the time slices of nvidia.com/gpu.shared."""
    named = resources.items() if isinstance(resources, dict) else ()
    parts = ("nvidia.com/mig-", "nvidia.com/gpu.")
    return sum(quantity(value) for key, value in named if key.startswith(parts))
