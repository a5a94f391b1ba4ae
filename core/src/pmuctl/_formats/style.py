"""What the formats of `stat` have in common."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from pmuctl._api.text import printable
from pmuctl._formats.template import Form, Template
from pmuctl._measure.rows import BY_PLACE, Aggregation, Row
from pmuctl._results.figure import Figure, State
from pmuctl._results.stream import Summary
from pmuctl._results.table import Table
from pmuctl._results.view import View

#: The aggregations whose rows say how many counters they add up.
COUNTED_PLACES = BY_PLACE


class Style(NamedTuple):
    #: `human`, `csv` or `json`.
    form: str = "human"
    separator: str = ","
    #: What was measured, for the heading.
    title: str = ""
    aggregation: Aggregation = "global"
    intervals: bool = False
    #: Whether to print the totals also after intervals.
    summary: bool = False
    repeats: bool = False
    cgroups: bool = False
    #: Whether every cgroup has the same figures, so that `metric_only` gives each a line.
    each_cgroup: bool = False
    #: Whether people are shown each run's elapsed time.
    run_table: bool = False
    #: Whether each interval wipes the terminal.
    clears: bool = False
    #: Whether phases can be marked, which gives CSV a last field.
    phases: bool = False
    metric_only: bool = False
    hide_zero: bool = False
    #: Whether CSV totals begin with the word `summary`.
    summary_column: bool = False
    #: Whether to group thousands; None leaves it to the locale.
    big_numbers: bool | None = None
    unicode: bool = False
    by_device: bool = False
    colour: bool = False
    #: The columns that the overview and `--by-device` keep within.
    width: int = 80


class Format:
    """Works the layout of a table's rows out once, and then turns its views into text."""

    shows_times = True

    def __init__(self, table: Table, style: Style) -> None:
        self.style = style
        self.rows = table.rows
        self.beside = table.beside
        if style.form == "human":
            self.beside = {row: n for row, n in self.beside.items() if not table.spans_pmus(n)}
        #: How many intervals it has written.
        self.ticks = 0
        #: That of the latest interval.
        self.phase = ""
        self.shown = table.shown
        #: By a row's name: what this format calls it, where that differs.
        self.titles: dict[str, str] = {}
        events, taken = len(table.events), set(self.beside.values())
        self._events = [number for number in table.shown if number < events]
        #: The metrics that are rows of their own.
        self.own_rows = [n for n in table.shown if n >= events and n not in taken]
        self._is_quick = style.intervals and not (style.hide_zero or style.repeats)

    def carry_on(self, earlier: Format) -> None:
        """It takes the place of another in the middle of a run, as rows have joined."""
        self.ticks, self.phase = earlier.ticks, earlier.phase

    def interval(self, view: View) -> str:
        raise NotImplementedError

    def total(self, summary: Summary) -> str:
        raise NotImplementedError

    def figures(self, view: View) -> Iterator[Figure]:
        """Those whose reasons are to be said."""
        return view.figures()

    def unusual_figures(self, view: View) -> list[Figure]:
        """At least those of `figures` with a reason that does not hold for every tick."""
        return view.unusual_figures() if view.table.metrics or not view.is_plain else []

    def event_line(self, stamp: str, number: int, figure: Figure, beside: Figure | None) -> str:
        raise NotImplementedError

    def form(self, number: int) -> Form | None:
        """The shape that `event_line` has for the row at every plain tick, if it has one."""
        return None

    def event_lines(self, stamp: str, view: View) -> str:
        if self._is_quick and view.is_plain:
            return self._template.fill(stamp, view, self._line_if_shown)
        return "".join([self._line_if_shown(stamp, view, number) for number in self._events])

    def _line_if_shown(self, stamp: str, view: View, number: int) -> str:
        figure = view.figure(number)
        if figure is None:
            return ""
        if self.style.hide_zero and (
            figure.raw == 0 or (figure.state is State.IDLE and view.duration_ns)
        ):
            return ""
        beside = view.figure(self.beside[number]) if number in self.beside else None
        return self.event_line(stamp, number, figure, beside)

    @functools.cached_property
    def _template(self) -> Template:
        rows, beside = self.rows, self.beside
        failed = {number for number in self._events if rows[number].failure}
        forms = {n: None if n in beside or n in failed else self.form(n) for n in self._events}
        constant = {n for n in failed if n not in beside or rows[beside[n]].failure}
        return Template(forms, constant, timed=self.shows_times)

    def shows_range(self, figure: Figure) -> bool:
        """Without intervals, a gauge may still have been read at marks, or sent many times."""
        if figure.range is None or self.style.intervals:
            return figure.range is not None
        return figure.range[0] != figure.range[2] and not self.style.repeats

    def own_figures(self, view: View) -> Iterator[Figure]:
        """Those of the metrics that are rows of their own, and are due at this tick."""
        return filter(None, map(view.figure, self.own_rows))


def phase_line(view: View, earlier: str) -> str:
    """Stands above the first interval of a phase."""
    if view.phase == earlier:
        return ""
    return f"# phase {printable(view.phase)}\n" if view.phase else "# no phase\n"


def title_line(summary: Summary, style: Style, where: str = "") -> str:
    runs = f" ({len(summary.runs)} runs)" if style.repeats else ""
    return f"\n Performance counter stats for {printable(style.title)}{where}{runs}:\n\n"


def totals_of(summary: Summary) -> list[View]:
    """Each phase's and, last, the whole run's. That of an excerpt may be a phase's itself."""
    return [summary.total] if summary.total.phase else [*summary.phases, summary.total]


def metric_unit(row: Row, name: str | None = None) -> str:
    """perf's text beside a metric: its unit, two spaces and its name."""
    return f"{row.unit}  {name or row.event}".lstrip()
