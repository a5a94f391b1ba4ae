"""Writes to descriptors directly: one system call for each tick, and no buffer to lose."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from pmuctl._api.errors import OutputError, UsageError
from pmuctl._api.secrets import concealed
from pmuctl._api.text import printable
from pmuctl._plugins import watchdog

if TYPE_CHECKING:
    from typing_extensions import Self

STDOUT, STDERR = 1, 2
ENCODING = sys.getfilesystemencoding()
UNICODE = ENCODING == "utf-8"

_results = STDOUT


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # the command may have made a shared terminal non-blocking
            import select

            waiter = select.poll()
            waiter.register(descriptor, select.POLLOUT)
            waiter.poll()


def _discard(descriptor: int) -> None:
    alike = {
        each for each in (descriptor, STDOUT, STDERR) if os.path.sameopenfile(descriptor, each)
    }
    null = os.open(os.devnull, os.O_WRONLY)
    for each in alike:
        os.dup2(null, each, os.get_inheritable(each))
    os.close(null)


def keep_stdout_for_results() -> None:
    """From now on, what others write there, such as a plugin's C library, goes to stderr."""
    global _results
    _results = os.dup(STDOUT)
    os.dup2(STDERR, STDOUT)


def show(text: str | bytes) -> None:
    """Writes a command's result to standard output."""
    Output().write(text)


def say(message: str) -> None:
    """Writes one line for the user to standard error."""
    with contextlib.suppress(OutputError):  # there is nowhere left to say so
        Output(STDERR).write(f"pmuctl: {printable(concealed(message))}\n")


class Output:
    """Where a subcommand writes: a path, a descriptor, or for None and `-` standard output.

    `with` opens a path. An old file keeps its content until the first `write`, and a new one is
    removed again if none comes. Inside `Interrupts`, a blocked write gives way to a signal.
    Raises `PmuctlError`, or `BrokenPipeError` when the reader has left.
    """

    def __init__(self, place: str | int | None = None, *, append: bool = False) -> None:
        self._path = place if isinstance(place, str) and place != "-" else None
        self._descriptor = place if isinstance(place, int) else _results
        self._flags = os.O_WRONLY | os.O_APPEND * append
        self._is_open = self._is_new = False
        #: What is to stand at the start of a file that still has its old content.
        self._opening: str | None = None
        #: Called in place of raising `BrokenPipeError`.
        self._on_closed_pipe: Callable[[], None] | None = None
        #: The remedy, if an old file must not be replaced.
        self._if_old: str | None = None
        if self._path is not None:
            refuse_disk(self._path)

    def _refuse_old(self, remedy: str | None) -> None:
        """Now, and again on opening. A pipe or a device has no content to lose."""
        self._if_old = remedy
        if remedy and self._path is not None and os.path.isfile(self._path):
            raise UsageError(f"{self._path} exists", remedy)

    def __enter__(self) -> Self:
        if self._path is not None and not self._is_open:
            try:
                self._descriptor = watchdog.call(self._open, patience=watchdog.FOR_EVER)
            except watchdog.Overdue:  # a FIFO that nobody reads
                self._descriptor = os.open(os.devnull, os.O_WRONLY)
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else "not a path"
                raise UsageError(f"cannot write {self._path}: {cause}") from None
            self._is_open = True
        return self

    def _open(self) -> int:
        assert self._path is not None
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(self._path, self._flags | os.O_CREAT | os.O_EXCL, 0o666)
            self._is_new = True
            return descriptor
        self._refuse_old(self._if_old)
        descriptor = os.open(self._path, self._flags | os.O_CREAT, 0o666)
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and not self._flags & os.O_APPEND:
            self._opening = ""
        return descriptor

    def __exit__(self, *exception: object) -> None:
        if self._is_open and self._path is not None:
            self._is_open = False
            with contextlib.suppress(OSError):
                if self._is_new and os.path.samefile(self._path, self._descriptor):
                    os.remove(self._path)
            try:
                os.close(self._descriptor)
            except OSError as error:  # a network file system may fail only now
                raise self._failure(error) from None

    def write(self, text: str | bytes) -> None:
        """Writes all of it at once."""
        self._is_new = False
        if self._opening is not None:
            opening, self._opening = self._opening, None
            try:
                os.ftruncate(self._descriptor, 0)
            except OSError as error:
                raise self._failure(error) from None
            self._put(opening)
        self._put(text)

    def _begin_with(self, text: str) -> None:
        """Writes a heading. An old file keeps its content until the first `write`."""
        if self._opening is None:
            self._put(text)
        else:
            self._opening += text

    def _put(self, text: str | bytes) -> None:
        data = text if isinstance(text, bytes) else text.encode(ENCODING, "backslashreplace")
        try:
            watchdog.call(_write_all, self._descriptor, data, patience=watchdog.FOR_EVER)
        except watchdog.Overdue:  # we are told to end, and nobody reads
            _discard(self._descriptor)
        except BrokenPipeError:
            if self._on_closed_pipe is None:
                raise
            self._on_closed_pipe()
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> OutputError:
        return OutputError(f"cannot write {self._path or 'the output'}: {error.strerror}")

    def _is_stderr(self) -> bool:
        return os.path.sameopenfile(self._descriptor, STDERR)


def replace_file(path: str, data: bytes, new_mode: int | None = None) -> None:
    """Writes a file whole or not at all."""
    with replacing(path, new_mode) as write:
        write(data)


@contextlib.contextmanager
def replacing(path: str, new_mode: int | None = None) -> Iterator[Callable[[bytes], None]]:
    """Gives what writes a file, which is there only after a block that raised nothing.

    An old one's mode and owner stay.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe cannot be replaced
        with Output(path) as output:
            yield output.write
        return
    target = os.path.realpath(path)
    # node_exporter reads only names that end in .prom.
    spare = os.path.join(os.path.dirname(target), f".pmuctl-{os.urandom(4).hex()}.tmp")

    def write(data: bytes) -> None:
        with _naming(path):
            _write_all(descriptor, data)

    descriptor = -1
    try:
        with _naming(path):
            old = os.stat(target) if os.path.exists(target) else None
            mode = stat.S_IMODE(old.st_mode) if old else new_mode
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            descriptor = os.open(spare, flags, 0o666 if mode is None else 0o600)
            if old is not None:
                _copy_owner(descriptor, old)
            if mode is not None:
                os.fchmod(descriptor, mode)
        yield write
        with _naming(path):
            os.fsync(descriptor)
            os.replace(spare, target)
    finally:
        with contextlib.suppress(OSError):
            os.close(descriptor)
        with contextlib.suppress(OSError):
            os.remove(spare)


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from None


def _copy_owner(descriptor: int, old: os.stat_result) -> None:
    for owner in (-1, old.st_gid), (old.st_uid, -1):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, *owner)


def refuse_disk(path: str) -> None:
    """`--device /dev/nvme0n1` is a slip away from `-o /dev/nvme0n1`, and we often run as root."""
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISBLK(os.stat(path).st_mode):
            raise UsageError(f"{path} is a block device", "name a file to write")
