"""Adds ticks up to a total."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import add
from typing import TYPE_CHECKING, Any

from pmuctl._api.readings import Missing
from pmuctl._measure.lag import Lag, worst
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import CAUGHT_UP, DISABLED, IDLE, LATE, LATE_START, Raw, Tick

if TYPE_CHECKING:
    from pmuctl._measure.histograms import HistogramSums

#: So many ordinary ticks are added at once, column by column, which is several times quicker.
_MOST_PENDING = 32
_ENDS_EARLY = Missing("its last read was not answered in time")
NOT_YET = Missing("its source had not named it yet", pending=True)
_BEGINS_EARLY = Missing("it includes earlier time, as the reading at its start was missed")


class MergedTick(Tick):
    """Several ticks in one. A gauge's raw value means nothing."""

    #: By row: its raw value in each of them, or None.
    readings: Sequence[Sequence[float | None]] = ()


class Totals:
    """Works from finished ticks alone, so a recording gives the same total as its run did."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._gauges = [number for number, row in enumerate(rows) if row.kind == "gauge"]
        self._raws = [0] * len(rows)
        self._enabled = [0] * len(rows)
        self._running = [0] * len(rows)
        self._windows = [0] * len(rows)
        self._time_ns = self._duration_ns = 0
        #: The ticks at either end. The slack of the reads between them cancels out, unless
        #: counting was off in between.
        self._first: Tick | None = None
        self._last: Tick | None = None
        self._all_slack: dict[int, int] = {}
        self._restarts = 0
        #: Each gauge's last reading, and its least, sum, greatest and number of readings.
        self._levels: dict[int, Raw] = {}
        self._ranges: dict[int, list[float]] = {}
        #: The rows with a gap that a later reading may still make up for, and those past that.
        self._gaps: dict[int, Missing] = {}
        self._lost: dict[int, Missing] = {}
        self._lags: dict[int, Lag] = {}
        self._pending: list[Tick] = []
        self._histograms: HistogramSums | None = None
        self._floats: set[int] = set()
        #: The rows that were not read at the start of this stretch, and have no number since.
        self._unstarted: set[int] = set()

    def begin_stretch(self, before: Tick | None = None) -> None:
        """The ticks to come do not follow on those so far, but on the one `before`."""
        self._add_pending()
        self._restarts += bool(self._duration_ns)
        for row, why in self._gaps.items():
            # What a count still lacks would now come outside this total.
            if not why.pending or (self._running[row] and row not in self._gauges):
                self._lost.setdefault(row, why)
        self._unstarted = set()
        if before is not None and not before.is_ordinary:
            unread = (row for row, time in enumerate(before.running) if not time)
            late = (row for row, why in before.partial.items() if why != CAUGHT_UP)
            self._unstarted = {row for row in (*unread, *late) if before.raws[row] != IDLE}

    def grow(self, rows: Sequence[Row]) -> None:
        """Goes on with rows that have joined: in the place of pending ones, or after the last."""
        self._add_pending()
        old, self._rows = self._rows, rows
        self._gauges = [number for number, row in enumerate(rows) if row.kind == "gauge"]
        self._raws, self._enabled, self._running, self._windows = (
            column + [0] * (len(rows) - len(old))
            for column in (self._raws, self._enabled, self._running, self._windows)
        )
        for number in joined_rows(old, rows) if self._duration_ns else ():
            self._gaps.pop(number, None)
            if rows[number].from_zero:
                self._enabled[number] = self._running[number] = self._duration_ns
                self._windows[number] = self._duration_ns
            elif rows[number].kind == "counter":
                self._lost[number] = LATE_START
            else:
                self._gaps[number] = NOT_YET

    def add(self, tick: Tick) -> None:
        self._time_ns = tick.time_ns
        self._duration_ns += tick.duration_ns
        if not self._rows:
            return
        if not tick.duration_ns:  # counting was disabled throughout, though it may have been wanted
            self._lost = {**tick.lost, **self._lost}
            return
        self._first, self._last = self._first or tick, tick
        self._restarts += tick.restarts
        if tick.slack:
            self._all_slack = added_by_row([self._all_slack, tick.slack])
        if tick.lags or self._lags:
            self._add_lags(tick)
        if tick.floats or tick.histograms or self._unstarted:
            self._add_rare(tick)
        if not self._gaps and tick.is_ordinary and type(tick) is Tick:
            self._pending.append(tick)
            if len(self._pending) == _MOST_PENDING:
                self._add_pending()
            return
        self._add_pending()
        self._enabled = list(map(add, self._enabled, tick.enabled))
        self._running = list(map(add, self._running, tick.running))
        self._add_with_gaps(tick)
        for row in self._gauges:
            if isinstance(level := tick.raws[row], Missing):
                self._levels[row] = level
                if self._rows[row].summary != "last" and not level.pending:
                    self._lost.setdefault(row, level)  # that may have been the peak
            elif isinstance(tick, MergedTick):
                levels = [each for each in tick.readings[row] if each is not None]
                self._add_levels(row, levels, ends(tick, row))
            elif level is not None:
                self._add_levels(row, (level,), ends(tick, row))

    def _add_rare(self, tick: Tick) -> None:
        self._floats.update(tick.floats)
        if tick.histograms:
            from pmuctl._measure.histograms import HistogramSums

            self._histograms = self._histograms or HistogramSums()
            self._histograms.add(tick.histograms)
        for row in self._unstarted.intersection(tick.partial):
            if tick.partial[row] == CAUGHT_UP:
                self._lost.setdefault(row, _BEGINS_EARLY)
        raws = tick.raws
        self._unstarted = {
            row for row in self._unstarted if not isinstance(raws[row], (int, float))
        }

    def _add_lags(self, tick: Tick) -> None:
        """A total rests on its first and its last reading, unless counting was off in between."""
        earlier = self._lags
        self._lags = {row: lag for row, lag in earlier.items() if not tick.running[row]}
        for row, lag in tick.lags.items():
            before = earlier.get(row, lag)
            self._lags[row] = (
                worst((before, lag)) if self._restarts else lag.since(before.opening_ns)
            )

    def _add_pending(self) -> None:
        ticks, self._pending = self._pending, []
        if not ticks:
            return
        columns: list[Any] = list(zip(*[tick.raws for tick in ticks], strict=True))
        times = column_sums([tick.running for tick in ticks])
        self._raws = list(map(sum, columns, self._raws))
        self._enabled = list(map(add, self._enabled, times))
        self._running = list(map(add, self._running, times))
        self._windows = list(map(add, self._windows, column_sums([t.windows for t in ticks])))
        for row in self._gauges:
            self._add_levels(row, columns[row])

    def _add_levels(self, row: int, levels: Sequence[float], others: Sequence[float] = ()) -> None:
        self._levels[row] = levels[-1]
        least, total, greatest, readings = self._ranges.get(row) or (levels[0], 0, levels[0], 0)
        self._ranges[row] = [
            min(least, *levels, *others),
            sum(levels, total),
            max(greatest, *levels, *others),
            readings + len(levels),
        ]

    def _add_with_gaps(self, tick: Tick) -> None:
        for row, raw in enumerate(tick.raws):
            if raw is None:
                continue
            if isinstance(raw, Missing):
                why: Missing | None = None if raw == IDLE else raw
            else:
                self._raws[row] += raw  # type: ignore[assignment]
                why = tick.partial.get(row)
            if why is not raw:
                self._windows[row] += tick.windows[row]
            if row in tick.lost:
                self._lost.setdefault(row, tick.lost[row])
            if why is None or why == CAUGHT_UP:
                self._gaps.pop(row, None)
            else:
                self._gaps[row] = _ENDS_EARLY if why == LATE else why

    def total(self) -> Tick:
        self._add_pending()
        raws: list[Raw] = list(self._raws)
        partial = self._gaps | self._lost
        for row, running in enumerate(self._running):
            if not running:
                why = self._rows[row].failure or self._gaps.get(row) or self._lost.get(row)
                raws[row] = why or (IDLE if self._duration_ns else DISABLED)
                partial.pop(row, None)
        for row, level in self._levels.items():
            raws[row] = self._rows[row].failure or level
            if isinstance(level, Missing):
                partial.pop(row, None)
        ranges = {
            row: ordered_range(self._rows[row], least, greatest, total / readings)
            for row, (least, total, greatest, readings) in self._ranges.items()
        }
        for row, (least, _, greatest) in ranges.items():
            if (summary := self._rows[row].summary) != "last":
                raws[row] = greatest if summary == "greatest" else least
                if row in self._lost:
                    partial[row] = self._lost[row]
        outer = [self._first] if self._first is self._last else [self._first, self._last]
        slack = (
            self._all_slack
            if self._restarts
            else added_by_row([tick.slack for tick in outer if tick])
        )
        times = self._time_ns, self._duration_ns
        columns = self._enabled, self._running, list(self._windows)
        lost, restarts = dict(self._lost), self._restarts
        total = Tick(*times, raws, *columns, slack, partial, lost, ranges, restarts, self._lags)
        histograms = self._histograms.totals() if self._histograms else {}
        return total._replace(histograms=histograms, floats=set(self._floats))


def ends(tick: Tick, row: int) -> tuple[float, ...]:
    """A gauge's least and greatest raw readings, if it had several."""
    return (tick.ranges[row][0], tick.ranges[row][2]) if row in tick.ranges else ()


def joined_rows(old: Sequence[Row], new: Sequence[Row]) -> list[int]:
    """The numbers of the rows that have joined."""
    return [
        number
        for number, row in enumerate(new)
        if number >= len(old) or (old[number].is_pending and not row.is_pending)
    ]


def sum_of(rows: Sequence[Row], ticks: Sequence[Tick], *, adjacent: bool) -> Tick:
    totals = Totals(rows)
    for tick in ticks:
        if not adjacent:
            totals.begin_stretch()
        totals.add(tick)
    return totals.total()


def column_sums(lines: list[Sequence[int]]) -> list[int]:
    return list(map(sum, zip(*lines, strict=True)))


def added_by_row(by_row: Sequence[Mapping[int, int]]) -> dict[int, int]:
    sums: dict[int, int] = {}
    for each in by_row:
        for row, value in each.items():
            sums[row] = sums.get(row, 0) + value
    return sums


def ordered_range(
    row: Row, least: float, greatest: float, mean: float
) -> tuple[float, float, float]:
    """Raw values, in the order that they will have once scaled."""
    return (least, mean, greatest) if row.scale > 0 else (greatest, mean, least)
