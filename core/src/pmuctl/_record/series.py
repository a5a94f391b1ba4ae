"""Turns ticks into series for charts, in bounded memory and without losing a peak or a gap."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import CAUGHT_UP, IDLE, Tick
from pmuctl._metrics.sheet import Sheet

#: For all series together. At some 20 bytes each, the page stays under 10 MB with its library.
MOST_POINTS = 160_000
_MOST_BUCKETS = 2000
#: A last interval below this share of the others is left out: one counter step would be a spike.
_SHORTEST = 0.1
_GAP = Missing("")

#: Seconds, and the value then; None is a gap.
Point = tuple[float, float | None]


class Series(NamedTuple):
    name: str
    unit: str
    points: list[Point]


class Collector:
    """Ticks are gathered in buckets, which double in size as the recording goes on."""

    def __init__(self, interval: float | None) -> None:
        self._shortest_ns = (interval or 0) * 1e9 * _SHORTEST
        self._series: dict[tuple[str, str, int], list[list[Point]]] = {}
        #: How many ticks a bucket stands for.
        self.ticks_per_bucket = 1
        self._buckets = 0
        self._times: list[float] = []
        self._pending: list[list[Any]] = []
        self._offset = self._latest = 0.0

    def begin_run(self, sheet: Sheet) -> None:
        """Runs follow each other on one axis, with a gap between them."""
        self._close_bucket()
        for buckets in self._series.values():
            if buckets:
                buckets[-1].append((self._latest, None))
        self._offset, self._sheet, self._is_first = self._latest, sheet, True
        rows = sheet.rows
        self._counters = [number for number, row in enumerate(rows) if row.kind == "counter"]
        self._seldom = any(row.every for row in rows)
        #: By row: the time since its last number that the next will also cover.
        self._owed: dict[int, int] = {}
        self._columns = []
        taken: dict[tuple[str, str], int] = {}
        for number, row in enumerate([*rows, *(figure.row for figure in sheet.figures)]):
            if not row.hidden:
                key = title(row), f"{row.unit}/s" if row.kind == "counter" else row.unit
                taken[key] = taken.get(key, 0) + 1  # the same event may be asked for twice
                buckets = self._series.setdefault((*key, taken[key]), [])
                self._columns.append((number, scaler(float(row.scale), row.offset), buckets))

    def add(self, tick: Tick) -> None:
        self._latest = self._offset + tick.time_ns / 1e9
        if 0 < tick.duration_ns < self._shortest_ns and not self._is_first:
            return
        self._is_first = False
        values: list[Any] = list(tick.raws)
        if self._seldom or self._owed or tick.partial or 0 in tick.running or not tick.duration_ns:
            self._rates_with_gaps(tick, values)
        else:
            per_second = 1e9 / tick.duration_ns
            for number in self._counters:
                values[number] *= per_second
        for value, partial, _ in self._sheet.outcomes(tick):
            values.append(value if partial in (None, CAUGHT_UP) else _GAP)
        self._times.append(self._latest)
        self._pending.append(values)
        if len(self._pending) >= self.ticks_per_bucket:
            self._close_bucket()

    def _rates_with_gaps(self, tick: Tick, values: list[Any]) -> None:
        for number in self._counters:
            raw, row = values[number], self._sheet.rows[number]
            time = tick.duration_ns + self._owed.pop(number, 0)
            if not isinstance(raw, int):
                if raw != IDLE and number not in tick.lost:
                    self._owed[number] = time
            elif tick.partial.get(number, CAUGHT_UP) != CAUGHT_UP or not time:
                values[number] = _GAP
            elif time != tick.duration_ns and not row.per_cpu:  # it has its own time
                values[number] = raw * 1e9 * max(row.counters, 1) / (tick.enabled[number] or time)
            else:
                values[number] = raw * 1e9 / time

    def _close_bucket(self) -> None:
        if not self._pending:
            return
        columns = list(zip(*self._pending, strict=True))
        for number, scaled, buckets in self._columns:
            points = _extremes(self._times, columns[number])
            buckets.append([(t, None if value is None else scaled(value)) for t, value in points])
        self._times, self._pending = [], []
        self._buckets += 1
        # A bucket has up to two points; gaps are rare, and short to write.
        if self._buckets >= min(max(MOST_POINTS // (2 * len(self._series) or 1), 4), _MOST_BUCKETS):
            for buckets in self._series.values():
                buckets[:] = [_merged(buckets[at : at + 2]) for at in range(0, len(buckets), 2)]
            self._buckets, self.ticks_per_bucket = self._buckets // 2, self.ticks_per_bucket * 2

    def series(self) -> Iterator[Series]:
        """Those that have any number."""
        self._close_bucket()
        for (name, unit, _), buckets in self._series.items():
            points = [point for bucket in buckets for point in bucket]
            if any(value is not None for _, value in points):
                yield Series(name, unit, points)


def title(row: Row) -> str:
    return " ".join(filter(None, (row.place, row.name, row.cgroup)))


def _extremes(times: Sequence[float], values: Sequence[Any]) -> list[Point]:
    """The least and the greatest value, and the first gap, in their order. None was not due."""
    numbers = values
    places = set()
    if not set(map(type, values)) <= {int, float}:
        numbers = [value for value in values if isinstance(value, (int, float))]
        places = set([at for at, value in enumerate(values) if isinstance(value, Missing)][:1])
    if numbers:
        places |= {values.index(min(numbers)), values.index(max(numbers))}
    return [
        (times[at], None if isinstance(values[at], Missing) else values[at])
        for at in sorted(places)
    ]


def _merged(buckets: list[list[Point]]) -> list[Point]:
    points = [point for bucket in buckets for point in bucket]
    values = [_GAP if value is None else value for _, value in points]
    return _extremes(list(map(itemgetter(0), points)), values)
