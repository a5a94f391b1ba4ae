"""A batch: the events that one `open` prepares and one `read` takes together."""

from __future__ import annotations

import errno
import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pmuctl._api.errors import BadReadingError, DeviceLost, PluginError, PmuctlError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._api.readings import DirectReader, Missing, Narrowed, Opened
from pmuctl._api.root import run_as_root
from pmuctl._api.target import Target
from pmuctl._plugins import watchdog
from pmuctl._plugins.watchdog import Overdue
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.events import counted

_GONE = (errno.ENODEV, errno.ENXIO, errno.ENOENT)
_SHORTEST_POLL_NS = 1_000_000


def safe_gap(event: ResolvedEvent) -> float | None:
    """The longest safe time between reads, in seconds."""
    if event.wraps_at and event.max_rate:
        return min(event.wraps_at * abs(event.scale) / event.max_rate, event.max_gap or math.inf)
    return event.max_gap


def inode_of(folder: Path) -> int | None:
    try:
        return os.stat(folder).st_ino
    except OSError:
        return None


class Opening:
    """One successful `open`. A batch has a new one each time that its device returns."""

    __slots__ = ("failed", "narrowed", "positions")

    def __init__(self) -> None:
        #: For each value that `read` gives, its event's index in the batch.
        self.positions: list[int] = []
        self.failed: dict[int, Missing] = {}
        self.narrowed: dict[int, Narrowed] = {}


#: Its batch, when the read began and ended, under which opening, and what it gave or why it failed.
Snapshot = tuple["Batch", int, int, Opening | None, Any]


class _Cleanup(ExitStack):
    """Reports each callback to the watchdog: thousands of events are slow to open and close."""

    def callback(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        watchdog.note_progress()
        super().callback(watchdog.note_progress)
        return super().callback(function, *arguments, **keywords)


class Batch:
    """Its methods never raise. They may run on a worker thread, which reports through `inbox`."""

    def __init__(
        self,
        catalog: Catalog,
        pmu: Pmu,
        events: list[ResolvedEvent],
        indexes: list[int],
        target: Target,
    ) -> None:
        """One without events is only read so that its PMU can learn of names."""
        self.events = events
        #: Each event's index among all of the meter's.
        self.indexes = indexes
        self.target = target
        #: From before the opening, to tell its cgroup from a later one of the same name.
        self.cgroup_inode = inode_of(target.cgroup) if target.cgroup else None
        self.pmu = pmu
        self.device = catalog._registry.key(pmu)
        self.queue = catalog._registry.queue(pmu)
        self.may_block = not pmu.pushed and (pmu.may_block or any(e.pmu.may_block for e in events))
        self.is_device = pmu.scope is Scope.DEVICE
        self.starts_at_exec = target.start_on_exec and pmu.scope is Scope.EACH
        self.has_counters = not events or any(event.kind != "gauge" for event in events)
        self.every_ns = int(((events[0].every if events else pmu.every) or 0) * 1e9)
        gaps = list(filter(None, map(safe_gap, events)))
        # Half the safe gap leaves room for a late wake-up.
        self.poll_ns = max(int(min(gaps) * 1e9 / 2), _SHORTEST_POLL_NS) if gaps else 0
        #: When its latest read began.
        self.read_at = 0
        #: How many reads were asked for. Each snapshot in `inbox` has that of when it began.
        self.asked = 0
        self.inbox: deque[tuple[int, Snapshot]] = deque()
        self.opening: Opening | None = None
        self.direct: DirectReader | None = None
        #: Why the whole batch is not open.
        self.failure: Missing | None = None
        #: Whether to keep looking for the device.
        self.lost = False
        self.was_tried = self.thread_ended = False
        self._catalog = catalog
        self._clock = catalog.host.clock
        self._plugin = catalog._registry.plugins[pmu.plugin]
        self._cleanup = _Cleanup()
        self._read: Callable[[], Any] | None = None
        self._returned: Pmu | None = None

    def signature(self) -> object:
        """Equal for batches that one handle serves. A PMU's name changes as others come."""
        pmu, target = self.pmu, self.target
        events = tuple((counted(event), event.every) for event in self.events)
        return self.device, pmu.sysfs_path or pmu.name, target.cpu, target.thread, events

    @property
    def has_given_up(self) -> bool:
        """Whether nothing is open, and it is not looking for its device either."""
        return not (self.lost or (self.opening and self.opening.positions))

    def open(self) -> None:
        self.was_tried = True
        self._open(self.pmu, self.events)

    def _open(self, pmu: Pmu, events: list[ResolvedEvent]) -> None:
        opening = Opening()
        opening.failed = {at: event.missing for at, event in enumerate(events) if event.missing}
        asked = [at for at in range(len(events)) if at not in opening.failed]
        try:
            hook = self._plugin.bind(
                "open",
                pmu=pmu,
                events=tuple(events[at] for at in asked),
                target=self.target,
                cleanup=self._cleanup,
            )
            answer = watchdog.call(hook) if asked or not events else None
            if isinstance(answer, Missing):
                self._give_up(answer, lost=self.lost)
                return
            opened = answer if isinstance(answer, Opened) else Opened(answer)
            _sort_outcomes(opened, asked, opening)
        except BaseException as cause:
            self.thread_ended = isinstance(cause, ProcessLookupError) and pmu.scope.per_cpu
            self._give_up(self._explain(cause, "in open"), lost=self.lost or _means_lost(cause))
            return
        opened_events = tuple(events[at] for at in opening.positions)
        self._read = (
            self._plugin.bind("read", pmu=pmu, events=opened_events, handle=opened.handle)
            if opened_events or not events
            else None
        )
        # A device that is back but not yet ready refuses every event.
        if self.lost and events and not opened_events:
            self._give_up(next(iter(opening.failed.values())), lost=True)
            return
        self.direct, self.failure, self.lost, self.opening = opened.direct, None, False, opening

    def read_into_inbox(self) -> None:
        asked = self.asked
        self.inbox.append((asked, self.read()))

    def read(self) -> Snapshot:
        if self._read is None:
            if not self.was_tried:  # its device was busy then
                self.open()
            elif self.lost:
                self._reopen()
        opening = self.opening
        self.read_at = started = self._clock()
        if self._read is None:
            return self, started, started, opening, self.failure or ()
        try:
            values = watchdog.call(self._read)
            if type(values) is list:  # the plugin may use it again
                values = values.copy()
            elif not isinstance(values, Missing):
                values = watchdog.call(list, values)
        except BaseException as cause:
            values = self._explain(cause, "in read")
            if _means_lost(cause) or isinstance(cause, Overdue):
                self._give_up(values, lost=_means_lost(cause))
        return self, started, self._clock(), opening, values

    def _reopen(self) -> None:
        if self.pmu.scope is not Scope.DEVICE:
            why = self.failure
            self.open()
            self.failure = self.failure and why
            return
        try:
            self._returned = pmu = self._catalog._registry.find_again(self.pmu)
        except PluginError as fault:
            self.failure = self._explain(fault, "")
            return
        if pmu is not None:
            self._open(pmu, [self._catalog._move(event, pmu) for event in self.events])

    def _give_up(self, why: Missing, *, lost: bool) -> None:
        self.close()
        self.failure, self.lost = why, lost

    def _explain(self, cause: BaseException, doing: str) -> Missing:
        """The reason to show for a failure. One that is the plugin's own fault names it."""
        if isinstance(cause, OSError) and cause.errno is not None:
            about = f"{cause.filename}: " if cause.filename else ""
            remedy = run_as_root() if isinstance(cause, PermissionError) else None
            return Missing(f"{self.pmu.name}: {about}{cause.strerror}", remedy)
        if isinstance(cause, PluginError):
            self._catalog._report(cause)
        if isinstance(cause, PmuctlError):
            return Missing(cause.reason, cause.remedy)
        return self._catalog._blame(self.pmu.plugin, doing, cause)

    def blame(self, breach: str) -> Missing:
        """Reports that `read` gave what the contract forbids, and returns that as a reason."""
        error = BadReadingError(self._plugin.fault("in read", breach).reason)
        self._catalog._report(error)
        return Missing(error.reason)

    def close(self) -> None:
        self._read = self.opening = self.direct = None
        try:
            watchdog.call(self._cleanup.close)
        except BaseException as cause:
            self._catalog._blame(self.pmu.plugin, "in clean-up", cause)
        if self._returned is not None:
            self._catalog._forget_returned(self._returned)
            self._returned = None


def _means_lost(cause: BaseException) -> bool:
    return isinstance(cause, DeviceLost) or (isinstance(cause, OSError) and cause.errno in _GONE)


def _sort_outcomes(opened: Opened, asked: Sequence[int], opening: Opening) -> None:
    outcomes = [None] * len(asked) if opened.outcomes is None else list(opened.outcomes)
    if len(outcomes) != len(asked):
        raise ValueError(f"it gave {len(outcomes)} outcomes for {len(asked)} events")
    for at, outcome in zip(asked, outcomes, strict=True):
        if isinstance(outcome, Missing):
            opening.failed[at] = outcome
        elif isinstance(outcome, Narrowed):
            opening.narrowed[at] = outcome
        elif outcome is not None:
            raise TypeError(f"an outcome is {outcome!r:.60}, not None, Missing or Narrowed")
    ordered = asked if opened.order is None else [asked[at] for at in opened.order]
    opening.positions = [at for at in ordered if at not in opening.failed]
    if sorted(opening.positions) != [at for at in asked if at not in opening.failed]:
        raise ValueError("its order does not list each opened event once")
