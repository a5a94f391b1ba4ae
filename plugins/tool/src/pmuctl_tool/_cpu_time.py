"""The user and system time of tasks, in nanoseconds."""

from __future__ import annotations

import os
import resource
import threading
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from pmuctl import Host, Missing, ProcessStat, Reset, Target, read_text, run_as_root
from pmuctl_tool._tree import Times, TreeTimes, add, has_fallen, usage_times

Clock = Callable[[], "tuple[int | Reset, int | Reset] | Missing"]

#: The first reading may lag by so much for each CPU.
_LAG_NS = 500_000_000
#: Once we have used so much CPU time, a procfs that keeps times shows some.
_SURELY_SHOWN_NS = 40_000_000
_FELL = Missing("the CPU time of one of the tasks went down")


def task_clock(host: Host, target: Target) -> Clock:
    """A function that gives the target's user and system time."""
    attached = set(target.processes)
    try:
        parts: list[_Part] = [_Thread(host, thread) for thread in set(target.threads)]
        if target.command and target.command.pid in attached:
            attached.remove(target.command.pid)
            parts.append(_Command(host, target))
        if attached:
            parts.append(_Processes(host, attached, target.inherit))
    except OSError as error:
        missing = _unreadable(error)
        return lambda: missing
    return _Sum(host, parts).read


class _Part:
    #: Set when a task's own time has gone down.
    fell = False
    #: Time that is passing from a child to its parent makes a dip, which is no reset.
    highest: Times = (0, 0)

    def read(self) -> Times | Missing:
        raise NotImplementedError


class _Sum:
    """Adds tasks up, and withholds what the machine's CPUs cannot have given."""

    def __init__(self, host: Host, parts: Sequence[_Part]) -> None:
        self._host = host
        self._parts = parts
        self._cpus = 0
        self._has_times = False
        #: A time, and the sum then. The limit runs from there, as children's time comes in lumps.
        self._start: tuple[int, int] | None = None

    def read(self) -> tuple[int | Reset, int | Reset] | Missing:
        user = system = 0
        for part in self._parts:
            try:
                times = part.read()
            except OSError as error:  # if raised, it would cost duration_time its value too
                return _unreadable(error)
            if isinstance(times, Missing):
                return times
            if not part.fell:
                times = max(part.highest[0], times[0]), max(part.highest[1], times[1])
            part.highest = times
            user += times[0]
            system += times[1]
        now = self._host.clock()
        if self._start is None:
            self._start = now, user + system
        elif not (user + system or self._has_times):
            if _keeps_no_times(self._host):
                return Missing(f"{self._host.proc} keeps no CPU times, as in some sandboxes")
            self._has_times = time.process_time_ns() > _SURELY_SHOWN_NS
        why = self._why_false(now - self._start[0], user + system - self._start[1])
        if why is None:
            return user, system
        self._start = now, user + system
        return Reset(user, why), Reset(system, why)

    def _why_false(self, passed: int, used: int) -> Missing | None:
        why = None
        for part in self._parts:
            if part.fell:
                part.fell, why = False, _FELL
        if why or used <= (passed + _LAG_NS) * (self._cpus or 1):
            return why
        self._cpus = max(len(self._host.online_cpus()), os.cpu_count() or 1)
        if used <= (passed + _LAG_NS) * self._cpus:
            return None
        return Missing(f"it rose by more than the {self._cpus} s a second that the CPUs can give")


def _keeps_no_times(host: Host) -> bool:
    own = (read_text(f"{host.proc}/self/stat") or "").rpartition(")")[2].split()
    return own[11:13] == ["0", "0"] and time.process_time_ns() > _SURELY_SHOWN_NS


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


class _Command(_Part):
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
        self.fell |= self._tree.update()
        if was_running and (root := self._tree.of_root(self._command.pid)):
            user, system = add((root, self._tree.of_descendants()))
            return user - self._before_exec[0], system - self._before_exec[1]
        if self._command.usage is None:
            # Without procfs, the start and the end are still known.
            return (0, 0) if is_baseline else self._hidden
        return add((usage_times(self._command.usage), self._tree.of_descendants()))


class _Processes(_Part):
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
        self.fell |= self._tree.update()
        parts = [self._tree.of_descendants()]
        for pid, missing in self._missing.items():
            if (root := self._tree.of_root(pid)) is None:
                return missing
            parts.append(root)
        return add(parts)


class _Thread(_Part):
    def __init__(self, host: Host, thread: int) -> None:
        self._host = host
        self._thread = thread
        first = ProcessStat.read(host, thread, thread=True)
        self._started = first.started if first else None
        self._last = first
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
        last, self._last = self._last, now
        self.fell |= has_fallen(last, now)
        return now.user_time, now.system_time
