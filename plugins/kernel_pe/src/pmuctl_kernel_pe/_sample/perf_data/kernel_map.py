"""Where the kernel's code and its modules' lie, which differs at each boot."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from pmuctl import Host
from pmuctl_kernel_pe._sample.parse import SideBand
from pmuctl_kernel_pe._sample.perf_data import build_id
from pmuctl_kernel_pe._sample.perf_data.synthetic import KERNEL, Mapping, mapping_record

_STARTS, _END = (b"_text", b"_stext"), b"_etext"
_MODULE = re.compile(rb"^(\S+) (\d+) .* 0x([0-9a-f]+)\b", re.MULTILINE)
_MODULE_FILE = re.compile(rb"^((?:[^:\n]*/)?([^/:\n]+)\.ko[.\w]*):", re.MULTILINE)


def kernel_records(host: Host) -> list[SideBand]:
    """There are none if the addresses are hidden from us."""
    bounds = _bounds(host)
    symbol = next((name for name in _STARTS if name in bounds), None)
    if symbol is None or _END not in bounds:
        return []
    # The path names a symbol and the offset is its address, by which perf relocates a vmlinux.
    start, path = bounds[symbol], b"[kernel.kallsyms]" + symbol
    mappings = [Mapping(start, bounds[_END], start, path, _build_id(host, "kernel/notes"))]
    files = _module_files()
    for name, size, address in _MODULE.findall(_content(f"{host.proc}/modules")):
        if start := int(address, 16):
            found = _build_id(host, f"module/{name.decode()}/notes/.note.gnu.build-id")
            path = files.get(name, b"[%s]" % name)
            mappings.append(Mapping(start, start + int(size), 0, path, found))
    mappings.sort()
    # A module's size includes its data, which since 6.4 lies elsewhere.
    limits = [each.start for each in mappings[1:]] + [1 << 64]
    return [
        mapping_record(KERNEL, mapping._replace(end=min(mapping.end, limit)))
        for mapping, limit in zip(mappings, limits, strict=True)
    ]


def _bounds(host: Host) -> dict[bytes, int]:
    found: dict[bytes, int] = {}
    endings = tuple(b" %s\n" % name for name in (*_STARTS, _END))
    with suppress(OSError, ValueError), open(f"{host.proc}/kallsyms", "rb") as lines:
        for line in lines:
            if line.endswith(endings):
                address, _, name = line.split()
                if not int(address, 16):
                    break
                found[name] = int(address, 16)
                if name == _END:
                    break
    return found


def _module_files() -> dict[bytes, bytes]:
    """By the name that a module has once it is loaded. perf takes its symbols from that file."""
    folder = f"/lib/modules/{os.uname().release}"
    return {
        name.replace(b"-", b"_"): os.path.join(os.fsencode(folder), path)
        for path, name in _MODULE_FILE.findall(_content(f"{folder}/modules.dep"))
    }


def _build_id(host: Host, notes: str) -> bytes:
    return build_id.in_notes(_content(f"{host.sys}/{notes}"))


def _content(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
