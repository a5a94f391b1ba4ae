"""Reads a selection again and again, on whichever devices there are at the time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from time import monotonic

from pmuctl._api.target import Target
from pmuctl._measure.ending import wait_readable
from pmuctl._measure.meter import Meter
from pmuctl._plugins.registry import DeviceKey
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.devices import WatchedTable
from pmuctl._results.stream import Item, RunStart
from pmuctl._results.table import Table
from pmuctl._results.view import Lifetimes, View
from pmuctl._sources.selection import Plan, Selection

#: The seconds before a device that could not be opened is tried again: at first, and at most.
_FIRST_RETRY, _LAST_RETRY = 1.0, 60.0
#: A slow answer to a poll is picked up by the next poll or read.
_POLL_WAIT = 0.05
_FOR_EVER = 1e9


class Watch:
    """One endless run, with a further `RunStart` whenever the devices change. Close it.

    Raises `EventError` or `ExpressionError` for a mistake in the selection. It is for one thread.
    """

    def __init__(self, catalog: Catalog, selection: Selection) -> None:
        self._catalog, self._selection = catalog, selection
        self._clock = catalog.host.clock
        self._target = Target(cpus=catalog.host.online_cpus())
        #: For each device that could not be opened: when to try again, and the pause before that.
        self._retries: dict[DeviceKey, tuple[float, float]] = {}
        self._is_outdated = False
        catalog._follow_devices()
        plan = selection.plan(catalog, self._target)
        self._meter = Meter(catalog, plan.query.events, self._target)
        self._meter.start_without_baseline()
        self._adopt(plan)

    def _adopt(self, plan: Plan) -> None:
        query, registry = plan.query, self._catalog._registry
        self._table = table = WatchedTable(query.rows(self._meter.layout), query.metrics)
        table.captions, table.lacking = plan.captions(table), plan.lacking
        table.named = self._selection.named
        pmus = [*registry.present().values(), *(event.pmu for event in query.events)]
        table.pmus = {pmu.name: (registry.key(pmu), pmu) for pmu in pmus}
        self._events = query.events
        self._events_only = Table(table.events)
        self._is_new = True

    @property
    def needs_two_reads(self) -> bool:
        """Whether any value is a change over time, and not a device's own figure."""
        table = self._table
        shown = (table.rows[number] for number in table.captions)
        return any(metric.counters or not metric.gauges for metric in table.metrics) or any(
            row.kind == "counter" and row.scope != "device" and not row.failure for row in shown
        )

    def close(self) -> None:
        self._meter.close()

    def detail(self, devices: Collection[DeviceKey]) -> None:
        """From the next read on, an unasked selection has all events of these devices."""
        if not self._selection.named and set(devices) != set(self._selection.detailed):
            self._selection.detailed, self._is_outdated = devices, True

    def read(self, interval: float = 0, patience: float = _FOR_EVER) -> Iterator[Item]:
        """Looks for new devices and reads all. `interval` is the time until the next read.

        Slow devices get `patience` seconds together, and no more than the read timeout. One that
        has yet to answer an earlier read is not waited for.
        """
        meter, due = self._meter, self._due_retries()
        if self._catalog._refresh(due) or self._is_outdated:
            self._follow_plan(due)
        if self._is_new:
            self._is_new = False
            yield RunStart(self._table)
        tick = meter.tick(interval, patience)
        self._plan_retries()
        lifetimes = Lifetimes(self._events_only, meter.present())
        yield View(self._table, tick, lifetimes=lifetimes, reads=meter.reads())

    def wait(self, descriptors: Sequence[int], seconds: float | None = None) -> list[int]:
        """Waits so long, or for a readable descriptor, polling counters that could wrap unseen."""
        end = monotonic() + (_FOR_EVER if seconds is None else seconds)
        while True:
            poll = self._meter.next_poll_ns()
            ahead = _FOR_EVER if poll is None else (poll - self._clock()) / 1e9
            if ahead <= 0:
                self._meter.poll(_POLL_WAIT)
            left = max(end - monotonic(), 0)
            pause = max(min(left, ahead), 0)
            if (readable := wait_readable(descriptors, pause)) or pause == left:
                return readable

    def _follow_plan(self, renew: Collection[DeviceKey]) -> None:
        self._is_outdated = False
        plan = self._selection.plan(self._catalog, self._target)
        self._meter.update(plan.query.events, renew)
        self._catalog._release_retired({batch.pmu for batch in self._meter.layout.batch_rows})
        self._adopt(plan)

    def _failed_devices(self) -> set[DeviceKey]:
        """Those that lack something for a reason that may pass, and are not being looked for."""
        table = self._table
        reasons = [(row.pmu, row.failure) for row in table.events]
        reasons += [(metric.row.pmu, metric.formula.missing) for metric in table.metrics]
        names = {name for name, why in reasons if why and not why.unsupported}
        failed = {
            key for name, (key, pmu) in table.pmus.items() if name in names and not pmu.absent
        }
        batches = self._meter.layout.batch_rows
        failed |= {
            batch.device for batch in batches if batch.failure and not batch.failure.unsupported
        }
        return failed - {batch.device for batch in batches if batch.lost}

    def _plan_retries(self) -> None:
        """A device is often listed before it is ready, and its node may appear later still."""
        first = self._clock() / 1e9 + _FIRST_RETRY, _FIRST_RETRY
        self._retries = {key: self._retries.get(key, first) for key in self._failed_devices()}

    def _due_retries(self) -> set[DeviceKey]:
        now = self._clock() / 1e9
        due = set()
        for key, (at, pause) in self._retries.items():
            if at <= now and not self._catalog._registry.is_busy(key):
                pause = min(2 * pause, _LAST_RETRY)
                self._retries[key] = now + pause, pause
                if self._is_worth_reopening(key):
                    due.add(key)
        return due

    def _is_worth_reopening(self, key: DeviceKey) -> bool:
        """Reopening loses an interval of what works, so it is done only if more would open."""
        catalog, layout = self._catalog, self._meter.layout
        if all(batch.has_given_up for batch in layout.batch_rows if batch.device == key):
            return True
        if catalog._offers_more(key):
            return True
        failed = [
            event
            for event, rows in zip(self._events, layout.event_rows, strict=True)
            if not event.missing and catalog._registry.key(event.pmu) == key
            if (why := layout.rows[rows[0]].failure) and not why.unsupported
        ]
        with closing(Meter(catalog, failed, self._target)) as trial:
            return any(
                batch.opening and batch.opening.positions for batch in trial.layout.batch_rows
            )
