"""The one file that `doctor --verify` may write."""

from __future__ import annotations

import os
import tempfile
from time import monotonic
from typing import IO

from pmuctl._api.errors import NotCountedError

_BLOCK, _BLOCKS = 4 << 20, 8
#: On a slow drive, a write ends early after so many seconds.
_LONG_ENOUGH = 1.5


class ScratchFile:
    """It has no name, so nothing is left even if we are killed. It is made at the first write."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None

    def write(self) -> int:
        """Random bytes, which nothing on the way can compress or share."""
        written, end = 0, monotonic() + _LONG_ENOUGH
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            while written < _BLOCK * _BLOCKS and monotonic() < end:
                written += os.pwrite(self._file.fileno(), os.urandom(_BLOCK), written)
                os.fsync(self._file.fileno())
        except OSError as error:
            raise NotCountedError(
                f"no file could be written in the folder ({error.strerror})",
                f"name one that you may write to, with {_BLOCK * _BLOCKS >> 20} MiB free",
            ) from None
        return written

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
