"""Counts what happens inside a `with` block."""

from __future__ import annotations

import os
import signal
import sys
import threading
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Literal

from pmuctl._api.errors import NotCountedError, TargetError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.fields import names
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._library.opening import open_meter
from pmuctl._library.result import Result
from pmuctl._measure.meter import Meter
from pmuctl._measure.span import Span
from pmuctl._measure.tick import Tick
from pmuctl._metrics.sheet import Sheet
from pmuctl._resolve.catalog import Catalog

_regions: weakref.WeakSet[Region] = weakref.WeakSet()


def _own_target(scope: str) -> Target:
    if scope == "thread":
        return Target(threads=(threading.get_native_id(),), inherit=False)
    if scope == "process":
        return Target(processes=(os.getpid(),))
    raise TargetError(f"unknown scope '{scope}'", "use 'thread' or 'process'")


def _not_ended() -> Tick:
    raise NotCountedError("the region has not ended", "use its result after the with block")


def _forked() -> Tick:
    raise NotCountedError("the region began in the parent process", "enter it again in the child")


class Region:
    """What `measure` returns. Each `with` gives a new `Result`, whose values are there after it.

    It may be nested, entered again and used by several threads. Each thread opens its counters
    once; they close with the thread, with `close`, or when the region is no longer referred to.
    """

    def __init__(
        self,
        events: tuple[str | ResolvedEvent, ...],
        metrics: tuple[str, ...],
        scope: str,
        catalog: Catalog | None,
    ) -> None:
        self._events, self._metrics, self._scope, self._catalog = events, metrics, scope, catalog
        self._threads = threading.local()
        self._closers: list[weakref.finalize[..., _Counters]] = []
        self._closed = False
        self._open()  # now, so that a mistake is raised where it was made
        _regions.add(self)

    def _open(self) -> _Counters:
        if self._closed:
            raise NotCountedError("the region is closed")
        target = _own_target(self._scope)
        with ExitStack() as cleanup:
            catalog = self._catalog or cleanup.enter_context(Catalog())
            with catalog._lock:
                meter, sheet = open_meter(catalog, target, self._events, self._metrics, cleanup)
            counters = self._threads.counters = _Counters(meter, sheet, catalog)
            closer = weakref.finalize(counters, _close, cleanup.pop_all(), catalog, os.getpid())
        closer.atexit = False  # a daemon thread may still be reading
        self._closers = [*(each for each in self._closers if each.alive), closer]
        return counters

    def __enter__(self) -> Result:
        try:
            counters = self._threads.counters
        except AttributeError:
            counters = self._open()
        result, span = Result(counters.sheet, _not_ended), Span(counters.meter)
        if counters.meter.polled and not counters.entered:
            counters.start_polling()
        with counters.lock:
            counters.entered.append((result, span, id(sys._getframe(1))))
            try:
                span.sweeps.append(counters.meter.sweep(baseline=True))
            except BaseException:
                counters.entered.pop()
                raise
        return result

    def __exit__(self, *exception: object) -> None:
        counters = getattr(self._threads, "counters", None)
        if counters is None or not counters.entered:
            return  # it was closed, or the process forked, inside the block
        with counters.lock:
            # Coroutines and generators share a thread, and leave their blocks in any order.
            caller, entered = id(sys._getframe(1)), counters.entered
            at = -1
            if entered[-1][2] != caller:
                at = max((n for n, each in enumerate(entered) if each[2] == caller), default=-1)
            result, span, _ = entered.pop(at)
            span.sweeps.append(counters.meter.sweep())
        result._finish = span.tick
        if counters.poller is not None and not counters.entered:
            counters.stop_polling()

    def _lacks(self) -> list[tuple[str, Missing]]:
        """The rows that the calling thread cannot count as they were asked for, and why."""
        meter, sheet = self._threads.counters.meter, self._threads.counters.sheet
        rows = [(sheet.rows[n], why) for n, why in (*meter.hopeless.items(), *meter.narrowings())]
        figures = [(f.row, f.formula.missing) for f in sheet.figures if f.formula.missing]
        return [(row.name, why) for row, why in (*rows, *figures) if not row.hidden]

    def close(self) -> None:
        """Closes every thread's counters. Finished results keep their values."""
        self._closed = True
        closers, self._closers, self._threads = self._closers, [], threading.local()
        for closer in closers:
            closer()


class _Counters:
    """One thread's open meter, and the blocks that it is inside."""

    def __init__(self, meter: Meter, sheet: Sheet, catalog: Catalog) -> None:
        self.meter = meter
        self.sheet = sheet
        self.lock = catalog._lock
        #: Each with the frame that entered it.
        self.entered: list[tuple[Result, Span, int]] = []
        self.poller: threading.Thread | None = None

    def start_polling(self) -> None:
        """Keeps reading the counters that could wrap or vanish unseen during a long block."""
        self._stop = threading.Event()
        self.poller = threading.Thread(
            target=_poll, args=(weakref.ref(self), self._stop), name="pmuctl", daemon=True
        )
        self.poller.start()

    def stop_polling(self) -> None:
        assert self.poller is not None
        self._stop.set()
        self.poller.join()
        self.poller = None


def _poll(reference: weakref.ref[_Counters], stop: threading.Event) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD))
    while (counters := reference()) is not None and not counters.meter.closed:
        with counters.lock:
            if counters.entered and not counters.meter.closed:
                sweep = counters.meter.sweep(polled_only=True)
                for _, span, _ in counters.entered:
                    span.add_poll(sweep)
        pause = min(source.poll_ns for source in counters.meter.polled) / 1e9
        del counters
        if stop.wait(pause):
            return


def _close(cleanup: ExitStack, catalog: Catalog, owner: int) -> None:
    if os.getpid() != owner:
        catalog._after_fork()
    with catalog._lock:
        cleanup.close()


def _reopen_after_fork() -> None:
    """A child's descriptors would go on counting the parent."""
    for region in list(_regions):
        if region._catalog is not None:
            region._catalog._after_fork()
        counters = getattr(region._threads, "counters", None)
        for result, _, _ in counters.entered if counters else ():
            result._finish = _forked
        region._threads = threading.local()


os.register_at_fork(after_in_child=_reopen_after_fork)


def measure(
    *events: str | ResolvedEvent,
    metrics: Iterable[str] = (),
    scope: Literal["thread", "process"] = "thread",
    catalog: Catalog | None = None,
) -> Region:
    """Counts events and metrics over `with` blocks.

    With `scope="thread"` it counts the thread that enters; with `"process"`, all threads and the
    tasks that they start. Devices count all that they do. Raises `EventError` or `ExpressionError`
    for a wrong name; what merely cannot be counted has the value None, and a reason.
    """
    return Region(events, names(metrics), scope, catalog)
