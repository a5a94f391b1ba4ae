"""Notices the end of what is measured."""

from __future__ import annotations

import os
import select
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmuctl._api.target import Target
from pmuctl._measure.tasks import is_running

if TYPE_CHECKING:
    from pmuctl._measure.command import Command

_SELECT_LIMIT = 1024
_PIDFD_THREAD = os.O_EXCL  # Linux 6.9
_SYS_PIDFD_OPEN = 434


def wait_readable(descriptors: Sequence[int], seconds: float | None) -> list[int]:
    # select wakes to the microsecond, poll only to the millisecond.
    if not descriptors or max(descriptors) < _SELECT_LIMIT:
        return select.select(descriptors, (), (), seconds)[0]
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    milliseconds = None if seconds is None else min(seconds * 1000, 1e9)
    return [descriptor for descriptor, _ in poller.poll(milliseconds)]


def _pidfd_open(task: int, flags: int) -> int | None:
    try:
        if hasattr(os, "pidfd_open"):
            return os.pidfd_open(task, flags)
        import ctypes  # conda's Pythons are built for kernels that lack the call

        descriptor = int(ctypes.CDLL(None).syscall(_SYS_PIDFD_OPEN, task, flags))
    except (OSError, ImportError):
        return None
    return descriptor if descriptor >= 0 else None


class Ending:
    """Watches for the end of `command` or, without one, of every task of `target`. Close it.

    CPUs never end.
    """

    def __init__(self, target: Target, command: Command | None = None) -> None:
        self._command = command
        tasks = [(pid, True) for pid in target.processes] + [(t, False) for t in target.threads]
        tasks = [(command.pid, True)] if command else tasks
        self._endless = not tasks
        #: Whether the end has been seen.
        self._is_known = False
        #: Each becomes readable when a task ends, where the kernel offers that.
        self.descriptors: list[int] = []
        #: The tasks that must be looked at, each with whether it stands for its whole process.
        self._unwatched: list[tuple[int, bool]] = []
        for task, whole in tasks:
            if (descriptor := _pidfd_open(task, 0 if whole else _PIDFD_THREAD)) is None:
                self._unwatched.append((task, whole))
            else:
                self.descriptors.append(descriptor)

    def has_come(self) -> bool:
        """Looks, without waiting. A command that has ended is reaped."""
        return not self._endless and self._has_come(wait_readable(self.descriptors, 0))

    def _has_come(self, readable: Sequence[int]) -> bool:
        self._is_known = not self._endless and self._look(readable)
        return self._is_known

    def _look(self, readable: Sequence[int]) -> bool:
        if self._command is not None:
            if readable or self._unwatched:
                self._command.poll()
            return self._command.status is not None
        for descriptor in readable:
            if descriptor in self.descriptors:
                self.descriptors.remove(descriptor)
                os.close(descriptor)
        unwatched = self._unwatched
        while unwatched and not is_running(unwatched[-1][0], whole_process=unwatched[-1][1]):
            unwatched.pop()
        return not (self.descriptors or unwatched)

    def close(self) -> None:
        """Closes `descriptors`."""
        while self.descriptors:
            os.close(self.descriptors.pop())
