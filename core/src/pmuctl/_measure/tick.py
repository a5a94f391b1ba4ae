"""The counts of one interval or of a whole run, column by column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import add
from typing import TypeAlias

from pmuctl._api.readings import Missing

#: A counter's change or a gauge's reading, unscaled; a mean of runs may be fractional.
#: None means that the row was not due at this tick, because of `every=`.
Raw: TypeAlias = int | float | Missing | None

#: Row numbers. Evenly spaced ones are a slice, which is several times quicker to add to.
Rows: TypeAlias = slice | Sequence[int]

IDLE = Missing("the target did not run on a CPU in this time")
STARVED = Missing(
    "it never got a turn on the hardware counters", "count fewer events at once, or for longer"
)
DISABLED = Missing("counting was disabled")
RESET = Missing("the counter went down, so its source was reset")
NO_BASELINE = Missing("there was no earlier reading to count from")
CAUGHT_UP = Missing("this includes the time since its last good reading")
UNSAFE_GAP = Missing("it was not read for so long that it may have wrapped unseen")


class Tick:
    __slots__ = (
        "duration_ns",
        "enabled",
        "errors",
        "lifetimes",
        "lost",
        "partial",
        "ranges",
        "raws",
        "read_times",
        "running",
        "time_ns",
    )

    def __init__(
        self,
        time_ns: int,
        duration_ns: int,
        raws: list[Raw],
        enabled: list[int],
        running: list[int],
        partial: dict[int, Missing],
    ) -> None:
        #: When it ended, from the start of the run.
        self.time_ns = time_ns
        #: For how long counting was on.
        self.duration_ns = duration_ns
        self.raws = raws
        self.enabled = enabled
        self.running = running
        #: The rows whose number does not cover exactly this time, and why.
        self.partial = partial
        #: The rows with a stretch of this time that no later tick will make up for.
        self.lost: dict[int, Missing] = {}
        #: Over several ticks: each gauge's least, mean and greatest raw reading.
        self.ranges: dict[int, tuple[float, float, float]] = {}
        #: Over several runs: each row's standard error, relative to its mean.
        self.errors: list[float] | None = None
        #: Where asked for: what `Meter.present` and `Meter.read_times` gave.
        self.lifetimes: list[Raw] | None = None
        self.read_times: dict[int, int] | None = None

    @property
    def is_ordinary(self) -> bool:
        """Whether it is one interval in which every row gave an integer, with nothing to add."""
        amiss = self.partial or self.ranges or self.errors
        return not amiss and all(self.running) and self.running == self.enabled


def as_slice(rows: list[int]) -> Rows:
    step = rows[1] - rows[0] if len(rows) > 3 else 0
    if step > 0 and rows == list(range(rows[0], rows[-1] + 1, step)):
        return slice(rows[0], rows[-1] + 1, step)
    return rows


class Sums:
    """A tick in the making, to which each batch's ledger adds."""

    __slots__ = ("enabled", "idle", "lost", "missing", "raws", "running", "stretched")

    def __init__(self, rows: int) -> None:
        self.raws = [0] * rows
        self.enabled = [0] * rows
        self.running = [0] * rows
        #: The rows with a counter that has no reading now. A later one may make up for it.
        self.missing: dict[int, Missing] = {}
        #: The rows with a stretch of time that will never be counted.
        self.lost: dict[int, Missing] = {}
        #: The rows whose change began before this interval.
        self.stretched: dict[int, Missing] = {}
        self.idle: set[int] = set()

    def add(self, rows: Rows, values: Sequence[int], time_ns: int) -> None:
        """Adds values that were counted throughout `time_ns`."""
        raws, enabled, running = self.raws, self.enabled, self.running
        if not isinstance(rows, slice):
            for row, value in zip(rows, values, strict=False):
                raws[row] += value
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

    def rule_out(self, reasons: Mapping[int, Missing]) -> None:
        for row, why in reasons.items():
            self.missing[row] = why
            self.raws[row] = self.enabled[row] = self.running[row] = 0

    def close(self, time_ns: int, duration_ns: int) -> Tick:
        raws: list[Raw] = list(self.raws)
        partial = self.stretched | self.lost | self.missing
        if not all(self.running):
            for row, running in enumerate(self.running):
                if not running:
                    raws[row] = partial.pop(row, None) or (IDLE if row in self.idle else None)
        tick = Tick(time_ns, duration_ns, raws, self.enabled, self.running, partial)
        tick.lost = self.lost
        return tick
