"""The target's threads, and its end."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress

import attrs

from pmuctl import Command, Host, Target, TargetError, read_text


def complete(host: Host, target: Target, command: Command | None) -> Target:
    """Either tasks or CPUs: by default the command, or else the system. Raises `TargetError`."""
    for kind, tasks in (("process", target.processes), ("thread", target.threads)):
        for task in tasks:
            if task <= 0 or not _is_running(host, task, whole_process=kind == "process"):
                raise TargetError(f"there is no running {kind} {task}", "look its id up with ps")
    if target.processes or target.threads:
        return attrs.evolve(target, cpus=())
    online = host.online_cpus()
    if offline := sorted(set(target.cpus) - set(online)):
        raise TargetError(f"CPU {offline[0]} is not online", "see lscpu for those that are")
    if command is None or target.cpus:
        return attrs.evolve(target, cpus=target.cpus or online, start_on_exec=False)
    return attrs.evolve(target, processes=(command.pid,), command=command, start_on_exec=True)


def _ids_in(folder: str | os.PathLike[str]) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdecimal()]
    except OSError:
        return []


def _threads_in(host: Host, pid: int) -> list[int]:
    return _ids_in(f"{host.proc}/{pid}/task")


def threads_of(host: Host, target: Target) -> list[int]:
    threads = list(target.threads)
    for pid in target.processes:
        threads += _threads_in(host, pid) or [pid]  # procfs may hide it
    return list(dict.fromkeys(threads))


def thread_namer(host: Host, target: Target) -> Callable[[int], str]:
    """Names the threads that no record names. It looks now, as they may end before it is asked."""

    def look_up(tid: int) -> str:
        return read_text(f"{host.proc}/{tid}/comm") or "unknown"

    whole = Target(processes=_ids_in(host.proc)) if target.cpus else target
    names = {0: "swapper"} | {tid: look_up(tid) for tid in threads_of(host, whole)}
    return lambda tid: names.get(tid) or look_up(tid)


def exists(task: int) -> bool:
    try:
        os.kill(task, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def _is_running(host: Host, task: int, *, whole_process: bool) -> bool:
    state = (read_text(host.proc / f"{task}/stat") or "").rpartition(") ")[2][:1]
    if state in ("Z", "X"):
        # A first thread that has ended stays a zombie while the others run.
        return whole_process and len(_threads_in(host, task)) > 1
    return exists(task)


class Ending:
    """Watches for the end of the command or, without one, of every task. CPUs have none."""

    def __init__(
        self, host: Host, target: Target, command: Command | None, cleanup: ExitStack
    ) -> None:
        self._host = host
        self._command = command
        self._tasks = [(pid, True) for pid in target.processes]
        self._tasks += [(tid, False) for tid in target.threads]
        self._endless = not self._tasks
        #: Becomes readable when the command ends, where the kernel offers that.
        self.descriptor: int | None = None
        if command is not None:
            with suppress(OSError, AttributeError):
                self.descriptor = os.pidfd_open(command.pid)
                cleanup.callback(os.close, self.descriptor)

    def has_come(self) -> bool:
        if self._command is not None:
            return self._command.poll() is not None
        self._tasks = [
            (task, whole)
            for task, whole in self._tasks
            if _is_running(self._host, task, whole_process=whole)
        ]
        return not (self._endless or self._tasks)
