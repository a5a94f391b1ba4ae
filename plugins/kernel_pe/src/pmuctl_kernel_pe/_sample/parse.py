"""The kernel's records, from bytes. Nothing here has state or touches the system."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from pmuctl import NotCountedError

_IP, _TID, _TIME, _READ, _STREAM_ID = 1 << 0, 1 << 1, 1 << 2, 1 << 4, 1 << 9
#: The `sample_type` of events that give no samples. With `sample_id_all`, it ends their records.
TRAILER_TYPE = _TID | _TIME | _STREAM_ID
#: The leader's `sample_type`, and its `read_format`: the group, with its time on the PMU.
SAMPLE_TYPE = TRAILER_TYPE | _IP | _READ
READ_FORMAT = 2 | 8
#: What `-g` adds to the leader's `sample_type`.
CALLCHAIN = 1 << 5

_LOST, _COMM, _EXIT, _THROTTLE, _UNTHROTTLE, _FORK = 2, 3, 4, 5, 6, 7
_SAMPLE, _MMAP2, _LOST_SAMPLES = 9, 10, 13
_SIDE_BAND = (_MMAP2, _COMM, _FORK, _EXIT, _THROTTLE, _UNTHROTTLE)

_HEADER = struct.Struct("=IHH")  # type, misc, size
_TRAILER = struct.Struct("=8xQQ")  # time, stream
_SAMPLE_START = "=8xQiiQQQ8x"  # ip, pid, tid, time, stream, number of values
_BEFORE_VALUES = struct.calcsize(_SAMPLE_START)
_WHO_AND_WHEN = struct.Struct("=iiQ8x")  # of the trailer
_WORD = struct.Struct("=Q")
_TASK = struct.Struct("=i4xii")  # pid, tid, the parent's tid
_IDS = struct.Struct("=ii")
_LOST_COUNT = {_LOST: struct.Struct("=8xQ"), _LOST_SAMPLES: struct.Struct("=Q")}


class Snapshot(NamedTuple):
    """A sample as it came, with the counts since its stream began."""

    time_ns: int
    cpu: int
    pid: int
    tid: int
    ip: int
    #: The kernel's number for this copy of the leader. Unlike a thread id, it is never reused.
    stream: int
    counts: tuple[int, ...]
    #: The header's flags, which say whether `ip` is the kernel's.
    misc: int = 0
    #: The call chain as the kernel wrote it, with its length first. Empty if none was asked for.
    chain: bytes = b""


class Dropped(NamedTuple):
    time_ns: int
    cpu: int
    records: int


class Paused(NamedTuple):
    time_ns: int
    cpu: int


class Resumed(NamedTuple):
    time_ns: int
    stream: int


class Forked(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    parent: int


class Named(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    comm: str


class Exited(NamedTuple):
    time_ns: int
    pid: int
    tid: int


class SideBand(NamedTuple):
    """A record that only perf.data needs, between its header and its trailer."""

    time_ns: int
    cpu: int
    pid: int
    tid: int
    kind: int
    misc: int
    body: bytes


Parsed: TypeAlias = Snapshot | Dropped | Paused | Resumed | Forked | Named | Exited | SideBand


class MalformedRecord(NotCountedError):
    def __init__(self, kind: int | None, size: int) -> None:
        which = "" if kind is None else f"of type {kind} and "
        super().__init__(f"the kernel's buffer holds a malformed record {which}of {size} bytes")


def parse(data: bytes, cpu: int, *, chains: bool = False, side_band: bool = False) -> list[Parsed]:
    """The whole records in `data`, less those of no use. Raises only `MalformedRecord`.

    `chains` says that each sample ends in a call chain.
    """
    records: list[Parsed] = []
    at, end = 0, len(data)
    while at < end:
        if end - at < _HEADER.size:
            raise MalformedRecord(None, end - at)
        kind, misc, size = _HEADER.unpack_from(data, at)
        if not _HEADER.size <= size <= end - at or size % 8:
            raise MalformedRecord(kind, size)
        if kind == _SAMPLE:
            chain = _chain(data, at, size) if chains else b""
            fields = _sample_layout(size - len(chain)).unpack_from(data, at)
            ip, pid, tid, time_ns, stream, members = fields[:6]
            if members != len(fields) - 6:
                raise MalformedRecord(kind, size)
            whole = (time_ns, cpu, pid, tid, ip, stream, fields[6:], misc, chain)
            records.append(tuple.__new__(Snapshot, whole))  # twice as fast as Snapshot()
        else:
            rest = data[at + _HEADER.size : at + size]
            try:
                other = _parse_other(kind, rest, cpu)
                if side_band and kind in _SIDE_BAND:
                    pid, tid, time_ns = _WHO_AND_WHEN.unpack(rest[-_TRAILER.size :])
                    body = rest[: -_TRAILER.size]
                    records.append(SideBand(time_ns, cpu, pid, tid, kind, misc, body))
            except struct.error:
                raise MalformedRecord(kind, size) from None
            if other is not None:
                records.append(other)
        at += size
    return records


def _chain(data: bytes, at: int, size: int) -> bytes:
    """What follows the values of the sample at `at`."""
    if size > _BEFORE_VALUES:
        (members,) = _WORD.unpack_from(data, at + _BEFORE_VALUES - 16)
        chain = data[at + _BEFORE_VALUES + 8 * members : at + size]
        if chain and len(chain) == 8 + 8 * _WORD.unpack_from(chain)[0]:
            return chain
    raise MalformedRecord(_SAMPLE, size)


@lru_cache(maxsize=64)
def _sample_layout(size: int) -> struct.Struct:
    if size <= _BEFORE_VALUES:
        raise MalformedRecord(_SAMPLE, size)
    return struct.Struct(f"{_SAMPLE_START}{(size - _BEFORE_VALUES) // 8}Q")


def _parse_other(kind: int, data: bytes, cpu: int) -> Parsed | None:
    if kind not in (_LOST, _LOST_SAMPLES, _THROTTLE, _UNTHROTTLE, _FORK, _EXIT, _COMM):
        return None
    body = data[: -_TRAILER.size]
    time_ns, stream = _TRAILER.unpack(data[-_TRAILER.size :])
    if kind in _LOST_COUNT:
        return Dropped(time_ns, cpu, *_LOST_COUNT[kind].unpack_from(body))
    if kind == _THROTTLE:
        return Paused(time_ns, cpu)
    if kind == _UNTHROTTLE:
        return Resumed(time_ns, stream)
    if kind == _COMM:
        pid, tid = _IDS.unpack_from(body)
        comm = body[_IDS.size :].partition(b"\0")[0]
        return Named(time_ns, pid, tid, comm.decode(errors="replace"))
    pid, tid, parent = _TASK.unpack_from(body)
    return Forked(time_ns, pid, tid, parent) if kind == _FORK else Exited(time_ns, pid, tid)
