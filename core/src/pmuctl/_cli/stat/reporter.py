"""Prints ticks and totals, says each reason once, and judges assertions."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pmuctl._cli.output import STDERR, say, write
from pmuctl._formats.notes import Notes, Trouble, troubles_in
from pmuctl._formats.style import Footer, Printer, Style
from pmuctl._measure.tick import DISABLED, IDLE, Tick
from pmuctl._measure.totals import mean_of_runs, realigned
from pmuctl._metrics.sheet import Sheet

if TYPE_CHECKING:
    from pmuctl._metrics.rules import Verdicts

ASSERTION_FAILED = 3


def make_printer(sheet: Sheet, style: Style) -> Printer:
    if style.metric_only:
        from pmuctl._formats.metric_only import MetricsPrinter

        return MetricsPrinter(sheet, style)
    if style.form == "csv":
        from pmuctl._formats.csv import CsvPrinter

        return CsvPrinter(sheet, style)
    if style.form == "json":
        from pmuctl._formats.json import JsonPrinter

        return JsonPrinter(sheet, style)
    from pmuctl._formats.human import HumanPrinter

    return HumanPrinter(sheet, style)


class Reporter:
    """Serves `stat` and `report` alike. With `descriptor` None it prints only failed assertions."""

    def __init__(self, options: argparse.Namespace, style: Style, descriptor: int | None) -> None:
        self._style = style
        self._descriptor = descriptor
        self._summary = options.summary or not style.intervals
        self._reasons_given: set[str] = options.reasons_given
        self._notes = Notes()
        self._verdicts: Verdicts | None = None
        self._runs: list[Tick] = []
        self._printer: Printer | None = None
        self._sheet = Sheet([])
        self.write_failed = False
        # Notes must not be mistaken for rows. JSON rows carry their own reasons.
        self._among_rows = style.form != "human" and _is_stderr(descriptor)
        self._prefix = "# " if self._among_rows else ""
        self._silent = descriptor is None or (self._among_rows and style.form == "json")
        options.note_prefix = None if self._silent else self._prefix

    def begin_run(self, sheet: Sheet) -> None:
        if self._printer is None or sheet.rows != self._sheet.rows:
            self._printer = make_printer(sheet, self._style)
            self._runs = [realigned(run, self._sheet.rows, sheet.rows) for run in self._runs]
        self._sheet = sheet
        if sheet.rules and self._verdicts is None:
            from pmuctl._metrics.rules import Verdicts

            self._verdicts = Verdicts()

    def note(self, troubles: Iterable[Trouble]) -> None:
        # A sleeping target is no news to a script, nor among many rows.
        quiet = (IDLE, DISABLED) if self._among_rows or self._style.intervals else ()
        news = []
        for trouble in troubles:
            if trouble[2] not in quiet:
                self._reasons_given.add(trouble[2].reason)
                news.append(trouble)
        if news and not self._silent:
            for line in self._notes.news(news):
                say(line, self._prefix)

    def remark(self, message: str) -> None:
        if not self._silent:
            say(message, self._prefix)

    def interval(self, tick: Tick, *, show: bool = True) -> None:
        assert self._printer is not None
        sheet = self._sheet
        if show and self._descriptor is not None:
            outcomes = sheet.outcomes(tick)
            self._write(self._printer.interval(tick, outcomes))
            if outcomes or tick.partial or not all(tick.running):
                self.note(troubles_in(sheet, tick, outcomes))
        if self._verdicts is not None:
            self._verdicts.check_interval(sheet.rules, tick)

    def end_run(self, total: Tick) -> None:
        self._runs.append(total)
        if self._verdicts is not None:
            self._verdicts.check_total(self._sheet.rules, total)

    def totals(
        self, title: str, elapsed: Sequence[int], cpu_seconds: Sequence[float] | None
    ) -> None:
        """Prints the total of the runs since the last call, or their mean."""
        runs, self._runs = self._runs, []
        if self._printer is None or not runs or not self._summary:
            return
        sheet = self._sheet
        total = mean_of_runs(sheet.rows, runs) if self._style.repeats else runs[0]
        outcomes = sheet.outcomes(total)
        footer = Footer(title, elapsed[-len(runs) :], cpu_seconds)
        self._write(self._printer.total(total, outcomes, footer))
        self.note(troubles_in(sheet, total, outcomes))

    def failures(self, rules: Sequence[str] | None = None) -> list[str]:
        """A line for each failure of the given assertions, or of any."""
        return self._verdicts.failures(rules) if self._verdicts else []

    def verdict(self) -> int:
        """Says which assertions failed, and returns the exit status that they call for."""
        failures = self.failures()
        for failure in failures:
            say(failure, self._prefix)
        return ASSERTION_FAILED if failures else 0

    def _write(self, text: str) -> None:
        if self._descriptor is None:
            return
        try:
            write(self._descriptor, text)
        except BrokenPipeError:
            raise
        except OSError as error:  # a full disk must not end the command
            if not self.write_failed:
                say(f"cannot write the counts: {error.strerror}", self._prefix)
            self.write_failed = True


def _is_stderr(descriptor: int | None) -> bool:
    return descriptor is not None and os.path.sameopenfile(descriptor, STDERR)
