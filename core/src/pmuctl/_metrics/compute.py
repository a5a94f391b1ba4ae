"""A program whose inputs are rows, and its value at a tick."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import DISABLED, JITTER_NS, Tick
from pmuctl._metrics import bounds
from pmuctl._metrics.bounds import Bounds
from pmuctl._metrics.operations import NOT_A_NUMBER, Value
from pmuctl._metrics.program import Input, OverTime, Program

#: Counters whose windows differ by more than this share were not counted together.
_SAME_WINDOW = 0.05
UNEVEN = Missing("its events were not counted over the same time")


class MetricValue(NamedTuple):
    #: None where one of its events was not due.
    value: Value | None
    window_ns: int = 0
    #: By what share its inputs' windows differ, if that is too much to pass over.
    unevenness: float = 0
    #: What a rate or a ratio may truly be; None if it is exact, or neither.
    bounds: Bounds | None = None
    #: The values and bounds of every step, among them the events and metrics that it names.
    slots: Sequence[Value] = ()
    slot_bounds: Sequence[Bounds] = ()


class BoundMetric:
    """One metric or assertion for one device, CPU or thread."""

    def __init__(
        self, program: Program, rows: Sequence[Row], inputs: list[int | Missing], row: Row
    ) -> None:
        self.program = program
        self.formula = program.formula
        #: For each input of the program: its row, or why it has none.
        self.inputs = inputs
        self.input_rows = list(dict.fromkeys(each for each in inputs if isinstance(each, int)))
        self.counters = [each for each in self.input_rows if rows[each].kind == "counter"]
        self.gauges = [each for each in self.input_rows if rows[each].kind == "gauge"]
        if program.over_time:  # which go through the readings of their own gauges
            outer = self._inputs_of(program.of_slot(program.result))
            self.gauges = [each for each in self.gauges if each in outer]
        failures = [rows[each].failure if isinstance(each, int) else each for each in inputs]
        #: The metric as a row of its own.
        self.row = row._replace(failure=program.sure_failure(failures))
        self.is_seldom = any(rows[each].every for each in self.counters)
        self._rows = rows
        self._is_coarse = any(rows[each].step or rows[each].refresh for each in self.counters)
        #: The counters whose change is in doubt by itself, and not only in a ratio.
        self._slow = [each for each in self.counters if rows[each].min_window]
        self._sources = [
            (each, _input_scaler(rows[each], wanted) if isinstance(each, int) else float)
            for wanted, each in zip(program.inputs, inputs, strict=True)
        ]

        self._of_histograms = [
            (at, row, wanted)
            for at, (wanted, row) in enumerate(zip(program.inputs, inputs, strict=True))
            if wanted.measure in ("quantile", "mean") and isinstance(row, int)
        ]

    @property
    def key(self) -> tuple[str, ...]:
        """The same in each table of a run, as rows join it."""
        return self.formula.name, self.row.pmu, self.row.place, self.row.cgroup

    def _inputs_of(self, part: Program) -> list[int | Missing]:
        bound = dict(zip(self.program.inputs, self.inputs, strict=True))
        return [bound[wanted] for wanted in part.inputs]

    def of_slot(self, slot: int) -> BoundMetric:
        part = self.program.of_slot(slot)
        return BoundMetric(part, self._rows, self._inputs_of(part), self.row)

    def per_second(self) -> BoundMetric:
        """The same, divided by the time."""
        row = self.row._replace(unit=f"{self.row.unit}/s")
        return BoundMetric(self.program.per_second(), self._rows, self.inputs, row)

    def compute(self, tick: Tick, spans: Mapping[int, Sequence[float]] = {}) -> MetricValue:
        """`spans` has, by a gauge's row, raw values between which its reading may be any."""
        raws, counted = tick.raws, self.counters
        over_time: OverTime = {}
        if self.program.over_time:
            if tick.over_time is None:
                return MetricValue(None)
            over_time = {slot: tick.over_time[self.key, slot] for slot in self.program.over_time}
        values: list[Value] = []
        for row, scale in self._sources:
            raw = raws[row] if isinstance(row, int) else row
            if raw is None:
                return MetricValue(None)
            if self._slow and isinstance(row, int) and not isinstance(raw, Missing):
                raw = self._rows[row].too_short(tick.windows[row]) or raw
            if isinstance(raw, Missing):
                values.append(raw)
                counted = [each for each in counted if each != row]
            else:
                values.append(float(scale(raw)))
        estimates = self._estimate(tick, values) if self._of_histograms else None
        window = tick.windows[counted[0]] if counted else tick.duration_ns
        spread, unevenness = 0, 0.0
        for row in counted:
            if abs(tick.windows[row] - window) > JITTER_NS // 2:
                spread, unevenness = _spread([tick.windows[each] for each in counted])
                break
        if unevenness and any(self._rows[row].every or row in tick.partial for row in counted):
            return MetricValue(UNEVEN)  # they are of different intervals
        steps: Sequence[Any] = ()
        if self.program.counts_steps:
            changes: Any = {row: raws[row] for row in counted}
            steps = [abs(changes.get(row, math.inf)) for row in self.inputs]
        time = window / 1e9 if tick.duration_ns else DISABLED
        slots = self.program.run(values, steps, time, over_time)
        result = slots[self.program.result]
        if isinstance(result, Missing):
            return MetricValue(result, window, slots=slots)
        scale_by = self.formula.scale
        if not math.isfinite(result := result * scale_by):
            return MetricValue(NOT_A_NUMBER, window)
        has_slack = (tick.slack or tick.lags) and any(
            row in tick.slack or row in tick.lags for row in counted
        )
        is_rough = counted and (self._is_coarse or has_slack or spread)
        is_ratio = self.program.is_ratio or bool(self._slow)
        if not (spans or (is_ratio and (is_rough or estimates or over_time))):
            return MetricValue(result, window, unevenness, None, slots)
        first = counted[0] if counted else -1
        seconds = bounds.of_window(window, tick.slack.get(first, 0))
        inputs: list[Bounds | None] = [None] * len(values)
        inputs = self._input_bounds(tick, first, seconds) if is_ratio else inputs
        for at, (row, scale) in enumerate(self._sources) if spans else ():
            if isinstance(row, int) and row in spans:
                inputs[at] = bounds.hull(*map(scale, spans[row]))
        for at, estimate in (estimates or {}).items():
            inputs[at] = estimate
        each = self.program.bounds(slots, inputs, seconds, over_time, as_read=not spans)
        low, high = bounds.multiply(each[self.program.result], (scale_by, scale_by))
        within = None if low == high else (min(low, result), max(high, result))
        return MetricValue(result, window, unevenness, within, slots, each)

    def _estimate(self, tick: Tick, values: list[Value]) -> dict[int, Bounds]:
        """Puts histograms' means and quantiles in the place of their counts; returns the bounds."""
        from pmuctl._measure import histograms

        found = {}
        for at, row, wanted in self._of_histograms:
            if not isinstance(values[at], Missing):
                share = wanted.share if wanted.measure == "quantile" else None
                estimate = histograms.estimate(self._rows[row], tick.histograms.get(row), share)
                if isinstance(estimate, Missing):
                    values[at] = estimate
                else:
                    values[at], found[at] = estimate[0], bounds.hull(*estimate)
        return found

    def _input_bounds(self, tick: Tick, first: int, seconds: Bounds) -> list[Bounds | None]:
        """What each counter may have gained in the window of the `first`."""
        found: list[Bounds | None] = []
        for row, scale in self._sources:
            raw = tick.raws[row] if isinstance(row, int) and row in self.counters else None
            if not isinstance(row, int) or not isinstance(raw, (int, float)):
                found.append(None)
                continue
            window, slack = tick.windows[row], tick.slack.get(row, 0)
            change = bounds.of_change(self._rows[row], row, raw, tick)
            if window != tick.windows[first] and (
                slack or first in tick.slack or abs(window - tick.windows[first]) > JITTER_NS
            ):
                # The work may have been steady, or may have lain within both windows.
                stretch = bounds.divide(seconds, bounds.of_window(window, slack))
                change = bounds.multiply(change, bounds.hull(1, *stretch))
            found.append(bounds.hull(*map(scale, change)))
        return found


def _spread(windows: Sequence[int]) -> tuple[int, float]:
    """By how much they differ and, if that is too much to pass over, by what share."""
    longest = max(windows)
    spread = longest - min(windows)
    spread *= spread > JITTER_NS
    return spread, spread / longest if spread > _SAME_WINDOW * longest else 0


def _input_scaler(row: Row, wanted: Input) -> Callable[[float], float]:
    if wanted.measure in ("source_count", "aggr_nr"):
        count = row.sources if wanted.measure == "source_count" else row.counters
        return lambda raw: count
    return scaler(row.expression_scale or row.scale, row.offset)
