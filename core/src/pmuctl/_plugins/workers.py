"""Runs calls that may block off the caller's thread, under a deadline.

Waking a thread costs more than most reads, so one thread makes all the calls of a plugin. Only
calls that prove slow, or that wait behind a slow one, get threads of their own.
"""

from __future__ import annotations

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic, sleep

#: A call that takes longer than this many seconds is slow.
_PATIENCE = 0.02


class Lane:
    """The calls of one PMU, of which at most one is in flight."""

    __slots__ = ("afterwards", "busy", "plugin", "since", "slow")

    def __init__(self, plugin: str) -> None:
        self.plugin = plugin
        self.busy = False
        self.since = 0.0
        self.slow = False
        self.afterwards: list[Callable[[], object]] = []


Job = tuple[Lane, Callable[[], object]]


def _held_lock() -> threading.Lock:
    """A lock as a one-way signal: it is cheaper than an Event."""
    lock = threading.Lock()
    lock.acquire()
    return lock


class _Round:
    """The jobs that one caller waits for."""

    __slots__ = ("done", "unfinished")

    def __init__(self, jobs: int) -> None:
        self.unfinished = jobs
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

    def run(self, jobs: Iterable[Job], timeout: float) -> None:
        """Starts each job whose lane is free, and waits for those at most `timeout` seconds.

        A job must not raise. One that is late leaves its lane busy until it returns.
        """
        queues: dict[object, deque[Job]] = {}
        started, now = 0, monotonic()
        with self._lock:
            for job in jobs:
                lane = job[0]
                if not lane.busy:
                    lane.busy, lane.since = True, now
                    started += 1
                    queues.setdefault(lane if lane.slow else lane.plugin, deque()).append(job)
        if not started:
            return
        this_round = _Round(started)
        deadline = now + timeout
        step = min(_PATIENCE, timeout / 4)
        hands = 1
        while waiting := [queue for queue in queues.values() if queue]:
            left = deadline - monotonic()
            for queue in waiting:
                for _ in range(min(hands, len(queue)) if left > step or hands == 1 else len(queue)):
                    self._send(queue, this_round)
            if this_round.done.acquire(timeout=max(min(step, left), 0)) or left <= 0:
                return
            hands *= 2
        this_round.done.acquire(timeout=max(deadline - monotonic(), 0))

    def await_free(self, lanes: Iterable[Lane], timeout: float) -> None:
        """Waits for the calls in flight, each until `timeout` seconds from its own start."""
        for lane in lanes:
            while lane.busy and monotonic() < lane.since + timeout:
                sleep(0.001)

    def when_free(self, lane: Lane, action: Callable[[], object]) -> None:
        """Does `action` now or, if a call is in flight, as soon as that returns."""
        with self._lock:
            if lane.busy:
                lane.afterwards.append(action)
                return
        action()

    def close(self, patience: float = 0) -> None:
        """Ends the threads, waiting at most `patience` seconds for those in a call."""
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for worker in idle:
            worker.errand = None
            worker.wake.release()
        deadline = monotonic() + max(patience, _PATIENCE)
        for worker in self._all:
            if worker.thread is threading.current_thread():  # by way of the garbage collector
                continue
            worker.thread.join(None if worker in idle else max(deadline - monotonic(), 0))

    def _send(self, queue: deque[Job], this_round: _Round) -> None:
        with self._lock:
            worker = self._idle.pop() if self._idle else None
        if worker is None:
            worker = _Worker(self._serve)
            self._all.append(worker)
        worker.errand = queue, this_round
        worker.wake.release()

    def _serve(self, worker: _Worker) -> None:
        # Signals are the main thread's business, and would interrupt a device's ioctl.
        signal.pthread_sigmask(
            signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD)
        )
        while worker.wake.acquire() and worker.errand is not None:
            queue, this_round = worker.errand
            finished = 0
            while True:
                with self._lock:
                    this_round.unfinished -= finished
                    complete = finished and not this_round.unfinished
                    job = queue.popleft() if queue else None
                    # Idle before the caller wakes, or its next round would start another thread.
                    closed = self._closed
                    if job is None and not closed:
                        self._idle.append(worker)
                if job is None:
                    break
                self._perform(*job)
                finished = 1
            if complete:
                this_round.done.release()
            if closed:
                return

    def _perform(self, lane: Lane, work: Callable[[], object]) -> None:
        started = monotonic()
        work()
        lane.slow = monotonic() - started > _PATIENCE
        while True:
            with self._lock:
                if not lane.afterwards:
                    lane.busy = False
                    return
                action = lane.afterwards.pop(0)
            action()
