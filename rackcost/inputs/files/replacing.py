"""Writing a file so that the old one stays until the new one is whole."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rackcost.errors import InputError

_KEPT_OF_NAME = 40  # characters: enough for the extension, and never too long for a file name


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """A temporary path to write to. It takes the place of ``path`` if the block succeeds.

    A link is followed, and the old file's permissions are kept. A device or a pipe, which
    cannot be replaced, is written directly.
    """
    path = os.path.expanduser(path)
    try:
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        if mode is not None and not stat.S_ISREG(mode):
            yield path
        elif mode is not None and not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only; choose another path")
        else:
            with _beside(os.path.realpath(path), mode) as partial:
                yield partial
    except BrokenPipeError:
        raise
    except FileNotFoundError:
        raise InputError(f"cannot write {path}: its folder does not exist; create it") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another path") from None


class _Rehearsed(Exception):
    pass


def check_writable(path: str) -> None:
    """Refuse now a path that ``replacing`` would refuse once the work is done."""
    if os.path.isdir(os.path.expanduser(path)) or path.endswith(os.sep):
        raise InputError(f"cannot write {path}: it is a folder; name a file in it")
    with suppress(_Rehearsed), replacing(path):
        raise _Rehearsed


@contextmanager
def _beside(target: str, mode: int | None) -> Iterator[str]:
    folder, name = os.path.split(target)
    partial = os.path.join(folder, f".{os.urandom(4).hex()}.{name[-_KEPT_OF_NAME:]}")
    permissions = 0o666 if mode is None else stat.S_IMODE(mode)
    try:
        os.close(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions))
        yield partial
        with open(partial, "ab") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on no data
        if mode is not None:
            os.chmod(partial, permissions)
        os.replace(partial, target)
    finally:
        with suppress(OSError):
            os.remove(partial)
