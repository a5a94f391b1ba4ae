"""The records that the kernel would have written, for what was there before sampling began.

Their time is 0, which has perf take them before all others.
"""

from __future__ import annotations

import mmap
import struct
from typing import NamedTuple

from pmuctl_kernel_pe._sample.parse import SideBand
from pmuctl_kernel_pe._sample.perf_data.fields import padded

_COMM, _MMAP2 = 3, 10
_MISC_KERNEL, _MISC_USER, _MISC_MMAP_BUILD_ID = 1, 2, 1 << 14
#: The process id of the kernel's mappings.
KERNEL = -1
#: In a record. procfs shows longer ones for the kernel's threads.
_LONGEST_COMM = 15

_IDS = struct.Struct("=ii")
_RANGE = struct.Struct("=QQQ")  # address, length, offset
_BY_INODE = struct.Struct("=IIQ8x")  # major, minor, inode
_BY_BUILD_ID = struct.Struct("=B3x20s")
_ACCESS = struct.Struct("=II")


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: bytes
    build_id: bytes = b""
    #: The device's major and minor numbers and the inode, which stand in for a build ID.
    file: tuple[int, int, int] = (0, 0, 0)
    protection: int = mmap.PROT_READ | mmap.PROT_EXEC
    flags: int = mmap.MAP_PRIVATE


def mapping_record(pid: int, mapping: Mapping) -> SideBand:
    misc, tid = (_MISC_KERNEL, 0) if pid == KERNEL else (_MISC_USER, pid)
    identity = _BY_INODE.pack(*mapping.file)
    if mapping.build_id:
        misc |= _MISC_MMAP_BUILD_ID
        identity = _BY_BUILD_ID.pack(len(mapping.build_id), mapping.build_id)
    parts = (
        _IDS.pack(pid, tid),
        _RANGE.pack(mapping.start, mapping.end - mapping.start, mapping.offset),
        identity,
        _ACCESS.pack(mapping.protection, mapping.flags),
        padded(mapping.path),
    )
    return SideBand(0, 0, pid, tid, _MMAP2, misc, b"".join(parts))


def name_record(pid: int, tid: int, comm: bytes) -> SideBand:
    return SideBand(0, 0, pid, tid, _COMM, 0, _IDS.pack(pid, tid) + padded(comm[:_LONGEST_COMM]))
