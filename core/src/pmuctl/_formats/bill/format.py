"""The bill as one of `stat`'s formats."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from pmuctl._formats.bill.cells import Pen
from pmuctl._formats.bill.intervals import Intervals
from pmuctl._formats.bill.sheet import Sheet
from pmuctl._formats.bill.totals import bill
from pmuctl._formats.run_table import run_table
from pmuctl._formats.style import Format, Style, phase_line
from pmuctl._formats.words import words
from pmuctl._metrics.operations import ZERO_DIVISOR
from pmuctl._results.figure import Figure
from pmuctl._results.stream import Summary
from pmuctl._results.table import Table
from pmuctl._results.view import View


class BillFormat(Format):
    def __init__(self, table: Table, style: Style) -> None:
        super().__init__(table, style)
        self._sheet = sheet = Sheet(table, style.aggregation)
        self._interval_pen = Pen(style)
        self.shown = sorted(number for number in sheet.labels if number not in sheet.vitals)
        self.titles = {
            table.rows[
                number
            ].name: f"{owner} {sheet.labels.get(number) or words(table.rows[number])}"
            for number, owner in sheet.owners.items()
        }

    @functools.cached_property
    def _intervals(self) -> Intervals:
        sheet = Sheet(self._sheet.table, self.style.aggregation, of_intervals=True)
        return Intervals(sheet, self._interval_pen)

    def carry_on(self, earlier: Format) -> None:
        super().carry_on(earlier)
        if isinstance(earlier, BillFormat):  # whose legend need not be said again
            self._interval_pen = earlier._interval_pen

    def interval(self, view: View) -> str:
        self.ticks += 1
        heading, self.phase = phase_line(view, self.phase), view.phase
        return heading + "".join(f"{line}\n" for line in self._intervals.lines(view))

    def total(self, summary: Summary) -> str:
        text = bill(self._sheet, summary, Pen(self.style))
        return text + run_table(summary) if self.style.run_table else text

    def figures(self, view: View) -> Iterator[Figure]:
        """Less those shown as a dash, which the legend explains, and unsupported hidden ones."""
        for figure in filter(None, map(view.figure, [*self.shown, *self._sheet.vitals])):
            why = figure.missing
            if not (why and (why == ZERO_DIVISOR or (figure.row.hidden and why.unsupported))):
                yield figure

    def unusual_figures(self, view: View) -> list[Figure]:
        return [each for each in self.figures(view) if each.missing or each.notes]
