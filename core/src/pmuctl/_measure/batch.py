"""A batch: the events that one `open` prepares and one `read` takes together."""

from __future__ import annotations

import errno
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from pmuctl._api.errors import DeviceLost, PluginError, PmuctlError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Pmu, Scope
from pmuctl._api.readings import DirectReader, Missing, Narrowed, Opened
from pmuctl._api.root import run_as_root
from pmuctl._api.target import Target
from pmuctl._plugins.plugin import FAULTS
from pmuctl._resolve.catalog import Catalog

_GONE = (errno.ENODEV, errno.ENXIO, errno.ENOENT)


class Opening:
    """One successful `open`. A batch has a new one each time that its device returns."""

    __slots__ = ("failed", "narrowed", "positions")

    def __init__(self) -> None:
        #: For each value that `read` gives, its event's place in the batch.
        self.positions: list[int] = []
        self.failed: dict[int, Missing] = {}
        self.narrowed: dict[int, Narrowed] = {}


#: When it was taken, under which opening, and what `read` gave or why it failed.
Snapshot = tuple[int, Opening | None, Any]


class Batch:
    """Its methods never raise. They may run on a worker thread, which reports through `inbox`."""

    def __init__(
        self, catalog: Catalog, events: list[ResolvedEvent], indexes: list[int], target: Target
    ) -> None:
        self.events = events
        #: Each event's place among all of the session's.
        self.indexes = indexes
        self.target = target
        self.pmu = events[0].pmu
        self.may_block = any(event.pmu.may_block for event in events)
        self.lane = catalog._registry.lane(self.pmu)
        self.inbox: deque[Snapshot] = deque()
        self.opening: Opening | None = None
        self.direct: DirectReader | None = None
        #: Why the whole batch is not open.
        self.failure: Missing | None = None
        #: Whether to keep looking for the device.
        self.lost = False
        self.thread_ended = False
        self._catalog = catalog
        self._clock = catalog.host.clock
        self._registry = catalog._registry
        self._plugin = self._registry.plugins[self.pmu.plugin]
        self._cleanup = ExitStack()
        self._read: Callable[[], Any] | None = None
        self._returned: Pmu | None = None

    def open(self) -> None:
        self._open(self.pmu, self.events)

    def _open(self, pmu: Pmu, events: list[ResolvedEvent]) -> None:
        opening = Opening()
        opening.failed = {at: event.missing for at, event in enumerate(events) if event.missing}
        asked = [at for at in range(len(events)) if at not in opening.failed]
        try:
            answer = (
                asked
                and self._plugin.bind(
                    "open",
                    pmu=pmu,
                    events=tuple(events[at] for at in asked),
                    target=self.target,
                    cleanup=self._cleanup,
                )()
            )
            if isinstance(answer, Missing):
                self._give_up(answer, lost=self.lost)
                return
            opened = answer if isinstance(answer, Opened) else Opened(answer)
            _sort_outcomes(opened, asked, opening)
        except FAULTS as cause:
            self.thread_ended = isinstance(cause, ProcessLookupError) and pmu.scope.per_cpu
            self._give_up(self.explain(cause, "in open"), lost=self.lost or _means_lost(cause))
            return
        opened_events = tuple(events[at] for at in opening.positions)
        self._read = (
            self._plugin.bind("read", pmu=pmu, events=opened_events, handle=opened.handle)
            if opened_events
            else None
        )
        # A device that is back but not yet ready refuses every event.
        if self.lost and not opened_events:
            self._give_up(next(iter(opening.failed.values())), lost=True)
            return
        self.direct, self.failure, self.lost, self.opening = opened.direct, None, False, opening

    def read(self) -> None:
        """Puts one snapshot in the inbox."""
        if self.lost:
            self._reopen()
        opening = self.opening
        if self._read is None:
            self.inbox.append((self._clock(), opening, self.failure or ()))
            return
        try:
            values = self._read()
            if not isinstance(values, Missing):
                values = list(values)  # also a list, which the plugin may use again
        except FAULTS as cause:
            values = self.explain(cause, "in read")
            if _means_lost(cause):
                self._give_up(values, lost=True)
        self.inbox.append((self._clock(), opening, values))

    def _reopen(self) -> None:
        if self.pmu.scope is not Scope.DEVICE:
            why = self.failure
            self.open()
            self.failure = self.failure and why
            return
        try:
            self._returned = pmu = self._registry.find_again(self.pmu, self.lane)
        except PluginError as fault:
            self.failure = self.explain(fault, "")
            return
        if pmu is not None:
            self._open(pmu, [self._catalog._move(event, pmu) for event in self.events])

    def _give_up(self, why: Missing, *, lost: bool) -> None:
        self.close()
        self.failure, self.lost = why, lost

    def explain(self, cause: BaseException | str, doing: str) -> Missing:
        """The reason to show for a failure. One that is the plugin's own fault names it."""
        if isinstance(cause, OSError) and cause.errno is not None:
            about = f"{cause.filename}: " if cause.filename else ""
            remedy = run_as_root() if isinstance(cause, PermissionError) else None
            return Missing(f"{self.pmu.name}: {about}{cause.strerror}", remedy)
        if isinstance(cause, PmuctlError) and not isinstance(cause, PluginError):
            return Missing(cause.reason, cause.remedy)
        fault = cause if isinstance(cause, PluginError) else self._plugin.fault(doing, cause)
        self._registry.report(fault)
        return Missing(fault.reason, fault.remedy)

    def close(self) -> None:
        self._read = self.opening = self.direct = None
        try:
            self._cleanup.close()
        except FAULTS as cause:
            self._registry.report(self._plugin.fault("in clean-up", cause))
        if self._returned is not None:
            self._catalog._lookup.forget(self._returned)
            self._registry.forget(self._returned)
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
