"""`stat -x`: perf's fields, in perf's order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmuctl._api.readings import Missing
from pmuctl._formats import numbers
from pmuctl._formats.style import COUNTED_PLACES, Footer, Printer, Style, metric_unit
from pmuctl._formats.template import Form
from pmuctl._formats.text import csv_field
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import Tick
from pmuctl._metrics.sheet import Sheet

if TYPE_CHECKING:
    from pmuctl._metrics.bind import Figure, Outcome


def place_fields(row: Row, style: Style) -> list[str]:
    fields = [] if style.aggregation == "global" else [csv_field(row.place, style.separator)]
    return [*fields, str(row.counters)] if style.aggregation in COUNTED_PLACES else fields


class CsvPrinter(Printer):
    def __init__(self, sheet: Sheet, style: Style) -> None:
        super().__init__(sheet, style)
        self._parts = [(*self._around(row), numbers.plain_formatter(row)) for row in self.rows]

    def _around(self, row: Row) -> tuple[str, str]:
        """The fields before the value, and those between it and the times."""
        separator = self.style.separator
        after = [row.unit, row.name, *([row.cgroup] if self.style.cgroups else [])]
        return (
            "".join(field + separator for field in place_fields(row, self.style)),
            "".join(separator + csv_field(field, separator) for field in after) + separator,
        )

    def interval(self, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        return self._lines(numbers.seconds(tick.time_ns) + self.style.separator, tick, outcomes)

    def total(self, tick: Tick, outcomes: Sequence[Outcome], footer: Footer) -> str:
        stamp = f"summary{self.style.separator}" if self.style.summary_column else ""
        return self._lines(stamp, tick, outcomes)

    def form(self, number: int) -> Form | None:
        if number in self.beside:
            return None
        before, after, _ = self._parts[number]
        end = self.style.separator.join(("", "100.00", "", "\n"))
        return Form(before, numbers.integer_formatter(self.rows[number]), after, end)

    def event_line(self, stamp: str, tick: Tick, outcomes: Sequence[Outcome], number: int) -> str:
        separator, raw = self.style.separator, tick.raws[number]
        assert raw is not None
        before, after, to_text = self._parts[number]
        value = numbers.placeholder(raw) if isinstance(raw, Missing) else to_text(raw)
        if self.style.repeats:
            after += f"{tick.errors[number] if tick.errors else 0:.2%}{separator}"
        running = tick.running[number]
        times = f"{running}{separator}{numbers.share(tick.enabled[number], running)}{separator}"
        special = number in self.beside or (self.style.intervals and number in tick.ranges)
        figure = self._beside(number, tick, outcomes) if special else separator
        return f"{stamp}{before}{value}{after}{times}{figure}\n"

    def _lines(self, stamp: str, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        separator, repeats = self.style.separator, self.style.repeats
        lines = [self.event_lines(stamp, tick, outcomes)]
        for own, outcome in self.own_rows(outcomes):
            before, after = self._around(own.row)
            value = _number(outcome) or numbers.placeholder(outcome.value)  # type: ignore[arg-type]
            times = separator.join([""] * repeats + [str(tick.duration_ns), "100.00", ""])
            lines.append(f"{stamp}{before}{value}{after}{times}{self._figure(own, outcome)}\n")
        return "".join(lines)

    def _beside(self, number: int, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        if number in self.beside:
            return self._figure(self.figures[self.beside[number]], outcomes[self.beside[number]])
        least, mean, greatest = map(self._parts[number][2], tick.ranges[number])
        words = csv_field(f"mean  min={least} max={greatest}", self.style.separator)
        return f"{mean}{self.style.separator}{words}"

    def _figure(self, figure: Figure, outcome: Outcome) -> str:
        unit = metric_unit(figure) + (
            f" ({figure.formula.source})" if figure.formula.source else ""
        )
        return f"{_number(outcome)}{self.style.separator}{csv_field(unit, self.style.separator)}"


def _number(outcome: Outcome) -> str:
    return numbers.precise(outcome.value) if isinstance(outcome.value, float) else ""
