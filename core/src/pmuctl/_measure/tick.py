"""The raw counts of one interval or of a whole run, column by column."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import add
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from pmuctl._api.readings import Missing
from pmuctl._measure.lag import Lag

if TYPE_CHECKING:
    from pmuctl._api.histogram import Histogram

#: A counter's change or a gauge's reading, unscaled; a mean of runs may be fractional.
#: None means that the row was not due at this tick, because of `every=`.
Raw: TypeAlias = int | float | Missing | None
Levels: TypeAlias = tuple[float, float | None, float]
#: Row numbers. Evenly spaced ones are a slice, which is several times quicker to add to.
Rows: TypeAlias = slice | Sequence[int]

#: Differences in time below this are scheduling noise, which every reading has.
JITTER_NS = 500_000

IDLE = Missing("the target did not run on a CPU in this time")
STARVED = Missing(
    "it never got a turn on the hardware counters", "count fewer events at once, or for longer"
)
DISABLED = Missing("counting was disabled")
RESET = Missing("the counter went down, so its source was reset")
NO_BASELINE = Missing("there was no earlier reading to count from")
LATE_START = Missing("its first reading came after the start")
UNSAFE_GAP = Missing("it was not read for so long that it may have wrapped unseen")
#: These two mark a number that is whole, but whose window begins or ends before the tick's.
CAUGHT_UP = Missing("this includes the time since its last good reading")
LATE = Missing("this is from an earlier read, as the latest was not answered in time")

_NONE: Mapping[int, Any] = MappingProxyType({})


class Tick(NamedTuple):
    #: When it ended, from the start of the run.
    time_ns: int
    #: For how long counting was on.
    duration_ns: int
    raws: Sequence[Raw]
    #: The source's own times. A kernel event's are added up over its threads or CPUs.
    enabled: Sequence[int]
    running: Sequence[int]
    #: The time between the two readings that each counter's change rests on.
    windows: Sequence[int]
    #: By how much a window may be off, because its reads took time or came from several devices.
    slack: Mapping[int, int] = _NONE
    #: The rows whose number does not cover exactly this time, and why.
    partial: Mapping[int, Missing] = _NONE
    #: The rows with a stretch of this time that no later tick will make up for.
    lost: Mapping[int, Missing] = _NONE
    #: The least, mean and greatest raw reading of each gauge that had several. One interval has
    #: no mean.
    ranges: Mapping[int, Levels] = _NONE
    #: How often counting was switched on again. Each stretch has errors of its own at both ends.
    restarts: int = 0
    #: The rows whose source may refresh late, and has not shown itself fresh.
    lags: Mapping[int, Lag] = _NONE
    #: What each histogram observed. Its raw value is their number.
    histograms: Mapping[int, Histogram] = _NONE
    #: The rows whose readings were floats. Another's fraction comes of a mean over runs.
    floats: Collection[int] = ()
    #: For a run or a phase: what each `_over_time` function came to, and its bounds.
    over_time: Mapping[Any, tuple[float | Missing, tuple[float, float]]] | None = None

    @property
    def is_ordinary(self) -> bool:
        """Whether it is one interval in which every row gave a number, with nothing to add."""
        amiss = self.partial or self.ranges
        return not amiss and all(self.running) and self.running == self.enabled

    def without_numbers(self, why: Missing) -> Tick:
        none = [0] * len(self.raws)
        return Tick(self.time_ns, self.duration_ns, [why] * len(none), none, none, self.windows)

    def as_partial(self, why: Missing, rows: Iterable[int] | None = None) -> Tick:
        """With this reason for each number, of all or of these rows, that has none yet."""
        rows = range(len(self.raws)) if rows is None else rows
        counted = (row for row in rows if isinstance(self.raws[row], (int, float)))
        return self._replace(partial={**dict.fromkeys(counted, why), **self.partial})

    def picklable(self) -> Tick:
        return Tick._make({} if each is _NONE else each for each in self)

    def with_zero(self, row: int) -> Tick:
        """As if that counter had been read throughout, and had not moved."""
        columns = [list(column) for column in self[2:6]]
        for column, value in zip(columns, (0, *[self.duration_ns] * 3), strict=True):
            column[row] = value
        return Tick._make((*self[:2], *columns, *self[6:]))

    def rearranged(self, sources: Sequence[int | None]) -> Tick:
        """The same under other rows. `sources` has each new row's old number, if it had one."""
        columns = (pick(column, sources, 0) for column in self[3:6])
        by_row = (renumber(reasons, sources) for reasons in self[6:10])
        raws = pick(self.raws, sources, None)
        later = (renumber(each, sources) for each in (self.lags, self.histograms))
        floats = set(renumber(dict.fromkeys(self.floats), sources))
        fields = *self[:2], raws, *columns, *by_row, self.restarts, *later, floats, self.over_time
        return Tick._make(fields)


def pick(column: Sequence[Any], sources: Sequence[int | None], absent: object) -> list[Any]:
    return [absent if source is None else column[source] for source in sources]


def renumber(by_row: Mapping[int, Any], sources: Sequence[int | None]) -> dict[int, Any]:
    return {
        new: by_row[old] for new, old in enumerate(sources) if old is not None and old in by_row
    }


def as_slice(rows: list[int]) -> Rows:
    step = rows[1] - rows[0] if len(rows) > 3 else 0
    if step > 0 and rows == list(range(rows[0], rows[-1] + 1, step)):
        return slice(rows[0], rows[-1] + 1, step)
    return rows


class Sums:
    """An unfinished tick, to which each batch's account adds."""

    __slots__ = (
        "enabled",
        "false",
        "floats",
        "histograms",
        "idle",
        "lags",
        "lost",
        "missing",
        "ranges",
        "raws",
        "running",
        "shifted",
    )

    def __init__(self, rows: int) -> None:
        self.raws: list[float] = [0] * rows
        self.enabled = [0] * rows
        self.running = [0] * rows
        #: The rows with a counter that has no reading now. A later one may make up for it.
        self.missing: dict[int, Missing] = {}
        #: The rows with a stretch of time that will never be counted.
        self.lost: dict[int, Missing] = {}
        #: Of those, the rows whose change in that stretch was false.
        self.false: dict[int, Missing] = {}
        #: The rows that are `CAUGHT_UP` or `LATE`.
        self.shifted: dict[int, Missing] = {}
        self.idle: dict[int, Missing] = {}
        self.lags: dict[int, Lag] = {}
        self.ranges: dict[int, Levels] = {}
        self.histograms: dict[int, Histogram] = {}
        self.floats: dict[int, None] = {}

    def rearrange(self, sources: Sequence[int | None]) -> None:
        for name in self.__slots__:
            old = getattr(self, name)
            setattr(
                self, name, pick(old, sources, 0) if type(old) is list else renumber(old, sources)
            )

    def add(self, rows: Rows, values: Sequence[float], time_ns: int) -> None:
        """Adds values that were counted throughout `time_ns`."""
        raws, enabled, running = self.raws, self.enabled, self.running
        if not isinstance(rows, slice):
            for at, row in enumerate(rows):
                raws[row] += values[at]
                enabled[row] += time_ns
                running[row] += time_ns
            return
        count, times, ran = len(values), enabled[rows], running[rows]
        alike = times == ran and ran.count(ran[0]) == count
        raws[rows] = values if alike and not ran[0] else map(add, raws[rows], values)
        if alike:
            enabled[rows] = running[rows] = [times[0] + time_ns] * count
        else:
            enabled[rows] = [time + time_ns for time in times]
            running[rows] = [time + time_ns for time in ran]

    def observe(self, row: int, observed: Histogram) -> None:
        if row in self.histograms:
            from pmuctl._measure.histograms import HistogramSums

            observed = HistogramSums([{row: self.histograms[row]}, {row: observed}]).totals()[row]
        self.histograms[row] = observed

    def discard(self, row: int, why: Missing) -> None:
        self.lost[row] = self.false[row] = why

    def rule_out(self, reasons: Mapping[int, Missing]) -> None:
        for row, why in reasons.items():
            self.missing[row] = why
            self.raws[row] = self.enabled[row] = self.running[row] = 0

    def close(
        self,
        time_ns: int,
        duration_ns: int,
        windows: list[int],
        slack: Mapping[int, int],
        restarts: int,
    ) -> Tick:
        raws: list[Any] = self.raws
        partial = self.shifted
        if self.lost or self.missing:
            partial = partial | self.lost | self.missing
        for row in self.false:
            if not raws[row]:  # polls that found nothing do not make that a count of 0
                self.running[row] = 0
        if not all(self.running):
            for row, running in enumerate(self.running):
                if not running:
                    partial.pop(row, None)
                    raws[row] = self.missing.get(row) or self.lost.get(row) or self.idle.get(row)
        return Tick(
            time_ns,
            duration_ns,
            raws,
            self.enabled,
            self.running,
            windows,
            slack,
            partial,
            self.lost,
            self.ranges,
            restarts,
            self.lags,
            self.histograms,
            self.floats,
        )
