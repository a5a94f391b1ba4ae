"""Processes and their descendants, as procfs shows them."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterable, Mapping

import attrs

from pmuctl._api.host import Host

_TICK_NS = 1_000_000_000 // os.sysconf("SC_CLK_TCK")
_PF_EXITING = 4
_SIGCHLD_BIT = 1 << (signal.SIGCHLD - 1)
#: What an ended or hidden process gives. After any other error, such as EMFILE, it may well be
#: alive, and would be counted a second time when it is found again.
_OUT_OF_REACH = (FileNotFoundError, ProcessLookupError, NotADirectoryError, PermissionError)


@attrs.frozen(kw_only=True)
class ProcessStat:
    """What proc_pid_stat(5) says of a process or thread. CPU times are in nanoseconds."""

    #: Its id.
    pid: int
    #: Its parent's id.
    parent: int
    #: Clock ticks from boot to its start. This tells it from a later process with the same id.
    started: int
    #: Its own time in user space.
    user_time: int
    #: Its own time in the kernel.
    system_time: int
    #: The user time of the children that it has waited for.
    children_user_time: int
    #: The system time of the children that it has waited for.
    children_system_time: int
    #: Whether it has begun to exit, or is a zombie.
    exiting: bool
    #: If so, its children vanish without adding their counts to its own.
    ignores_sigchld: bool

    @classmethod
    def read(cls, host: Host, pid: int, *, thread: bool = False) -> ProcessStat | None:
        """A whole process or, with `thread`, one thread. None if it is hidden, gone or being
        reaped. Raises OSError if that cannot be told, as when descriptors have run out.
        """
        fields = _stat_fields(f"{host.proc}/{pid}/task/{pid}" if thread else f"{host.proc}/{pid}")
        try:
            # The kernel marks a process dead before it adds its counts to the parent's.
            if fields[0] == b"X":
                return None
            return cls(
                pid=pid,
                parent=int(fields[1]),
                started=int(fields[19]),
                user_time=int(fields[11]) * _TICK_NS,
                system_time=int(fields[12]) * _TICK_NS,
                children_user_time=int(fields[13]) * _TICK_NS,
                children_system_time=int(fields[14]) * _TICK_NS,
                exiting=bool(int(fields[6]) & _PF_EXITING),
                ignores_sigchld=len(fields) > 30 and bool(int(fields[30]) & _SIGCHLD_BIT),
            )
        except (IndexError, ValueError):
            return None


class ProcessTree:
    """Follows the processes `roots` and, with `inherit`, their descendants.

    A member stays one until it is reaped, also when init adopts it. A later process with its id is
    not taken for it. A root that procfs does not show yet joins when it does. Without
    `older_children`, the children that the roots have now are left out with all their descendants,
    as they are from the kernel's perf events. Raises OSError as `ProcessStat.read` does.

    The kernel adds a process's CPU time and I/O to its parent's when the parent waits for it. So
    the tree's total is the sum over `members`, plus the last reading of each process that left
    without an heir. That sum can dip while a child is being reaped; it counts nothing twice.
    """

    def __init__(
        self, host: Host, roots: Iterable[int], *, inherit: bool = True, older_children: bool = True
    ) -> None:
        self._host = host
        wanted = set(roots)
        self._inherit = inherit and bool(wanted)
        self._has_child_lists = inherit and os.path.exists(f"{host.proc}/thread-self/children")
        self._members = _oldest_first(self._read_all(wanted))
        #: Each root as it was first seen.
        self._roots = {pid: self._members.get(pid) for pid in sorted(wanted)}
        self._excluded: tuple[ProcessStat, ...] = ()
        if self._inherit and not older_children:
            children_of = self._child_finder()
            older = {child for root in self._members for child in children_of(root)}
            self._excluded = tuple(self._read_all(older - wanted))
        self._skipped = {child.pid: child for child in self._excluded}

    @property
    def members(self) -> Mapping[int, ProcessStat]:
        """By id, parents first, as of the last `update`. Before the first, only the roots."""
        return self._members

    @property
    def roots(self) -> Mapping[int, ProcessStat]:
        """The members that are roots."""
        found = (self._members.get(pid) for pid in self._roots)
        return {process.pid: process for process in found if process and self._is_root(process)}

    @property
    def excluded(self) -> tuple[ProcessStat, ...]:
        """The children that were left out for being older, as they were then."""
        return self._excluded

    def update(self, visit: Callable[[int], object] | None = None) -> dict[ProcessStat, int | None]:
        """Reads the members anew. Returns the last reading of each descendant that has left, with
        its heir: the id of the member or root that now has its counts, or None.

        Read a process's other counters in `visit(pid)`, and use them if it is in `members`
        afterwards. Parents are visited first, so a child that is reaped meanwhile is counted late,
        not twice. After an exception the tree is as it was.
        """
        before, now = self._members, self._walk(visit)
        self._members = now
        self._roots = {pid: first or now.get(pid) for pid, first in self._roots.items()}
        left: dict[ProcessStat, int | None] = {}
        for process in before.values():
            if not _is_same(process, now.get(process.pid)) and not self._is_root(process):
                left[process] = _heir(before.get(process.parent), now, left)
        return left

    def _is_root(self, process: ProcessStat) -> bool:
        return _is_same(process, self._roots.get(process.pid))

    def _walk(self, visit: Callable[[int], object] | None) -> dict[int, ProcessStat]:
        children_of = self._child_finder()
        found: dict[int, ProcessStat] = {}
        unlisted = set(self._skipped)
        # Each id, with the process that it must still be. The queue grows as children are found.
        queue = [*self._members.items(), *self._roots.items()]
        for pid, known in queue:
            if pid in found:
                continue
            if visit:
                visit(pid)
            process = ProcessStat.read(self._host, pid)
            if process is None or (known and not _is_same(known, process)):
                continue
            found[pid] = process
            if self._inherit:
                children = children_of(pid)
                unlisted.difference_update(children)
                queue += [(child, None) for child in children if child not in self._skipped]
        # Once an older child is gone, a new child may get its id.
        for pid in unlisted:
            if not _is_same(self._skipped[pid], ProcessStat.read(self._host, pid)):
                del self._skipped[pid]
        return _oldest_first(found.values())

    def _read_all(self, pids: Iterable[int]) -> list[ProcessStat]:
        return [process for pid in pids if (process := ProcessStat.read(self._host, pid))]

    def _child_finder(self) -> Callable[[int], list[int]]:
        """A function that gives a process's children. It is good for one walk."""
        proc = self._host.proc
        if self._has_child_lists:
            return lambda pid: _listed_children(f"{proc}/{pid}/task")
        # Without CONFIG_PROC_CHILDREN, every process must be asked for its parent.
        by_parent: dict[bytes, list[int]] = {}
        for other in _ids_in(str(proc)) if self._inherit else ():
            for parent in _stat_fields(f"{proc}/{other}")[1:2]:
                by_parent.setdefault(parent, []).append(other)
        return lambda pid: by_parent.get(b"%d" % pid, [])


def _is_same(one: ProcessStat, other: ProcessStat | None) -> bool:
    """Whether two readings with one pid are of the same process."""
    return other is not None and other.started == one.started


def _oldest_first(processes: Iterable[ProcessStat]) -> dict[int, ProcessStat]:
    """Puts parents before children, also where one root descends from another."""
    return {each.pid: each for each in sorted(processes, key=lambda each: (each.started, each.pid))}


def _heir(
    parent: ProcessStat | None,
    members: Mapping[int, ProcessStat],
    left: Mapping[ProcessStat, int | None],
) -> int | None:
    """The pid that took over the counts of a child of `parent` (None if not a member)."""
    if parent is None:
        return None
    now = members.get(parent.pid)
    latest = now if now and _is_same(parent, now) else parent
    # If its handler changed meanwhile, it may have waited. Assume so, to avoid counting twice.
    if parent.ignores_sigchld and latest.ignores_sigchld:
        return None
    return left.get(parent, parent.pid)


def _listed_children(tasks: str) -> list[int]:
    """Each thread lists only the children that it started."""
    lists = (_contents(f"{tasks}/{thread}/children") for thread in _ids_in(tasks))
    return [int(child) for listed in lists for child in listed.split()]


def _stat_fields(folder: str) -> list[bytes]:
    """Those after the name, which may hold spaces and brackets."""
    return _contents(f"{folder}/stat").rpartition(b")")[2].split()


def _contents(path: str) -> bytes:
    """Not `read_text`: a list of children comes a page at a time."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = b""
            while page := os.read(descriptor, 4096):
                data += page
            return data
        finally:
            os.close(descriptor)
    except _OUT_OF_REACH:
        return b""


def _ids_in(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdecimal()]
    except _OUT_OF_REACH:
        return []
