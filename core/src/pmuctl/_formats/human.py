"""`stat` for people, laid out as perf's."""

from __future__ import annotations

import locale
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmuctl._api.readings import Missing
from pmuctl._formats import numbers
from pmuctl._formats.style import COUNTED_PLACES, Footer, Printer, Style
from pmuctl._formats.template import Form
from pmuctl._formats.text import printable
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import CAUGHT_UP, Tick
from pmuctl._measure.totals import mean_and_error
from pmuctl._metrics.sheet import Sheet

if TYPE_CHECKING:
    from pmuctl._metrics.bind import Figure, Outcome

_TICKS_PER_HEADING = 25
_PLACE_WIDTHS = {"cpu": 7, "socket": 6, "node": 6, "die": 12, "core": 18, "thread": 24}
_WIDEST_NAME = 56
#: So many bytes are also shown with a prefix.
_READABLE_FROM = 10_000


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


def shown_unit(unit: str, *, unicode: bool) -> str:
    return "°C" if unit == "'C" and unicode else printable(unit)


def framed(body: str, footer: Footer, style: Style) -> str:
    """The totals between perf's title and its times."""
    runs = f" ({len(footer.elapsed)} runs)" if style.repeats else ""
    title = f"\n Performance counter stats for {printable(footer.title)}{runs}:\n\n"
    mean, error = mean_and_error([nanoseconds / 1e9 for nanoseconds in footer.elapsed])
    if style.repeats:
        share = f"( +- {100 * error / mean if mean else 0:5.2f}% )"
        times = f"{mean:18.9f} +- {error:.9f} seconds time elapsed  {share}\n"
    else:
        times = f"{mean:18.9f} seconds time elapsed\n"
        if footer.cpu_seconds is not None:
            user, system = footer.cpu_seconds
            times += f"\n{user:18.9f} seconds user\n{system:18.9f} seconds sys\n"
    return f"{'' if style.intervals else title}{body}\n{times}\n"


def _locale_marks() -> tuple[str, str]:
    """The user's thousands separator and decimal point."""
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "")
        marks = locale.localeconv()
        return marks["thousands_sep"], marks["decimal_point"]
    except (locale.Error, UnicodeError):
        return "", "."
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


class HumanPrinter(Printer):
    shows_times = False

    def __init__(self, sheet: Sheet, style: Style) -> None:
        super().__init__(sheet, style)
        self._to_text = [
            numbers.brief_formatter(row) or numbers.plain_formatter(row) for row in self.rows
        ]
        self._thousands, self._point = _locale_marks()
        shown = [row for row in self.rows if not row.hidden]
        shown += [figure.row for figure in self.figures if figure.anchor is None]
        self._name_width = min(max([32, *(len(row.name) for row in shown)]), _WIDEST_NAME)
        self._unit_width = max([4, *(len(row.unit) for row in shown)])
        self._ticks = 0

    def interval(self, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        heading = ""
        if not self._ticks % _TICKS_PER_HEADING:
            unit = "unit".ljust(self._unit_width)
            heading = f"#{'time':>15} {place_heading(self.style)}{'counts':>18} {unit} events\n"
        self._ticks += 1
        return heading + self._lines(f"{numbers.seconds(tick.time_ns):>16} ", tick, outcomes)

    def total(self, tick: Tick, outcomes: Sequence[Outcome], footer: Footer) -> str:
        return framed(self._lines("", tick, outcomes), footer, self.style)

    def _lines(self, stamp: str, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        figures = (self._figure_line(*own).rstrip() for own in self.own_rows(outcomes))
        return self.event_lines(stamp, tick, outcomes) + "".join(f"{stamp}{f}\n" for f in figures)

    def event_line(self, stamp: str, tick: Tick, outcomes: Sequence[Outcome], number: int) -> str:
        return f"{stamp}{self._event_line(number, tick, outcomes)}".rstrip() + "\n"

    def form(self, number: int) -> Form | None:
        row = self.rows[number]
        if number in self.beside or row.bit_names:
            return None
        to_text = numbers.brief_formatter(row) or numbers.integer_formatter(row)
        thousands, point = self._separator(row), self._point
        limits, scale, grouped = _limits(row, None), row.scale, numbers.grouped
        # No text of a row's own holds a NUL: it is not printable.
        before, _, after = self._line(row, "\0" * 18, row.unit, limits).partition("\0" * 18)
        named = self._line(row, "\0" * 18, row.unit, [""]).partition("\0" * 18)[2]
        after, rest = after.rstrip(), printable("".join(f"; {each}" for each in limits)).rstrip()

        def value(raw: int) -> str:
            return grouped(to_text(raw), thousands, point).rjust(18)

        def with_size(raw: int) -> str:
            text = grouped(to_text(raw), thousands, point).rjust(18)
            if abs(raw * scale) < _READABLE_FROM:
                return text + after
            size, unit = numbers.readable(raw * scale, "B")
            return f"{text}{named}{size} {unit}{rest}"

        if row.unit == "B":
            return Form(before, with_size, "", "\n")
        if (thousands, point) == ("", "."):
            return Form(before, lambda raw: to_text(raw).rjust(18), after, "\n")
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

    def _event_line(self, number: int, tick: Tick, outcomes: Sequence[Outcome]) -> str:
        row, raw = self.rows[number], tick.raws[number]
        assert raw is not None
        remarks = []
        if number in self.beside and (outcome := outcomes[self.beside[number]]).value is not None:
            figure = self.figures[self.beside[number]]
            value, unit = self._figure_value(figure, outcome)
            remarks += [
                f"{value:>8} {unit}  {figure.formula.name}",
                *filter(None, [figure.formula.source]),
            ]
        if self.style.intervals and number in tick.ranges:
            least, mean, greatest = tick.ranges[number]
            to_text, average = self._to_text[number], scaler(row.scale, row.offset)(mean)
            remarks.append(f"min {to_text(least)}, mean {average:.2f}, max {to_text(greatest)}")
        if isinstance(raw, Missing):
            return self._line(row, numbers.placeholder(raw), row.unit, remarks)

        if row.unit == "B" and abs(raw * row.scale) >= _READABLE_FROM:
            remarks.append(" ".join(numbers.readable(raw * row.scale, "B")))
        remarks += numbers.set_bits(raw, row.bit_names)
        remarks += _limits(row, tick.partial.get(number))
        line = self._line(row, self._grouped(self._to_text[number](raw), row), row.unit, remarks)
        if tick.errors and tick.errors[number]:
            line += f"  ( +- {100 * tick.errors[number]:5.2f}% )"
        if tick.running[number] < tick.enabled[number]:
            line += f"  ({numbers.share(tick.enabled[number], tick.running[number])}%)"
        return line

    def _figure_value(self, figure: Figure, outcome: Outcome) -> tuple[str, str]:
        if not isinstance(outcome.value, float):
            return "n/a", figure.formula.unit
        value, unit = numbers.readable(outcome.value, figure.formula.unit)
        return self._grouped(value, figure.row), unit

    def _figure_line(self, figure: Figure, outcome: Outcome) -> str:
        row = figure.row
        remarks = [*filter(None, [figure.formula.source])]
        if isinstance(outcome.value, Missing):
            return self._line(row, numbers.placeholder(outcome.value), row.unit, remarks)
        remarks += _limits(row, outcome.partial)
        return self._line(row, *self._figure_value(figure, outcome), remarks)


def _limits(row: Row, partial: Missing | None) -> list[str]:
    """What a reader must know so as not to mistake the number."""
    remarks = [row.caveat] if row.caveat else []
    if partial is not None:
        remarks.append("since its last reading" if partial == CAUGHT_UP else "partial")
    if row.scope == "device":
        remarks.append("device-wide")
    return remarks
