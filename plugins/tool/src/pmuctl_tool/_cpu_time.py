"""User and system time, in nanoseconds, for each kind of target."""

from __future__ import annotations

import os
import resource
import threading
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from pmuctl import Host, Missing, ProcessStat, Target, run_as_root
from pmuctl_tool._tree import Times, TreeTimes, add, usage_times

Clock = Callable[[], "Times | Missing"]

_TICK_NS = 1_000_000_000 // os.sysconf("SC_CLK_TCK")


def cpu_clock(host: Host, target: Target) -> Clock:
    """A function that gives the target's user and system time."""
    if target.cpus or not (target.processes or target.threads):
        return _Cpus(host.proc, target.cpus or host.online_cpus()).read
    attached = set(target.processes)
    try:
        clocks: list[Clock] = [_Thread(host, thread).read for thread in set(target.threads)]
        if target.command and target.command.pid in attached:
            attached.remove(target.command.pid)
            clocks.append(_Command(host, target).read)
        if attached:
            clocks.append(_Processes(host, attached, target.inherit).read)
    except OSError as error:
        missing = _unreadable(error)
        return lambda: missing
    return _Sum(clocks).read


class _Sum:
    """Adds tasks up. Time that is passing from a child to its parent must not look like a reset."""

    def __init__(self, clocks: Sequence[Clock]) -> None:
        self._clocks = clocks
        self._user = self._system = 0

    def read(self) -> Times | Missing:
        user = system = 0
        for clock in self._clocks:
            try:
                times = clock()
            except OSError as error:  # if raised, it would cost duration_time its value too
                return _unreadable(error)
            if isinstance(times, Missing):
                return times
            user += times[0]
            system += times[1]
        self._user, self._system = max(self._user, user), max(self._system, system)
        return self._user, self._system


def _unreadable(error: OSError) -> Missing:
    return Missing(f"the target's CPU time could not be read ({error.strerror})")


def _hidden(what: str, proc: Path) -> Missing:
    return Missing(
        f"{what} is not in {proc}", f"if procfs hides other users' tasks, {run_as_root()}"
    )


def _ended(what: str) -> Missing:
    return Missing(
        f"{what} ended, and took its CPU time since the last read with it",
        "count task-clock, or let pmuctl start the command",
    )


class _Command:
    def __init__(self, host: Host, target: Target) -> None:
        assert target.command
        self._command = target.command
        self._tree = TreeTimes(host, [self._command.pid], inherit=True, older_children=True)
        self._hidden = _hidden("the command", host.proc)
        self._waits_for_exec = target.start_on_exec
        # procfs counts from the fork, and `usage` from the exec.
        so_far = self._tree.of_root(self._command.pid) if target.start_on_exec else None
        self._before_exec = so_far or (0, 0)

    def read(self) -> Times | Missing:
        is_baseline, self._waits_for_exec = self._waits_for_exec, False
        was_running = self._command.usage is None
        self._tree.update()
        if was_running and (root := self._tree.of_root(self._command.pid)):
            user, system = add((root, self._tree.of_descendants()))
            return user - self._before_exec[0], system - self._before_exec[1]
        if self._command.usage is None:
            # Without procfs, the start and the end are still known.
            return (0, 0) if is_baseline else self._hidden
        return add((usage_times(self._command.usage), self._tree.of_descendants()))


class _Processes:
    def __init__(self, host: Host, pids: Collection[int], inherit: bool) -> None:
        # The kernel's counters leave out children from before the measurement too.
        self._tree = TreeTimes(host, pids, inherit=inherit, older_children=False)
        self._missing = {
            pid: _ended(f"process {pid}")
            if self._tree.of_root(pid)
            else _hidden(f"process {pid}", host.proc)
            for pid in pids
        }

    def read(self) -> Times | Missing:
        self._tree.update()
        parts = [self._tree.of_descendants()]
        for pid, missing in self._missing.items():
            if (root := self._tree.of_root(pid)) is None:
                return missing
            parts.append(root)
        return add(parts)


class _Thread:
    def __init__(self, host: Host, thread: int) -> None:
        self._host = host
        self._thread = thread
        first = ProcessStat.read(host, thread, thread=True)
        self._started = first.started if first else None
        what = f"thread {thread}"
        self._missing = _ended(what) if first else _hidden(what, host.proc)

    def read(self) -> Times | Missing:
        if threading.get_native_id() == self._thread:
            # getrusage alone lags by up to a scheduler tick; reading this clock updates it.
            time.thread_time_ns()
            return usage_times(resource.getrusage(resource.RUSAGE_THREAD))
        now = ProcessStat.read(self._host, self._thread, thread=True)
        if now is None or now.started != self._started:
            return self._missing
        return now.user_time, now.system_time


class _Cpus:
    def __init__(self, proc: Path, cpus: Sequence[int]) -> None:
        self._path = proc / "stat"
        self._names = {b"cpu%d" % cpu for cpu in cpus}
        # A CPU that goes offline loses its line, but not its times.
        self._user: dict[bytes, int] = {}
        self._system: dict[bytes, int] = {}
        self._missing = Missing(f"{self._path} does not have the times of every measured CPU")

    def read(self) -> Times | Missing:
        try:
            lines = self._path.read_bytes().partition(b"\nintr")[0].splitlines()
            for name, *fields in filter(None, map(bytes.split, lines)):
                if name in self._names:
                    user, nice, system, _, _, irq, softirq = map(int, fields[:7])
                    self._user[name], self._system[name] = user + nice, system + irq + softirq
        except (OSError, ValueError):
            return self._missing
        if not lines or len(self._user) < len(self._names):
            return self._missing
        return sum(self._user.values()) * _TICK_NS, sum(self._system.values()) * _TICK_NS
