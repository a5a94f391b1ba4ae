"""Keeps batches open and takes their snapshots, each under its deadline."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from time import monotonic

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._measure.batch import Batch, Snapshot
from pmuctl._measure.plan import plan_batches
from pmuctl._plugins.registry import DeviceKey
from pmuctl._plugins.workers import in_turn
from pmuctl._resolve.catalog import Catalog

#: When it began or, for a baseline, ended; the snapshots; one for each read that is yet to end.
Sweep = tuple[int, list[Snapshot], Sequence[Snapshot]]

#: A baseline that is older than this by the end of the wait for others is taken again.
_STALE_NS = 50_000_000


class Schedule:
    """Some of the batches, in the order of reading them."""

    __slots__ = ("at_exec", "batches", "behind", "jobs", "pushed", "quick", "slow")

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches = batches
        # What counts the target is read closest to its start and its end.
        quick = (batch for batch in batches if not (batch.may_block or batch.pmu.pushed))
        self.quick = sorted(quick, key=lambda batch: batch.is_device)
        self.pushed = [batch for batch in batches if batch.pmu.pushed]
        self.slow = [batch for batch in batches if batch.may_block]
        self.jobs = in_turn((batch.queue, batch.read_into_inbox) for batch in self.slow)
        #: The queues whose call in flight is worth waiting behind: it may be only a poll.
        self.behind = {batch.queue for batch in self.slow if batch.poll_ns}
        self.at_exec = any(batch.starts_at_exec for batch in self.quick)

    def wait_behind_recent(self, seconds: float) -> None:
        """Also waits behind calls that began in the last `seconds`, as those may not be hung."""
        since = monotonic() - seconds
        self.behind |= {batch.queue for batch in self.slow if batch.queue.since > since}


class Reader:
    def __init__(self, catalog: Catalog, target: Target) -> None:
        self._catalog = catalog
        self._target = target
        self._clock = catalog.host.clock
        self._workers = catalog._registry.workers
        self._open: list[Batch] = []
        self._has_polled_meanwhile = False
        #: The PMUs to ask for news after each round of reads, and those that have had some.
        self.growing: Sequence[Pmu] = ()
        self.grown: set[Pmu] = set()
        #: Where any is pushed: when the latest sweep had read all the others.
        self.swept_ns = 0
        self.everything = self.polled = self._counters = Schedule(())

    def update(
        self, events: Sequence[ResolvedEvent], renew: Collection[DeviceKey] = ()
    ) -> dict[int, Missing]:
        """Has just these events open. Returns, by index, why each that is in no batch is not.

        A batch that has not changed stays open, unless its device is in `renew`.
        """
        planned, left_out = plan_batches(self._catalog, events, self._target)
        counted = {batch.pmu for batch in planned if batch.has_counters}
        unread = (pmu for pmu in self.growing if not (pmu.pushed or pmu in counted))
        planned += [Batch(self._catalog, pmu, [], [], self._target) for pmu in unread]
        old = {batch.signature(): batch for batch in self._open if batch.device not in renew}
        batches = []
        for batch in planned:
            batches.append(old.pop(batch.signature(), batch) if old else batch)
            batches[-1].indexes = batch.indexes
        kept = set(batches)
        self._close([batch for batch in self._open if batch not in kept])
        self._adopt(batches)
        return left_out

    def add(self, events: Sequence[ResolvedEvent]) -> tuple[list[Batch], dict[int, Missing]]:
        """Opens further events, in batches of their own."""
        batches, left_out = plan_batches(self._catalog, events, self._target)
        self._adopt(self._open + batches)
        return batches, left_out

    def _adopt(self, batches: list[Batch]) -> None:
        self._open = batches
        new = Schedule([batch for batch in batches if not batch.was_tried])
        timeout = self._catalog.read_timeout
        self._workers.run(in_turn((batch.queue, batch.open) for batch in new.slow), timeout)
        for batch in (*new.quick, *new.pushed):
            batch.open()
        live = [batch for batch in batches if not batch.thread_ended]
        self.everything = Schedule(live)
        self.polled = Schedule([batch for batch in live if batch.poll_ns])
        self._counters = Schedule([batch for batch in live if batch.has_counters])

    def baseline(self) -> Sweep:
        """Reads the counters. Slow ones come first, so that the others don't count the wait."""
        due = self._counters
        snapshots = self._slow_baseline(due) if due.slow else []
        for batch in self.polled.quick:
            batch.inbox.clear()
        if self.growing:
            self.ask_for_news()
        snapshots += [batch.read() for batch in reversed(due.quick)]
        now = self._clock()
        if due.pushed:
            snapshots += _read_pushed(due, now)
        return now, _stamped(snapshots, now) if due.at_exec else snapshots, ()

    def ask_for_news(self) -> None:
        self.grown.update(filter(self._catalog._has_news, self.growing))

    def snapshots_as_of(self, batches: Sequence[Batch], now: int) -> list[Snapshot]:
        """Reads these batches for a sweep that began at `now`, and asks for no news."""
        due = Schedule(batches)
        slow, late = self._read_slow(due, None, None)
        return [batch.read() for batch in due.quick] + slow + late + _read_pushed(due, now)

    def prompt_baseline(self, cancelled: Callable[[], object]) -> Sweep:
        """For a target that is not waiting for us: slow counters come last."""
        now, snapshots, _ = self.read(self._counters, None, cancelled)
        return now, list({snapshot[0]: snapshot for snapshot in snapshots}.values()), ()

    def _slow_baseline(self, due: Schedule) -> list[Snapshot]:
        latest: dict[Batch, Snapshot] = {}
        while due.slow:
            snapshots, late = self._read_slow(due, None, None)
            now = self._clock()
            latest.update({snapshot[0]: snapshot for snapshot in snapshots + late})
            # Each round has fewer batches than the last, so this ends.
            due = Schedule(
                [
                    batch
                    for batch, started, ended, opening, _ in map(latest.__getitem__, due.slow)
                    if opening and now - ended > max(_STALE_NS, 4 * (ended - started))
                ][: len(due.slow) - 1]
            )
        return list(latest.values())

    def read(
        self,
        due: Schedule,
        wait: float | None = None,
        cancelled: Callable[[], object] | None = None,
    ) -> Sweep:
        """Slow batches get `wait` seconds. With None, no later sweep will pick a late value up."""
        now = self._clock()
        snapshots = [batch.read() for batch in due.quick]
        if self._has_polled_meanwhile:
            snapshots[:0] = [each for batch in due.quick for _, each in _drain(batch.inbox)]
        if wait is None and due.at_exec:
            snapshots = _stamped(snapshots, now)
        late: Sequence[Snapshot] = ()
        if due.slow:
            slow, late = self._read_slow(due, wait, cancelled)
            snapshots += slow
        if self.growing or due.pushed:
            self.swept_ns = self._clock()
            self.ask_for_news()
            snapshots += _read_pushed(due, now)
        if wait is None and late:
            return now, [*snapshots, *late], ()
        return now, snapshots, late

    def _read_slow(
        self, due: Schedule, wait: float | None, cancelled: Callable[[], object] | None
    ) -> tuple[list[Snapshot], list[Snapshot]]:
        started = self._clock()
        for batch in due.slow:
            batch.asked += 1
        timeout = self._catalog.read_timeout
        if wait is None:
            self._workers.run(due.jobs, timeout, cancelled=cancelled)
        else:
            look = partial(self._poll_meanwhile, cancelled) if self.polled.batches else cancelled
            self._workers.run(due.jobs, timeout, wait=wait, behind=due.behind, cancelled=look)
        snapshots: list[Snapshot] = []
        late: list[Snapshot] = []
        for batch in due.slow:
            inbox, answered = batch.inbox, 0
            while inbox and answered != batch.asked:  # what follows is the next interval's
                answered, snapshot = inbox.popleft()
                snapshots.append(snapshot)
            if answered != batch.asked:
                late.append((batch, started, self._clock(), None, self._why_late(batch)))
        return snapshots, late

    def _poll_meanwhile(self, cancelled: Callable[[], object] | None) -> object:
        """One slow device must not make another's counter wrap unseen."""
        now = self._clock()
        for batch in self.polled.batches:
            if batch.read_at + batch.poll_ns <= now and not batch.queue.busy:
                self._has_polled_meanwhile = True
                if batch.may_block:
                    job = batch.queue, batch.read_into_inbox
                    self._workers.run([job], self._catalog.read_timeout, wait=0)
                else:
                    batch.read_into_inbox()
        return cancelled is not None and cancelled()

    def _why_late(self, batch: Batch) -> Missing:
        if batch.queue.is_overdue(self._catalog.read_timeout):
            return self._catalog._no_answer(batch.pmu)
        return Missing(f"{batch.pmu.name} had not answered when the interval ended")

    def close(self) -> None:
        batches, self._open = self._open, []
        self._close(batches[::-1])

    def _close(self, batches: list[Batch]) -> None:
        """Each after the call that it has in flight, if any."""
        for batch in batches:
            if not batch.may_block:
                batch.close()
        slow = [(batch.queue, batch.close) for batch in batches if batch.may_block]
        self._workers.finish(slow, self._catalog.read_timeout)


def _drain(inbox: deque[tuple[int, Snapshot]]) -> Iterator[tuple[int, Snapshot]]:
    while inbox:
        yield inbox.popleft()


def _read_pushed(due: Schedule, now: int) -> list[Snapshot]:
    return [(batch, now, now, *batch.read()[3:]) for batch in due.pushed]


def _stamped(snapshots: list[Snapshot], now: int) -> list[Snapshot]:
    """Dates a command's own counters `now`: they do not move before its exec or after its end."""
    return [(s[0], now, now, s[3], s[4]) if s[0].starts_at_exec else s for s in snapshots]
