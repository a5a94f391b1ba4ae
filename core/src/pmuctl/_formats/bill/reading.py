"""What there is to say of a sheet's rows in one view: their values, peaks and warnings."""

from __future__ import annotations

from collections.abc import Iterable

from pmuctl._api.text import printable
from pmuctl._formats import numbers
from pmuctl._formats.bill.cells import DEVICE_WIDE, WARNING, Cell, Pen, is_void
from pmuctl._formats.bill.sheet import Owner, Sheet
from pmuctl._formats.words import explanation, words
from pmuctl._measure.rows import NO_CGROUP, Row
from pmuctl._results import warnings
from pmuctl._results.figure import Figure, State
from pmuctl._results.view import View


def lasting_remarks(row: Row) -> list[str]:
    """What holds for each of its numbers."""
    caveats = (row.caveat or "").split("; ")
    if row.scope == "device":
        caveats = [*(each for each in caveats if each != NO_CGROUP), DEVICE_WIDE]
    return list(filter(None, [row.source, explanation(row), *caveats]))


class Reading:
    def __init__(self, sheet: Sheet, view: View, pen: Pen, *, is_total: bool) -> None:
        self.sheet, self.view, self.pen, self.is_total = sheet, view, pen, is_total

    def figure(self, number: int) -> Figure | None:
        """A temperature that was not asked for is its peak, and is left out if it is lacking."""
        figure = self.view.figure(number)
        if figure is None or not figure.row.hidden:
            return figure
        if figure.missing:
            return None if figure.missing.unsupported else figure
        return figure._replace(value=warnings.greatest(figure))

    def figures(self, numbers: Iterable[int]) -> list[Figure]:
        return list(filter(None, map(self.figure, numbers)))

    def cell(self, number: int) -> Cell:
        figure = self.figure(number)
        if figure is None:
            return Cell()
        cell = self.pen.cell(figure, self.sheet.labels[number])
        return cell._replace(tone=WARNING) if self.warnings(number) else cell

    def is_peak(self, number: int) -> bool:
        figure, metric = self.figure(number), self.sheet.table.metric(number)
        if figure is None or figure.value is None or not self.is_total:
            return False
        if figure.row.hidden:
            # Without intervals or marks, the last reading is the only one.
            return figure.range is not None and figure.range[0] != figure.range[2]
        inputs = self.sheet.inputs(number)
        is_plain = len(inputs) == 1 and not (metric and metric.program.is_ratio)
        return is_plain and inputs[0].summary == "greatest"

    def levels(self, number: int) -> dict[str, str]:
        """The least, mean and greatest reading of a gauge that moved, or of a metric of just it."""
        own, metric = self.view.figure(number), self.sheet.table.metric(number)
        if own is None or not self.is_total or self.sheet.is_overview(number):
            return {}
        gauge = own
        if metric and len(metric.input_rows) == 1:
            gauge = self.view.figure(metric.input_rows[0]) or own
        row = gauge.row
        is_same = (gauge.value, row.unit) == (own.value, own.row.unit)
        if not is_same or row.bit_names or not gauge.range or gauge.range[0] == gauge.range[2]:
            return {}
        label = self.sheet.labels[number]
        return {
            name: self.pen.amount(level, row.unit, label)
            for name, level in zip(("min", "mean", "max"), gauge.levels or (), strict=True)
            if level is not None and (name != "mean" or self.pen.style.intervals)
        }

    def warnings(self, number: int) -> list[str]:
        figure = self.view.figure(number)
        if figure is None:
            return []
        row, metric = figure.row, self.sheet.table.metric(number)
        found = numbers.set_bits(warnings.raised_bits(figure), row.bit_names)
        if excess := warnings.excess(figure, self.pen.amount):
            found.append(f"{words(row)} {excess}")
        if not (metric and metric.formula.typed):
            found += filter(None, [warnings.harm(figure)])
        if metric and number not in self.sheet.owners:  # a device watches its own events
            hidden = (each for each in metric.input_rows if self.sheet.table.rows[each].hidden)
            found += [warning for each in hidden for warning in self.warnings(each)]
        return list(dict.fromkeys(map(printable, found)))

    def warnings_of(self, owner: Owner) -> list[str]:
        found = (each for n in (*owner.watched, *owner.shown) for each in self.warnings(n))
        return list(dict.fromkeys(found))

    def is_zero(self, figure: Figure) -> bool:
        """Whether it shows that nothing happened. One that is partial or missing does not."""
        is_whole = figure.value == 0 and figure.state is State.WHOLE
        return bool(self.view.duration_ns) and (is_whole or is_void(figure))
