"""The feature section that says which core, die and socket each CPU is in."""

from __future__ import annotations

import struct

from pmuctl import Host
from pmuctl_kernel_pe._sample.perf_data.fields import counted, string

#: perf takes each string's size to be a multiple of this, when it works out what else is there.
_ALIGN = 64


def topology_section(host: Host, cpus: int) -> bytes:
    """For the CPUs that are numbered below `cpus`. One that is offline is in none."""
    places = {cpu: host.cpu_topology(cpu) for cpu in host.online_cpus()}
    each = [places.get(cpu, (-1, -1, -1)) for cpu in range(cpus)]

    def siblings(depth: int) -> bytes:
        groups: dict[tuple[int, ...], list[str]] = {}
        for cpu, place in places.items():
            groups.setdefault(place[:depth], []).append(str(cpu))
        return counted([string(",".join(group), _ALIGN) for group in groups.values()])

    cores = b"".join(struct.pack("=ii", core, socket) for socket, _, core in each)
    dies = b"".join(struct.pack("=i", die) for _, die, _ in each)
    return siblings(1) + siblings(3) + cores + siblings(2) + dies
