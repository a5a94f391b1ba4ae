"""One side of a comparison: the runs of a command or of a recording, row by row."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._measure.means import mean_and_error
from pmuctl._measure.rows import Row
from pmuctl._measure.totals import ends
from pmuctl._results import statistics
from pmuctl._results.figure import Figure, Note, State
from pmuctl._results.irregular import irregularities
from pmuctl._results.readings import Moment, Readings, rebound
from pmuctl._results.statistics import Estimate
from pmuctl._results.stream import Consumer, RunEnd, Summary
from pmuctl._results.table import Table
from pmuctl._results.view import View

ELAPSED = Row("elapsed", "elapsed", "", unit="s", kind="metric", scope="target")

#: A row's title and unit, and which of the rows with those it is.
Key = tuple[str, str, int]
#: A trough and a peak.
_Extremes = tuple[float, float]


class Sample(NamedTuple):
    """One row of one side."""

    figure: Figure
    runs: int
    #: Each run's own value, in order; None where a metric has none for that run alone.
    values: Sequence[float | None] = ()
    #: Its number in the table; None for the elapsed time.
    number: int | None = None
    #: Where it rests on gauges and a limit names it: those of each run, or why they are unknown.
    extremes: Sequence[_Extremes] | Missing | None = None
    irregularities: Sequence[Note] = ()

    @property
    def row(self) -> Row:
        return self.figure.row

    @property
    def why(self) -> Missing | None:
        """Why it has no whole number."""
        return self.figure.missing or self.figure.cause("partial")

    @property
    def mean(self) -> float | None:
        return None if self.why else self.figure.value

    @property
    def estimate(self) -> Estimate | None:
        """None if the runs give no interval."""
        mean, figure = self.mean, self.figure
        if mean is None or figure.error is None:
            return None
        low, high = figure.bounds if figure.bounds and figure.uncertainty else (mean, mean)
        return Estimate(mean, figure.error, self.runs, mean - low, high - mean)

    @property
    def margin(self) -> float | None:
        """Half the width of the mean's 95% confidence interval."""
        estimate = self.estimate
        return estimate and statistics.margin([estimate.error], [self.runs])

    @property
    def spread(self) -> Spread | None:
        values = sorted(value for value in self.values if value is not None)
        if not values or len(values) < self.runs:
            return None
        middle = mean_and_error(values[(len(values) - 1) // 2 : len(values) // 2 + 1])[0]
        deviation = mean_and_error(values)[1] * math.sqrt(len(values)) if values[1:] else None
        return Spread(middle, deviation, values[0], values[-1])


class Spread(NamedTuple):
    median: float
    deviation: float | None
    least: float
    greatest: float


class Side(Consumer):
    """The peaks and troughs of the rows `named` are kept too.

    `subject` is how a sentence speaks of its command. Sides of one `family` differ only in their
    `parameters`.
    """

    def __init__(
        self,
        name: str,
        subject: str,
        named: Sequence[str] = (),
        parameters: Mapping[str, str] | None = None,
        family: str = "",
    ) -> None:
        self.name, self.subject = name, subject
        self.parameters, self.family = parameters or {}, family
        self.samples: dict[Key, Sample] = {}
        self.summaries: list[Summary] = []
        self._named = named
        self._extremes: dict[Key, dict[int, _Extremes] | Missing] = {}
        self._table: Table | None = None
        self._run = 0

    @property
    def last(self) -> Summary:
        return self.summaries[-1]

    @property
    def failures(self) -> int:
        """In how many runs the command failed."""
        return sum(run.ended.has_failed for run in self.last.runs)

    def start(self, table: Table) -> None:
        self._run += 1
        self._readings: dict[int, Readings] = {}
        self.join(table)

    def join(self, table: Table) -> None:
        if table is not self._table:
            self._table, self._keys = table, _keys(table)
            self._wanted = {number for name in self._named for number in table.find(name)}
        self._gauges = [number for number in self._wanted if table.rows[number].kind == "gauge"]
        metrics = {n: metric for n in self._wanted if (metric := table.metric(n)) and metric.gauges}
        readings = rebound(self._readings.values(), metrics.values())
        self._readings = dict(zip(metrics, readings, strict=True))

    def tick(self, view: View) -> None:
        for number in self._gauges if view.duration_ns else ():
            if (figure := view.figure(number)) and not (figure.missing and figure.missing.pending):
                self._note(number, figure)
                for level in map(view.table.scalers[number], ends(view.tick, number)):
                    self._note(number, figure._replace(value=level))
        for number, readings in self._readings.items():
            self._note_moments(number, readings.at_tick(view))

    def end(self, run: RunEnd) -> None:
        for number, readings in self._readings.items():
            self._note_moments(number, readings.at_end(run.total))

    def _note_moments(self, number: int, moments: Iterator[Moment]) -> None:
        for view, gauges, _ in moments:
            self._note(number, view.evaluate(self._readings[number].metric, gauges))

    def _note(self, number: int, figure: Figure | None) -> None:
        key = self._keys[number]
        if figure is None or isinstance(by_run := self._extremes.get(key, {}), Missing):
            return
        if figure.missing is not None:
            self._extremes[key] = figure.missing
        elif figure.value is not None:
            least, greatest = by_run.get(self._run, (math.inf, -math.inf))
            by_run[self._run] = min(least, figure.value), max(greatest, figure.value)
            self._extremes[key] = by_run

    def summary(self, summary: Summary) -> None:
        self.summaries.append(summary)
        view = summary.total
        keys = _keys(view.table)
        each_run = [View(view.table, tick) for tick in view.runs] or [view]
        self.samples = {}
        for number, key in keys.items():
            if figure := view.figure(number):
                values = [(own := run.figure(number)) and own.value for run in each_run]
                known = self._extremes.get(key)
                extremes = list(known.values()) if isinstance(known, dict) else known
                sample = _sample(figure, values)
                self.samples[key] = sample._replace(number=number, extremes=extremes)
        self.samples[ELAPSED.name, ELAPSED.unit, 0] = _elapsed(summary.runs)


def _sample(figure: Figure, values: Sequence[float | None]) -> Sample:
    if (sample := Sample(figure, len(values))).why:
        return sample
    numbers = [value for value in values if value is not None]
    odd = irregularities(numbers) if len(numbers) == len(values) else ()
    return sample._replace(values=values, irregularities=odd)


def _elapsed(runs: Sequence[RunEnd]) -> Sample:
    values = [run.ended.elapsed_ns / 1e9 for run in runs]
    mean, error = mean_and_error(values)
    cut = next((run.cut for run in runs if run.cut), None)
    notes = (Note("partial", "partial", cut),) if cut else ()
    state = State.PARTIAL if cut else State.WHOLE
    figure = Figure(ELAPSED, state, mean, notes=notes, error=error if runs[1:] else None)
    return _sample(figure, values)


def _keys(table: Table) -> dict[int, Key]:
    seen: Counter[tuple[str, str]] = Counter()
    keys = {}
    for number in table.shown:
        row = table.rows[number]
        if row.keys and not row.narrowed and row.name.startswith(row.keys[0]):
            row = row._replace(name=row.keys[0])  # task-clock:u counts all that task-clock does
        seen[row.title, row.unit] += 1  # a name may stand twice, with different filters
        keys[number] = row.title, row.unit, seen[row.title, row.unit]
    return keys
