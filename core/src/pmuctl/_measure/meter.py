"""Opens a set of events on a target and reads them, tick by tick."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from time import monotonic

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Scope
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._measure.account import Ledger
from pmuctl._measure.batch import Batch, Snapshot
from pmuctl._measure.plan import plan_batches
from pmuctl._measure.rows import Aggregation, lay_out
from pmuctl._measure.tick import DISABLED, Raw, Sums, Tick
from pmuctl._measure.totals import Totals
from pmuctl._plugins.workers import Job, Lane
from pmuctl._resolve.catalog import Catalog

_THREAD_GAUGE = Missing("a gauge cannot be summed over threads", "use --per-thread")
_TARGET_ENDED = Missing("the target ended before counting began")

#: When the batches were read, and each one's snapshot; None for one that was passed over.
Sweep = tuple[int, list[Snapshot | None]]


class _Source:
    """A batch with its ledger and its schedule."""

    __slots__ = ("batch", "every_ns", "has_counters", "ledger", "new_ledger", "poll_ns", "read_ns")

    def __init__(self, batch: Batch, rows: list[int], scale: bool) -> None:
        self.batch = batch
        blame = functools.partial(batch.explain, doing="in read")
        self.new_ledger = functools.partial(Ledger, batch.events, rows, blame, scale=scale)
        self.ledger = self.new_ledger()
        self.has_counters = any(event.kind == "counter" for event in batch.events)
        self.every_ns = int((batch.events[0].every or 0) * 1e9)
        gaps = [event.max_gap for event in batch.events if event.max_gap]
        # Half the safe gap leaves room for a late wake-up.
        self.poll_ns = int(min(gaps) * 1e9 / 2) if gaps else 0
        self.read_ns = 0


def _jobs(batches: Iterable[Batch], method: Callable[[Batch], Callable[[], None]]) -> list[Job]:
    """Calls of a method of the batches that may block, for other threads: a PMU's in turn."""
    calls: dict[Lane, list[Batch]] = {}
    for batch in batches:
        if batch.may_block:
            calls.setdefault(batch.lane, []).append(batch)

    def in_turn(turns: list[Batch]) -> Callable[[], object]:
        return method(turns[0]) if len(turns) == 1 else lambda: [method(b)() for b in turns]

    return [(lane, in_turn(turns)) for lane, turns in calls.items()]


class Meter:
    """The path that every command and the library take from resolved events to counts."""

    def __init__(
        self,
        catalog: Catalog,
        events: Sequence[ResolvedEvent],
        target: Target,
        *,
        aggregation: Aggregation = "global",
        scale: bool = True,
    ) -> None:
        self.events = events
        self.clock = catalog.host.clock
        self.closed = False
        self._catalog = catalog
        self._workers = catalog._registry.workers
        self._timeout = catalog.read_timeout
        self._batches, left_out = plan_batches(catalog, events, target)
        try:
            self._call(_jobs(self._batches, lambda batch: batch.open), None)
            for batch in self._batches:
                if not batch.may_block:
                    batch.open()
        except BaseException:
            self.close()
            raise
        live = [batch for batch in self._batches if not batch.thread_ended]
        self.rows, batch_rows, self.event_rows = lay_out(
            catalog.host, events, live, target, aggregation
        )
        self.sources = [_Source(b, rows, scale) for b, rows in zip(live, batch_rows, strict=True)]
        self.polled = [source for source in self.sources if source.poll_ns]
        self._any_seldom = any(source.every_ns for source in self.sources)
        self._slow_reads = _jobs(live, lambda batch: batch.read)
        self._baselined = [source for source in self.sources if source.has_counters]
        #: The rows that can never have a number.
        self.hopeless = self._find_hopeless(left_out, batch_rows)
        self._sums = Sums(len(self.rows))
        self._totals = Totals(self.rows)
        self.counting = False
        self._start_ns = self._counted_ns = self._since_ns = 0

    def _find_hopeless(
        self, left_out: dict[int, Missing], batch_rows: list[list[int]]
    ) -> dict[int, Missing]:
        reasons = {row: why for index, why in left_out.items() for row in self.event_rows[index]}
        hopeful = set()
        for source, rows in zip(self.sources, batch_rows, strict=True):
            batch, opening = source.batch, source.batch.opening
            for at, row in enumerate(rows):
                why = opening.failed.get(at) if opening else None if batch.lost else batch.failure
                about = self.rows[row]
                if about.kind == "gauge" and about.counters > 1 and batch.target.thread:
                    why = _THREAD_GAUGE
                if why is None:
                    hopeful.add(row)
                else:
                    reasons[row] = why
        return {
            row: reasons.get(row, _TARGET_ENDED)
            for row in range(len(self.rows))
            # The sum of only those CPUs or threads on which it opened would be a wrong number.
            if row in reasons or row not in hopeful
        }

    def _call(self, jobs: Sequence[Job], wait: float | None) -> None:
        if wait is None:  # no later tick will pick a late value up
            self._workers.await_free((lane for lane, _ in jobs), self._timeout)
        self._workers.run(jobs, self._timeout if wait is None else min(wait, self._timeout))

    def _fetch(self, sources: Sequence[_Source], wait: float | None, baseline: bool) -> int:
        """Reads the sources into their inboxes. Returns when the quick ones were read.

        The quick ones come last at a baseline and first otherwise, so that they do not count the
        wait for the slow ones. Those get `wait` seconds; with None, the whole read timeout.
        """
        slow = self._slow_reads
        if slow and len(sources) < len(self.sources):
            slow = _jobs((source.batch for source in sources), lambda batch: batch.read)
        if slow and baseline:
            self._call(slow, wait)
        for source in sources:
            if not source.batch.may_block:
                source.batch.read()
        now = self.clock()
        if slow and not baseline:
            self._call(slow, wait)
        return now

    def sweep(self, *, baseline: bool = False, polled_only: bool = False) -> Sweep:
        """Snapshots for a `Span`, which bypass the meter's own accounts."""
        due = self._baselined if baseline else self.polled if polled_only else self.sources
        if self._slow_reads:  # a value that is late for one sweep is too old for the next
            slow = [source.batch for source in self.sources if source.batch.may_block]
            self._workers.await_free([batch.lane for batch in slow], self._timeout)
            for batch in slow:
                batch.inbox.clear()
        now = self._fetch(due, None, baseline)
        snapshots: list[Snapshot | None] = []
        for source in self.sources:
            if source.batch.inbox:
                snapshots.append(source.batch.inbox.pop())
            elif source in due:
                snapshots.append((now, None, self._why_late(source.batch)))
            else:
                snapshots.append(None)
        return now, snapshots

    def _read(
        self, sources: Sequence[_Source], wait: float | None, *, baseline: bool = False
    ) -> int:
        """Reads the sources, and posts what has arrived."""
        now = self._fetch(sources, wait, baseline)
        sums = None if baseline else self._sums
        for source in sources:
            source.read_ns = now
            inbox = source.batch.inbox
            if not inbox:
                source.ledger.fail(self._why_late(source.batch))
            while inbox:
                source.ledger.post(inbox.popleft(), sums)
        return now

    def _why_late(self, batch: Batch) -> Missing:
        if monotonic() - batch.lane.since >= self._timeout:
            return self._catalog._no_answer(batch.pmu)
        return Missing(f"{batch.pmu.name} had not answered when the interval ended")

    def start(self, *, counting: bool = True) -> None:
        """Takes the baseline, unless counting is to begin disabled, and starts the clock."""
        if counting:
            self.enable()
        self._start_ns = self._since_ns if counting else self.clock()

    def start_unread(self) -> None:
        """Starts without a baseline, for a caller that wants only `present` values."""
        self._start_ns = self._since_ns = self.clock()
        self.counting = True
        for source in self.sources:
            source.ledger.restart(self._start_ns)

    def enable(self) -> None:
        if self.counting:
            return
        for source in self.sources:
            source.batch.inbox.clear()
            source.ledger.restart(self.clock())
        self._read(self._baselined, None, baseline=True)
        for source in self._baselined:
            source.ledger.note_behind()
        self.counting, self._since_ns = True, self.clock()

    def disable(self) -> None:
        if self.counting:
            self._counted_ns += self._read(self.sources, None) - self._since_ns
            self._settle()
            self.counting = False

    @property
    def start_ns(self) -> int:
        return self._start_ns

    def next_poll_ns(self) -> int | None:
        """When an event that declares a longest safe gap must next be read."""
        if not self.polled or not self.counting:
            return None
        return min(max(source.read_ns, self._since_ns) + source.poll_ns for source in self.polled)

    def poll(self, wait: float) -> None:
        now = self.clock()
        due = [source for source in self.polled if source.read_ns + source.poll_ns <= now]
        self._read(due, wait)

    def tick(self, interval: float | None = None, *, wait: float = float("inf")) -> Tick:
        """Ends an interval, honouring `every=`. Slow sources get at most `wait` seconds.

        Without `interval`, it is the last tick, at which everything is read.
        """
        if self.counting:
            if interval is None:
                now = self._read(self.sources, None)
            else:
                now = self._read(self._due(interval) if self._any_seldom else self.sources, wait)
            self._counted_ns += max(now - self._since_ns, 1)
            self._since_ns = now
            self._settle()
        else:
            now = self.clock()

        sums, self._sums = self._sums, Sums(len(self.rows))
        if not self._counted_ns:
            sums.missing = dict.fromkeys(range(len(self.rows)), DISABLED)
        sums.rule_out(self.hopeless)
        tick = sums.close(now - self._start_ns, self._counted_ns)
        self._counted_ns = 0
        self._totals.add(tick)
        return tick

    def _due(self, interval: float) -> list[_Source]:
        soon = self.clock() + interval * 5e8
        return [s for s in self.sources if not s.read_ns or s.read_ns + s.every_ns <= soon]

    def _settle(self) -> None:
        for source in self.sources:
            source.ledger.settle(self._sums)

    def total(self) -> Tick:
        """The sum of the ticks so far."""
        total = self._totals.total()
        for row, why in self.hopeless.items():
            total.raws[row] = why
        return total

    def present(self) -> list[Raw]:
        """As of the last tick: each device's own totals, and for other rows the run's."""
        values = self.total().raws
        devices: dict[int, Raw] = {}
        for source in self.sources:
            if source.batch.pmu.scope is Scope.DEVICE:
                for row, value in zip(source.ledger.rows, source.ledger.present(), strict=True):
                    other = devices.get(row, 0)  # of a PMU that merges into the same row
                    if isinstance(other, int):
                        devices[row] = value + other if isinstance(value, int) else value
        return [self.hopeless.get(row) or devices.get(row, raw) for row, raw in enumerate(values)]

    def read_times(self) -> dict[int, int]:
        """By row: when its source last gave a snapshot, on the host's clock."""
        ledgers = sorted((source.ledger for source in self.sources), key=lambda each: each.read_at)
        return {row: ledger.read_at for ledger in ledgers for row in ledger.rows}

    def troubles(self) -> list[tuple[int, Missing]]:
        """What is already known to be wrong, by row: failed opens, and failed baselines."""
        found = dict(self.hopeless)
        for source in self.sources:
            for at, why in source.ledger.failing.items():
                found.setdefault(source.ledger.rows[at], why)
        return sorted(found.items())

    def narrowings(self) -> list[tuple[int, Missing]]:
        """The rows that count less than was asked, and why."""
        return [
            (source.ledger.rows[at], Missing(narrowed.reason, narrowed.remedy))
            for source in self.sources
            if source.batch.opening
            for at, narrowed in source.batch.opening.narrowed.items()
        ]

    def close(self) -> None:
        """Closes each batch, after the call that it has in flight, if any."""
        self.closed = True
        while self._batches:
            batch = self._batches.pop()
            self._workers.when_free(batch.lane, batch.close)
