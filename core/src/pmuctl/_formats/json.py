"""`stat -j`: perf's keys in perf's order, then `pmu`, `labels` and `reason`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmuctl._api.readings import Missing
from pmuctl._formats import numbers
from pmuctl._formats.style import COUNTED_PLACES, Footer, Printer, Style, metric_unit, reason_of
from pmuctl._formats.template import Form
from pmuctl._formats.text import to_json
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import Tick
from pmuctl._metrics.sheet import Sheet

if TYPE_CHECKING:
    from pmuctl._metrics.bind import Figure, Outcome


def place_keys(row: Row, style: Style) -> str:
    if style.aggregation == "global":
        return ""
    place = row.place.removeprefix("CPU") if style.aggregation == "cpu" else row.place
    counters = f'"counters" : {row.counters}, ' if style.aggregation in COUNTED_PLACES else ""
    return f'"{style.aggregation}" : {to_json(place)}, {counters}'


def interval_key(tick: Tick) -> str:
    return f'"interval" : {numbers.seconds(tick.time_ns)}, '


class JsonPrinter(Printer):
    def __init__(self, sheet: Sheet, style: Style) -> None:
        super().__init__(sheet, style)
        self._parts = [(*self._around(row), numbers.json_formatter(row)) for row in self.rows]

    def _around(self, row: Row) -> tuple[str, str, str]:
        """The keys before the value, those after it, and those after the figure."""
        cgroup = f', "cgroup" : {to_json(row.cgroup)}' if self.style.cgroups else ""
        return (
            place_keys(row, self.style) + '"counter-value" : "',
            f'", "unit" : {to_json(row.unit)}, "event" : {to_json(row.name)}{cgroup}',
            f', "pmu" : {to_json(row.pmu or None)}, "labels" : {to_json(row.labels)}, "reason" : ',
        )

    def interval(self, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        return self._lines("{" + interval_key(tick), tick, outcomes)

    def total(self, tick: Tick, outcomes: Sequence[Outcome], footer: Footer) -> str:
        return self._lines("{", tick, outcomes)

    def form(self, number: int) -> Form | None:
        row = self.rows[number]
        if number in self.beside or row.bit_names:
            return None
        before, after, owner, to_text = self._parts[number]
        end = f', "pcnt-running" : 100.00{owner}{to_json(row.caveat)}}}\n'
        return Form(before, to_text, f'{after}, "event-runtime" : ', end)

    def event_line(self, stamp: str, tick: Tick, outcomes: Sequence[Outcome], number: int) -> str:
        raw, row = tick.raws[number], self.rows[number]
        assert raw is not None
        before, after, owner, to_text = self._parts[number]
        value = numbers.placeholder(raw) if isinstance(raw, Missing) else to_text(raw)
        if self.style.repeats:
            after += f', "variance" : {100 * tick.errors[number] if tick.errors else 0:.2f}'
        reason = reason_of(raw, tick.partial.get(number), row)
        figure_keys = more = ""
        if number in self.beside:
            figure, outcome = self.figures[self.beside[number]], outcomes[self.beside[number]]
            figure_keys, more = _figure_keys(figure, outcome), _source_key(figure)
            if reason is None and (why := reason_of(outcome.value, outcome.partial, figure.row)):
                reason = f"{figure.formula.name}: {why}"
        if row.kind == "gauge":
            more += self._gauge_keys(number, tick)
        running = tick.running[number]
        return (
            f'{stamp}{before}{value}{after}, "event-runtime" : {running}, "pcnt-running" : '
            f"{numbers.share(tick.enabled[number], running)}{figure_keys}{owner}"
            f"{'null' if reason is None else to_json(reason)}{more}}}\n"
        )

    def _lines(self, opening: str, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        lines = [self.event_lines(opening, tick, outcomes)]
        for figure, outcome in self.own_rows(outcomes):
            before, after, owner = self._around(figure.row)
            result = outcome.value
            value = numbers.placeholder(result) if isinstance(result, Missing) else _number(outcome)
            variance = ', "variance" : null' if self.style.repeats else ""
            reason = reason_of(result, outcome.partial, figure.row)
            lines.append(
                f'{opening}{before}{value}{after}{variance}, "event-runtime" : {tick.duration_ns}, '
                f'"pcnt-running" : 100.00{_figure_keys(figure, outcome)}{owner}{to_json(reason)}'
                f"{_source_key(figure)}}}\n"
            )
        return "".join(lines)

    def _gauge_keys(self, number: int, tick: Tick) -> str:
        row, raw = self.rows[number], tick.raws[number]
        keys = ""
        if self.style.intervals and number in tick.ranges:
            least, mean, greatest = map(scaler(row.scale, row.offset), tick.ranges[number])
            keys = f', "min" : {least}, "mean" : {round(mean, 9)}, "max" : {greatest}'
        if row.bit_names and isinstance(raw, int):
            keys += f', "flags" : {to_json(numbers.set_bits(raw, row.bit_names))}'
        return keys


def _number(outcome: Outcome) -> str:
    return numbers.precise(outcome.value, 6) if isinstance(outcome.value, float) else "nan"


def _figure_keys(figure: Figure, outcome: Outcome) -> str:
    return (
        f', "metric-value" : "{_number(outcome)}", "metric-unit" : {to_json(metric_unit(figure))}'
    )


def _source_key(figure: Figure) -> str:
    return f', "source" : {to_json(figure.formula.source)}' if figure.formula.source else ""
