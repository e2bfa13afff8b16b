"""A user's file as text, however it was saved, and within limits."""

import codecs
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rackcost.errors import InputError
from rackcost.shipped import real_path

MOST_BYTES = 256 * 2**20
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*+[mK]")  # as terminals and grep --color leave them

_WINDOWS = "cp1252"
# Among all that it knows, chardet would guess from too little: a sheet has few words.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", _WINDOWS)
_BINARY_STARTS = (b"PK\x03\x04", b"\x1f\x8b", b"%PDF", b"\xd0\xcf\x11\xe0", b"\x89PNG", b"PAR1")


def shown_name(path: str) -> str:
    """What a message calls the file."""
    return "standard input" if path == "-" else path


def read_text(path: str) -> str:
    """The text of a file, or of standard input for "-", with "\\n" between lines."""
    return decode(read_bytes(path), shown_name(path))


def read_bytes(path: str, most_bytes: int | None = None) -> bytes:
    """A file's bytes. One that is too large is refused unread; a pipe, at the limit."""
    most = most_bytes or MOST_BYTES
    with _reading(shown_name(path)):
        data = _read_standard_input(most) if path == "-" else _read_file(path, most)
    _check_size(len(data), shown_name(path), most)
    return data


@contextmanager
def opened(path: str) -> Iterator[io.BufferedReader]:
    """A file or standard input, for a reader that streams and so has no limit."""
    with _reading(shown_name(path)):
        if path == "-":
            _check_piped()
        with open(0 if path == "-" else real_path(path), "rb", closefd=path != "-") as file:
            yield file


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"there is no file {name}: check the path") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder: name a file in it") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path") from None


def encoding_of(data: bytes) -> str:
    """The codec that the bytes were saved with.

    >>> encoding_of("Zürich".encode("utf-16-le")), encoding_of("Zürich".encode("cp1252"))
    ('utf-16-le', 'cp1252')
    """
    import chardet

    body = data[2:] if data[:2].isalnum() else data  # or BMW would be a bitmap's signature
    found = chardet.detect(
        body, include_encodings=_ENCODINGS, max_bytes=len(data) + 1, compat_names=False
    )
    return found["encoding"] or _encoding_with_control_bytes(data)


def _encoding_with_control_bytes(data: bytes) -> str:
    """chardet calls these binary: a log full of colour codes, and UTF-16 without a mark.

    If allowed to guess the latter, it gets the byte order of sacct's tables wrong.
    """
    even, odd = (data[start::2].count(0) for start in (0, 1))
    if abs(even - odd) > len(data) / 4:  # every other byte of Latin text is zero
        return "utf-16-be" if even > odd else "utf-16-le"
    return _WINDOWS


def decode(data: bytes, name: str, note: Callable[[str], None] = lambda text: None) -> str:
    r"""Bytes as text. ``note`` hears if the encoding may be the wrong one.

    >>> decode(b"\xef\xbb\xbfa\r\nb\rc", "x")
    'a\nb\nc'
    """
    encoding = encoding_of(data)
    text = data.removeprefix(codecs.BOM_UTF8).decode(encoding, "replace")
    text = text.rstrip("\0\x1a")  # padding, and the end mark of DOS tools
    if data.startswith(_BINARY_STARTS) or "\0" in text:
        raise InputError(f"{name} is not a text file: unpack it, or save it as plain text")
    if encoding == _WINDOWS and not text.isascii():  # other legacy encodings pass for it
        note(f"{name} was read as Windows-1252: if its text looks wrong, save it as UTF-8.")
    # Files that were joined keep a byte-order mark at each seam.
    return re.sub(r"\r+\n|\r", "\n", text.replace("\ufeff", ""))


def parse_json(
    text: str, name: str, build_object: Callable[[list[tuple[str, Any]]], Any] | None = None
) -> Any:
    """JSON as Python values. Bare Infinity and NaN are accepted, as Python writes them.

    >>> parse_json('{"limit": Infinity}', "x")
    {'limit': inf}
    """
    try:
        return json.loads(text, object_pairs_hook=build_object)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {error.lineno}, column {error.colno}: not valid JSON "
            f"({error.msg.removesuffix(' at').lower()}): correct it, or export it again"
        ) from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply: check that it is the right file") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{name} holds a number with thousands of digits: correct it") from None


def _check_piped() -> None:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("- means standard input, but nothing is piped in: pipe, or name a file")


def _read_standard_input(most: int) -> bytes:
    _check_piped()
    data: bytes | str = getattr(sys.stdin, "buffer", sys.stdin).read(most + 1)
    return data.encode() if isinstance(data, str) else data


def _read_file(path: str, most: int) -> bytes:
    with open(real_path(path), "rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe
        _check_size(size, path, most)
        return file.read(size or most + 1)


def _check_size(size: int, name: str, most: int) -> None:
    if size > most:
        raise InputError(
            f"{name} is over the limit of {most // 2**20} MiB: split it, or drop what is not needed"
        )
