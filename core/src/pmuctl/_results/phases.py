"""Adds a run's ticks up: all of them, and those of each phase. Live and recorded runs share it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

from pmuctl._api.errors import UsageError
from pmuctl._api.readings import Missing
from pmuctl._measure.tick import IDLE, Tick
from pmuctl._measure.totals import Totals
from pmuctl._results.stream import INTERRUPTED, Ended, Mark, RunEnd
from pmuctl._results.table import Table
from pmuctl._results.view import TOLERANCE, View

if TYPE_CHECKING:
    from pmuctl._results.over_time import OverTime

_LATE_MARK = Missing(
    "the program went on before the counters were read at a mark, for over 5% of this phase",
    "use longer phases or, in a program of your own, marks that wait",
)
_BESIDE_LATE_MARK = Missing(
    "the program went on before the counters were read at a mark, for over 5% of this tick"
)
_LOST_MARKS = Missing("some marks were lost, so work may be in the wrong phase")
_READ_SELDOM = Missing("it was not read at the ends of this time")


def no_phase(name: str, phases: Collection[str]) -> str:
    names = ", ".join(list(phases)[:8]) + ", ..." * (len(phases) > 8)
    return f"there is no phase '{name}'; {f'there are {names}' if names else 'none was marked'}"


def beside_marks(view: View, marks: Collection[Mark]) -> View:
    """A tick as partial where the marks at its ends came late."""
    allowed = TOLERANCE * view.duration_ns
    if sum(mark.late_ns for mark in marks) <= allowed:
        return view
    late = [
        number
        for number, row in enumerate(view.table.events)
        if sum(mark.late_ns for mark in marks if mark.exact_pmu != row.pmu) > allowed
    ]
    return View(view.table, view.tick.as_partial(_BESIDE_LATE_MARK, late), phase=view.phase)


def of_excerpt(run: RunEnd, phase: str) -> RunEnd:
    """As if the run had been only this phase or, with none, only the ticks that were added up."""
    if phase and phase not in run.phases:
        raise UsageError(no_phase(phase, run.phases))
    total = run.phases[phase] if phase else run.total
    ended = run.ended._replace(user_seconds=None, system_seconds=None)
    return run._replace(total=total, ended=ended._replace(elapsed_ns=total.duration_ns))


class _Span:
    """The stretches of a run that add up to one total."""

    def __init__(self, table: Table, interval: float | None) -> None:
        self._totals = Totals(table.events)
        self._over_time: OverTime | None = None
        if table.over_time:
            from pmuctl._results.over_time import OverTime

            self._over_time = OverTime(table, interval or 0)
        #: The number of the last tick that it has.
        self._last = 0
        self._has_gaps = False
        #: By how much its marks were late: in all, and less what does not hold for one PMU.
        self._late_ns = 0
        self._excused: Counter[str] = Counter()

    def add(self, tick: Tick, number: int, before: Tick | None) -> None:
        if number != self._last + 1:
            self._has_gaps = True
            self._totals.begin_stretch(before)
        self._last = number
        self._totals.add(tick)
        if self._over_time:
            self._over_time.add(tick)

    def join(self, table: Table) -> None:
        self._totals.grow(table.events)
        if self._over_time:
            self._over_time.join(table)

    def note(self, mark: Mark) -> None:
        self._late_ns += mark.late_ns
        self._excused[mark.exact_pmu] += mark.late_ns

    def total(self, table: Table, ticks: int) -> Tick:
        total, rows = self._totals.total(), list(enumerate(table.events))
        allowed = TOLERANCE * total.duration_ns
        if self._late_ns > allowed:
            late = {n for n, row in rows if self._late_ns - self._excused[row.pmu] > allowed}
            # The other counts are right, but the time that they took is in doubt.
            slack = {n: total.slack.get(n, 0) + self._late_ns for n, _ in rows if n not in late}
            total = _misplaced(total._replace(slack={**total.slack, **slack}), _LATE_MARK, late)
        if self._has_gaps or self._last != ticks:
            seldom = [n for n, row in rows if row.every and row.kind == "counter"]
            off = [n for n in seldom if abs(total.windows[n] - total.duration_ns) > allowed]
            total = total.as_partial(_READ_SELDOM, off)
        return total._replace(over_time=self._over_time.results()) if self._over_time else total


def _misplaced(total: Tick, why: Missing, rows: Collection[int]) -> Tick:
    """These rows' work may have gone to another phase, so an idle one is not known to be 0."""
    raws = [why if n in rows and raw == IDLE else raw for n, raw in enumerate(total.raws)]
    return total._replace(raws=raws).as_partial(why, rows)


class RunTotals:
    """Unless it is `totalled`, its totals are empty."""

    def __init__(self, table: Table, interval: float | None, *, totalled: bool = True) -> None:
        self.table = table
        self.phase = ""
        self._interval, self._totalled = interval, totalled
        self._whole = _Span(self._totalled_table, interval)
        self._phases: dict[str, _Span] = {}
        #: The latest mark, until a tick of its phase is added.
        self._mark: Mark | None = None
        self._number = 0
        self._previous: Tick | None = None
        self._has_lost_marks = False

    @property
    def _totalled_table(self) -> Table:
        return self.table if self._totalled else Table(())

    def add(self, tick: Tick) -> View:
        if not self._totalled:
            return View(self.table, tick, phase=self.phase)
        self._number += 1
        self._whole.add(tick, self._number, self._previous)
        if self.phase:
            if self.phase not in self._phases:
                self._phases[self.phase] = _Span(self.table, self._interval)
            self._phases[self.phase].add(tick, self._number, self._previous)
            if self._mark is not None:
                self._phases[self.phase].note(self._mark)
        self._mark, self._previous = None, tick
        return View(self.table, tick, phase=self.phase)

    def skip(self, tick: Tick) -> None:
        """A tick is left out."""
        self._number += 1
        self._mark, self._previous = Mark(), tick

    def mark(self, mark: Mark) -> None:
        if mark.lost:
            self._has_lost_marks = True
        elif mark.phase != self.phase:
            if self.phase in self._phases and self._mark is None:
                self._phases[self.phase].note(mark)
            self.phase, self._mark = mark.phase, mark

    def join(self, table: Table) -> None:
        self.table = table
        for span in (self._whole, *self._phases.values()) if self._totalled else ():
            span.join(table)

    def end(self, ended: Ended, planned: int, cut: Missing | None = None) -> RunEnd:
        # A lone run is often meant to last until Ctrl-C, and its counts are whole for that time.
        cut = cut or (INTERRUPTED if ended.interrupted and planned != 1 else None)
        table = self._totalled_table

        def view(span: _Span, phase: str) -> View:
            total = span.total(table, self._number)
            if cut:
                total = total.as_partial(cut)
            elif phase and self._has_lost_marks:
                total = _misplaced(total, _LOST_MARKS, range(len(total.raws)))
            return View(table, total, phase=phase)

        phases = {name: view(span, name) for name, span in self._phases.items()}
        return RunEnd(view(self._whole, ""), ended, cut, phases)
