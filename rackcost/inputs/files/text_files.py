"""A user's file as text, however it was saved, and within limits."""

import codecs
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from rackcost.errors import InputError
from rackcost.shipped import real_path

MOST_BYTES = 256 * 2**20
MOST_NESTING = 64

_MARKED_ENCODINGS = (  # UTF-32's little-endian mark starts with UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAMPLE_BYTES = 4096
_CHUNK_BYTES = 2**20
_BINARY_STARTS = (b"PK\x03\x04", b"\x1f\x8b", b"%PDF", b"\xd0\xcf\x11\xe0", b"\x89PNG", b"PAR1")


def shown_name(path: str) -> str:
    """What a message calls the file."""
    return "standard input" if path == "-" else path


def read_text(path: str) -> str:
    """The text of a file, or of standard input for "-", with "\\n" between lines."""
    return decode(read_bytes(path), shown_name(path))


def read_bytes(path: str) -> bytes:
    """A file's bytes. One that is too large is refused unread; a pipe, at the limit."""
    name = shown_name(path)
    try:
        if path == "-":
            return _read_standard_input()
        with open(real_path(path), "rb") as file:
            _check_size(os.fstat(file.fileno()).st_size, name)
            return _read_within_limit(file.read, name)
    except FileNotFoundError:
        raise InputError(f"there is no file {name}: check the path") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder: name a file in it") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path") from None


def encoding_of(data: bytes) -> str:
    """The codec that the bytes were saved with. It leaves a byte-order mark in the text.

    >>> encoding_of("tp".encode("utf-16-le")), encoding_of("Zürich".encode("cp1252"))
    ('utf-16-le', 'cp1252')
    """
    for mark, encoding in _MARKED_ENCODINGS:
        if data.startswith(mark):
            return encoding
    # In UTF-16, every other byte of Latin text is zero.
    even, odd = (data[start:_SAMPLE_BYTES:2].count(0) for start in (0, 1))
    if abs(even - odd) > min(len(data), _SAMPLE_BYTES) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def decode(data: bytes, name: str) -> str:
    r"""Bytes as text.

    >>> decode(b"\xef\xbb\xbfa\r\nb\rc", "x")
    'a\nb\nc'
    """
    text = data.removeprefix(codecs.BOM_UTF8).decode(encoding_of(data), "replace")
    text = text.rstrip("\0\x1a")  # padding, and the end mark of DOS tools
    if data.startswith(_BINARY_STARTS) or "\0" in text:
        raise InputError(f"{name} is not a text file: unpack it, or save it as plain text")
    # Files that were joined keep a byte-order mark at each seam.
    return re.sub(r"\r+\n|\r", "\n", text.replace("\ufeff", ""))


def parse_json(
    text: str, name: str, build_object: Callable[[list[tuple[str, Any]]], Any] | None = None
) -> Any:
    """JSON as Python values. Bare Infinity and NaN are accepted, as Python writes them.

    >>> parse_json('{"limit": Infinity}', "x")
    {'limit': inf}
    """
    import json

    _check_nesting(text, name)
    try:
        return json.loads(text, object_pairs_hook=build_object)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {error.lineno}, column {error.colno}: not valid JSON "
            f"({error.msg.removesuffix(' at').lower()}): correct it, or export it again"
        ) from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{name} holds a number with thousands of digits: correct it") from None


def _check_nesting(text: str, name: str) -> None:
    if text.count("[") + text.count("{") <= MOST_NESTING:
        return
    depth = 0
    for found in re.finditer(r'(?:[^][{}"]++|"(?:[^"\\]++|\\.)*+"?)*+([][{}]|$)', text, re.DOTALL):
        depth += 1 if found[1] in ("[", "{") else -1
        if depth > MOST_NESTING:
            line = text.count("\n", 0, found.end()) + 1
            raise InputError(
                f"{name}, line {line}: nested more than {MOST_NESTING} deep, which is the "
                "limit: check that this is the right file"
            )


def _read_standard_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("- means standard input, but nothing is piped in: pipe, or name a file")
    if hasattr(sys.stdin, "buffer"):
        return _read_within_limit(sys.stdin.buffer.read, shown_name("-"))
    return _read_within_limit(lambda size: sys.stdin.read(size).encode(), shown_name("-"))


def _read_within_limit(read: Callable[[int], bytes], name: str) -> bytes:
    chunks: list[bytes] = []
    size = 0
    while chunk := read(_CHUNK_BYTES):
        size += len(chunk)
        _check_size(size, name)
        chunks.append(chunk)
    return b"".join(chunks)


def _check_size(size: int, name: str) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{name} is over the limit of {MOST_BYTES // 2**20} MiB: split it, or drop what is "
            "not needed"
        )
