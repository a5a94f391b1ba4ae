"""The CPU time of some processes and of the descendants that they start."""

from __future__ import annotations

import os
import resource
from collections.abc import Collection, Iterable

from pmuctl import Host, ProcessStat, ProcessTree

#: User and system time, in nanoseconds.
Times = tuple[int, int]


def add(parts: Iterable[Times]) -> Times:
    user = system = 0
    for part in parts:
        user, system = user + part[0], system + part[1]
    return user, system


def usage_times(usage: resource.struct_rusage) -> Times:
    return round(usage.ru_utime * 1e6) * 1000, round(usage.ru_stime * 1e6) * 1000


def has_fallen(before: ProcessStat | None, now: ProcessStat) -> bool:
    """Whether a task's own time went down. One that is being reaped can show none."""
    if before is None or now.exiting or before.started != now.started:
        return False
    return now.user_time < before.user_time or now.system_time < before.system_time


def _own_and_reaped(process: ProcessStat) -> tuple[Times, Times]:
    own = process.user_time, process.system_time
    return own, (process.children_user_time, process.children_system_time)


class TreeTimes:
    """Takes the arguments of `ProcessTree`, and raises OSError as that does."""

    def __init__(
        self, host: Host, roots: Collection[int], *, inherit: bool, older_children: bool
    ) -> None:
        self._host = host
        self._caller = os.getpid() if os.getpid() in roots else None
        followed = [pid for pid in roots if inherit or pid != self._caller]
        self._tree = ProcessTree(host, followed, inherit=inherit, older_children=older_children)
        #: Of each root that is there: its own time, and that of the children it has reaped.
        self._roots = self._read_roots(self._read_caller())
        #: Each root's reaped time, as of when it last included only the time of members.
        self._reaped = {pid: reaped for pid, (_, reaped) in self._roots.items()}
        #: The roots whose reaped time now also includes that of other processes.
        self._frozen = set() if inherit else set(roots)
        self._departed: Times = (0, 0)

    def _read_caller(self) -> dict[int, tuple[Times, Times]]:
        """To the microsecond, where procfs has only ticks."""
        if self._caller is None:
            return {}
        own = usage_times(resource.getrusage(resource.RUSAGE_SELF))
        return {self._caller: (own, usage_times(resource.getrusage(resource.RUSAGE_CHILDREN)))}

    def _read_roots(self, caller: dict[int, tuple[Times, Times]]) -> dict[int, tuple[Times, Times]]:
        return {pid: _own_and_reaped(root) for pid, root in self._tree.roots.items()} | caller

    def update(self) -> bool:
        """Says whether a member's time went down, which makes the change of any sum false."""
        caller = self._read_caller()  # before its children, like any parent
        before = self._tree.members
        left = self._tree.update()
        self._roots = self._read_roots(caller)
        for pid, (_, reaped) in self._roots.items():
            if reaped == self._reaped.setdefault(pid, reaped) or pid in self._frozen:
                continue
            # Reaping an older child adds the time of its whole life. From then on, go by the last
            # readings of the members instead.
            if self._lost_older_child(pid):
                self._frozen.add(pid)
            else:
                self._reaped[pid] = reaped
        for process, heir in left.items():
            if heir is None or heir in self._frozen:
                self._departed = add((self._departed, *_own_and_reaped(process)))
        return any(has_fallen(before.get(pid), now) for pid, now in self._tree.members.items())

    def _lost_older_child(self, root: int) -> bool:
        for child in self._tree.excluded:
            if child.parent == root:
                try:
                    now = ProcessStat.read(self._host, child.pid)
                except OSError:
                    return True  # the members' readings never overcount
                if now is None or now.started != child.started:
                    return True
        return False

    def of_root(self, pid: int) -> Times | None:
        """With the children that it has reaped. None if it is gone or hidden."""
        return add((self._roots[pid][0], self._reaped[pid])) if pid in self._roots else None

    def of_descendants(self) -> Times:
        """The time that is in no root's figures."""
        members = (each for pid, each in self._tree.members.items() if pid not in self._roots)
        return add((self._departed, *(part for each in members for part in _own_and_reaped(each))))
