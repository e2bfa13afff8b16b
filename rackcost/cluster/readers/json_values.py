"""Values from a scheduler's JSON, whose shape differs between versions."""

from typing import Any


def dig(value: Any, *keys: str) -> Any:
    """The value under these keys of nested JSON objects, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_list(value: Any) -> list[Any]:
    """A JSON list. Older versions of Slurm give one value where newer ones give a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def as_text(value: Any) -> str:
    """A JSON string or whole number as text that can be printed; anything else is ""."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value) if isinstance(value, str | int) else ""
    return text.encode(errors="replace").decode().strip()
