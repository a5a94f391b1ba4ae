"""Turns a live run's ticks and marks into the items of the stream."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING

from pmuctl._measure.meter import Meter
from pmuctl._measure.tick import Tick
from pmuctl._results.phases import RunTotals
from pmuctl._results.stream import Item, Join
from pmuctl._sources.query import Query

if TYPE_CHECKING:
    from pmuctl._sources.work import Work


class Counting:
    def __init__(self, query: Query, meter: Meter, totals: RunTotals, work: Work | None) -> None:
        self.meter, self.totals = meter, totals
        self._query, self._work = query, work
        self._layout = meter.layout

    def items(self, tick: Tick) -> tuple[Item, ...]:
        if self.meter.layout is self._layout:
            return (self.totals.add(tick),)
        self._layout = self.meter.layout
        self.totals.join(table := self._query.table(self._layout))
        return Join(table), self.totals.add(tick)

    def _with_held(self, tick: Tick) -> Iterator[Item]:
        yield from map(self.totals.add, self.meter.held_ticks())
        yield from self.items(tick)

    def marks(self, cancelled: Callable[[], object]) -> Iterator[Item]:
        """For each mark that is waiting: the tick that it ends, and itself."""
        for _ in range(self._work.waiting if self._work else 0):
            yield from self._marked(self.meter.tick_at_mark(cancelled))

    def look(self) -> Iterator[Item]:
        """Serves plugins once, while there is no timeline to do it."""
        if self._work is not None and not self._work.has_ended:
            self._work.look()
            yield from self.marks(lambda: False)

    def _marked(self, tick: Tick) -> Iterator[Item]:
        assert self._work is not None
        # First, as the program may be waiting.
        mark = self._work.take_mark(self.meter.reader.swept_ns)
        yield from self._with_held(tick)
        self.totals.mark(mark)
        yield mark

    @property
    def has_marks(self) -> bool:
        return bool(self._work and self._work.waiting)

    def finish(self, *, is_read: bool) -> Generator[Item, None, tuple[int, int]]:
        """The last tick, unless that `is_read`; then any marks that were on their way.

        Returns when the run ended, and for how long counting was on.
        """
        work, meter = self._work, self.meter
        if work is not None:
            work.has_ended = True
        tick = meter.last_tick() if not is_read or self.has_marks else None
        times = meter.total()[:2]
        while tick is not None and self.has_marks:
            yield from self._marked(tick)
            tick = meter.tick_after_end()
        yield from self._with_held(tick) if tick is not None else ()
        if work is not None:
            work.close()
        return times
