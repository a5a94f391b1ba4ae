"""`stat --metric-only`: a column for each figure, and a line for each time and place."""

from __future__ import annotations

from pmuctl._api.text import printable
from pmuctl._formats import numbers
from pmuctl._formats.csv import place_fields
from pmuctl._formats.human import error_text, framed, place_column, place_heading
from pmuctl._formats.json import interval_key, phase_key, place_keys
from pmuctl._formats.style import COUNTED_PLACES, Format, Style, metric_unit, phase_line, totals_of
from pmuctl._formats.text import csv_field, to_json
from pmuctl._measure.rows import Row
from pmuctl._results.figure import Figure
from pmuctl._results.stream import Summary
from pmuctl._results.table import Table
from pmuctl._results.view import View

#: By column: its figure, if that is due.
_Cells = dict[str, Figure | None]
_TICKS_PER_HEADING = 25


class MetricOnlyFormat(Format):
    def __init__(self, table: Table, style: Style) -> None:
        super().__init__(table, style)
        #: By a line's place and cgroup: a row there, and the number of each column's row.
        self._places: dict[tuple[str, str], tuple[Row, dict[str, int]]] = {}
        columns: dict[str, None] = {}
        for number in range(len(table.events), len(table.rows)):
            row = table.rows[number]
            of_line, of_column = (row.cgroup, "") if style.each_cgroup else ("", row.cgroup)
            column = metric_unit(row, f"{row.name} {of_column}".strip())
            columns[column] = None
            self._places.setdefault((row.place, of_line), (row, {}))[1][column] = number
        self._columns = list(columns)
        self._cgroup_width = max((len(printable(name)) for _, name in self._places), default=0)

    def _cgroup_column(self, name: str) -> str:
        return f" {printable(name):<{max(self._cgroup_width, 16)}}" * self.style.each_cgroup

    def interval(self, view: View) -> str:
        again = self.style.form == "human" and not self.ticks % _TICKS_PER_HEADING
        heading = self._heading(timed=True) if again or not self.ticks else ""
        self.ticks += 1
        if self.style.form == "human":
            heading, self.phase = heading + phase_line(view, self.phase), view.phase
        return heading + self._lines(view, timed=True)

    def total(self, summary: Summary) -> str:
        if self.style.form == "human":
            heading = self._heading(timed=False)
            return framed(
                lambda view: heading + self._lines(view, timed=False), summary, self.style
            )
        body = "".join(self._lines(view, timed=False) for view in totals_of(summary))
        return body if self.ticks else self._heading(timed=self.style.summary_column) + body

    def _heading(self, *, timed: bool) -> str:
        style = self.style
        if style.form == "human":
            names = self._cgroup_column("")
            names += "".join(f" {printable(column):>12} " for column in self._columns)
            return f"{'#           time ' * timed}{place_heading(style)}{names}".rstrip() + "\n"
        if style.form == "json":
            return ""
        fields = ["time"] * timed + [style.aggregation] * (style.aggregation != "global")
        fields += ["ctrs"] * (style.aggregation in COUNTED_PLACES) + self._columns
        fields += ["cgroup"] * style.each_cgroup + ["phase"] * style.phases
        return "".join(csv_field(name, style.separator) + style.separator for name in fields) + "\n"

    def _lines(self, view: View, *, timed: bool) -> str:
        line = {"human": self._human, "csv": self._csv, "json": self._json}[self.style.form]
        return "".join(
            line(view, timed, row, {name: view.figure(n) for name, n in cells.items()})
            for row, cells in self._places.values()
        )

    def _human(self, view: View, timed: bool, row: Row, cells: _Cells) -> str:
        line = f"{numbers.seconds(view.time_ns):>16} " if timed else ""
        line += place_column(row, self.style) + self._cgroup_column(row.cgroup)
        errors = " " * len(line)
        for column in self._columns:
            figure, text, width = cells.get(column), "", max(len(printable(column)), 12)
            if figure is not None:
                text = "n/a" if figure.value is None else numbers.readable(figure.value, "")[0]
            line += f" {text:>{width}} "
            errors += f"{error_text(figure) if figure else '':>{width + 1}} "
        return "".join(each.rstrip() + "\n" for each in (line, errors)[: 1 + bool(errors.strip())])

    def _csv(self, view: View, timed: bool, row: Row, cells: _Cells) -> str:
        fields = (
            [numbers.seconds(view.time_ns)] if timed else ["summary"] * self.style.summary_column
        )
        fields += place_fields(row, self.style)
        for figure in map(cells.get, self._columns):
            fields.append(
                "" if not figure or figure.value is None else numbers.precise(figure.value)
            )
        fields += [csv_field(row.cgroup, self.style.separator)] * self.style.each_cgroup
        fields += [csv_field(view.phase, self.style.separator)] * self.style.phases
        return "".join(field + self.style.separator for field in fields) + "\n"

    def _json(self, view: View, timed: bool, row: Row, cells: _Cells) -> str:
        keys, reasons = [], []
        for column, figure in cells.items():
            if figure is not None:
                text = "none" if figure.value is None else numbers.precise(figure.value)
                keys.append(f'{to_json(column)} : "{text}"')
                if figure.reason:
                    reasons.append(f"{column.rpartition('  ')[2]}: {figure.reason}")
        if reasons:
            keys.append(f'"reason" : {to_json(". ".join(reasons))}')
        opening = (
            (interval_key(view) if timed else "") + phase_key(view) + place_keys(row, self.style)
        )
        opening += f'"cgroup" : {to_json(row.cgroup)}, ' * self.style.each_cgroup
        return f"{{{opening}{', '.join(keys)}}}\n" if keys else ""
