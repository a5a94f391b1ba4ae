"""Runs calls that may block off the caller's thread, under a deadline.

Waking a thread costs more than most reads, so one thread makes all the calls of a plugin. Only
calls that prove slow, or that wait behind a slow one, get threads of their own.
"""

from __future__ import annotations

import functools
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Container, Iterable
from time import monotonic
from typing import Any, TypeVar

from pmuctl._plugins.watchdog import Overdue

_Result = TypeVar("_Result")

#: A call that takes longer than this many seconds is slow.
_SLOW = 0.02
#: The seconds between checks of whether a wait was cancelled.
_LOOK = 0.005


class CallQueue:
    """The calls to one device, of which at most one is in flight."""

    __slots__ = ("afterwards", "busy", "name", "plugin", "since", "slow", "timeout")

    def __init__(self, plugin: str, name: str, timeout: float = 0) -> None:
        self.plugin = plugin
        self.name = name
        #: The seconds that its calls get, if that is more than their round's.
        self.timeout = timeout
        self.busy = False
        self.since = 0.0
        self.slow = False
        self.afterwards: list[Callable[[], object]] = []

    def is_overdue(self, timeout: float) -> bool:
        return monotonic() - self.since >= max(timeout, self.timeout)


#: A call, which must not raise. A round has at most one for each queue.
Job = tuple[CallQueue, Callable[[], object]]


def in_turn(calls: Iterable[Job]) -> list[Job]:
    """Joins the calls of each queue into one job."""
    by_queue: dict[CallQueue, list[Callable[[], object]]] = {}
    for queue, work in calls:
        by_queue.setdefault(queue, []).append(work)
    return [
        (queue, each[0] if len(each) == 1 else functools.partial(_call_all, each))
        for queue, each in by_queue.items()
    ]


def _call_all(calls: list[Callable[[], object]]) -> None:
    for work in calls:
        work()


def _held_lock() -> threading.Lock:
    """A lock as a one-way signal: it is cheaper than an Event."""
    lock = threading.Lock()
    lock.acquire()
    return lock


class _Round:
    """The jobs that one caller waits for."""

    __slots__ = ("done", "latest_start", "unfinished")

    def __init__(self, now: float) -> None:
        self.unfinished = 0
        self.latest_start = now
        self.done = _held_lock()


class _Worker:
    __slots__ = ("errand", "thread", "wake")

    def __init__(self, serve: Callable[[_Worker], None]) -> None:
        self.errand: tuple[deque[Job], _Round] | None = None
        self.wake = _held_lock()
        self.thread = threading.Thread(target=serve, args=(self,), name="pmuctl", daemon=True)
        self.thread.start()


class Workers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closed = False

    def run(
        self,
        jobs: Iterable[Job],
        timeout: float,
        *,
        wait: float = float("inf"),
        behind: Container[CallQueue] | None = None,
        cancelled: Callable[[], object] | None = None,
    ) -> None:
        """Gives each job `timeout` seconds, and all together `wait`, or until `cancelled` is true.

        A job that is late leaves its queue busy until it returns. One whose queue is busy waits
        its turn if the queue is in `behind` (with None, any is) and not overdue, or is dropped.
        """
        groups: dict[object, deque[Job]] = {}
        started = monotonic()
        this_round = _Round(started)
        patient: list[CallQueue] = []
        with self._lock:
            for job in jobs:
                queue = job[0]
                if not queue.busy:
                    queue.busy, queue.since = True, started
                    groups.setdefault(queue if queue.slow else queue.plugin, deque()).append(job)
                elif (behind is None or queue in behind) and not queue.is_overdue(timeout):
                    queue.afterwards.append(functools.partial(self._follow, job, this_round))
                else:
                    continue
                this_round.unfinished += 1
                if queue.timeout > timeout:
                    patient.append(queue)
            if not this_round.unfinished:
                return
        for group in groups.values():
            self._send(group, this_round)
        step = min(_SLOW, timeout / 4, wait / 4)
        now, help_at, helpers = started, started + step, 2
        while True:
            allowed = (
                max([timeout, *(q.timeout for q in patient if q.busy)]) if patient else timeout
            )
            if (left := min(this_round.latest_start + allowed, started + wait) - now) <= 0:
                return
            pause = min(left, _LOOK) if cancelled else min(left, timeout)
            if this_round.done.acquire(timeout=max(min(pause, help_at - now), 0)):
                return
            given_up = cancelled is not None and cancelled()
            if (now := monotonic()) >= help_at or given_up:
                # Calls that wait behind a slow one get threads; at the last moment, one each.
                last_moment = given_up or left <= 2 * step
                for group in groups.values():
                    for _ in range(len(group) if last_moment else min(helpers, len(group))):
                        self._send(group, this_round)
                help_at, helpers = now + step if any(groups.values()) else float("inf"), helpers * 2
            if given_up:
                return

    def call(self, queue: CallQueue, function: Callable[[], _Result], timeout: float) -> _Result:
        """What `function` returns or raises on another thread. Raises `Overdue`."""
        outcome: list[tuple[Any, BaseException | None]] = []

        def work() -> None:
            try:
                outcome.append((function(), None))
            except BaseException as error:
                outcome.append((None, error))

        self.run([(queue, work)], timeout)
        if not outcome:
            raise Overdue(timeout)
        result, error = outcome[0]
        if isinstance(error, KeyboardInterrupt):  # on a worker, it was no Ctrl-C
            raise RuntimeError("it raised KeyboardInterrupt") from error
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]

    def finish(self, jobs: Iterable[Job], timeout: float) -> None:
        """Runs clean-up: each job for certain, but without waiting for a call that is in flight."""
        free = [job for job in in_turn(jobs) if not self._defer(*job)]
        self.run(free, timeout)

    def _defer(self, queue: CallQueue, work: Callable[[], object]) -> bool:
        with self._lock:
            if queue.busy:
                queue.afterwards.append(work)
            return queue.busy

    def close(self, patience: float = 0) -> None:
        """Ends the threads, waiting at most `patience` seconds for those in a call."""
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for worker in idle:
            worker.errand = None
            worker.wake.release()
        deadline = monotonic() + max(patience, _SLOW)
        for worker in () if sys.is_finalizing() else self._all:
            if worker.thread is threading.current_thread():  # by way of the garbage collector
                continue
            worker.thread.join(None if worker in idle else max(deadline - monotonic(), 0))

    def _send(self, group: deque[Job], this_round: _Round) -> None:
        if sys.is_finalizing():  # other threads no longer run
            self._work(group, this_round, None)
            return
        with self._lock:
            worker = self._idle.pop() if self._idle else None
        if worker is None:
            try:
                worker = _Worker(self._serve)
            except RuntimeError:  # at the limit on threads, a call without a deadline must do
                self._work(group, this_round, None)
                return
            self._all.append(worker)
        worker.errand = group, this_round
        worker.wake.release()

    def _serve(self, worker: _Worker) -> None:
        # The main thread handles signals. Here they would interrupt a device's ioctl.
        signal.pthread_sigmask(
            signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD)
        )
        while worker.wake.acquire() and worker.errand is not None:
            if not self._work(*worker.errand, worker):
                return

    def _work(self, group: deque[Job], this_round: _Round, worker: _Worker | None) -> bool:
        """Does the group's jobs. Returns whether the worker is to wait for more."""
        finished = 0
        while True:
            with self._lock:
                this_round.unfinished -= finished
                complete = finished and not this_round.unfinished
                job = group.popleft() if group else None
                # Idle before the caller wakes, or its next round would start another thread.
                stays = not self._closed
                if job is None and stays and worker is not None:
                    self._idle.append(worker)
            if job is None:
                break
            self._perform(*job)
            finished = 1
        if complete:
            this_round.done.release()
        return stays

    def _perform(self, queue: CallQueue, work: Callable[[], object]) -> None:
        started = monotonic()
        work()
        queue.slow = monotonic() - started > _SLOW
        while True:
            with self._lock:
                if not queue.afterwards:
                    queue.busy = False
                    return
                work = queue.afterwards.pop(0)
            work()

    def _follow(self, job: Job, this_round: _Round) -> None:
        """Does a job that had to wait for its queue."""
        queue, work = job
        queue.since = this_round.latest_start = monotonic()
        work()
        with self._lock:
            this_round.unfinished -= 1
            complete = not this_round.unfinished
        if complete:
            this_round.done.release()
