"""What surrounds the data: the events before it, and the feature sections after it."""

from __future__ import annotations

import os
import re
import struct
import sys
import time
from collections.abc import Sequence

import pmuctl
from pmuctl import Host, PmuctlError, parse_cpu_list, read_text
from pmuctl_kernel_pe._pmus import Machine
from pmuctl_kernel_pe._sample.perf_data.fields import counted, string, u32, u64
from pmuctl_kernel_pe._sample.perf_data.stream import Member
from pmuctl_kernel_pe._sample.perf_data.topology import topology_section

#: "PERFILE2" as a number, so that its bytes give the file's byte order.
_MAGIC = int.from_bytes(b"PERFILE2", "little")
# The magic, its own size, an event's size, the events, the data, an unused section, the features.
_HEADER = struct.Struct("=3Q2Q2Q16xQ24x")
_SECTION = struct.Struct("=QQ")  # offset, size
#: PERF_ATTR_SIZE_VER5. perf refuses an attr that is larger than the one it was built with.
_LEAST_ATTR = 112

_HOSTNAME, _OSRELEASE, _VERSION, _ARCH, _NRCPUS, _CPUDESC = range(3, 9)
_TOTAL_MEM, _CMDLINE, _EVENT_DESC, _CPU_TOPOLOGY = range(10, 14)
_PMU_MAPPINGS, _GROUP_DESC, _SAMPLE_TIME, _CLOCKID, _CLOCK_DATA = 16, 17, 21, 23, 29


class Header:
    def __init__(self, machine: Machine, groups: Sequence[Sequence[Member]]) -> None:
        members = [member for group in groups for member in group]
        attrs = _attrs(members)
        self._event_size = len(attrs[0]) + _SECTION.size
        self._events_size = self._event_size * len(members)
        events, ids = b"", b""
        for attr, member in zip(attrs, members, strict=True):
            place = _HEADER.size + self._events_size + len(ids)
            events += attr + _SECTION.pack(place, 8 * len(member.ids))
            ids += u64(*member.ids)
        #: What follows `start`, up to the data.
        self.events = events + ids
        self.data_offset = _HEADER.size + len(self.events)
        self._features = _of_machine(machine) | _of_run()
        self._features[_EVENT_DESC] = u32(len(members), len(attrs[0])) + b"".join(
            attr + u32(len(member.ids)) + string(member.name) + u64(*member.ids)
            for attr, member in zip(attrs, members, strict=True)
        )
        if descriptions := _group_descriptions(groups):
            self._features[_GROUP_DESC] = counted(descriptions)

    def start(self, data_size: int) -> bytes:
        """The file's first bytes."""
        bits = sum(1 << feature for feature in {*self._features, _SAMPLE_TIME})
        events, data = (_HEADER.size, self._events_size), (self.data_offset, data_size)
        return _HEADER.pack(_MAGIC, _HEADER.size, self._event_size, *events, *data, bits)

    def features(self, data_size: int, first_ns: int, last_ns: int) -> bytes:
        """All that follows the data. Its length is always the same."""
        features = self._features | {_SAMPLE_TIME: u64(first_ns, last_ns)}
        sections = [features[feature] for feature in sorted(features)]
        place = self.data_offset + data_size + _SECTION.size * len(sections)
        table = []
        for section in sections:
            table.append(_SECTION.pack(place, len(section)))
            place += len(section)
        return b"".join(table + sections)


def _attrs(members: Sequence[Member]) -> list[bytes]:
    """Of one size, and without the new fields at the end that none of them uses."""
    packed = [member.attr.pack() for member in members]
    size = max(_LEAST_ATTR, *(len(attr.rstrip(b"\0")) for attr in packed))
    size += -size % 8
    return [attr[:4] + u32(size) + attr[8:size] for attr in packed]


def _group_descriptions(groups: Sequence[Sequence[Member]]) -> list[bytes]:
    descriptions, leader = [], 0
    for group in groups:
        if len(group) > 1:
            descriptions.append(string("{anon_group}") + u32(leader, len(group)))
        leader += len(group)
    return descriptions


def _of_machine(machine: Machine) -> dict[int, bytes]:
    host, system = machine.host, os.uname()
    online = host.online_cpus()
    cpus = max(*online, *_present_cpus(host), 0) + 1
    pmus = [source for source in machine.sources if not source.absent]
    features = {
        _HOSTNAME: string(system.nodename),
        _OSRELEASE: string(system.release),
        _ARCH: string(system.machine),
        # In this order, whatever the format's description says.
        _NRCPUS: u32(cpus, len(online)),
        _CPU_TOPOLOGY: topology_section(host, cpus),
        _PMU_MAPPINGS: counted([u32(pmu.type) + string(pmu.name) for pmu in pmus]),
    }
    if model := re.search(r"^model name\s*: (.+)", read_text(host.proc / "cpuinfo") or "", re.M):
        features[_CPUDESC] = string(model[1])
    if memory := re.search(r"MemTotal:\s*(\d+) kB", read_text(host.proc / "meminfo") or ""):
        features[_TOTAL_MEM] = u64(int(memory[1]))
    return features


def _present_cpus(host: Host) -> tuple[int, ...]:
    try:
        return parse_cpu_list(read_text(host.sys / "devices/system/cpu/present") or "")
    except ValueError:
        return ()


def _of_run() -> dict[int, bytes]:
    # Passing each word through an error masks the values of secret settings.
    words = ["pmuctl", *(PmuctlError(word).reason for word in sys.argv[1:])]
    clock = time.CLOCK_MONOTONIC
    return {
        _VERSION: string(f"pmuctl {pmuctl.__version__}"),
        _CMDLINE: counted([string(word) for word in words]),
        _CLOCKID: u64(round(time.clock_getres(clock) * 1e9)),
        # Its version, and one moment on both clocks, for `perf script -F tod`.
        _CLOCK_DATA: u32(1, clock) + u64(time.time_ns(), time.monotonic_ns()),
    }
