"""The process around a command: its streams and signals, and one line for each expected failure."""

import io
import os
import signal
import sys
from collections.abc import Callable

import typer

from rackcost.errors import InputError

_FAILED, _BAD_INPUT, _SIGNALLED = 1, 2, 128


class _Stopped(BaseException):
    """A signal as an exception, so that unfinished files are removed on the way out."""


def _stop(number: int, frame: object) -> None:
    raise _Stopped(signal.Signals(number))


def prepare() -> None:
    # No formula multiplies matrices, and starting BLAS threads costs more than an estimate.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup stays in force
            signal.signal(number, _stop)
    # After a write has failed, openpyxl's own clean-up fails too, and would print a traceback.
    sys.unraisablehook = lambda failure: None
    if sys.stderr is None:  # or print would send the notes to stdout
        sys.stderr = io.StringIO()
    if sys.stdout is None:  # writing to it then fails as any other file may
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")


def guarded(work: Callable[[], int]) -> int:
    """The exit code of ``work``."""
    try:
        code = work()
        sys.stdout.flush()
    except (InputError, typer.TyperException) as error:
        return _fail(_BAD_INPUT, str(error))
    except _Stopped as stopped:
        return _fail(_SIGNALLED + stopped.args[0], f"stopped by {stopped.args[0].name}")
    except MemoryError:
        return _fail(_FAILED, "out of memory: split the sweep or the file, or use --csv")
    except OSError as error:  # readers and -o name their own file, so this is stdout
        drop_output()
        if isinstance(error, BrokenPipeError):
            return 0
        return _fail(_FAILED, f"cannot write the output: {error.strerror}; send it elsewhere")
    return code


def drop_output() -> None:
    """Python would try stdout again when it flushes at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(code: int, message: str) -> int:
    from rackcost.output.terminal import printable

    print(printable("error: " + " ".join(message.splitlines())), file=sys.stderr)
    return int(code)
