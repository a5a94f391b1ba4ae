"""Opens a set of events on a target and reads them, tick by tick."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from pmuctl._api.events import ResolvedEvent
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._api.target import Target
from pmuctl._measure.accounts import Accounts
from pmuctl._measure.batch import Batch
from pmuctl._measure.hotplug import NewCpus
from pmuctl._measure.layout import Layout, lay_out
from pmuctl._measure.reader import Reader, Schedule, Sweep
from pmuctl._measure.rows import UNSPLIT, Split
from pmuctl._measure.tick import Raw, Tick
from pmuctl._measure.totals import Totals
from pmuctl._plugins.registry import DeviceKey
from pmuctl._resolve.catalog import Catalog

if TYPE_CHECKING:
    from pmuctl._measure.refresh import RefreshWait
    from pmuctl._measure.removed_cgroups import RemovedCgroups

#: No later tick makes up for the last, so at a short interval it waits at least so many seconds.
_LAST_WAIT = 0.1


_FOR_EVER = float("inf")


class Growth(Protocol):
    """The events that may join a run."""

    @property
    def growing(self) -> Collection[Pmu]: ...

    def grow(self, pmus: Collection[Pmu]) -> Mapping[int, ResolvedEvent]:
        """Those that these PMUs now have, by index: a pending event's, or the next that is free."""


class Meter:
    """The path that every command and the library take from resolved events to ticks."""

    def __init__(
        self,
        catalog: Catalog,
        events: Sequence[ResolvedEvent],
        target: Target,
        *,
        split: Split = UNSPLIT,
        scale: bool = True,
        totalled: bool = True,
        refresh_wait: RefreshWait | None = None,
        growth: Growth | None = None,
    ) -> None:
        """Unless it is `totalled`, `total` has only the times. With `growth` it must not be."""
        self.clock = catalog.host.clock
        self.closed = False
        self._refresh_wait = refresh_wait
        self._new_cpus = NewCpus.of(catalog.host, target.cpus) if target.cpus else None
        self._removed_cgroups: RemovedCgroups | None = None
        self._doubt: Missing | None = None
        self.reader = Reader(catalog, target)
        self._growth, self.reader.growing = growth, list(growth.growing if growth else ())
        self._host, self._target, self._split = catalog.host, target, split
        #: When each batch that has a schedule of its own was last read.
        self._read_ns: dict[Batch, int] = {}
        #: Intervals that have been read and not yet given out, before and after the accounts.
        self._held: deque[Sweep] = deque()
        self._finished: deque[Tick] = deque()
        try:
            self.layout = self._open(events, ())
        except BaseException:
            self.close()
            raise
        self._accounts = Accounts(self.layout, scale=scale)
        self._totals = Totals(self.layout.rows if totalled else ())

    def _open(self, events: Sequence[ResolvedEvent], renew: Collection[DeviceKey]) -> Layout:
        def open_all(events: Sequence[ResolvedEvent]) -> Layout:
            left_out = self.reader.update(events, renew)
            return self._lay_out(events, self.reader.everything.batches, left_out)

        if not self._split.cgroups:
            return open_all(events)
        from pmuctl._measure.each_cgroup import open_in_each

        return open_in_each(self._split.cgroups, events, open_all)

    def _lay_out(
        self, events: Sequence[ResolvedEvent], own: Sequence[Batch], left_out: Mapping[int, Missing]
    ) -> Layout:
        batches = self.reader.everything.batches
        self._any_seldom = any(batch.every_ns for batch in batches)
        self._read_ns = {b: self._read_ns.get(b, 0) for b in batches if b.every_ns or b.poll_ns}
        if any(batch.target.cgroup for batch in batches):
            from pmuctl._measure.removed_cgroups import RemovedCgroups

            self._removed_cgroups = RemovedCgroups(batches)
        return lay_out(self._host, events, own, left_out, self._target, self._split)

    def _join(self, sweep: Sweep) -> bool:
        """Opens any events that PMUs have learnt of, and adds their readings to the sweep."""
        grown, self.reader.grown = self.reader.grown, set()
        if not (grown and self._growth and (joining := self._growth.grow(grown))):
            return False
        events = list(joining.values())
        batches, left_out = self.reader.add(events)
        self.layout = self.layout.joined(self._lay_out(events, batches, left_out), [*joining])
        self._accounts.join(self.layout)
        sweep[1].extend(self.reader.snapshots_as_of(batches, sweep[0]))
        return True

    def update(self, events: Sequence[ResolvedEvent], renew: Collection[DeviceKey] = ()) -> None:
        """Goes on with other events and rows. Batches that stay keep their baselines and totals."""
        self.layout = self._open(events, renew)
        sources = self._accounts.rearrange(self.layout, self.clock())
        so_far, self._totals = self._totals.total(), Totals(self.layout.rows)
        self._totals.add(so_far.rearranged(sources))

    def start(self, *, counting: bool = True) -> None:
        """Takes the baseline, unless counting is to begin disabled, and starts the clock."""
        if counting:
            self.enable()
        else:
            self.reader.ask_for_news()
        self._accounts.start_ns = self._accounts.since_ns if counting else self.clock()

    def start_without_baseline(self) -> None:
        """Starts the clock. Each counter's first reading is then its baseline."""
        self._accounts.start_ns = self.clock()
        self._accounts.resume((self.start_ns, [], ()))

    def enable(self, cancelled: Callable[[], object] | None = None) -> None:
        """Give `cancelled` if the target is running on meanwhile."""
        if not self._accounts.counting:
            baseline = self._baseline(cancelled)
            if self._join(baseline) and not cancelled:  # opening must not count as run time
                self._join(baseline := self._baseline(cancelled))
            self._accounts.resume(baseline)
            self._note_read([snapshot[0] for snapshot in baseline[1]], baseline[0])

    def _baseline(self, cancelled: Callable[[], object] | None) -> Sweep:
        if cancelled:
            return self.reader.prompt_baseline(cancelled)
        if self._refresh_wait:
            return self._refresh_wait.baseline(self.reader)
        return self.reader.baseline()

    def disable(self) -> None:
        if self._accounts.counting:
            now = self._read(self.reader.everything, None, None)[0]
            self._mark_unseen(now, at_once=True)
            self._accounts.pause(now)

    def doubt(self, why: Missing) -> None:
        """Makes every number partial, from this interval on."""
        self._catch_up()
        self._doubt = self._doubt or why

    def doubt_interval(self, why: Missing) -> None:
        """Makes every number of this interval partial, and so the totals that it is in."""
        self._catch_up()
        self._accounts.mark_all(why)

    @property
    def start_ns(self) -> int:
        return self._accounts.start_ns

    def next_poll_ns(self) -> int | None:
        """When an event that declares a longest safe gap must next be read."""
        polled, accounts = self.reader.polled.batches, self._accounts
        if not polled or not accounts.counting:
            return None
        return min((self._read_ns[b] or accounts.since_ns) + b.poll_ns for b in polled)

    def poll(self, wait: float, cancelled: Callable[[], object] | None = None) -> None:
        now = self.clock()
        due = [b for b in self.reader.polled.batches if self._read_ns[b] + b.poll_ns <= now]
        self._read(Schedule(due), wait, cancelled)

    def tick(self, interval: float, wait: float) -> Tick:
        """Ends an interval, honouring `every=`. Slow sources get at most `wait` seconds."""
        return self._end_interval(self._read(self._due(interval), wait, None)[0])

    def tick_unless(
        self, cancelled: Callable[[], object], interval: float, wait: float, *, is_last: bool
    ) -> Tick | None:
        """As `tick`. If the wait for a slow source is cancelled, the interval goes on.

        The last reads everything, whatever `every=` says, to complete the totals.
        """
        if is_last:
            due, wait = Schedule(self.reader.everything.batches), max(wait, _LAST_WAIT)
            due.wait_behind_recent(_LAST_WAIT)
        else:
            due = self._due(interval)
        now, _, late = self._read(due, wait, cancelled)
        return None if late and cancelled() else self._end_interval(now, is_last)

    @property
    def can_hold(self) -> bool:
        """Whether what is to be read does not depend on what the readings were."""
        return self._accounts.counting and not (self._read_ns or self.reader.growing)

    def hold_tick(self, cancelled: Callable[[], object], wait: float) -> bool:
        """As `tick_unless`, but only reads, and says whether the interval has ended.

        Python is several times quicker with warm CPU caches, so ticks are finished together.
        """
        sweep = self.reader.read(self.reader.everything, wait, cancelled)
        if sweep[2] and cancelled():
            self._add(sweep)
            return False
        self._held.append(sweep)
        return True

    @property
    def held(self) -> int:
        return len(self._held)

    def has_held_since(self, time_ns: int) -> bool:
        return bool(self._finished or (self._held and self._held[0][0] <= time_ns))

    def held_ticks(self) -> Iterator[Tick]:
        """They come before any tick that has been returned since they were held."""
        while self._finished or self._held:
            yield self._finished.popleft() if self._finished else self._finish_held()

    def _finish_held(self) -> Tick:
        sweep = self._held.popleft()
        self._accounts.add(sweep)
        return self._close_interval(sweep[0], False)

    def _catch_up(self) -> None:
        """Finishes the held sweeps, since the accounts must get sweeps in order."""
        while self._held:
            self._finished.append(self._finish_held())

    def tick_at_mark(self, cancelled: Callable[[], object]) -> Tick:
        """Ends an interval early, by reading everything."""
        due = Schedule(self.reader.everything.batches)
        due.behind = {batch.queue for batch in due.slow}
        return self._end_interval(self._read(due, _FOR_EVER, cancelled)[0], True)

    def tick_after_end(self) -> Tick:
        """For a mark that came in after the last tick. No time passes; what is pushed is read."""
        now = self.start_ns + self._totals.total().time_ns
        self.reader.ask_for_news()
        if self._accounts.counting:
            pushed = self.reader.everything.pushed
            self._add((now, self.reader.snapshots_as_of(pushed, now), ()))
        return self._end_interval(now)

    def _due(self, interval: float) -> Schedule:
        due = self.reader.everything
        if self._any_seldom:
            soon, read_ns = self.clock() + interval * 5e8, self._read_ns
            due = Schedule(
                [b for b in due.batches if not read_ns.get(b) or read_ns[b] + b.every_ns <= soon]
            )
        return due

    def last_tick(self) -> Tick:
        """Ends an interval by reading everything, and waiting as long as a device may take."""
        return self._end_interval(self._read(self.reader.everything, None, None)[0], True)

    def _end_interval(self, now: int, ends_total: bool = False) -> Tick:
        """It `ends_total` if it is the last of a run or of a phase."""
        self._catch_up()
        return self._close_interval(now, ends_total)

    def _close_interval(self, now: int, ends_total: bool) -> Tick:
        if (self._new_cpus or self._removed_cgroups) and self._accounts.counting:
            self._mark_unseen(now, at_once=ends_total)
        if self._doubt:
            self._accounts.mark_batches(self.layout.batch_rows, self._doubt)
        tick = self._accounts.end_interval(now)
        self._totals.add(tick)
        return tick

    def _mark_unseen(self, now: int, *, at_once: bool) -> None:
        """For the changes to the target that no reading shows."""
        if self._new_cpus and (why := self._new_cpus.look(now, at_once=at_once)):
            self._accounts.mark_cpus(why)
        if cgroups := self._removed_cgroups:
            self._accounts.mark_batches(cgroups.look(now, at_once=at_once), cgroups.why)

    def _read(
        self, due: Schedule, wait: float | None, cancelled: Callable[[], object] | None
    ) -> Sweep:
        if not self._accounts.counting:
            self.reader.ask_for_news()
            return self.clock(), [], ()
        sweep = self.reader.read(due, wait, cancelled)
        if wait is None and self._refresh_wait:
            self._refresh_wait.complete(self.reader, sweep)
        self._add(sweep)
        if self._read_ns:
            self._note_read(due.batches, sweep[0])
        return sweep

    def _add(self, sweep: Sweep) -> None:
        self._catch_up()
        if self.reader.grown:
            self._join(sweep)
        self._accounts.add(sweep)

    def _note_read(self, batches: Sequence[Batch], now: int) -> None:
        self._read_ns.update({batch: now for batch in batches if batch in self._read_ns})

    def total(self) -> Tick:
        """The sum of the ticks so far."""
        return self._totals.total()

    def present(self) -> Tick:
        """As of the last tick: each device's own totals and levels; for other rows, the run's."""
        total, devices = self.total(), self._accounts.present()
        failures = self.layout.failures
        raws = [failures.get(row) or devices.get(row, raw) for row, raw in enumerate(total.raws)]
        return total._replace(
            raws=raws,
            windows=[total.duration_ns] * len(total.raws),
            partial={row: why for row, why in total.partial.items() if row not in devices},
            ranges={},
            histograms={**total.histograms, **self._accounts.present_histograms()},
            floats={row for row, raw in enumerate(raws) if type(raw) is float},
            lags=self._accounts.present_lags(),
        )

    def latest_readings(self) -> dict[int, Raw]:
        """By row, as the plugins gave them, except for what counts on CPUs."""
        return self._accounts.present(of_targets=True)

    def failing(self) -> dict[int, Missing]:
        return self._accounts.failing()

    def reads(self) -> dict[int, tuple[int, int]]:
        return self._accounts.reads()

    def close(self) -> None:
        self.closed = True
        self.reader.close()
