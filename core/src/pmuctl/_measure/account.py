"""The rules of measurement for one batch: baselines, wraps, resets and multiplexing."""

from __future__ import annotations

from collections.abc import Sequence
from operator import sub
from typing import TYPE_CHECKING, Any

from pmuctl._api.events import Event
from pmuctl._api.readings import Incomplete, Lagging, Missing, Range, Reset
from pmuctl._measure.batch import Batch, Opening, Snapshot, safe_gap
from pmuctl._measure.lag import Lag, worst
from pmuctl._measure.tick import (
    CAUGHT_UP,
    IDLE,
    LATE,
    LATE_START,
    NO_BASELINE,
    RESET,
    STARVED,
    UNSAFE_GAP,
    Rows,
    Sums,
    as_slice,
)
from pmuctl._measure.values import TOO_LARGE, are_integers, vetted

if TYPE_CHECKING:
    from pmuctl._api.histogram import Histogram

_OLDEST = 1e9  # seconds

#: Values that were read together, and the times for which they were enabled and running.
_Group = tuple[Sequence[Any], int, int]


class Account:
    """Turns a batch's snapshots into additions to its `rows`.

    `_add_one` states the rules. While a batch is all gauges or all plain counters and nothing is
    amiss, which is nearly always, `_add_groups` has the same effect a whole group at a time.
    """

    def __init__(self, batch: Batch, rows: Sequence[int], *, scale: bool) -> None:
        self.rows = rows
        self._batch = batch
        self._events = events = batch.events
        self._scale = scale
        self._gauges = {at for at, event in enumerate(events) if event.kind == "gauge"}
        self._uniform = all(map(_is_plain_gauge if self._gauges else _is_plain_counter, events))
        self._polled_peaks = [
            at for at in self._gauges if events[at].max_gap and events[at].summary != "last"
        ]
        #: Each histogram's last good reading; None if it had observed nothing.
        self.histograms: dict[int, Histogram | None] = {
            at: None for at, event in enumerate(events) if event.kind == "histogram"
        }
        #: The least and the greatest of this interval, for the gauges that need them.
        self._extremes: dict[int, tuple[float, float]] = {}
        self._opening: Opening | None = None
        #: Each event's last good reading, its enabled and running times, `read_at` and `read_ns`.
        self._last: list[tuple[Any, int, int, int, int] | None] = [None] * len(events)
        #: What to add for each counter's total: what it lost to wrapping, less its false rises.
        self._wrapped: dict[int, int] = {}
        #: On the fast path: the last snapshot, which is newer than `_last`, and its groups' rows.
        self._fast: list[_Group] = []
        self._fast_rows: list[Rows] = []
        self._awaits_baseline = self._was_read = self._is_late = False
        self._gauges_at = 0
        #: The middle of the latest read that gave a snapshot, and how long that read took.
        self.read_at = self.read_ns = 0
        self._opening_read_ns = 0
        #: The slack of this interval's earlier stretches, if counting was off in between.
        self._earlier_slack = 0
        #: How long the latest read was waited for, whatever came of it.
        self.waited_ns = 0
        #: This interval's window: what the fast path has added for all, and the rest by event.
        self.window_ns = 0
        self.more_ns: dict[int, int] = {}
        #: The last interval's `window_ns`, and the slack that its reads leave.
        self.ended_window = 0, 0
        #: The events whose latest reading failed.
        self.failing: dict[int, Missing] = {}
        #: Those that were failing when an interval ended.
        self._behind: dict[int, Missing] = {}
        #: Those whose only reading was a `Reset`: a baseline, but no total to show.
        self._doubted: dict[int, Missing] = {}
        #: Those whose latest reading leaves out what a later one will have.
        self._provisional: dict[int, Missing] = {}
        #: Those whose latest reading was `Lagging`.
        self.lags: dict[int, Lag] = {}

    def restart(self, now_ns: int) -> None:
        """Forgets every baseline. Unless one is added, the first snapshot serves as it."""
        self._last, self._fast = [None] * len(self._events), []
        self._awaits_baseline, self._was_read, self._is_late = True, False, False
        self._behind.clear()
        self._gauges_at = now_ns

    def join(self, since_ns: int, earlier_ns: int, sums: Sums) -> None:
        """Begins amid an interval: in a stretch since `since_ns`, after `earlier_ns` of others."""
        self.restart(since_ns)
        self._opening, self._awaits_baseline = self._batch.opening, False
        for at, event in enumerate(self._events):
            if at not in self._gauges and event.since_open:
                self._last[at] = 0, since_ns, since_ns, since_ns, 0
                self.more_ns[at] = earlier_ns
                sums.add((self.rows[at],), (0,), earlier_ns)
            elif at not in self._gauges and earlier_ns:
                sums.lost[self.rows[at]] = LATE_START

    def add_baseline(self, snapshot: Snapshot) -> None:
        self.add_snapshot(snapshot, None)
        self._awaits_baseline, self._opening_read_ns = False, self.read_ns
        self._behind.update(self.failing)

    def add_snapshot(self, snapshot: Snapshot, sums: Sums | None) -> None:
        """Adds the changes since the last snapshot to `sums`."""
        self._add_readings(snapshot, sums)
        if self.failing and sums is not None:
            for at in self._polled_peaks:  # the reading that was missed may have been the peak
                if (why := self.failing.get(at)) and not why.pending:
                    sums.lost[self.rows[at]] = why

    def _add_readings(self, snapshot: Snapshot, sums: Sums | None) -> None:
        _, started, ended, opening, readings = snapshot
        self.waited_ns = ended - started
        if opening is None or isinstance(readings, Missing):
            self._fail(readings)
            return
        if opening is not self._opening:
            # A new handle's counters do not continue from the old one's.
            self._opening, self._last, self._fast = opening, [None] * len(self._events), []
            self._wrapped.clear()
        # The source may have been sampled at any moment of the read.
        now = (started + ended) // 2
        try:
            groups = _split(readings, len(opening.positions), now)
        except Exception as error:
            self._fail(self._batch.blame(str(error)))
            return
        self._was_read, self._is_late = sums is not None, False
        if self._fast and sums is not None and self._add_groups(groups, sums):
            self.window_ns += now - self.read_at
            self.read_at, self.read_ns = now, ended - started
            return
        self._leave_fast_path()
        self.read_at, self.read_ns = now, ended - started
        self.failing = dict(opening.failed)
        indexes = _indexes(opening, groups)
        for (values, enabled, running), own in zip(groups, indexes, strict=True):
            for at, value in zip(own, values, strict=True):
                self._add_one(at, value, enabled, running, sums)
        if self._awaits_baseline:
            self._awaits_baseline, self._opening_read_ns = False, self.read_ns
        if (
            self._uniform
            and self.failing == opening.failed
            and all(are_integers(each[0]) for each in groups)
        ):
            self._fast = groups
            self._fast_rows = [as_slice([self.rows[at] for at in own]) for own in indexes]

    def note_late(self, snapshot: Snapshot) -> None:
        """For a read that missed its deadline. An earlier reading of this interval is kept."""
        if self._was_read:
            self._is_late = True
        else:
            self.add_snapshot(snapshot, None)

    def move_to(self, rows: Sequence[int]) -> None:
        self._leave_fast_path()
        self.rows = rows

    def _fail(self, why: Missing) -> None:
        """The batch gave no snapshot. Events that never opened keep their own reason."""
        self._leave_fast_path()
        self.failing = dict.fromkeys(range(len(self._events)), why)
        if self._opening is not None:
            self.failing.update(self._opening.failed)

    def _add_groups(self, groups: list[_Group], sums: Sums) -> bool:
        """Adds all of the snapshot, or else nothing."""
        fast = self._fast
        if len(groups) != len(fast):
            return False
        additions = []
        for at, (values, enabled, running) in enumerate(groups):
            last = fast[at]
            if len(values) != len(last[0]):
                return False
            if self._gauges:
                if not are_integers(values):
                    return False
                continue
            try:
                changes = list(map(sub, values, last[0]))
                total = sum(changes)
            except Exception:  # Missing, or whatever else a plugin gave
                return False
            time = enabled - last[1]
            has_risen = type(total) is int and total < TOO_LARGE and min(changes) >= 0
            if not has_risen or time <= 0 or time != running - last[2]:
                return False
            additions.append((self._fast_rows[at], changes, time))
        for rows, changes, time in additions:
            sums.add(rows, changes, time)
        self._fast = groups
        return True

    def _leave_fast_path(self) -> None:
        if self._fast:
            assert self._opening is not None
            readings = (
                (value, enabled, running, self.read_at, self.read_ns)
                for values, enabled, running in self._fast
                for value in values
            )
            for at, reading in zip(self._opening.positions, readings, strict=True):
                self._last[at] = reading
            self._fast = []

    def _add_one(self, at: int, value: Any, enabled: int, running: int, sums: Sums | None) -> None:
        given = value
        if type(value) is not int or not -TOO_LARGE < value < TOO_LARGE or at in self.histograms:
            value = vetted(value, self._events[at], self._batch.blame)
            if isinstance(value, Missing):
                self.failing[at] = value
                return
        if self._provisional:
            self._provisional.pop(at, None)
        if sums is not None:
            if isinstance(given, Incomplete) and given.why.pending:
                self._provisional[at], given = given.why, given.value
            elif isinstance(given, Incomplete):
                sums.lost[self.rows[at]], given = given.why, given.value
            if type(value) is float:
                sums.floats[self.rows[at]] = None
        observed = None
        if at in self.histograms:
            value, observed = self._observe(at, value)
        last = self._last[at]
        if self._doubted:
            self._doubted.pop(at, None)
        if last is None and isinstance(given, Reset):
            self._doubted[at] = given.why
        if self.lags or isinstance(given, Lagging):
            self._note_lag(at, given, is_first=last is None or sums is None)
        self._last[at] = value, enabled, running, self.read_at, self.read_ns
        if sums is None:
            return
        if at in self._gauges:
            self._note_extremes(at, value, given)
            return
        row, behind = self.rows[at], self._behind.pop(at, None)
        if last is None:
            if behind:
                sums.lost[row] = Missing(f"{NO_BASELINE}: {behind.reason}", behind.remedy)
            elif not self._awaits_baseline:
                sums.lost[row] = LATE_START
            return
        timed = enabled != self.read_at  # by its source, not by our clock
        change, enabled, running = value - last[0], enabled - last[1], running - last[2]
        if isinstance(given, Reset):
            sums.enabled[row] += max(enabled, 0) if timed and not running else 0
            self._discard(at, change, given.why, sums)
            return
        if behind:
            sums.shifted[row] = CAUGHT_UP
        event, window = self._events[at], self.read_at - last[3]
        if event.wraps_at:
            unwrapped = change + event.wraps_at
            if change < 0 <= unwrapped and self._could_gain(event, unwrapped, window):
                change = unwrapped
                self._wrapped[at] = self._wrapped.get(at, 0) + event.wraps_at
            if (gap := safe_gap(event)) and enabled > gap * 1e9:
                sums.lost[row] = UNSAFE_GAP
        if change < 0 or enabled < 0 or running < 0 or (at in self.histograms and not observed):
            self._discard(at, min(change, -1), RESET, sums)
            return
        if event.max_rate and not self._could_gain(event, change, window):
            limit = f"{event.max_rate:g} {event.unit}".strip()
            why = Missing(f"it rose by more than the {limit} a second that is possible")
            self._discard(at, change, why, sums)
            return
        if timed and enabled and not running and not change:
            sums.enabled[row] += enabled
            sums.lost[row] = STARVED
            return
        self.more_ns[at] = self.more_ns.get(at, 0) + window
        if timed and not running and not change:
            sums.idle[row] = IDLE
            return
        if 0 < running < enabled and self._scale:
            change = (change * enabled + running // 2) // running
        if observed:
            sums.observe(row, observed)
        if type(change) is float:  # as from 0.5 to 2
            sums.floats[row] = None
        sums.raws[row] += change
        sums.enabled[row] += enabled or 1
        sums.running[row] += running or 1

    def _observe(self, at: int, reading: Histogram) -> tuple[int, Histogram | None]:
        """The count, and what is new since the last reading; None if a bucket fell."""
        from pmuctl._measure import histograms

        last, self.histograms[at] = self.histograms[at], reading
        return histograms.count(reading), histograms.change(reading, last or histograms.EMPTY)

    def _note_extremes(self, at: int, value: float, given: object) -> None:
        seen = [value, *given[1:]] if isinstance(given, Range) else [value]
        if seen[1:] or at in self._extremes or self._events[at].summary != "last":
            seen += self._extremes.get(at, ())
            self._extremes[at] = min(seen), max(seen)

    def _add_gauge(self, at: int, value: float, span: int, sums: Sums) -> None:
        event, row = self._events[at], self.rows[at]
        least, greatest = self._extremes.get(at, (value, value))
        if least != greatest and not event.pmu.scope.per_cpu:
            sums.ranges[row] = (
                (least, None, greatest) if event.scale > 0 else (greatest, None, least)
            )
        if type(least) is float or type(greatest) is float:
            sums.floats[row] = None
        if event.summary != "last":
            value = greatest if (event.summary == "greatest") == (event.scale > 0) else least
        sums.add((row,), (value,), span)

    def _discard(self, at: int, change: int, why: Missing, sums: Sums) -> None:
        """Drops a false change. The lifetime total omits a rise, and restarts after a fall."""
        sums.discard(self.rows[at], why)
        self._wrapped[at] = self._wrapped.get(at, 0) - change if change >= 0 else 0

    def _note_lag(self, at: int, given: object, *, is_first: bool) -> None:
        if isinstance(given, Lagging):
            age, earlier = int(min(given.age, _OLDEST) * 1e9), self.lags.get(at)
            opening = age if is_first else earlier.opening_ns if earlier else 0
            lag = Lag(0, age, bool(given.stale), int(min(given.period or 0, _OLDEST) * 1e9))
            self.lags[at] = lag if at in self._gauges else lag.since(opening)
        elif not isinstance(given, Reset):
            self.lags.pop(at, None)

    def _could_gain(self, event: Event, change: int, window_ns: int) -> bool:
        seconds = (window_ns + self.read_ns + self._opening_read_ns) / 1e9 + (event.refresh or 0)
        if window_ns and event.max_rate:
            return (change - (event.step or 1)) * abs(event.scale) <= event.max_rate * seconds
        if window_ns and event.max_gap and event.wraps_at:
            # A counter takes at least its safe gap to go round, but may move in bursts.
            return change <= event.wraps_at * (seconds + min(event.max_gap / 4, 1)) / event.max_gap
        return True

    def settle(self, sums: Sums, *, for_good: bool = False) -> None:
        """Adds the gauges, and the reasons for what has no reading.

        With `for_good`, counting stops here, so no later reading makes up for those. The gauges
        then wait for the interval's end, as counting may start again.
        """
        if for_good:
            self._earlier_slack += (self._opening_read_ns + self.read_ns) // 2
            self._opening_read_ns = self.read_ns = 0
        elif self._was_read and self._gauges:
            span, self._gauges_at = max(self.read_at - self._gauges_at, 1), self.read_at
            if self._extremes:
                self._leave_fast_path()
            for group, rows in zip(self._fast, self._fast_rows, strict=False):
                sums.add(rows, group[0], span)
            for at in () if self._fast else self._gauges:
                if at not in self.failing and (last := self._last[at]):
                    self._add_gauge(at, last[0], span, sums)
            self._extremes.clear()
        for at, lag in self.lags.items():
            sums.lags[self.rows[at]] = worst((sums.lags.get(self.rows[at], lag), lag))
            if at not in self._gauges:
                self.lags[at] = lag._replace(opening_ns=lag.closing_ns)
        for at, why in self._provisional.items():
            (sums.lost if for_good else sums.shifted)[self.rows[at]] = why
        if self._is_late:
            self._leave_fast_path()
            sums.shifted.update(dict.fromkeys(self.rows, LATE))
            self._behind.update(dict.fromkeys(range(len(self.rows)), LATE))
        self._was_read, self._is_late = self._was_read and for_good, False
        if self.failing:
            self._behind.update(self.failing)
            for at, why in self.failing.items():
                sums.missing[self.rows[at]] = why
                if for_good and at not in self._gauges:
                    sums.lost[self.rows[at]] = why

    def end_window(self) -> None:
        """Sets `ended_window`. The next interval begins."""
        closing_ns = self.read_ns
        for at in self.failing:  # its window ends with an earlier read, which may have been slower
            if last := self._last[at]:
                closing_ns = max(closing_ns, last[4])
        slack = self._earlier_slack + (self._opening_read_ns + closing_ns) // 2
        self.ended_window = self.window_ns, slack
        self.window_ns, self._earlier_slack, self._opening_read_ns = 0, 0, closing_ns

    def present(self) -> list[float | Missing | None]:
        """Each event's latest reading, as if it had never wrapped while it was watched."""
        if self._fast and self._opening and not (self.failing or any(self._wrapped.values())):
            values = (value for group in self._fast for value in group[0])
            return [value for _, value in sorted(zip(self._opening.positions, values, strict=True))]
        self._leave_fast_path()
        return [
            self.failing.get(at)
            or self._doubted.get(at)
            or (last and last[0] + self._wrapped.get(at, 0))
            for at, last in enumerate(self._last)
        ]


def _is_plain_gauge(event: Event) -> bool:
    return event.kind == "gauge" and event.summary == "last"


def _is_plain_counter(event: Event) -> bool:
    return event.kind == "counter" and not (event.wraps_at or event.max_rate)


def _indexes(opening: Opening, groups: list[_Group]) -> list[list[int]]:
    """For each group, its events' indexes in the batch."""
    positions = iter(opening.positions)
    return [[next(positions) for _ in group[0]] for group in groups]


def _split(readings: list[Any], expected: int, now: int) -> list[_Group]:
    """What `read` gave, as groups. Lone values were enabled and running until `now`."""
    if len(readings) == 1 and type(only := readings[0]) is tuple and len(only) == 3:
        values, enabled, running = only
        if (
            type(values) is tuple
            and type(enabled) is type(running) is int
            and len(values) == expected
        ):
            return readings
    if tuple not in map(type, readings):
        groups: list[_Group] = [(readings, now, now)]
        given = len(readings)
    else:
        groups, given = [], 0
        for item in readings:
            if type(item) is not tuple:
                groups.append(((item,), now, now))
            elif len(item) == 3 and type(item[1]) is type(item[2]) is int:
                groups.append((tuple(item[0]), item[1], item[2]))
            else:
                raise TypeError("it gave a tuple that is not (values, enabled, running)")
            given += len(groups[-1][0])
    if given != expected:
        raise ValueError(f"it gave {given} values for {expected} events")
    return groups
