"""Adds intervals up to a run's total, and runs up to their mean."""

from __future__ import annotations

from collections.abc import Sequence
from operator import add
from typing import Any

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import CAUGHT_UP, DISABLED, IDLE, Raw, Tick

#: So many ordinary ticks are added at once, column by column, which is several times quicker.
_MOST_PENDING = 32


class Totals:
    """Works from finished ticks alone, so a recording gives the same total as its run did."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._gauges = [number for number, row in enumerate(rows) if row.kind == "gauge"]
        self._raws = [0] * len(rows)
        self._enabled = [0] * len(rows)
        self._running = [0] * len(rows)
        self._time_ns = self._duration_ns = 0
        #: Each gauge's last reading, and its least, sum, greatest and number of readings.
        self._levels: dict[int, Raw] = {}
        self._ranges: dict[int, list[float]] = {}
        #: The rows with a gap that a later reading may still make up for, and those past that.
        self._gaps: dict[int, Missing] = {}
        self._lost: dict[int, Missing] = {}
        self._pending: list[Tick] = []

    def add(self, tick: Tick) -> None:
        self._time_ns = tick.time_ns
        if not tick.duration_ns:
            return  # counting was disabled throughout
        self._duration_ns += tick.duration_ns
        if not self._gaps and tick.is_ordinary:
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
            elif level is not None:
                self._add_levels(row, (level,))

    def _add_pending(self) -> None:
        ticks, self._pending = self._pending, []
        if not ticks:
            return
        columns: list[Any] = list(zip(*[tick.raws for tick in ticks], strict=True))
        times = list(map(sum, zip(*[tick.running for tick in ticks], strict=True)))
        self._raws = list(map(sum, columns, self._raws))
        self._enabled = list(map(add, self._enabled, times))
        self._running = list(map(add, self._running, times))
        for row in self._gauges:
            self._add_levels(row, columns[row])

    def _add_levels(self, row: int, levels: Sequence[float]) -> None:
        self._levels[row] = levels[-1]
        least, total, greatest, readings = self._ranges.get(row) or (levels[0], 0, levels[0], 0)
        self._ranges[row] = [
            min(least, *levels),
            sum(levels, total),
            max(greatest, *levels),
            readings + len(levels),
        ]

    def _add_with_gaps(self, tick: Tick) -> None:
        for row, raw in enumerate(tick.raws):
            if isinstance(raw, Missing):
                why: Missing | None = None if raw == IDLE else raw
            elif raw is None:
                continue
            else:
                self._raws[row] += raw  # type: ignore[assignment]
                why = tick.partial.get(row)
            if row in tick.lost:
                self._lost.setdefault(row, tick.lost[row])
            if why is None or why == CAUGHT_UP:
                self._gaps.pop(row, None)
            else:
                self._gaps[row] = why

    def total(self) -> Tick:
        self._add_pending()
        raws: list[Raw] = list(self._raws)
        partial = self._gaps | self._lost
        for row, running in enumerate(self._running):
            if not running:
                why = self._gaps.get(row) or self._lost.get(row)
                raws[row] = why or (IDLE if self._duration_ns else DISABLED)
                partial.pop(row, None)
        for row, level in self._levels.items():
            raws[row] = level
            if isinstance(level, Missing):
                partial.pop(row, None)
        tick = Tick(self._time_ns, self._duration_ns, raws, self._enabled, self._running, partial)
        tick.ranges = {
            row: _range(self._rows[row], least, greatest, total / readings)
            for row, (least, total, greatest, readings) in self._ranges.items()
        }
        return tick


def _range(row: Row, least: float, greatest: float, mean: float) -> tuple[float, float, float]:
    """Raw values, in the order that they will have once scaled."""
    return (least, mean, greatest) if row.scale > 0 else (greatest, mean, least)


def mean_and_error(samples: Sequence[float]) -> tuple[float, float]:
    """The mean, and its standard error."""
    count = len(samples)
    total = sum(samples)
    mean = total // count if isinstance(total, int) and not total % count else total / count
    if count < 2:
        return mean, 0.0
    squares = sum((sample - mean) ** 2 for sample in samples)
    return mean, (squares / (count - 1) / count) ** 0.5


def realigned(run: Tick, old: Sequence[Row], new: Sequence[Row]) -> Tick:
    """An earlier run's total under a later run's rows, as threads come and go between runs."""
    places: dict[object, list[int]] = {}
    for number, row in enumerate(old):
        places.setdefault((row.name, row.place, row.cgroup), []).append(number)
    alike = (places.get((row.name, row.place, row.cgroup)) for row in new)
    sources = [numbers.pop(0) if numbers else -1 for numbers in alike]

    def moved(column: Sequence[Any], absent: object) -> list[Any]:
        return [absent if source < 0 else column[source] for source in sources]

    partial = {row: run.partial[at] for row, at in enumerate(sources) if at in run.partial}
    columns = moved(run.raws, None), moved(run.enabled, 0), moved(run.running, 0)
    tick = Tick(run.time_ns, run.duration_ns, *columns, partial)
    tick.ranges = {row: run.ranges[at] for row, at in enumerate(sources) if at in run.ranges}
    return tick


def mean_of_runs(rows: Sequence[Row], runs: Sequence[Tick]) -> Tick:
    """Each row's mean over the runs in which it was counted, with its relative error."""
    raws: list[Raw] = []
    errors: list[float] = []
    partial = {row: why for run in runs for row, why in run.partial.items()}
    for number, row in enumerate(rows):
        values = [run.raws[number] for run in runs]
        samples = [value for value in values if isinstance(value, (int, float))]
        if not samples:
            raws.append(values[-1])
            errors.append(0.0)
            continue
        if len(samples) < len(runs):
            partial[number] = Missing(f"it was counted in {len(samples)} of {len(runs)} runs")
        mean, error = mean_and_error(samples)
        shown = abs(mean * row.scale + row.offset)
        raws.append(mean)
        errors.append(error * abs(row.scale) / shown if shown else 0.0)

    def mean_of(column: Sequence[int]) -> int:
        return sum(column) // len(runs)

    tick = Tick(
        mean_of([run.time_ns for run in runs]),
        mean_of([run.duration_ns for run in runs]),
        raws,
        [mean_of(column) for column in zip(*(run.enabled for run in runs), strict=True)],
        [mean_of(column) for column in zip(*(run.running for run in runs), strict=True)],
        partial,
    )
    tick.errors = errors
    for number in {number for run in runs for number in run.ranges}:
        low, means, high = zip(*(r.ranges[number] for r in runs if number in r.ranges), strict=True)
        ends = min(*low, *high), max(*low, *high)
        tick.ranges[number] = _range(rows[number], *ends, sum(means) / len(means))
    return tick
