"""The feature section that says which core, die and socket each CPU is in."""

from __future__ import annotations

import struct

from pmuctl import Host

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
        texts = (",".join(group).encode() for group in groups.values())
        padded = [text + bytes(_ALIGN - len(text) % _ALIGN) for text in texts]
        return _number(len(padded)) + b"".join(_number(len(text)) + text for text in padded)

    cores = b"".join(_number(core) + _number(socket) for socket, _, core in each)
    dies = b"".join(_number(die) for _, die, _ in each)
    return siblings(1) + siblings(3) + cores + siblings(2) + dies


def _number(number: int) -> bytes:
    return struct.pack("=i", number)
