"""Writes to descriptors directly: one system call for each tick, and no buffer to lose."""

from __future__ import annotations

import contextlib
import os
import stat
import sys

from pmuctl._api.errors import PmuctlError, PositionedError
from pmuctl._formats.text import printable

STDOUT, STDERR = 1, 2
ENCODING = sys.getfilesystemencoding()
UNICODE = ENCODING == "utf-8"


def write(descriptor: int, text: str) -> None:
    data = text.encode(ENCODING, "backslashreplace")
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # the command may have made a shared terminal non-blocking
            import select

            select.select((), (descriptor,), ())


def show(text: str) -> None:
    """Writes a command's result to standard output."""
    try:
        write(STDOUT, text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write the output: {error.strerror}") from None


class OutputError(PmuctlError):
    pass


def replace_file(path: str, text: str) -> None:
    """Writes a file whole or not at all, so that no reader sees a part and a failure costs none."""
    target = os.path.realpath(path)
    spare = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe cannot be replaced
            refuse_disk(path)
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)
            return
        try:
            with open(spare, "x", encoding="utf-8") as file:
                file.write(text)
            os.replace(spare, target)
        finally:
            with contextlib.suppress(OSError):
                os.remove(spare)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from None


def refuse_disk(path: str) -> None:
    """`--device /dev/nvme0n1` is a slip away from `-o /dev/nvme0n1`, and we often run as root."""
    with contextlib.suppress(OSError):
        if stat.S_ISBLK(os.stat(path).st_mode):
            raise PmuctlError(f"{path} is a block device", "name a file to write")


def say(message: str, prefix: str = "") -> None:
    """Writes one line for the user to standard error."""
    try:
        write(STDERR, f"{prefix}pmuctl: {printable(message)}\n")
    except BrokenPipeError:
        raise
    except OSError:
        pass  # there is nowhere left to say so


def say_error(error: PmuctlError, *, verbose: bool) -> None:
    say(str(error))
    if isinstance(error, PositionedError) and error.text and os.isatty(STDERR):
        excerpt, position = error.excerpt()
        indent = " " * len(printable(excerpt[:position]))
        write(STDERR, f"    {printable(excerpt)}\n    {indent}^\n")
    if verbose:
        say_traceback(error)


def say_traceback(error: PmuctlError) -> None:
    if error.__cause__ is not None:
        import traceback

        lines = "".join(traceback.format_exception(error.__cause__)).splitlines()
        write(STDERR, "".join(printable(line) + "\n" for line in lines))
