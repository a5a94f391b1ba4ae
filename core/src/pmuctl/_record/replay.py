"""Gives each recorded run its sheet, with any further metrics and assertions, and its total."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pmuctl._api.readings import Missing
from pmuctl._measure.tick import Tick
from pmuctl._measure.totals import Totals
from pmuctl._metrics.bind import RowFinder
from pmuctl._metrics.formula import Formula
from pmuctl._metrics.names import Book, select_metrics, select_rules
from pmuctl._metrics.program import Program, Value
from pmuctl._metrics.sheet import Sheet
from pmuctl._record.reader import Recording
from pmuctl._record.schema import End, Setup

CUT_OFF = Missing("the recording ends before the run did")


class RunStart(NamedTuple):
    setup: Setup
    sheet: Sheet


class RunEnd(NamedTuple):
    total: Tick
    #: None if the recording ends before the run did.
    end: End | None

    @property
    def elapsed_ns(self) -> int:
        return self.end.elapsed_ns if self.end else self.total.time_ns


class Additions(NamedTuple):
    """What to derive beyond what was recorded."""

    metrics: Sequence[str] = ()
    rules: Sequence[str] = ()
    defined: Sequence[Formula] = ()


def replay(recording: Recording, additions: Additions) -> Iterator[RunStart | Tick | RunEnd]:
    """Each run's start, ticks and end. A run without a single tick has no end."""
    start: RunStart | None = None
    totals: Totals | None = None
    for item in recording:
        if isinstance(item, Tick):
            assert start is not None
            totals = totals or Totals(start.setup.rows)
            totals.add(item)
            yield item
            continue
        if start and totals:
            yield _ended(start.setup, totals, item if isinstance(item, End) else None)
        totals = None
        if isinstance(item, Setup):
            if start is None or item is not start.setup:
                start = RunStart(item, _sheet(item, additions))
            yield start
    if start and totals:
        yield _ended(start.setup, totals, None)


def _ended(setup: Setup, totals: Totals, end: End | None) -> RunEnd:
    total = totals.total()
    for remark in setup.remarks:
        if remark.state == "hopeless":
            total.raws[remark.row] = remark.missing
    if end is None:
        counted = (row for row, raw in enumerate(total.raws) if isinstance(raw, int))
        total.partial = dict.fromkeys(counted, CUT_OFF) | total.partial
    return RunEnd(total, end)


def _sheet(setup: Setup, additions: Additions) -> Sheet:
    book = _RecordedBook(setup)
    metrics = [Program(formula, book) for formula in setup.metrics]
    rules = [Program(formula, book) for formula in setup.rules]
    book.define(additions.defined)
    added = select_metrics(book, additions.metrics)
    # A metric that is defined anew takes the place of the recorded one.
    names = {program.formula.name for program in added}
    metrics = [program for program in metrics if program.formula.name not in names] + added
    hopeless = {remark.row for remark in setup.remarks if remark.state == "hopeless"}
    return Sheet(setup.rows, metrics, rules + select_rules(book, additions.rules), hopeless)


class _RecordedBook(Book):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.definitions)
        self._finder = RowFinder(setup.rows)
        self._hopeless = {each.row for each in setup.remarks if each.state == "hopeless"}
        for kind, name, pmu, value, missing in setup.constants:
            self.constants[kind, name, pmu] = missing or float(value or 0)

    def find_constant(self, kind: str, name: str, pmu: str) -> Value:
        if kind == "has_event":
            rows = self._finder.rows
            own = [n for n in self._finder.find(name, pmu) if rows[n].pmu == pmu or not pmu]
            return float(bool(set(own) - self._hopeless))
        recorded = (value for key, value in self.constants.items() if key[:2] == (kind, name))
        return next(recorded, Missing(f"the constant {name} was not recorded"))
