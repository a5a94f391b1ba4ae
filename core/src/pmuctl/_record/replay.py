"""A recording as a stream of runs, with any further metrics and assertions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pmuctl._api.errors import NotCountedError
from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row, RowFinder
from pmuctl._measure.tick import Tick
from pmuctl._measure.totals import Totals
from pmuctl._metrics.file import load_metrics_files
from pmuctl._metrics.formula import Formula
from pmuctl._metrics.names import MetricNames, select_metrics, select_rules
from pmuctl._metrics.program import Program, Value
from pmuctl._record import windows
from pmuctl._record.reader import Hole, Recording
from pmuctl._record.schema import Setup
from pmuctl._results.stream import Ended, Item, RunEnd, RunStart
from pmuctl._results.table import Table
from pmuctl._results.view import View

_CUT_OFF = Missing("the recording ends before the run did")
_HOLE = Missing("ticks are missing from the recording")


class Additions(NamedTuple):
    """What to derive beyond what was recorded."""

    metrics: Sequence[str] = ()
    rules: Sequence[str] = ()
    defined: Sequence[Formula] = ()

    @classmethod
    def of(cls, metrics: Sequence[str], rules: Sequence[str], files: Sequence[str]) -> Additions:
        defined = load_metrics_files(files)
        return cls(metrics or [formula.name for formula in defined], rules, defined)


class _Run:
    def __init__(self, table: Table, planned: int) -> None:
        self.table = table
        self._planned = planned
        self.cut: Missing | None = None
        self._totals: Totals | None = None
        self._windows: windows.Windows | None = None

    def tick(self, tick: Tick) -> View:
        if self.table.events and not tick.windows:
            self._windows = self._windows or windows.Windows(self.table.events)
            tick = self._windows.add_to(tick)
        self._totals = self._totals or Totals(self.table.events)
        self._totals.add(tick)
        return View(self.table, tick)

    def end(self, ended: Ended | None) -> Iterator[RunEnd]:
        """A run without a single tick has no end."""
        if self._totals is not None:
            total = self._totals.total()
            total = windows.rounded(total) if self._windows else total
            cut = self.cut if ended else _CUT_OFF
            yield RunEnd.of(self.table, total, ended or Ended(total.time_ns), self._planned, cut)


class Replay:
    """Iterate it once. Afterwards, `notice` says if anything is amiss with the recording."""

    def __init__(self, recording: Recording, additions: Additions) -> None:
        self.notice: str | None = None
        #: The latest run's.
        self.setup = Setup()
        self._recording = recording
        self._additions = additions

    def __iter__(self) -> Iterator[Item]:
        recording = self._recording
        run: _Run | None = None
        table = Table(())
        ticks = runs = ends = 0
        hole: Hole | None = None
        for record in recording:
            if isinstance(record, Setup):
                yield from run.end(None) if run else ()
                if record is not self.setup:
                    self.setup, table = record, _table(record, self._additions)
                run, runs = _Run(table, recording.header.repeat), runs + 1
                yield RunStart(table)
                continue
            assert run is not None
            if isinstance(record, Tick):
                ticks += 1
                yield run.tick(record)
            elif isinstance(record, Hole):
                run.cut, hole = _HOLE, hole or record
            else:
                yield from run.end(record)
                run, ends = None, ends + 1
        yield from run.end(None) if run else ()
        if not ticks:
            raise NotCountedError(f"{recording.path} ends before its first whole tick")
        planned = recording.header.repeat
        how = "it was not finished" if ends < max(runs, planned) else ""
        how = "its last line is cut off" if recording.cut else how
        how = f"ticks are missing before line {hole.line}" if hole else how
        if how:
            self.notice = f"{recording.path} is incomplete: {how}; it has {ticks} whole ticks"
        elif 0 < planned < runs:
            self.notice = f"{recording.path} has {runs} runs, though {planned} were made"


def _table(setup: Setup, additions: Additions) -> Table:
    rows = _rows(setup)
    names = _RecordedNames(setup, rows)
    metrics = [Program(formula, names) for formula in setup.metrics]
    rules = [Program(formula, names) for formula in setup.rules]
    names.define(additions.defined)
    added = select_metrics(names, additions.metrics)
    # A metric that is defined anew takes the place of the recorded one.
    replaced = {program.formula.name for program in added}
    metrics = [program for program in metrics if program.formula.name not in replaced] + added
    return Table(rows, metrics, rules + select_rules(names, additions.rules), dict(setup.drives))


def _rows(setup: Setup) -> list[Row]:
    identities = {device.pmu: device.identity for device in setup.devices}
    rows = [row._replace(identity=identities.get(row.pmu, "")) for row in setup.rows]
    for number, state, why in setup.remarks:
        if state == "hopeless":
            rows[number] = rows[number]._replace(failure=why)
        elif state == "narrowed":
            rows[number] = rows[number]._replace(narrowed=why)
    return rows


class _RecordedNames(MetricNames):
    def __init__(self, setup: Setup, rows: Sequence[Row]) -> None:
        super().__init__(setup.definitions)
        self._finder = RowFinder(rows)
        for kind, name, pmu, value, missing in setup.constants:
            self.constants[kind, name, pmu] = missing or float(value or 0)

    def find_constant(self, kind: str, name: str, pmu: str) -> Value:
        if kind == "has_event":
            rows = (self._finder.rows[number] for number in self._finder.find(name, pmu))
            return float(any(pmu in ("", row.pmu) and not row.failure for row in rows))
        recorded = (value for key, value in self.constants.items() if key[:2] == (kind, name))
        return next(recorded, Missing(f"the constant {name} was not recorded"))
