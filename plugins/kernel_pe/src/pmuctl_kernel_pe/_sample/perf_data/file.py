"""The file on disk. It is made under a spare name, and replaces an old one once sampling begins."""

from __future__ import annotations

import errno
import os
import stat
import threading
from contextlib import ExitStack, suppress

from pmuctl import PmuctlError

#: It shows where the kernel and other processes have their code.
_PRIVATE = 0o600
_STANDARD_STREAMS = {1: "standard output", 2: "standard error"}


class File:
    """Raises `PmuctlError` if `path` will not do. `other` is that of `-o`."""

    def __init__(self, path: str, other: str | None, cleanup: ExitStack) -> None:
        #: For messages: where the data is.
        self.name = path
        try:
            _check(path, other)
            self._target = os.path.realpath(path)
            spare = os.path.join(os.path.dirname(self._target), f"pmuctl-{os.urandom(4).hex()}.tmp")
            self._descriptor = os.open(spare, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _PRIVATE)
        except OSError as error:
            raise PmuctlError(self.cannot_write(error)) from None
        self._spare, self._is_published = spare, False
        cleanup.callback(self._discard)

    def cannot_write(self, error: OSError) -> str:
        return f"cannot write {self.name}: {error.strerror}"

    def write(self, offset: int, data: bytes) -> None:
        """Raises OSError."""
        rest = memoryview(data)
        while rest:
            rest = rest[os.pwrite(self._descriptor, rest, offset + len(data) - len(rest)) :]

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)

    def publish(self) -> list[str]:
        """Gives the file its name. Returns notes for the user."""
        self._is_published = True
        with ExitStack() as cleanup:
            with suppress(OSError):
                # Freeing a large file takes longer than the rings can wait.
                old = os.open(self._target, os.O_PATH)
                cleanup.callback(_close_in_background, old)
            try:
                os.replace(self._spare, self._target)
            except OSError as error:
                wanted, self.name = self.name, self._spare
                return [f"cannot replace {wanted}: {error.strerror}; the samples go to {self.name}"]
        return []

    def close(self) -> None:
        """Raises OSError, as a network file system may fail only now."""
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def _discard(self) -> None:
        with suppress(OSError):
            self.close()
        if not self._is_published:
            with suppress(OSError):
                os.remove(self._spare)


def _close_in_background(descriptor: int) -> None:
    try:
        threading.Thread(target=os.close, args=(descriptor,)).start()
    except RuntimeError:  # no more threads are allowed
        os.close(descriptor)


def _check(path: str, other: str | None) -> None:
    if path in ("", "-") or path.endswith("/"):
        raise PmuctlError(f"--perf-data needs a file's name, not '{path}'", "try perf.data")
    if other not in (None, "-") and os.path.realpath(other or "") == os.path.realpath(path):
        raise PmuctlError("-o and --perf-data name the same file")
    try:
        old = os.stat(path)
    except FileNotFoundError:
        return
    if not stat.S_ISREG(old.st_mode):
        raise PmuctlError(f"{path} is {_kind(old.st_mode)}", "name a regular file to write")
    for descriptor, stream in _STANDARD_STREAMS.items():
        with suppress(OSError):
            if os.path.samestat(old, os.fstat(descriptor)):
                raise PmuctlError(f"{path} is also {stream}", "name another file")
    # Its folder's mode would let us replace it.
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def _kind(mode: int) -> str:
    kinds = {
        stat.S_IFBLK: "a block device",
        stat.S_IFCHR: "a device",
        stat.S_IFIFO: "a pipe",
        stat.S_IFDIR: "a folder",
    }
    return kinds.get(stat.S_IFMT(mode), "a socket")
