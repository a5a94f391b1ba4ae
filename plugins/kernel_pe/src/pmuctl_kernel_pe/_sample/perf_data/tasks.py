"""The names and the code of the tasks that run already, from procfs."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterator

from pmuctl import Host, Target, read_text, threads_of
from pmuctl_kernel_pe._sample.parse import SideBand
from pmuctl_kernel_pe._sample.perf_data import build_id
from pmuctl_kernel_pe._sample.perf_data.synthetic import Mapping, mapping_record, name_record
from pmuctl_kernel_pe._sample.threads import all_processes

_EXECUTABLE = re.compile(rb"^(\w+)-(\w+) (..x.) (\w+) (\w+):(\w+) (\d+) *(.*)$", re.MULTILINE)
#: The kernel's name for code without a file. For that, perf looks for a JIT's /tmp/perf-PID.map.
_ANONYMOUS = b"//anon"
_PATH_MAX = 4096


class Tasks:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._build_ids: dict[tuple[int, int, int], bytes] = {}
        #: The processes whose mappings could not be read, and why the last of them could not.
        self.unread: list[int] = []
        self.cause = ""

    def records(self, target: Target) -> Iterator[SideBand]:
        for pid in self._processes(target):
            threads = threads_of(self._host, Target(processes=[pid]))
            for tid in threads:
                if comm := read_text(f"{self._host.proc}/{pid}/task/{tid}/comm"):
                    yield name_record(pid, tid, comm.encode())
            # A command that is held has yet to map its program.
            if not target.start_on_exec:
                yield from (mapping_record(pid, each) for each in self._mappings(pid, threads))

    def _processes(self, target: Target) -> list[int]:
        if target.cpus:
            return all_processes(self._host)
        return sorted({*target.processes, *map(self._process_of, target.threads)})

    def _process_of(self, thread: int) -> int:
        status = read_text(f"{self._host.proc}/{thread}/status") or ""
        found = re.search(r"^Tgid:\s*(\d+)", status, re.MULTILINE)
        return int(found[1]) if found else thread

    def _mappings(self, pid: int, threads: list[int]) -> list[Mapping]:
        # A first thread that has ended shows none, though the others run on.
        for tid in threads:
            folder = os.fsencode(f"{self._host.proc}/{pid}/task/{tid}")
            try:
                with open(folder + b"/maps", "rb") as file:
                    text = file.read()
            except (FileNotFoundError, ProcessLookupError):
                continue
            except OSError as error:
                self.unread.append(pid)
                self.cause = error.strerror or ""
                break
            if text:
                return [self._mapping(folder, *fields) for fields in _EXECUTABLE.findall(text)]
        return []

    def _mapping(self, folder: bytes, *fields: bytes) -> Mapping:
        start, end, access, offset, major, minor, inode, path = fields
        path = path.replace(rb"\012", b"\n")[: _PATH_MAX - 1]
        file = int(major, 16), int(minor, 16), int(inode)
        if not path or path.startswith(b"[anon:"):
            path = _ANONYMOUS
        elif file[2] and not self._build_ids.get(file):
            # Through its own root, as it may be in a container.
            self._build_ids[file] = build_id.of_file(folder + b"/root" + path, file[2])
        return Mapping(
            int(start, 16),
            int(end, 16),
            int(offset, 16),
            path,
            self._build_ids.get(file, b""),
            file,
            mmap.PROT_EXEC | mmap.PROT_READ * (b"r" in access) | mmap.PROT_WRITE * (b"w" in access),
            mmap.MAP_SHARED if b"s" in access else mmap.MAP_PRIVATE,
        )
