"""The one place where a tick's raw columns become figures."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from pmuctl._api.readings import Missing
from pmuctl._measure.means import mean_and_error, mean_over_time
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import CAUGHT_UP, DISABLED, IDLE, LATE, Levels, Raw, Tick
from pmuctl._measure.totals import ends
from pmuctl._results import ages
from pmuctl._results.figure import Figure, Note, State, lasting_notes, state_of
from pmuctl._results.table import Table

if TYPE_CHECKING:
    from pmuctl._metrics.compute import BoundMetric, MetricValue

#: A figure says so if it may be off by more than this share.
TOLERANCE = 0.05
#: A count's window is mentioned only if it is also off from the tick's by more than this.
_NOTABLE_NS = 50_000_000

_SHIFTED = {
    CAUGHT_UP: Note("window", "since its last reading", CAUGHT_UP),
    LATE: Note("window", "read late", LATE),
}
_OTHER_WINDOW = Missing("its source was read at other times than the rest")
_UNEVEN = Missing("its events were read at different times")
_COARSE = Missing(
    "its counters move in coarse steps, lag, or take long to read",
    "measure more work, or a longer interval",
)
_MOST_RANGES = 10
_TOO_MANY_RANGES = Missing(f"over {_MOST_RANGES} of its gauges moved", "judge them apart")
_BUCKETED = Missing("its source only counts the values in buckets that are this wide")
#: What is shown of each histogram.
STATISTICS = {"mean": None, "p50": 0.5, "p99": 0.99}
#: A gauge's reading, or two between which it may have had any value.
Level: TypeAlias = Raw | tuple[float, ...]


class View:
    """A tick under a table. Over repeated runs it is their mean, and `runs` has each one's total.

    A live source may add `lifetimes`, and `reads`: by row, when it was last read and for how long.
    """

    __slots__ = ("_figures", "is_plain", "lifetimes", "phase", "reads", "runs", "table", "tick")

    def __init__(
        self,
        table: Table,
        tick: Tick,
        *,
        runs: Sequence[Tick] = (),
        lifetimes: View | None = None,
        reads: Mapping[int, tuple[int, int]] | None = None,
        phase: str = "",
    ) -> None:
        self.table = table
        self.tick = tick
        self.runs = runs
        self.lifetimes = lifetimes
        self.reads = reads
        #: The phase that it is of, or is a part of.
        self.phase = phase
        self._figures: dict[int, Figure | None] = {}
        #: Whether each event either has an integer and only its lasting notes, or can never have
        #: a number. That is nearly always, and spares a format from making a figure for each.
        is_rare = runs or tick.partial or tick.ranges or tick.lags or tick.floats
        has_own_rules = table.has_histograms or table.has_min_windows
        self.is_plain = not (is_rare or has_own_rules) and self._is_even()

    def _is_even(self) -> bool:
        tick, failed = self.tick, self.table.failed
        running, windows = tick.running, tick.windows
        if failed:
            if running.count(0) != len(failed) or any(map(running.__getitem__, failed)):
                return False
        elif not all(running):
            return False
        is_one = not windows or windows.count(windows[0]) == len(windows)
        for window in windows[:1] if is_one else (min(windows), max(windows)):
            if abs(window - tick.duration_ns) > _NOTABLE_NS and self._is_off(window):
                return False
        return running == tick.enabled

    @property
    def time_ns(self) -> int:
        """When it ended, from the start of the run."""
        return self.tick.time_ns

    @property
    def duration_ns(self) -> int:
        """For how long counting was on."""
        return self.tick.duration_ns

    def plain_columns(self) -> tuple[Sequence[Any], Sequence[int]]:
        """The events' raw values and running times, for a view that `is_plain`."""
        return self.tick.raws, self.tick.running

    def plain_value(self, number: int) -> tuple[float, float]:
        """In a view that `is_plain`: the `value` and `seconds` of an event that has not failed."""
        table, tick = self.table, self.tick
        raw: Any = tick.raws[number]
        is_counter = table.events[number].kind == "counter"
        window_ns = tick.windows[number] if is_counter else tick.duration_ns
        return table.scalers[number](raw), window_ns / 1e9

    def _is_off(self, window_ns: int) -> bool:
        duration = self.tick.duration_ns
        return abs(window_ns - duration) > max(TOLERANCE * duration, _NOTABLE_NS)

    def figure(self, number: int) -> Figure | None:
        """That of a row of the table; None if it was not due at this tick."""
        figures, table = self._figures, self.table
        if number in figures:
            return figures[number]
        at = number - len(table.events)
        figure = figures[number] = (
            self._event(number) if at < 0 else self.evaluate(table.metrics[at])
        )
        return figure

    def figures(self) -> Iterator[Figure]:
        """Those of the rows that are shown and due."""
        return filter(None, map(self.figure, self.table.shown))

    def unusual_figures(self) -> list[Figure]:
        """At least those with a reason that does not hold for every tick."""
        if not self.is_plain:
            return list(self.figures())
        metrics = map(self.figure, self.table.possible_metrics)
        return [figure for figure in metrics if figure and (figure.missing or figure.notes)]

    def _event(self, number: int) -> Figure | None:
        tick, row = self.tick, self.table.events[number]
        raw, window = tick.raws[number], tick.windows[number]
        if raw is None:
            return None
        enabled, running = tick.enabled[number], tick.running[number]
        levels = tick.ranges.get(number) if tick.ranges else None
        if isinstance(raw, Missing):
            return self._missing(row, raw, enabled, running, levels)
        is_slow = row.min_window and not isinstance(self, Lifetimes)
        if is_slow and (why := row.too_short(window)):
            return self._missing(row, why, enabled, running)
        notes = self._time_notes([number]) if tick.partial else ()
        if row.kind != "counter":
            window = tick.duration_ns
        elif not (self.is_plain or notes or row.every) and self._is_off(window):
            notes = (Note("window", f"over {window / 1e9:.3g} s", _OTHER_WINDOW),)
        if row.narrowed or row.caveat:
            notes += lasting_notes(row)
        value, state = self.table.scalers[number](raw), state_of(notes) if notes else State.WHOLE
        error = self._error(number) if self.runs else None
        figure = Figure(
            row, state, value, None, notes, window, None, None, raw, enabled, running, levels, error
        )
        if number in tick.floats:
            figure = figure._replace(is_float=True)
        if is_slow:
            figure = _bounded(figure, self._change_bounds(number, raw), row.unit)
        if row.value_unit is not None and raw:
            figure = figure._replace(statistics=self._statistics(number))
        return self._aged(figure, [number]) if tick.lags else figure

    def _statistics(self, number: int) -> dict[str, tuple[float, float, float] | Missing]:
        from pmuctl._measure.histograms import estimate

        row, histogram = self.table.events[number], self.tick.histograms.get(number)
        return {name: estimate(row, histogram, share) for name, share in STATISTICS.items()}

    def statistic(self, number: int, name: str) -> Figure | None:
        """One of a histogram's `STATISTICS` as a figure of its own, in the unit of its values."""
        count = self.figure(number)
        if count is None or count.value is None:
            return count
        estimate = (count.statistics or self._statistics(number))[name]
        if isinstance(estimate, Missing):
            return self._missing(count.row, estimate)
        figure = count._replace(value=estimate[0], raw=None, statistics=None, is_bucketed=True)
        return _bounded(figure, estimate[1:], count.row.value_unit or "")

    def _aged(self, figure: Figure, rows: Sequence[int]) -> Figure:
        """With how old its readings may be; or withheld, if they were shown to be too old."""
        tick, events = self.tick, self.table.events
        lags = {row: tick.lags[row] for row in rows if row in tick.lags}
        for row, lag in lags.items():
            is_off = lag.age_ns * (tick.restarts + 1) > TOLERANCE * tick.windows[row]
            if lag.stale and is_off and events[row].kind == "counter":
                return self._missing(figure.row, ages.STALE, figure.enabled, figure.running)
        if not lags:
            return figure
        age = max(lag.age_ns for lag in lags.values()) / 1e9
        return figure._replace(notes=(*figure.notes, ages.note(age)), age=age)

    def _error(self, number: int) -> float | None:
        samples = [raw for run in self.runs if isinstance(raw := run.raws[number], (int, float))]
        scale = abs(self.table.events[number].scale)
        return mean_and_error(samples)[1] * scale if samples[1:] else None

    def _missing(
        self,
        row: Row,
        why: Missing,
        enabled: int = 0,
        running: int = 0,
        levels: Levels | None = None,
    ) -> Figure:
        state = State.IDLE if why in (IDLE, DISABLED) else State.MISSING
        window = self.tick.duration_ns
        return Figure(row, state, None, why, (), window, None, None, None, enabled, running, levels)

    def _time_notes(self, rows: Sequence[int]) -> tuple[Note, ...]:
        """Why these rows together do not cover just this tick's time."""
        partial = self.tick.partial
        reasons = [partial[row] for row in rows if row in partial] if partial else ()
        for why in reasons:
            if why not in _SHIFTED:
                return (Note("partial", "partial", why),)
        return (_SHIFTED[reasons[0]],) if reasons else ()

    def evaluate(self, metric: BoundMetric, gauges: Sequence[Level] = ()) -> Figure | None:
        """A metric's or a rule's figure; with `gauges`, as if its gauges had those readings."""
        tick, row = self.tick, metric.row
        computed = self.compute(metric, gauges) if gauges else metric.compute(tick)
        value, window, unevenness, bounds, _, _ = computed
        if value is None:
            return None
        if isinstance(value, Missing):
            figure = self._missing(row, value, tick.duration_ns, tick.duration_ns)
            aged = self._aged(figure, metric.input_rows) if tick.lags else figure
            return aged if aged.missing is ages.STALE else figure  # as after a division by 0
        notes = self._time_notes(metric.input_rows) if tick.partial else ()
        running = tick.duration_ns if notes or metric.is_seldom else window
        if unevenness:
            notes += (Note("window", f"windows {unevenness:.0%} apart", _UNEVEN),)
        if row.narrowed or row.caveat:
            notes += lasting_notes(row)
        state = state_of(notes) if notes else State.WHOLE
        error = self._jackknife(metric) if self.runs else None
        figure = Figure(
            row, state, value, None, notes, window, None, None, None, running, running, None, error
        )
        if metric.program.has_quantiles:
            figure = figure._replace(is_bucketed=True)
        figure = _bounded(figure, bounds, row.unit) if bounds else figure
        return self._aged(figure, metric.input_rows) if tick.lags else figure

    def compute(self, metric: BoundMetric, gauges: Sequence[Level] = ()) -> MetricValue:
        tick, spans = self.tick, {}
        if gauges:
            raws: Any = {row: tick.raws[row] for row in metric.input_rows}
            for row, raw in zip(metric.gauges, gauges, strict=True):
                if isinstance(raw, tuple):
                    raws[row], spans[row] = raw[0], raw
                elif raw is not None:
                    raws[row] = raw
            tick = tick._replace(raws=raws)
        return metric.compute(tick, spans)

    def readings(self, gauges: Sequence[int]) -> list[tuple[Level, ...]]:
        """For `evaluate`: each combination of their ranges' ends, the ranges, and the readings.

        None stands for one that was not read.
        """
        tick = self.tick
        raws = (tick.raws[row] if tick.duration_ns else None for row in gauges)
        read = tuple(None if isinstance(raw, Missing) and raw.pending else raw for raw in raws)
        if not tick.ranges or not any(row in tick.ranges for row in gauges):
            return [read]
        choices: list[Any] = [
            ends(tick, row) or (raw,) for row, raw in zip(gauges, read, strict=True)
        ]
        if sum(len(each) > 1 for each in choices) > _MOST_RANGES:
            return [(_TOO_MANY_RANGES,) * len(read)]
        spans = tuple(each if each[1:] else each[0] for each in choices)
        return [*itertools.product(*choices), spans, read]

    def _jackknife(self, metric: BoundMetric) -> float | None:
        """The standard error of a function of means, from how it moves without each run in turn."""
        mean, count, rows = self.tick, len(self.runs), metric.input_rows
        values = []
        for run in self.runs:
            if not all(isinstance(run.raws[row], (int, float)) for row in rows):
                return None

            def without(whole: Any, own: Any) -> Any:
                return (whole * count - own) / (count - 1)

            raws: Any = {row: without(mean.raws[row], run.raws[row]) for row in rows}
            windows: Any = {row: without(mean.windows[row], run.windows[row]) for row in rows}
            duration = without(mean.duration_ns, run.duration_ns)
            others = Tick(0, duration, raws, (), (), windows)
            if metric.program.over_time:
                rest = [each for each in self.runs if each is not run]
                others = others._replace(over_time=mean_over_time(rest))
            if any(row in mean.histograms for row in rows):
                from pmuctl._measure import histograms

                pooled = {row: mean.histograms[row] for row in rows if row in mean.histograms}
                others = others._replace(histograms=histograms.without(pooled, run.histograms))
            value = metric.compute(others).value
            if not isinstance(value, float):
                return None  # it rests on this one run
            values.append(value)
        return 0.0 if len(set(values)) == 1 else mean_and_error(values)[1] * (count - 1)

    def rate(self, number: int) -> Figure | None:
        """A counter's change for each second of its own window; any other row's figure as it is."""
        figure = self.figure(number)
        if figure is None or figure.row.kind != "counter" or figure.value is None:
            return figure
        if not figure.seconds:
            return self._missing(figure.row, DISABLED)
        notes = tuple(note for note in figure.notes if note.kind != "uncertain")
        figure = figure._replace(value=figure.value / figure.seconds, notes=notes, uncertainty=None)
        bounds = self._rate_bounds(number)
        return _bounded(figure, bounds, f"{figure.row.unit}/s") if bounds else figure

    def _rate_bounds(self, number: int) -> tuple[float, float] | None:
        tick, row = self.tick, self.table.events[number]
        raw, window, slack = tick.raws[number], tick.windows[number], tick.slack.get(number, 0)
        is_rough = row.step or row.refresh or slack or number in tick.lags
        if not is_rough or not isinstance(raw, (int, float)):
            return None
        from pmuctl._metrics import bounds

        return bounds.divide(self._change_bounds(number, raw), bounds.of_window(window, slack))

    def _change_bounds(self, number: int, raw: float) -> tuple[float, float]:
        from pmuctl._metrics import bounds

        row = self.table.events[number]
        return bounds.multiply(
            bounds.of_change(row, number, raw, self.tick), (row.scale, row.scale)
        )

    def rates(
        self, events: Iterable[int], metrics: Sequence[BoundMetric]
    ) -> tuple[list[float | Missing | None], dict[int, float]]:
        """For charts: each `rate` or why it is not whole, and the `uncertainty` of any with one.

        Each event has its own place, though only `events` need be filled in. `metrics` follow.
        """
        table, tick = self.table, self.tick
        values: list[Any] = []
        doubts: dict[int, float] = {}
        if self.is_plain and not (tick.slack or tick.restarts or table.failed):
            raws = self.plain_columns()[0]
            values = [
                raw * row.scale * 1e9 / window
                if row.kind == "counter"
                else raw * row.scale + row.offset
                for row, raw, window in zip(table.events, raws, tick.windows, strict=True)
            ]
            for number in table.coarse:
                row = table.events[number]
                is_few = row.refresh or raws[number] * TOLERANCE < row.step * row.counters
                if is_few and (doubt := _uncertainty(values[number], self._rate_bounds(number))):
                    doubts[number] = doubt
        figures = [] if values else [(number, self.rate(number)) for number in events]
        figures += enumerate(map(self.evaluate, metrics), len(table.events))
        values += [None] * (len(table.events) + len(metrics) - len(values))
        for number, figure in figures:
            if figure is not None:
                values[number] = why = figure.missing or figure.cause("partial")
                if why is None:
                    values[number] = figure.value
                    if figure.uncertainty:
                        doubts[number] = figure.uncertainty
        return values, doubts


class Lifetimes(View):
    """Its counters are their sources' own totals, so `min_window` does not apply."""

    __slots__ = ()


def _uncertainty(value: float, bounds: tuple[float, float] | None) -> float | None:
    off = max(value - bounds[0], bounds[1] - value) if bounds else 0
    return off if off > TOLERANCE * abs(value) * (1 + 1e-9) else None


def _bounded(figure: Figure, bounds: tuple[float, float], unit: str) -> Figure:
    assert figure.value is not None
    off = _uncertainty(figure.value, bounds)
    if off is None:
        return figure._replace(bounds=bounds)
    if math.isinf(off):
        label = "uncertain by any amount"
    elif figure.is_bucketed:
        label = f"between {bounds[0]:.4g} and {bounds[1]:.4g} {unit}".rstrip()
    elif figure.value:
        label = f"uncertain by {math.ceil(100 * off / abs(figure.value) - 1e-9)}%"
    else:
        amount = f"{off:.0f}" if off >= 100 else f"{off:.2g}"
        label = f"uncertain: up to {amount} {unit}".rstrip()
    note = Note("uncertain", label, _BUCKETED if figure.is_bucketed else _COARSE)
    return figure._replace(bounds=bounds, uncertainty=off, notes=(note, *figure.notes))
