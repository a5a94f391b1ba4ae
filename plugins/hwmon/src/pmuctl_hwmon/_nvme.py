"""Reads an NVMe drive's sensors. For each read, the kernel sends the drive a SMART command."""

from __future__ import annotations

import ctypes
import os

from pmuctl import Missing, NotCountedError, NvmeGuard
from pmuctl_hwmon._chips import Chip
from pmuctl_hwmon._identity import nvme_controller

_libc = ctypes.CDLL(None, use_errno=True)
# On 32-bit glibc, plain pread takes a shorter offset. musl has only the one.
_pread = getattr(_libc, "pread64", None) or _libc.pread
_pread.argtypes = ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int64
_pread.restype = ctypes.c_ssize_t


def pread_once(descriptor: int, size: int, offset: int) -> bytes:
    """Unlike `os.pread`, it does not retry on EINTR, which is how a timeout ends."""
    buffer = ctypes.create_string_buffer(size)
    length = _pread(descriptor, buffer, size, offset)
    if length < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return buffer.raw[:length]


class GuardedReader:
    """A `pread` that raises `NotCountedError` where it would reset the controller again."""

    def __init__(self, chip: Chip) -> None:
        self._guard = NvmeGuard(chip.host, nvme_controller(chip.folder / "device"), "log page 02h")

    def __call__(self, descriptor: int, size: int, offset: int) -> bytes:
        answer = self._guard.send(lambda: pread_once(descriptor, size, offset))
        if isinstance(answer, Missing):
            raise NotCountedError(answer.reason, answer.remedy)
        return answer
