"""Prints the stream as `stat` and `report` do, and says each reason once."""

from __future__ import annotations

import os
from collections.abc import Iterator

from pmuctl._api.errors import OutputError
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import Output
from pmuctl._formats.notes import Trouble, no_number, troubles_in
from pmuctl._formats.style import Format, Style, totals_of
from pmuctl._measure.rows import ALL_CPUS, NO_CGROUP
from pmuctl._perf import TOPDOWN_GROUPS
from pmuctl._results.figure import Figure, Note, State
from pmuctl._results.stream import Consumer, Summary
from pmuctl._results.table import Table
from pmuctl._results.view import View

#: In a file, rows that stay whole matter more than a narrow page.
_WIDTH_BY_DEVICE = 132
_CLEAR_SCREEN = "\x1b[H\x1b[2J\n"


def make_format(table: Table, style: Style, output: Output | None = None) -> Format:
    if style.metric_only:
        from pmuctl._formats.metric_only import MetricOnlyFormat

        return MetricOnlyFormat(table, style)
    if style.form == "csv":
        from pmuctl._formats.csv import CsvFormat

        return CsvFormat(table, style)
    if style.form == "json":
        from pmuctl._formats.json import JsonFormat

        return JsonFormat(table, style)
    if style.by_device or any(metric.formula.overview for metric in table.metrics):
        from pmuctl._formats.bill.format import BillFormat

        return BillFormat(table, _fitted(style, output))
    if any(TOPDOWN_GROUPS[-1] in metric.formula.groups for metric in table.metrics):
        from pmuctl._formats.topdown import TopdownFormat

        return TopdownFormat(table, style)
    from pmuctl._formats.human import HumanFormat

    return HumanFormat(table, style)


def _fitted(style: Style, output: Output | None) -> Style:
    """With the width, colours and letters that the output takes."""
    # Python writes UTF-8 even in the C locale, whose terminal may not.
    style = style._replace(unicode=style.unicode and os.environ.get("LC_ALL") not in ("C", "POSIX"))
    if output is None or not os.isatty(output._descriptor):
        return style._replace(width=_WIDTH_BY_DEVICE) if style.by_device else style
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = os.get_terminal_size(output._descriptor).columns or style.width
    return style._replace(colour=colour, width=width)


def _is_in_doubt(figure: Figure) -> bool:
    return bool(figure.uncertainty) or figure.state is State.PARTIAL


class Printer(Consumer):
    """`output` must be open by the first start. Without one it prints nothing, not even notes."""

    def __init__(
        self, style: Style, output: Output | None, messages: Messages, *, totals_only: bool = False
    ) -> None:
        self.write_failed = False
        self._style, self._output, self._messages = style, output, messages
        self._shows_intervals = style.intervals and output is not None and not totals_only
        self._format: Format | None = None
        self._among_rows = False
        #: Whether the format can mark each number that is in doubt.
        self._has_marks = style.form == "json" or (style.form == "human" and not style.metric_only)
        self._has_warned = self._has_marks

    def start(self, table: Table) -> None:
        style, messages, output = self._style, self._messages, self._output
        if self._format is None:
            # Notes must not be mistaken for rows. JSON rows carry their own reasons.
            self._among_rows = style.form != "human" and output is not None and output._is_stderr()
            messages.prefix = "# " if self._among_rows else ""
            messages.quiet = output is None or (self._among_rows and style.form == "json")
        elif table.rows is self._format.rows or table.rows == self._format.rows:
            return
        messages.explain(self._lasting_troubles(self._lay_out(table)))

    def join(self, table: Table) -> None:
        assert self._format is not None
        old, new = self._format, self._lay_out(table)
        new.carry_on(old)
        self._messages.explain(self._lasting_troubles(new))

    def _lay_out(self, table: Table) -> Format:
        self._format = make_format(table, self._style, self._output)
        self._messages.titles = self._format.titles
        return self._format

    def _lasting_troubles(self, layout: Format) -> Iterator[Trouble]:
        in_full = self._style.form == "human" or self._messages.verbose
        rows = [layout.rows[number] for number in layout.shown]
        of_events = {row.failure for row in rows if row.kind != "metric"}
        for row in rows:
            if row.is_pending:
                continue
            if row.failure:
                if row.kind != "metric" or row.failure not in of_events:
                    yield row.name, no_number(row.failure)
            elif row.narrowed and (in_full or not row.names_narrowing):
                yield row.name, Note("narrowed", "narrowed", row.narrowed)
            for caveat in (row.caveat or "").split("; ") if not row.failure else ():
                if caveat == NO_CGROUP or (caveat == ALL_CPUS and not self._has_marks):
                    yield row.name, Note("caveat", caveat)

    def tick(self, view: View) -> None:
        if self._shows_intervals and self._format is not None:
            if self._style.clears:
                self._write_afresh(view)
            else:
                self._write(self._format.interval(view))
            if unusual := self._format.unusual_figures(view):
                self._messages.explain(troubles_in(unusual, idle=False, pending=False))
                if not self._has_warned and any(map(_is_in_doubt, unusual)):
                    self._has_warned = True
                    self._messages.note("each such note is given once; -j marks every interval")

    def _write_afresh(self, view: View) -> None:
        """The headings and the reasons are wiped too, so they are given again."""
        layout = self._lay_out(view.table)
        self._write(_CLEAR_SCREEN + layout.interval(view))
        self._messages.forget_reasons()
        self._messages.explain(self._lasting_troubles(layout))

    def summary(self, summary: Summary) -> None:
        style, messages = self._style, self._messages
        table = summary.total.table
        over_time = any(metric.program.over_time for metric in table.metrics)
        if self._format is not None and (style.summary or over_time or not style.intervals):
            if table.rows != self._format.rows:  # the last run was left out
                self._lay_out(table)
            self._write(self._format.total(summary))
            messages.forget_amounts()
            # A sleeping target is no news to a script, nor among many rows.
            idle = not (self._among_rows or style.intervals)
            messages.explain(troubles_in(self._format.figures(summary.total), idle=idle))
            for view in totals_of(summary)[:-1]:
                troubles = troubles_in(self._format.figures(view), idle=idle)
                messages.explain(troubles, f"in the phase {view.phase}, ")
        elif self._format is not None:
            rows = self._format.rows
            messages.explain(
                (r.name, no_number(r.failure)) for r in rows if r.failure and r.is_pending
            )
        if summary.left_out:
            messages.note(summary.omission())

    def _write(self, text: str) -> None:
        try:
            if self._output is not None:
                self._output.write(text)
        except OutputError as error:  # a full disk must not end the command
            if not self.write_failed:
                self._messages.say(str(error))
            self.write_failed = True
