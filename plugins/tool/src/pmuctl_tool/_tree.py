"""The CPU time of a process and of the descendants that it starts.

A process's time passes to its parent when the parent waits for it. So the sum is each living
member's own and reaped time, plus what was last seen of those whose time passed to no member.
Parents are read before their children: a child reaped in between is then late, never counted twice.
"""

from __future__ import annotations

import os

from pmuctl_tool._tasks import Family, Task, own_process, read_task


class ProcessTree:
    def __init__(self, proc: str, pid: int, family: Family | None, *, launched: bool) -> None:
        """Without `family`, the process counts alone. One we `launched` has no older children."""
        self.pid = pid
        self._proc = proc
        self._family = family
        self._is_self = pid == os.getpid()
        self._members: dict[int, Task] = {}
        self._departed_user = self._departed_system = 0
        # Children from before the measurement, which the kernel's counters leave out too.
        self._elders: dict[int, int] = {}
        if family and not launched:
            found = ((child, read_task(f"{proc}/{child}")) for child in family.children(pid))
            self._elders = {child: task.started for child, task in found if task}
        #: The root as last read; None if it never was.
        self.root = self._read_root()
        # Whether the root's reaped time grows by members' time only.
        self._trusts_reaped = family is not None

    def _read_root(self) -> Task | None:
        return own_process() if self._is_self else read_task(f"{self._proc}/{self.pid}")

    def read(self) -> tuple[int, int] | None:
        """User and system time; None once the process is gone."""
        before, root = self.root, self._read_root()
        if before is None or root is None or root.started != before.started:
            return None
        if self._trusts_reaped and root[2:4] != before[2:4] and not self._elders_live():
            # An elder's whole life is now in the figure. Go by the members as last seen instead.
            self._trusts_reaped = False
        if not self._trusts_reaped:
            root = root._replace(
                reaped_user=before.reaped_user,
                reaped_system=before.reaped_system,
                discards_children=True,
            )
        self.root = root
        user, system = self.descendants(root)
        return user + root.user + root.reaped_user, system + root.system + root.reaped_system

    def _elders_live(self) -> bool:
        for pid, started in self._elders.items():
            task = read_task(f"{self._proc}/{pid}")
            if task is None or task.dead or task.started != started:
                return False
        return True

    def descendants(self, root: Task | None) -> tuple[int, int]:
        """The time that is not in the root's own figures. `root` is None once it has ended."""
        if self._family is None:
            return 0, 0
        before, members = self._members, {}
        # Known members stay members when their parent's end hands them to init.
        waiting = [*before]
        if root:
            waiting += (pid for pid in self._family.children(self.pid) if pid not in self._elders)
        known = len(before)
        for place, pid in enumerate(waiting):
            task = None if pid in members else read_task(f"{self._proc}/{pid}")
            if task and not task.dead and (place >= known or task.started == before[pid].started):
                members[pid] = task
                waiting += self._family.children(pid)
        for pid, task in before.items():
            if pid not in members or members[pid].started != task.started:
                parent = self.root if task.parent == self.pid else before.get(task.parent)
                if parent is None or parent.discards_children:
                    self._departed_user += task.user + task.reaped_user
                    self._departed_system += task.system + task.reaped_system
        self._members = members
        return (
            self._departed_user + sum(t.user + t.reaped_user for t in members.values()),
            self._departed_system + sum(t.system + t.reaped_system for t in members.values()),
        )
