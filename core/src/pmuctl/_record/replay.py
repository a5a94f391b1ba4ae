"""A recording as a stream of runs, with any further metrics and assertions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pmuctl._api.errors import NotCountedError, UsageError
from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row, RowFinder
from pmuctl._measure.tick import Tick
from pmuctl._metrics.file import load_metrics_files
from pmuctl._metrics.formula import Formula
from pmuctl._metrics.names import MetricNames, select_metrics, select_rules
from pmuctl._metrics.operations import Value
from pmuctl._metrics.program import Program
from pmuctl._record import windows
from pmuctl._record.reader import Hole, Record, Recording
from pmuctl._record.schema import Header, Joined, Remark, Setup
from pmuctl._results.phases import RunTotals, no_phase, of_excerpt
from pmuctl._results.stream import Ended, Item, Join, Mark, RunEnd, RunStart
from pmuctl._results.table import Table
from pmuctl._results.view import View
from pmuctl._sources.query import refuse_over_time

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


class Excerpt(NamedTuple):
    """The part of each run to go through: a phase, and the ticks whose middles lie in a time."""

    phase: str = ""
    #: In seconds from the start of the run.
    start: float = 0
    end: float = math.inf

    def has(self, tick: Tick, since_ns: int, phase: str) -> bool:
        middle = (since_ns + tick.time_ns) / 2e9
        return self.phase in ("", phase) and self.start <= middle <= self.end


class _Run:
    def __init__(
        self, table: Table, header: Header, excerpt: Excerpt | None, totalled: bool
    ) -> None:
        totalled = totalled or bool(table.rules or table.over_time or excerpt)
        self.totals = RunTotals(table, header.interval, totalled=totalled)
        self.cut: Missing | None = None
        #: When the excerpt's first tick began, and when its last ended.
        self.covered: tuple[int, int] | None = None
        self.began_ns = 0
        self.is_after_hole = False
        self._planned, self._excerpt = header.repeat, excerpt
        self._phases: dict[str, None] = {}
        self._time_ns: int | None = None
        self._windows: windows.Windows | None = None

    def tick(self, tick: Tick) -> View | None:
        totals, since_ns, self._time_ns = self.totals, self._time_ns or 0, tick.time_ns
        own_ns = tick.time_ns - tick.duration_ns if self.is_after_hole else 0
        self.began_ns, self.is_after_hole = max(since_ns, own_ns), False
        if totals.table.events and not tick.windows:
            self._windows = self._windows or windows.Windows(totals.table.events)
            tick = self._windows.add_to(tick)
        if self._excerpt is not None:
            self._phases[totals.phase] = None
            if not self._excerpt.has(tick, since_ns, totals.phase):
                totals.skip(tick)
                return None
            self.covered = self.covered[0] if self.covered else since_ns, tick.time_ns
        return totals.add(tick)

    def end(self, ended: Ended | None) -> Iterator[RunEnd]:
        """A run without a single tick has no end."""
        if self._time_ns is None:
            return
        cut = self.cut if ended else _CUT_OFF
        run = self.totals.end(ended or Ended(self._time_ns), self._planned, cut)
        if self._windows:
            run = run._replace(total=View(run.total.table, windows.rounded(run.total.tick)))
        yield run if self._excerpt is None else self._of_excerpt(run, self._excerpt, self._time_ns)

    def _of_excerpt(self, run: RunEnd, excerpt: Excerpt, time_ns: int) -> RunEnd:
        if self.covered is None:
            if excerpt.phase not in ("", *self._phases):
                raise UsageError(no_phase(excerpt.phase, list(filter(None, self._phases))))
            where = f" of the phase '{excerpt.phase}'" * bool(excerpt.phase)
            raise UsageError(
                f"no interval{where} lies in that time; the run took {time_ns / 1e9:.3f} s"
            )
        return of_excerpt(run, excerpt.phase)


class Replay:
    """Iterate it once. Afterwards, `notice` says if anything is amiss with the recording.

    Without `additions`, it has only the events, and not even the recorded metrics. `adapt`
    changes the records as they are read. Unless it is `totalled`, runs have totals only for rules.
    """

    def __init__(
        self,
        recording: Recording,
        additions: Additions | None,
        excerpt: Excerpt | None = None,
        adapt: Callable[[Iterable[Record]], Iterable[Record]] | None = None,
        *,
        totalled: bool = True,
    ) -> None:
        self._adapt, self._totalled = adapt, totalled
        self.notice: str | None = None
        #: The latest run's.
        self.setup = Setup()
        #: The recorded assertions that an excerpt leaves out, unless they were given again.
        self.unjudged: list[str] = []
        self._recording = recording
        self._additions = additions
        self._excerpt = excerpt
        self._run: _Run | None = None

    @property
    def covered(self) -> tuple[int, int] | None:
        """From when to when the latest run's excerpt went."""
        return self._run.covered if self._run else None

    @property
    def began_ns(self) -> int:
        """When the latest tick began, from the start of its run."""
        return self._run.began_ns if self._run else 0

    def salvaged(self) -> RunEnd | None:
        """After a `RecordingError`: the latest run as far as it could be read."""
        return next(self._run.end(None), None) if self._run else None

    def __iter__(self) -> Iterator[Item]:
        recording = self._recording
        run: _Run | None = None
        table = Table(())
        ticks = runs = ends = 0
        hole: Hole | None = None
        for record in self._adapt(recording) if self._adapt else recording:
            if isinstance(record, Setup):
                yield from run.end(None) if run else ()
                if record is not self.setup:
                    self.setup, table = record, self._table(record)
                run = self._run = _Run(table, recording.header, self._excerpt, self._totalled)
                runs += 1
                yield RunStart(table)
                continue
            assert run is not None
            if isinstance(record, Tick):
                ticks += 1
                if view := run.tick(record):
                    yield view
            elif isinstance(record, Mark):
                run.totals.mark(record)
                yield record
            elif isinstance(record, Joined):
                run.totals.join(
                    run.totals.table.with_events(self._joined(run.totals.table, record))
                )
                yield Join(run.totals.table)
            elif isinstance(record, Hole):
                run.cut, run.is_after_hole, hole = _HOLE, True, hole or record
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

    def _table(self, setup: Setup) -> Table:
        rows = list(_rows(dict(enumerate(setup.rows)), setup.remarks, setup).values())
        if self._additions is None:
            return Table(rows)
        # The recorded assertions were about more than an excerpt.
        kept = setup._replace(rules=()) if self._excerpt else setup
        table = Table(rows, *programs(kept, rows, self._additions), dict(setup.drives))
        judged = {rule.formula.text for rule in table.rules}
        self.unjudged = list(dict.fromkeys(r.text for r in setup.rules if r.text not in judged))
        for metric in () if self._recording.header.interval else table.over_time:
            refuse_over_time(metric.program)
        return table

    def _joined(self, table: Table, joined: Joined) -> list[Row]:
        rows = dict(enumerate(table.events))
        rows.update(
            _rows(dict(zip(joined.numbers, joined.rows, strict=True)), joined.remarks, self.setup)
        )
        return list(rows.values())


def programs(
    setup: Setup, rows: Sequence[Row], additions: Additions
) -> tuple[list[Program], list[Program]]:
    """The metrics and the assertions."""
    names = _RecordedNames(setup, rows)
    metrics = [Program(formula, names) for formula in setup.metrics]
    rules = [Program(formula, names) for formula in setup.rules]
    names.define(additions.defined)
    added = select_metrics(names, additions.metrics)
    # A metric that is defined anew takes the place of the recorded one.
    replaced = {program.formula.name for program in added}
    metrics = [program for program in metrics if program.formula.name not in replaced] + added
    return metrics, rules + select_rules(names, additions.rules)


def _rows(stored: Mapping[int, Row], remarks: Sequence[Remark], setup: Setup) -> dict[int, Row]:
    identities = {device.pmu: device.identity for device in setup.devices}
    rows = {n: row._replace(identity=identities.get(row.pmu, "")) for n, row in stored.items()}
    for number, state, why in remarks:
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

    def rows(self, name: str) -> list[Row]:
        return [self._finder.rows[number] for number in self._finder.find(name)]

    def find_constant(self, kind: str, name: str, pmu: str) -> Value:
        if kind == "has_event":
            rows = (self._finder.rows[number] for number in self._finder.find(name, pmu))
            return float(any(pmu in ("", row.pmu) and not row.failure for row in rows))
        recorded = (value for key, value in self.constants.items() if key[:2] == (kind, name))
        return next(recorded, Missing(f"the constant {name} was not recorded"))
