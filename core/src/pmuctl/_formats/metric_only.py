"""`stat --metric-only`: a column for each figure, and a line for each time and place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmuctl._formats import numbers
from pmuctl._formats.csv import place_fields
from pmuctl._formats.human import framed, place_column, place_heading
from pmuctl._formats.json import interval_key, place_keys
from pmuctl._formats.style import COUNTED_PLACES, Footer, Printer, Style, metric_unit, reason_of
from pmuctl._formats.text import csv_field, printable, to_json
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import Tick
from pmuctl._metrics.sheet import Sheet

if TYPE_CHECKING:
    from pmuctl._metrics.bind import Outcome

_TICKS_PER_HEADING = 25


class MetricsPrinter(Printer):
    def __init__(self, sheet: Sheet, style: Style) -> None:
        super().__init__(sheet, style)
        #: By place: a row there, and the number of each column's figure.
        self._places: dict[str, tuple[Row, dict[str, int]]] = {}
        columns: dict[str, None] = {}
        for number, figure in enumerate(self.figures):
            row = figure.row
            column = metric_unit(figure, f"{row.name} {row.cgroup}".strip())
            columns[column] = None
            self._places.setdefault(row.place, (row, {}))[1][column] = number
        self._columns = list(columns)
        self._ticks = 0

    def interval(self, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        again = self.style.form == "human" and not self._ticks % _TICKS_PER_HEADING
        heading = self._heading(timed=True) if again or not self._ticks else ""
        self._ticks += 1
        return heading + self._lines(tick, outcomes, timed=True)

    def total(self, tick: Tick, outcomes: Sequence[Outcome], footer: Footer) -> str:
        body = self._lines(tick, outcomes, timed=False)
        if self.style.form == "human":
            return framed(self._heading(timed=False) + body, footer, self.style)
        return body if self._ticks else self._heading(timed=self.style.summary_column) + body

    def _heading(self, *, timed: bool) -> str:
        style = self.style
        if style.form == "human":
            names = "".join(f" {printable(column):>12} " for column in self._columns)
            return f"{'#           time ' * timed}{place_heading(style)}{names}".rstrip() + "\n"
        if style.form == "json":
            return ""
        fields = ["time"] * timed + [style.aggregation] * (style.aggregation != "global")
        fields += ["ctrs"] * (style.aggregation in COUNTED_PLACES) + self._columns
        return "".join(csv_field(name, style.separator) + style.separator for name in fields) + "\n"

    def _lines(self, tick: Tick, outcomes: Sequence[Outcome], *, timed: bool) -> str:
        line = {"human": self._human, "csv": self._csv, "json": self._json}[self.style.form]
        return "".join(
            line(tick if timed else None, row, {name: outcomes[n] for name, n in cells.items()})
            for row, cells in self._places.values()
        )

    def _human(self, tick: Tick | None, row: Row, cells: dict[str, Outcome]) -> str:
        line = f"{numbers.seconds(tick.time_ns):>16} " if tick else ""
        line += place_column(row, self.style)
        for column in self._columns:
            value = cells[column].value if column in cells else None
            text = numbers.readable(value, "")[0] if isinstance(value, float) else "n/a"
            line += f" {'' if value is None else text:>{max(len(printable(column)), 12)}} "
        return line.rstrip() + "\n"

    def _csv(self, tick: Tick | None, row: Row, cells: dict[str, Outcome]) -> str:
        fields = (
            [numbers.seconds(tick.time_ns)] if tick else ["summary"] * self.style.summary_column
        )
        fields += place_fields(row, self.style)
        for column in self._columns:
            value = cells[column].value if column in cells else None
            fields.append(numbers.precise(value) if isinstance(value, float) else "")
        return "".join(field + self.style.separator for field in fields) + "\n"

    def _json(self, tick: Tick | None, row: Row, cells: dict[str, Outcome]) -> str:
        keys, reasons = [], []
        for column, (value, partial, _) in cells.items():
            if value is not None:
                text = numbers.precise(value) if isinstance(value, float) else "none"
                keys.append(f'{to_json(column)} : "{text}"')
                if why := reason_of(value, partial, row):
                    reasons.append(f"{column.rpartition('  ')[2]}: {why}")
        if reasons:
            keys.append(f'"reason" : {to_json(". ".join(reasons))}')
        opening = (interval_key(tick) if tick else "") + place_keys(row, self.style)
        return f"{{{opening}{', '.join(keys)}}}\n" if keys else ""
