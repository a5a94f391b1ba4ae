"""`stat -j`: perf's keys in perf's order, then `pmu`, `labels` and `reason`."""

from __future__ import annotations

import math

from pmuctl._api.readings import Missing
from pmuctl._formats import numbers
from pmuctl._formats.style import COUNTED_PLACES, Format, Style, metric_unit, totals_of
from pmuctl._formats.template import Form
from pmuctl._formats.text import to_json
from pmuctl._measure.rows import Row
from pmuctl._results.figure import Figure, State, lasting_notes
from pmuctl._results.stream import Summary
from pmuctl._results.table import Table
from pmuctl._results.view import View


def place_keys(row: Row, style: Style) -> str:
    if style.aggregation == "global":
        return ""
    place = row.place.removeprefix("CPU") if style.aggregation == "cpu" else row.place
    counters = f'"counters" : {row.counters}, ' if style.aggregation in COUNTED_PLACES else ""
    return f'"{style.aggregation}" : {to_json(place)}, {counters}'


def interval_key(view: View) -> str:
    return f'"interval" : {numbers.seconds(view.time_ns)}, '


def phase_key(view: View) -> str:
    return f'"phase" : {to_json(view.phase)}, ' if view.phase else ""


class JsonFormat(Format):
    def __init__(self, table: Table, style: Style) -> None:
        super().__init__(table, style)
        self._parts = [(*self._around(row), numbers.json_formatter(row)) for row in table.events]
        #: A device's metrics that stand beside an event. Missing, they get a row to say why.
        self._of_devices = [
            n for n in self.beside.values() if self.rows[n].pmu and self.rows[n].scope == "target"
        ]

    def _around(self, row: Row) -> tuple[str, str, str]:
        """The keys before the value, those after it, and those after the metric."""
        cgroup = f', "cgroup" : {to_json(row.cgroup)}' if self.style.cgroups else ""
        return (
            place_keys(row, self.style) + '"counter-value" : "',
            f'", "unit" : {to_json(row.unit)}, "event" : {to_json(row.name)}{cgroup}',
            f', "pmu" : {to_json(row.pmu or None)}, "labels" : {to_json(row.labels)}, "reason" : ',
        )

    def interval(self, view: View) -> str:
        return self._lines("{" + interval_key(view) + phase_key(view), view)

    def total(self, summary: Summary) -> str:
        return "".join(self._lines("{" + phase_key(view), view) for view in totals_of(summary))

    def form(self, number: int) -> Form | None:
        row = self.rows[number]
        if row.bit_names:
            return None
        before, after, owner, to_text = self._parts[number]
        usual = Figure(
            row, State.NARROWED if row.narrowed else State.WHOLE, notes=lasting_notes(row)
        )
        end = f', "pcnt-running" : 100.00{owner}{to_json(usual.reason)}{_state_key(usual)}}}\n'
        return Form(before, to_text, f'{after}, "event-runtime" : ', end)

    def event_line(self, stamp: str, number: int, figure: Figure, beside: Figure | None) -> str:
        before, after, owner, to_text = self._parts[number]
        value = numbers.placeholder(figure.missing) if figure.raw is None else to_text(figure.raw)
        if self.style.repeats:
            after += f', "variance" : {100 * figure.relative_error:.2f}'
        reasons, metric, more = [figure.reason], "", _state_key(figure) + self._kind_keys(figure)
        if number in self.beside:
            row = self.rows[self.beside[number]]
            metric, more = _metric_keys(row, beside), more + _more_keys(row, beside)
            if beside is not None:
                own = beside._replace(notes=tuple(n for n in beside.notes if n not in figure.notes))
                reasons += (
                    [f"{row.event}: {own.reason}"] if own.reason and not figure.missing else []
                )
                more += _state_key(beside, "metric-state")
                more += f', "metric-variance" : {_variance(beside)}' * self.style.repeats
        reason = "; ".join(filter(None, reasons))
        return (
            f'{stamp}{before}{value}{after}, "event-runtime" : {figure.running}, "pcnt-running" : '
            f"{numbers.share(figure.enabled, figure.running)}{metric}{owner}"
            f"{to_json(reason) if reason else 'null'}{more}}}\n"
        )

    def _lines(self, opening: str, view: View) -> str:
        if not (self.own_rows or self._of_devices):
            return self.event_lines(opening, view)
        lines = [self.event_lines(opening, view)]
        beside = filter(None, map(view.figure, self._of_devices))
        for figure in (*self.own_figures(view), *(each for each in beside if each.missing)):
            row = figure.row
            before, after, owner = self._around(row)
            value = numbers.placeholder(figure.missing) if figure.missing else _number(figure)
            variance = f', "variance" : {_variance(figure)}' if self.style.repeats else ""
            lines.append(
                f'{opening}{before}{value}{after}{variance}, "event-runtime" : {figure.running}, '
                f'"pcnt-running" : 100.00{_metric_keys(row, figure)}{owner}{to_json(figure.reason)}'
                f"{_state_key(figure)}{_more_keys(row, figure)}}}\n"
            )
        return "".join(lines)

    def _kind_keys(self, figure: Figure) -> str:
        row, keys = figure.row, ""
        if self.shows_range(figure) and (levels := figure.levels):
            least, mean, greatest = levels
            keys = f', "min" : {least}'
            if self.style.intervals and mean is not None:
                keys += f', "mean" : {round(mean, 9)}'
            keys += f', "max" : {greatest}'
        if row.value_unit is not None:
            keys += f', "histogram" : {to_json(_statistics(figure))}'
        if row.bit_names and isinstance(figure.raw, int):
            keys += f', "flags" : {to_json(numbers.set_bits(figure.raw, row.bit_names))}'
        return keys


def _statistics(figure: Figure) -> dict[str, object]:
    """The mean, and the bounds of each percentile."""
    found: dict[str, object] = {"unit": figure.row.value_unit}
    for name, each in (figure.statistics or {}).items():
        found[name] = None if isinstance(each, Missing) else each[0] if name == "mean" else each[1:]
    return found


def _number(figure: Figure | None) -> str:
    return "nan" if figure is None or figure.value is None else numbers.precise(figure.value, 6)


def _variance(figure: Figure) -> str:
    return "null" if figure.error is None else f"{100 * figure.relative_error:.2f}"


def _state_key(figure: Figure, key: str = "state") -> str:
    is_flawed = figure.state in (State.PARTIAL, State.NARROWED)
    return f', "{key}" : "{figure.state.value}"' if is_flawed else ""


def _metric_keys(row: Row, figure: Figure | None) -> str:
    return f', "metric-value" : "{_number(figure)}", "metric-unit" : {to_json(metric_unit(row))}'


def _more_keys(row: Row, figure: Figure | None) -> str:
    keys = f', "source" : {to_json(row.source)}' if row.source else ""
    if figure is not None and figure.uncertainty:
        keys += f', "uncertainty" : "{figure.uncertainty:.6g}"'
    if figure is not None and figure.is_bucketed and figure.bounds:
        keys += f', "bounds" : {to_json([None if math.isinf(b) else b for b in figure.bounds])}'
    return keys
