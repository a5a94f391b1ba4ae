"""Waits for the next tick, for the target's end, or for something to wake it."""

from __future__ import annotations

import os
import select
from collections.abc import Callable, Iterator, Sequence
from time import monotonic_ns

from pmuctl._api.target import Target
from pmuctl._measure.command import Command
from pmuctl._measure.meter import Meter
from pmuctl._measure.tasks import is_running
from pmuctl._measure.tick import Tick

_SELECT_LIMIT = 1024
#: How often to look at a task that gives no descriptor to wait on.
_LOOK_NS = 20_000_000
_PIDFD_THREAD = os.O_EXCL  # Linux 6.9


def wait_readable(descriptors: Sequence[int], seconds: float | None) -> list[int]:
    # select wakes to the microsecond, poll only to the millisecond.
    if not descriptors or max(descriptors) < _SELECT_LIMIT:
        return select.select(descriptors, (), (), seconds)[0]
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    milliseconds = None if seconds is None else min(seconds * 1000, 1e9)
    return [descriptor for descriptor, _ in poller.poll(milliseconds)]


class Ending:
    """Watches for the end of a run: the command's or, without one, that of every task."""

    def __init__(self, target: Target, command: Command | None) -> None:
        self._command = command
        tasks = [(pid, True) for pid in target.processes] + [(t, False) for t in target.threads]
        tasks = [(command.pid, True)] if command else tasks
        self._endless = not tasks
        self.descriptors: list[int] = []
        #: The tasks that must be looked at, each with whether it stands for its whole process.
        self.unwatched: list[tuple[int, bool]] = []
        for task, whole in tasks:
            try:
                self.descriptors.append(os.pidfd_open(task, 0 if whole else _PIDFD_THREAD))
            except (OSError, AttributeError):
                self.unwatched.append((task, whole))

    def has_come(self, readable: Sequence[int]) -> bool:
        if self._endless:
            return False
        if self._command is not None:
            if readable or self.unwatched:
                self._command.poll()
            return self._command.status is not None
        for descriptor in readable:
            if descriptor in self.descriptors:
                self.descriptors.remove(descriptor)
                os.close(descriptor)
        while self.unwatched and not is_running(
            self.unwatched[-1][0], whole_process=self.unwatched[-1][1]
        ):
            self.unwatched.pop()
        return not (self.descriptors or self.unwatched)

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())


class Timeline:
    """Drives a started meter until the run ends or `stop` is called."""

    def __init__(self, meter: Meter, ending: Ending, interval: float | None) -> None:
        self._meter = meter
        self._ending = ending
        self._interval = interval
        self._readers: dict[int, Callable[[], None]] = {}
        self._alarms: list[tuple[int, Callable[[], None]]] = []
        self._stopped = False

    def watch(self, descriptor: int, on_readable: Callable[[], None]) -> None:
        self._readers[descriptor] = on_readable

    def unwatch(self, descriptor: int) -> None:
        del self._readers[descriptor]

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        self._alarms.append((monotonic_ns() + int(seconds * 1e9), action))
        self._alarms.sort(key=lambda alarm: alarm[0])

    def stop(self) -> None:
        self._stopped = True

    def ticks(self, count: int | None = None) -> Iterator[Tick]:
        """Each whole interval's tick, or `count` of them. If it ends sooner, a last one is due."""
        meter, ending, interval = self._meter, self._ending, self._interval
        step = max(int(interval * 1e9), 1) if interval else 0
        # Ticks keep to a grid, so that the time they take never adds up to a drift.
        beat = meter.start_ns + step if step else None
        taken = 0
        while not (self._stopped or taken == count or ending.has_come(())):
            now = monotonic_ns()
            poll = meter.next_poll_ns()
            alarm = self._alarms[0][0] if self._alarms else None
            look = now + _LOOK_NS if ending.unwatched else None
            wake = min(filter(None, (beat, poll, alarm, look)), default=None)
            readable = wait_readable(
                [*ending.descriptors, *self._readers],
                None if wake is None else max(wake - now, 0) / 1e9,
            )
            for descriptor in readable:
                if on_readable := self._readers.get(descriptor):
                    on_readable()
            if ending.has_come(readable) or self._stopped:
                return
            now = monotonic_ns()
            if beat is not None and beat <= now:
                beat += ((now - beat) // step + 1) * step
                taken += 1
                # The last tick reads everything, whatever `every=` says, to complete the totals.
                yield meter.tick(
                    float("inf") if taken == count else interval, wait=(beat - now) / 1e9
                )
            elif poll is not None and poll <= now:
                meter.poll(float("inf") if beat is None else (beat - now) / 1e9)
            if alarm is not None and alarm <= now:
                self._alarms.pop(0)[1]()
