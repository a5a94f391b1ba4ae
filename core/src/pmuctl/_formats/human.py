"""`stat` for people, laid out as perf's."""

from __future__ import annotations

from collections.abc import Callable

from pmuctl._api.text import printable
from pmuctl._formats import numbers
from pmuctl._formats.style import COUNTED_PLACES, Format, Style, phase_line, title_line, totals_of
from pmuctl._formats.template import Form
from pmuctl._formats.text import shown_unit
from pmuctl._measure.means import mean_and_error
from pmuctl._measure.rows import Row
from pmuctl._results.figure import Figure, Note, lasting_notes
from pmuctl._results.stream import Summary
from pmuctl._results.table import Table
from pmuctl._results.view import View

_TICKS_PER_HEADING = 25
_PLACE_WIDTHS = {"cpu": 7, "socket": 6, "node": 6, "die": 12, "core": 18, "thread": 24}
_PLACE_WIDTHS |= {"cluster": 20, "cache": 22}
_WIDEST_NAME = 56


def place_column(row: Row, style: Style) -> str:
    if style.aggregation == "global":
        return ""
    width, place = _PLACE_WIDTHS[style.aggregation], printable(row.place)
    if style.aggregation in COUNTED_PLACES:
        return f"{place:<{width}} {row.counters:>4} "
    return f"{place:>{width}} " if style.aggregation == "thread" else f"{place:<{width}}"


def place_heading(style: Style) -> str:
    if style.aggregation in COUNTED_PLACES:
        return f"{style.aggregation:<{_PLACE_WIDTHS[style.aggregation]}} ctrs "
    if style.aggregation == "thread":
        return f"{'comm-pid':>{_PLACE_WIDTHS['thread']}} "
    return "cpu    " if style.aggregation == "cpu" else ""


def error_text(figure: Figure) -> str:
    return f"( +- {100 * figure.relative_error:5.2f}% )" if figure.relative_error else ""


def framed(lines: Callable[[View], str], summary: Summary, style: Style) -> str:
    """The totals between perf's title and its times."""
    parts = []
    for view in totals_of(summary):
        phase = f"Phase {printable(view.phase)}, {view.duration_ns / 1e9:.6f} seconds"
        heading = f" {phase if view.phase else 'Whole run'}:\n\n" if summary.phases else ""
        parts.append(heading + lines(view))
    body = "\n" * bool(style.intervals and summary.phases) + "\n".join(parts)
    title = title_line(summary, style)
    mean, error = mean_and_error([run.ended.elapsed_ns / 1e9 for run in summary.runs])
    if style.repeats:
        share = f"( +- {100 * error / mean if mean else 0:5.2f}% )"
        times = f"{mean:18.9f} +- {error:.9f} seconds time elapsed  {share}\n"
        if style.run_table:
            from pmuctl._formats.run_table import run_table

            times = f"{run_table(summary)}       # Final result:\n{times}"
    else:
        times = f"{mean:18.9f} seconds time elapsed\n"
        user, system = summary.runs[-1].ended[1:3]
        if user is not None and system is not None:
            times += f"\n{user:18.9f} seconds user\n{system:18.9f} seconds sys\n"
    return f"{'' if style.intervals else title}{body}\n{times}\n"


class HumanFormat(Format):
    shows_times = False

    def __init__(self, table: Table, style: Style) -> None:
        super().__init__(table, style)
        self._to_text = [numbers.human_formatter(row) for row in table.events]
        self._thousands, self._point = numbers.locale_marks()
        shown = [row for row in table.events if not row.hidden]
        shown += [self.rows[number] for number in self.own_rows]
        self._name_width = min(max([32, *(len(row.name) for row in shown)]), _WIDEST_NAME)
        self._unit_width = max([4, *(len(row.unit) for row in shown)])

    def interval(self, view: View) -> str:
        heading = ""
        if not self.ticks % _TICKS_PER_HEADING:
            unit = "unit".ljust(self._unit_width)
            heading = f"#{'time':>15} {place_heading(self.style)}{'counts':>18} {unit} events\n"
        self.ticks += 1
        heading, self.phase = heading + phase_line(view, self.phase), view.phase
        return heading + self._lines(f"{numbers.seconds(view.time_ns):>16} ", view)

    def total(self, summary: Summary) -> str:
        return framed(lambda view: self._lines("", view), summary, self.style)

    def _lines(self, stamp: str, view: View) -> str:
        if not self.own_rows:
            return self.event_lines(stamp, view)
        metrics = (self._metric_line(figure).rstrip() for figure in self.own_figures(view))
        return self.event_lines(stamp, view) + "".join(f"{stamp}{line}\n" for line in metrics)

    def event_line(self, stamp: str, number: int, figure: Figure, beside: Figure | None) -> str:
        return f"{stamp}{self._event_line(number, figure, beside)}".rstrip() + "\n"

    def form(self, number: int) -> Form | None:
        row = self.rows[number]
        if row.bit_names:
            return None
        brief = numbers.brief_formatter(row)
        to_text = brief or numbers.integer_formatter(row)
        thousands, point = self._separator(row), self._point
        labels, scale, grouped = _labels(row, lasting_notes(row)), row.scale, numbers.grouped
        # No text of a row's own holds a NUL: it is not printable.
        before, _, after = self._line(row, "\0" * 18, row.unit, labels).partition("\0" * 18)
        named = self._line(row, "\0" * 18, row.unit, [""]).partition("\0" * 18)[2]
        after, rest = after.rstrip(), printable("".join(f"; {each}" for each in labels)).rstrip()

        def value(raw: int) -> str:
            return grouped(to_text(raw), thousands, point).rjust(18)

        def with_size(raw: int) -> str:
            size = numbers.size_remark(raw * scale, "B")
            return value(raw) + (f"{named}{size[0]}{rest}" if size else after)

        if row.unit == "B":
            is_usual = (thousands, point, row.offset) == (",", ".", 0) and not scale % 1
            quick = is_usual and numbers.size_formatter(row, 18, named, rest, with_size)
            return Form(before, quick or with_size, "", "\n")
        if (thousands, point) == ("", ".") and not brief:
            return Form(before, numbers.integer_formatter(row, 18), after, "\n")
        return Form(before, value, after, "\n")

    def _separator(self, row: Row) -> str:
        # Scripts read perf's rows, so those follow the locale alone. Byte counts run long.
        wanted = self.style.big_numbers
        forced = "," if wanted or (row.unit == "B" and self._point == ".") else ""
        return "" if wanted is False else self._thousands or forced

    def _grouped(self, text: str, row: Row) -> str:
        return numbers.grouped(text, self._separator(row), self._point)

    def _line(self, row: Row, value: str, unit: str, remarks: list[str]) -> str:
        unit = shown_unit(unit, unicode=self.style.unicode)
        cgroup = f" {printable(row.cgroup):<16}" if self.style.cgroups else ""
        return (
            f"{place_column(row, self.style)}{value:>18} {unit:<{self._unit_width}} "
            f"{printable(row.name):<{self._name_width}}{cgroup}"
            f"{' # ' if remarks else ''}{printable('; '.join(remarks))}"
        )

    def _event_line(self, number: int, figure: Figure, beside: Figure | None) -> str:
        row, raw, to_text = figure.row, figure.raw, self._to_text[number]
        if figure.is_float:
            to_text = numbers.float_formatter(row)
        remarks = []
        if beside is not None:
            value, unit = self._metric_value(beside)
            error = f" +- {100 * beside.relative_error:.2f}%" if beside.relative_error else ""
            remarks += [
                f"{value:>8} {unit}  {beside.row.event}{error}",
                *filter(None, [beside.row.source]),
            ]
            remarks += [note.label for note in beside.notes if note not in figure.notes]
        if self.shows_range(figure):
            remarks.append(numbers.range_remark(figure, with_mean=self.style.intervals))
        remarks += numbers.statistics_remark(figure)
        if raw is None:
            return self._line(row, numbers.placeholder(figure.missing), row.unit, remarks)
        remarks += numbers.size_remark(raw * row.scale, row.unit)
        remarks += numbers.set_bits(raw, row.bit_names)
        remarks += _labels(row, figure.notes)
        line = self._line(row, self._grouped(to_text(raw), row), row.unit, remarks)
        if error := error_text(figure):
            line += f"  {error}"
        if figure.running < figure.enabled:
            line += f"  ({numbers.share(figure.enabled, figure.running)}%)"
        return line

    def _metric_value(self, figure: Figure) -> tuple[str, str]:
        if figure.value is None:
            return "n/a", figure.row.unit
        value, unit = numbers.readable(figure.value, figure.row.unit)
        return self._grouped(value, figure.row), unit

    def _metric_line(self, figure: Figure) -> str:
        row = figure.row
        remarks = [*filter(None, [row.source])]
        if figure.missing:
            return self._line(row, numbers.placeholder(figure.missing), row.unit, remarks)
        remarks += _labels(row, figure.notes)
        return f"{self._line(row, *self._metric_value(figure), remarks)}  {error_text(figure)}"


def _labels(row: Row, notes: tuple[Note, ...]) -> list[str]:
    labels = [note.label for note in notes if note.kind != "narrowed" or not row.names_narrowing]
    return [*labels, "device-wide"] if row.scope == "device" else labels
