"""Admin commands through Linux's passthrough ioctl (linux/nvme_ioctl.h). They only read."""

from __future__ import annotations

import array
import functools
import os
import struct
import sys
from typing import Any, NamedTuple

GET_LOG_PAGE = 0x02
IDENTIFY = 0x06
GET_FEATURES = 0x0A
_READING_OPCODES = frozenset((GET_LOG_PAGE, IDENTIFY, GET_FEATURES))

ALL_NAMESPACES = 0xFFFFFFFF

_NVME_IOCTL_ADMIN_CMD = 0xC0484E41
# struct nvme_passthru_cmd, with the fields that stay 0 as padding. timeout_ms is one of them: the
# driver resets a controller whose command expires, so deadlines are left to the core's threads.
_PASSTHRU = struct.Struct("=B3xI16xQ4xIII8xI12x")
_RESULT = slice(68, 72)
_LONGEST_TRANSFER = 4096
_ZEROS = bytes(_LONGEST_TRANSFER)


class Command(NamedTuple):
    opcode: int
    length: int
    nsid: int = 0
    cdw10: int = 0
    cdw11: int = 0
    cdw14: int = 0

    @property
    def uuid_index(self) -> int:
        return self.cdw14 & 0x7F

    def __str__(self) -> str:
        what = {GET_LOG_PAGE: "log page", IDENTIFY: "Identify"}.get(self.opcode, "feature")
        return f"{what} {self.cdw10 & 0xFF:02X}h"


def get_log_page(
    lid: int,
    length: int,
    *,
    nsid: int = 0,
    rae: int = 0,
    lsi: int = 0,
    csi: int = 0,
    uuid_index: int = 0,
) -> Command:
    """`rae` retains a pending event; `lsi` is log-specific; `csi` names the command set."""
    last_dword = length // 4 - 1
    cdw10 = lid | rae << 15 | last_dword << 16
    return Command(GET_LOG_PAGE, length, nsid, cdw10, lsi << 16, csi << 24 | uuid_index)


def identify(cns: int, nsid: int = 0) -> Command:
    return Command(IDENTIFY, 4096, nsid, cns)


def get_feature(fid: int, cdw11: int) -> Command:
    return Command(GET_FEATURES, 0, 0, fid, cdw11)


def number(data: bytes, offset: int, size: int) -> int:
    """A field of an NVMe structure: all are unsigned and little-endian."""
    return int.from_bytes(data[offset : offset + size], "little")


def ioctl(descriptor: int, passthru: bytearray) -> int:
    """The one call that reaches a drive; tests replace it. Returns the NVMe status."""
    import ctypes

    # Not fcntl.ioctl: from Python 3.14 it retries on EINTR, which is how a timeout ends.
    argument = (ctypes.c_char * len(passthru)).from_buffer(passthru)
    status = _libc().ioctl(descriptor, ctypes.c_ulong(_NVME_IOCTL_ADMIN_CMD), argument)
    if status < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return int(status)


@functools.cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


class StatusError(Exception):
    """The drive, or the path to it, failed a command."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.code = status & 0x7FF
        self.do_not_retry = bool(status & 0x4000)


class Channel:
    """An open controller node, and the memory that the drive writes to."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        # Some drives write 4 KiB whatever was asked for, straight into our memory, so they get a
        # whole aligned page (libnvme issue 684).
        page_size = os.sysconf("SC_PAGE_SIZE")
        memory = array.array("B", bytes(2 * page_size))
        address = memory.buffer_info()[0]
        start = -address % page_size
        self._address = address + start
        self._buffer = memoryview(memory)[start : start + _LONGEST_TRANSFER]

    def send(self, command: Command) -> bytes:
        """The command's data or, if it has none, its result dword. Raises StatusError, OSError."""
        opcode, length, nsid, cdw10, cdw11, cdw14 = command
        if opcode not in _READING_OPCODES or length > _LONGEST_TRANSFER:
            raise ValueError(f"refusing to send {command!r}: not a read of at most 4 KiB")
        # A drive that succeeds without writing must not leave the last answer in place.
        self._buffer[:] = _ZEROS
        address = self._address if length else 0
        passthru = bytearray(_PASSTHRU.pack(opcode, nsid, address, length, cdw10, cdw11, cdw14))
        if status := ioctl(self._descriptor, passthru):
            raise StatusError(status)
        if length:
            return self._buffer[:length].tobytes()
        return int.from_bytes(passthru[_RESULT], sys.byteorder).to_bytes(4, "little")
