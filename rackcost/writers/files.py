"""Writing a file so that the old one stays until the new one is whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rackcost.errors import InputError


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """A temporary path to write to. It takes the place of ``path`` if the block succeeds."""
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    partial = os.path.join(folder, f".{os.getpid()}.{name}")
    try:
        yield partial
        os.replace(partial, target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another path") from None
    finally:
        with suppress(OSError):
            os.remove(partial)
