"""User and system time, in nanoseconds, for each kind of target."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

from pmuctl import Host, Missing, Target, run_as_root
from pmuctl_tool._tasks import TICK, Family, own_thread, read_task, read_whole, usage_times
from pmuctl_tool._tree import ProcessTree

Clock = Callable[[], "tuple[int, int] | Missing"]


def cpu_clock(host: Host, target: Target) -> Clock:
    """A function that gives the target's user and system time."""
    proc = str(host.proc)
    if target.cpus or not (target.processes or target.threads):
        return _Cpus(proc, target.cpus or host.online_cpus()).read
    family = Family(proc)
    clocks: list[Clock] = [_Thread(proc, thread).read for thread in set(target.threads)]
    for pid in set(target.processes):
        if target.command and pid == target.command.pid:
            clocks.append(_Command(proc, target, family).read)
        else:
            clocks.append(_Process(proc, pid, family if target.inherit else None).read)
    return _Sum(clocks, family).read


class _Sum:
    """Adds tasks up. Time that is passing from a child to its parent must not look like a reset."""

    def __init__(self, clocks: Sequence[Clock], family: Family) -> None:
        self._clocks = clocks
        self._family = family
        self._user = self._system = 0

    def read(self) -> tuple[int, int] | Missing:
        self._family.refresh()
        user = system = 0
        for clock in self._clocks:
            times = clock()
            if isinstance(times, Missing):
                return times
            user += times[0]
            system += times[1]
        self._user, self._system = max(self._user, user), max(self._system, system)
        return self._user, self._system


def _hidden(what: str, proc: str) -> Missing:
    return Missing(
        f"{what} is not in {proc}", f"if procfs hides other users' tasks, {run_as_root()}"
    )


def _ended(what: str) -> Missing:
    return Missing(
        f"{what} ended, and took its CPU time since the last read with it",
        "count task-clock, or let pmuctl start the command",
    )


class _Command:
    def __init__(self, proc: str, target: Target, family: Family) -> None:
        assert target.command
        self._command = target.command
        self._tree = ProcessTree(proc, self._command.pid, family, launched=True)
        self._hidden = _hidden("the command", proc)
        self._waits_for_exec = target.start_on_exec
        # procfs counts from the fork, and `usage` from the exec.
        root = self._tree.root
        self._before_exec = (root.user, root.system) if root and target.start_on_exec else (0, 0)

    def read(self) -> tuple[int, int] | Missing:
        is_baseline, self._waits_for_exec = self._waits_for_exec, False
        if self._command.usage is None and (times := self._tree.read()):
            return times[0] - self._before_exec[0], times[1] - self._before_exec[1]
        if self._command.usage is None:
            # Without procfs, the start and the end are still known.
            return (0, 0) if is_baseline else self._hidden
        user, system = usage_times(self._command.usage)
        left_user, left_system = self._tree.descendants(None)
        return user + left_user, system + left_system


class _Process:
    def __init__(self, proc: str, pid: int, family: Family | None) -> None:
        self._tree = ProcessTree(proc, pid, family, launched=False)
        what = f"process {pid}"
        self._missing = _ended(what) if self._tree.root else _hidden(what, proc)

    def read(self) -> tuple[int, int] | Missing:
        return self._tree.read() or self._missing


class _Thread:
    def __init__(self, proc: str, thread: int) -> None:
        self._thread = thread
        # The folder of a thread's number alone has the times of its whole process.
        self._folder = f"{proc}/{thread}/task/{thread}"
        first = read_task(self._folder)
        self._started = first.started if first else None
        what = f"thread {thread}"
        self._missing = _ended(what) if first else _hidden(what, proc)

    def read(self) -> tuple[int, int] | Missing:
        if threading.get_native_id() == self._thread:
            return own_thread()
        task = read_task(self._folder)
        return (task.user, task.system) if task and task.started == self._started else self._missing


class _Cpus:
    def __init__(self, proc: str, cpus: Sequence[int]) -> None:
        self._path = f"{proc}/stat"
        self._names = {b"cpu%d" % cpu for cpu in cpus}
        # A CPU that goes offline loses its line, but not its times.
        self._user: dict[bytes, int] = {}
        self._system: dict[bytes, int] = {}
        self._missing = Missing(f"{self._path} does not have the times of every measured CPU")

    def read(self) -> tuple[int, int] | Missing:
        lines = read_whole(self._path).partition(b"\nintr")[0].splitlines()
        try:
            for name, *fields in filter(None, map(bytes.split, lines)):
                if name in self._names:
                    user, nice, system, _, _, irq, softirq = map(int, fields[:7])
                    self._user[name], self._system[name] = user + nice, system + irq + softirq
        except ValueError:
            return self._missing
        if not lines or len(self._user) < len(self._names):
            return self._missing
        return sum(self._user.values()) * TICK, sum(self._system.values()) * TICK
