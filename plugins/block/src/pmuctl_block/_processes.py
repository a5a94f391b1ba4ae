"""The bytes that the measured tasks read and wrote, as proc_pid_io(5) has them.

A process's bytes pass to its parent when the parent waits for it. So the sum is that of the living
members, plus what was last seen of those whose bytes passed to no member. Parents are read before
their children: a child reaped in between is then late, never counted twice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from pmuctl import Missing, Target, run_as_root
from pmuctl_block._procfs import Family, Process, read_bytes, read_process

_USAGE_BLOCK = 512
_NO_TASKS = Missing(
    "the I/O of processes is not counted on CPUs",
    "leave out -a and -C, or count disk_read_bytes and disk_write_bytes",
    unsupported=True,
)
_NEEDS_CHILDREN = Missing(
    "the kernel adds the I/O of children to their parent's",
    "measure the children too, or name threads with -t",
    unsupported=True,
)
_ENDED = Missing(
    "the target ended, and took its I/O since the last read with it",
    "let pmuctl start the command",
)


def open_processes(
    proc: str, target: Target, configs: Sequence[int]
) -> Callable[[], list[int | Missing] | Missing] | Missing:
    """`configs` are 0 for bytes read and 1 for bytes written."""
    if target.cpus or not (target.processes or target.threads):
        return _NO_TASKS
    if target.processes and not target.inherit:
        return _NEEDS_CHILDREN
    tasks = _Tasks(proc, target)
    if isinstance(first := tasks.read(), Missing):
        return first

    def read() -> list[int | Missing] | Missing:
        totals = tasks.read()
        return totals if isinstance(totals, Missing) else [totals[config] for config in configs]

    return read


def _sum(pairs: Iterable[tuple[int, int]]) -> tuple[int, int]:
    read = written = 0
    for pair in pairs:
        read, written = read + pair[0], written + pair[1]
    return read, written


class _Tasks:
    def __init__(self, proc: str, target: Target) -> None:
        self._proc = proc
        self._command = target.command
        self._threads = set(target.threads)
        self._roots = set(target.processes)
        self._family = Family(proc)
        self._members: dict[int, Process] = {}
        self._departed = self._highest = (0, 0)
        self._started: dict[int, int] = {}

    def read(self) -> tuple[int, int] | Missing:
        parts = []
        for thread in self._threads:
            folder = f"{self._proc}/{thread}/task/{thread}"
            if (own := read_bytes(folder)) is None:
                return _refused() if read_process(folder) else _ENDED
            parts.append(own)
        members = self._walk()
        reaped = None
        if self._command and self._command.pid in self._roots and (usage := self._command.usage):
            reaped = self._command.pid
            parts.append((usage.ru_inblock * _USAGE_BLOCK, usage.ru_oublock * _USAGE_BLOCK))
        for pid in self._roots - {reaped}:
            root = members.get(pid)
            if root is None or self._started.setdefault(pid, root.started) != root.started:
                return _ENDED
            if root.moved is None and not root.exited:
                return _refused()
            if root.moved is None and not (self._command and pid == self._command.pid):
                return _ENDED
        self._replace_members(members, reaped)
        parts += [self._departed, *(member.moved or (0, 0) for member in self._members.values())]
        # Bytes that are passing from a child to its parent must not look like a reset.
        read, written = _sum(parts)
        self._highest = max(self._highest[0], read), max(self._highest[1], written)
        return self._highest

    def _walk(self) -> dict[int, Process]:
        self._family.refresh()
        members: dict[int, Process] = {}
        # Known members stay members when their parent's end hands them to init.
        waiting = [(pid, known.started) for pid, known in self._members.items()]
        waiting += [(pid, -1) for pid in sorted(self._roots)]
        for pid, started in waiting:
            found = None if pid in members else read_process(f"{self._proc}/{pid}")
            if found and started in (-1, found.started):
                members[pid] = found
                waiting += [(child, -1) for child in self._family.children(pid)]
        # The next walk keeps this order. A target may name a child before its parent.
        return dict(sorted(members.items(), key=lambda item: item[1].started))

    def _replace_members(self, members: dict[int, Process], reaped: int | None) -> None:
        for pid, before in self._members.items():
            now = members.get(pid)
            if now and now.started == before.started:
                if now.moved is None:  # it exited or became another user
                    members[pid] = now._replace(moved=before.moved)
            elif before.moved and pid != reaped:
                parent = self._members.get(before.parent)
                if parent is None or parent.discards_children:
                    self._departed = _sum((self._departed, before.moved))
        self._members = members


def _refused() -> Missing:
    return Missing("the I/O of another user's process is private", run_as_root())
