"""The records of the file's data section.

The kernel's samples are not copied. perf takes a member's change from the last value that had the
same id, and its versions differ on whether threads that inherited a group share one. So the file
has one group for each CPU, which nothing inherits, and whose values are the running sums of our own
changes. Every version then arrives at the sums of our summary.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from pmuctl_kernel_pe._attr import INHERIT, Attr
from pmuctl_kernel_pe._generic import SOFTWARE, TRACEPOINT
from pmuctl_kernel_pe._sample.opening import SIDE_BAND
from pmuctl_kernel_pe._sample.parse import CALLCHAIN, Dropped, SideBand, Snapshot
from pmuctl_kernel_pe._sample.records import Values

_IP, _TID, _TIME, _READ, _ID, _CPU, _PERIOD = (1 << bit for bit in (0, 1, 2, 4, 6, 7, 8))
_SAMPLE_TYPE = _IP | _TID | _TIME | _READ | _ID | _CPU | _PERIOD
_GROUP_WITH_IDS = 8 | 4

_LOST, _EXIT, _THROTTLE, _UNTHROTTLE, _FORK, _SAMPLE, _LOST_SAMPLES = 2, 4, 5, 6, 7, 9, 13
_HEADER = struct.Struct("=IHH")
#: perf sorts what lies between two of these, and need not hold the rest.
_FINISHED_ROUND = _HEADER.pack(68, 0, _HEADER.size)
# The header, ip, pid, tid, time, id, CPU, period and number of values.
_SAMPLE_START = "=IHHQiiQQI4xQQ"
_TRAILER = struct.Struct("=iiQQI4x")  # pid, tid, time, id, CPU
_WORD_MASK = (1 << 64) - 1
#: Added to a tracepoint's id, it makes a software event that perf does not know.
_UNKNOWN_SOFTWARE = 1 << 32


class Member(NamedTuple):
    """An event of the file."""

    name: str
    attr: Attr
    #: One for each CPU.
    ids: list[int]


class _Sums:
    """One CPU's group."""

    def __init__(self, labels: Sequence[str], ids: Sequence[int]) -> None:
        self.leader, self.id = labels[0], ids[0]
        #: Each member's sum and id, and the place of each label's sum.
        self.words = [word for each in ids for word in (0, each)]
        self.places = list(zip(count(0, 2), labels))
        self.layout = struct.Struct(f"{_SAMPLE_START}{len(self.words)}Q")


class Stream:
    def __init__(self, call_chains: bool) -> None:
        self._sample_type = _SAMPLE_TYPE | CALLCHAIN * call_chains
        self._ids = count(1)
        self._sums: dict[int, _Sums] = {}
        #: Each group's members, the leader first.
        self.groups: list[list[Member]] = []
        self.samples = self.lost = 0
        self.first_ns = self.last_ns = 0

    def add_group(self, members: Sequence[tuple[str, str, Attr]], cpus: Sequence[int]) -> None:
        """Takes each member's label, its name in the file, and the attr that it was opened with."""
        group = [
            Member(name, self._in_file(attr, leads=not place), [next(self._ids) for _ in cpus])
            for place, (_, name, attr) in enumerate(members)
        ]
        self.groups.append(group)
        labels = [label for label, _, _ in members]
        for place, cpu in enumerate(cpus):
            self._sums[cpu] = _Sums(labels, [member.ids[place] for member in group])

    def _in_file(self, attr: Attr, leads: bool) -> Attr:
        if attr.type == TRACEPOINT:
            # perf would want its format and each hit's fields. We have only its count.
            attr = attr._replace(type=SOFTWARE, config=_UNKNOWN_SOFTWARE | attr.config)
        attr = attr._replace(sample_type=self._sample_type, read_format=_GROUP_WITH_IDS)
        return attr.having(SIDE_BAND * leads, without=INHERIT)

    def round(self, records: Iterable[object], changes: Iterator[Values]) -> bytes:
        """One drain's records, in order of time. `changes` has those of each `Snapshot`."""
        parts: list[bytes] = []
        for record in records:
            if type(record) is Snapshot:
                parts += self._sample(record, next(changes)), record.chain
            elif isinstance(record, SideBand):
                parts.append(self._side_band(record))
            elif isinstance(record, Dropped):
                self.lost += record.records
                body = struct.pack("=QQ", self._id_on(record.cpu), record.records)
                parts.append(self._side_band(SideBand(*record[:2], -1, -1, _LOST, 0, body)))
        return b"".join([*parts, _FINISHED_ROUND]) if parts else b""

    def total_lost(self) -> bytes:
        """The record from which `perf report` takes its "Total Lost Samples"."""
        body = struct.pack("=Q", self.lost)
        return self._side_band(SideBand(0, min(self._sums), -1, -1, _LOST_SAMPLES, 0, body))

    def _sample(self, snapshot: Snapshot, changes: Values) -> bytes:
        time_ns, cpu, pid, tid, ip, _, _, misc, chain = snapshot
        self.samples += 1
        self.first_ns, self.last_ns = self.first_ns or time_ns, time_ns
        sums = self._sums[cpu]
        words, layout = sums.words, sums.layout
        for place, label in sums.places:
            words[place] = (words[place] + (changes[label] or 0)) & _WORD_MASK
        period = (changes[sums.leader] or 0) & _WORD_MASK
        where = (ip, pid, tid, time_ns, sums.id, cpu)
        size = layout.size + len(chain)
        return layout.pack(_SAMPLE, misc, size, *where, period, len(sums.places), *words)

    def _side_band(self, record: SideBand) -> bytes:
        time_ns, cpu, pid, tid, kind, misc, body = record
        leader = self._id_on(cpu)
        # These repeat the trailer, whose ids are our own and whose time is our namespace's.
        if kind in (_THROTTLE, _UNTHROTTLE):
            body = struct.pack("=QQQ", time_ns, leader, leader)
        elif kind in (_FORK, _EXIT):
            body = body[:-8] + struct.pack("=Q", time_ns)
        header = _HEADER.pack(kind, misc, _HEADER.size + len(body) + _TRAILER.size)
        return header + body + _TRAILER.pack(pid, tid, time_ns, leader, cpu)

    def _id_on(self, cpu: int) -> int:
        """Tasks are tracked on the CPUs that have no group too."""
        return self._sums[cpu].id if cpu in self._sums else self.groups[0][0].ids[0]
