"""What the kernel says of one process or thread. The fields are those of proc_pid_stat(5)."""

from __future__ import annotations

import os
import resource
import signal
import time
from typing import NamedTuple

TICK = 1_000_000_000 // os.sysconf("SC_CLK_TCK")
_SIGCHLD_BIT = 1 << (signal.SIGCHLD - 1)


class Task(NamedTuple):
    """Times are in nanoseconds."""

    user: int
    system: int
    #: The times of the children that it has waited for.
    reaped_user: int
    reaped_system: int
    parent: int
    #: Tells it from a later task with the same number.
    started: int
    #: Its parent is reaping it just now.
    dead: bool
    #: With SIGCHLD ignored, its children vanish without adding to its times.
    discards_children: bool


def read_whole(path: str) -> bytes:
    """A procfs file, which may come a page at a time; nothing if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def read_task(folder: str) -> Task | None:
    # The name before the fields may hold spaces and brackets.
    fields = read_whole(f"{folder}/stat").rpartition(b")")[2].split()
    try:
        user, system, reaped_user, reaped_system = (int(field) * TICK for field in fields[11:15])
        return Task(
            user,
            system,
            reaped_user,
            reaped_system,
            parent=int(fields[1]),
            started=int(fields[19]),
            dead=fields[0] == b"X",
            discards_children=bool(int(fields[30]) & _SIGCHLD_BIT),
        )
    except (IndexError, ValueError):
        return None


def usage_times(usage: resource.struct_rusage) -> tuple[int, int]:
    return round(usage.ru_utime * 1e6) * 1000, round(usage.ru_stime * 1e6) * 1000


def own_process() -> Task:
    """The calling process, to the microsecond."""
    own = usage_times(resource.getrusage(resource.RUSAGE_SELF))
    reaped = usage_times(resource.getrusage(resource.RUSAGE_CHILDREN))
    return Task(*own, *reaped, parent=0, started=0, dead=False, discards_children=False)


def own_thread() -> tuple[int, int]:
    """The calling thread, to the microsecond."""
    # getrusage alone lags by up to a scheduler tick; this clock brings the account up to date.
    time.thread_time_ns()
    return usage_times(resource.getrusage(resource.RUSAGE_THREAD))


class Family:
    """Finds a process's children."""

    def __init__(self, proc: str) -> None:
        self._proc = proc
        self._has_lists = os.path.exists(f"{proc}/thread-self/children")
        self._by_parent: dict[int, list[int]] | None = None

    def refresh(self) -> None:
        self._by_parent = None

    def children(self, pid: int) -> list[int]:
        if self._has_lists:
            tasks = f"{self._proc}/{pid}/task"
            lists = (read_whole(f"{tasks}/{thread}/children") for thread in _numbered(tasks))
            return [int(child) for listed in lists for child in listed.split()]
        # A kernel without CONFIG_PROC_CHILDREN: ask every process for its parent, once a read.
        if self._by_parent is None:
            self._by_parent = {}
            for other in _numbered(self._proc):
                if task := read_task(f"{self._proc}/{other}"):
                    self._by_parent.setdefault(task.parent, []).append(other)
        return self._by_parent.get(pid, [])


def _numbered(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdecimal()]
    except OSError:
        return []
